"""The host memory that this process can still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# By the controller in MEMBERSHIP, for control groups of version 2 and 1: the files of the limit and of what is used,
# and how the cached files among that are named.
_NAMES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_bytes() -> int:
    """What the machine has free, or less if a container or a job scheduler sets a limit, which psutil ignores."""
    return min([int(psutil.virtual_memory().available), *_left_under_limits()])


def _left_under_limits() -> Iterator[int]:
    """The room in the process's control group and in each above it. Cached files give way, and so count as room."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _NAMES:
            limit, used, cached = _NAMES[controller]
            own = Path(path.lstrip("/"))
            for group in (GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # A container hides the group, or its limit is "max".
                    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    left = int((group / limit).read_text()) - int((group / used).read_text())
                    yield max(0, left + sum(int(counts.get(name, 0)) for name in cached))
