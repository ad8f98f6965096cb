"""The kernel's table of tracked connections, which drops new ones when it is full.

Docker or a firewall turns tracking on, for loopback too. A closed connection keeps its entry for
two minutes, so a few thousand a second fill a table of the usual size.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tlslab.hosts.placement import Placement
from tlslab.hosts.snapshot import Snapshot
from tlslab.measure.evidence.limits import Limit, Rank, on_host
from tlslab.measure.evidence.observation import Observation
from tlslab.measure.instruments.base import Instrument
from tlslab.model.causes import Cause

if TYPE_CHECKING:
    from tlslab.measure.trial.context import TrialContext

_ENTRIES, _ROOM = (f"/proc/sys/net/netfilter/nf_conntrack_{name}" for name in ("count", "max"))
#: A row for each CPU, in hexadecimal. Some kernels are built without it.
_STATISTICS = "/proc/net/stat/nf_conntrack"
#: The kernel clears a full table in part, so an edge of the window seldom finds it quite full.
_FULL = 0.8


class TrackedConnections(Instrument):
    def files(
        self, context: TrialContext, placement: Placement, processes: Mapping[str, Sequence[int]]
    ) -> list[str]:
        """The networks that tlslab makes track nothing."""
        is_apart = context.link or placement.proc_net != "/proc/net"
        return [] if is_apart else [_ENTRIES, _ROOM, _STATISTICS]

    def spoils(self, seen: Observation) -> Limit | None:
        timed_out = bool(seen.outcome.errors.get("timeout"))
        for host in seen.before.snapshots:
            before, after = seen.snapshots(host)
            if not (room := _number(after, _ROOM)):
                continue
            is_full = max(_number(before, _ENTRIES), _number(after, _ENTRIES)) >= _FULL * room
            # A drop in the warm-up counts too, though it came before the first edge.
            may_have_dropped = _STATISTICS not in after.files or _drops(after)
            # A connection that gets through a second late changes no CPU time in turns.
            delayed = _drops(after) > _drops(before) and not seen.turns_s
            if delayed or (timed_out and is_full and may_have_dropped):
                shown = f"the kernel's table of tracked connections{on_host(seen, host)} was full"
                remedy = f"Enlarge it: `sudo sysctl net.netfilter.nf_conntrack_max={16 * room}`."
                return Limit(Rank.NONE, "network", shown, Cause.LOST_PACKETS, remedy)
        return None


def _number(snapshot: Snapshot, path: str) -> int:
    return int(snapshot.files.get(path) or 0)


def _drops(snapshot: Snapshot) -> int:
    rows = [row.split() for row in snapshot.files.get(_STATISTICS, b"").splitlines()]
    return sum(int(row[rows[0].index(b"drop")], 16) for row in rows[1:])
