"""CPU quotas: the control groups that can throttle a process, under cgroup v1 and v2."""

import glob
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from tlslab.hosts.host import Host

_MOUNTS = "/proc/self/mountinfo"


def quota_files(host: Host, pids: Iterable[int]) -> list[str]:
    """Patterns for the cpu.stat of those processes' groups, and of every group above them."""
    files = host.read([_MOUNTS, *(f"/proc/{pid}/cgroup" for pid in pids)])
    mounts = _cpu_mounts(files.pop(_MOUNTS, b"").decode(errors="replace"))
    found = set()
    for line in set(b"".join(files.values()).decode(errors="replace").splitlines()):
        _, controllers, path = line.split(":", 2)
        kind = "cgroup2" if not controllers else "cpu" in controllers.split(",") and "cgroup"
        # A container sees its own group at the top of the mount, and none above it.
        for root, place in mounts.get(kind or "", ()):
            groups = (PurePosixPath(path), *PurePosixPath(path).parents)
            found |= {place / g.relative_to(root) for g in groups if g.is_relative_to(root)}
    return sorted(glob.escape(f"{folder}/cpu.stat") for folder in found)


def throttled_ns(cpu_stat: bytes) -> int:
    match = re.search(rb"^throttled_(time|usec) (\d+)", cpu_stat, re.MULTILINE)
    return int(match[2]) * (1000 if match[1] == b"usec" else 1) if match else 0


def _cpu_mounts(mountinfo: str) -> dict[str, list[tuple[str, PurePosixPath]]]:
    """By file system type: the group at each mount's top, and where it is mounted."""
    mounts: dict[str, list[tuple[str, PurePosixPath]]] = {}
    for line in mountinfo.splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] == "cgroup2" or (system[0] == "cgroup" and "cpu" in system[-1].split(",")):
            mounts.setdefault(system[0], []).append((mount[3], PurePosixPath(mount[4])))
    return mounts
