"""The processors and memory that this process may really use, in a container or a cluster job."""

import math
from contextlib import suppress
from pathlib import Path

import joblib
import psutil


def available_cpus(root: Path = Path("/")) -> int:
    """The fewest that the host, the CPU affinity and the quotas of its cgroups allow."""
    # joblib sees the affinity and a container's quota, but not that of a cgroup further down.
    counts = [int(joblib.cpu_count())]
    for folder in _cgroups(root, "cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        # "max" and -1, which mean no quota, leave the period alone.
        if len(quota) == 2:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def available_memory_mb(root: Path = Path("/")) -> int:
    """The host's memory, or the lowest limit of this process's cgroups and their parents."""
    limits = [psutil.virtual_memory().total]
    for folder in _cgroups(root, "memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return int(min(limits)) // 2**20


def _cgroups(root: Path, controller: str) -> list[Path]:
    """The folders of this process's cgroups, of either version, and of their parents."""
    membership = root / "proc/self/cgroup"
    folders = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(group.lstrip("/"))
            folders += [mount / folder for folder in (own, *own.parents)]
    return folders


def _numbers(folder: Path, *names: str) -> list[int]:
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdecimal()]
