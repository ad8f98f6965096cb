"""One level for cells that took turns, so that their figures agree with their ratios.

Turns give the ratios, and the whole trials of all those cells together give the level. A cell whose
whole trials contradict its turns keeps their figures and ratios instead.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from tlslab.analysis.estimates import estimate, log_half_width, paired_ratio, widened
from tlslab.model.metrics import RATE, SERVER_CPU
from tlslab.model.summary import Estimate
from tlslab.model.trial import DISTURBED, LOWER_BOUND

if TYPE_CHECKING:
    from tlslab.analysis.cells import CellTrials

#: Turns may differ from whole trials by this much, beyond what the noise of both explains.
_AGREEMENT = 0.02
_ONE = Estimate(value=1, low=1, high=1)

_Member = tuple["CellTrials", Estimate]


def level_by_turns(groups: Iterable[CellTrials]) -> None:
    waiting = [group for group in groups if group.turns and group.used]
    while waiting:
        anchor = max(waiting, key=lambda group: group.turns.steps if group.turns else 0)
        members, others = [(anchor, _ONE)], []
        for group in (group for group in waiting if group is not anchor):
            assert group.turns
            if not (ratio := group.turns.ratio(anchor.turns, SERVER_CPU)):
                others.append(group)
            elif _is_contradicted(ratio, group, anchor, len(waiting)):
                group.turns, group.turns_disagree = None, True
            else:
                members.append((group, ratio))
        waiting = others
        undisturbed = [m for m in members if not _has_note(m[0], DISTURBED)]
        _set_level(SERVER_CPU, members, undisturbed or members)
        # Only where the server's CPU was the limit does the rate follow from its cost.
        full = [(group, ratio.inverse()) for group, ratio in members if _is_cpu_bound(group)]
        _set_level(RATE, full, full)


def _is_contradicted(ratio: Estimate, group: CellTrials, anchor: CellTrials, cells: int) -> bool:
    if _has_note(group, DISTURBED) != _has_note(anchor, DISTURBED):
        return False
    above, below = group.by_round(SERVER_CPU), anchor.by_round(SERVER_CPU)
    rounds = sorted(above.keys() & below.keys())
    # To discard good turns costs more than to miss a small bias, so it takes 99%.
    sides = [above[n] for n in rounds], [below[n] for n in rounds]
    whole = paired_ratio(*sides, group.spread(SERVER_CPU), 5 * cells)
    if not whole or not whole.low:
        return False
    doubt = math.hypot(log_half_width(whole), log_half_width(ratio))
    return abs(math.log(whole.value / ratio.value)) > _AGREEMENT + doubt


def _set_level(metric: str, members: Sequence[_Member], witnesses: Sequence[_Member]) -> None:
    rounds: dict[int, list[float]] = defaultdict(list)
    for group, ratio in witnesses:
        for number, value in group.by_round(metric).items():
            rounds[number].append(math.log(value / ratio.value))
    if len(members) < 2 or not rounds:
        return
    # A slow spell touches several cells of a round, so rounds are the repeats.
    first, spread = witnesses[0][0], witnesses[0][0].spread(metric)
    values = [math.exp(fmean(logs)) for logs in rounds.values()]
    found = estimate(values, spread and spread / math.sqrt(len(witnesses)))
    if level := first.allowing_for_spells(found, metric, len(values)):
        for group, ratio in members:
            group.levels[metric] = widened(level.times(ratio.value), log_half_width(ratio))


def _has_note(group: CellTrials, note: str) -> bool:
    return any(note in trial.notes for trial in group.used)


def _is_cpu_bound(group: CellTrials) -> bool:
    saturated = all(trial.limited_by == "server-cpu" for trial in group.used)
    return saturated and not _has_note(group, LOWER_BOUND)
