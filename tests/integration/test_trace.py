"""The tracer inside real servers: exactly who computed what."""

import json
import subprocess
from collections import Counter

import pytest
from product import in_stack, serving
from qat_stack import needs_no_device, qat_stack

from tlslab.adapters.server import TRIAL_FOLDER
from tlslab.model.catalogue import Catalogue

HANDSHAKES = 40


def traced(stack, runtime, scenario, *, preload=(), witnesses="", group=None, **settings):
    environment = {
        "LD_PRELOAD": ":".join(stack.module(name) for name in ("trace", *preload)),
        "TLSLAB_TRACE": f"{TRIAL_FOLDER}/trace.jsonl",
        "TLSLAB_TRACE_WITNESS": witnesses,
    }
    asked = Catalogue().scenario(scenario)
    with serving(stack, runtime, scenario, environment=environment, **settings) as served:
        load = [stack.program("tlsload"), "--target", served.target, "--count", HANDSHAKES]
        load += ["--group", group or asked.group, "--signature", asked.scheme, "--verify", "all"]
        done = subprocess.run(in_stack(stack, runtime, load), capture_output=True, timeout=300)
        assert (done.returncode == 0) == (group is None), done.stderr
        lines = (served.context.folder / "trace.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def performers(events):
    """Each algorithm's performer and forwarder, checked to be named once in every handshake."""
    counts = Counter(
        (e["algorithm"], e["by"], e.get("via")) for e in events if e["event"] == "performed"
    )
    assert set(counts.values()) == {HANDSHAKES}
    return {algorithm: (by, via) for algorithm, by, via in counts}


def count(events, kind, **fields):
    return sum(event["event"] == kind and fields.items() <= event.items() for event in events)


@pytest.mark.parametrize("server", ["haproxy", "nginx"])
def test_both_halves_of_the_default_hybrid_are_named_in_every_worker(stack, runtime, server):
    events = traced(stack, runtime, "x25519mlkem768-rsa2k", server=server, cores="all")
    assert performers(events) == dict.fromkeys(
        ["X25519", "ML-KEM-768", "RSA-2048"], ("default", None)
    )
    assert count(events, "cpu", operation="signature") == HANDSHAKES
    assert count(events, "cpu", operation="key-exchange") >= 2 * HANDSHAKES
    assert all(event["cpu_ns"] >= 0 for event in events if event["event"] == "cpu")
    assert sum(event.get("cpu_ns", 0) for event in events) > 0


def test_a_provider_is_not_credited_with_the_half_that_it_forwards(stack, runtime):
    assert performers(traced(stack, runtime, "x25519mlkem768-rsa2k", engine="liboqs")) == {
        "X25519": ("default", "liboqs"),
        "ML-KEM-768": ("liboqs", None),
        "RSA-2048": ("default", None),
    }


@pytest.mark.parametrize(
    ("scenario", "signature"),
    [("mlkem768-mldsa65", "ML-DSA-65"), ("mlkem768-fndsa512", "Falcon-512")],
)
def test_post_quantum_signatures_get_their_usual_names(stack, runtime, scenario, signature):
    assert performers(traced(stack, runtime, scenario, engine="liboqs")) == dict.fromkeys(
        ["ML-KEM-768", signature], ("liboqs", None)
    )


def test_refused_handshakes_leave_no_performer(stack, runtime):
    assert count(traced(stack, runtime, "rsa2k", group="MLKEM768"), "performed") == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "scenario", "name"),
    [("qat-engine", "rsa2k", "qatengine"), ("qat-provider", "x25519mlkem768-rsa2k", "qatprovider")],
)
def test_paused_calls_keep_their_performer_and_report_no_cpu_time(runtime, engine, scenario, name):
    events = traced(
        qat_stack(runtime),
        runtime,
        scenario,
        preload=["qat-stand-in"],
        witnesses="no_such_function,cpaCyRsaDecrypt",
        engine=engine,
        cores="all",
    )
    found = performers(events)
    assert found["X25519"] == found["RSA-2048"] == (name, None)
    assert found.get("ML-KEM-768", ("default", None)) == ("default", None)
    assert count(events, "paused", operation="signature") == HANDSHAKES
    assert count(events, "cpu", operation="signature") == 0
    assert count(events, "witness") == count(events, "witness", function="cpaCyRsaDecrypt")
    assert count(events, "witness") >= HANDSHAKES


@pytest.mark.slow
@needs_no_device
def test_an_engine_that_falls_back_in_silence_is_not_credited(runtime):
    events = traced(
        qat_stack(runtime), runtime, "rsa2k", witnesses="cpaCyRsaDecrypt", engine="qat-engine"
    )
    assert {by for by, _ in performers(events).values()} == {"default"}
    assert count(events, "witness") == 0


def test_a_trace_file_that_cannot_be_written_stops_the_program(stack, runtime):
    environment = {"LD_PRELOAD": stack.module("trace"), "TLSLAB_TRACE": "/nowhere/trace.jsonl"}
    command = in_stack(stack, runtime, ["openssl", "version"], environment=environment)
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "cannot write /nowhere/trace.jsonl (TLSLAB_TRACE)" in done.stderr
