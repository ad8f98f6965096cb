"""From pairs of cells to changes, intervals and verdicts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from tlslab.analysis.turns import STOPPING_ALLOWANCE
from tlslab.comparing.history import Drift
from tlslab.comparing.pairs import ANY, Allowed, Pair
from tlslab.comparing.result import VERDICTS, CellComparison, Change, Comparison, Remark, Verdict
from tlslab.comparing.samples import Sample, higher_is_better
from tlslab.comparing.statistics import (
    Shift,
    Variance,
    pooled,
    round_by_round,
    spells,
    variance_of_mean,
)
from tlslab.model.kinds import KINDS

_Rounds = dict[int, float]
#: From a metric and a host's fingerprint.
_DriftSource = Callable[[str, str], Drift]


@dataclass(frozen=True)
class _Figure:
    """One metric of one cell on both sides."""

    metric: str
    fingerprint: str
    old: _Rounds
    new: _Rounds
    watched_s: tuple[float | None, float | None]
    lower_bounds: tuple[bool, bool]
    at_peak: bool
    #: The logarithm of new over old in each step of turns.
    turns: list[float]

    @classmethod
    def of(cls, metric: str, old: Sample, new: Sample) -> "_Figure":
        watched_s = old.watched_s, new.watched_s
        bounds = _shown_as_bound(metric, old), _shown_as_bound(metric, new)
        logs = old.logs[metric], new.logs[metric]
        at_peak, turns = new.cell["rate"] == "peak", new.turns_over(old, metric)
        return cls(metric, new.fingerprint, *logs, watched_s, bounds, at_peak, turns)


class Judge:
    """Without `drift`, the two sides are taken to be interleaved and are paired by round."""

    def __init__(self, pairs: list[Pair], threshold: float, drift: _DriftSource | None) -> None:
        self._pairs, self._threshold, self._drift = pairs, threshold, drift
        self._figures = [
            [_Figure.of(metric, pair.old, pair.new) for metric in pair.metrics]
            if pair.old and pair.new
            else []
            for pair in pairs
        ]
        self._overall = self._mean_figure()
        self._family = sum(map(_chances, pairs)) + (self._overall is not None)
        # A disturbed cell's noise is not that of the others.
        self._alike: dict[tuple[str, str], list[_Figure]] = {}
        for pair, figures in zip(pairs, self._figures, strict=True):
            for figure in figures:
                alike = self._alike.setdefault((figure.metric, figure.fingerprint), [])
                if pair.judgeable:
                    alike.append(figure)
        self._typical = self._typical_noise()
        self._scatters = {
            key: pooled(side.values() for f in figures for side in (f.old, f.new))
            for key, figures in self._alike.items()
        }

    def comparison(self, old: str, new: str) -> Comparison:
        cells = [self._cell(*both) for both in zip(self._pairs, self._figures, strict=True)]
        overall = self._overall and self._change(self._overall, ANY, borrow=False)
        verdicts = [cell.verdict for cell in cells]
        if overall and overall.verdict == "regression":
            verdicts.append("regression")
        return Comparison(
            old=old,
            new=new,
            interleaved=self._drift is None,
            in_turns=any(figure.turns for figures in self._figures for figure in figures),
            verdict=min(verdicts, key=VERDICTS.index),
            threshold=self._threshold,
            figures_judged=self._family,
            overall=overall,
            cells=cells,
            drift=[],
            differences=[],
            caveats=[],
        )

    def _cell(self, pair: Pair, figures: list[_Figure]) -> CellComparison:
        old, new = pair.old, pair.new
        changes = [self._change(figure, pair.metrics[figure.metric]) for figure in figures]
        verdicts = [change.verdict for change in changes if change.verdict]
        if figures and figures[0].at_peak:
            # The rate comes first, and CPU time that tells nothing takes nothing from its verdict.
            verdicts[1:] = [verdict for verdict in verdicts[1:] if verdict != "inconclusive"]
        cell = CellComparison(
            cell=next(sample.cell for sample in (new, old) if sample),
            old_status=old.status if old else None,
            new_status=new.status if new else None,
            old_failures=old.standing.failures if old else 0,
            new_failures=new.standing.failures if new else 0,
            old_error_share=old.error_share if old else 0,
            new_error_share=new.error_share if new else 0,
            verdict=pair.settled or min(verdicts, key=VERDICTS.index),
            lost=pair.lost,
            too_noisy=any(
                c.verdict == "inconclusive" and pair.metrics[c.metric] == ANY for c in changes
            ),
            changes=changes,
            remarks=pair.remarks,
        )
        if cell.verdict != "regression" and any(self._is_held_back(pair, c) for c in changes):
            cell.verdict, cell.lost = "inconclusive", True
            cell.remarks.append(Remark("rate-unconfirmed"))
        return cell

    def _is_held_back(self, pair: Pair, change: Change) -> bool:
        """A bound proves no loss. But one below the old rate leaves that rate unconfirmed."""
        old, new, metric = pair.old, pair.new, change.metric
        if not (old and new and pair.comparable and old.standing.counts and new.trusted):
            return False
        if not higher_is_better(metric) or change.change >= -self._threshold:
            return False
        if new.is_bound(metric) and not old.is_bound(metric):
            return True
        # Two bounds, or shares of two peaks, scatter around each other: the fall must be sure.
        return (new.is_bound(metric) or new.at_fraction) and change.high < 0

    def _change(self, figure: _Figure, allowed: Allowed | None, *, borrow: bool = True) -> Change:
        shift = self._shift(figure, borrow)
        half = shift.half_width(max(self._family, 1))
        is_rate = higher_is_better(figure.metric)
        gain = shift.value if is_rate else -shift.value
        # The threshold is a share of the old figure: of a rate lost, or of a time gained. At a
        # peak, CPU time is held to the rate that it costs, so that the two agree.
        worse = math.log1p(self._threshold)
        if is_rate or figure.at_peak:
            worse = -math.log1p(-self._threshold)
        verdict: Verdict = "inconclusive"
        if -gain > max(half, worse):
            verdict = "regression"
        elif gain > max(half, worse):
            verdict = "improvement"
        elif half - gain <= worse:
            verdict = "no-regression"
        level = fmean(figure.old.values())
        return Change(
            metric=figure.metric,
            old=math.exp(level),
            new=math.exp(level + shift.value),
            change=math.expm1(shift.value),
            low=math.expm1(shift.value - half),
            high=math.expm1(shift.value + half),
            old_lower_bound=figure.lower_bounds[0],
            new_lower_bound=figure.lower_bounds[1],
            verdict=None if allowed is None else verdict if verdict in allowed else "inconclusive",
        )

    def _shift(self, figure: _Figure, borrow: bool) -> Shift:
        metric = figure.metric
        if figure.turns:
            variance = variance_of_mean(figure.turns, None, metric) * STOPPING_ALLOWANCE**2
            return Shift(fmean(figure.turns), variance)
        typical = self._typical[metric, figure.fingerprint] if borrow else (None, None, None)
        if self._drift is None and len(paired := round_by_round(figure.old, figure.new)) > 1:
            return Shift(fmean(paired), variance_of_mean(paired, typical[2], metric))
        old, new = figure.old.values(), figure.new.values()
        variance = variance_of_mean(old, typical[0], metric)
        variance += variance_of_mean(new, typical[1], metric)
        if self._drift:
            drift = self._drift(metric, figure.fingerprint)
            variance += drift.variance * 2
            if drift.is_default:
                for watched_s in figure.watched_s:
                    variance += spells(
                        watched_s, metric, self._scatters[metric, figure.fingerprint]
                    )
        return Shift(fmean(new) - fmean(old), variance)

    def _typical_noise(self) -> dict[tuple[str, str], tuple[Variance | None, ...]]:
        """By metric and host: among the old trials, the new ones, and their paired differences."""
        return {
            key: (
                pooled(figure.old.values() for figure in figures),
                pooled(figure.new.values() for figure in figures),
                pooled(round_by_round(figure.old, figure.new) for figure in figures),
            )
            for key, figures in self._alike.items()
        }

    def _mean_figure(self) -> _Figure | None:
        """Throughput averaged over cells, which shows a general loss that no one cell proves."""
        peaks = [
            figure
            for pair, figures in zip(self._pairs, self._figures, strict=True)
            for figure in figures
            if pair.metrics[figure.metric] == ANY and figure.at_peak
        ]
        # Handshakes and operations have no common mean, so the more numerous stand for the run.
        rates = (kind.rate for kind in KINDS.values())
        members = max(([f for f in peaks if f.metric == m] for m in rates), key=len)
        if len(members) < 2 or len({figure.fingerprint for figure in members}) > 1:
            return None
        old, new = _mean_rounds([f.old for f in members]), _mean_rounds([f.new for f in members])
        # The steps that all had are the first ones.
        turns = [fmean(step) for step in zip(*(f.turns for f in members), strict=False)]
        return replace(members[0], old=old, new=new, turns=turns) if old and new else None


def _shown_as_bound(metric: str, sample: Sample) -> bool:
    return higher_is_better(metric) and (sample.standing.lower_bound or sample.is_bound(metric))


def _chances(pair: Pair) -> int:
    """How many of its figures may each raise a false alarm.

    A peak's rate and CPU time count as one. They move together, and even if they did not, only one
    tail of each interval is an alarm, so that two of them stay within the 5%.
    """
    judged = sum(map(bool, pair.metrics.values()))
    return min(judged, 1) if pair.new and pair.new.cell["rate"] == "peak" else judged


def _mean_rounds(cells: list[_Rounds]) -> _Rounds:
    """A round is averaged first, since a slow spell touches several of its cells."""
    complete = set.intersection(*map(set, cells))
    return {number: fmean(rounds[number] for rounds in cells) for number in sorted(complete)}
