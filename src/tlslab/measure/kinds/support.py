"""Whether a cell can run, decided before anything is built or any time is spent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tlslab.adapters.server import Server
from tlslab.hosts.host import Host
from tlslab.hosts.placement import Placement
from tlslab.hosts.topology import Allocation, allocate
from tlslab.measure.evidence.observation import BACKEND, KEY_SERVER
from tlslab.measure.resources.placements import Placements
from tlslab.measure.resources.probes import probe_of, taken_over
from tlslab.measure.resources.sources import (
    missing_module,
    missing_program,
    outside_path,
    parts_to_build,
    program_source,
)
from tlslab.model.catalogue import Catalogue
from tlslab.model.cell import Cell
from tlslab.model.engine import OPENSSL
from tlslab.model.factors import BUILT_IN
from tlslab.model.kinds import PRIMITIVE
from tlslab.model.refusal import Refusal
from tlslab.plan.setup import Setup


def refusal(setup: Setup, cell: Cell, placements: Placements) -> Refusal | None:
    """What can be told without a stack. `resources` refuses what a given stack lacks."""
    key_cell, server = setup.key_cell(cell), placements.server(cell)
    try:
        _check_supported(setup, cell)
        if key_cell:
            _check_engine(setup, key_cell)
        allocation(setup, cell, placements)
        _check_programs_available(setup, cell)
        _check_available(setup, cell, server.host)
        if key_cell:
            _check_available(setup, key_cell, (placements.key_server or server).host)
    except Refusal as refused:
        return refused
    return None


def allocation(
    setup: Setup, cell: Cell, placements: Placements, preferred_nodes: Sequence[int] = ()
) -> Allocation:
    """The CPUs of the server's host. Where a lab has load hosts, none of them makes load."""
    supporting = {BACKEND: setup.study.backend_cores} if cell["backend"] == BUILT_IN else {}
    if (key_cell := setup.key_cell(cell)) and not placements.key_server:
        supporting[KEY_SERVER] = key_cell.cores
    given = allocate_on(
        placements.server(cell),
        0 if setup.study.target else cell.cores,
        threads_per_core=int(cell["threads_per_core"]),
        load_cores=setup.study.load_cores,
        preferred_nodes=preferred_nodes,
        supporting=supporting,
    )
    return replace(given, load=()) if placements.loads or cell.kind == PRIMITIVE else given


def allocate_on(placement: Placement, count: int, **wishes: Any) -> Allocation:
    try:
        return allocate(placement.cores, count, **wishes)
    except ValueError as error:
        raise Refusal("unavailable", str(error)) from None


def _check_supported(setup: Setup, cell: Cell) -> None:
    if cell.kind == PRIMITIVE:
        _check_engine(setup, cell)
        return
    if server := setup.server(cell):
        _check_server(setup, cell, server)
    _check_engine(setup, cell)
    _check_generator(setup, cell)


def _check_server(setup: Setup, cell: Cell, server: Server) -> None:
    engine, scenario = setup.engine(cell), setup.scenario(cell)
    if engine.library != server.library:
        able = [
            name for name, other in Catalogue().servers.items() if other.library == engine.library
        ]
        remedy = f"Use --server {able[0]}." if able else "Time it with `tlslab speed`."
        raise Refusal("unsupported", f"{server.name} cannot load {engine.name}. {remedy}")
    lacking = sorted(set(scenario.algorithms) - set(engine.takes_over))
    if server.library != OPENSSL and lacking:
        raise Refusal(
            "unsupported", f"{server.name} has no {' or '.join(lacking)}. Use --server haproxy."
        )
    if why := server.unsupported(scenario):
        raise Refusal("unsupported", why)


def _check_engine(setup: Setup, cell: Cell) -> None:
    engine, lacking = setup.engine(cell), setup.lacking(cell)
    if lacking and not setup.supplier(cell):
        able = [e.name for e in setup.engines.values() if lacking <= set(e.takes_over)]
        raise Refusal(
            "unsupported",
            f"{engine.name} has no {' or '.join(sorted(lacking))}. "
            f"Use --engine {able[0] if able else 'with one that has it'}.",
        )
    if cell.kind == PRIMITIVE and engine.key_server:
        raise Refusal(
            "unsupported", f"{engine.name} only passes signing on. Time its key server's engine."
        )
    if cell.kind == PRIMITIVE and not (
        taken_over(setup, cell) and cell["operation"] in engine.operations
    ):
        raise Refusal("unsupported", f"{engine.name} has no {cell.subject} of its own.")
    if not taken_over(setup, cell):
        raise Refusal(
            "unsupported",
            f"{engine.name} takes over none of this scenario's algorithms "
            f"({', '.join(setup.algorithms(cell))}), so it would measure OpenSSL.",
        )


def _check_generator(setup: Setup, cell: Cell) -> None:
    scenario = setup.scenario(cell)
    generator = setup.generator(cell)
    if setup.study.target and not generator.counts_window:
        raise Refusal(
            "unsupported",
            f"{generator.name} is counted by the server, and a target gives no counts. "
            "Use --generator tlsload.",
        )
    at_rate = cell["rate"] != "peak"
    if at_rate and "open" not in generator.modes:
        raise Refusal(
            "unsupported", f"{generator.name} cannot offer a fixed rate. Use --generator tlsload."
        )
    if why := generator.unsupported(scenario, setup.study.arrivals if at_rate else None):
        raise Refusal("unsupported", why)


def _check_programs_available(setup: Setup, cell: Cell) -> None:
    if cell.kind == PRIMITIVE or setup.study.stacks != ("default",):
        return
    for program in setup.programs(cell):
        if not program_source(setup, program):
            raise Refusal("unavailable", missing_program(program))


def _check_available(setup: Setup, cell: Cell, host: Host) -> None:
    engine = setup.engine(cell)
    if module := engine.module:
        path = outside_path(module)
        if path and not path.is_file():
            raise Refusal(
                "unavailable", f"its module {path} is not there. {module.how_to_get}".strip()
            )
        named_stack = module.in_stack and setup.study.stacks != ("default",)
        if not (path or named_stack or parts_to_build(setup, engine)):
            raise Refusal("unavailable", missing_module(engine))
    if setup.study.force:
        return
    findings = probe_of(engine).check(host, engine.settled(cell.options))
    if missing := [finding for finding in findings if not finding.ok]:
        more = " `tlslab doctor` lists every missing step." * (len(missing) > 1)
        first = missing[0]
        raise Refusal("unavailable", f"{first.seen.rstrip('.')}. {first.remedy}{more}".strip())
