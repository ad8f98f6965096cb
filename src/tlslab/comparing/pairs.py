"""Which cell stands against which, and what may be concluded from each pair."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from tlslab.comparing.result import Remark, Verdict
from tlslab.comparing.samples import P50, P99, Sample
from tlslab.model.metrics import RATE, combines_as
from tlslab.model.notes import (
    NOTES,
)
from tlslab.model.quantities import FactorValue

#: Offered rates that differ by less than this share count as equal.
_EQUAL_RATES = 0.005

Allowed = frozenset[Verdict]
ANY: Allowed = frozenset(("regression", "improvement", "no-regression"))
_ONLY_WORSE: Allowed = frozenset(["regression"])


@dataclass
class Pair:
    old: Sample | None
    new: Sample | None
    #: The verdict, where the figures do not decide it.
    settled: Verdict | None = None
    #: The old side measured the cell, and the new side does not.
    lost: bool = False
    #: Both sides have figures, from hardware that may be compared.
    comparable: bool = False
    #: The metrics to show, each with the verdicts that it can support; any other becomes
    #: "inconclusive". None for one that is not judged.
    metrics: dict[str, Allowed | None] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)

    @property
    def judgeable(self) -> bool:
        return self.comparable and all(side and side.trusted for side in (self.old, self.new))


def match(old: list[Sample], new: list[Sample]) -> list[tuple[Sample | None, Sample | None]]:
    """Cells meet on the same hardware where they can, and otherwise if there is only one choice."""
    left = dict(enumerate(old))
    partners: dict[int, Sample] = {}
    for identity in (
        lambda sample: (sample.cell.id, sample.fingerprint),
        lambda sample: (sample.key, sample.fingerprint),
        lambda sample: (sample.cell.id, ""),
        lambda sample: (sample.key, ""),
    ):
        waiting = {i: identity(sample) for i, sample in enumerate(new) if i not in partners}
        offered = {i: identity(sample) for i, sample in left.items()}
        counts, others = Counter(waiting.values()), Counter(offered.values())
        where = {name: index for index, name in offered.items()}
        for index, name in waiting.items():
            if counts[name] == others[name] == 1:
                partners[index] = left.pop(where[name])
    matched = [(partners.get(index), sample) for index, sample in enumerate(new)]
    return [*matched, *((sample, None) for sample in left.values())]


def side_of(samples: list[Sample], factor: str, value: FactorValue) -> list[Sample]:
    chosen = (sample for sample in samples if sample.cell[factor] == value)
    return [replace(sample, cell=sample.cell.without(factor)) for sample in chosen]


def plan(old: Sample | None, new: Sample | None, *, across_hosts: bool) -> Pair:
    if old is None or new is None:
        lost = old is not None and old.planned and old.standing.counts
        remark = Remark("one-sided", {"side": "old" if new is None else "new"})
        return Pair(old, new, "inconclusive" if lost else "not-compared", lost, remarks=[remark])
    pair = Pair(old, new)
    if old.has_figures and new.has_figures:
        pair.comparable = across_hosts or old.fingerprint == new.fingerprint
        _plan_figures(pair, old, new)
    else:
        pair.settled = _without_figures(old, new)
        pair.remarks += [Remark("cause", {"cause": new.cause})] if new.cause else []
    if old.has_figures and new.standing.failures and not old.standing.failures:
        pair.settled = "regression"
    unlike = bool(old.load and new.load and old.load.batched != new.load.batched)
    if unlike and old.load and pair.settled != "regression":
        pair.settled = "inconclusive"
        pair.remarks.append(Remark("unlike-wakeups", {"old": str(old.load.batched).lower()}))
    is_lost = unlike or not new.standing.counts
    pair.lost = old.standing.counts and is_lost and pair.settled != "regression"
    if pair.settled:
        pair.metrics = dict.fromkeys(pair.metrics)
    return pair


def _without_figures(old: Sample, new: Sample) -> Verdict:
    if old.has_figures and new.outcome == "broken":
        return "regression"
    if old.outcome == "broken" and new.has_figures:
        return (
            "improvement" if new.standing.counts and not new.standing.failures else "inconclusive"
        )
    return "inconclusive" if old.standing.counts else "not-compared"


def _plan_figures(pair: Pair, old: Sample, new: Sample) -> None:
    counts = pair.comparable and old.standing.counts and new.standing.counts
    in_turns = counts and bool(new.turns_over(old, new.cost))
    for metric, judged in _wanted(pair, old, new).items():
        if metric in old.logs and metric in new.logs:
            allowed = _supported(metric, old, new) if pair.judgeable else frozenset()
            if in_turns and not pair.judgeable:  # other programs hit both sides' turns alike
                allowed, judged = _supported(metric, old, new), metric == new.cost
            pair.metrics[metric] = allowed if judged else None
    pair.remarks += _doubts("old", old) + _doubts("new", new)
    for note in NOTES:
        if NOTES[note].compared and (note in old.notes) != (note in new.notes):
            side = "new" if note in new.notes else "old"
            pair.remarks.append(Remark("noted", {"side": side, "note": note}))
    if not old.standing.counts:
        pair.settled = "not-compared"
    elif pair.judgeable and (verdict := _by_overload(old, new)):
        pair.settled = verdict
    elif all(allowed is None for allowed in pair.metrics.values()):
        pair.settled = "not-compared"
        pair.remarks.append(Remark("nothing-in-common"))


def _by_overload(old: Sample, new: Sample) -> Verdict | None:
    def kept_up(sample: Sample) -> bool:
        return sample.outcome == "served" and not sample.overloads

    if new.seeks_most:
        return None
    if kept_up(old) and new.outcome == "overloaded":
        return "regression"
    # A share of a lower peak is easier to keep up with.
    if old.outcome == "overloaded" and kept_up(new) and _equally_loaded(old, new):
        return None if new.standing.failures else "improvement"
    return None


def _wanted(pair: Pair, old: Sample, new: Sample) -> dict[str, bool]:
    """The metrics to show, each with whether it is judged."""
    wanted = {metric: True for metric in (new.headline, new.cost) if metric}
    if new.cell["rate"] == "highest":
        # CPU time a connection depends on the load, and each side's search chose its own.
        wanted[new.cost] = False
    before, after = _offered(old), _offered(new)
    if not (old.load and new.load and before and after):
        return wanted
    if not _equally_loaded(old, new):
        code = "unequal-peaks" if new.seeks_most else "unequal-rates"
        pair.remarks.append(Remark(code, {"before": before, "after": after}))
    elif old.load.latency_covers != new.load.latency_covers:
        pair.remarks.append(Remark("unlike-latencies"))
    else:
        # Under overload a queue grows for as long as the trial lasts.
        wanted |= {P50: False, P99: "overloaded" not in (old.outcome, new.outcome)}
    # Where the offered rate was served, throughput says nothing; where it was not, it does.
    fell_short = min(_served(old) / before, _served(new) / after) < 0.95
    if fell_short and (_equally_loaded(old, new) or old.outcome == new.outcome == "overloaded"):
        wanted[RATE] = True
    elif new.at_fraction and not _equally_loaded(old, new):
        wanted[RATE] = False
    return wanted


def _offered(sample: Sample) -> float:
    return (sample.load and sample.load.offered_per_s) or 0.0


def _served(sample: Sample) -> float:
    return math.exp(sample.mean(RATE)) if RATE in sample.logs else math.inf


def _equally_loaded(old: Sample, new: Sample) -> bool:
    return math.isclose(_offered(old), _offered(new), rel_tol=_EQUAL_RATES)


def _supported(metric: str, old: Sample, new: Sample) -> Allowed:
    def is_bound(sample: Sample, other: Sample) -> bool:
        crowded = sample.standing.shared and not other.standing.shared
        return sample.is_bound(metric) or (crowded and combines_as(metric) != "cost")

    allowed = ANY
    if is_bound(new, old):
        allowed -= _ONLY_WORSE
    # The trials that gave a figure cannot vouch for those that failed or fell behind.
    fell_behind = new.outcome == "served" and new.overloads > old.overloads
    if is_bound(old, new) or new.standing.failures or fell_behind:
        allowed &= _ONLY_WORSE
    return allowed


def _doubts(side: str, sample: Sample) -> list[Remark]:
    standing, codes = sample.standing, []
    if standing.failures:
        codes.append("failed-once" if standing.failures == 1 else "failed")
    if sample.overloads:
        codes.append("overloaded")
    if not standing.counts:
        codes.append("emulated" if standing.emulated else "little-work")
    elif standing.disturbed:
        codes.append("disturbed")
    elif sample.outcome == "client-limited":
        codes.append("client-limited")
    elif sample.is_bound(RATE):
        codes.append("lower-bound-by-cause" if sample.cause else "lower-bound")
    facts = {"side": side, "failures": standing.failures, "cause": sample.cause}
    return [Remark(code, facts) for code in codes]
