"""The tables of what features of the handshake cost, and of the kinds of client in a mix."""

from tlslab.analysis.factors import LINK_FACTORS
from tlslab.model.summary import CellSummary, ClientSummary, Comparison
from tlslab.report.sentences.differences import phrases
from tlslab.report.sentences.features import SIDES, contest_of, feature_costs
from tlslab.report.sentences.remarks import latency_of
from tlslab.report.sentences.words import exact, figure, percent, times
from tlslab.report.tables.general import Row, Table, names, pair, tight_table
from tlslab.report.view import View


def features_table(view: View) -> Table:
    return tight_table(
        names(view, view.by_id[found.cell.id], found.varies, *LINK_FACTORS) | _cost(found)
        for found in sorted(feature_costs(view.summary), key=contest_of)
    )


def clients_table(view: View) -> Table:
    return tight_table(
        names(view, cell) | _client(cell, client)
        for cell in view.measured
        for client in cell.clients
    )


def _cost(found: Comparison) -> Row:
    cost, (own, other) = found.feature_cost, contest_of(found)
    assert cost
    row = {"feature": own, "against": other, "server CPU": times(found.server_cpu_ratio)}
    row["added µs"] = figure(cost.server_cpu_us).replace("-", "−")
    for span, words in (("handshake", "in the handshake"), ("connection", "in all")):
        added = [getattr(cost, f"{side}_{span}_bytes") for side in SIDES]
        signed = (f"{round(size):+,}".replace("-", "−") for size in added)
        row[f"server / client bytes {words}"] = "" if None in added else " / ".join(signed)
    return row | {"also differs in": phrases(found.also_differs)}


def _client(cell: CellSummary, client: ClientSummary) -> Row:
    made = client.metric("connection_share") or 0
    row = {"client": client.name, "share asked": f"{client.share:.1%}", "made": f"{made:.1%}"}
    row["resumed"] = percent(client.metric("resumed_share"))
    row["p50 / p99 ms"] = pair(client.latency_ms) if latency_of(cell) else ""
    for prefix, words in (("", "full"), ("resumed_", "resumed")):
        sizes = [client.metric(f"{prefix}{side}_handshake_bytes") for side in SIDES]
        row[f"server / client bytes, {words}"] = " / ".join(map(exact, sizes)) if all(sizes) else ""
    return row
