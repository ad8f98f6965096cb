"""Which night is the baseline, and which exit status a night gets."""

import runpy

import pytest
from product import CHECKOUT
from synthetic import synthetic_run, write_run

NIGHTLY = runpy.run_path(str(CHECKOUT / "ci/nightly.py"))


@pytest.mark.parametrize(
    ("statuses", "status"),
    [([0, 0], 0), ([0, 3], 3), ([1, 3], 1), ([3, 2], 1), ([0, -9], 1), ([1, 70], 70)],
)
def test_a_fault_outranks_a_regression_and_a_regression_a_doubt(statuses, status):
    assert NIGHTLY["worst"](statuses) == status


@pytest.mark.parametrize("spoiled", [{"notes": ["disturbed"]}, {"status": "unavailable"}])
def test_the_baseline_is_the_median_of_the_nights_that_can_judge_every_cell(tmp_path, spoiled):
    for seed, pace in enumerate([1.0, 2.0, 3.0, 0.2, 0.3]):
        night = synthetic_run(tmp_path / f"runs/{seed}", seed=seed, speed=lambda _, p=pace: p)
        if pace < 1:
            night.trials[:] = [
                trial.model_copy(update=spoiled) if trial.cell.cores == 2 else trial
                for trial in night.trials
            ]
        write_run(night)
    assert NIGHTLY["choose_baseline"](synthetic_run(seed=9), tmp_path).info.id == "synthetic-1"
