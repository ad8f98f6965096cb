"""A host's runs over time: how far they drift, and where a cell's level changed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from tlslab.comparing.samples import Sample, SampledRun
from tlslab.comparing.statistics import (
    DEFAULT_DRIFT,
    Shift,
    Variance,
    pooled,
    spells,
    stated_drift,
    variance_of_mean,
)
from tlslab.model.run import BASELINE_SIDE

#: Fewer runs than this say too little of drift to replace the stated default.
RUNS_NEEDED = 6
#: A step with this many times the median square is a change, not drift.
_OUTLYING = 16
#: Change points smaller than this share are not marked.
_LEAST_CHANGE = 0.05


@dataclass(frozen=True)
class Point:
    #: The index of its run among those that the history was made of.
    run: int
    sample: Sample
    mean: float
    variance: Variance
    spells: Variance


@dataclass(frozen=True)
class Drift:
    variance: Variance
    #: How many runs it was estimated from; 0 where it is stated.
    runs: int = 0
    #: Short runs add their spells to the default. A known drift already holds them.
    is_default: bool = False

    @property
    def fraction(self) -> float:
        return math.sqrt(self.variance.value)


@dataclass(frozen=True)
class ChangePoint:
    #: The index of the first point at the new level.
    index: int
    ratio: float


def timelines(
    runs: Sequence[SampledRun], fingerprint: str, metric: str
) -> dict[tuple[str, bool], list[Point]]:
    """By a cell's key and its mode, its level in each of `runs` on that hardware, oldest first.

    Batched wake-ups spare a server on loopback, so the two modes never share a line.
    """
    lines: dict[tuple[str, bool], list[Point]] = defaultdict(list)
    for index, run in sorted(enumerate(runs), key=lambda item: item[1].info.started_at):
        samples: dict[tuple[str, bool], Sample] = {}
        for sample in run.samples:
            is_own = sample.fingerprint == fingerprint and sample.cell["stack"] != BASELINE_SIDE
            if is_own and sample.shows_level(metric):
                samples.setdefault((sample.key, sample.batched), sample)
        typical = pooled(sample.logs[metric].values() for sample in samples.values())
        for key, sample in samples.items():
            variance = variance_of_mean(sample.logs[metric].values(), typical, metric)
            unseen = spells(sample.watched_s, metric)
            lines[key].append(Point(index, sample, sample.mean(metric), variance, unseen))
    return dict(lines)


def drift_of(
    lines: Iterable[Sequence[Point]], metric: str, *, between_changes: bool = False
) -> Drift:
    """How far runs differ beyond what their own trials explain, or the default without enough.

    From squared successive differences, which a lasting change enters only once: von Neumann and
    others, Ann. Math. Stat. 12, 1941. The cells of a run drift together, so runs are what count.

    A great step on one stack counts as drift, since it could as well fall between two compared
    runs. With `between_changes` it does not, or it would hide itself from `change_points`.
    """
    steps: dict[int, list[tuple[Point, Point]]] = defaultdict(list)
    for line in lines:
        for before, after in pairwise(line):
            steps[after.run].append((before, after))
    squares = {
        run: fmean((b.mean - a.mean) ** 2 / 2 for a, b in pairs) for run, pairs in steps.items()
    }
    limit = _OUTLYING * median(squares.values() or [0])
    kept = [
        run
        for run, pairs in steps.items()
        if squares[run] <= limit
        or (not between_changes and all(a.sample.stack == b.sample.stack for a, b in pairs))
    ]
    if len(kept) < RUNS_NEEDED - 1:
        return Drift(stated_drift(DEFAULT_DRIFT, metric), is_default=True)
    total = fmean(squares[run] for run in kept)
    within = fmean(fmean(p.variance.value for pair in steps[run] for p in pair) for run in kept)
    df = 2 * len(kept) ** 2 / (3 * len(kept) - 1)
    # A difference of two estimates can be zero by luck, so it is never less than its own error.
    drift = max(total - within, total * math.sqrt(2 / df) / 2, 1e-6)
    return Drift(Variance(drift, df), len(kept) + 1)


def change_points(line: Sequence[Point], drift: Drift, lines: int = 1) -> list[ChangePoint]:
    """Binary segmentation (Scott and Knott, Biometrics 30, 1974), allowing for `lines` lines."""
    if not line:
        return []
    cuts = _cuts(line, 0, len(line), drift, lines * max(len(line) - 1, 1))
    levels = [fmean(p.mean for p in line[a:b]) for a, b in pairwise([0, *cuts, len(line)])]
    return [
        ChangePoint(cut, math.exp(after - before))
        for cut, (before, after) in zip(cuts, pairwise(levels), strict=True)
    ]


def _cuts(line: Sequence[Point], start: int, end: int, drift: Drift, family: int) -> list[int]:
    count = end - start
    if count < 2:
        return []
    points = line[start:end]
    within = sum((point.variance for point in points[1:]), points[0].variance) * (1 / count)
    if drift.is_default:
        within += Variance(fmean(point.spells.value for point in points))
    total, left, shifts = math.fsum(point.mean for point in points), 0.0, {}
    for size, point in enumerate(points[:-1], 1):
        left += point.mean
        shifts[start + size] = Shift(
            (total - left) / (count - size) - left / size,
            (within + drift.variance) * (1 / size + 1 / (count - size)),
        )
    cut, shift = max(shifts.items(), key=lambda item: item[1].value ** 2 / item[1].variance.value)
    if abs(shift.value) <= max(shift.half_width(family), math.log1p(_LEAST_CHANGE)):
        return []
    return [*_cuts(line, start, cut, drift, family), cut, *_cuts(line, cut, end, drift, family)]
