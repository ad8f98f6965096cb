"""The packets that each host of a lab lost, or that its allowances held back."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from tlslab.hosts.together import together
from tlslab.measure.evidence.limits import Limit, Rank
from tlslab.measure.evidence.observation import Observation
from tlslab.measure.instruments.base import Instrument
from tlslab.model.causes import Cause

if TYPE_CHECKING:
    from tlslab.measure.trial.context import TrialContext

_REMEDY = "Use a larger instance or NIC, or more load hosts."


class LostPackets(Instrument):
    def counters(self, context: TrialContext) -> dict[str, Counter[str]]:
        return dict(together(lambda on: (on.name, Counter(on.drops())), context.placements))

    def spoils(self, seen: Observation) -> Limit | None:
        for host, risen in self.risen(seen).items():
            if not seen.layout.takes_part(host):
                continue
            counts = ", ".join(f"{name} +{count:,}" for name, count in risen.items())
            shown = f"{host} lost packets ({counts}), so the network may have set the rate"
            return Limit(Rank.NONE, "network", shown, Cause.LOST_PACKETS, _REMEDY)
        return None
