"""Digests and ciphers by size: what each engine costs, and from where it beats the CPU.

The verdict and the size come from the measured ratios, not from the fitted lines: caches and
queues bend the real curves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tlslab.analysis.estimates import allowing_for_spells
from tlslab.analysis.factors import SIZE, engine_of
from tlslab.analysis.fits.cost_line import CostLine, fit_cost_line
from tlslab.analysis.ratios.speedups import best_software, contenders, plain_openssl, work_of
from tlslab.analysis.results import Result, grouped, ratio
from tlslab.model.cell import Cell
from tlslab.model.metrics import OPERATIONS, TOTAL_CPU
from tlslab.model.summary import Crossing, Crossover, Estimate, SizePoint


@dataclass(frozen=True)
class _Point:
    size: int
    #: What an operation costs the CPU, and how many times better the engine does.
    cost: float
    gain: Estimate
    #: The same, with an interval that holds together with those of the other sizes.
    sure: Estimate


def size_of(cell: Cell) -> int:
    """0 for a primitive that has none."""
    size = cell.factors.get(SIZE)
    return int(size) if isinstance(size, int | float) and size > 0 else 0


def in_flight(cell: Cell) -> int:
    """How many operations one worker has under way."""
    return max(int(cell["depth"]), 1)


def period_us(cell: Cell, rate: Estimate) -> Estimate:
    """The time from one of a worker's completions to its next."""
    return rate.inverse().times(1e6 * max(cell.threads, 1))


def crossovers_of(primitives: Sequence[Result]) -> list[Crossover]:
    sized = [result for result in primitives if result.capacity and size_of(result.cell)]
    sized.sort(key=lambda result: size_of(result.cell))
    alike = grouped(sized, lambda result: work_of(result.cell))
    order = {result.cell.id: place for place, result in enumerate(primitives)}
    lines = grouped(sized, lambda result: result.cell.without(SIZE).id).values()
    return [
        _crossover(line, [_cpu(result, alike[work_of(result.cell)]) for result in line])
        for line in sorted(lines, key=lambda line: order[line[0].cell.id])
        if len(line) > 1
    ]


def _cpu(result: Result, alike: Sequence[Result]) -> Result | None:
    """An accelerator has to beat the best software; software stands against OpenSSL."""
    others = contenders(r for r in alike if in_flight(r.cell) <= in_flight(result.cell))
    found = (plain_openssl if result.summary.software else best_software)(result, others)
    return found if found and engine_of(found.cell) != engine_of(result.cell) else None


def _crossover(line: Sequence[Result], cpus: Sequence[Result | None]) -> Crossover:
    first = line[0]
    found = Crossover(
        cell=first.cell.without(SIZE),
        software=first.summary.software,
        sizes_bytes=[size_of(result.cell) for result in line],
    )
    if cost := _cost_line(line):
        found.fixed_us, found.ns_per_byte = cost.fixed, cost.per_byte.times(1000)
        found.misfit = cost.misfit
        if (watched_s := first.group.watched_s) is not None:
            # The small sizes decide one cost and the large ones the other.
            trials = max(sum(len(result.group.used) for result in line) // 2, 1)
            found.fixed_us = allowing_for_spells(found.fixed_us, watched_s, trials)
            found.ns_per_byte = allowing_for_spells(found.ns_per_byte, watched_s, trials)
    pairs = [(result, cpu) for result, cpu in zip(line, cpus, strict=True) if cpu]
    speed = _points(pairs, lambda own, cpu, n: ratio(own, cpu, OPERATIONS, n), lambda r: 1 / r.rate)
    spent = _points(pairs, lambda own, cpu, n: ratio(cpu, own, TOTAL_CPU, n), _cpu_us)
    against = {size_of(cpu.cell): engine_of(cpu.cell) for _, cpu in pairs}
    found.points = [
        SizePoint(size_bytes=p.size, against=against[p.size], rate_ratio=p.gain) for p in speed
    ]
    found.faster, found.cheaper = _crossing(speed), _crossing(spent)
    if found.faster and found.faster.verdict == "never" and cost:
        beyond = _meeting(cost, _cost_line([cpu for _, cpu in pairs]))
        found.faster.extrapolated_bytes = beyond if beyond > speed[-1].size else None
    return found


def _cost_line(line: Sequence[Result]) -> CostLine | None:
    threads = max(line[0].cell.threads, 1)
    return fit_cost_line(
        {
            size_of(r.cell): [
                1e6 * threads / rate for rate in r.group.values(OPERATIONS) if rate > 0
            ]
            for r in line
        },
        line[0].group.spread(OPERATIONS),
    )


def _cpu_us(result: Result) -> float:
    return result.summary.total_cpu_us.value if result.summary.total_cpu_us else 0.0


def _points(
    pairs: Sequence[tuple[Result, Result]],
    gain_of: Callable[[Result, Result, int], Estimate | None],
    cost_of: Callable[[Result], float],
) -> list[_Point]:
    return [
        _Point(size_of(own.cell), cost_of(cpu), gain, sure)
        for own, cpu in pairs
        if (gain := gain_of(own, cpu, 1)) and (sure := gain_of(own, cpu, len(pairs)))
        if cost_of(cpu) > 0
    ]


def _crossing(points: Sequence[_Point]) -> Crossing | None:
    if len(points) < 2:
        return None
    # Single trials give no interval, so their values decide.
    wins = [at for at, p in enumerate(points) if (p.sure.low or p.sure.value) > 1]
    losses = [at for at, p in enumerate(points) if (p.sure.high or p.sure.value) < 1]
    last = len(points) - 1
    found = Crossing(
        verdict="some",
        wins_at_bytes=[points[at].size for at in wins],
        loses_at_bytes=[points[at].size for at in losses],
    )
    start = min((at for at in wins if at > max(losses, default=-1)), default=None)
    if not wins:
        found.verdict = "never" if last in losses else "level"
    elif start is None or any(point.gain.value <= 1 for point in points[start:]):
        pass
    elif start == 0:
        found.verdict = "always" if last in wins else "some"
    elif losses or last in wins:
        rising = points[: start + 1]
        found.verdict = "from"
        found.from_bytes = _zero(rising, lambda gain: gain.value) or points[0].size
        found.from_bytes_low = _zero(rising, lambda gain: gain.high)
        found.from_bytes_high = _zero(rising, lambda gain: gain.low)
    return found


def _zero(points: Sequence[_Point], end: Callable[[Estimate], float | None]) -> float | None:
    """Where one end of the ratios last rises through 1.

    Between two sizes the difference in cost is taken to be linear, as it is for two cost lines.
    """
    gaps = [(p.size, p.cost * (1 / gain - 1)) for p in points if (gain := end(p.gain))]
    for (small, behind), (large, ahead) in reversed(list(pairwise(gaps))):
        if behind >= 0 > ahead:
            return small + (large - small) * behind / (behind - ahead)
    return None


def _meeting(own: CostLine, cpu: CostLine | None) -> float:
    """0 unless the engine's cost per byte is surely the lower."""
    if cpu is None or (own.per_byte.high or 0) >= (cpu.per_byte.low or 0):
        return 0.0
    return (own.fixed.value - cpu.fixed.value) / (cpu.per_byte.value - own.per_byte.value)
