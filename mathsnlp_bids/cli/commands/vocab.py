"""Rank the words that set one corpus apart from another.

Writes a list for you to edit, with a figure of its words' frequencies (.png) and a sidecar.
"""

import argparse
from pathlib import Path

from mathsnlp_bids.cli.arguments import positive_int
from mathsnlp_bids.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS", help="the field's text, one document a line")
    add("--against", required=True, type=Path, metavar="CORPUS", help="the text to compare it with")
    add("-o", "--output", required=True, type=Path, metavar="WORDS.tsv", help="the list to write")
    add(
        "--top",
        type=positive_int,
        default=1000,
        metavar="N",
        help="words to list (default: %(default)s)",
    )
    add(
        "--min-count",
        type=positive_int,
        default=5,
        metavar="N",
        help="leave out words seen fewer times in the field's text (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    from mathsnlp_bids.text.vocabulary import write_vocabulary

    output = arguments.output
    if output.suffix != ".tsv":
        raise UsageError(f"{output}: the list is a table. End the name in .tsv.")
    words = write_vocabulary(
        arguments.corpus, arguments.against, output, arguments.top, arguments.min_count
    )
    print(f"{output}: {len(words):,} words, with their frequencies in {output.stem}.png")
