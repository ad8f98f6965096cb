"""Whether a server, an engine and a generator can do a scenario. Each raises Refusal."""

from tlslab.adapters.server import Server
from tlslab.measure.resources.engine_checks import check_algorithms
from tlslab.measure.resources.probes import taken_over
from tlslab.measure.resources.sources import missing_program, program_source
from tlslab.model.catalogue import Catalogue
from tlslab.model.cell import Cell
from tlslab.model.engine import OPENSSL
from tlslab.model.refusal import Refusal
from tlslab.plan.setup import Setup


def check_supported(setup: Setup, cell: Cell) -> None:
    if server := setup.server(cell):
        _check_server(setup, cell, server)
    check_algorithms(setup, cell)
    if not taken_over(setup, cell):
        raise Refusal(
            "unsupported",
            f"{setup.engine(cell).name} takes over none of this scenario's algorithms "
            f"({', '.join(setup.algorithms(cell))}), so it would measure OpenSSL.",
        )
    _check_generator(setup, cell)


def check_programs_available(setup: Setup, cell: Cell) -> None:
    if setup.study.stacks != ("default",):
        return
    for program in setup.programs(cell):
        if not program_source(setup, program):
            raise Refusal("unavailable", missing_program(program))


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
