"""Checks that a command's outputs can be written, and that they destroy nothing."""

from collections.abc import Iterable
from pathlib import Path

from mathsnlp_bids.errors import UsageError, WriteError
from mathsnlp_bids.files import check_writable


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, under any name, or that cannot be written."""
    existing = [path for path in inputs if path.exists()]
    for output in outputs:
        check_writable(output.parent)
        if output.is_dir():
            raise WriteError(f"{output}: cannot be written, as it is a folder. Name a file.")
        if output.exists() and any(map(output.samefile, existing)):
            raise UsageError(
                f"{output}: this input would be overwritten. Give the output another name."
            )
