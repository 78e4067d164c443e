"""Digests of all that a result depends on. An unchanged one means that it is up to date."""

import hashlib
import json
from pathlib import Path
from typing import Any

from mathsnlp_bids.dataset.finding import Recording
from mathsnlp_bids.dataset.records import FORMAT_VERSION
from mathsnlp_bids.version import __version__

_TAIL_BYTES = 4096


def fingerprint(*parts: Any) -> str:
    text = json.dumps([__version__, FORMAT_VERSION, parts], default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path | None) -> str | None:
    """None for a file that cannot be read: its reader will say why."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path else None
    except OSError:
        return None


def _series_digest(path: Path) -> list[Any] | None:
    """Gigabytes are not read again: size and time tell, as does the checksum that ends a gzip."""
    try:
        status = path.stat()
        with path.open("rb") as file:
            file.seek(max(0, status.st_size - _TAIL_BYTES))
            return [status.st_size, status.st_mtime_ns, hashlib.sha256(file.read()).hexdigest()]
    except OSError:
        return None


def recording_digest(recording: Recording) -> list[Any]:
    return [
        [
            run.bold.name,
            _series_digest(run.bold),
            *map(file_digest, (run.events, run.confounds, run.mask, *run.sidecars)),
            *map(file_digest, run.raw_sidecars),
        ]
        for run in recording.runs
    ]
