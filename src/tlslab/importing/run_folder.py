"""A run folder from a CSV: the whole of it, reports included, or nothing."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp

from tlslab.importing.numbers import Decimal
from tlslab.importing.table import read_table
from tlslab.importing.trials import read_trials
from tlslab.model.catalogue import Catalogue
from tlslab.model.errors import InputError, TlslabError
from tlslab.model.files import write_atomically
from tlslab.model.folder import Run
from tlslab.model.run import HostFacts, RunInfo


@dataclass(frozen=True)
class Imported:
    run: Run
    #: What was assumed or left out, as sentences.
    notices: list[str]


def import_csv(
    file: Path, out: Path, *, decimal: Decimal | None = None, title: str | None = None
) -> Imported:
    table = read_table(file)
    scenarios = Catalogue().scenarios.values()
    trials, caveats = read_trials(table, scenarios, decimal)
    cells = list({trial.cell.id: trial.cell for trial in trials}.values())
    used = {cell["scenario"] for cell in cells}
    digest = hashlib.sha256("".join(trial.model_dump_json() for trial in trials).encode())
    info = RunInfo(
        id=f"imported-{digest.hexdigest()[:12]}",
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        tlslab_version=version("tlslab"),
        title=title and title.encode(errors="replace").decode(),
        origin="imported",
        cells=cells,
        scenarios={scenario.name: scenario for scenario in scenarios if scenario.name in used},
        hosts={cell.text("host"): HostFacts() for cell in cells},
        caveats=caveats,
    )
    for trial in trials:
        trial.run = info.id
    _write(Run(out, info, trials))
    return Imported(Run(out, info, trials), table.notices)


def _write(run: Run) -> None:
    try:
        _refuse_used(run.path)
        from tlslab.report import write_reports  # slow to load, and a refusal does not need it

        with _all_or_nothing(run.path) as folder:
            lines = "".join(trial.model_dump_json() + "\n" for trial in run.trials)
            write_atomically(folder / "trials.jsonl", lines)
            write_atomically(folder / "run.json", run.info.model_dump_json(indent=1) + "\n")
            write_reports(Run(folder, run.info, run.trials))
    except (OSError, TlslabError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise TlslabError(
            f"{run.path}: cannot write it: {cause.strerror}. Nothing was imported. "
            "Mend that and import again, or name another --out."
        ) from None


def _refuse_used(out: Path, ours: Path | None = None) -> None:
    if (out / "run.json").exists():
        raise InputError(
            f"{out} already holds a run, and a run is never overwritten. Name another --out."
        )
    if os.path.lexists(out) and (not out.is_dir() or set(out.iterdir()) - {ours}):
        raise InputError(f"{out} exists and is not an empty folder. Name another --out.")


@contextmanager
def _all_or_nothing(out: Path) -> Iterator[Path]:
    """A hidden folder to write in. Its files appear in `out` only if the block ends well."""
    with ExitStack() as undo:
        for parent in reversed(out.parents):
            if not parent.exists():
                undo.callback(_remove_if_empty, parent)
                parent.mkdir(exist_ok=True)
        # A folder of the user's stays the same folder: it may be a mount, or their shell's.
        existed = out.exists()
        hidden = out if existed else out.parent
        hidden /= Path(mkdtemp(prefix=".import-", dir=hidden)).name
        undo.callback(shutil.rmtree, hidden, ignore_errors=True)
        folder = hidden / "run"
        folder.mkdir()
        yield folder
        _refuse_used(out, hidden)
        if existed:
            for file in sorted(folder.iterdir(), key=lambda file: file.name == "run.json"):
                undo.callback((out / file.name).unlink, missing_ok=True)
                file.rename(out / file.name)
        else:
            folder.rename(out)
        shutil.rmtree(hidden)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
