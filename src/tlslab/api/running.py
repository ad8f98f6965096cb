"""Running a study, and going on with one."""

import contextlib
import errno
import shlex
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tlslab.hosts.ssh import HostLostError
from tlslab.measure.runs import Session, new_id, new_run, repeated_run, resumed_run
from tlslab.model.archives import check_name, refuse_existing
from tlslab.model.command import command_for
from tlslab.model.errors import HostFaultError, InputError, TlslabError
from tlslab.model.folder import Run, read_run
from tlslab.model.names import fold
from tlslab.model.packs import write_pack
from tlslab.model.progress import Progress
from tlslab.model.study import Study, load_study
from tlslab.plan.setup import Setup
from tlslab.report import write_reports
from tlslab.report.writing import refuse_lost_trials
from tlslab.stack import open_stack

#: Where runs go unless told otherwise. `latest` in it links to the newest.
RUNS = Path("runs")
_BUDGET = "time_budget_s"


def run_study(
    study: Study,
    out: Path | str | None = None,
    *,
    progress: Progress | None = None,
    mirror: str | None = None,
    target_is_mine: bool = False,
    pack: Path | str | None = None,
) -> Run:
    """Builds what is missing, measures the study and writes its run folder and report.

    A study with a `target`, or with a service of yours as back end, runs only with
    `target_is_mine`: that server is yours to load. With `pack`, the run also goes into that
    .tar.gz, however it ends.
    """
    setup = Setup.of(study)
    check_consent(setup.user_address, target_is_mine)
    progress = progress or Progress()
    opening = new_run(setup, _folder(out), command_for(study), progress, mirror)
    return _complete(opening, progress, _pack(pack), is_latest=out is None)


def resume_run(
    path: Path | str,
    *,
    progress: Progress | None = None,
    mirror: str | None = None,
    target_is_mine: bool = False,
    pack: Path | str | None = None,
    time_budget_s: float | None = None,
) -> Run:
    """Measures what an interrupted run has left. Refuses another stack or host.

    `time_budget_s` replaces the run's own, and counts the time that it has had.
    """
    run = read_run(path, evidence=False)
    refuse_lost_trials(run)
    folder = run.path.resolve() if run.path.is_symlink() else run.path  # `latest` may move on
    check_consent(Setup.stored(run.info).user_address, target_is_mine)
    progress = progress or Progress()
    opening = resumed_run(folder, progress, mirror, time_budget_s)
    return _complete(opening, progress, _pack(pack, run), is_latest=False)


def rerun(
    path: Path | str,
    out: Path | str | None = None,
    *,
    runtime: str | None = None,
    progress: Progress | None = None,
    mirror: str | None = None,
    target_is_mine: bool = False,
    pack: Path | str | None = None,
) -> Run:
    """Measures a run's study again, on the very same stack, into a new folder."""
    old = read_run(path, evidence=False).info
    check_consent(Setup.stored(old).user_address, target_is_mine)
    progress = progress or Progress()
    opening = repeated_run(old, _folder(out), runtime, progress, mirror)
    return _complete(opening, progress, _pack(pack), is_latest=out is None)


def budget_in(flags: Mapping[str, Any]) -> float | None:
    """Only a flag changes the budget of a resumed run, never its study's file."""
    given = {key: flags[key] for key in flags if fold(key) in ("timebudget", "timebudgets")}
    return load_study(**given, duration_s=0.1).time_budget_s


def refuse_changes(old: Run, asked: Study) -> None:
    """`--resume` may repeat the first command's settings, and change only its time budget."""
    stored = Setup.stored(old.info).study.model_copy(update={"seed": old.info.seed})
    for key in sorted(asked.model_fields_set - {_BUDGET}):
        then, now = getattr(stored, key), getattr(asked, key)
        if key == "stacks" and "default" not in now:
            then = [manifest.digest[:12] for manifest in old.info.stacks.values()]
            now = [open_stack(name).manifest.digest[:12] for name in now]
        if then != now and (key, now) != ("runtime", old.info.runtime):
            raise InputError(
                f"--resume: {old.path} has {key.removesuffix('_s')} = {then}, not {now}. "
                "Resume it with --out alone, or start a new run."
            )


def _complete(
    opening: contextlib.AbstractContextManager[Session],
    progress: Progress,
    pack: Path | None,
    *,
    is_latest: bool,
) -> Run:
    with opening as session:
        path = session.writer.path
        if is_latest:
            _link_latest(path, progress)
        with _packed(path, pack, progress), _resumable(path, progress):
            session.complete(lambda: _report_so_far(path))
            run = read_run(path)
            write_reports(run)
    return run


def _pack(name: Path | str | None, resumed: Run | None = None) -> Path | None:
    """It may replace nothing but an earlier state of the same run."""
    if name is None:
        return None
    check_name("--pack", file := Path(name))
    with contextlib.suppress(InputError):
        if resumed and file.is_file():
            packed = read_run(file, evidence=False)
            if packed.info.id == resumed.info.id and len(packed.trials) <= len(resumed.trials):
                return file
    refuse_existing(file)
    return file


@contextlib.contextmanager
def _packed(path: Path, file: Path | None, progress: Progress) -> Iterator[None]:
    is_earlier_state = bool(file and file.exists())
    try:
        yield
    finally:
        if file:
            try:
                write_pack(path, file, replace=is_earlier_state)
            except TlslabError as error:
                raise TlslabError(f"{error} The run is kept in {path}.") from None
            progress.say(f"Packed into {file}.")


def _report_so_far(path: Path) -> None:
    # Its failure must neither end a run nor hide what ended one. The last report tells of it.
    with contextlib.suppress(Exception):
        write_reports(read_run(path, evidence=False))


def _link_latest(path: Path, progress: Progress) -> None:
    latest = RUNS / "latest"
    try:
        if latest.is_symlink():
            latest.unlink()
        latest.symlink_to(path.name)
    except OSError as error:
        why = "it is no link. Move it away" if error.errno == errno.EEXIST else error.strerror
        progress.say(f"This run is {path}. {latest} does not lead to it: {why}.")


@contextlib.contextmanager
def _resumable(path: Path, progress: Progress) -> Iterator[None]:
    """However a run ends, it leaves a report of what was measured, and says how to go on."""
    command = shlex.join(["tlslab", "run", "--resume", "--out", str(path)])
    advice = f"Finished trials are kept; go on with `{command}`."
    try:
        yield
    except BaseException as error:
        _report_so_far(path)
        progress.finish()
        if isinstance(error, HostLostError | HostFaultError):
            raise TlslabError(f"{error} {advice}") from None
        if isinstance(error, OSError):
            remedy = "Free some space. " if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            place = error.filename or path
            raise TlslabError(f"{place}: {error.strerror or error}. {remedy}{advice}") from None
        if isinstance(error, KeyboardInterrupt):
            progress.say(f"{error.args[0] if error.args else 'Interrupted.'} {advice}")
        elif not isinstance(error, TlslabError):
            progress.say(advice)
        raise


def _folder(out: Path | str | None) -> Path:
    return RUNS / new_id(datetime.now(UTC)) if out is None else Path(out)


def check_consent(target: str | None, target_is_mine: bool) -> None:
    if target and not target_is_mine:
        raise InputError(
            f"this would load {target} as hard as it can. If that server is yours to load, "
            "confirm with --yes (from Python, target_is_mine=True)."
        )
