"""Settings that libraries read on import, so that none needs a network or a writable home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def prepare_environment() -> None:
    """Call before importing nipype, matplotlib or numba. Worker processes inherit the result."""
    os.environ["NIPYPE_NO_ET"] = "1"
    os.environ.setdefault("MPLBACKEND", "agg")
    if os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111 (Path.home raises without one)
        return
    unset = [name for name in ("MPLCONFIGDIR", "NUMBA_CACHE_DIR") if name not in os.environ]
    if unset:
        cache = Path(tempfile.mkdtemp(prefix="mathsnlp-cache-"))
        atexit.register(shutil.rmtree, cache, ignore_errors=True)
        os.environ.update({name: str(cache / name.lower()) for name in unset})
