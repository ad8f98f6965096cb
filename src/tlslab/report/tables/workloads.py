"""The tables of workloads, key servers and offload."""

from tlslab.analysis.factors import WORKLOAD, has_workload
from tlslab.analysis.ratios.baselines import BASELINES
from tlslab.model.cell import OPTION
from tlslab.model.metrics import BODY_BYTES, FULL_RATE, KEY_SERVER_WAIT, REQUESTS
from tlslab.model.summary import CellSummary
from tlslab.report.sentences.differences import phrases
from tlslab.report.sentences.names import workload_of
from tlslab.report.sentences.remarks import latency_of
from tlslab.report.sentences.words import (
    brief,
    duration,
    figure,
    number,
    percent,
    percentage,
    times,
)
from tlslab.report.tables.counters import offload_row
from tlslab.report.tables.general import (
    Row,
    Table,
    against,
    names,
    pair,
    rate_of,
    status_of,
    tight_table,
)
from tlslab.report.view import View


def reach_table(view: View) -> Table:
    return tight_table(
        _apart(view, view.by_id[found.cell.id])
        | {"against": against(view, found.cell, found.baseline)}
        | {"full handshakes alone": times(found.handshake_gain), "requests": times(found.gain)}
        | {"reaches the application": percentage(found.share)}
        | {"limited by": found.limited_by.replace("unknown", "")}
        | {"also differs in": phrases(found.also_differs)}
        for found in sorted(view.summary.reach, key=lambda r: (r.varies, r.cell.subject))
    )


def workloads_table(view: View) -> Table:
    return tight_table(
        _apart(view, cell)
        | {"connections/s": rate_of(cell), "full handshakes/s": figure(cell.metrics.get(FULL_RATE))}
        | {"resumed": percent(cell.metric("resumed_share"))}
        | {"requests/s": figure(cell.metrics.get(REQUESTS))}
        | {"MB/s": _megabytes(cell)}
        | {"request p50 / p99 ms": pair(cell.request_ms)}
        | {"back end µs": number(cell.metric("backend_cpu_us"))}
        | {"back end busy": percent(cell.metric("backend_busy_share"))}
        | {"limited by": cell.limited_by, "status": status_of(cell)}
        for cell in view.measured
        if has_workload(cell.cell)
    )


def key_server_table(view: View) -> Table:
    return tight_table(
        names(view, cell)
        | {"server µs": figure(cell.server_cpu_us)}
        | {"key server µs": figure(cell.charged_cpu_us)}
        | {"both µs": figure(cell.total_cpu_us), "measured/s": rate_of(cell)}
        | {"charged for both": brief(cell.charged_per_s) if cell.cell["rate"] == "peak" else ""}
        | {"round trip": duration(cell.metrics.get(KEY_SERVER_WAIT))}
        | {"p50 / p99 added ms": _added(view, cell)}
        | {"key server busy": percent(cell.metric("key_server_busy_share"))}
        | {"limited by": cell.limited_by}
        for cell in view.measured
        if cell.charged_per_s
    )


def offload_table(view: View) -> Table:
    return tight_table(
        names(view, cell) | row for cell in view.cells if (row := offload_row(cell.counters))
    )


def _apart(view: View, cell: CellSummary) -> Row:
    return names(view, cell, *WORKLOAD) | {"workload": workload_of(cell.cell)}


def _megabytes(cell: CellSummary) -> str:
    return brief(cell.metrics[BODY_BYTES].times(1e-6)) if cell.metric(BODY_BYTES) else ""


def _added(view: View, cell: CellSummary) -> str:
    """Against OpenSSL with its own key. Latency compares only at an equal offered rate."""
    options = (name for name in cell.cell.factors if name.startswith(OPTION))
    plain = view.by_id.get(cell.cell.without(*options).changed(engine=BASELINES["engine"]).id)
    own, other = latency_of(cell), latency_of(plain) if plain else None
    if isinstance(cell.cell["rate"], str) or not (own and other):
        return ""
    return f"{number(own.p50 - other.p50)} / {number(own.p99 - other.p99)}".replace("-", "−")
