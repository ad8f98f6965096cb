"""Which of a run's ratios are not yet as narrow as its study asks, and what that would take."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.results import Result
from tlslab.model.cell import Cell
from tlslab.model.summary import Comparison, Precision


@dataclass(frozen=True)
class WideRatio:
    cells: tuple[Cell, Cell]
    in_turns: bool
    half_width: float


def wide_ratios(
    comparisons: Sequence[Comparison], results: Sequence[Result], wanted: float
) -> list[WideRatio]:
    """Of CPU time at a peak, the widest first.

    Ratios across hosts or runs are left out, and those of shared cores while there are others.
    """
    by_id = {result.cell.id: result for result in results}
    near = [
        found
        for found in comparisons
        if found.cell["rate"] == "peak" and found.paired and set(found.across) <= {"stacks"}
    ]
    chosen = [found for found in near if not by_id[found.cell.id].standing.shared] or near
    wide = [
        WideRatio((found.baseline, found.cell), found.in_turns, width)
        for found in chosen
        if found.total_cpu_ratio and (width := found.total_cpu_ratio.half_width or 0) > wanted
    ]
    return sorted(wide, key=lambda ratio: -ratio.half_width)


def shortfall(
    comparisons: Sequence[Comparison], results: Sequence[Result], wanted: float
) -> Precision | None:
    """An interval narrows with the root of the time spent on it."""
    if not wanted or not (wide := wide_ratios(comparisons, results, wanted)):
        return None
    groups = {result.cell.id: result.group for result in results}
    more_s: dict[tuple[str, bool], float] = {}
    for ratio in reversed(wide):
        for cell in ratio.cells:
            trials = groups[cell.id].of("turns" if ratio.in_turns else "measurement")
            spent_s = sum(trial.elapsed_s for trial in trials)
            more_s[cell.id, ratio.in_turns] = spent_s * ((ratio.half_width / wanted) ** 2 - 1)
    more = sum(more_s.values())
    spent = sum(trial.elapsed_s for group in groups.values() for trial in group.trials)
    return Precision(wanted=wanted, reached=wide[0].half_width, more_s=more, total_s=spent + more)
