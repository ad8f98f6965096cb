"""The commands `run` and `rerun`."""

from pathlib import Path
from typing import Annotated

import typer

from tlslab import api
from tlslab.cli import measuring as shared
from tlslab.cli.console import ConsoleProgress
from tlslab.cli.measuring import Many, flag
from tlslab.cli.stack import Locked, MirrorUrl
from tlslab.hosts.choice import RUNTIMES
from tlslab.model.errors import InputError
from tlslab.model.folder import read_run
from tlslab.model.names import pick
from tlslab.plan.setup import Setup


def run(
    names: Annotated[
        Many, typer.Argument(metavar="[SCENARIO... | STUDY]", show_default=False)
    ] = None,
    engine: shared.Engines = None,
    server: Annotated[Many, flag("A,B", "haproxy (default), nginx, rustls.")] = None,
    generator: Annotated[Many, flag("A,B", "tlsload (default), wrk, wrk2, k6.")] = None,
    cores: shared.Cores = None,
    duration: shared.Duration = None,
    warmup: shared.Warmup = None,
    timeout: shared.Timeout = None,
    repeats: shared.Repeats = None,
    rate: Annotated[Many, flag("R,...", "Open loop: 5000, 50% of the peak, or highest.")] = None,
    chain: Annotated[Many, flag("A,B", "self-signed (default), intermediate.")] = None,
    resumed: Annotated[Many, flag("0%,50%", "The share of sessions that are resumed.")] = None,
    requests: Annotated[Many, flag("N,...", "HTTP requests on each connection.")] = None,
    response: Annotated[Many, flag("16KiB,...", "The size of a response's body.")] = None,
    backend: Annotated[Many, flag("A,B", "none, built-in, or your service's HOST:PORT.")] = None,
    connections: Annotated[str | None, flag("N", "Default: found for each cell.")] = None,
    precision: shared.Precision = None,
    verify: Annotated[str | None, flag("sample|all", "Which connections use real keys.")] = None,
    seed: shared.Seed = None,
    option: shared.EngineOptions = None,
    template: Annotated[
        Many, flag("SERVER=FILE", "Your own config template; two are compared.")
    ] = None,
    settings: shared.Settings = None,
    stack: shared.Stacks = None,
    target: Annotated[str | None, flag("HOST:PORT", "Measure a server that you run.")] = None,
    server_name: Annotated[str | None, flag("NAME", "The name to ask the target for.")] = None,
    path: Annotated[str | None, flag("/health", "The path to request.")] = None,
    lab: shared.LabFile = None,
    runtime: shared.RuntimeName = None,
    out: shared.Out = None,
    resume: shared.Resume = False,
    dry_run: shared.DryRun = False,
    force: shared.Force = False,
    yes: shared.Yes = False,
    locked: Locked = False,
    mirror: MirrorUrl = None,
) -> None:
    """Measure scenarios or a study, print a table and write a report."""
    source, scenarios = shared.split_study(names or [])
    flags = shared.given(
        option,
        settings,
        scenarios=scenarios,
        engines=engine,
        servers=server,
        generators=generator,
        cores=cores,
        duration_s=duration,
        warmup_s=warmup,
        timeout_s=timeout,
        repeats=repeats,
        rates=rate,
        chains=chain,
        resumed=resumed,
        requests=requests,
        response_bytes=response,
        backends=backend,
        connections=connections,
        precision=precision,
        verify=verify,
        seed=seed,
        templates=shared.templates(template or []),
        stacks=stack,
        target=target,
        server_name=server_name,
        path=path,
        lab=lab,
        runtime=runtime,
        force=force,
        locked=locked,
    )
    shared.measure(source, flags, out, resume=resume, dry_run=dry_run, mirror=mirror, yes=yes)


def rerun(
    folder: Annotated[Path, typer.Argument(metavar="RUN")],
    out: shared.Out = None,
    runtime: shared.RuntimeName = None,
    yes: shared.Yes = False,
    mirror: MirrorUrl = None,
) -> None:
    """Measure a run's study again on the very same stack."""
    try:
        runtime = runtime and pick(runtime, {name: name for name in ("auto", *RUNTIMES)}, "runtime")
    except ValueError as error:
        raise InputError(f"--runtime: {error}") from None
    mine = shared.confirmed(Setup.stored(read_run(folder, evidence=False).info), yes)
    progress = ConsoleProgress()
    shared.show(
        api.rerun(
            folder, out, runtime=runtime, progress=progress, mirror=mirror, target_is_mine=mine
        )
    )
