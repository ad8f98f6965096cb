import json
import math

import pytest
from synthetic import SCENARIOS, synthetic_run
from synthetic_trials import CELL, only_cell, run_of, said, sweep, trial

from tlslab.analysis import estimate, knee_of, paired_ratio, unpaired_ratio
from tlslab.analysis.merge import merge
from tlslab.model.histogram import Histogram
from tlslab.model.run import HostFacts
from tlslab.model.summary import Summary
from tlslab.model.trial import Performed
from tlslab.report import summarise


def test_an_estimate_is_the_geometric_mean_with_students_interval():
    found = estimate([100, 110, 121])
    half = 4.302653 * math.log(1.1) / math.sqrt(3)
    expected = (110, 110 / math.exp(half), 110 * math.exp(half))
    assert (found.value, found.low, found.high) == pytest.approx(expected)


def test_one_value_has_no_interval_and_none_has_no_estimate():
    assert estimate([5.0]).model_dump(exclude_none=True) == {"value": 5.0}
    assert estimate([None, math.nan]) is None


def test_shares_that_touch_zero_are_averaged_and_never_negative():
    found = estimate([0, 0, 0.03])
    assert (found.value, found.low) == (pytest.approx(0.01), 0)


def test_pairing_removes_the_noise_that_both_sides_share():
    slow = [100, 150, 90, 140]
    fast = [111, 164, 100, 153]
    assert paired_ratio(fast, slow).excludes(1)
    assert not unpaired_ratio(fast, slow).excludes(1)


def test_trials_that_agree_by_luck_get_the_spread_of_their_hosts_other_cells():
    lucky = [trial(rate=rate) for rate in (1000, 1001, 999)]
    other = [trial(rate=rate, cell=CELL.changed(cores=2)) for rate in (1500, 2000, 2400)]
    assert only_cell(*lucky).handshakes_per_s.half_width < 0.01
    assert summarise(run_of(*lucky, *other)).cells[0].handshakes_per_s.half_width > 0.1


@pytest.mark.parametrize(
    ("virtual", "elapsed_s", "widened"), [(True, 1, True), (True, 30, False), (False, 1, False)]
)
def test_only_a_short_run_on_a_virtual_machine_is_widened(virtual, elapsed_s, widened):
    trials = [trial(rate=rate, elapsed_s=elapsed_s) for rate in (1000, 1001, 999)]
    summary = summarise(run_of(*trials, hosts={"local": HostFacts(virtual=virtual)}))
    assert (summary.cells[0].handshakes_per_s.half_width > 0.01) == widened
    assert (summary.spell_allowance > 0) == widened


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["ok", "ok", "failed"], "ok"),
        (["ok", "failed"], "failed"),
        (["ok", "client-limited"], "client-limited"),
        (["fallback", "fallback", "ok"], "fallback"),
    ],
)
def test_a_cell_takes_the_status_of_most_trials_and_the_worse_on_a_tie(statuses, expected):
    cell = only_cell(*(trial(status, reason=f"was {status}") for status in statuses))
    assert cell.status == expected
    assert cell.reason.startswith(f"was {expected}")


def test_failed_and_calibration_trials_are_left_out_of_the_figures():
    spoiled = [trial("failed", 5, reason="It died."), trial(rate=7, purpose="calibration")]
    cell = only_cell(trial(), trial(), *spoiled)
    assert cell.handshakes_per_s.value == 1000
    assert (cell.trials, cell.trials_used, cell.notes) == (3, 2, ["failed-trials"])
    assert cell.reason == "Left out as failed: 1 of 3 trials. It died."


def test_trials_that_were_lost_to_the_lab_are_never_the_engines_failure():
    spoiled = [trial("failed", notes=[note]) for note in ("lost-host", "spoiled")]
    cell = only_cell(*spoiled, trial())
    assert (cell.status, cell.notes, cell.trials) == ("ok", [], 3)
    assert only_cell(*spoiled).status == "pending"


def test_a_fallback_has_no_figures_but_says_who_did_the_work():
    did = [Performed(operation="signature", algorithm="RSA-2048", engine="openssl")]
    summary = summarise(run_of(trial("fallback", performed_by=did)))
    (cell,) = summary.cells
    assert (cell.handshakes_per_s, cell.performed_by) == (None, did)
    assert summary.scaling == summary.sizing == []


def test_cells_that_a_run_never_reached_are_pending_even_after_their_preflight():
    cells = [CELL.changed(cores=n) for n in (1, 2, 4)]
    proven = trial(cell=cells[1], purpose="preflight")
    refused = trial("unavailable", cell=cells[2], purpose="preflight", reason="No device.")
    summary = summarise(run_of(proven, refused, cells=cells))
    assert [cell.status for cell in summary.cells] == ["pending", "pending", "unavailable"]
    assert summary.cells[2].reason == "No device."


def test_the_remark_of_a_passed_preflight_is_kept():
    preflight = trial(purpose="preflight", reason="nginx cannot pause.")
    assert only_cell(preflight, trial()).reason == "nginx cannot pause."


def test_some_notes_need_one_trial_and_others_half_of_them():
    once = trial(notes=["partial", "new-note", "unsteady", "memory-growth"])
    trials = [once, trial(notes=["memory-growth"]), trial(), trial()]
    assert only_cell(*trials).notes == ["memory-growth", "new-note", "partial"]
    assert only_cell(trial(rate=500), trial(rate=1000)).notes == ["noisy"]


def test_one_stalled_trial_shows_in_the_merged_tail():
    quick = {"latency_us": Histogram.of([1000] * 480).encode()}
    stalled = {"latency_us": Histogram.of([1_000_000] * 40).encode()}
    latency = only_cell(*(trial(histograms=h) for h in (quick, quick, stalled))).latency_ms
    assert (latency.p50, latency.p99) == pytest.approx((1, 1000), rel=0.002)
    assert (
        only_cell(trial(histograms=quick), trial(histograms={"latency_us": "!"})).latency_ms is None
    )


def test_the_cpu_split_is_the_preflights_shares_of_the_timed_cost():
    shares = {"key_exchange_cpu_share": 0.1, "signature_cpu_share": 0.65}
    timed = trial(metrics={"server_cpu_us": 1200})
    split = only_cell(trial(purpose="preflight", metrics=shares), timed).cpu_split
    figures = list(split.model_dump(exclude_none=True).values())
    assert figures == pytest.approx([120, 780, 300, 4, "trace", "trace"])
    assert only_cell(timed).cpu_split is None


def test_summary_json_has_the_promised_names_and_reads_back():
    summary = summarise(synthetic_run(factors={"option.devices": [2]}, histograms=True))
    data = json.loads(summary.model_dump_json())
    leading = {
        "scenario": "rsa2k",
        "engine": "openssl",
        "server": "haproxy",
        "generator": "tlsload",
    }
    assert data["format"] == 1
    assert data["cells"][0].items() >= (leading | {"cores": 1, "option.devices": 2}).items()
    assert data["cells"][0].keys() >= {
        *("status", "reason", "notes", "trials", "limited_by", "handshakes_per_s"),
        *("server_cpu_us", "client_cpu_us", "latency_ms", "negotiated", "performed_by"),
    }
    assert data["scaling"][0].items() >= (leading | {"model": "none", "peak_cores": None}).items()
    assert Summary.model_validate(data).model_dump() == summary.model_dump()


@pytest.mark.parametrize(
    ("rate_at", "model", "peak"),
    [
        (lambda n: 900 * n, "linear", None),
        (lambda n: 900 * n / (1 + 0.05 * (n - 1)), "usl", None),
        (lambda n: 900 * n / (1 + 0.04 * (n - 1) + 0.0024 * n * (n - 1)), "usl", 20),
        (lambda n: min(900 * n, 9900), "ceiling", 11),
    ],
)
def test_the_fit_tells_the_shapes_apart(rate_at, model, peak):
    (fit,) = summarise(run_of(*sweep(rate_at))).scaling
    assert (fit.model, fit.peak_cores) == (model, peak and pytest.approx(peak, rel=0.01))
    assert fit.predict(12) == pytest.approx(rate_at(12), rel=0.01)
    assert knee_of(sweep(rate_at)) == fit.peak_cores


def test_a_peak_beyond_the_sweep_is_called_an_extrapolation():
    trials = sweep(lambda n: 900 * n / (1 + 0.0004 * n * (n - 1)))
    summary = summarise(run_of(*trials))
    assert summary.scaling[0].extrapolated
    assert "by extrapolation, peaks at 50 cores" in said(summary, "scaling")
    assert knee_of(trials) is None


def test_client_limited_and_shared_points_make_no_false_knee():
    spoiled = {16: {"status": "client-limited"}, 32: {"notes": ["shared-cores"]}}
    trials = sweep(lambda n: min(900 * n, 9000), fields=lambda n: spoiled.get(n, {}))
    (fit,) = summarise(run_of(*trials)).scaling
    assert (fit.model, fit.left_out_cores) == ("linear", [16, 32])
    assert knee_of(trials) is None


def test_too_few_points_fit_nothing_and_say_how_many_are_needed():
    summary = summarise(run_of(*sweep(lambda n: 900 * n, cores=(1, 2, 4))))
    assert summary.scaling[0].model == "none"
    assert "needs 4 core counts" in said(summary, "scaling")


@pytest.mark.parametrize("clock_falls", [True, False])
def test_a_falling_clock_is_blamed_only_when_it_fell(clock_falls):
    def slowing(n):
        return 1 / (1 + 0.012 * (n - 1))

    def fields(n):
        return {"metrics": {"clock_mhz": 3500 * (slowing(n) if clock_falls else 1)}}

    summary = summarise(run_of(*sweep(lambda n: 900 * n * slowing(n), fields=fields)))
    assert ("clock speed explains the bend" in said(summary, "scaling")) == clock_falls


def test_the_answers_give_the_cost_the_best_engine_and_what_cannot_be_told():
    run = synthetic_run(scenarios=SCENARIOS, engines=["openssl", "liboqs"], noise=0.3)
    summary = summarise(run)
    assert "With openssl a handshake takes 1.5" in said(summary, "cost", "mlkem768-mldsa65")
    assert "of rsa2k with openssl" in said(summary, "cost", "mlkem768-fndsa512")
    assert said(summary, "engine", "mlkem768-mldsa65").startswith("liboqs is fastest on 1 core")
    hybrid = said(summary, "engine", "x25519mlkem768-rsa2k")
    assert "cannot tell" in hybrid
    assert "liboqs (ML-KEM-768 only)" in hybrid


def test_an_emulated_engine_is_never_ranked():
    gpu = {"rate": 9e4, "cell": CELL.changed(engine="gpu"), "notes": ["emulated"]}
    trials = [t for n in range(3) for t in (trial(round=n), trial(round=n, **gpu))]
    summary = summarise(run_of(*trials))
    assert said(summary, "engine") == "gpu is emulated, and is not ranked."
    assert not any(comparison.rate_ratio for comparison in summary.comparisons)
    assert [sizing.cell["engine"] for sizing in summary.sizing] == ["openssl"]


def test_ratios_are_paired_by_round_whatever_the_order_of_trials():
    speeds, other = (1000, 1500, 800, 1300), CELL.changed(engine="liboqs")
    first = [trial(rate=rate, round=n) for n, rate in enumerate(speeds)]
    second = [trial(rate=rate * 2, cell=other, round=n) for n, rate in enumerate(speeds)]
    (found,) = summarise(run_of(*first, *second[:0:-1])).comparisons
    assert (found.paired, found.rate_ratio.value) == (True, pytest.approx(2))


def test_a_ratio_across_stacks_says_so():
    run = synthetic_run(
        factors={"stack": ["old", "new"]},
        speed=lambda c: 0.7 if c["stack"] == "new" else 1,
        noise=0,
    )
    assert "stack new against stack old (taken across stacks): 0.70×" in said(
        summarise(run), "comparison"
    )


@pytest.mark.parametrize(("cpu", "across"), [("A", ["runs"]), ("B", ["runs", "hosts"])])
def test_merged_runs_share_a_host_only_if_its_hardware_is_the_same(cpu, across):
    runs = [
        synthetic_run(path, seed=seed, hosts={"local": HostFacts(cpu_model=model)})
        for seed, (path, model) in enumerate([("a", "A"), ("b", cpu)])
    ]
    summary = summarise(merge(runs))
    between = [c for c in summary.comparisons if c.cell["run"] != c.baseline["run"]]
    assert {(c.paired, *c.across) for c in between} == {(False, *across)}
    assert f"taken across {' and '.join(across)}" in said(summary, "comparison")


@pytest.mark.parametrize(("pace", "verdict"), [(1, "tlsload agree"), (0.7, "tlsload disagree")])
def test_generators_are_checked_against_each_other(pace, verdict):
    run = synthetic_run(
        factors={"generator": ["tlsload", "k6"]},
        speed=lambda cell: pace if cell["generator"] == "k6" else 1,
        noise=0.2,
    )
    text = said(summarise(run), "generators")
    assert text.startswith(f"k6 and {verdict} on the server's CPU")
    assert "µs and tlsload 1" in text


@pytest.mark.parametrize(("max_p99_s", "words"), [(0.05, "holds"), (0.002, "missed")])
def test_the_highest_rate_is_checked_against_the_objective(max_p99_s, words):
    settings = {"factors": {"rate": ["highest"]}, "study": {"max_p99_s": max_p99_s}}
    summary = summarise(synthetic_run(histograms=True, **settings))
    assert f"{words} the objective (p99 ≤ {max_p99_s * 1000:g} ms)" in said(summary, "load")


def test_sizing_adds_hosts_at_the_ceiling_and_prices_a_million():
    trials = sweep(lambda n: min(1000 * n, 8000))
    run = run_of(
        *trials, hosts={"local": HostFacts(price_per_hour=2.88)}, study={"target_rate": 10}
    )
    (sizing,) = summarise(run, [2500, 19_000]).sizing
    assert [(need.hosts, need.cores.value) for need in sizing.needs] == [(1, 3), (3, 21)]
    assert (sizing.host_cores, sizing.cost_per_million.value) == (8, pytest.approx(0.1))
    assert [need.target_per_s for need in summarise(run).sizing[0].needs] == [10]
