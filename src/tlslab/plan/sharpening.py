"""Measuring on until a run's ratios are narrow: by turns where they are right, else by rounds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from tlslab.analysis.estimates import WATCH_S
from tlslab.analysis.factors import WORKLOAD
from tlslab.analysis.precision import WideRatio, wide_ratios
from tlslab.analysis.ratios.baselines import comparisons, distance_from
from tlslab.analysis.results import grouped
from tlslab.analysis.summary import results_of
from tlslab.analysis.turns import LEAST_STEPS
from tlslab.model.cell import Cell
from tlslab.model.notes import SHARED_CORES
from tlslab.model.run import RunInfo
from tlslab.model.study import MAX_TRIALS, RATIO_BUDGET_A_CELL_S, TIME_BUDGET_S, Study
from tlslab.model.trial import Trial
from tlslab.plan.history import History
from tlslab.plan.setup import Setup

#: More would leave a cell's turns too far apart for a slow spell to hit them alike.
_MOST_CELLS = 12
#: Turns give no rates, so time that they leave goes to whole trials: up to this many rounds, and
#: no longer than it takes to meet the host's slow spells.
_ROUNDS_FOR_A_LEVEL = 5
#: The server idled under these, and would idle through its turns.
_IDLING = ("unknown", "listen-queue")


def least_steps(study: Study) -> int:
    """One step would give no interval."""
    if study.ratio_precision:
        return LEAST_STEPS
    return study.repeats if study.repeats > 1 else 0


def budget_s(study: Study, cells: Sequence[Cell]) -> float:
    """The length at which a run stops narrowing its ratios. `cells` are those that can run."""
    usual_s = min(TIME_BUDGET_S, RATIO_BUDGET_A_CELL_S * len(cells))
    return study.time_budget_s or study.precision_budget_s or usual_s


def turn_sets(setup: Setup, cells: Sequence[Cell], history: History) -> list[list[Cell]]:
    """The cells that take turns together. Before any trial, those that may."""
    able = [cell for cell in cells if _can_take_turns(setup, cell, history)]
    shared = {c.id for c in able if any(SHARED_CORES in t.notes for t in history.every[c.id])}
    able = [cell for cell in able if cell.id not in shared] or able
    today = setup.study.today(cells, setup.scenarios.values())
    able.sort(key=lambda cell: distance_from(today, cell))
    alike = ("host", "cores", "threads_per_core", *WORKLOAD)
    sets = grouped(able, lambda cell: tuple(cell[name] for name in alike))
    return [part for same in sets.values() for part in _split(same) if len(part) > 1]


def next_turns(setup: Setup, cells: Sequence[Cell], history: History) -> list[Cell]:
    """Of a set that has not had its least steps."""
    least = least_steps(setup.study)
    return next(
        (same for same in turn_sets(setup, cells, history) if steps_of(same, history) < least), []
    )


def steps_of(cells: Sequence[Cell], history: History) -> int:
    return min(len(history.of(cell, "turns")) for cell in cells)


def next_narrowing(
    setup: Setup, cells: Sequence[Cell], history: History, info: RunInfo
) -> tuple[list[Cell], list[Cell]]:
    """The cells for one more step of turns, and those that want a further whole trial."""
    study, proven = setup.study, [cell for cell in cells if history.proven(cell)]
    if (
        not study.ratio_precision
        or history.spent_s >= budget_s(study, proven)
        or history.size >= MAX_TRIALS
    ):
        return [], []
    wide = [ratio for ratio in _wide(history.trials, info, study) if ratio.in_turns]
    for same in turn_sets(setup, cells, history):
        # The widest ratio of any set comes first.
        if wide and all(cell in same for cell in wide[0].cells):
            own = {c.id for r in wide if all(c in same for c in r.cells) for c in r.cells}
            return [cell for cell in same if cell.id in own], []
    rounds = _rounds_wanted(history, info, study)
    watching = math.ceil(WATCH_S / (study.duration_s * max(1, len(proven))))
    rounds |= Counter({cell.id: min(_ROUNDS_FOR_A_LEVEL, watching) for cell in proven})
    return [], [c for c in cells if len(history.of(c, "measurement")) < rounds[c.id]]


def _rounds_wanted(history: History, info: RunInfo, study: Study) -> Counter[str]:
    """Fixed by the first rounds alone, so that no lucky interval can end them early (Stein, Ann.
    Math. Stat. 16, 1945)."""
    later = {
        trial.number
        for cell in info.cells
        for trial in history.of(cell, "measurement")[study.repeats :]
    }
    first = [trial for trial in history.trials if trial.number not in later]
    wanted: Counter[str] = Counter()
    for ratio in _wide(first, info, study):
        if not ratio.in_turns:
            rounds = math.ceil(study.repeats * (ratio.half_width / study.ratio_precision) ** 2)
            wanted |= Counter({cell.id: rounds for cell in ratio.cells})
    return wanted


def _wide(trials: Sequence[Trial], info: RunInfo, study: Study) -> list[WideRatio]:
    results = results_of(trials, info)
    today = study.today(info.cells, info.scenarios.values())
    return wide_ratios(comparisons(results, today), results, study.ratio_precision)


def _can_take_turns(setup: Setup, cell: Cell, history: History) -> bool:
    if not (setup.study.turns and cell.declared.is_loaded and cell["rate"] == "peak"):
        return False
    engine = setup.engine(cell)
    if (
        setup.study.target
        or engine.asynchronous
        or setup.link(cell)
        or not setup.generator(cell).definition.lists_features
    ):
        return False
    turns, whole = history.of(cell, "turns"), history.giving_figures(cell)
    # A cell that turns do not suit says so at once, and one that fails in them gets two tries.
    refused = [trial for trial in turns if trial.status != "ok"]
    if len(refused) > 1 or any(trial.status == "unsupported" for trial in refused):
        return False
    if history.of(cell, "measurement") or (
        history.of(cell, "preflight") and not history.proven(cell)
    ):
        return any(
            trial.limited_by not in _IDLING and trial.load and not trial.load.window_s
            for trial in whole
        )
    return True


def _split(cells: Sequence[Cell]) -> Iterator[list[Cell]]:
    """An old side stays with its new one, and every part has the first cell as its baseline."""
    first, *others = grouped(
        cells, lambda cell: cell.without("stack", "template", "program").id
    ).values()
    part = list(first)
    for twins in others:
        if len(part) + len(twins) > _MOST_CELLS and len(part) > len(first):
            yield part
            part = list(first)
        part += twins
    yield part
