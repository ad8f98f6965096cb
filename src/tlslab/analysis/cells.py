"""A run's trials, cell by cell: which of them count, and what they estimate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tlslab.analysis.estimates import allowing_for_spells, estimate, typical_spread
from tlslab.analysis.factors import cores_of
from tlslab.analysis.format_1 import judged_again
from tlslab.model.cell import Cell
from tlslab.model.metrics import combines_as, value_of
from tlslab.model.quantities import FactorValue
from tlslab.model.run import HostFacts
from tlslab.model.summary import CellStatus, Estimate
from tlslab.model.trial import DISTURBED, LOST, LOWER_BOUND, MEASURED, RETRIED, STATUSES, Trial

_RETRIED, _LOST = frozenset(RETRIED), frozenset(LOST)


@dataclass
class CellTrials:
    """A cell with its trials."""

    cell: Cell
    trials: list[Trial] = field(default_factory=list)
    status: CellStatus = "pending"
    #: The trials that gave the cell its status.
    deciding: list[Trial] = field(default_factory=list)
    pool: "_Pool | None" = field(default=None, repr=False, compare=False)
    #: On a virtual machine, how long all of its timed trials took.
    watched_s: float | None = None

    @property
    def used(self) -> list[Trial]:
        """The trials that may give figures."""
        return self.deciding if self.status in MEASURED else []

    @property
    def preflight(self) -> Trial | None:
        return next(reversed(self.telling("preflight")), None)

    def of(self, purpose: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.purpose == purpose]

    def telling(self, purpose: str) -> list[Trial]:
        """Never those that the host lost, and disturbed ones only for want of better."""
        kept = [trial for trial in self.of(purpose) if _LOST.isdisjoint(trial.notes)]
        sure = [trial for trial in kept if _RETRIED.isdisjoint(trial.notes)]
        if any(trial.status in MEASURED for trial in sure):
            return sure
        disturbed = [t for t in kept if DISTURBED in t.notes and t.status in MEASURED]
        return sure + disturbed or kept

    @property
    def lost(self) -> list[Trial]:
        """The trials that were lost to the host or the lab, which say nothing of the cell."""
        return [trial for trial in self.trials if not _LOST.isdisjoint(trial.notes)]

    def values(self, metric: str) -> list[float]:
        found = (value_of(trial, metric) for trial in self.used)
        return [value for value in found if value is not None and math.isfinite(value)]

    def spread(self, metric: str) -> float | None:
        """How far a metric that follows the machine's speed varies in cells like this one."""
        return self.pool.spread(metric) if self.pool and combines_as(metric) != "plain" else None

    def estimate(self, metric: str) -> Estimate | None:
        """As reports show it."""
        found = estimate(self.values(metric), self.spread(metric))
        way = combines_as(metric)
        follows_speed = way == "cost" or (way == "rate" and self.cell["rate"] == "peak")
        if follows_speed and self.watched_s is not None:
            return allowing_for_spells(found, self.watched_s, len(self.used))
        return found


def group_trials(
    trials: Iterable[Trial],
    planned: Iterable[Cell] = (),
    hosts: Mapping[str, HostFacts] | None = None,
) -> list[CellTrials]:
    """Every planned or tried cell, series by series in the order of the plan, by rising cores."""
    groups = {cell.id: CellTrials(cell) for cell in planned}
    for trial in trials:
        if trial.cell.id not in groups:
            groups[trial.cell.id] = CellTrials(trial.cell)
        groups[trial.cell.id].trials.append(judged_again(trial))
    series: dict[str, list[CellTrials]] = defaultdict(list)
    for group in groups.values():
        _decide(group)
        series[group.cell.without("cores").id].append(group)
    _share_spreads(groups.values())
    _time_the_watch(groups.values(), hosts or {})
    return [g for line in series.values() for g in sorted(line, key=lambda g: cores_of(g.cell))]


class _Pool:
    """The cells that share a machine and a kind of load, and so share their noise."""

    def __init__(self) -> None:
        self.groups: list[CellTrials] = []
        self._spreads: dict[str, float | None] = {}

    def spread(self, metric: str) -> float | None:
        if metric not in self._spreads:
            self._spreads[metric] = typical_spread(group.values(metric) for group in self.groups)
        return self._spreads[metric]


def _decide(group: CellTrials) -> None:
    if timed := group.telling("measurement"):
        # A disturbed trial gives no figure beside better ones, but it shows that the cell works.
        worked = [trial for trial in group.of("measurement") if trial.status in MEASURED]
        figures = [trial for trial in timed if trial.status in MEASURED]
        if figures and len(worked) > len(timed) - len(figures):
            timed = figures
        counts = Counter(trial.status for trial in timed)
        group.status = max(counts, key=lambda status: (counts[status], STATUSES.index(status)))
        group.deciding = [trial for trial in timed if trial.status == group.status]
        # A capacity rests only on trials that showed one.
        saturated = [trial for trial in group.deciding if LOWER_BOUND not in trial.notes]
        if 2 * len(saturated) >= len(group.deciding):
            group.deciding = saturated
        return
    # Passing an untimed trial is not being measured: only a refusal decides.
    for last in (group.preflight, *group.telling("calibration")[-1:]):
        if last and last.status not in MEASURED:
            group.status, group.deciding = last.status, [last]
            return


def _share_spreads(groups: Iterable[CellTrials]) -> None:
    pools: dict[tuple[FactorValue | None, ...], _Pool] = defaultdict(_Pool)
    for group in groups:
        cell = group.cell
        if group.used and "imported" not in group.used[0].notes:
            group.pool = pools[cell.kind, cell.factors.get("run"), cell["host"], cell["rate"]]
            group.pool.groups.append(group)


def _time_the_watch(groups: Iterable[CellTrials], hosts: Mapping[str, HostFacts]) -> None:
    machines: dict[tuple[FactorValue | None, str], list[CellTrials]] = defaultdict(list)
    for group in groups:
        machines[group.cell.factors.get("run"), group.cell.text("host")].append(group)
    for (_, name), there in machines.items():
        if name in hosts and hosts[name].virtual:
            watched_s = sum(trial.elapsed_s for group in there for trial in group.used)
            for group in there:
                group.watched_s = watched_s
