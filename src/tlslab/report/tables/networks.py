"""The tables of what was measured across a link, and of what the link did."""

from tlslab.model.summary import CellSummary, ClientSummary, Percentiles
from tlslab.report.sentences.networks import carrier_of
from tlslab.report.sentences.remarks import latency_of
from tlslab.report.sentences.words import exact, figure, number, percent
from tlslab.report.tables.general import Row, Table, names, pair, tight_table
from tlslab.report.view import View


def trips_table(view: View) -> Table:
    return tight_table(
        names(view, cell) | {"client": name} | _times(part) | {"errors": _errors(part)}
        for cell in _across_a_link(view)
        if latency_of(cell)
        for name, part in _parts(cell)
    )


def flights_table(view: View) -> Table:
    return tight_table(
        names(view, cell)
        | {"client": name}
        | {
            f"{place}: {flight.sender}": exact(flight.bytes)
            for place, flight in enumerate(part.flights, 1)
        }
        for cell in _across_a_link(view)
        for name, part in _parts(cell)
        if part.flights and (name or not cell.clients)
    )


def proof_table(view: View) -> Table:
    return tight_table(names(view, cell) | _proof(cell) for cell in _across_a_link(view))


def _across_a_link(view: View) -> list[CellSummary]:
    return [cell for cell in view.measured if "link_loss_share" in cell.metrics]


def _parts(cell: CellSummary) -> list[tuple[str, CellSummary | ClientSummary]]:
    return [("", cell), *((client.name, client) for client in cell.clients)]


def _times(part: CellSummary | ClientSummary) -> Row:
    row = {"round trips": exact(part.round_trips), "taken by": percent(part.round_trips_share)}
    row |= _handshake(part.latency_ms) if part.latency_ms else {}
    row["first byte p50 / p99 ms"] = pair(part.first_byte_ms)
    row["last byte p50 / p99 ms"] = pair(part.last_byte_ms)
    return row | {"segments resent": number(part.metric("retransmissions"))}


def _errors(part: CellSummary | ClientSummary) -> str:
    return percent(part.metric("error_share") or None)


def _handshake(latency: Percentiles) -> Row:
    return {f"handshake {at} ms": figure(latency.estimate(at)) for at in ("p50", "p99")}


def _proof(cell: CellSummary) -> Row:
    rtt = cell.metric("link_rtt_ms")
    return {
        "applied by": carrier_of(cell),
        "round trip ms": f"{rtt:.2f}" if rtt else "",
        "late at p99, ms": number(cell.metric("link_late_ms")),
        "loss": f"{cell.metric('link_loss_share'):.2%}",
        "bandwidth used": percent(cell.metric("link_bandwidth_share")),
        "largest packet B": exact(cell.metric("link_packet_bytes")),
        "link's CPU µs": number(cell.metric("link_cpu_us")),
    }
