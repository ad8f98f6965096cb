"""Small versions of the simulations that bench/report.py runs at length."""

import pytest
from simulations import coverage, crossovers, recovery


@pytest.mark.parametrize(("repeats", "duration_s"), [(3, 0.5), (5, 2.0)])
def test_intervals_cover_the_truth_on_a_machine_with_spells(repeats, duration_s):
    found = coverage(60, repeats=repeats, duration_s=duration_s)
    assert found.rates >= 0.93
    assert found.ratios >= 0.93


@pytest.mark.quick
def test_intervals_cover_the_truth_when_one_cell_has_the_run_to_itself():
    assert coverage(150, scenarios=["rsa2k"], cores=[1]).rates >= 0.93


@pytest.mark.parametrize("engine", ["liboqs", "qat-engine"])
def test_the_fit_recovers_a_known_peak_and_a_known_knee(engine):
    found = recovery(25, engine, repeats=7)
    assert found.right_model >= 0.9
    assert found.covered >= 0.88
    assert found.median_error <= 0.07


def test_the_intervals_of_a_known_delay_and_its_crossover_hold_the_truth():
    found = crossovers(50)
    assert min(found.fixed_cost, found.per_byte, found.size) >= 0.9
    assert found.median_error < 0.2
    assert found.false_wins <= 0.05
