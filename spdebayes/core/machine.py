"""What this process may use. Slurm, Docker and systemd give a job less than the machine, through cgroups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path("/")
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),  # version 2
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits all hold.

    In a container only the last exists, and is the container's own.
    """
    for line in _words(ROOT / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if group and (not controllers or controller in controllers.split(",")):
            own = PurePosixPath(group.lstrip("/"))
            yield from (ROOT / "sys/fs/cgroup" / controllers / folder for folder in (own, *own.parents))


def _soft_limit(name: str) -> float:
    """A limit that `ulimit` sets."""
    if os.name != "posix":
        return math.inf
    import resource

    limit = resource.getrlimit(getattr(resource, name))[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _free_in_cgroups() -> Iterator[int]:
    for folder in _cgroups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            figures = _words(folder / limit_file) + _words(folder / usage_file)
            if len(figures) == 2 and figures[0].isdigit():
                words = _words(folder / "memory.stat")
                counts = dict(zip(words[::2], words[1::2], strict=True))
                # Cached files count as used, but are given up on demand.
                cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                yield int(figures[0]) - int(figures[1]) + cached


def free_memory() -> float:
    """The bytes that this process can still take."""
    import psutil

    address_space = _soft_limit("RLIMIT_AS") - psutil.Process().memory_info().vms
    return max(0, min(psutil.virtual_memory().available, address_space, *_free_in_cgroups()))


def usable_cpus() -> int:
    """The CPUs that this process may run on or, if that is less, its quota of their time."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # version 2 has the first alone
        figures = [word for name in files for word in _words(folder / name)]
        if len(figures) == 2 and figures[0].isdigit():
            cpus = min(cpus, math.ceil(int(figures[0]) / int(figures[1])))
    return cpus


def largest_file() -> float:
    """The most bytes that this process may write to one file."""
    return _soft_limit("RLIMIT_FSIZE")
