"""CPU quotas: how long control groups stopped a trial's roles."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tlslab.hosts.placement import Placement
from tlslab.hosts.quota import quota_files, throttled_ns
from tlslab.hosts.snapshot import Snapshot
from tlslab.measure.evidence.limits import Limit, Rank, on_host
from tlslab.measure.evidence.observation import Window
from tlslab.measure.instruments.base import Instrument
from tlslab.model.causes import Cause

if TYPE_CHECKING:
    from tlslab.measure.trial.context import TrialContext

_MOST_THROTTLED = 0.03
_REMEDY = "Lift the quota of tlslab's control group or container (cpu.max, `docker run --cpus`)."


class Quota(Instrument):
    def files(
        self, context: TrialContext, placement: Placement, processes: Mapping[str, Sequence[int]]
    ) -> list[str]:
        return quota_files(placement.host, (pids[-1] for pids in processes.values() if pids))

    def keep(self, snapshot: Snapshot) -> None:
        files = sorted(snapshot.files.items())
        snapshot.throttled_ns = [throttled_ns(v) for k, v in files if k.endswith("/cpu.stat")]

    def limits(self, seen: Window) -> Iterator[Limit]:
        for host in seen.before.snapshots:
            before, after = seen.snapshots(host)
            pairs = zip(before.throttled_ns, after.throttled_ns, strict=False)
            held_s = max((last - first for first, last in pairs), default=0) / 1e9
            if (held := min(1.0, held_s / (after.at_s - before.at_s))) > _MOST_THROTTLED:
                quota = f"a CPU quota{on_host(seen, host)}"
                shown = f"{quota} stopped the trial for {held:.0%} of the window"
                yield Limit(Rank.QUOTA, "cpu-quota", shown, Cause.CPU_QUOTA, _REMEDY)
