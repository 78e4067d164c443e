"""Arrays by key: in memory up to a limit, and on disk past it."""

import threading
from collections import defaultdict
from pathlib import Path

import numpy as np

Key = tuple[int, int]


class Allowance:
    """Bytes of memory that threads and shelves share."""

    def __init__(self, n_bytes: int) -> None:
        self._left, self._lock = n_bytes, threading.Lock()

    def claim(self, n_bytes: int) -> bool:
        with self._lock:
            granted = n_bytes <= self._left
            self._left -= n_bytes * granted
        return granted

    def release(self, n_bytes: int) -> None:
        with self._lock:
            self._left += n_bytes


class Shelf:
    """Records of one type. Threads may work at once on different keys."""

    def __init__(self, folder: Path, dtype: np.dtype, allowance: Allowance) -> None:
        folder.mkdir()
        self._folder, self._dtype, self._allowance = folder, dtype, allowance
        self._held: defaultdict[Key, list[np.ndarray]] = defaultdict(list)
        self._spilt: set[Key] = set()

    def add(self, key: Key, records: np.ndarray) -> None:
        if self._allowance.claim(records.nbytes):
            self._held[key].append(records if records.flags.owndata else records.copy())
        elif len(records):
            with self._file(key).open("ab") as out:
                out.write(records.tobytes())
            self._spilt.add(key)

    def read(self, key: Key) -> np.ndarray:
        parts = self._held[key]
        if key in self._spilt:
            parts = [*parts, np.fromfile(self._file(key), self._dtype)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if parts else np.empty(0, self._dtype)

    def take(self, key: Key) -> np.ndarray:
        """Read, and free the room."""
        records = self.read(key)
        self._allowance.release(sum(part.nbytes for part in self._held.pop(key)))
        if key in self._spilt:
            self._spilt.remove(key)
            self._file(key).unlink()
        return records

    def _file(self, key: Key) -> Path:
        return self._folder / f"{key[0]}-{key[1]}"
