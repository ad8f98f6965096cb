"""Ratios of CPU time from steps in which fresh servers took the load in turns.

A step is the unit of evidence, so an interval holds the noise between turns and between servers.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from tlslab.analysis.estimates import around, half_width
from tlslab.model.metrics import SERVER_CPU, TOTAL_CPU, value_of
from tlslab.model.quantities import FactorValue
from tlslab.model.summary import Estimate
from tlslab.model.trial import RETRIED, Trial

#: A run that stops when an interval is narrow stops early on those that are narrow by luck. With
#: this many steps at least, and intervals this much wider, they hold the truth 95% of the time.
LEAST_STEPS, STOPPING_ALLOWANCE = 6, 1.15


@dataclass(frozen=True)
class Turns:
    #: By metric, then by run and step: the logarithm of one cell's CPU time.
    logs: dict[str, dict[tuple[FactorValue | None, int | None], float]]

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> "Turns | None":
        good = [t for t in trials if t.status == "ok" and set(RETRIED).isdisjoint(t.notes)]
        logs = {
            metric: {
                (trial.cell.factors.get("run"), trial.step): math.log(value)
                for trial in good
                if (value := value_of(trial, metric) or 0) > 0
            }
            for metric in (SERVER_CPU, TOTAL_CPU)
        }
        return cls(logs) if logs[SERVER_CPU] else None

    @property
    def steps(self) -> int:
        return len(self.logs[SERVER_CPU])

    def over(self, other: "Turns | None", metric: str) -> list[float]:
        """The logarithm of the ratio in each step that the two shared. Nothing under two."""
        mine, theirs = self.logs.get(metric, {}), other.logs.get(metric, {}) if other else {}
        shared = [value - theirs[step] for step, value in mine.items() if step in theirs]
        return shared if len(shared) > 1 else []

    def ratio(self, other: "Turns | None", metric: str, family: int = 1) -> Estimate | None:
        if not (logs := self.over(other, metric)):
            return None
        return around(fmean(logs), STOPPING_ALLOWANCE * (half_width(logs, None, family) or 0))
