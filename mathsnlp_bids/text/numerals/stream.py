"""Text files of any size, a piece at a time."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import webencodings

from mathsnlp_bids.errors import DataError, MissingInputError, UsageError
from mathsnlp_bids.progress import progress

# Small enough for the arrays of one piece to stay in the processor's cache.
PIECE_BYTES = 2**16

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".bz2": bz2.open,
    ".gz": gzip.open,
    ".xz": lzma.open,
}


def check_texts(paths: Sequence[Path]) -> None:
    seen = set()
    for path in paths:
        if not path.exists():
            raise MissingInputError(f"{path}: no such file.")
        if not path.is_file():
            raise UsageError(
                f"{path}: this is a folder or a pipe. Name text files, as each is read three times."
            )
        if path.resolve() in seen:
            raise UsageError(f"{path}: the file is named twice, and would be counted twice.")
        seen.add(path.resolve())


def pieces(paths: Sequence[Path], description: str, size: int = PIECE_BYTES) -> Iterator[str]:
    """The files' text. An empty piece marks the end of each file."""
    with progress(description, sum(path.stat().st_size for path in paths)) as advance:
        for path in paths:
            rest = ""
            for block in _decoded(path, size, advance):
                text = rest + block
                # Cutting at white space keeps a numeral, or a letter and its accent, together.
                cut = text.rfind("\n") + 1 or text.rfind(" ") + 1 or len(text)
                rest = text[cut:]
                if cut:
                    yield text[:cut]
            if rest:
                yield rest
            yield ""


def _decoded(path: Path, size: int, advance: Callable[[float], None]) -> Iterator[str]:
    try:
        with path.open("rb") as stored:
            decompress = _DECOMPRESSORS.get(path.suffix.lower())
            source = decompress(stored) if decompress else stored
            blocks = iter(lambda: source.read(size), b"")
            position = 0
            for text in webencodings.iter_decode(blocks, "utf-8", errors="strict")[0]:
                if "\0" in text:
                    raise UnicodeError
                advance(stored.tell() - position)
                position = stored.tell()
                yield text
    except UnicodeError:
        raise DataError(
            f"{path}: the file is binary, or its encoding is not UTF-8. Save it as UTF-8 text."
        ) from None
    except PermissionError as fault:
        raise MissingInputError(f"{path}: cannot be read ({fault.strerror}).") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as fault:
        raise DataError(f"{path}: the file is damaged or incomplete ({fault}).") from None
