"""The `mathsnlp` command."""

import importlib
import pkgutil
from collections.abc import Sequence

from mathsnlp_bids.cli import commands
from mathsnlp_bids.cli.arguments import Parser
from mathsnlp_bids.cli.running import exit_code_of
from mathsnlp_bids.version import __version__


def build_parser() -> Parser:
    parser = Parser(
        prog="mathsnlp",
        description="Everything around the BIDS App. Start with 'mathsnlp demo DIR'.",
    )
    parser.add_argument("--version", action="version", version=f"mathsnlp {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        text = command.__doc__ or ""
        subparser = subparsers.add_parser(
            found.name, help=text.partition("\n")[0], description=text
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int | None:
        arguments = build_parser().parse_args(argv)
        return arguments.run(arguments)

    return exit_code_of(command)
