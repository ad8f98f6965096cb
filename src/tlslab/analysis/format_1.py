"""A trial of format 1, judged again by the evidence that it stored.

That format called a figure `ok` unless a check caught a fault. The stored line is never changed.
"""

from tlslab.model.causes import Cause
from tlslab.model.trial import DISTURBED, LOWER_BOUND, MEASURED, SATURATED, Trial

#: The kernel counts CPU time in ticks, so a full server can seem a little more than full.
_OVER_FULL = 1.15
#: Cores that did less than this in all, for anyone, were not the limit.
_FULL = 0.8
_HEAVY_OTHER_LOAD = 0.25


def judged_again(trial: Trial) -> Trial:
    if trial.format != 1 or trial.purpose != "measurement" or trial.status not in MEASURED:
        return trial
    if "imported" in trial.notes:
        return trial
    trial = trial.model_copy(update={"notes": list(trial.notes)})
    # A target on the generator's own host was counted among the other programs.
    if "cores" in trial.cell.factors and _fraction(trial, "other_load") > _HEAVY_OTHER_LOAD:
        trial.notes.append(DISTURBED)
    if trial.cell.declared.is_loaded:
        _judge_server(trial)
        _mark_batched(trial)
    elif _was_held_back(trial):
        trial.limited_by = "unknown"
        trial.notes.append(LOWER_BOUND)
    return trial


def _judge_server(trial: Trial) -> None:
    busy = trial.metrics.get("server_busy_share")
    if busy is not None and busy > _OVER_FULL:
        trial.status, trial.cause = "failed", Cause.LEFT_CORES
        trial.reason = f"{trial.cause.sentence} It used more CPU time than they hold."
        return
    if _was_held_back(trial):
        trial.limited_by = "unknown"
    saturated = trial.limited_by in SATURATED
    if trial.cell["rate"] == "peak":
        if not saturated:
            trial.notes.append(LOWER_BOUND)
    elif trial.status == "client-limited" and saturated:
        trial.status, trial.cause = "overloaded", Cause.OVERLOADED


def _mark_batched(trial: Trial) -> None:
    """Its tlsload left latency out exactly where it batched its wake-ups."""
    load = trial.load
    if load and trial.cell["generator"] == "tlsload" and not load.latency_covers:
        trial.load = load.model_copy(update={"batched": load.mode == "closed"})


def _was_held_back(trial: Trial) -> bool:
    """It waited for cores that were idle, as under a CPU quota."""
    if trial.limited_by != "server-cpu" or trial.metrics.get("server_busy_share") is None:
        return False
    taken = sum(_fraction(trial, by) for by in ("server_busy", "steal", "softirq", "other_load"))
    return taken < _FULL and "shared-cores" not in trial.notes


def _fraction(trial: Trial, name: str) -> float:
    return trial.metrics.get(f"{name}_share") or 0.0
