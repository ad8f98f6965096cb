"""The bar charts of the page. They are HTML, so their labels stay legible on a phone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tlslab.analysis.factors import WORKLOAD, cores_of
from tlslab.analysis.fits.crossovers import size_of
from tlslab.analysis.results import grouped
from tlslab.model.factors import FROM_SCENARIO
from tlslab.model.notes import NOTES
from tlslab.model.protocols import QUIC
from tlslab.model.summary import CellSummary, ClientSummary, CpuSplit
from tlslab.model.trial import LOWER_BOUND
from tlslab.report.charts.lines import top_of
from tlslab.report.sentences.names import driven, on_cores, phrase, unit_of
from tlslab.report.sentences.primitives import card_of
from tlslab.report.sentences.remarks import tags_of
from tlslab.report.sentences.words import BOUND_SIGNS, exact, figure, number
from tlslab.report.sentences.work import own_part
from tlslab.report.view import Look, View

#: Ten segments of 1,460 bytes: RFC 6928, and Linux's default.
INITIAL_WINDOW_BYTES = 14_600
#: A bar's label has the first, a rate's sign shows the next, and the others are in the tables.
_NOT_BESIDE_BARS = {LOWER_BOUND} | {
    n.name for n in NOTES.values() if n.in_names or n.from_trials == "half"
}
_SIDES = ("server", "client")
#: The factors that change what a handshake sends.
_SIZED_BY = (*FROM_SCENARIO, "chain", "compression")


@dataclass(frozen=True)
class Segment:
    #: A class of style.css.
    kind: str
    size: float
    tip: str


@dataclass(frozen=True)
class Bar:
    label: str
    segments: Sequence[Segment]
    value: str
    look: Look | None = None
    remark: str = ""
    aside: str = ""
    interval: tuple[float, float] | None = None
    #: A line across it.
    limit: float | None = None


@dataclass(frozen=True)
class Bars:
    groups: dict[str, list[Bar]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.groups)

    @property
    def scale(self) -> float:
        bars = [bar for group in self.groups.values() for bar in group]
        lengths = [sum(part.size for part in bar.segments) for bar in bars]
        reach = top_of(lengths, [bar.interval[1] for bar in bars if bar.interval])
        return max([reach, *(1.08 * bar.limit for bar in bars if bar.limit)]) or 1.0


@dataclass(frozen=True)
class Sizes:
    """The bytes that each side sends in one kind of handshake."""

    name: str
    server: float
    client: float | None
    window: int | None


def rate_bars(view: View) -> tuple[dict[tuple[str, str], list[Bar]], float]:
    """By scenario and setting: each engine's rate on its fewest cores. And their common scale."""
    cards = grouped(view.leading, lambda c: (c.cell.subject, view.namer.setting(c.cell)))
    bars = {key: [_rate_bar(view, cell) for cell in cells] for key, cells in cards.items()}
    return bars, Bars({str(key): group for key, group in bars.items()}).scale


def primitive_bars(view: View) -> dict[tuple[str, str], list[Bar]]:
    """By primitive and setting: each engine as the answers rank it. A sweep of sizes has none."""
    ranked = {cell.id for found in view.summary.speedups for cell in (found.cell, found.baseline)}
    cards = grouped(view.drawn, lambda cell: card_of(cell.cell, view.namer))
    return {
        key: [
            replace(_rate_bar(view, cell), label=driven(cell.cell) + view.labelled(cell))
            for cell in cells
            if cell.cell.id in ranked
        ]
        for key, cells in cards.items()
        if len({size_of(cell.cell) for cell in cells}) == 1
    }


def cpu_bars(view: View) -> Bars:
    bars = []
    for cell in view.leading:
        if (own := cell.server_cpu_us) is None or (total := cell.total_cpu_us) is None:
            continue
        parts = [("whole", "the server", own.value)]
        if split := cell.cpu_split:
            parts = [
                ("exchange", "key exchange", split.key_exchange_us),
                ("signature", "signature", split.signature_us),
                ("rest", "the rest", split.rest_us),
            ]
            if split.verification_us:
                parts.insert(2, ("verification", "verification", split.verification_us))
        if remote := cell.charged_cpu_us:
            parts.append(("remote", "key server", remote.value))
        segments = [Segment(kind, us, f"{name}: {number(us)} µs") for kind, name, us in parts]
        gain = f"≤ {split.max_gain:.1f}×" if split and split.max_gain and not remote else ""
        mark = "†" * bool(split and "primitives" in sources_of(split))
        bars.append((cell, _bar(view, cell, segments, f"{mark}{number(total.value)} µs", gain)))
    return _by_scenario(view, bars)


def sources_of(split: CpuSplit) -> list[str]:
    return list(dict.fromkeys([split.key_exchange_source, split.signature_source]))


def split_sources(view: View) -> set[str]:
    return {name for cell in view.leading if cell.cpu_split for name in sources_of(cell.cpu_split)}


def latency_bars(view: View) -> Bars:
    bars = []
    for cell in view.leading:
        if (latency := cell.latency_ms) is None:
            continue
        steps = {"p50": (0, latency.p50), "p90": (latency.p50, latency.p90)}
        steps["p99"] = (latency.p90, latency.p99)
        segments = [
            Segment(name, end - start, f"{name}: {number(end)} ms")
            for name, (start, end) in steps.items()
        ]
        aside = f"{exact(cell.load.connections)} conn." if cell.load else ""
        if cell.load and cell.load.latency_covers == "request":
            aside = "request only"
        value = f"{number(latency.p50)} / {number(latency.p99)}"
        bars.append((cell, _bar(view, cell, segments, value, aside)))
    return _by_scenario(view, bars)


def handshake_sizes(view: View) -> list[Sizes]:
    """One for each thing that changes what is sent. Only a server that resumes sends tickets."""
    found: dict[str, Sizes] = {}
    for cell in view.measured:
        varied = (n for n in view.namer.varying if n in _SIZED_BY and n in cell.cell.factors)
        stem = " · ".join([view.scenario(cell.cell), *(phrase(n, cell.cell[n]) for n in varied)])
        full = " · full, with resumption on" if cell.cell["resumed"] else ""
        for name, part in senders(cell, stem).items():
            for prefix, kind in (("", full), ("resumed_", " · resumed")):
                server, client = (part.metric(f"{prefix}{side}_handshake_bytes") for side in _SIDES)
                if server:
                    sizes = Sizes(name + kind, server, client, usual_window(cell))
                    found.setdefault(sizes.name, sizes)
    return list(found.values())


def senders(cell: CellSummary, name: str = "") -> dict[str, CellSummary | ClientSummary]:
    """The mean over a mix is the size of no handshake."""
    return {f"{name} · {one.name}": one for one in cell.clients} if cell.clients else {name: cell}


def byte_bars(view: View) -> Bars:
    groups = {
        sizes.name: [
            _byte_bar(side, size, sizes.window)
            for side, size in zip(_SIDES, (sizes.server, sizes.client), strict=True)
            if size
        ]
        for sizes in handshake_sizes(view)
    }
    return Bars(groups)


def usual_window(cell: CellSummary) -> int | None:
    """TCP's first one. QUIC's follows from what the client sent, which only a link sees."""
    return None if cell.negotiated and cell.negotiated.protocol == QUIC else INITIAL_WINDOW_BYTES


def most_sent(cell: CellSummary) -> float:
    """By the server in a full handshake, to any kind of client. 0 where it is not known."""
    return max(part.metric("server_handshake_bytes") or 0 for part in senders(cell).values())


def window_remark(cell: CellSummary) -> str:
    """Nothing where a full handshake fits, or where a link has counted its round trips."""
    sent, window = most_sent(cell), usual_window(cell)
    if not window or sent <= window or cell.round_trips:
        return ""
    return (
        f"In a full handshake the server sends {exact(sent)} bytes, over the initial congestion "
        f"window of {exact(window)}: users would wait a further round trip."
    )


def _byte_bar(side: str, size: float, window: int | None) -> Bar:
    segments = [Segment(side, size, f"{exact(size)} bytes")]
    aside = "" if not window else "over" if size > window else f"{size / window:.0%}"
    return Bar(f"{side} sends", segments, f"{exact(size)} B", aside=aside, limit=window)


def _rate_bar(view: View, cell: CellSummary) -> Bar:
    rate = cell.ranking_rate
    assert rate is not None
    tip = f"{figure(rate)} {unit_of([cell.cell])}s a second{on_cores(cell.cell)}"
    amount = number(rate.value) if rate.value < 1e6 else f"{number(rate.value / 1e6)}M"
    return Bar(
        view.line(cell, *view.namer.varying, *WORKLOAD),
        [Segment("engine" if cell.capacity else "hollow", rate.value, tip)],
        f"{BOUND_SIGNS[rate.bound]} {amount}/s".lstrip(),
        view.look(cell.cell),
        _remark(view, cell),
        interval=None if rate.low is None or rate.high is None else (rate.low, rate.high),
    )


def _bar(view: View, cell: CellSummary, segments: list[Segment], value: str, aside: str) -> Bar:
    label = view.line(cell, *WORKLOAD)
    return Bar(label, segments, value, view.look(cell.cell), _remark(view, cell), aside)


def _remark(view: View, cell: CellSummary) -> str:
    unusual = cores_of(cell.cell) != view.fewest_cores
    remarks = [own_part(cell), on_cores(cell.cell).strip() if unusual else ""]
    remarks += [cell.status] if cell.status != "ok" else []
    remarks += [tag for tag in tags_of(cell) if tag not in _NOT_BESIDE_BARS]
    remarks += ["with its key server's CPU"] if cell.charged_per_s else []
    return ", ".join(filter(None, remarks))


def _by_scenario(view: View, bars: Sequence[tuple[CellSummary, Bar]]) -> Bars:
    groups = grouped(bars, lambda pair: view.title(pair[0].cell))
    return Bars({name: [bar for _, bar in pairs] for name, pairs in groups.items()})
