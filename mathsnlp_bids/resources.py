"""The processors and memory that this process may really use, in a container or a cluster job."""

from pathlib import Path

import joblib
import psutil


def available_cpus() -> int:
    """The fewest that the host, the CPU affinity and the cgroup's quota allow."""
    return int(joblib.cpu_count())


def available_memory_mb(root: Path = Path("/")) -> int:
    """The host's memory, or the lowest limit of this process's cgroups and their parents."""
    return min([psutil.virtual_memory().total, *_cgroup_memory_limits(root)]) // 2**20


def _cgroup_memory_limits(root: Path) -> list[int]:
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return []
    files: list[Path] = []
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        files += [mount / folder / name for folder in (own, *own.parents)]
    limits = [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]
