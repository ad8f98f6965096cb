"""A run's trials so far, as the planner sees them: which stand, and which are taken again."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median

from tlslab.analysis.cells import CellTrials, group_trials
from tlslab.model.causes import Cause
from tlslab.model.cell import Cell
from tlslab.model.run import HostFacts
from tlslab.model.trial import DISTURBED, LOST, MEASURED, RETRIED, Purpose, Trial


class History:
    """A cell may take as many trials again as it has repeats, and at least three."""

    def __init__(
        self, trials: Sequence[Trial], repeats: int, hosts: Mapping[str, HostFacts], resumed_at: int
    ) -> None:
        self.trials, self._hosts = trials, hosts
        self.size = len(trials)
        self.spent_s = sum(trial.elapsed_s for trial in trials)
        #: By cell, also those that do not stand.
        self.every: dict[str, list[Trial]] = defaultdict(list)
        self._standing: dict[tuple[str, Purpose], list[Trial]] = defaultdict(list)
        retaken: Counter[tuple[str, Purpose]] = Counter()
        for index, trial in enumerate(trials):
            key = trial.cell.id, trial.purpose
            self.every[trial.cell.id].append(trial)
            if index < resumed_at and _is_lost(trial):
                continue
            if _tells_nothing(trial) and retaken[key] < max(3, repeats):
                retaken[key] += 1
            else:
                self._standing[key].append(trial)

    @cached_property
    def groups(self) -> dict[str, CellTrials]:
        """As the report will see them, so that a precision is the one that it shows."""
        return {group.cell.id: group for group in group_trials(self.trials, hosts=self._hosts)}

    def of(self, cell: Cell, purpose: Purpose) -> list[Trial]:
        return self._standing.get((cell.id, purpose), [])

    def proven(self, cell: Cell) -> Trial | None:
        return next((trial for trial in self.of(cell, "preflight") if trial.status == "ok"), None)

    def was_lost(self, cell: Cell) -> bool:
        return any(map(_is_lost, self.every[cell.id]))

    def giving_figures(self, cell: Cell) -> list[Trial]:
        measured = [trial for trial in self.of(cell, "measurement") if trial.status in MEASURED]
        return [trial for trial in measured if DISTURBED not in trial.notes] or measured

    def values(self, cell: Cell, metric: str) -> list[float]:
        return [
            value for trial in self.giving_figures(cell) if (value := trial.metrics.get(metric))
        ]

    def rate(self, cell: Cell) -> float | None:
        rates = self.values(cell, "handshakes_per_s")
        return median(rates) if rates else None


def _is_lost(trial: Trial) -> bool:
    return not set(LOST).isdisjoint(trial.notes)


def _tells_nothing(trial: Trial) -> bool:
    if trial.purpose != "calibration":
        return not set(RETRIED).isdisjoint(trial.notes)
    # A search must not take a crash for an answer. Only one for an objective minds a disturbance.
    misled = DISTURBED in trial.notes and trial.cell["rate"] == "highest"
    return _is_lost(trial) or misled or trial.cause in (Cause.SERVER_DIED, Cause.NO_START)
