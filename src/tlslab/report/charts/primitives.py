"""The line charts of primitives: against depth, and against size."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tlslab.analysis.factors import SIZE, cores_of
from tlslab.analysis.fits.crossovers import in_flight, period_us, size_of
from tlslab.analysis.results import grouped
from tlslab.model.quantities import size_text
from tlslab.model.summary import CellSummary, Crossover, Estimate
from tlslab.report.charts.lines import Axis, Line, Point, Stroke, line_chart, marker
from tlslab.report.charts.panels import Panel, Series, line_of, point_of
from tlslab.report.sentences.names import on_cores
from tlslab.report.sentences.words import duration, figure, number, times
from tlslab.report.view import View, by_series


def depth_panels(view: View) -> list[Panel]:
    """For each primitive on its fewest cores: its rate, and its latency, by jobs in flight."""
    cells = [cell for cell in view.drawn if not size_of(cell.cell)]
    panels = []
    for subject, same in grouped(cells, lambda cell: cell.cell.subject).items():
        fewest = min(cores_of(cell.cell) for cell in same)
        shown = sorted((c for c in same if cores_of(c.cell) == fewest), key=_depth)
        lines = by_series(shown, along="depth")
        if all(len(series) == 1 for series in lines):
            continue
        depths = sorted({_depth(cell) for cell in shown})
        ticks = {_place(depth): str(depth) if depth else "sync" for depth in depths}
        x = Axis("asynchronous jobs a worker", log=True, ticks=ticks, include=list(ticks))
        where = on_cores(shown[0].cell).removeprefix(" on ")
        rates = [_rates(view, series) for series in lines]
        panels.append(_panel(subject, where, rates, x, Axis("operations per second")))
        if waits := [line for series in lines if (line := _latency(view, series)).points]:
            medians = [at for line in waits for _, at in line.strokes[0].points]
            y = Axis("latency in µs: p99, and p50 thin", log=True, include=medians)
            panels.append(_panel(subject, where, waits, x, y))
    return panels


def size_panels(view: View) -> list[Panel]:
    """For each primitive on its fewest cores: its time, and its rate over the CPU's."""
    panels = []
    for subject, same in grouped(view.summary.crossovers, lambda f: f.cell.subject).items():
        fewest = min(cores_of(found.cell) for found in same)
        lines = [found for found in same if cores_of(found.cell) == fewest]
        # Software with jobs in flight draws the same line again.
        single = {f.cell.without("depth").id for f in lines if in_flight(f.cell) == 1}
        lines = [
            found
            for found in lines
            if in_flight(found.cell) == 1
            or not (found.software and found.cell.without("depth").id in single)
        ]
        sizes = sorted({amount for found in lines for amount in found.sizes_bytes})
        x = Axis("size", log=True, ticks={float(s): size_text(s) for s in sizes}, include=sizes)
        where = on_cores(lines[0].cell).removeprefix(" on ")
        y = Axis("µs an operation, with the fitted line", log=True, include=())
        panels.append(_panel(subject, where, [_times(view, found) for found in lines], x, y))
        if gains := [_gains(view, found) for found in lines if found.points]:
            level = Stroke([(sizes[0], 1), (sizes[-1], 1)], "level")
            gains[0] = replace(gains[0], strokes=[level, *gains[0].strokes])
            y = Axis("rate over the CPU's: it wins above 1", log=True, include=(0.5, 2))
            panels.append(_panel(subject, where, gains, x, y))
    return panels


def _panel(title: str, subtitle: str, lines: Sequence[Line], x: Axis, y: Axis) -> Panel:
    chart = line_chart(lines, x, y, description=f"{title}: {y.label} against {x.label}")
    return Panel(title, subtitle, chart, [(marker(n.colour, n.shape), n.label) for n in lines])


def _rates(view: View, series: Series) -> Line:
    points = _by_depth(series, lambda c: (c.rate, f"{figure(c.rate)} a second") if c.rate else None)
    return line_of(view, series, ("depth",), points, [])


def _latency(view: View, series: Series) -> Line:
    def tail(cell: CellSummary) -> tuple[Estimate, str] | None:
        if not (seen := cell.latency_ms) or not seen.p50:
            return None
        tip = f"p50 {number(seen.p50 * 1e3)} µs, p99 {number(seen.p99 * 1e3)} µs"
        return Estimate(value=seen.p99 * 1e3), tip

    medians = [(_place(_depth(c)), c.latency_ms.p50 * 1e3) for c in series if c.latency_ms]
    return line_of(view, series, ("depth",), _by_depth(series, tail), [Stroke(medians, "thin")])


def _by_depth(
    series: Series, figure_of: Callable[[CellSummary], tuple[Estimate, str] | None]
) -> list[Point]:
    return [
        point_of(cell, _place(_depth(cell)), found[0], f"{found[1]}\ndepth {_depth(cell)}")
        for cell in series
        if (found := figure_of(cell))
    ]


def _times(view: View, found: Crossover) -> Line:
    cells, points = view.along_size(found), []
    for cell in cells:
        if cell.rate:
            us, amount = period_us(cell.cell, cell.rate), size_of(cell.cell)
            speed = figure(cell.rate.times(amount / 1e6), " MB/s")
            points.append(
                point_of(cell, amount, us, f"{size_text(amount)}: {duration(us)}\n{speed}")
            )
    if not (found.fixed_us and found.ns_per_byte):
        return line_of(view, cells, (SIZE,), points, [])
    fixed, per_byte = found.fixed_us.value, found.ns_per_byte.value / 1000
    curve = [(at, fixed + per_byte * at) for at in _steps(found.sizes_bytes)]
    return line_of(view, cells, (SIZE,), points, [Stroke(curve)], joined=False)


def _gains(view: View, found: Crossover) -> Line:
    points = [
        Point(
            p.size_bytes,
            r.value,
            r.low,
            r.high,
            f"{size_text(p.size_bytes)}: {times(r)} {p.against}",
        )
        for p in found.points
        for r in [p.rate_ratio]
    ]
    strokes = []
    if (crossing := found.faster) and crossing.from_bytes:
        ends = (crossing.from_bytes_low or points[0].x, crossing.from_bytes_high)
        strokes.append(Stroke([(end or crossing.from_bytes, 1) for end in ends], "span"))
    return line_of(view, view.along_size(found), (SIZE,), points, strokes)


def _steps(sizes: Sequence[int]) -> Iterable[float]:
    return (sizes[0] * (sizes[-1] / sizes[0]) ** (step / 40) for step in range(41))


def _depth(cell: CellSummary) -> int:
    return int(cell.cell["depth"])


def _place(depth: int) -> float:
    """Synchronous calls stand one step to the left of one job."""
    return float(depth) or 0.25
