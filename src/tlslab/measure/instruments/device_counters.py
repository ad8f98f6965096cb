"""A device's own counters, which its engine's probe names and interprets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tlslab.hosts.placement import Placement
from tlslab.hosts.probe import Proof
from tlslab.measure.evidence.limits import Limit, Rank, how_busy
from tlslab.measure.evidence.observation import Observation, Window
from tlslab.measure.instruments.base import Instrument
from tlslab.measure.resources.probes import probe_of
from tlslab.measure.resources.resources import Resources

if TYPE_CHECKING:
    from tlslab.measure.trial.context import TrialContext


class DeviceCounters(Instrument):
    def files(
        self, context: TrialContext, placement: Placement, processes: Mapping[str, Sequence[int]]
    ) -> list[str]:
        here = (one for one in context.resources.by_role.values() if one.placement is placement)
        return [file for resources in here for file in resources.access.counter_files]

    def limits(self, seen: Observation) -> Iterator[Limit]:
        if any(proof.saturated for proof in seen.proofs.values()):
            yield full_device(seen)

    @staticmethod
    def prove(
        resources: Resources,
        seen: Window,
        due_per_s: float,
        algorithms: tuple[str, ...],
        **more: str,
    ) -> Proof:
        """`more` joins the engine's options."""
        before, after = seen.snapshots(resources.placement.name)
        patterns = resources.access.counter_files
        first, last = (
            {k: v for k, v in edge.files.items() if any(fnmatchcase(k, p) for p in patterns)}
            for edge in (before, after)
        )
        due = due_per_s * seen.loaded_s(resources.placement.name)
        options = {**resources.options, **more}
        return probe_of(resources.engine).prove(first, last, due, algorithms, options)


def full_device(seen: Observation) -> Limit:
    return Limit(Rank.DEVICE, "device", f"the device was full, while {how_busy(seen)}")
