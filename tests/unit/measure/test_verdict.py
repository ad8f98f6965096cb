"""Verdicts on made-up observations of a window of one second."""

import struct
from collections import Counter
from dataclasses import replace

import pytest

from tlslab.adapters.generator import Counted, Job, Outcome
from tlslab.adapters.server import ServerCounts
from tlslab.hosts.snapshot import RoleReading, Snapshot
from tlslab.measure.evidence.attribution import (
    Trace,
    counted_performers,
    is_partial,
    skips_operations,
    traced_performers,
)
from tlslab.measure.evidence.expected import Expected
from tlslab.measure.evidence.metrics import metrics_of
from tlslab.measure.evidence.observation import Layout, Observation, WindowSnapshot
from tlslab.measure.evidence.verdict import judge
from tlslab.measure.instruments.module_counters import engine_counters, sum_counters
from tlslab.model.catalogue import Catalogue
from tlslab.model.engine import Engine
from tlslab.model.trial import Load

HYBRID = Catalogue().scenario("x25519mlkem768-rsa2k")
APART = Layout("local", [0], {"local": [1]})


def edge(
    at_s, server=0.0, client=0.0, waited=0.0, other=0.0, steal=0.0, megabytes=20, pid=10, **more
):
    """`other` runs on the server's CPU, where the server `queued` for it or for a quota."""

    def role(pid, ran, waited, cpu):
        times = {pid: (int(ran * 1e9), int(waited * 1e9))}
        return RoleReading(
            processes=[pid], threads_ns=times, thread_cpus={pid: cpu}, memory_bytes=megabytes << 20
        )

    def ticks(busy):
        shares = {"user": busy, "steal": steal, "idle": max(0, at_s - busy - steal)}
        return Counter({name: round(share * 100) for name, share in shares.items()})

    roles = {
        "server": role(pid, server, more.get("queued", 0), more.get("cpu", 0)),
        "load": role(20, client, waited, 1),
    }
    zero = dict.fromkeys(("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"), 0)
    busy = {0: server + other, 1: client + more.get("beside_client", 0), 2: 0}
    cpus = {cpu: zero | ticks(share) for cpu, share in busy.items()}
    held = [0, int(more.get("throttled", 0) * 1e9)]
    return WindowSnapshot(
        {"local": Snapshot(at_s=at_s, cpu_ticks=cpus, roles=roles, throttled_ns=held)}, 0
    )


def judged(*, errors=None, served=None, offered=None, missed=0, steady=True, drops=None, **after):
    errors, drops = errors or {}, drops or {}
    layout, overflows = after.pop("layout", APART), after.pop("overflows", 0)
    waits = Counter({name: round(s * 1e6) for name, s in after.pop("waits", {}).items()})
    connections = after.pop("connections", 500)
    load = Load(
        mode="open" if offered else "closed", connections=connections, offered_per_s=offered
    )
    job = Job(HYBRID, "", False, None, "", (1,), load, 1, 0, 0, 5)
    window = Counted(1.0, 1000, sum(errors.values()), offered, missed)
    outcome = Outcome(1300, errors=errors, window=window, steady=steady)
    counts = {"handshakes": 1300, "resumed": 0, "wrong_group": 0, "requests": 1300} | (served or {})
    files, turns_s = after.pop("files", ({}, {})), after.pop("turns_s", None)
    last = edge(1, **{"server": 0.99, "client": 0.1} | after)
    first = edge(0)
    first.snapshots["local"].files, last.snapshots["local"].files = files
    first = replace(first, readings={"ModuleWaits": {"server": Counter()}})
    last = replace(last, readings={"ModuleWaits": {"server": waits}})
    for side in (first, last) if layout.beside_target else ():
        del side.snapshots["local"].roles["server"]
    seen = Observation(
        layout,
        first,
        last,
        job=job,
        outcome=outcome,
        served=ServerCounts(**counts),
        load_s=1.3,
        turns_s=turns_s,
        risen={"LostPackets": drops, "ListenOverflows": {"server": +Counter(overflows=overflows)}},
    )
    metrics = metrics_of(seen)
    return judge(seen, metrics, seeks_peak=not offered), metrics


def test_cpu_time_is_counted_for_each_handshake_and_what_was_not_read_is_null():
    verdict, metrics = judged()
    assert (verdict.status, verdict.limited_by, verdict.notes) == ("ok", "server-cpu", [])
    assert (metrics["server_cpu_us"], metrics["client_cpu_us"]) == (990, 100)
    assert metrics["clock_mhz"] is None


@pytest.mark.parametrize("busy", [{"client": 0.99}, {"client": 0.2, "waited": 0.79}])
def test_a_busy_or_starved_generator_with_an_idle_server_is_client_limited(busy):
    verdict, _ = judged(server=0.61, **busy)
    assert (verdict.status, verdict.limited_by) == ("client-limited", "generator")
    assert "99% busy and the server's 61%" in verdict.reason


def test_a_busy_generator_does_not_matter_while_the_server_is_full():
    assert judged(client=0.99)[0].status == "ok"


@pytest.mark.parametrize(
    ("seen", "limit"),
    [
        ({"server": 0.5}, "unknown"),
        ({"server": 0.4, "queued": 0.6, "throttled": 0.6}, "cpu-quota"),
        ({"server": 0.92, "queued": 0.08, "throttled": 0.08}, "cpu-quota"),
        # A quota that cannot be read makes it wait on an idle CPU.
        ({"server": 0.4, "queued": 0.6}, "unknown"),
        ({"server": 0.5, "overflows": 9}, "listen-queue"),
    ],
)
def test_a_peak_at_which_the_server_was_not_saturated_is_a_lower_bound(seen, limit):
    verdict, _ = judged(**seen)
    assert (verdict.status, verdict.limited_by, verdict.notes) == ("ok", limit, ["lower-bound"])


@pytest.mark.parametrize("busy", [0.99, 0.3])
@pytest.mark.parametrize(
    ("waits", "limit"),
    [
        ({"rings.backlog_us": 0.8, "rings.unpolled_us": 0.15}, "device"),
        ({"rings.backlog_us": 0.15, "rings.unpolled_us": 0.8}, "polling-thread"),
        ({"poller.cpu_us": 0.85}, "polling-thread"),
        ({"lock.wait_us": 0.3}, "module-lock"),
        ({"rings.backlog_us": 3.8, "poller.watched_us": 4, "poller.cpu_us": 1}, "device"),
    ],
)
def test_a_wait_in_the_module_is_named_whether_the_server_spins_or_idles(waits, limit, busy):
    verdict, _ = judged(server=busy, waits=waits)
    assert (verdict.status, verdict.limited_by, verdict.notes) == ("ok", limit, [])


@pytest.mark.parametrize(
    "waits",
    [
        {"rings.backlog_us": 0.5, "poller.cpu_us": 0.5, "lock.wait_us": 0.05},
        # Four processes, each with a polling thread.
        {"poller.watched_us": 4, "poller.cpu_us": 1.2, "rings.backlog_us": 1},
    ],
)
def test_some_waiting_in_the_module_leaves_a_full_server_the_limit(waits):
    assert judged(waits=waits)[0].limited_by == "server-cpu"


def test_one_full_thread_on_two_cores_is_the_limit():
    verdict, _ = judged(layout=Layout("local", [0, 2], {"local": [1]}))
    assert (verdict.status, verdict.limited_by, verdict.notes) == ("ok", "server-thread", [])


@pytest.mark.parametrize(
    ("seen", "disturbed"),
    [
        ({"server": 0.9, "queued": 0.1, "other": 0.1}, True),
        ({"server": 0.97, "queued": 0.03, "other": 0.03}, False),
        ({"server": 0.74, "steal": 0.26}, False),
        ({"server": 0.5, "steal": 0.5}, True),
        # The server stayed saturated, whatever its generator lost.
        ({"waited": 0.5, "beside_client": 0.9}, False),
    ],
)
def test_other_programs_make_a_peak_a_lower_bound_and_ordinary_steal_does_not(seen, disturbed):
    verdict, _ = judged(**seen)
    assert verdict.limited_by == "server-cpu"
    assert set(verdict.notes) - {"noisy"} == ({"disturbed", "lower-bound"} if disturbed else set())


def test_a_target_on_this_machine_is_no_disturbance():
    beside = Layout("local", [], {"local": [1]}, beside_target=True)
    verdict, metrics = judged(layout=beside, waited=0.3, beside_client=0.8)
    assert (verdict.notes, metrics["other_load_share"]) == (["lower-bound"], None)


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"served": {"resumed": 1}}, "resumed 1 of 1,300"),
        ({"served": {"wrong_group": 2}}, "another group than X25519MLKEM768"),
        ({"served": {"handshakes": 1299}}, "1,300 handshakes and the server 1,299"),
        ({"served": {"handshakes": 1301}}, "1,300 handshakes and the server 1,301"),
        ({"errors": {"bad-signature": 1}}, "bad-signature"),
        ({"errors": {"alert": 900, "hello-retry": 1}}, "hello-retry"),
        ({"errors": {"timeout": 11}}, "11 connections failed (timeout)"),
        ({"pid": 11}, "died"),
        ({"server": 1.69}, "used 1.69 CPUs where it was given 1"),
        ({"cpu": 1}, "worked on CPU 1"),
    ],
)
def test_evidence_that_disagrees_fails_the_trial(trouble, said):
    verdict, _ = judged(**trouble)
    assert verdict.status == "failed"
    assert said in verdict.reason


def tracking(entries, drops=None):
    settings = "/proc/sys/net/netfilter/nf_conntrack"
    files = {f"{settings}_count": b"%d\n" % entries, f"{settings}_max": b"1000\n"}
    if drops is not None:
        rows = b"entries  insert_failed drop early_drop\n" + b"3e8  00 %08x 00\n" % drops * 2
        files["/proc/net/stat/nf_conntrack"] = rows
    return files


@pytest.mark.parametrize(
    ("trouble", "status", "is_spoiled"),
    [
        ({"files": (tracking(990, 10), tracking(990, 10))}, "ok", False),
        ({"files": (tracking(990, 10), tracking(700, 26))}, "failed", True),
        ({"files": (tracking(990, 10), tracking(990, 26)), "turns_s": 1.0}, "ok", False),
        ({"files": (tracking(990), tracking(700)), "errors": {"timeout": 90}}, "failed", True),
        ({"files": (tracking(990, 5),) * 2, "errors": {"timeout": 90}}, "failed", True),
        ({"files": (tracking(990, 0),) * 2, "errors": {"timeout": 90}}, "failed", False),
        ({"files": (tracking(100), tracking(300)), "errors": {"timeout": 90}}, "failed", False),
    ],
)
def test_a_full_table_of_tracked_connections_is_no_fault_of_the_servers(
    trouble, status, is_spoiled
):
    verdict, _ = judged(**trouble)
    assert (verdict.status, "spoiled" in verdict.notes) == (status, is_spoiled)
    assert ("sysctl net.netfilter.nf_conntrack_max=16000" in (verdict.reason or "")) == is_spoiled


def test_lost_packets_or_an_exceeded_allowance_spoil_the_trial():
    verdict, _ = judged(drops={"idle": {"rx_dropped": 1}, "local": {"pps_allowance_exceeded": 3}})
    assert (verdict.status, verdict.limited_by, verdict.notes) == ("failed", "network", ["spoiled"])
    assert "local lost packets (pps_allowance_exceeded +3)" in verdict.reason


def test_running_out_of_ports_is_blamed_on_the_client():
    verdict, _ = judged(errors={"client-ports": 500})
    assert (verdict.status, verdict.limited_by) == ("client-limited", "generator")


def test_an_open_loop_is_ok_only_while_it_keeps_its_schedule():
    assert judged(offered=1000, server=0.5)[0].limited_by == "offered-rate"
    assert judged(offered=1000, missed=50)[0].status == "overloaded"
    kept, _ = judged(offered=1000, server=0.5, overflows=3)
    assert (kept.status, kept.limited_by) == ("ok", "listen-queue")


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        ({}, ("overloaded", "server-cpu")),
        ({"errors": {"timeout": 300}}, ("overloaded", "server-cpu")),
        ({"errors": {"alert": 300}}, ("failed", "unknown")),
        ({"server": 0.3}, ("overloaded", "unknown")),
        ({"server": 0.3, "connections": 2}, ("client-limited", "generator")),
        ({"server": 0.3, "client": 0.99}, ("client-limited", "generator")),
    ],
)
def test_an_open_loop_that_falls_behind_is_blamed_on_the_side_that_did(seen, verdict):
    behind, _ = judged(offered=2000, **seen)
    assert (behind.status, behind.limited_by) == verdict


@pytest.mark.parametrize(
    ("seen", "note"),
    [
        ({"server": 0.7, "other": 0.3}, "noisy"),
        ({"steal": 0.2}, "noisy"),
        ({"steady": False}, "unsteady"),
        ({"megabytes": 40}, "memory-growth"),
    ],
)
def test_notes_qualify_a_result(seen, note):
    assert set(judged(**seen)[0].notes) - {"lower-bound"} == {note}


def performers(*events, **evidence):
    module = {"name": "fastprov", "path": "/fast.so"}
    engine = Engine(name="fast", takes_over=["RSA-2048"], module=module, evidence=evidence)
    lines = [
        '{"event":"performed","algorithm":"ML-KEM-768","by":"default","via":"fastprov"}',
        '{"event":"performed","algorithm":"X25519","by":"fastprov"}',
        '{"event":"performed","algorithm":"RSA-2048","by":"fastprov"}',
        *events,
        '{"event":"perfor',
    ]
    return traced_performers(Trace.parse("\n".join(lines)), Expected.of(HYBRID), engine, None)


def test_a_provider_that_only_forwards_gets_no_credit():
    assert [(p.algorithm, p.engine) for p in performers()] == [
        ("ML-KEM-768", "openssl"),
        ("X25519", "fast"),
        ("RSA-2048", "fast"),
    ]


def test_an_engine_with_witnesses_is_credited_only_when_one_was_called():
    witnesses = {"RSA-2048": ["submit"]}
    called = '{"event":"witness","function":"submit"}'
    assert performers(witnesses=witnesses)[-1].engine == "openssl"
    assert performers(called, witnesses=witnesses)[-1].engine == "fast"


def test_counters_under_the_handshake_count_leave_the_rest_to_software():
    found = counted_performers(
        performers(), Expected.of(HYBRID), "fast", {"RSA-2048": 0.6, "X25519": 1.02}
    )
    assert [(p.engine, p.share) for p in found[1:]] == [
        ("fast", 1),
        ("fast", 0.6),
        ("openssl", 0.4),
    ]
    assert is_partial(found, "fast", ["RSA-2048"])
    assert not is_partial(found, "fast", ["X25519"])


def test_a_resumed_handshake_owes_each_part_of_its_key_exchange_and_no_signature():
    expected, handshakes = Expected.of(HYBRID), {"full": 30, "resumed": 70}
    due = {algorithm: expected.due(algorithm, handshakes) for algorithm in expected.purposes}
    assert due == {"ML-KEM-768": 100, "X25519": 100, "RSA-2048": 30}


def test_a_module_that_derives_must_also_have_made_the_keys_unless_a_hybrid_does():
    alone, skipped = Expected.of(Catalogue().scenario("rsa2k")), {"X25519.derive": 100}
    assert skips_operations(alone, skipped)
    assert not skips_operations(alone, skipped | {"X25519.keygen": 100})
    assert not skips_operations(Expected.of(HYBRID), skipped)


def test_counter_slots_of_one_name_are_summed_across_files():
    slot = struct.Struct("<56sQ").pack
    files = [slot(b"X25519", 2) + slot(b"", 9) + slot(b"X25519", 3), slot(b"X25519", 5) + b"cut"]
    assert sum_counters(files) == {"X25519": 10}


def test_what_a_companion_did_in_an_engines_place_is_not_counted_as_the_engines():
    slot = struct.Struct("<56sQ").pack
    files = {
        "gpu-7-0.counters": slot(b"Falcon-512", 0),
        "liboqs-7-0.counters": slot(b"Falcon-512", 9),
        "liboqs-7-1.counters": slot(b"Falcon-1024", 4),
    }
    assert dict(engine_counters(files, ["liboqs"])) == {"Falcon-512": 0, "Falcon-1024": 4}
