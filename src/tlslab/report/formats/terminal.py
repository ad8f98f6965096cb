"""The table of results for a terminal. It fits 80 columns, and needs no colour."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from tlslab.analysis.factors import SIZE, engine_of, has_workload
from tlslab.analysis.fits.crossovers import size_of
from tlslab.analysis.results import grouped
from tlslab.model.metrics import REQUESTS
from tlslab.model.quantities import size_text
from tlslab.model.summary import Answer, CellSummary, Estimate, Summary
from tlslab.report.charts.bars import window_remark
from tlslab.report.formats.columns import Columns, Row, plain_text, printable
from tlslab.report.formats.opening import opening
from tlslab.report.sentences.banners import (
    ORIGINS,
    resume_command,
    unfinished,
    warnings_of,
    why_no_answer,
)
from tlslab.report.sentences.features import client_sentence
from tlslab.report.sentences.names import Namer, on_cores, unit_of
from tlslab.report.sentences.networks import link_remark, linked
from tlslab.report.sentences.remarks import (
    COVERS,
    OVERLOAD,
    latency_of,
    load_of,
    notes_of,
    on_intervals,
    reasons_of,
    tags_of,
)
from tlslab.report.sentences.words import BOUND_SIGNS, MISSING, number, says_nothing
from tlslab.report.sentences.work import division_of_work, own_part, who_did_what
from tlslab.report.tables.general import pair

_WIDTH = 80
#: An interval this wide is far from symmetric, so its ends are given.
_LOPSIDED = 0.5
_STYLES = {
    "ok": "green",
    "client-limited": "yellow",
    "overloaded": "yellow",
    "fallback": "red",
    "failed": "bold red",
}
#: The columns whose values one row may stand for.
_SWEPT = ("cores", "depth", "size")
#: The factors that have a column, and so are in no table's heading.
_IN_ROWS = (SIZE, "depth", "rtt", "loss")
#: The answers that cannot be read off the table of handshakes.
_SAID = ("baseline", "workload", "key-server", "profile", "load")
_SAID_LAST = ("comparison", "feature", "network")


def results_table(summary: Summary) -> RenderableType:
    return Group(*_parts(summary))


def _parts(summary: Summary) -> Iterator[RenderableType]:
    cells = summary.cells
    namer = Namer([cell.cell for cell in cells])
    engine_width = min(max((len(engine_of(cell.cell)) for cell in cells), default=0), 15)
    blocks = grouped(cells, lambda c: (c.cell.subject, namer.setting(c.cell, *_IN_ROWS)))
    said = _sentences(summary)
    if lacking := unfinished(summary):
        folder = summary.folder or "."
        where = " in its folder" if folder == "." else ""
        aim = "go on" if summary.spent_budget_s else "finish it"
        yield plain_text(f"{lacking} To {aim}, type this{where}:", "bold yellow")
        command = resume_command(summary, folder)
        # A line that the terminal wrapped could not be pasted.
        if len(command) > _WIDTH:
            command = command.replace("--out ", "--out \\\n", 1)
        yield from map(plain_text, command.split("\n", 1))
        yield Text()
    if summary.origin in ORIGINS:
        yield plain_text(ORIGINS[summary.origin], "bold yellow")
    if missing := why_no_answer(summary):
        yield from (plain_text(missing, "bold"), Text())
    yield from opening(summary)
    for (subject, setting), block in blocks.items():
        yield Text.assemble(
            plain_text(subject, "bold"), plain_text(f"  {setting}" if setting else "")
        )
        for rows in grouped(block, lambda cell: cell.cell["rate"] == "peak").values():
            yield _table(rows, engine_width, namer.varying)
        for remark in _remarks(block):
            yield _indented(remark, "dim")
        yield from (_indented(answer.text) for answer in said.pop((subject, setting), ()))
        yield Text()
    for (subject, setting), answers in said.items():
        yield Text.assemble(
            plain_text(subject, "bold"), plain_text(f"  {setting}" if setting else "")
        )
        yield from (_indented(answer.text) for answer in answers)
        yield Text()
    if costs := [answer.text for answer in summary.answers if answer.topic in _SAID_LAST]:
        yield from map(plain_text, [*costs, ""])
    if measured := [cell.cell for cell in cells if cell.measured]:
        each = " or ".join(dict.fromkeys(unit_of([cell]) for cell in measured))
        units = f"CPU time is in microseconds per {each}."
        yield plain_text(f"{units} Intervals are 95%. {on_intervals(summary)}".strip(), "dim")
    elif not cells:
        yield plain_text("This run has no cells.")
    for note, meaning in notes_of(cells).items():
        yield plain_text(f"{note}: {meaning}.", "dim")
    for reason in reasons_of(cells, namer):
        logs = f" Logs: {reason.logs}" if reason.logs else ""
        status = plain_text(reason.status, _STYLES.get(reason.status, ""))
        yield Text.assemble(status, plain_text(f": {reason.subject}"))
        yield _indented(reason.text + logs)
    for warning in warnings_of(summary):
        yield plain_text(warning, "bold yellow")


def _sentences(summary: Summary) -> dict[tuple[str, str], list[Answer]]:
    """A plain rate is in its table already, and a ratio to another scenario is not."""
    swept = {found.cell.subject for found in summary.crossovers}
    said = (
        answer
        for answer in summary.answers
        if answer.topic in _SAID
        or (answer.topic == "cost" and answer.scenario and "×" in answer.text)
        or (answer.primitive and (answer.topic != "cost" or answer.primitive in swept))
    )
    return grouped(said, lambda answer: (answer.scenario or answer.primitive or "", answer.setting))


def _table(cells: Sequence[CellSummary], engine_width: int, varying: Sequence[str]) -> Columns:
    figures = [_figures(cell, varying) for cell in cells]
    columns = list(dict.fromkeys(name for row in figures for name in row))
    rows = []
    for same in grouped(zip(cells, figures, strict=True), lambda pair: _row_key(pair[0])).values():
        cell, row = same[0]
        row = row | {name: _range(name, [r for _, r in same]) for name in _SWEPT if name in row}
        name, notes = printable(engine_of(cell.cell)), list(map(printable, tags_of(cell)))
        texts = [printable(row.get(column, MISSING)) for column in columns]
        rows.append(Row(name, texts, cell.status, _STYLES.get(cell.status, "dim"), notes))
    return Columns(Row("engine", columns, "status"), rows, max(engine_width, 6))


def _row_key(cell: CellSummary) -> str:
    """What cannot run on any core count, or at any size or depth, takes one row."""
    never = cell.status in ("unsupported", "unavailable")
    return (
        f"{cell.cell.without('cores', 'depth', SIZE).id} {cell.reason}" if never else cell.cell.id
    )


def _range(name: str, rows: Sequence[dict[str, str]]) -> str:
    first, last = rows[0][name], rows[-1].get(name, "")
    return first if first == last else "any" if name == "size" else f"{first}-{last}"


def _figures(cell: CellSummary, varying: Sequence[str]) -> dict[str, str]:
    row = {"cores": str(cell.cell.cores)} if "cores" in cell.cell.factors else {}
    rate = _brief(cell.rate)
    if not cell.cell.declared.is_loaded:
        return _primitive(cell, row, rate, varying)
    counted = {"handshakes/s" if not has_workload(cell.cell) else "conn./s": rate}
    if "rtt" in varying and "rtt" in cell.cell.factors:
        row["rtt"] = cell.cell.text("rtt")
    if "loss" in varying and "loss" in cell.cell.factors:
        row["loss"] = f"{100 * float(cell.cell['loss']):g}%"
    if cell.cell["rate"] != "peak":
        if linked([cell]):  # it kept up with its load
            counted = {"round trips": str(cell.round_trips)}
        p50, p99 = (number(getattr(latency_of(cell), point, None)) for point in ("p50", "p99"))
        return row | {"load": load_of(cell)} | counted | {"p50 ms": p50, "p99 ms": p99}
    row |= counted | {"server CPU": _brief(cell.server_cpu_us)}
    if has_workload(cell.cell):
        return row | {"requests/s": _signed(cell.metrics.get(REQUESTS))}
    return row | {"client CPU": number(cell.client_cpu_us.value if cell.client_cpu_us else None)}


def _primitive(
    cell: CellSummary, row: dict[str, str], rate: str, varying: Sequence[str]
) -> dict[str, str]:
    row |= {"depth": str(cell.cell["depth"])} if "depth" in varying or cell.cell["depth"] else {}
    cpu = {"CPU µs": number(cell.total_cpu_us.value if cell.total_cpu_us else None)}
    if amount := size_of(cell.cell):
        speed = cell.rate.times(amount / 1e6) if cell.rate else None
        return row | {"size": size_text(amount), "MB/s": _brief(speed)} | cpu
    p99 = number(cell.latency_ms.p99 * 1000 if cell.latency_ms else None)
    return row | {"ops/s": rate} | cpu | {"p99 µs": p99}


def _brief(estimate: Estimate | None) -> str:
    if estimate is None or estimate.half_width is None:
        return _signed(estimate)
    if says_nothing(estimate):
        return f"{_signed(estimate)} (unsure)"
    if estimate.half_width >= _LOPSIDED:
        return f"{_signed(estimate)} ({number(estimate.low)}–{number(estimate.high)})"
    margin = f"±{estimate.half_width:.0%}"
    return f"{_signed(estimate)} {margin:>4}"


def _signed(estimate: Estimate | None) -> str:
    return BOUND_SIGNS[estimate.bound] + number(estimate.value) if estimate else MISSING


def _remarks(cells: Sequence[CellSummary]) -> list[str]:
    remarks = [
        division_of_work(cell) or f"{who_did_what(cell)}."
        for cell in {engine_of(c.cell): c for c in cells[::-1] if c.measured}.values()
        if own_part(cell) or "partial" in cell.notes
    ][::-1]
    remarks += [
        f"Latency covers {COVERS[cell.load.latency_covers]}."
        for cell in cells
        if cell.load and cell.load.mode == "open" and cell.load.latency_covers
    ]
    remarks += filter(None, [link_remark(cells)])
    remarks += [OVERLOAD for cell in cells if cell.overloaded]
    remarks += filter(None, map(_full_and_resumed, cells))
    remarks += _kinds_of_client(cells)
    largest = max(cells, key=lambda cell: cell.metric("server_handshake_bytes") or 0)
    remarks += filter(None, [window_remark(largest)])
    return list(dict.fromkeys([*remarks, *(cell.caveat for cell in cells if cell.caveat)]))


def _kinds_of_client(cells: Sequence[CellSummary]) -> list[str]:
    """Of one cell: the first at a set rate, whose latency is not mostly queueing."""
    mixes = [cell for cell in cells if cell.clients]
    paced = next((c for c in mixes if c.cell["rate"] != "peak" and latency_of(c)), None)
    if not (cell := paced or next(iter(mixes), None)):
        return []
    lead = [f"{engine_of(cell.cell)}{on_cores(cell.cell)} at {load_of(cell)}:"] if paced else []
    return lead + [client_sentence(one, with_latency=bool(paced)) for one in cell.clients]


def _full_and_resumed(cell: CellSummary) -> str:
    """At the peak rate latency is mostly queueing, which the terminal leaves out."""
    full, resumed = cell.full_latency_ms, cell.resumed_latency_ms
    if not (full and resumed and latency_of(cell)) or cell.cell["rate"] == "peak":
        return ""
    return (
        f"{engine_of(cell.cell)}{on_cores(cell.cell)} at {load_of(cell)}: p50 / p99 is "
        f"{pair(full)} ms for full handshakes, and {pair(resumed)} ms for resumed ones."
    )


def _indented(text: str, style: str = "") -> Padding:
    return Padding(plain_text(text, style), (0, 0, 0, 2), expand=False)
