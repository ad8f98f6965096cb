"""Summarised cells together with their trials, and ratios between them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from tlslab.analysis.cells import CellTrials
from tlslab.analysis.estimates import paired_ratio, unpaired_ratio
from tlslab.analysis.factors import cores_of
from tlslab.analysis.standing import Standing
from tlslab.model.cell import Cell
from tlslab.model.metrics import CHARGED, SERVER_CPU, TOTAL_CPU, combines_as
from tlslab.model.summary import CellSummary, Estimate

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Result:
    group: CellTrials
    standing: Standing
    summary: CellSummary
    #: What it was measured with, beyond its factors.
    conditions: Mapping[str, str]

    @property
    def cell(self) -> Cell:
        return self.group.cell

    @property
    def cores(self) -> int:
        return cores_of(self.cell)

    @property
    def rate(self) -> float:
        return rate.value if (rate := self.summary.rate) else 0.0

    @property
    def ranking_rate(self) -> float:
        """The rate that it is ranked by."""
        return ranking_rate.value if (ranking_rate := self.summary.ranking_rate) else 0.0

    @property
    def at_peak(self) -> bool:
        """It has a figure for how fast the server can go."""
        return self.cell["rate"] == "peak" and self.rate > 0

    @property
    def ranked(self) -> bool:
        return self.at_peak and self.standing.counts

    @property
    def capacity(self) -> bool:
        """Its rate is the most that the server can do on cores of its own."""
        return self.at_peak and self.standing.capacity


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def series_of(results: Iterable[Result]) -> list[list[Result]]:
    """The peak-rate results that differ only in cores."""
    peaks = (result for result in results if result.at_peak)
    return list(grouped(peaks, lambda result: result.cell.without("cores").id).values())


def can_pair(one: Result, other: Result) -> bool:
    """Both ran in the same rounds of one run, and few trials would be left without a partner."""
    if one.cell.factors.get("run") != other.cell.factors.get("run"):
        return False
    if "imported" in one.summary.notes + other.summary.notes:
        return False
    if in_turns(one, other):
        return True
    mine, theirs = ({trial.round for trial in r.group.used} for r in (one, other))
    return len(mine & theirs) >= max(2, min(len(mine), len(theirs)) / 2)


def ratio(one: Result, other: Result, metric: str, family: int = 1) -> Estimate | None:
    """A rate that is a lower bound tells something only where it beats one that is not."""
    found = measured_ratio(one, other, metric, family)
    above, below = one.standing.lower_bound, other.standing.lower_bound
    if found is None or combines_as(metric) != "rate" or not (above or below):
        return found
    if above != below and (found.value > 1) == above:
        return found.bounded("lower" if above else "upper")
    return None


def in_turns(one: Result, other: Result) -> bool:
    return bool(one.group.turns and one.group.turns.over(other.group.turns, SERVER_CPU))


def measured_ratio(one: Result, other: Result, metric: str, family: int = 1) -> Estimate | None:
    if len({bool(r.summary.load and r.summary.load.batched) for r in (one, other)}) > 1:
        return None  # on loopback the server pays for waking a client that does not batch
    if (turns := one.group.turns) and in_turns(one, other):
        if found := turns.ratio(other.group.turns, metric, family):
            return found
        follow = one.group.follows_turns(metric) and other.group.follows_turns(metric)
        if follow and (
            found := turns.ratio(
                other.group.turns, TOTAL_CPU if metric == CHARGED else SERVER_CPU, family
            )
        ):
            return found.inverse()
    if not can_pair(one, other):
        return unpaired_ratio(one.group.values(metric), other.group.values(metric), family)
    above, below = one.group.by_round(metric), other.group.by_round(metric)
    rounds = [number for number in above if number in below]
    spread = one.group.spread(metric)
    return paired_ratio([above[n] for n in rounds], [below[n] for n in rounds], spread, family)
