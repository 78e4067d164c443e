"""Write Slurm jobs: an array with a task for each unfinished participant, then the group.

Options that this command does not know, such as --partition or --time, go to sbatch. Those after
-- go to the BIDS App. Run it again after a failure: only the unfinished participants are taken.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s BIDS_DIR OUTPUT_DIR [--image FILE] [--submit] [sbatch options] [-- app options]"
    )
    parser.epilog = "For example: %(prog)s bids out --submit --partition short -- --model split"
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR", help="the BIDS dataset")
    parser.add_argument(
        "output_dir",
        type=Path,
        metavar="OUTPUT_DIR",
        help="the app's outputs; the scripts and their logs go in logs/slurm there",
    )
    parser.add_argument(
        "--image",
        type=Path,
        metavar="FILE",
        default=os.environ.get("APPTAINER_CONTAINER") or os.environ.get("SINGULARITY_CONTAINER"),
        help="run the jobs in this Apptainer or Singularity image (default: the one that this "
        "command runs in, or else this installation)",
    )
    parser.add_argument("--submit", action="store_true", help="submit the jobs too")

    def parse_known_args(words: Sequence[str], namespace: Any = None) -> tuple[Any, list[str]]:
        """argparse would refuse sbatch's options, and loses track of which came after --."""
        end = words.index("--") if "--" in words else len(words)
        parsed, unknown = argparse.ArgumentParser.parse_known_args(parser, words[:end], namespace)
        parsed.sbatch_options, parsed.app_options = unknown, list(words[end + 1 :])
        return parsed, []

    parser.parse_known_args = parse_known_args  # type: ignore[method-assign, assignment]


def run(arguments: argparse.Namespace) -> None:
    from mathsnlp_bids.cli.slurm_submission import prepare_and_submit

    prepare_and_submit(arguments)
