"""The key server, as a client written in Python sees it, and on each kind of engine."""

import contextlib
import hashlib
import os
import random
import socket
import ssl

import pytest
from keyless_rig import PATIENCE_S, Rig, free_port, identity, keyless_stack
from keyless_wire import (
    CUSTOM,
    ERROR,
    FUNCTION,
    HEADER,
    OPCODE,
    PING,
    PONG,
    RESPONSE,
    RSA_PSS_SHA256,
    ScriptedKeyServer,
    connect,
    frame,
    item,
)
from product import wait_until
from qat_stack import STAND_IN

RSA = "RSA-2048"
KEYS = (RSA, "ECDSA-P256", "ECDSA-P384", "Ed25519", "ML-DSA-65", "Falcon-512")
HASHES = ("md5-sha1", "sha1", "sha224", "sha256", "sha384", "sha512")
CRYPTO, NO_KEY, VERSION, BAD_OPCODE, UNEXPECTED, FORMAT = (bytes([n]) for n in (1, 2, 4, 5, 6, 7))
MESSAGE = b"what a TLS server would sign"
DIGEST = hashlib.sha256(MESSAGE).digest()


@pytest.fixture(scope="module")
def rig(runtime, tmp_path_factory):
    return Rig(keyless_stack(runtime), runtime, tmp_path_factory.mktemp("keyserver"))


@pytest.fixture(scope="module")
def server(rig):
    with rig.key_server(*KEYS) as running:
        yield running


@pytest.fixture(scope="module")
def ids(rig):
    """Each key's identifier, as OpenSSL put it into the certificate."""

    def of(name):
        rig.key(name)
        text = rig.run(f"openssl x509 -in {name}.pem -noout -ext subjectKeyIdentifier")
        return bytes.fromhex(text.split()[-1].replace(":", ""))

    return {name: of(name) for name in KEYS}


def digest(name):
    return b"".join(hashlib.new(part, MESSAGE).digest() for part in name.split("-"))


def assert_still_signs(rig, server, ids):
    with connect(rig, server.port) as wire:
        assert wire.ask(RSA_PSS_SHA256, DIGEST, ids[RSA])[0] == RESPONSE


def test_every_opcode_and_both_extensions_give_signatures_that_openssl_verifies(rig, server, ids):
    pss = "-pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:digest"
    families = [
        (RSA, 0x02, HASHES, ""),
        (RSA, 0x35, HASHES[3:], pss),
        ("ECDSA-P256", 0x13, HASHES[1:], ""),
        ("ECDSA-P384", 0x16, HASHES[4:5], ""),
    ]
    cases = [
        (key, opcode, b"", digest(name), f"-pkeyopt digest:{name} {flags}")
        for key, first, names, flags in families
        for opcode, name in enumerate(names, first)
    ]
    cases += [
        ("Ed25519", 0x18, b"", MESSAGE, "-rawin"),
        ("ML-DSA-65", CUSTOM, item(FUNCTION, b"tlslab.sign.mldsa65"), MESSAGE, "-rawin"),
        ("Falcon-512", CUSTOM, item(FUNCTION, b"tlslab.sign.falcon512"), MESSAGE, "-rawin"),
    ]
    script = []
    with connect(rig, server.port) as wire:
        for number, (key, opcode, more, payload, flags) in enumerate(cases):
            # The second signature is made with what the first one left behind.
            for _ in range(2):
                answer, signature = wire.ask(opcode, payload, ids[key], more)
                assert answer == RESPONSE, (key, opcode, server.log)
            (rig.folder / f"{number}.in").write_bytes(payload)
            (rig.folder / f"{number}.sig").write_bytes(signature)
            files = f"-inkey {key}.pem -in {number}.in -sigfile {number}.sig"
            script.append(f"openssl pkeyutl -verify -certin {files} {flags}")
    assert rig.run("\n".join(script)).count("Verified Successfully") == len(cases)


def test_a_request_that_cannot_be_served_gets_its_error_and_the_connection_lives(rig, server, ids):
    with connect(rig, server.port) as wire:
        for error, request in [
            (NO_KEY, (RSA_PSS_SHA256, DIGEST, b"\1" * 20)),
            (NO_KEY, (RSA_PSS_SHA256, DIGEST)),
            (CRYPTO, (RSA_PSS_SHA256, DIGEST[1:], ids[RSA])),
            (CRYPTO, (RSA_PSS_SHA256, DIGEST, ids["ECDSA-P256"])),
            # Raw RSA decryption.
            (BAD_OPCODE, (0x01, b"\1" * 256, ids[RSA])),
            (BAD_OPCODE, (CUSTOM, MESSAGE, ids["ML-DSA-65"], item(FUNCTION, b"other"))),
            (UNEXPECTED, (RESPONSE,)),
            (FORMAT, (RSA_PSS_SHA256, DIGEST, ids[RSA][1:])),
            (FORMAT, (PING, b"", None, item(OPCODE, b"\1"))),
        ]:
            assert wire.ask(*request) == (ERROR, error), request
        assert wire.ask(PING, b"echo", more=item(0x02, b"example.test")) == (PONG, b"echo")


@pytest.mark.parametrize(("major", "length", "error"), [(1, 16377, FORMAT), (2, 4, VERSION)])
def test_a_header_alone_refuses_a_long_frame_or_another_version(rig, server, major, length, error):
    with connect(rig, server.port) as wire:
        assert wire.ask(PING, bytes(16369)) == (PONG, bytes(16369))
        wire.send(HEADER.pack(major, 0, length, 5))
        assert wire.receive() == (5, ERROR, error)
        with pytest.raises(ConnectionError):
            wire.receive()


def test_seeded_damage_to_pipelined_requests_gets_one_answer_each(rig, server, ids):
    chance, frames = random.Random(1), []
    for number in range(1000):
        damaged = bytearray(frame(number, 0x15, DIGEST, ids["ECDSA-P256"]))
        for _ in range(chance.randrange(3)):
            damaged[chance.randrange(HEADER.size, len(damaged))] = chance.randrange(256)
        frames.append(damaged)
    stream = b"".join(frames)
    with connect(rig, server.port) as wire:
        while stream:
            cut = chance.randrange(1, 300)
            wire.send(stream[:cut])
            stream = stream[cut:]
        answers = [wire.receive() for _ in frames]
    assert sorted(number for number, _, _ in answers) == list(range(len(frames)))
    assert {RESPONSE, ERROR} <= {opcode for _, opcode, _ in answers}
    assert len(server.log.splitlines()) < 100


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("name", [None, "foreign-client", "expired-client", "server"])
def test_a_client_without_a_valid_certificate_gets_nothing(rig, server, ids, name, newest):
    before = server.counters
    with (
        pytest.raises((ssl.SSLError, ConnectionError)),
        connect(rig, server.port, name, newest) as wire,
    ):
        wire.ask(RSA_PSS_SHA256, DIGEST, ids[RSA])
    assert wait_until(lambda: server.counters - before) == {"key_server.refused": 1}
    with connect(rig, server.port, "client", newest) as wire:
        assert wire.ask(RSA_PSS_SHA256, DIGEST, ids[RSA])[0] == RESPONSE


def test_a_request_without_tls_gets_only_an_alert(server, ids):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_S) as plain:
        plain.sendall(frame(1, RSA_PSS_SHA256, DIGEST, ids[RSA]))
        answer = plain.makefile("rb").read()
    assert (answer[0], len(answer)) == (21, 7)


def test_silent_connections_are_dropped_and_keep_no_client_out(rig, ids):
    cpu = min(os.sched_getaffinity(0))
    with rig.key_server(RSA, flags=f"--cpus {cpu}") as server, contextlib.ExitStack() as silent:
        for _ in range(300):
            silent.enter_context(socket.create_connection(("127.0.0.1", server.port), PATIENCE_S))
        assert_still_signs(rig, server, ids)
        assert "too many handshakes" in server.log
        wait_until(lambda: server.counters["key_server.refused"] == 300)


def test_clients_past_the_limit_are_turned_away_until_one_leaves(rig, ids):
    cpu = min(os.sched_getaffinity(0))
    with rig.key_server(RSA, flags=f"--cpus {cpu}") as server:
        with contextlib.ExitStack() as clients:
            for _ in range(512):
                assert clients.enter_context(connect(rig, server.port)).ask(PING, b"x")[0] == PONG
            with socket.create_connection(("127.0.0.1", server.port), PATIENCE_S) as extra:
                extra.makefile("rb").read()
            assert "too many clients" in server.log
        wait_until(lambda: is_admitted(rig, server))


def is_admitted(rig, server):
    with contextlib.suppress(OSError), connect(rig, server.port) as wire:
        return wire.ask(PING, b"x")[0] == PONG
    return False


def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(rig, server, ids):
    request, sent = frame(1, PING, bytes(16000)), 0
    with connect(rig, server.port) as wire:
        wire.connection.settimeout(1)
        with pytest.raises(TimeoutError):
            # Far more than the kernel's buffers hold.
            while sent < 10_000:
                wire.send(request)
                sent += 1
        assert_still_signs(rig, server, ids)
        wire.connection.settimeout(PATIENCE_S)
        assert all(wire.receive() == (1, PONG, bytes(16000)) for _ in range(sent))


def test_each_cpu_has_a_pinned_worker_and_its_share_of_the_connections(rig, ids):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    flags = "--cpus " + ",".join(map(str, cpus))
    with rig.key_server(RSA, flags=flags) as server, contextlib.ExitStack() as clients:
        for _ in range(3 * len(cpus)):
            wire = clients.enter_context(connect(rig, server.port))
            assert wire.ask(RSA_PSS_SHA256, DIGEST, ids[RSA])[0] == RESPONSE
        # A counter has a slot for each CPU.
        (file,) = server.counter_folder.glob("keyserver-*.counters")
        slots = file.read_bytes()
    counts = [
        int.from_bytes(slots[start + 56 : start + 64], "little")
        for start in range(0, len(slots), 64)
        if slots.startswith(b"key_server.signed", start)
    ]
    assert [counts[cpu % len(counts)] for cpu in cpus] == [3] * len(cpus)


def test_jobs_run_to_the_depth_asked_for_and_are_answered_as_they_finish(rig, ids):
    """Its engine is the keyless provider, so that the test decides when each job ends."""
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(contextlib.closing(ScriptedKeyServer(rig)))
        environment = rig.using_key_server(engine.port)
        server = stack.enter_context(rig.key_server(RSA, flags="--jobs 3", environment=environment))
        client = stack.enter_context(connect(rig, server.port))
        client.send(*(frame(n, RSA_PSS_SHA256, bytes([n]) * 32, ids[RSA]) for n in range(5)))
        device = stack.enter_context(engine.accept())
        held = [device.receive() for _ in range(3)]
        device.connection.settimeout(0.3)
        with pytest.raises(TimeoutError):
            device.receive()
        device.connection.settimeout(PATIENCE_S)

        for expected in (2, 3, 4, 1, 0):
            number, _, payload = held.pop()
            device.send(frame(number, RESPONSE, payload * 8))
            assert client.receive() == (expected, RESPONSE, bytes([expected]) * 256)
            if expected in (2, 3):
                held.append(device.receive())


@pytest.mark.parametrize("jobs", [0, 64])
def test_the_load_client_counts_what_the_key_server_signed(rig, jobs):
    with rig.key_server(RSA, flags=f"--jobs {jobs}") as server:
        result = rig.load(server, RSA, "--duration-ms 100 --connections 2")
        assert result["signatures"] == server.counters["key_server.signed"] >= 64
        assert result["verified"] == (result["signatures"] + 63) // 64
        assert server.counters["key_server.accepted"] == 2


def test_the_liboqs_provider_does_the_signing_when_it_is_the_engine(rig):
    with rig.key_server("ML-DSA-65", environment=rig.using("liboqs")) as server:
        result = rig.load(server, "ML-DSA-65", "--duration-ms 50")
        assert server.counters["ML-DSA-65"] == result["signatures"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["qat-engine", "qat-provider"])
def test_on_a_stand_in_for_a_qat_device_it_signs_in_paused_jobs(runtime, tmp_path, engine):
    parts = ["qat-engine", "qat-provider", "qat-stand-in"]
    stack = keyless_stack(runtime, parts, [STAND_IN])
    rig = Rig(stack, runtime, tmp_path)
    environment = rig.using(engine, {"methods": "RSA", "build": "", "algorithms": "rsa"})
    environment["LD_PRELOAD"] = stack.module("qat-stand-in")
    with rig.key_server(RSA, flags="--jobs 16", environment=environment) as server:
        result = rig.load(server, RSA, "--duration-ms 200")
        assert result["verified"] > 0
        assert server.counters["RSA-2048 on the device"] == result["signatures"]
        assert server.counters["key_server.pauses"] >= result["signatures"]


SERVE = f"keyserver serve --listen 127.0.0.1:0 {identity('server')}"


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("keyserver", 2, "serve, reference or load"),
        (SERVE, 2, "--key is missing"),
        (f"{SERVE} --key server.key --cpus 0,0", 2, "distinct numbers"),
        (f"{SERVE} --key server.key --jobs -1", 2, "from 0 to"),
        (f"{SERVE} --key server.key --cpus 0,1023", 1, "may not run on CPU"),
        (f"{SERVE} --key absent.key", 1, 'cannot read "absent.key"'),
        (f"{SERVE} --key server.pem", 1, "holds no private key"),
        (f"{SERVE} --key server.key --certificate-key client.key", 1, "its own key"),
        (f"{SERVE} --key server.key --ca ca.key", 1, "holds no certificate"),
        (f"OPENSSL_CONF=absent.cnf {SERVE} --key server.key", 1, "cannot read OPENSSL_CONF"),
        ("keyserver reference server.key", 1, "holds no certificate"),
    ],
)
def test_bad_input_gets_one_line(rig, command, status, words):
    done = rig.attempt(command)
    assert (done.status, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_an_engine_that_does_not_load_stops_the_key_server(rig):
    environment = rig.using_key_server(free_port(), "absent")
    done = rig.attempt(f"timeout 20 {SERVE} --key server.key", environment)
    assert (done.status, done.stdout) == (1, "")
    assert "absent.pem" in done.stderr
    assert 'the provider "keyless" did not load' in done.stderr
