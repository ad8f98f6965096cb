"""The planner: a pure function from the study and the trials so far to the next trial.

Resuming, searching for a load and stopping at a precision are all this one mechanism. A run has
three phases, each of which needs the results of those before it: the cells that stand alone,
those at a rate relative to a peak, and further core counts around a knee.
Then it sharpens its ratios.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tlslab.analysis import knee_of
from tlslab.model.causes import Cause
from tlslab.model.cell import Cell
from tlslab.model.refusal import Refusal
from tlslab.model.run import HostFacts, RunInfo
from tlslab.model.study import MAX_CONNECTIONS, MAX_TRIALS, TIME_BUDGET_S
from tlslab.model.trial import LOWER_BOUND, Load, Purpose, Trial
from tlslab.plan.history import History
from tlslab.plan.search import Search, search_concurrency, search_highest_rate, search_peak_rate
from tlslab.plan.setup import Setup
from tlslab.plan.sharpening import least_steps, next_narrowing, next_turns, steps_of, turn_sets
from tlslab.plan.window_length import lengthened

_CONNECTIONS_PER_THREAD = 32
_MOST_CONNECTIONS_PER_THREAD = 2048


@dataclass(frozen=True)
class StepCell:
    cell: Cell
    load: Load | None = None
    preflight: Trial | None = None
    #: Set when the cell cannot be measured, for want of another's result.
    blocked: Refusal | None = None
    #: Its load was searched for below a peak that is only a lower bound.
    from_bound: bool = False


@dataclass(frozen=True)
class Step:
    """Its cells' servers are all alive at once, and each cell gets a trial of its own."""

    cells: Sequence[StepCell]
    purpose: Purpose
    round: int = 0


@dataclass
class Planner:
    setup: Setup
    cells: Sequence[Cell]
    seed: int
    hosts: Mapping[str, HostFacts] = field(default_factory=dict)
    #: How many trials there were when the run was resumed. What those lost is measured again.
    resumed_at: int = 0
    #: Fitting is slow, and is done once: the trials that it rests on no longer change.
    _around_knees: list[Cell] | None = field(default=None, repr=False)

    def next_step(self, trials: Sequence[Trial]) -> Step | None:
        history = self._history(trials)
        first_round, later = 0, {trial.cell.id for trial in trials}
        for phase in self._phases(history):
            later -= {cell.id for cell in phase}
            # Once a later phase rests on this one's results, they must not change.
            if (not later or any(map(history.was_lost, phase))) and (
                step := self._prepare(phase, history)
                or self._repeat(
                    [c for c in phase if self._wants_more(c, history)], history, first_round
                )
            ):
                return step
            rounds = [t.round for cell in phase for t in history.of(cell, "measurement")]
            first_round = max(rounds, default=first_round - 1) + 1
        return self._sharpen(history)

    def steps_left(self, trials: Sequence[Trial]) -> Iterator[tuple[Cell, Purpose]]:
        """Those that are certain to come. Searches and a precision may add more."""
        history, study = self._history(trials), self.setup.study
        for cell in [*self.cells, *(self._around_knees or ())]:
            if not history.of(cell, "preflight"):
                yield cell, "preflight"
            elif not history.proven(cell):
                continue
            if (
                not study.connections
                and cell.declared.is_loaded
                and cell["rate"] == "peak"
                and not history.of(cell, "calibration")
            ):
                yield cell, "calibration"
            for _ in range(len(history.of(cell, "measurement")), study.repeats):
                yield cell, "measurement"
        for same in turn_sets(self.setup, self.cells, history):
            for _ in range(steps_of(same, history), least_steps(study)):
                yield from ((cell, "turns") for cell in same)

    def _history(self, trials: Sequence[Trial]) -> History:
        return History(trials, self.setup.study.repeats, self.hosts, self.resumed_at)

    def _phases(self, history: History) -> Iterator[list[Cell]]:
        yield [cell for cell in self.cells if not _is_relative(cell)]
        yield [cell for cell in self.cells if _is_relative(cell)]
        if self._around_knees is None:
            self._around_knees = list(self._knee_cells(history))
        yield self._around_knees

    def _prepare(self, phase: Sequence[Cell], history: History) -> Step | None:
        for cell in phase:
            if not history.of(cell, "preflight"):
                peak = cell.changed(rate="peak")
                if _is_relative(cell) and not history.rate(peak):
                    seen = history.of(peak, "preflight")[-1].status
                    status = "failed" if seen == "ok" else seen
                    why = "its rate is relative to a peak that was not measured. See that cell."
                    cause = Cause.HOST_FAULT if history.was_lost(peak) else Cause.NO_PEAK
                    return Step([StepCell(cell, blocked=Refusal(status, why, cause))], "preflight")
                return Step([StepCell(cell)], "preflight")
        for cell in phase:
            if (proof := history.proven(cell)) and not (found := self._load(cell, history)).settled:
                return Step([StepCell(cell, found.load, proof)], "calibration")
        return None

    def _sharpen(self, history: History) -> Step | None:
        cells = next_turns(self.setup, self.cells, history)
        if not cells:
            info = RunInfo(
                id="",
                started_at="",
                tlslab_version="",
                cells=list(self.cells),
                hosts=dict(self.hosts),
            )
            cells, wanting = next_narrowing(self.setup, self.cells, history, info)
            if not cells:
                return self._repeat(wanting, history, 0)
        planned = [StepCell(c, self._load(c, history).load, history.proven(c)) for c in cells]
        return Step(planned, "turns", steps_of(cells, history))

    def _repeat(self, waiting: Sequence[Cell], history: History, first_round: int) -> Step | None:
        if not waiting:
            return None

        def order(cell: Cell) -> tuple[int, bytes, bytes]:
            done = len(history.of(cell, "measurement"))
            # Cells that are an old and a new run back to back, so noise hits both alike.
            return done, self._lot(done, cell.without("stack", "template")), self._lot(done, cell)

        cell = min(waiting, key=order)
        number = first_round + len(history.of(cell, "measurement"))
        load = self._load(cell, history).load
        if cell.declared.is_loaded:
            load = lengthened(cell, load, history.every[cell.id], self.setup.study)
        peaks = history.giving_figures(cell.changed(rate="peak")) if _is_relative(cell) else []
        # A search that found the objective missed has met a limit of its own.
        bound = any(LOWER_BOUND in trial.notes for trial in peaks) and not any(
            "misses-objective" in trial.notes for trial in history.of(cell, "calibration")
        )
        planned = StepCell(cell, load, history.proven(cell), from_bound=bound)
        return Step([planned], "measurement", number)

    def _lot(self, round_number: int, cell: Cell) -> bytes:
        return hashlib.sha256(f"{self.seed} {round_number} {cell.id}".encode()).digest()

    def _wants_more(self, cell: Cell, history: History) -> bool:
        study, done = self.setup.study, history.of(cell, "measurement")
        if not history.proven(cell):
            return False
        if len(done) < study.repeats:
            return True
        if (
            not study.precision
            or history.spent_s >= (study.time_budget_s or TIME_BUDGET_S)
            or history.size >= MAX_TRIALS
        ):
            return False
        # An open loop's rate is given, so what is left to be precise about is its cost.
        metric = cell.declared.rate if cell["rate"] == "peak" else cell.declared.cpu
        values = history.values(cell, metric)
        if 2 * len(values) <= len(done):
            return False
        found = history.groups[cell.id].estimate(metric)
        # Two trials agree by chance too often to stop on.
        return len(values) < 3 or not found or (found.half_width or 0) > study.precision

    def _load(self, cell: Cell, history: History) -> Search:
        study, tried = self.setup.study, history.of(cell, "calibration")
        threads = int(cell.factors.get("cores", 1)) * int(cell["threads_per_core"])
        if not cell.declared.is_loaded:
            return Search(Load(connections=threads * max(1, int(cell["depth"]))), settled=True)
        batches = self.setup.engine(cell).asynchronous
        start = threads * _CONNECTIONS_PER_THREAD * (2 if batches else 1)
        modes, rate = self.setup.generator(cell).modes, cell["rate"]
        if rate == "peak" and "closed" not in modes:
            return search_peak_rate(tried, 1000.0 * threads, study.connections or start)
        if rate == "peak" and study.connections:
            return Search(Load(connections=study.connections), settled=True)
        if rate == "peak":
            most = threads * _MOST_CONNECTIONS_PER_THREAD
            return search_concurrency(tried, min(start, MAX_CONNECTIONS), most, batches=batches)

        peak = history.rate(cell.changed(rate="peak")) or 0.0
        offered = peak if rate == "highest" else rate
        if isinstance(offered, str):
            offered = peak * float(offered.removesuffix("%")) / 100
        # Room for half a second of arrivals, so that the cap is seldom what a connection waits for.
        # A generator that paces each connection by itself keeps all of them in use.
        room = max(start, math.ceil(offered / 2)) if "closed" in modes else start
        connections = study.connections or min(room, 16_384)
        if rate == "highest":
            return search_highest_rate(tried, peak, connections, study)
        return Search(
            Load(mode="open", connections=connections, offered_per_s=offered), settled=True
        )

    def _knee_cells(self, history: History) -> Iterator[Cell]:
        series: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            at_peak = cell.declared.is_loaded and cell["rate"] == "peak"
            if self.setup.study.knee_points and at_peak and "cores" in cell.factors:
                series[cell.without("cores").id].append(cell)
        for cells in series.values():
            knee = knee_of([t for cell in cells for t in history.of(cell, "measurement")])
            counts = {cell.cores for cell in cells if history.proven(cell)}
            if knee is None:
                continue
            free = set(range(min(counts), max(counts))) - counts
            # Spread over a third of the knee on each side: its nearest neighbours tell little.
            points = self.setup.study.knee_points
            for point in range(points):
                aim = knee * 1.5 ** ((2 * point + 1) / points - 1)
                if free:
                    count = min(sorted(free), key=lambda n: abs(n - aim))
                    free.remove(count)
                    yield cells[0].changed(cores=count)


def _is_relative(cell: Cell) -> bool:
    return isinstance(cell["rate"], str) and cell["rate"] != "peak"
