"""The memory limits that a container, Slurm or `ulimit` set, which psutil does not report."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
MB = 2**20
SLURM_UNITS = {
    "NODE": (),
    "CPU": ("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"),
    "GPU": ("SLURM_GPUS_ON_NODE",),
}
"""The suffixes of `SLURM_MEM_PER_...`, each with the variables that may count that unit."""


def room() -> float:
    """Return the bytes that are left under the lowest limit, or infinity if there is none."""
    process = psutil.Process()
    used = process.memory_info()
    rooms = [limit - max(held, used.rss) for limit, held in _cgroups()]
    rooms += [limit - used.rss for limit in _slurm()]
    if psutil.LINUX:  # elsewhere these are absent, or not enforced
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append(limit - size)
    return max(min(rooms, default=math.inf), 0)


def _cgroups() -> Iterator[tuple[int, int]]:
    """Yield the limit and the usage, in bytes, of this cgroup and of each one above it.

    Cached files do not count as usage, since the kernel drops them first.
    """
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            mount, files, held = CGROUPS, ["memory.max", "memory.high"], ["anon", "shmem"]
        elif "memory" in controllers.split(","):
            mount, files = CGROUPS / controllers, ["memory.limit_in_bytes"]
            held = ["total_rss", "total_shmem"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (mount / each for each in (group, *group.parents)):
            for limit in filter(str.isdigit, (_text(folder / file).strip() for file in files)):
                counts = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                yield int(limit), sum(int(counts.get(key, 0)) for key in held)


def _slurm() -> Iterator[int]:
    """Yield Slurm's limits, which it enforces even without cgroups. A value of 0 sets no limit."""
    for unit, counters in SLURM_UNITS.items():
        each = os.environ.get(f"SLURM_MEM_PER_{unit}", "")
        count = next(filter(None, map(os.environ.get, counters)), "1")
        if each.isdigit() and int(each):
            yield int(each) * int(count) * MB


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
