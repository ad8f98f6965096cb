"""Whether a cell can run, decided before anything is built or any time is spent."""

import os
import runpy
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from tlslab.generators import GENERATORS
from tlslab.generators.base import Generator
from tlslab.hosts.host import Host, LocalHost
from tlslab.hosts.probe import Probe
from tlslab.hosts.site import Site
from tlslab.hosts.topology import Allocation, allocate
from tlslab.measure.observation import BACKEND, KEY_SERVER
from tlslab.measure.sites import Sites
from tlslab.model.algorithms import GROUPS
from tlslab.model.cell import Cell
from tlslab.model.engine import OPENSSL, Engine, Module
from tlslab.model.errors import InputError
from tlslab.model.factors import BUILT_IN
from tlslab.model.kinds import HANDSHAKE, PRIMITIVE
from tlslab.model.paths import typed_path
from tlslab.model.refusal import Refusal
from tlslab.plan.setup import Setup, recipe_folders
from tlslab.servers import SERVERS
from tlslab.servers.base import Server
from tlslab.stack.recipe import known_parts

_IN_DEBIAN_STACK = ("tlsload", "wrk")


def refusal(setup: Setup, cell: Cell, sites: Sites) -> Refusal | None:
    """What can be told without a stack. `equipment` refuses what a given stack lacks."""
    key_cell, server = setup.key_cell(cell), sites.server(cell)
    try:
        _check_supported(setup, cell)
        if key_cell:
            _check_engine(setup, key_cell)
        allocation(setup, cell, sites)
        _check_generator_available(setup, cell)
        _check_available(setup, cell, server.host)
        if key_cell:
            _check_available(setup, key_cell, (sites.key_server or server).host)
    except Refusal as refused:
        return refused
    return None


def allocation(
    setup: Setup, cell: Cell, sites: Sites, preferred_nodes: Sequence[int] = ()
) -> Allocation:
    """The CPUs of the server's host. Where a lab has load hosts, none of them makes load."""
    behind = {BACKEND: setup.study.backend_cores} if cell["backend"] == BUILT_IN else {}
    if (key_cell := setup.key_cell(cell)) and not sites.key_server:
        behind[KEY_SERVER] = key_cell.cores
    given = allocate_on(
        sites.server(cell),
        0 if setup.study.target else cell.cores,
        threads_per_core=int(cell["threads_per_core"]),
        load_cores=setup.study.load_cores,
        preferred_nodes=preferred_nodes,
        behind=behind,
    )
    return replace(given, load=()) if sites.loads or cell.kind == PRIMITIVE else given


def allocate_on(site: Site, count: int, **wishes: Any) -> Allocation:
    try:
        return allocate(site.cores, count, **wishes)
    except ValueError as error:
        raise Refusal("unavailable", str(error)) from None


def taken_over(setup: Setup, cell: Cell) -> tuple[str, ...]:
    """The cell's algorithms that its engine declares, under the cell's options."""
    engine = setup.engine(cell)
    hybrid = cell.kind == HANDSHAKE and bool(GROUPS[setup.scenario(cell).group].parts)
    barred = engine.not_in_hybrids if hybrid else ()
    declared = tuple(
        a for a in setup.algorithms(cell) if a in engine.takes_over and a not in barred
    )
    return probe_of(engine).takes_over(declared, engine.settled(cell.options))


def outside_path(module: Module) -> Path | None:
    """The user's own file for this module, if they name one."""
    named = os.environ.get(module.setting or "")
    return typed_path(named).absolute() if named else module.path


def uses_nix() -> bool:
    return bool(os.environ.get("TLSLAB_FLAKE"))


def parts_to_build(setup: Setup, engine: Engine) -> list[str]:
    """Nix packages some parts, such as oqs-provider, for which there is no recipe."""
    from_nix = uses_nix() and not (engine.module and outside_path(engine.module))
    known = engine.parts if from_nix else _recipes(tuple(recipe_folders(setup)))
    return [part for part in engine.parts if part in known]


@cache
def _recipes(folders: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(known_parts(folders))


def generator_source(generator: Generator) -> str | None:
    """Where a run on the default stack would get it."""
    in_stack = uses_nix() or generator.name in _IN_DEBIAN_STACK
    return "in the stack" if in_stack else LocalHost().which(generator.name)


def probe_of(engine: Engine) -> Probe:
    return _load_probe(engine.probe) if engine.probe else Probe()


@cache
def _load_probe(path: Path) -> Probe:
    # Its folder acts as a package, so that it can import the files beside it.
    package = ModuleType(f"tlslab_engine_{path.parent.as_posix().encode().hex()}")
    package.__path__ = [str(path.parent)]
    sys.modules.setdefault(package.__name__, package)
    try:
        probe = runpy.run_path(str(path), run_name=f"{package.__name__}.__probe__").get("probe")
    except Exception as error:  # the user's own program
        raise InputError(f"{path}: cannot load this probe: {error}. Correct it.") from None
    if not isinstance(probe, Probe):
        raise InputError(f"{path} defines no probe. End it with `probe = YourProbe()`.")
    return probe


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
        able = [name for name, other in SERVERS.items() if other.library == engine.library]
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


def _check_generator_available(setup: Setup, cell: Cell) -> None:
    generator = setup.generator(cell)
    if setup.study.stacks == ("default",) and not generator_source(generator):
        raise Refusal("unavailable", missing_generator(generator))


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


def missing_generator(generator: Generator) -> str:
    return f"{generator.name} is neither in the stack nor on PATH. {generator.how_to_get}".strip()


def missing_module(engine: Engine) -> str:
    assert engine.module
    remedy = (
        engine.module.how_to_get or f"Build a stack with `tlslab build --engine {engine.name}`."
    )
    return f"the stack does not hold the {engine.module.name} module. {remedy}"
