"""Print a built-in model, to save and edit as your own."""

import argparse

from mathsnlp_bids.errors import UsageError, suggest
from mathsnlp_bids.model.catalogue import AUTO, AUTO_EXAMPLE, BUILT_IN, built_in_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=f"one of {', '.join(BUILT_IN)}")


def run(arguments: argparse.Namespace) -> None:
    if arguments.name not in BUILT_IN:
        raise UsageError(
            f"'{arguments.name}' is no built-in model. {suggest(arguments.name, BUILT_IN)}"
        )
    print(AUTO_EXAMPLE if arguments.name == AUTO else built_in_text(arguments.name), end="")
