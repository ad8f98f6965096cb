"""The tables of the page, one behind each chart."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass

from markupsafe import Markup

from tlslab.analysis.factors import WORKLOAD, factor_of
from tlslab.analysis.ratios.baselines import on_fewest_cores
from tlslab.model.cell import Cell
from tlslab.model.protocols import HTTP_1, TLS_1_3
from tlslab.model.summary import CellSummary, Comparison, Difference, Need, Percentiles, Sizing
from tlslab.report.charts.bars import handshake_sizes, sources_of
from tlslab.report.charts.panels import efficiencies, offered
from tlslab.report.sentences.differences import phrases
from tlslab.report.sentences.limits import BASES, scaling_sentence
from tlslab.report.sentences.names import phrase
from tlslab.report.sentences.remarks import COVERS, latency_of, load_of, tags_of
from tlslab.report.sentences.settings import agreement
from tlslab.report.sentences.words import (
    BOUND_SIGNS,
    BOUND_WORDS,
    MISSING,
    count,
    exact,
    figure,
    listed,
    number,
    percent,
    percentage,
    times,
)
from tlslab.report.sentences.work import who_did_what
from tlslab.report.tables.counters import listing
from tlslab.report.view import View, by_series

Row = dict[str, str]
_WITH_INTERVAL = re.compile(r"(.+) (\([−\d][^()]*(?:–| to | or )[^()]*\))")
#: Columns of running text, which wraps. `_NAMES` are flush left, and all others are figures.
_PROSE = (
    "finding",
    "who did the work",
    "negotiated",
    "counters per trial",
    "against",
    "also differs in",
    "operations by back end",
    "batches by size",
)
_NAMES = (
    "scenario",
    "engine",
    "status",
    "load",
    "model",
    "limited by",
    "ratio",
    "verdict",
    "covers",
    "primitive",
    "workload",
    "feature",
    "client",
    "split from",
    "sized by",
    "of",
    "which is",
    "beats the CPU",
    "takes less CPU",
    "the CPU is",
    "fallbacks",
)


@dataclass(frozen=True)
class Table:
    #: Each column's heading, with its class in style.css.
    columns: dict[str, str]
    rows: list[list[str]]

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def body(self) -> Markup:
        """Its rows as HTML. A template takes several times as long over 100,000 fields."""
        starts = [f'<td class="{kind}">' for kind in self.columns.values()]
        lines, above = [], None
        for row in self.rows:
            texts = (text if isinstance(text, Markup) else html.escape(text) for text in row)
            fields = "".join([f"{td}{text!s}</td>" for td, text in zip(starts, texts, strict=True)])
            lines.append(('<tr class="same">' if row[0] == above else "<tr>") + fields + "</tr>")
            above = row[0]
        return Markup("\n".join(lines))


def table(rows: Iterable[Row]) -> Table:
    """A column with nothing in it is left out."""
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    kept = [name for name in names if any(row.get(name, "") not in ("", MISSING) for row in rows)]
    columns = {n: "prose" if n in _PROSE else "name" if n in _NAMES else "figure" for n in kept}
    return Table(columns, [[_signed(row.get(name) or MISSING) for name in kept] for row in rows])


def tight_table(rows: Iterable[Row]) -> Table:
    """For many columns, none of which should be out of sight: text wraps, and each interval
    stands under its value."""
    wide = table(rows)
    columns = {n: "figure stack" if k == "figure" else "stack" for n, k in wide.columns.items()}
    return Table(columns, [list(map(_stacked, row)) for row in wide.rows])


def rates_table(view: View) -> Table:
    return table(
        names(view, cell)
        | {f"{view.unit}s/s": rate_of(cell), "trials": _trials(cell), "limited by": cell.limited_by}
        | {"status": status_of(cell)}
        for series in view.series
        for cell in series
    )


def efficiency_table(view: View) -> Table:
    return table(
        names(view, cell)
        | {"efficiency": percentage(found), "clock MHz": exact(cell.metric("clock_mhz"))}
        | {"status": status_of(cell)}
        for series in view.series
        if "cores" in series[0].cell.factors
        for cell, found in efficiencies(series)
    )


def scaling_table(view: View) -> Table:
    if all(fit.model == "none" for fit in view.scaling):
        return table([])
    return table(
        _series(view, fit.cell)
        | {"model": fit.model, "finding": f"It {scaling_sentence(fit)}"}
        | {"cores left out": ", ".join(map(str, fit.left_out_cores))}
        for fit in view.scaling
    )


def cpu_table(view: View) -> Table:
    rows = []
    for cell in view.measured:
        row = names(view, cell) | {"server µs": figure(cell.server_cpu_us)}
        split = cell.cpu_split
        row["key exchange"] = number(split.key_exchange_us if split else None)
        row["signature"] = number(split.signature_us if split else None)
        row["verification"] = number(split.verification_us if split else None)
        row["the rest"] = number(split.rest_us if split else None)
        row["split from"] = listed(sources_of(split)) if split else ""
        row["key server"] = number(charged.value if (charged := cell.charged_cpu_us) else None)
        row["most to gain"] = f"{split.max_gain:.1f}×" if split and split.max_gain else ""
        rows.append(row | {"client µs": figure(cell.client_cpu_us), "status": status_of(cell)})
    return table(rows)


def latency_table(view: View, open_loop: bool) -> Table:
    rates = {cell.cell["rate"] for cell in view.measured if cell.round_trips}
    return table(
        names(view, cell)
        | {"offered/s": number(offered(cell) or None)}
        | {"achieved/s": rate_of(cell) if open_loop else ""}
        | {"connections": exact(cell.load.connections) if cell.load and not open_loop else ""}
        | _latencies(cell)
        | {"errors": percent(cell.metric("error_share")), "status": status_of(cell)}
        | {"covers": (cell.load.latency_covers or "") if cell.load else ""}
        for cell in view.measured
        if cell.latency_ms and bool(offered(cell)) == open_loop
        # At one light load, the section on networks says all that there is to say.
        if not (open_loop and cell.round_trips and latency_of(cell) and len(rates) == 1)
    )


def _latencies(cell: CellSummary) -> Row:
    if not (latency := latency_of(cell)):
        return {}
    parts = {"full": cell.full_latency_ms, "resumed": cell.resumed_latency_ms}
    parts |= {"wait": cell.wait_ms, "service": cell.service_ms}
    row = {f"{name} ms": number(value) for name, value in _points(latency).items()}
    return row | {f"{name} p50 / p99": pair(part) for name, part in parts.items()}


def latency_covers(view: View) -> list[str]:
    """What each generator's latency holds."""
    loads = {(c.cell.text("generator"), c.load.latency_covers) for c in view.measured if c.load}
    return sorted(f"With {name}, latency covers {COVERS[what]}." for name, what in loads if what)


def bytes_table(view: View) -> Table:
    return table(
        {
            "scenario": sizes.name,
            "server sends": exact(sizes.server),
            "client sends": exact(sizes.client),
            "room left in TCP's window": exact(sizes.window and sizes.window - sizes.server),
        }
        for sizes in handshake_sizes(view)
    )


def generators_table(view: View) -> Table:
    ratios = {c.cell.id: c for c in view.summary.comparisons if c.varies == "generator"}
    baselines = {found.baseline.id for found in ratios.values()}
    compared = [cell for cell in view.cells if cell.cell.id in ratios or cell.cell.id in baselines]
    rows = []
    for same in by_series(compared, along="generator"):
        for cell in same:
            found = ratios.get(cell.cell.id)
            row = names(view, cell) | {"server µs": figure(cell.server_cpu_us)}
            row["against the first"] = times(found.server_cpu_ratio) if found else ""
            row["verdict"] = agreement(found.server_cpu_ratio) if found else ""
            rows.append(row | {"client µs": figure(cell.client_cpu_us), "status": status_of(cell)})
    return table(rows)


def ratios_table(view: View) -> Table:
    return table(
        names(view, view.by_id[found.cell.id])
        | {"against": _against(view, found), "rate": times(found.rate_ratio)}
        | {"server CPU": times(found.server_cpu_ratio)}
        | {"all CPU": times(found.total_cpu_ratio) if _differs(found) else ""}
        | {"ratio": _kind_of_ratio(found), "also differs in": phrases(found.also_differs)}
        for found in on_fewest_cores(view.summary.comparisons)
        if found.cell.id in view.by_id
    )


def speedups_table(view: View) -> Table:
    rows: dict[str, Row] = {}
    apart: dict[str, list[Difference]] = {}
    for found in view.summary.speedups:
        if cell := view.by_id.get(found.cell.id):
            row = rows.setdefault(cell.cell.id, names(view, cell) | {"against openssl": ""})
            if found.against == "openssl":
                row["against openssl"] = times(found.ranking_ratio)
            else:
                row["against the best software"] = times(found.ranking_ratio)
                row["which is"] = against(view, found.cell, found.baseline)
            apart.setdefault(cell.cell.id, []).extend(found.also_differs)
    return table(row | {"also differs in": phrases(apart[key])} for key, row in rows.items())


def sizing_table(view: View) -> Table:
    has_objective = any(cell.cell["rate"] == "highest" for cell in view.cells)
    return table(
        _series(view, sizing.cell)
        | {"one host": f"{number(sizing.host_handshakes_per_s.value)}/s"}
        | {"on": _host(sizing)}
        | {"sized by": BASES[sizing.basis] if has_objective else ""}
        | {f"for {exact(need.target_per_s)}/s": _need(need) for need in sizing.needs}
        | {"cost per million": figure(sizing.cost_per_million)}
        for sizing in view.summary.sizing
    )


def evidence_table(view: View) -> Table:
    return table(
        names(view, cell)
        | {"status": status_of(cell), "trials": _trials(cell), "negotiated": _negotiated(cell)}
        | {"who did the work": who_did_what(cell), "counters per trial": listing(cell.counters)}
        | {"server busy": percent(cell.metric("server_busy_share"))}
        | {"client busy": percent(cell.metric("client_busy_share"))}
        | {"steal": percent(cell.metric("steal_share"))}
        | {"other load": percent(cell.metric("other_load_share"))}
        | {"memory MB": number(cell.metric("server_memory_mb"))}
        for cell in view.cells
        if cell.trials or cell.performed_by
    )


def names(view: View, cell: CellSummary, *skip: str) -> Row:
    return {
        view.subject: view.scenario(cell.cell),
        "engine": view.keyed(cell, *skip),
        "cores": str(cell.cell.factors.get("cores", "")),
        "load": load_of(cell) if view.has_open_loop else "",
    }


def _signed(text: str) -> str:
    """A table gives a bound by its sign."""
    if text.startswith("at "):
        for bound in ("lower", "upper"):
            if text.startswith(BOUND_WORDS[bound]):
                return f"{BOUND_SIGNS[bound]} {text.removeprefix(BOUND_WORDS[bound])}"
    return text


def _stacked(text: str) -> str:
    found = None if isinstance(text, Markup) else _WITH_INTERVAL.fullmatch(text)
    return Markup("{} <small>{}</small>").format(*found.groups()) if found else text


def _series(view: View, series: Cell) -> Row:
    return names(view, view.first_of[series.id]) | {"cores": "", "load": ""}


def rate_of(cell: CellSummary) -> str:
    return figure(cell.rate)


def status_of(cell: CellSummary) -> str:
    return ", ".join([cell.status, *tags_of(cell)])


def _trials(cell: CellSummary) -> str:
    partly = cell.measured and cell.trials_used != cell.trials
    return f"{cell.trials_used} of {cell.trials}" if partly else str(cell.trials)


def _points(latency: Percentiles) -> dict[str, float | None]:
    middle = {"p50": latency.p50, "p90": latency.p90, "p99": latency.p99}
    return {**middle, "p99.9": latency.p999, "max": latency.max}


def pair(latency: Percentiles | None) -> str:
    return f"{number(latency.p50)} / {number(latency.p99)}" if latency else ""


def against(view: View, cell: Cell, baseline: Cell) -> str:
    """The baseline, by what tells it from `cell`."""
    same = [n for n in view.namer.varying if factor_of(cell, n) == factor_of(baseline, n)]
    line = view.namer.line(baseline, *same, *WORKLOAD)
    return line if cell.subject == baseline.subject else f"{view.scenario(baseline)} with {line}"


def _against(view: View, found: Comparison) -> str:
    if found.varies in ("scenario", "engine"):
        return against(view, found.cell, found.baseline)
    joint = " " if found.varies == "template" else "="
    return f"{found.varies}{joint}{factor_of(found.baseline, found.varies)}"


def _differs(found: Comparison) -> bool:
    return found.total_cpu_ratio != found.server_cpu_ratio


def _kind_of_ratio(found: Comparison) -> str:
    across = f", across {listed(found.across)}" if found.across else ""
    return ("in turns" if found.in_turns else "paired" if found.paired else "unpaired") + across


def _host(sizing: Sizing) -> str:
    cores = count(sizing.host_cores, "core")
    return f"{cores}, extrapolated" if sizing.extrapolated else cores


def _need(need: Need) -> str:
    cores = need.cores
    bounds = f" ({exact(cores.low)}–{exact(cores.high)})" if cores.low != cores.high else ""
    remote = f", {count(need.key_server_cores, 'key core')}" if need.key_server_cores else ""
    hosts = count(need.hosts, "host")
    if need.hosts_low != need.hosts_high:
        hosts += f" ({exact(need.hosts_low)}–{exact(need.hosts_high)})"
    parts = (count(cores.value, "core"), bounds, hosts + remote)
    return Markup("{}{}<br><small>{}</small>").format(*parts)


def _negotiated(cell: CellSummary) -> str:
    if (seen := cell.negotiated) is None:
        return ""
    resumed = None if seen.resumed is None else f"{seen.resumed} resumed"
    # Older runs record neither version, and had only the usual ones.
    versions = [phrase("protocol", seen.protocol)] if seen.protocol not in (None, TLS_1_3) else []
    versions += [phrase("http", seen.http)] if seen.http not in (None, HTTP_1) else []
    return ", ".join(filter(None, [*versions, seen.group, seen.signature, seen.cipher, resumed]))
