"""Sentences on round trips and loss. Each rests on cells that were measured across a link."""

from collections.abc import Iterator, Sequence

from tlslab.analysis.factors import LINK_FACTORS
from tlslab.analysis.results import grouped
from tlslab.model.cell import Cell
from tlslab.model.factors import DEFAULTS, FROM_SCENARIO
from tlslab.model.link import OF_TCP, rtt_ms
from tlslab.model.summary import Answer, CellSummary, ClientSummary, Comparison, Summary
from tlslab.report.sentences.names import Namer, phrase
from tlslab.report.sentences.words import count, figure, listed, number

_SPELLED = {1: "one", 2: "two", 3: "three"}
#: What a handshake is made of. Its protocol is a condition of the comparison instead.
_MAKE_UP = ("scenario", "chain", "compression", *(n for n in FROM_SCENARIO if n != "protocol"))


def linked(cells: Sequence[CellSummary]) -> list[CellSummary]:
    """Those whose figures are the link's and the handshake's, and not a queue's."""
    return [cell for cell in cells if cell.round_trips and cell.counts and cell.status == "ok"]


def network_answers(summary: Summary, namer: Namer) -> list[Answer]:
    cells = {cell.cell.id: cell for cell in linked(summary.cells)}
    pairs = [
        found
        for found in summary.comparisons
        if found.varies in _MAKE_UP and {found.cell.id, found.baseline.id} <= cells.keys()
    ]
    texts = []
    for same in grouped(pairs, lambda c: (c.varies, c.cell.without(*LINK_FACTORS).id)).values():
        found = min(same, key=lambda c: _plainness(c.cell))
        texts += [_added_trips(found, cells, namer), *_under_loss(same, namer)]
    told = {cell.without(*LINK_FACTORS).id for c in pairs for cell in (c.cell, c.baseline)}
    for key, series in grouped(cells.values(), lambda c: c.cell.without(*LINK_FACTORS).id).items():
        if key not in told:
            texts.append(_own_trips(min(series, key=lambda c: _plainness(c.cell)), cells, namer))
    return [Answer(topic="network", text=text) for text in dict.fromkeys(texts)]


def link_remark(cells: Sequence[CellSummary]) -> str:
    """What their link was seen to do. Nothing without one."""
    if not (cells := [cell for cell in cells if cell.metric("link_loss_share") is not None]):
        return ""
    rtts = dict.fromkeys(f"{ms:.1f}" for cell in cells if (ms := cell.metric("link_rtt_ms")))
    loss = max(cell.metric("link_loss_share") or 0 for cell in cells)
    seen = [f"took {' or '.join(rtts)} ms a round trip"] if rtts else []
    most = "up to " * (len(cells) > 1)
    seen.append(f"lost {most}{loss:.2%} of packets" if loss else "lost no packet")
    return f"The link ({listed(dict.fromkeys(map(carrier_of, cells)))}) {listed(seen)}."


def carrier_of(cell: CellSummary) -> str:
    return "netem" if cell.metric("link_netem_share") else "user space"


def client_trips(client: ClientSummary) -> str:
    """As in ", 2 round trips of 80 ms". Nothing without a link."""
    if not client.round_trips:
        return ""
    each_ms = number(client.metric("link_rtt_ms"))
    return f", {count(client.round_trips, 'round trip')} of {each_ms} ms"


def _plainness(cell: Cell) -> tuple[int, float, float]:
    """Least for the usual link with the longest delay, where a round trip shows best."""
    unusual = sum(cell[name] != DEFAULTS[name] for name in LINK_FACTORS if name != "rtt")
    return unusual, float(cell["loss"]), -rtt_ms(cell["rtt"])


def _added_trips(found: Comparison, cells: dict[str, CellSummary], namer: Namer) -> str:
    own, base = (cells[cell.id].round_trips or 0 for cell in (found.cell, found.baseline))
    name, other = (_named(cell, found.varies) for cell in (found.cell, found.baseline))
    if own > base:
        text = f"{name} adds {_trips(own - base)} to the {base} of {other}"
        text += _unless(cells[found.cell.id], base, cells)
    elif own < base:
        text = f"{name} saves {_trips(base - own)} of the {base} of {other}"
    else:
        text = f"{name} adds no round trip to the {base} of {other}"
    text = f"{_conditions(found, namer)}{text}."
    if added := found.added_latency_ms:
        p50 = figure(added.p50, " ms").replace("-", "−")
        text += f" With {_link_of(found.cell)} that is {p50} at the median."
    return text


def _under_loss(same: Sequence[Comparison], namer: Namer) -> Iterator[str]:
    """At the highest loss, and only where the tail is surely another."""
    usual = (c for c in same if all(c.cell[name] == DEFAULTS[name] for name in OF_TCP))
    found = max(usual, key=lambda c: (float(c.cell["loss"]), rtt_ms(c.cell["rtt"])), default=None)
    added = found.added_latency_ms if found and found.cell["loss"] else None
    if found and added and added.p99.excludes(0) and added.p99.value > 0:
        name, other = (_named(cell, found.varies) for cell in (found.cell, found.baseline))
        yield (
            f"{_conditions(found, namer)}{name} adds {figure(added.p99, ' ms')} to the p99 of "
            f"{other}, with {_link_of(found.cell)}."
        )


def _own_trips(cell: CellSummary, cells: dict[str, CellSummary], namer: Namer) -> str:
    trips, setting = cell.round_trips or 0, namer.setting(cell.cell, *LINK_FACTORS)
    name = f"{cell.cell.subject} ({setting})" if setting else cell.cell.subject
    text = f"{name} takes {_trips(trips)} until the client can send its request"
    text += f"{_unless(cell, trips - 1, cells)}."
    if cell.latency_ms and not cell.clients:
        median = figure(cell.latency_ms.estimate("p50"), " ms")
        text += f" With {_link_of(cell.cell)} that is {median} at the median."
    return text


def _unless(cell: CellSummary, most: int, cells: dict[str, CellSummary]) -> str:
    """The least window that was seen to bring it down to so many round trips, and the MTU."""
    ways = []
    for name, words in (("initcwnd", "the initial window"), ("mtu", "the MTU")):
        series = cell.cell.without(name).id
        twins = (one for one in cells.values() if one.cell.without(name).id == series)
        if values := [int(one.cell[name]) for one in twins if (one.round_trips or 0) <= most]:
            ways.append(f"{words} is {min(values)}")
    return f", unless {' or '.join(ways)}" if ways else ""


def _conditions(found: Comparison, namer: Namer) -> str:
    """What tells it from the same comparison elsewhere in the run."""
    setting = namer.setting(found.cell, found.varies, *LINK_FACTORS)
    return f"With {setting}, " if setting else ""


def _named(cell: Cell, varies: str) -> str:
    return cell.subject if varies == "scenario" else phrase(varies, cell[varies])


def _link_of(cell: Cell) -> str:
    unusual = [phrase(name, cell[name]) for name in LINK_FACTORS if cell[name] != DEFAULTS[name]]
    return listed(unusual) if unusual else "the clients' own delays"


def _trips(amount: int) -> str:
    return f"{_SPELLED.get(amount, amount)} round trip{'s' * (amount != 1)}"
