"""Lines of trials.jsonl that are not the run's own: repeated ones, and those of other runs."""

import contextlib
import shlex
from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from pathlib import Path

from tlslab.model.errors import InputError
from tlslab.model.run import RunInfo
from tlslab.model.trial import RETRIED, Trial


def refuse_strays(file: Path, info: RunInfo, lines: Mapping[int, Trial]) -> None:
    """`lines` are by their number in `file`. Raises InputError."""
    if not (strays := dict(_strays(info, lines))):
        return
    first, fault = next(iter(strays.items()))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(strays), lambda at: at[1] - at[0])]
    script = ";".join(f"{run[0]},{run[-1]}d" if run[1:] else f"{run[0]}d" for run in runs)
    more = f", and {len(strays) - 1} more are not the run's own" if len(strays) > 1 else ""
    command = shlex.join(["sed", "-i.bak", script, str(file)])
    raise InputError(f"{file}: line {first} {fault}{more}. Remove with `{command}`.")


def _strays(info: RunInfo, lines: Mapping[int, Trial]) -> Iterator[tuple[int, str]]:
    planned = {cell.without("cores").id for cell in info.cells}
    seen: dict[Hashable, int] = {}
    for number, trial in lines.items():
        identity = (trial.number, trial.started_at, trial.cell.id, trial.purpose, trial.round)
        if (earlier := seen.setdefault(identity, number)) != number:
            yield number, f"repeats line {earlier}"
        elif trial.run not in (None, info.id):
            yield number, "is a trial of another run"
        elif trial.format == 1 and info.origin == "measured":
            # Format 1 does not name a trial's run, but a run measures each round of a cell once.
            stands = trial.purpose == "measurement" and set(RETRIED).isdisjoint(trial.notes)
            twice = stands and seen.setdefault((trial.cell.id, trial.round), number) != number
            unplanned = planned and trial.cell.without("cores").id not in planned
            if twice or unplanned or info.format > 1 or _is_older(trial, info):
                yield number, "is a trial of another run"


def _is_older(trial: Trial, info: RunInfo) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        began, taken = map(datetime.fromisoformat, (info.started_at, trial.started_at or ""))
        return (began - taken).total_seconds() > 2  # a clock may be set back a little
    return False
