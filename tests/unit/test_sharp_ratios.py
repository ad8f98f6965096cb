"""Which cells take turns, when a run stops, and what its report makes of them."""

import math
import random
from collections import Counter

import pytest
from planning import play, timed
from synthetic_trials import printed, run_of, said

from tlslab import load_study, summarise
from tlslab.analysis.turns import LEAST_STEPS
from tlslab.model.command import command_for

PLAIN, HYBRID = "rsa2k", "x25519mlkem768-rsa2k"
BOTH = {"scenarios": [PLAIN, HYBRID]}


def server(noise=0.0, ratio=1.1, seed=0):
    """The hybrid costs `ratio` times the other, and each figure is off by about `noise`."""
    dice = random.Random(seed)

    def measure(step):
        cpu_us = 1000 * (ratio if step.cell.subject == HYBRID else 1)
        cpu_us *= dice.lognormvariate(0, noise)
        rate = step.load.offered_per_s or 1e6 * step.cell.cores / cpu_us
        return {"server_cpu_us": cpu_us, "handshakes_per_s": rate, "latency_us": round(cpu_us)}

    return measure


def steps(trials):
    together = {}
    for trial in (trial for trial in trials if trial.purpose == "turns"):
        together.setdefault(trial.step, []).append(trial.cell)
    return list(together.values())


def report(trials, **study):
    return summarise(run_of(*trials, study={"ratio_precision": 0.02} | study))


def test_a_quiet_host_stops_at_the_least_steps_and_a_noisy_one_when_it_is_narrow():
    quiet = play(server(), in_turns=server(0.002), **BOTH)
    noisy = play(server(), in_turns=server(0.025), time_budget="5m", **BOTH)
    assert len(steps(quiet)) == LEAST_STEPS < len(steps(noisy)) < 60
    assert len(timed(quiet, scenario=PLAIN)) == 5
    for trials in (quiet, noisy):
        summary = report(trials)
        (found,) = summary.comparisons
        assert found.in_turns
        assert found.server_cpu_ratio.half_width <= 0.02
        assert summary.precision is None
        assert "Ratios are from turns." in " ".join(printed(summary).split())


def test_a_long_run_whose_ratios_are_known_takes_no_further_rounds_for_its_rates():
    trials = play(server(), duration="10s", time_budget="10m", **BOTH)
    assert (len(timed(trials, scenario=PLAIN)), len(steps(trials))) == (3, LEAST_STEPS)


def test_a_run_that_spends_its_time_says_what_budget_would_do():
    trials = play(server(), in_turns=server(0.06), **BOTH)
    summary = report(trials)
    assert len(trials) == 52
    assert summary.precision.reached > 0.02
    minutes = math.ceil(summary.precision.total_s / 60)
    assert f"--time-budget {minutes}m" in " ".join(printed(summary).split())
    longer = report(play(server(), in_turns=server(0.06), time_budget=f"{minutes}m", **BOTH))
    assert longer.comparisons[0].server_cpu_ratio.half_width < 0.023


def test_cells_that_cannot_run_buy_no_time():
    def refused(cell):
        return cell.subject == "ecdsa-p256"

    three = [PLAIN, HYBRID, "ecdsa-p256"]
    trials = play(server(), in_turns=server(0.06), scenarios=three, refused=refused)
    assert sum(trial.elapsed_s for trial in trials) == 52


def test_repeats_are_what_is_run():
    trials = play(server(0.1), in_turns=server(0.1), repeats=4, **BOTH)
    assert (len(timed(trials)), len(steps(trials))) == (8, 4)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({}, ""),
        ({"repeats": 3}, " --repeats 3"),
        ({"repeats": 3, "ratio_precision": "2%"}, " --repeats 3 --set ratio_precision=0.02"),
    ],
)
def test_the_command_that_repeats_a_run_stops_as_that_run_did(settings, flags):
    command = command_for(load_study(**BOTH, **settings))
    assert command == f"tlslab run {PLAIN} {HYBRID}{flags}"


def test_a_resumed_run_takes_the_same_turns():
    whole = play(server(), **BOTH)
    assert all(play(server(), begun=whole[:cut], **BOTH) == whole for cut in range(0, 22, 2))


def test_only_cells_on_the_same_cores_take_turns():
    together = steps(play(server(), cores="1,2", **BOTH))
    assert Counter(tuple(cell.cores for cell in step) for step in together) == {
        (1, 1): LEAST_STEPS,
        (2, 2): LEAST_STEPS,
    }


@pytest.mark.parametrize(
    "settings", [{"generators": "wrk"}, {"engines": "offload-threads"}, {"turns": False}]
)
def test_whole_trials_remain_where_turns_cannot_be_right(settings):
    trials = play(server(0.001), **BOTH, **settings)
    assert steps(trials) == []
    assert "Ratios are from whole trials." in " ".join(printed(report(trials)).split())


def test_whole_trials_go_on_until_their_ratio_is_narrow():
    trials = play(server(0.03), turns=False, time_budget="10m", **BOTH)
    assert len(timed(trials)) > 20
    assert report(trials).comparisons[0].server_cpu_ratio.half_width < 0.025


def test_a_cell_that_turns_do_not_suit_is_asked_once():
    def polling(step):
        return {"status": "unsupported"} if step.cell.subject == HYBRID else server()(step)

    trials = play(server(), in_turns=polling, **BOTH)
    summary = report(trials)
    assert len(steps(trials)) == 1
    assert [cell.status for cell in summary.cells] == ["ok", "ok"]
    assert not summary.comparisons[0].in_turns


def test_rates_ratios_and_sizing_agree_however_noisy_the_whole_trials():
    summary = report(play(server(0.15), in_turns=server(0.003), **BOTH))
    plain, hybrid = summary.cells
    (found,) = summary.comparisons
    ratio = found.server_cpu_ratio.value
    assert ratio == pytest.approx(1.1, rel=0.01)
    assert found.rate_ratio.value == pytest.approx(1 / ratio)
    assert hybrid.server_cpu_us.value / plain.server_cpu_us.value == pytest.approx(ratio)
    assert plain.handshakes_per_s.value / hybrid.handshakes_per_s.value == pytest.approx(ratio)
    few, many = (sizing.needs[-1] for sizing in summary.sizing)
    assert many.hosts / few.hosts == pytest.approx(ratio, rel=0.03)
    assert few.hosts_low < few.hosts < few.hosts_high


def test_turns_that_whole_trials_contradict_are_set_aside():
    summary = report(play(server(0.003, 1.3), in_turns=server(0.003), **BOTH))
    (found,) = summary.comparisons
    assert not found.in_turns
    assert found.server_cpu_ratio.value == pytest.approx(1.3, rel=0.02)
    assert "turns-disagree" in summary.cells[1].notes


def test_latency_is_compared_between_cells_at_one_rate():
    summary = report(play(server(0.01), rates="300", **BOTH))
    (found,) = summary.comparisons
    assert found.rate_ratio is None
    assert found.added_latency_ms.p50.low < 0.1 < found.added_latency_ms.p50.high < 0.14
    assert "to the median latency of rsa2k" in said(summary, "load", HYBRID)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.01, 0.02, 0.03])
def test_stopping_when_narrow_keeps_the_intervals_true(noise):
    def holds(seed):
        trials = play(server(), in_turns=server(noise, seed=seed), **BOTH)
        ratio = report(trials).comparisons[0].server_cpu_ratio
        return ratio.low <= 1.1 <= ratio.high

    assert sum(map(holds, range(300))) >= 0.93 * 300
