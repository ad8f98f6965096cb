"""The command `compare`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tlslab.model.errors import InputError
from tlslab.model.folder import read_run
from tlslab.model.names import pick
from tlslab.model.quantities import share

if TYPE_CHECKING:
    from tlslab.analysis.compare_samples import SampledRun


def compare(
    old: Annotated[Path, typer.Argument(help="The earlier run, or one run of two stacks.")],
    new: Annotated[Path | None, typer.Argument(help="The later run.")] = None,
    threshold: Annotated[
        str, typer.Option(metavar="SHARE", help="The smallest loss that is a regression.")
    ] = "5%",
    history: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A site, or a folder of runs, to take the drift from."),
    ] = None,
    drift: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The standard deviation between runs. Default: 5%."),
    ] = None,
    across_hosts: Annotated[
        bool, typer.Option("--across-hosts", help="Judge figures from different hardware too.")
    ] = False,
    stack: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Given twice: the old and new stack of one run."),
    ] = None,
    output: Annotated[str, typer.Option("--format", metavar="markdown|json")] = "markdown",
) -> None:
    """Say what changed between two runs, or two stacks of one run. Exit 1 on a regression."""
    from tlslab.analysis.compare import compare_runs, compare_stacks
    from tlslab.report.compare import to_markdown
    from tlslab.report.public import public_run

    try:
        as_json = pick(output, {"markdown": False, "md": False, "json": True}, "format")
    except ValueError as error:
        raise InputError(f"--format: {error}") from None
    limit = _share("--threshold", threshold)
    if new is None and (history or drift or across_hosts):
        raise InputError(
            "--history, --drift and --across-hosts apply between two runs. "
            "Name a second run, or leave them out."
        )
    if new and stack:
        raise InputError("--stack chooses within one run. Name one run, or leave it out.")
    if history and drift:
        raise InputError("--history and --drift both give the drift. Leave one out.")

    runs = [public_run(read_run(path, evidence=False)) for path in (old, new) if path]
    if new is None:
        comparison = compare_stacks(runs[0], threshold=limit, stacks=stack or ())
    else:
        comparison = compare_runs(
            runs[0],
            runs[1],
            threshold=limit,
            drift=None if drift is None else _share("--drift", drift),
            history=_past_runs(history or []),
            across_hosts=across_hosts,
        )
    if as_json:
        typer.echo(comparison.model_dump_json(indent=1))
    else:
        typer.echo(to_markdown(comparison), nl=False)
    if comparison.verdict in ("regression", "not-compared"):
        raise typer.Exit(1)


def _share(flag: str, text: str) -> float:
    try:
        return share(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _past_runs(places: list[Path]) -> Iterator["SampledRun"]:
    from tlslab.analysis.compare_samples import sample_run
    from tlslab.report.site_store import run_folders

    for place in places:
        if not place.is_dir():
            raise InputError(f"--history: {place} is no folder. Name a site or a folder of runs.")
        folders = run_folders(place)
        if not folders:
            typer.echo(f"{place} holds no run, so it says nothing of drift.", err=True)
        for folder in folders:
            try:
                yield sample_run(read_run(folder, evidence=False))
            except InputError as error:
                typer.echo(f"Left out of the history: {error}", err=True)
