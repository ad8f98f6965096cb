"""The charts of a link: latency against delay and against loss, and flights against windows."""

from collections.abc import Callable, Sequence
from typing import Literal

from tlslab.analysis.factors import LINK_FACTORS
from tlslab.analysis.results import grouped
from tlslab.model.cell import Cell
from tlslab.model.link import Link, rtt_ms
from tlslab.model.summary import CellSummary, OverLink
from tlslab.report.charts.bars import Bar, Bars, Segment, senders
from tlslab.report.charts.lines import STYLES, Axis, Line, Point, line_chart, marker
from tlslab.report.charts.panels import Panel
from tlslab.report.sentences.names import phrase
from tlslab.report.sentences.networks import linked
from tlslab.report.sentences.words import count, exact, figure
from tlslab.report.view import View, by_series

#: Until it has validated the client's address, a server sends at most this many times what it has
#: received (RFC 9000, section 8).
_AMPLIFICATION = 3
#: A chart is for one value of each of these, and has a line for each of the rest.
_OF_A_CHART = ("protocol", *LINK_FACTORS)

_Measure = Callable[[Cell], float]
#: Its cells, each with its place along the axis.
_Curve = Sequence[tuple[float, CellSummary]]


def delay_panels(view: View) -> list[Panel]:
    """At the least loss."""
    curves = _curves(view, "rtt", _rtt_ms, _loss_percent)
    return _panels(view, "rtt", curves, Axis("round-trip time", suffix=" ms"), "p50")


def loss_panels(view: View) -> list[Panel]:
    """At the longest delay."""
    axis = Axis("loss in each direction", suffix="%")
    curves = _curves(view, "loss", _loss_percent, lambda cell: -_rtt_ms(cell))
    return [
        *_panels(view, "loss", curves, axis, "p50"),
        *_panels(view, "loss", curves, axis, "p99"),
    ]


def flight_bars(view: View) -> Bars:
    """One for each handshake and window, from the cell with the least loss."""
    alike = grouped(linked(view.cells), lambda c: c.cell.without("rtt", "loss", "rate", "cores").id)
    groups: dict[str, list[Bar]] = {}
    for same in alike.values():
        cell = min(same, key=lambda c: (float(c.cell["loss"]), -rtt_ms(c.cell["rtt"])))
        title = _words(view, cell.cell, [n for n in _OF_A_CHART if n not in ("rtt", "loss")])
        parts = senders(cell, _name(view, cell))
        groups.setdefault(title, []).extend(
            _flight_bar(label, part, cell.cell) for label, part in parts.items() if part.flights
        )
    return Bars(groups)


def _flight_bar(label: str, part: OverLink, cell: Cell) -> Bar:
    sizes = [flight.bytes for flight in part.flights if flight.sender == "server" and flight.bytes]
    # TCP's first flight is an empty SYN.
    window = _AMPLIFICATION * part.flights[0].bytes
    link = Link.of(cell.factors, [None]) or Link()
    segments = [
        Segment("client" if index % 2 else "server", size, f"flight {index + 1}: {exact(size)} B")
        for index, size in enumerate(sizes)
    ]
    aside = count(part.round_trips or 0, "trip")
    limit = window or link.first_window_bytes
    return Bar(label, segments, f"{exact(sum(sizes))} B", aside=aside, limit=limit)


def _rtt_ms(cell: Cell) -> float:
    return rtt_ms(cell["rtt"])


def _loss_percent(cell: Cell) -> float:
    return 100 * float(cell["loss"])


def _curves(view: View, along: str, place: _Measure, rank: _Measure) -> list[_Curve]:
    """Those of the lowest rank. The table has the others."""
    cells = sorted((c for c in linked(view.cells) if c.latency_ms), key=lambda c: place(c.cell))
    curves = [series for series in by_series(cells, along) if len(series) > 1]
    lowest = min((rank(series[0].cell) for series in curves), default=0)
    return [[(place(c.cell), c) for c in same] for same in curves if rank(same[0].cell) == lowest]


def _panels(
    view: View, along: str, curves: Sequence[_Curve], x: Axis, point: Literal["p50", "p99"]
) -> list[Panel]:
    names = dict.fromkeys(_name(view, cell) for cell in linked(view.cells))
    styles = {name: n % STYLES for n, name in enumerate(names)}
    others = [name for name in _OF_A_CHART if name != along]
    panels = []
    for title, group in grouped(
        curves, lambda series: _words(view, series[0][1].cell, others)
    ).items():
        lines = [
            Line(name, [_point(c, at, point) for at, c in series], styles[name], styles[name])
            for series in group
            for name in [_name(view, series[0][1])]
        ]
        chart = line_chart(lines, x, Axis(f"{point} of the handshake's latency, ms"))
        legend = [(marker(line.colour, line.shape), line.label) for line in lines]
        panels.append(Panel(f"{point} against {x.label}", title, chart, legend))
    return panels


def _point(cell: CellSummary, x: float, point: Literal["p50", "p99"]) -> Point:
    assert cell.latency_ms
    found = cell.latency_ms.estimate(point)
    tip = f"{figure(found, ' ms')}\n{count(cell.round_trips or 0, 'round trip')}"
    return Point(x, found.value, found.low, found.high, tip)


def _name(view: View, cell: CellSummary) -> str:
    return f"{view.scenario(cell.cell)} · {view.line(cell, *_OF_A_CHART)}"


def _words(view: View, cell: Cell, factors: Sequence[str]) -> str:
    told = (name for name in factors if name in view.namer.varying and name in cell.factors)
    return ", ".join(phrase(name, cell[name]) for name in told)
