"""The command `list`: what exists, and what can run on this host."""

from typing import Annotated

import typer
from rich.table import Table

from tlslab.cli.console import results_console
from tlslab.generators import GENERATORS
from tlslab.measure.kinds.support import refusal
from tlslab.measure.resources.placements import Placements
from tlslab.measure.resources.probes import taken_over
from tlslab.model.algorithms import PRIMITIVES
from tlslab.model.catalogue import Catalogue
from tlslab.model.study import load_study
from tlslab.plan.setup import Setup
from tlslab.servers import SERVERS

OwnEngines = Annotated[
    list[str] | None, typer.Option("--engine", metavar="A,B", help="Only these, by name or folder.")
]


def everything(engines: list[str] | None) -> Setup:
    known = Catalogue()
    chosen = engines or list(known.engines)
    return Setup.of(load_study(scenarios=list(known.scenarios), engines=chosen, cores=1))


def list_(engine: OwnEngines = None) -> None:
    """Show the scenarios and engines, and which pairs can run on this host."""
    setup, sites, console = everything(engine), Placements.local(), results_console()
    rows: dict[str, list[str]] = {}
    unavailable: dict[str, str] = {}
    for cell in setup.cells(sites.core_counts):
        fitting = (s.name for s in SERVERS.values() if s.library == setup.engine(cell).library)
        cell = cell.changed(server=next(fitting, cell["server"]))
        name, refused = cell.text("engine"), refusal(setup, cell, sites)
        algorithms = () if refused else taken_over(setup, cell)
        whole = algorithms == setup.scenario(cell).algorithms
        able = "ready" if whole else f"ready: {', '.join(algorithms)}"
        rows.setdefault(name, []).append(refused.status if refused else able)
        if refused and refused.status == "unavailable":
            unavailable.setdefault(name, refused.reason)

    matrix = Table(box=None, pad_edge=False)
    for heading in ("engine", *setup.scenarios):
        matrix.add_column(heading, min_width=max(12, len(heading)) - 1, overflow="fold")
    for name, row in rows.items():
        matrix.add_row(name, *row)
    console.print(matrix)
    for name, reason in unavailable.items():
        console.print(f"{name} is unavailable: {reason}")

    scenarios = {s.name: f"{s.summary}. {s.whole_caveat or ''}" for s in setup.scenarios.values()}
    engines = {}
    for known in (setup.engines[name] for name in rows):
        options = (f"\n{n} = {o.default}: {o.help}" for n, o in known.options.items())
        engines[known.name] = known.summary + "".join(options)
    for title, entries in (("Scenarios", scenarios), ("Engines and their options", engines)):
        table = Table.grid(padding=(0, 2))
        for name, text in entries.items():
            table.add_row(f"  {name}", text)
        console.print(f"\n{title}", table)
    console.print(f"\nServers: {', '.join(SERVERS)}\nGenerators: {', '.join(GENERATORS)}")
    console.print(f"Algorithms of `tlslab speed`: {', '.join(PRIMITIVES)}")
    for algorithm, caveat in ((n, a.caveat) for n, a in PRIMITIVES.items() if a.caveat):
        console.print(f"  {algorithm}: {caveat}")
    console.print(f"Studies: {', '.join(Catalogue().studies)}")
