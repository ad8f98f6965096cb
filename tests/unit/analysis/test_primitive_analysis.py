"""Primitives, on seeded synthetic runs whose truth is known."""

import json

import pytest
from synthetic import synthetic_run
from synthetic_offload import DEVICE, Device, primitive_run, workload_run

from tlslab.analysis import knee_of
from tlslab.analysis.fits.cost_line import fit_cost_line
from tlslab.analysis.merge import merge
from tlslab.comparing.sides import compare_runs
from tlslab.model.stack import Artifact
from tlslab.model.summary import Summary
from tlslab.report import summarise

DIGEST, TWO = ["SHA2-256 digest"], ["openssl", "qat-provider"]
HANDSHAKE_PARTS = ["RSA-2048 sign", "X25519 keygen", "X25519 derive"]


def said(summary, topic):
    return " ".join(answer.text for answer in summary.answers if answer.topic == topic)


def line_of(summary, engine="qat-provider", depth=1):
    (found,) = (
        c for c in summary.crossovers if (c.cell["engine"], c.cell["depth"]) == (engine, depth)
    )
    return found


def noted(run, engine, note):
    for trial in run.trials:
        trial.notes = [note] * (trial.cell["engine"] == engine)
    return run


def test_a_speedup_is_given_against_openssl_and_against_the_best_software_by_name():
    summary = summarise(primitive_run(noise=0))
    found = {s.against: s for s in summary.speedups if s.cell["engine"] == "qat-provider"}
    assert {s.cell["depth"] for s in found.values()} == {64}
    assert found["openssl"].rate_ratio.value == pytest.approx(34)
    assert found["best-software"].baseline["engine"] == "aws-lc"
    assert (
        "qat-provider (depth 64) does 34.0× the rate of openssl, and 27.2× that of the best "
        "software, aws-lc." in said(summary, "engine")
    )


@pytest.mark.parametrize(("software", "best"), [(True, "qat-provider"), (None, "aws-lc")])
def test_an_engine_that_pauses_is_software_only_if_it_says_so(software, best):
    run = primitive_run(repeats=2)
    run.info.engines = run.info.engines | {
        "qat-provider": {"asynchronous": True, "software": software}
    }
    bests = {s.baseline["engine"] for s in summarise(run).speedups if s.against == "best-software"}
    assert bests == {best}


def test_software_from_another_run_on_the_same_host_is_a_baseline_and_said_to_be():
    runs = [primitive_run(name, engines=[name], repeats=2) for name in TWO]
    assert "the rate of openssl (taken across runs" in said(summarise(merge(runs)), "engine")


def test_a_primitives_record_has_its_own_keys_no_server_and_reads_back():
    summary = summarise(primitive_run(subjects=DIGEST, engines=TWO, repeats=2, histograms=True))
    data = json.loads(summary.model_dump_json())
    cell = data["cells"][0]
    assert (cell["kind"], cell["size_bytes"]) == ("primitive", 32)
    assert cell["scenario"] is cell["server"] is cell["handshakes_per_s"] is None
    assert cell["bytes_per_s"]["value"] == pytest.approx(32 * cell["operations_per_s"]["value"])
    assert cell["latency_ms"]["p50"] == pytest.approx(264e-6, rel=0.2)
    assert data["sizing"] == []
    assert Summary.model_validate(data).model_dump() == summary.model_dump()


@pytest.mark.parametrize(("contention", "slower"), [(0.2, [2, 4]), (0, [])])
def test_more_threads_are_called_slower_only_where_they_are(contention, slower):
    run = primitive_run(
        engines=TWO, cores=[1, 2, 4], depths=[64], device=Device(contention=contention)
    )
    summary = summarise(run)
    assert [(found.cell.cores, found.baseline.cores) for found in summary.slowdowns] == [
        (cores, 1) for cores in slower
    ]
    assert ("More threads make qat-provider (depth 64) slower" in said(summary, "scaling")) == bool(
        slower
    )


def test_a_primitives_knee_is_found_and_never_called_handshakes():
    run = primitive_run(engines=["qat-provider"], cores=[1, 2, 4, 8, 16], depths=[1], noise=0.05)
    (fit,) = summarise(run).scaling
    assert fit.peak_operations_per_s == pytest.approx(DEVICE.public_key_per_s, rel=0.02)
    assert fit.peak_handshakes_per_s is None
    assert knee_of(run.trials) == pytest.approx(3.55, rel=0.03)


@pytest.mark.parametrize(("depth", "cores", "saturated"), [(64, 34, True), (1, 9.58, False)])
def test_a_device_is_counted_in_cores_and_is_a_lower_bound_until_saturated(depth, cores, saturated):
    run = primitive_run(engines=TWO, depths=[depth], noise=0, repeats=2)
    devices = {"asynchronous": True, "options": {"devices": {"default": 2}}}
    run.info.engines = run.info.engines | {"qat-provider": devices}
    summary = summarise(run)
    (found,) = summary.equivalents
    assert found.cpu_cores.value == 2 * found.cpu_cores_per_device.value
    assert (found.cpu_cores.value, found.saturated) == (pytest.approx(cores, rel=0.01), saturated)
    assert ("it may do more" in said(summary, "device")) != saturated


def test_a_known_delay_and_cost_per_byte_are_recovered_exactly_without_noise():
    summary = summarise(primitive_run(subjects=DIGEST, engines=TWO, noise=0, repeats=2))
    single, many = line_of(summary), line_of(summary, depth=64)
    assert (single.fixed_us.value, single.ns_per_byte.value) == pytest.approx((60, 1), rel=0.002)
    assert single.faster.from_bytes == pytest.approx((60 - 0.2) * 1000 / (2 - 1))
    assert [many.faster.from_bytes, single.cheaper.from_bytes] == pytest.approx([1900, 1900])
    assert "One at a time, qat-provider beats openssl from 58.4 KiB" in said(summary, "crossover")
    assert "With 64 in flight, qat-provider beats openssl from 1.86 KiB" in said(
        summary, "crossover"
    )


@pytest.mark.parametrize(
    ("device", "verdict", "beyond", "words"),
    [
        (Device(ns_per_byte=3), "never", None, "never beats openssl: at 4 MiB it does 0.6"),
        (Device(delay_us=10_000), "never", 1e7, "by extrapolation it would win from 9."),
        (Device(ns_per_byte=2), "level", None, "is not seen to beat openssl"),
        (Device(delay_us=0.01, submit_us=0.01), "always", None, "beats openssl at every size"),
        (Device(0.01, 3, 0.01), "some", None, "beats openssl only at 32 B"),
    ],
)
def test_every_way_of_not_crossing_has_its_verdict(device, verdict, beyond, words):
    run = primitive_run(subjects=DIGEST, engines=TWO, depths=[1], device=device, noise=0.1)
    summary = summarise(run)
    found = line_of(summary).faster
    assert (found.verdict, found.from_bytes) == (verdict, None)
    assert found.extrapolated_bytes == (beyond and pytest.approx(beyond, rel=0.05))
    assert words in said(summary, "crossover")


def test_repeats_do_not_narrow_the_intervals_of_a_line_of_the_wrong_shape():
    sizes, wobble = (32, 256, 2048, 16_384, 131_072), (0.999, 1.001) * 20
    straight = fit_cost_line({s: [(4 + s / 1000) * w for w in wobble] for s in sizes})
    cornered = fit_cost_line({s: [max(4, s / 1000) * w for w in wobble] for s in sizes})
    assert straight.fixed.half_width < 0.01
    assert cornered.misfit > 0.2
    assert not cornered.fixed.excludes(4)
    assert fit_cost_line({32: [1.0], 64: [2.0]}) is None


def test_a_hash_chain_is_timed_one_hash_at_a_time_however_many_chains_are_in_flight():
    summary = summarise(primitive_run(subjects=["SHA2-256 chain"], engines=TWO, noise=0, hosts={}))
    assert "310 ns with openssl and 60.1 µs with qat-provider" in said(summary, "chain")
    assert "2.69 ms with openssl and 521 ms with qat-provider" in said(summary, "chain")


def test_an_emulated_device_is_never_ranked_or_fitted():
    subjects, cores = ["RSA-2048 sign", *DIGEST], [1, 2, 4, 8]
    run = primitive_run(
        subjects=subjects,
        engines=["openssl", "gpu"],
        cores=cores,
        depths=[1],
        sizes=[32, 64, 4096],
        repeats=2,
    )
    summary = summarise(noted(run, "gpu", "emulated"))
    findings = [*summary.speedups, *summary.equivalents, *summary.crossovers, *summary.comparisons]
    assert {found.cell["engine"] for found in findings} == {"openssl"}
    assert {fit.model for fit in summary.scaling if fit.cell["engine"] == "gpu"} == {"none"}
    assert "gpu is emulated, and is not ranked." in said(summary, "engine")
    signing = [t for t in run.trials if (t.cell["engine"], t.cell["operation"]) == ("gpu", "sign")]
    assert knee_of(signing) is None


def split_of(handshakes, primitives):
    return summarise(merge([handshakes, primitives])).cells[0].cpu_split


def timed(subjects=HANDSHAKE_PARTS, **changes):
    return primitive_run(
        "timed", subjects=subjects, engines=["openssl"], noise=0, repeats=2, **changes
    )


@pytest.fixture
def served():
    return synthetic_run("served", scenarios=["rsa2k"], cores=[1], noise=0, repeats=2)


@pytest.mark.parametrize(
    ("subjects", "parts"),
    [
        (HANDSHAKE_PARTS, (100, "primitives", 800, "primitives")),
        (HANDSHAKE_PARTS[:2], (106, "trace", 800, "primitives")),
    ],
)
def test_timed_primitives_feed_each_half_of_the_split_that_they_cover(served, subjects, parts):
    split = split_of(served, timed(subjects))
    found = (
        split.key_exchange_us,
        split.key_exchange_source,
        split.signature_us,
        split.signature_source,
    )
    assert found == pytest.approx(parts)
    assert split.rest_us == pytest.approx(1240 - parts[0] - parts[2])


@pytest.mark.parametrize(
    ("changed", "source"), [("tlsload", "primitives"), ("openssl", "trace"), ("liboqs", "trace")]
)
def test_another_stack_feeds_the_split_only_if_it_computes_with_the_same_bits(changed, source):
    served = synthetic_run("served", scenarios=["mlkem768-mldsa65"], engines=["liboqs"], cores=[1])
    run = primitive_run(
        "timed", subjects=["ML-DSA-65 sign"], engines=["openssl"], speed=lambda c: 8
    )
    for trial in run.trials:
        trial.cell = trial.cell.changed(engine="liboqs")
    for side in (served, run):
        side.info.stacks["default"].modules = {
            "liboqs": Artifact(path="/x", version="1", sha256="")
        }
    stack = run.info.stacks["default"]
    (stack.programs | stack.modules)[changed].sha256 = "1" * 64
    run.info.stacks["default"] = stack.sealed()
    assert split_of(served, run).signature_source == source


def test_primitives_from_elsewhere_or_that_exceed_the_whole_leave_the_split_to_the_trace(served):
    elsewhere = timed()
    elsewhere.info.hosts["local"].cpu_model = "Another CPU"
    others = [elsewhere, timed(origin="measured"), timed(speed=lambda cell: 0.5)]
    others.append(noted(timed(), "openssl", "emulated"))
    assert {split_of(served, run).signature_source for run in others} == {"trace"}


def test_a_resumed_handshake_is_charged_its_key_exchange_and_no_signature():
    run = workload_run("served", engines=["openssl"], workloads=[{"resumed": 0.75}], noise=0)
    split = split_of(run, timed())
    assert (split.key_exchange_us, split.signature_us) == pytest.approx((100, 200))


def test_compare_judges_a_primitive_by_its_operations():
    old = primitive_run(seed=1, engines=TWO, repeats=12, noise=0.1)
    new = primitive_run(
        seed=2, engines=TWO, repeats=12, noise=0.1, speed=lambda c: 0.5 if c["depth"] == 64 else 1
    )
    found = compare_runs(old, new, drift=0.005)
    assert [cell.verdict for cell in found.cells] == ["no-regression"] * 2 + ["regression"]
    assert [c.metric for c in found.cells[2].changes] == ["operations_per_s", "operation_cpu_us"]
    assert found.overall.metric == "operations_per_s"
