"""Wall time and peak memory of a command, all of its processes together."""

import itertools
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def measure(command: Sequence[object], check: bool = True) -> Cost:
    """Run a command, summing the resident memory of its process tree ten times a second."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command])
    family = [process]
    for tick in itertools.count():
        with suppress(psutil.Error):
            # Listing children reads the whole process table, which would slow the command.
            if tick % 10 == 0:
                family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            code = process.wait(0.1)
            break
    if check and code:
        raise subprocess.CalledProcessError(code, process.args)
    return Cost(time.perf_counter() - start, peak / 1e9)
