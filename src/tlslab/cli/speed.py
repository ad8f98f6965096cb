"""The command `speed`."""

from typing import Annotated

import typer

from tlslab.cli import measuring as shared
from tlslab.cli.measuring import Many, flag
from tlslab.cli.stack import Locked, MirrorUrl
from tlslab.model.errors import InputError
from tlslab.model.primitive import PUBLIC_KEY
from tlslab.model.study import load_study


def speed(
    names: Annotated[
        Many, typer.Argument(metavar="[ALGORITHM... | STUDY]", show_default=False)
    ] = None,
    engine: shared.Engines = None,
    operation: Annotated[Many, flag("A,B", "Such as sign. Default: all of each.")] = None,
    size: Annotated[Many, flag("N,...", "For digests and ciphers. Default: 32 to 4MiB.")] = None,
    depth: Annotated[Many, flag("N,...", "Asynchronous jobs a worker; 0 for none.")] = None,
    workers: Annotated[Many, flag("A,B", "threads (default), processes.")] = None,
    cores: shared.Cores = None,
    duration: shared.Duration = None,
    warmup: shared.Warmup = None,
    timeout: shared.Timeout = None,
    repeats: shared.Repeats = None,
    precision: shared.Precision = None,
    seed: shared.Seed = None,
    option: shared.EngineOptions = None,
    settings: shared.Settings = None,
    stack: shared.Stacks = None,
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
    """Time primitives without the network, print a table and write a report."""
    source, algorithms = shared.split_study(names or [])
    if source and not algorithms and not load_study(source).algorithms:
        raise InputError(f"{source} names no algorithms. Measure it with `tlslab run`.")
    flags = shared.given(
        option,
        settings,
        algorithms=algorithms or (None if source or resume else PUBLIC_KEY),
        engines=engine,
        operations=operation,
        sizes=size,
        depths=depth,
        workers=workers,
        cores=cores,
        duration_s=duration,
        warmup_s=warmup,
        timeout_s=timeout,
        repeats=repeats,
        precision=precision,
        seed=seed,
        stacks=stack,
        lab=lab,
        runtime=runtime,
        force=force,
        locked=locked,
    )
    shared.measure(source, flags, out, resume=resume, dry_run=dry_run, mirror=mirror, yes=yes)
