"""The one rule for what a cell's figures may be used for.

Sizing, fits, rankings, verdicts and change points all ask it, and none of them reads a status or a
note for itself.
"""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from tlslab.analysis.cells import Group
from tlslab.model.causes import Cause
from tlslab.model.cell import HANDSHAKE
from tlslab.model.trial import DISTURBED, LOWER_BOUND, RETRIED, SATURATED, Trial

#: An engine that did less of its work than this was not what was measured.
LEAST_WORK = 0.5


@dataclass(frozen=True)
class Standing:
    #: It has figures, and they are those of its own engine on real hardware.
    counts: bool
    #: The server can do at least its rate, and nothing shows that it can do no more.
    lower_bound: bool
    #: Other programs took its cores in every trial, so its CPU time and latency are off too.
    disturbed: bool
    #: The server had no cores to itself.
    shared: bool
    #: The timed trials in which the server itself failed. What the host lost is not among them.
    failures: int

    @property
    def capacity(self) -> bool:
        """Its rate is what the server can do: it may be sized and fitted."""
        return self.counts and not (self.lower_bound or self.shared)


def standing_of(group: Group) -> Standing:
    used = group.used
    notes = {note for trial in used for note in trial.notes}
    seeks_most = group.cell["rate"] in ("peak", "highest")
    return Standing(
        counts=bool(used) and "emulated" not in notes and _work_done(group) >= LEAST_WORK,
        lower_bound=seeks_most and 2 * sum(map(_is_bound, used)) > len(used),
        disturbed=DISTURBED in notes,
        shared="shared-cores" in notes,
        failures=sum(map(_is_failure, group.trials)),
    )


def _is_bound(trial: Trial) -> bool:
    if trial.status == "client-limited" or LOWER_BOUND in trial.notes:
        return True
    # Format 1 had no such note, but it named the limit.
    at_peak = trial.cell.kind == HANDSHAKE and trial.cell["rate"] == "peak"
    judged = trial.format == 1 and at_peak and "imported" not in trial.notes
    return judged and trial.limited_by not in SATURATED


def _is_failure(trial: Trial) -> bool:
    """A search may overload a server on purpose, but that must not kill it."""
    timed = trial.purpose == "measurement" or trial.cause == Cause.SERVER_DIED
    return timed and trial.status in ("failed", "fallback") and not set(trial.notes) & set(RETRIED)


def _work_done(group: Group) -> float:
    """The mean share that its engine did of the algorithms that it took on."""
    engine, telling = group.cell.factors.get("engine"), [t for t in group.used if t.performed_by]
    shares: Counter[str] = Counter()
    for trial in telling:
        shares.update({p.algorithm: p.share for p in trial.performed_by if p.engine == engine})
    return fmean(shares.values()) / len(telling) if shares else 1.0
