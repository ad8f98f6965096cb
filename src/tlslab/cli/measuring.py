"""What the commands that measure share: their flags, and carrying a study out."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tlslab import api
from tlslab.analysis import summarise
from tlslab.cli.console import ConsoleProgress, results_console
from tlslab.cli.dry_run import show_plan
from tlslab.model.catalogue import Catalogue
from tlslab.model.errors import InputError
from tlslab.model.folder import Run, read_run
from tlslab.model.study import Study, load_study
from tlslab.model.trial import MEASURED
from tlslab.plan.setup import Setup
from tlslab.report import results_table
from tlslab.stack import open_stack


def flag(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Many = list[str] | None
Engines = Annotated[Many, flag("A,B", "Engines, by name or folder.", "--engine", "--engines")]
Cores = Annotated[Many, flag("1,2,4", "Core counts. Default: 1, 2, 4, ... and all.")]
Duration = Annotated[str | None, flag("2s", "The window of one trial.")]
Warmup = Annotated[str | None, flag("300ms", "The least load before the window opens.")]
Timeout = Annotated[str | None, flag("5s", "The longest wait for a connection or an answer.")]
Repeats = Annotated[str | None, flag("N", "Trials of each cell. Default: 5.")]
Precision = Annotated[str | None, flag("5%", "Repeat until intervals are this narrow.")]
Seed = Annotated[str | None, flag("N", "Fixes the order of trials.")]
EngineOptions = Annotated[Many, flag("ENGINE.NAME=VALUE", "An engine's option; repeat to sweep.")]
Settings = Annotated[Many, flag("KEY=VALUE", "Any other key of a study file.", "--set")]
Stacks = Annotated[Many, flag("PATH", "A stack to use; give two to interleave them.")]
LabFile = Annotated[Path | None, flag("LAB.toml", "Measure on a lab's hosts.")]
RuntimeName = Annotated[str | None, flag("auto|docker|local", "How programs start.", "--runtime")]
Out = Annotated[Path | None, flag("DIR", "The run folder. Default: a new one under runs/.")]
Resume = Annotated[bool, typer.Option("--resume", help="Complete the run in --out.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the cells and the time.")]
Force = Annotated[bool, typer.Option("--force", help="Try engines that fail a check.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="The target or service is mine to load.")]


def given(options: Many, settings: Many, /, **flags: Any) -> dict[str, Any]:
    """The settings of a study that the command line gives."""
    flags["options"] = _options(options or [])
    chosen = {key: value for key, value in flags.items() if value or value == ""}
    return chosen | dict(pairs(settings or [], "--set", "arrivals=poisson"))


def measure(
    source: str | None,
    flags: dict[str, Any],
    out: Path | None,
    *,
    resume: bool,
    dry_run: bool,
    mirror: str | None,
    yes: bool = False,
) -> None:
    old = read_run(out or api.RUNS / "latest", evidence=False) if resume else None
    if old:
        _refuse_changes(old, source, flags)
    setup = Setup.stored(old.info) if old else Setup.of(load_study(source, **flags))
    if dry_run:
        if setup.study.lab:  # it logs in, which a run would not do without this
            api.check_consent(setup.user_address, confirmed(setup, yes))
        return show_plan(setup, old)
    mine, progress = confirmed(setup, yes), ConsoleProgress()
    return show(
        api.resume_run(old.path, progress=progress, mirror=mirror, target_is_mine=mine)
        if old
        else api.run_study(setup.study, out, progress=progress, mirror=mirror, target_is_mine=mine)
    )


def split_study(names: list[str]) -> tuple[str | None, list[str]]:
    """The study among the arguments, and the other names, which then replace the study's."""
    catalogue = Catalogue()
    studies = [name for name in names if catalogue.is_study(name)]
    if len(studies) > 1:
        raise InputError(f"{studies[0]} and {studies[1]} are both studies. Run one at a time.")
    return next(iter(studies), None), [name for name in names if name not in studies]


def pairs(words: Sequence[str], name: str, example: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word:
            raise InputError(f"{name}: {word[:80]!r} has no value. Write it as {example}.")
    return [(key.strip(), value) for key, _, value in (word.partition("=") for word in words)]


def templates(words: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for server, path in pairs(words, "--template", "haproxy=my.cfg.j2"):
        found.setdefault(server.lower(), []).append(path)
    return found


def _options(words: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    options: dict[str, dict[str, list[str]]] = {}
    for key, value in pairs(words, "--option", "qat-engine.devices=2"):
        engine, _, name = key.rpartition(".")
        if not engine:
            raise InputError(f"--option: {key[:80]!r} names no engine. Write ENGINE.{key[:80]}=….")
        options.setdefault(engine, {}).setdefault(name, []).append(value)
    return options


def _refuse_changes(old: Run, source: str | None, flags: dict[str, Any]) -> None:
    """`--resume` may repeat the first command's settings, but not change them."""
    if not source and not flags:
        return
    stored = Setup.stored(old.info).study.model_copy(update={"seed": old.info.seed})
    asked: Study = load_study(
        source, **({} if source else {"algorithms": stored.algorithms}) | flags
    )
    for key in sorted(asked.model_fields_set):
        then, now = getattr(stored, key), getattr(asked, key)
        if key == "stacks" and "default" not in now:
            then = [manifest.digest[:12] for manifest in old.info.stacks.values()]
            now = [open_stack(name).manifest.digest[:12] for name in now]
        if then != now and (key, now) != ("runtime", old.info.runtime):
            raise InputError(
                f"--resume: {old.path} has {key.removesuffix('_s')} = {then}, not {now}. "
                "Resume it with --out alone, or start a new run."
            )


def confirmed(setup: Setup, yes: bool) -> bool:
    target = setup.user_address
    if not target or yes or not sys.stdin.isatty():
        return yes
    return typer.confirm(f"This loads {target} as hard as it can. Is it yours to load?", err=True)


def show(finished: Run) -> None:
    summary, console = summarise(finished), results_console()
    console.print(results_table(summary))
    console.print(f"Report: {finished.path / 'report.html'}", soft_wrap=True)
    statuses = {cell.status for cell in summary.cells}
    flawed = any("failed-trials" in cell.notes or cell.trials_missing for cell in summary.cells)
    if flawed or statuses & {"failed", "fallback", "pending"} or not statuses & set(MEASURED):
        raise typer.Exit(1)
