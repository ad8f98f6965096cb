"""Sentences on what a feature of the handshake costs, and on the kinds of client in a mix."""

from collections.abc import Sequence

from tlslab.analysis.factors import LINK_FACTORS
from tlslab.analysis.ratios.baselines import on_fewest_cores
from tlslab.analysis.results import grouped
from tlslab.model.summary import Answer, ClientSummary, Comparison, Estimate, Summary
from tlslab.report.sentences.differences import besides
from tlslab.report.sentences.names import Namer, phrase
from tlslab.report.sentences.networks import client_trips
from tlslab.report.sentences.settings import doubt
from tlslab.report.sentences.words import count, exact, listed, number, times

SIDES = ("server", "client")


def feature_costs(summary: Summary) -> list[Comparison]:
    """Each on the first link alone, which changes neither the work nor the bytes."""
    costs = (found for found in on_fewest_cores(summary.comparisons) if found.feature_cost)
    alike = grouped(costs, lambda found: (found.varies, found.cell.without(*LINK_FACTORS).id))
    return [same[0] for same in alike.values()]


def feature_answers(summary: Summary, namer: Namer) -> list[Answer]:
    contests = grouped(feature_costs(summary), contest_of)
    return [Answer(topic="feature", text=_cost(same, namer)) for same in contests.values()]


def contest_of(found: Comparison) -> tuple[str, str]:
    """As in ("HTTP/2", "HTTP/1.1")."""
    name = found.varies
    return phrase(name, found.cell[name]), phrase(name, found.baseline[name])


def client_sentence(client: ClientSummary, *, with_latency: bool) -> str:
    made = client.metric("connection_share") or 0
    text = f"{client.name}: {made:.1%}"
    if with_latency and (latency := client.latency_ms):
        text += f", p50 / p99 {number(latency.p50)} / {number(latency.p99)} ms"
    text += client_trips(client)
    server, own = (client.metric(f"{side}_handshake_bytes") for side in SIDES)
    return f"{text}, full handshake {exact(server)} B down and {exact(own)} B up."


def _cost(same: Sequence[Comparison], namer: Namer) -> str:
    """Of the first series, which has the study's first value of every other factor."""
    found, cost = same[0], same[0].feature_cost
    assert cost
    own, other = contest_of(found)
    text = f"With {own} instead of {other}, {namer.series(found.cell, found.varies, *LINK_FACTORS)}"
    if (ratio := found.server_cpu_ratio) and cost.server_cpu_us:
        added = _more(cost.server_cpu_us, "µs")
        text += f" takes {times(ratio)} the server CPU, or {added} a connection{doubt(ratio)}."
    else:
        text += " has no ratio of CPU time."
    added_bytes = (cost.server_connection_bytes, cost.client_connection_bytes)
    if sent := [
        f"the {side} sends {exact(abs(added))} B {'less' if added <= -0.5 else 'more'}"
        for side, added in zip(SIDES, added_bytes, strict=True)
        if added is not None
    ]:
        text += f" Over a connection {listed(sent)}."
    if len(same) > 1:
        text += f" The report's table has {count(len(same) - 1, 'further case')}."
    return text + besides(found.also_differs)


def _more(added: Estimate, unit: str) -> str:
    return f"{number(abs(added.value))} {unit} {'less' if added.value < 0 else 'more'}"
