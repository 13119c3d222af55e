"""How many CPUs this process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cpus(root: Path = Path("/")) -> int:
    """Return the CPUs that the process may run on, or fewer if a container has a quota of CPU time."""
    if hasattr(os, "process_cpu_count"):
        count = os.process_cpu_count()  # It follows PYTHON_CPU_COUNT too.
    else:
        count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """Yield the quota of each Linux control group around this process, rounded up to whole CPUs.

    A container sees its own group at the top of the tree, so some of the folders may not exist.
    """
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers:  # Version 2 has one tree for all controllers.
            tree, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            tree, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # With no quota, version 2 says "max" and version 1 says -1.
                quota, period = map(
                    int, b" ".join((root / tree / folder / name).read_bytes() for name in files).split()
                )
                if quota > 0:
                    yield math.ceil(quota / period)
