"""Refusing work that cannot fit in memory, before starting it."""

import os
import sys
from functools import cache
from pathlib import Path

from ..exceptions import InputError


def check_memory(size: float, what: str) -> None:
    """Raise an `InputError` if `size` bytes are more than the machine has, or than this process may use."""
    if size > 1e8 and size > (limit := get_memory_limit()):
        raise InputError(
            f"{what} would take {size / 1e9:.3g} GB of memory, and there are {limit / 1e9:.3g} GB"
        )


def get_memory_limit() -> float:
    """The least of the machine's memory, `ulimit -v`, and the limit of a container or a Slurm job."""
    if sys.platform == "win32":
        return float("inf")  # Windows refuses such an allocation itself; others kill the process later
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, physical if cap == resource.RLIM_INFINITY else cap, *_read_cgroup_limits())


@cache
def _read_cgroup_limits() -> list[int]:
    limits, membership = [], Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"  # versions 1 and 2
        for level in (Path(group), *Path(group).parents) if controller in ("", "memory") else ():
            file = Path(f"/sys/fs/cgroup/{controller}/{level}/{name}")
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits
