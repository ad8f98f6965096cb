"""The command `doctor`: what can run here, and each missing step of what cannot."""

import typer
from rich.table import Table

from tlslab.cli.console import results_console
from tlslab.cli.listing import OwnEngines, OwnGenerators, OwnServers, every_program, everything
from tlslab.hosts.host import LocalHost
from tlslab.measure.doctor import (
    engine_findings,
    host_findings,
    program_finding,
    runtime_findings,
)
from tlslab.stack import build_findings


def doctor(
    engine: OwnEngines = None, server: OwnServers = None, generator: OwnGenerators = None
) -> None:
    """Check this host, and name what is missing for each runtime, engine, server and generator.

    Exits 1 when no runtime works, or when something that a flag names cannot run.
    """
    setup, host, console = everything(engine), LocalHost(), results_console()
    runtimes = runtime_findings(host)
    names = dict.fromkeys(cell.text("engine") for cell in setup.cells({"local": 1}))
    engines = {
        f"Engine {name}": engine_findings(setup, setup.engines[name], host) for name in names
    }
    programs = every_program(server, generator)
    servers = [program_finding(programs, one.definition) for one in programs.servers.values()]
    generators = [program_finding(programs, one.definition) for one in programs.generators.values()]
    sections = {
        "Host": host_findings(host),
        "Runtimes": runtimes,
        "Building stacks": build_findings(host),
        **engines,
        "Servers": servers,
        "Generators": generators,
    }
    for title, findings in sections.items():
        table = Table.grid(padding=(0, 2))
        table.add_column(width=5)
        table.add_column(width=16)
        table.add_column(overflow="fold")
        for finding in findings:
            text = finding.seen if finding.ok else f"{finding.seen.rstrip('.')}. {finding.remedy}"
            table.add_row("  ok" if finding.ok else "  NO", finding.subject, text)
        console.print(title, table)
    asked_for = [finding for findings in engines.values() for finding in findings if engine]
    asked_for += [*(servers if server else ()), *(generators if generator else ())]
    if not any(finding.ok for finding in runtimes) or not all(f.ok for f in asked_for):
        raise typer.Exit(1)
