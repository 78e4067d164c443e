"""One module a `mathsnlp` command.

Each has a docstring, which is its help; `add_arguments(parser)`; and `run(arguments)`, which
returns None or an exit code. Each imports anything heavy inside `run`.
"""
