"""What differs between two compared cells, beyond the factor that the comparison names."""

from collections.abc import Iterable, Sequence

from tlslab.analysis.compare_differences import template_digest
from tlslab.analysis.merge import in_run
from tlslab.analysis.results import Result, grouped
from tlslab.analysis.words import PLACE, engine_of, factor_of, listed
from tlslab.model.cell import OPTION, Cell
from tlslab.model.kinds import HANDSHAKE
from tlslab.model.run import RunInfo
from tlslab.model.summary import Difference

_BUILD, _CONFIG = "the server's build", "the server's config"
#: A sentence names its baseline by these.
_IN_NAMES = ("engine", "depth", "workers")
_TICKETS = (
    "Cells that resume sessions also have session tickets on, and those that resume none have "
    "them off. So the two differ by the cost of issuing tickets too, not only in the share resumed."
)


def conditions_of(cell: Cell, info: RunInfo) -> dict[str, str]:
    """What a cell's scenario, engine and template bring with them, and no factor shows."""
    if cell.kind != HANDSHAKE:
        return {}
    run, server = cell.factors.get("run"), cell.text("server")
    programs = info.engines.get(str(cell.factors.get("engine")), {}).get("programs") or {}
    nth = server if cell["template"] == 1 else f"{server}.{cell['template']}"
    template = info.templates.get(in_run(run, nth))
    conditions = {
        _BUILD: programs.get(server, server),
        _CONFIG: f"own, {template_digest(template)}" if template else "built in",
    }
    if scenario := info.scenarios.get(in_run(run, cell.subject)):
        conditions["cipher"] = scenario.cipher
    return conditions


def differences(one: Result, other: Result, varies: str) -> list[Difference]:
    """A difference of run, host or stack is in a comparison's `across` instead."""
    factors = dict.fromkeys([*one.cell.factors, *other.cell.factors])
    names = [n for n in factors if n not in ("engine", *PLACE) and not n.startswith(OPTION)]
    mine, theirs = _facts(one, names), _facts(other, names)
    if one.cell["server"] != other.cell["server"]:
        mine.pop(_BUILD, None)
    if varies == "template":
        mine.pop(_CONFIG, None)
    return [
        Difference(what=what, own=own, baseline=theirs[what])
        for what, own in mine.items()
        if what != varies and theirs.get(what, own) != own
    ]


def besides(found: Iterable[Difference], *named: str) -> str:
    """The sentence that follows a comparison, without what that one has `named` already."""
    rest = phrases(d for d in found if d.what not in (*_IN_NAMES, *named))
    return f" They also differ in {rest}." if rest else ""


def phrases(found: Iterable[Difference]) -> str:
    """As in "connections (64 against 32)". What differs in several ways is only named."""
    parts = []
    for what, same in grouped(found, lambda difference: difference.what).items():
        ways = {f"{d.own} against {d.baseline}" for d in same}
        parts.append(f"{what} ({ways.pop()})" if len(ways) == 1 else what)
    return listed(parts)


def ticket_caveats(results: Sequence[Result]) -> list[str]:
    """Workloads share no ratio, but a reader sets them side by side. A target has one config."""
    resuming = {
        bool(result.cell["resumed"])
        for result in results
        if result.cell.kind == HANDSHAKE and result.cores and result.summary.measured
        if "imported" not in result.summary.notes
    }
    return [_TICKETS] if len(resuming) == 2 else []


def _facts(result: Result, factors: Sequence[str]) -> dict[str, str]:
    cell, load = result.cell, result.summary.load
    values = {"engine": engine_of(cell)} | {name: factor_of(cell, name) for name in factors}
    facts = {name: "not known" if value is None else str(value) for name, value in values.items()}
    facts |= result.conditions
    # An open loop's connections are only a cap, and a primitive's are its depth.
    if load and load.mode == "closed" and cell.kind == HANDSHAKE:
        facts["connections"] = f"{load.connections:,}"
    facts["other programs' load"] = "disturbed" if result.standing.disturbed else "undisturbed"
    facts["their cores"] = "shared" if result.standing.shared else "its own"
    return facts
