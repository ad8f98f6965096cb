"""Which cell stands against which, and what may be concluded from each pair."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from tlslab.analysis.compare_result import Verdict
from tlslab.analysis.compare_samples import P50, P99, Sample
from tlslab.analysis.metrics import RATE
from tlslab.model.trial import MEASURED

_BROKEN = ("failed", "fallback")
#: Offered rates that differ by less than this share count as equal.
_EQUAL_RATES = 0.005
_TELLING_NOTES = ("shared-cores", "partial", "failed-trials", "emulated", "memory-growth")
ANY: frozenset[Verdict] = frozenset(("regression", "improvement", "no-regression"))


@dataclass
class Pair:
    old: Sample | None
    new: Sample | None
    #: The verdict, where the statuses alone decide it.
    settled: Verdict | None = None
    #: The metrics to show, each with whether it is judged.
    metrics: dict[str, bool] = field(default_factory=dict)
    #: The verdicts that the figures can support. Any other becomes "inconclusive".
    allowed: frozenset[Verdict] = ANY
    remarks: list[str] = field(default_factory=list)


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


def of_stack(samples: list[Sample], stack: str) -> list[Sample]:
    chosen = (sample for sample in samples if sample.cell["stack"] == stack)
    return [replace(sample, cell=sample.cell.without("stack")) for sample in chosen]


def plan(old: Sample | None, new: Sample | None, *, across_hosts: bool) -> Pair:
    if old is None or new is None:
        side = "old" if new is None else "new"
        return Pair(old, new, "not-compared", remarks=[f"Only the {side} side has this cell."])
    if old.status not in MEASURED or new.status not in MEASURED:
        return Pair(
            old, new, _by_status(old, new), remarks=[new.cause.sentence] if new.cause else []
        )
    pair = Pair(old, new)
    _choose_metrics(pair, old, new)
    if not any(pair.metrics.values()):
        pair.settled = "not-compared"
        pair.remarks.append("The two sides have no figure in common that can be judged.")
    if "client-limited" in (old.status, new.status):
        _allow_for_lower_bounds(pair, old, new)
    if old.fingerprint != new.fingerprint and not across_hosts:
        pair.allowed = frozenset()
    for note in _TELLING_NOTES:
        if (note in old.notes) != (note in new.notes):
            side = "new" if note in new.notes else "old"
            pair.remarks.append(f"Only the {side} side is noted {note}.")
    return pair


def _by_status(old: Sample, new: Sample) -> Verdict:
    if old.status in MEASURED and new.status in _BROKEN:
        return "regression"
    if old.status in _BROKEN and new.status in MEASURED:
        return "improvement"
    return "inconclusive" if old.status in MEASURED else "not-compared"


def _choose_metrics(pair: Pair, old: Sample, new: Sample) -> None:
    wanted = {metric: metric == new.headline for metric in (new.headline, new.cost) if metric}
    before, after = (s.load.offered_per_s if s.load else None for s in (old, new))
    if old.load and new.load and before and after:
        if not math.isclose(before, after, rel_tol=_EQUAL_RATES):
            pair.remarks.append(
                f"Latency is not compared: {before:,.0f} a second were offered before, "
                f"and {after:,.0f} now. Fix the rate with --rate."
            )
        elif old.load.latency_covers != new.load.latency_covers:
            pair.remarks.append("Latency is not compared: the two sides timed different things.")
        else:
            wanted |= {P50: False, P99: True}
            # Where a fixed rate was held, throughput says nothing; where it was not, it does.
            if min(_held(old, before), _held(new, after)) < 0.95:
                wanted[RATE] = True
    pair.metrics = {m: judged for m, judged in wanted.items() if m in old.logs and m in new.logs}


def _held(sample: Sample, offered_per_s: float) -> float:
    return math.exp(sample.mean(RATE)) / offered_per_s if RATE in sample.logs else 1.0


def _allow_for_lower_bounds(pair: Pair, old: Sample, new: Sample) -> None:
    """A client-limited server may be better than its figures, and is never worse."""
    if old.status == new.status:
        side, pair.allowed = "Each side", frozenset()
    elif new.status == "client-limited":
        side, pair.allowed = "The new side", ANY - {"regression"}
    else:
        side, pair.allowed = "The old side", frozenset(["regression"])
    pair.remarks.append(f"{side} is client-limited, so its figures only bound the server's.")
