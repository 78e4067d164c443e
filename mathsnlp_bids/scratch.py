"""Scratch folders that jobs may keep side by side, and that a later job clears after a kill."""

import hashlib
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

PREFIX = "mathsnlp-scratch-"
_LONGEST_JOB_SECONDS = 14 * 24 * 3600


def system_folder() -> Path | None:
    """The system's temporary folder. A read-only container has none."""
    try:
        folder = Path(tempfile.gettempdir())
    except FileNotFoundError:
        return None
    # Python's last resort is the working folder, which may be the dataset.
    is_last_resort = folder.name != "tmp" and folder == Path().absolute()
    return None if is_last_resort else folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`, removed afterwards. Those of dead jobs are removed first."""
    for earlier in parent.glob(f"{PREFIX}*"):
        # filelock's Timeout is an OSError: the folder's job is alive.
        with suppress(OSError):
            _remove_if_abandoned(earlier)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    lock = _lock(folder)
    try:
        # Where the file system has no locks, the folder stays unmarked and nobody removes it.
        with suppress(OSError):
            lock.acquire()
            (folder / _machine()).touch()
        yield folder
    finally:
        # Released first: NFS cannot remove a folder that holds an open file.
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_if_abandoned(folder: Path) -> None:
    # Some cluster file systems lock within a node only, so another node's job may yet be alive.
    is_old = time.time() - folder.stat().st_mtime > _LONGEST_JOB_SECONDS
    if is_old or (folder / _machine()).exists():
        with _lock(folder):
            pass
        shutil.rmtree(folder)


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "lock", timeout=0, fallback_to_soft=False)


def _machine() -> str:
    """Names the running kernel, which containers share though their host names differ."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    name = boot.read_text() if boot.exists() else platform.node()
    return "machine-" + hashlib.sha256(name.encode()).hexdigest()[:16]
