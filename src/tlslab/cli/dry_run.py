"""`run --dry-run`: the cells, the time and the cost, with nothing built or started."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.table import Table

from tlslab.analysis.results import grouped
from tlslab.cli.console import duration_text, results_console
from tlslab.infra.unrented import UnrentedLab, holds_variables, unrented_lab
from tlslab.measure.configs import config_records, sentences
from tlslab.measure.kinds import allocation, refusal
from tlslab.measure.own_certificates import checked_certificates
from tlslab.measure.resources.placements import Placements, open_placements
from tlslab.measure.resources.unreached import described_by, unreached
from tlslab.measure.stacks import named_stacks
from tlslab.measure.time_left import expected_seconds, first_trials_seconds
from tlslab.model.algorithms import caveat_of
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError
from tlslab.model.folder import Run
from tlslab.model.lab import load_lab
from tlslab.model.quantities import ALL_CORES
from tlslab.model.study import TIME_BUDGET_S, Study
from tlslab.model.trial import Trial
from tlslab.plan.matrix import sweep
from tlslab.plan.planner import Planner
from tlslab.plan.setup import Setup
from tlslab.plan.sharpening import budget_s

_UNREACHED = "No host was reached, so every device is taken to be there."


def logs_in(setup: Setup) -> bool:
    """Whether a plan needs to look at a lab's hosts."""
    lab = setup.study.lab
    return bool(lab and not holds_variables(lab) and not described_by(load_lab(lab), None))


def show_plan(setup: Setup, begun: Run | None = None, /, **variables: str) -> None:
    """`variables` are Terraform's, for a lab that is not yet rented."""
    study, say = setup.study, results_console().print
    if not begun:
        named_stacks(setup)
    for sentence in checked_certificates(setup):
        say(sentence, soft_wrap=True)
    if study.lab and holds_variables(study.lab):
        lab = unrented_lab(study.lab, variables)
        price = study.price_per_hour or lab.hourly_price
        hosts = unreached(lab.server_cores(_most_cores(study)), lab.loads, price)
        most_s = _show(_unchecked(setup), hosts, begun)
        for sentence in (_UNREACHED, *_renting(lab, price, most_s)):
            say(sentence, soft_wrap=True)
    elif variables:
        raise InputError("--var describes a lab that is not yet rented. Leave it out, or --lab.")
    elif study.lab and (described := described_by(load_lab(study.lab), study.price_per_hour)):
        _show(_unchecked(setup), described, begun)
        say(_UNREACHED)
    else:
        with open_placements(setup) as placements:
            _show(setup, placements, begun)
    for name, caveat in _caveats(setup):
        if caveat:
            say(f"{name}: {caveat}")


def _unchecked(setup: Setup) -> Setup:
    """Forced, an engine's probe is not asked about the host."""
    return replace(setup, study=setup.study.model_copy(update={"force": True}))


def _most_cores(study: Study) -> int | None:
    return None if not study.cores or ALL_CORES in study.cores else max(map(int, study.cores))


def _show(setup: Setup, placements: Placements, begun: Run | None) -> float:
    """Gives the longest that it may take."""
    study, console = setup.study, results_console()
    cells = begun.info.cells if begun else setup.cells(placements.core_counts)
    refusals = {cell.id: refusal(setup, cell, placements) for cell in cells}

    def row_of(cell: Cell) -> tuple[str, str, str]:
        if refused := refusals[cell.id]:
            plan = f"{refused.status}: {refused.reason}"
        elif allocation(setup, cell, placements).shared:
            plan = f"{study.repeats} trials (shared-cores)"
        else:
            plan = f"{study.repeats} trials"
        return cell.subject, " ".join([cell.text("engine"), *cell.qualifiers]), plan

    first = "subject" if study.algorithms else "scenario"
    table = Table(first, "engine", "cores", "plan", box=None, pad_edge=False)
    for (subject, engine, plan), same in grouped(cells, row_of).items():
        counts = dict.fromkeys(str(cell.factors.get("cores", "")) for cell in same)
        table.add_row(subject, engine, ", ".join(counts), plan)
    console.print(table)

    runnable = [cell for cell in cells if not refusals[cell.id]]
    done = begun.trials if begun else []
    planner = Planner(setup, runnable, 0, resumed_at=len(done))
    whole_s = expected_seconds(setup, planner.steps_left(done))
    left_s = _budget_left_s(study, done)
    seconds = most_s = min(whole_s, left_s)
    outlook = f"{len(runnable)} of {len(cells)} cells can run here: about {duration_text(seconds)}"
    if price := placements.price_per_hour:
        outlook += f", costing {seconds / 3600 * price:.2f}"
    for purpose, longest_s in _extensions(setup, planner):
        if (longest_s := min(longest_s, left_s)) > 1.01 * seconds:
            most_s = longest_s
            outlook += f", or up to {duration_text(most_s)} {purpose}"
            break
    console.print(f"{outlook}, once the stack is built.")
    if whole_s > left_s:
        console.print(f"The time budget ends it: all trials would take {duration_text(whole_s)}.")
    if not begun:
        for sentence in _milestones(setup, planner, left_s):
            console.print(sentence, soft_wrap=True)
    for sentence in sentences(setup, config_records(setup, cells)):
        console.print(sentence, soft_wrap=True)
    return most_s


def _budget_left_s(study: Study, done: Sequence[Trial]) -> float:
    return max(0.0, (study.time_budget_s or math.inf) - sum(trial.elapsed_s for trial in done))


def _extensions(setup: Setup, planner: Planner) -> Iterator[tuple[str, float]]:
    """What may make a run longer than its certain steps, and how long."""
    study = setup.study
    if study.precision:
        yield "for the precision", study.time_budget_s or study.precision_budget_s or TIME_BUDGET_S
    if study.ratio_precision and len(planner.cells) > 1:
        yield "to narrow its ratios", budget_s(study, planner.cells)
    curves = [batch.cells for batch in planner.phases[0] if batch.is_coarse_curve]
    like_bends = [curve[0] for curve in curves if curve[0].declared.is_loaded] * study.knee_points
    if like_bends:
        more = Planner(setup, [*planner.cells, *like_bends], 0).steps_left([])
        yield "if every curve bends", expected_seconds(setup, more)


def _milestones(setup: Setup, planner: Planner, budget_s: float) -> Iterator[str]:
    so_far_s, curves_s = 0.0, []
    for batch in planner.phases[0]:
        so_far_s += first_trials_seconds(setup, batch.cells)
        if batch.is_coarse_curve:
            curves_s.append(so_far_s)
    if curves_s:
        first, last = duration_text(curves_s[0]), duration_text(curves_s[-1])
        others = f", and all {len(curves_s)} after {last}" if len(curves_s) > 1 else ""
        yield f"The first coarse curve comes after {first}{others}."
    if so_far_s > budget_s:
        yield (
            "Some cells will not be measured at all. One trial of each needs "
            f"--time-budget {math.ceil(so_far_s / 60)}m."
        )


def _renting(lab: UnrentedLab, price: float | None, study_s: float) -> Iterator[str]:
    hosts = ", ".join(f"{len(same)} × {name}" for name, same in grouped(lab.types, str).items())
    most = f", at a cost of {price * lab.lifetime_hours:.2f}" if price else ""
    yield (
        f"The lab ({hosts}) is billed from `lab up` to `lab down`, and ends itself after "
        f"{lab.lifetime_hours:g} h{most}."
    )
    if study_s > 3600 * lab.lifetime_hours:
        yield f"That is too soon: give --var lifetime_hours={math.ceil(study_s / 3600) + 1}."
    if not price:
        prices = json.dumps(dict.fromkeys(lab.types, 1.5) | dict(lab.prices), separators=(",", "="))
        yield (
            f"For the cost, give the price per hour of {' and '.join(lab.unpriced)} in place of "
            f"1.5: --var {shlex.quote(f'prices={prices}')}"
        )


def _caveats(setup: Setup) -> list[tuple[str, str | None]]:
    study = setup.study
    swept = [s.varied(stated) for s in setup.scenarios.values() for stated in sweep(study)]
    caveats: list[tuple[str, str | None]] = [
        (scenario.name, scenario.whole_caveat) for scenario in swept
    ]
    caveats += [(algorithm, caveat_of([algorithm])) for algorithm in study.algorithms or ()]
    return list(dict.fromkeys(caveats))
