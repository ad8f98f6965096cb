"""tlsload alone, against the stack's HAProxy and nginx."""

import base64
import json
import os
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from product import in_stack, serving

from tlslab.model.histogram import Histogram

SCENARIOS = ["rsa2k", "x25519mlkem768-rsa2k", "mlkem768-mldsa65", "mlkem768-fndsa512"]


def command(context, *words):
    """tlsload asking for the context's scenario, unless later words say otherwise."""
    scenario = context.setup.scenario(context.cell)
    asked = ["--group", scenario.group, "--signature", scenario.scheme, "--cipher", scenario.cipher]
    words = ["tlsload", "--target", context.target, "--timeout", "60s", *asked, *words]
    return in_stack(context.stack, context.runtime, words, folders=[context.keys])


def tlsload(context, *words):
    done = subprocess.run(command(context, *words), capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def assert_both_paths_reconcile(served, *words):
    pinned = ["--certificate", served.certificate, "--sample-every", 8, "--seed", 1]
    before = served.context.checked_counts()
    status, result = tlsload(served.context, "--count", 80, "--connections", 8, *pinned, *words)
    total, counts = result["total"], served.context.checked_counts()
    assert (status, result["error_examples"]) == (0, {})
    assert total["handshakes"] == total["requests"] == 80
    assert counts.handshakes - before.handshakes == counts.requests - before.requests == 80
    assert 2 < total["verified"] < 30
    assert counts.resumed == counts.wrong_group == total["closed_by_reset"] == 0
    assert not counts.failed_handshakes
    return result


@pytest.mark.parametrize("server", ["haproxy", "nginx"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_both_paths_complete_what_the_server_counts(stack, runtime, scenario, server):
    with serving(stack, runtime, scenario, servers=server) as served:
        result = assert_both_paths_reconcile(served)
    assert Histogram.decode(result["histograms"]["latency_us"]).total == 80


@pytest.mark.parametrize(
    ("signature", "cipher", "least_flight_bytes"),
    [
        ("ECDSA-P256", "TLS_CHACHA20_POLY1305_SHA256", 1000),
        ("RSA-3072", "TLS_AES_256_GCM_SHA384", 2500),
        # This chain fills more than one record.
        ("ML-DSA-65", "TLS_AES_256_GCM_SHA384", 14_000),
    ],
)
def test_other_keys_and_ciphers_work_with_an_intermediate(
    stack, runtime, tmp_path, signature, cipher, least_flight_bytes
):
    path = tmp_path / "own.toml"
    path.write_text(f'group = "X25519"\nsignature = "{signature}"\ncipher = "{cipher}"\n')
    with serving(stack, runtime, path, chains="intermediate") as served:
        result = assert_both_paths_reconcile(served, "--batch-wakeups")
    assert result["negotiated"]["cipher"] == cipher
    assert result["handshake_bytes"]["received"] > least_flight_bytes


@pytest.mark.parametrize("server", ["haproxy", "nginx"])
def test_a_server_of_another_group_is_named_with_the_one_asked_for(stack, runtime, server):
    with serving(stack, runtime, "x25519mlkem768-rsa2k", servers=server) as served:
        status, result = tlsload(served.context, "--group", "MLKEM768", "--count", 5)
    assert (status, result["total"]["handshakes"]) == (1, 0)
    assert result["error_examples"]["hello-retry"] == (
        "MLKEM768 was asked for, but the server's HelloRetryRequest asks for X25519MLKEM768."
    )


def test_a_wrong_signature_is_caught_by_the_sample(stack, runtime, tmp_path):
    with serving(stack, runtime, "rsa2k") as served:
        spoil_private_half(served.context.keys / "server.pem.key")
        liar = replace(served.context, folder=tmp_path)
        with liar.serving(64):
            liar.await_server()
            pinned = ["--certificate", served.certificate, "--sample-every", 16, "--seed", 1]
            status, result = tlsload(liar, "--count", 160, *pinned)
    total = result["total"]
    assert (status, total["verified"], list(total["errors"])) == (1, 0, ["bad-signature"])
    assert 3 < total["errors"]["bad-signature"] == 160 - total["handshakes"] < 30


def spoil_private_half(path):
    """An RSA-2048 key that still matches its certificate, and signs wrongly."""
    first, *body, last = path.read_text().splitlines()
    key = bytearray(base64.b64decode("".join(body)))
    # These lie inside d and d mod (p - 1). OpenSSL falls back on d when the other fails.
    key[430] ^= 1
    key[890] ^= 1
    path.write_text(f"{first}\n{base64.encodebytes(key).decode()}{last}\n")


def test_a_server_stalled_for_a_second_shows_in_the_open_loops_tail(stack, runtime):
    with serving(stack, runtime, "rsa2k") as served:
        # So few connections that most of the stall is spent waiting to start, which is the part
        # that a generator with coordinated omission loses.
        words = ["--controlled", "--rate", 100, "--connections", 4, "--duration", "4s"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command(served.context, *words), **pipes) as child:
            events = map(json.loads, child.stdout)
            print("start\nmeasure", file=child.stdin, flush=True)
            next(event for event in events if event["event"] == "window-open")
            for sent, pause_s in ((signal.SIGSTOP, 1), (signal.SIGCONT, 0)):
                for pid in served.pids:
                    os.kill(pid, sent)
                time.sleep(pause_s)
            result = list(events)[-1]
    latency, wait, service = (
        Histogram.decode(result["histograms"][name])
        for name in ("latency_us", "wait_us", "service_us")
    )
    assert (result["window"]["scheduled"], result["error_examples"]) == (400, {})
    # A hundred of the 400 arrivals fell into the stall, but only four were in service during it.
    assert latency.percentile(99) > 900_000 and latency.percentile(90) > 500_000
    assert wait.percentile(90) > 500_000 > service.percentile(90)
