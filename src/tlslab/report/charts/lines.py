"""Line charts as inline SVG. Colours are classes of style.css, so one drawing serves light, dark
and print, and hovering needs no script."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markupsafe import Markup, escape

_WIDTH, _HEIGHT = 480, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 466, 28, 258
#: Circle, square, diamond, triangle, inverted triangle, cross, hexagon, bow tie: about 8 across.
_SHAPES = (
    "m-3.8 0a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0-7.6 0",
    "m-3.4-3.4h6.8v6.8h-6.8z",
    "m0-4.8 4.8 4.8-4.8 4.8-4.8-4.8z",
    "m0-4.6 4.5 8h-9z",
    "m0 4.6 4.5-8h-9z",
    "m-1.6-4.4h3.2v2.8h2.8v3.2h-2.8v2.8h-3.2v-2.8h-2.8v-3.2h2.8z",
    "m-2.2-3.8h4.4l2.2 3.8-2.2 3.8h-4.4l-2.2-3.8z",
    "m-4-3.8 8 7.6v-7.6l-8 7.6z",
)
STYLES = len(_SHAPES)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    #: Shown on hover.
    tip: str = ""
    #: Only plain points are joined. One `apart` is hollow; a lower `bound` has an arrow as well.
    kind: Literal["plain", "apart", "bound"] = "plain"


@dataclass(frozen=True)
class Stroke:
    """A line without markers. It is cut off where it leaves the chart."""

    points: Sequence[tuple[float, float]]
    kind: Literal["solid", "ideal", "extrapolated", "thin", "span", "level"] = "solid"


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[Point]
    colour: int = 0
    shape: int = 0
    joined: bool = True
    strokes: Sequence[Stroke] = ()


@dataclass(frozen=True)
class Axis:
    label: str = ""
    log: bool = False
    #: Labels by position. Those that would collide are dropped; with none, round ones are chosen.
    ticks: Mapping[float, str] = field(default_factory=dict)
    #: Values that the axis must reach besides the points'.
    include: Sequence[float] = (0,)
    suffix: str = ""


def line_chart(
    lines: Sequence[Line],
    x: Axis,
    y: Axis,
    marks: Sequence[tuple[float, str]] = (),
    description: str = "",
) -> Markup:
    """`marks` are labelled vertical lines."""
    points = [point for line in lines for point in line.points]
    across = _Scale(x, [point.x for point in points], _LEFT, _RIGHT, margin=14)
    heights = [point.y for point in points]
    top = top_of(heights, [point.high for point in points])
    up = _Scale(y, [*heights, top], _BOTTOM, _TOP, margin=0)
    parts = [
        f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{escape(description or f"{y.label} against {x.label}")}">',
        *_axes(across, up),
        *(_mark(across(at), label) for at, label in marks),
    ]
    for line in lines:
        parts += [f'<g class="c{line.colour % STYLES}">', *_line(line, across, up), "</g>"]
    for line in lines:
        parts += (_hover(line, point, across, up) for point in line.points)
    return Markup("".join(parts) + "</svg>")


def top_of(values: Sequence[float], highs: Sequence[float | None]) -> float:
    """How far a scale must reach. One wild interval must not flatten the rest, so it is cut off."""
    tallest = max(values, default=1)
    return max([tallest, *(min(high, 1.3 * tallest) for high in highs if high)])


def marker(colour: int, shape: int) -> Markup:
    """A line's marker, for a legend or a table."""
    return Markup(
        f'<svg class="key c{colour % STYLES}" viewBox="-6 -6 12 12" aria-hidden="true">'
        f'<path class="plain" d="M0 0{_SHAPES[shape % STYLES]}"/></svg>'
    )


def short(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{letter}"
    return f"1/{short(1 / value)}" if 0 < value < 0.001 else f"{value:.4g}"


class _Scale:
    def __init__(self, axis: Axis, values: list[float], start: int, end: int, margin: int) -> None:
        self.axis = axis
        values = [v for v in (*values, *axis.include) if v > 0 or not axis.log] or [1]
        low, high = min(values), max(values)
        if axis.ticks:
            self.ticks = {at: text for at, text in sorted(axis.ticks.items()) if low <= at <= high}
        else:
            rounds = _log_ticks(low, high) if axis.log else _linear_ticks(low, high)
            self.ticks = {at: short(at) + axis.suffix for at in rounds}
            low, high = rounds[0], rounds[-1]
        self._low, self._high = self._place(low), self._place(high)
        self._start, self._end = start + margin * (low != 0), end - margin

    def __call__(self, value: float) -> float:
        span = self._high - self._low
        share = (self._place(value) - self._low) / span if span else 0.5
        return round(self._start + share * (self._end - self._start), 1)

    def _place(self, value: float) -> float:
        return math.log(max(value, 1e-300)) if self.axis.log else value


def _linear_ticks(low: float, high: float) -> list[float]:
    span = (high - low) or abs(high) or 1
    power = 10.0 ** math.floor(math.log10(span / 6))
    step = next(power * times for times in (1, 2, 2.5, 5, 10) if span / (power * times) <= 6.001)
    first = math.floor(low / step + 1e-9)
    return [n * step for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    rounds = [
        n * 10.0**power for power in powers for n in ((1, 2, 5) if high < 200 * low else (1,))
    ]
    first = max(index for index, at in enumerate(rounds) if at <= low)
    last = min(index for index, at in enumerate(rounds) if at >= high)
    return rounds[first : max(last, first + 1) + 1]


def _axes(across: _Scale, up: _Scale) -> Iterator[str]:
    for value, text in up.ticks.items():
        yield f'<path class="grid" d="M{_LEFT} {up(value)}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 7}" y="{up(value) + 4:.1f}" class="end">{escape(text)}</text>'
    yield f'<path class="axis" d="M{_LEFT} {_BOTTOM}H{_RIGHT}"/>'
    free_from = -math.inf
    for value, text in across.ticks.items():
        at, half = across(value), 3.6 * len(text)
        yield f'<path class="axis" d="M{at} {_BOTTOM}v4"/>'
        centre = min(at, _WIDTH - half)
        if centre - half >= free_from:
            yield f'<text x="{centre:.1f}" y="{_BOTTOM + 18}" class="mid">{escape(text)}</text>'
            free_from = centre + half + 6
    middle = (_LEFT + _RIGHT) // 2
    yield f'<text x="{middle}" y="{_HEIGHT - 5}" class="mid">{escape(across.axis.label)}</text>'
    yield f'<text x="0" y="13">{escape(up.axis.label)}</text>'


def _mark(at: float, label: str) -> str:
    side, shift = ("end", -4) if at > _WIDTH / 2 else ("start", 4)
    return (
        f'<path class="mark" d="M{at} {_TOP}V{_BOTTOM}"/>'
        f'<text x="{at + shift}" y="{_TOP + 12}" class="{side}">{escape(label)}</text>'
    )


def _line(line: Line, across: _Scale, up: _Scale) -> Iterator[str]:
    plain = [(point.x, point.y) for point in line.points if point.kind == "plain"]
    # An inner <svg> clips, and needs no id that could clash with another chart's.
    box = (_LEFT, _TOP, _RIGHT - _LEFT, _BOTTOM - _TOP)
    yield '<svg x="{}" y="{}" width="{}" height="{}" viewBox="{} {} {} {}">'.format(*box, *box)
    for stroke in [*line.strokes, *([Stroke(plain)] if line.joined else [])]:
        if len(stroke.points) > 1:
            path = " ".join(f"{across(x)} {up(y)}" for x, y in stroke.points)
            yield f'<path class="{stroke.kind}" d="M{path}"/>'
    for point in line.points:
        if point.low is not None and point.high is not None:
            low, high = up(point.low), max(up(point.high), 0)
            at = across(point.x) - 2.5
            yield f'<path class="interval" d="M{at:.1f} {low}h5m-2.5 0V{high}m-2.5 0h5"/>'
    yield "</svg>"
    for point in line.points:
        start = f"M{across(point.x)} {up(point.y)}"
        if point.kind == "bound":
            yield f'<path class="arrow" d="{start}v-13m-3 3.5 3-3.5 3 3.5"/>'
        yield f'<path class="{point.kind}" d="{start}{_SHAPES[line.shape % STYLES]}"/>'


def _hover(line: Line, point: Point, across: _Scale, up: _Scale) -> str:
    x, y = across(point.x), up(point.y)
    rows = [row[:64] for row in (line.label, *(point.tip or short(point.y)).split("\n")) if row]
    width, height = 16 + 6.9 * max(map(len, rows)), 10 + 16 * len(rows)
    left = min(max(x - width / 2, 1), _WIDTH - width - 1)
    top = y - height - 10 if y > height + 11 else y + 12
    text = "".join(f'<tspan x="{left + 8:.0f}" dy="16">{escape(row)}</tspan>' for row in rows)
    return (
        f'<g class="hover"><circle cx="{x}" cy="{y}" r="8"/><g class="tip">'
        f'<rect x="{left:.0f}" y="{top:.0f}" width="{width:.0f}" height="{height}" rx="5"/>'
        f'<text y="{top + 1:.0f}">{text}</text></g></g>'
    )
