"""The host memory that this process can still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# For cgroups v2 and v1, by the controller in MEMBERSHIP: the file of the limit, the file of the
# usage, and the page cache's entries in memory.stat.
_NAMES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_bytes() -> int:
    """The free memory, or less under a container's or scheduler's limit, which psutil ignores."""
    return min([int(psutil.virtual_memory().available), *_left_under_limits()])


def _left_under_limits() -> Iterator[int]:
    """The room in the process's cgroup and in each above it. The page cache counts as room."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _NAMES:
            limit, used, cached = _NAMES[controller]
            own = Path(path.lstrip("/"))
            for group in (GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    left = int((group / limit).read_text()) - int((group / used).read_text())
                    yield max(0, left + sum(int(counts.get(name, 0)) for name in cached))
