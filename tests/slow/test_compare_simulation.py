"""How often `compare` is right, on seeded synthetic runs with a small virtual machine's noise.

PYTHONPATH=tests/support python tests/slow/test_compare_simulation.py    prints the rates at length
"""

import functools
import math
import random

import pytest
from synthetic import Noise, synthetic_run

from tlslab.comparing.history import change_points, drift_of, timelines
from tlslab.comparing.samples import sample_run
from tlslab.comparing.sides import compare_runs, compare_within
from tlslab.model.folder import Run
from tlslab.model.trial import Trial

RATE = "handshakes_per_s"
#: Three scenarios on one and two cores.
PLAN = synthetic_run(repeats=0).info
TWO_STACKS = synthetic_run(repeats=0, factors={"stack": ["default", "new"]}).info
ONE_CELL = PLAN.model_copy(update={"cells": PLAN.cells[:1]})
ONE_CELL_TWICE = TWO_STACKS.model_copy(update={"cells": TWO_STACKS.cells[:2]})
VICTIM = PLAN.cells[0].id


def simulate(
    seed, *, repeats=5, drift=0.05, speed=lambda cell: 1.0, info=PLAN, noise=1.0, trial_s=2.0
):
    """Rounds in random order, on a machine whose speed for this run is off by `drift`."""
    machine, chance = Noise(seed, noise), random.Random(f"drift {seed}")
    # Most of the drift moves all cells alike, and two stacks in one run share all of it.
    common = chance.gauss(0, drift * 0.8)
    drifts = {cell.id: math.exp(common + chance.gauss(0, drift * 0.6)) for cell in PLAN.cells}
    levels = {cell.id: speed(cell) * drifts[cell.without("stack").id] for cell in info.cells}
    jitter = random.Random(f"cpu {seed}")
    trials = [
        Trial(cell=cell, round=number, status="ok", elapsed_s=trial_s + 0.7, metrics=metrics)
        for number in range(repeats)
        for cell in chance.sample(info.cells, len(info.cells))
        for rate in [levels[cell.id] / machine.slowdown(trial_s)]
        for metrics in [{RATE: rate, "server_cpu_us": math.exp(jitter.gauss(0, 0.01)) / rate}]
    ]
    named = {"id": f"run-{seed}", "started_at": f"{seed:09}"}
    return Run(None, info.model_copy(update=named), trials)


def alarms(comparisons):
    verdicts = [comparison.verdict for comparison in comparisons]
    return verdicts.count("regression") / len(verdicts)


def separate(count, repeats, speed, **settings):
    for n in range(count):
        old = simulate(2 * n, repeats=repeats, **settings)
        yield compare_runs(old, simulate(2 * n + 1, repeats=repeats, speed=speed, **settings))


def interleaved(count, repeats, speed, info=TWO_STACKS):
    def of_new(cell):
        return speed(cell.without("stack")) if cell["stack"] == "new" else 1.0

    for seed in range(count):
        yield compare_within(simulate(seed, repeats=repeats, speed=of_new, info=info))


def loss(share, *, everywhere):
    return lambda cell: 1 - share if everywhere or cell.id == VICTIM else 1.0


@pytest.mark.parametrize("repeats", [2, 5])
def test_separate_runs_of_one_stack_raise_a_false_alarm_in_at_most_5_percent(repeats):
    assert alarms(separate(100, repeats, loss(0, everywhere=True))) <= 0.05


def test_runs_so_short_that_one_slow_spell_covers_them_raise_no_more_false_alarms():
    assert alarms(separate(200, 5, loss(0, everywhere=True), info=ONE_CELL, trial_s=0.5)) <= 0.05


def test_one_cell_at_the_default_length_raises_a_false_alarm_in_at_most_5_percent():
    assert alarms(separate(300, 5, loss(0, everywhere=True), info=ONE_CELL)) <= 0.05


@pytest.mark.quick
def test_a_general_loss_of_30_percent_between_runs_of_5_trials_is_found_in_90_percent():
    assert alarms(separate(100, 5, loss(0.3, everywhere=True))) >= 0.9


def test_a_loss_of_30_percent_in_one_cell_of_six_is_found_in_90_percent_with_15_trials():
    assert alarms(separate(60, 15, loss(0.3, everywhere=False))) >= 0.9


def test_an_interleaved_study_of_one_stack_raises_a_false_alarm_in_at_most_5_percent():
    assert alarms(interleaved(100, 5, loss(0, everywhere=True))) <= 0.05


def test_an_interleaved_study_finds_a_general_loss_of_10_percent_in_90_percent_with_12_trials():
    assert alarms(interleaved(50, 12, loss(0.1, everywhere=True))) >= 0.9


def test_an_interleaved_study_finds_10_percent_in_one_cell_of_six_in_90_percent_with_60_trials():
    assert alarms(interleaved(30, 60, loss(0.1, everywhere=False))) >= 0.9


def with_history(count, drift, speed, noise=1.0, length=10):
    runs = [simulate(seed, drift=drift, noise=noise) for seed in range(count + length)]
    sampled = [sample_run(run) for run in runs]
    for n in range(count):
        new = simulate(10**6 + n, drift=drift, speed=speed, noise=noise)
        old = runs[n + length - 1]
        yield compare_runs(old, new), compare_runs(old, new, history=sampled[n : n + length])


def test_history_silences_the_false_alarms_of_a_host_that_drifts_more_than_the_default():
    default, informed = zip(*with_history(60, 0.15, loss(0, everywhere=True)), strict=True)
    assert alarms(default) > 0.15
    assert alarms(informed) <= 0.05


def test_history_lets_a_quiet_host_find_a_loss_that_the_default_would_miss():
    comparisons = with_history(30, 0.01, loss(0.1, everywhere=False), noise=0.1)
    default, informed = zip(*comparisons, strict=True)
    assert alarms(default) <= 0.1
    assert alarms(informed) >= 0.9


def marks(first_seed, speeds):
    runs = [simulate(first_seed + n, speed=speed) for n, speed in enumerate(speeds)]
    lines = timelines(list(map(sample_run, runs)), PLAN.hosts["local"].fingerprint, RATE)
    drift = drift_of(lines.values(), RATE, between_changes=True)
    return {
        (key, point.index)
        for (key, _), line in lines.items()
        for point in change_points(line, drift, len(lines))
    }


def test_a_steady_history_is_marked_in_at_most_5_percent_of_hosts():
    steady = [loss(0, everywhere=True)] * 12
    assert sum(bool(marks(100 * n, steady)) for n in range(20)) <= 1


def test_a_lasting_loss_is_marked_at_the_run_where_it_began():
    speeds = [loss(0, everywhere=True)] * 7 + [loss(0.35, everywhere=False)] * 7
    assert sum(marks(100 * n, speeds) == {(VICTIM, 7)} for n in range(10)) >= 9


def _row(name, cells, trials, lost, study):
    cases = [loss(0, everywhere=True), loss(lost, everywhere=True), loss(lost, everywhere=False)]
    none, every, one = (f"{alarms(study(500, trials, case)):.1%}" for case in cases)
    print(f"| {name} | {cells} | {trials} | {none} | {lost:.0%} | {every} | {one} |")


if __name__ == "__main__":
    print(
        "| runs | cells | trials a side | false alarms | loss | found, when in all cells ", end=""
    )
    print("| found, when in one |\n|---|---|---|---|---|---|---|")
    for trials in (5, 15):
        _row("separate", 6, trials, 0.3, separate)
    for trials in (5, 15):
        _row("separate", 1, trials, 0.3, functools.partial(separate, info=ONE_CELL))
    for trials in (12, 60):
        _row("interleaved", 6, trials, 0.1, interleaved)
    _row("separate, quiet", 1, 5, 0.2, functools.partial(separate, info=ONE_CELL, noise=0.2))
    _row("interleaved", 1, 5, 0.2, functools.partial(interleaved, info=ONE_CELL_TWICE))
    _row("interleaved", 1, 12, 0.2, functools.partial(interleaved, info=ONE_CELL_TWICE))
    _row("interleaved", 1, 40, 0.1, functools.partial(interleaved, info=ONE_CELL_TWICE))
