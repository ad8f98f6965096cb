"""A link as a study asks for it, the verdict on what it did, and what a report says of it."""

from types import SimpleNamespace

import numpy as np
import pytest
from planning import play, timed
from synthetic_trials import printed, run_of, said, trial, written

from tlslab import load_study, plan_study
from tlslab.analysis.percentiles import percentile_intervals
from tlslab.measure.evidence.link import link_disturbance, link_limit
from tlslab.measure.evidence.link_report import LinkReport
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError
from tlslab.model.histogram import Histogram
from tlslab.model.link import Flights, Link
from tlslab.model.trial import Load, Negotiated
from tlslab.plan.setup import Setup
from tlslab.report import summarise
from tlslab.report.charts.bars import byte_bars
from tlslab.report.tables.clients import features_table
from tlslab.report.view import View


def cells_of(source=None, **settings):
    setup = Setup.of(load_study(source, **settings))
    return setup, setup.cells({"local": 4})


@pytest.mark.parametrize(
    ("key", "spellings", "stored"),
    [
        ("rtt", ["100ms", "100 MS", "0.1s", "100000us"], "100ms"),
        ("loss", ["1%", "1 %", "0.01", 0.01], 0.01),
        ("bandwidth", ["10Mbit", "10 mbit/s", "10Mbps", "10000kbit", "0.01Gbit"], "10Mbit"),
    ],
)
def test_a_links_factor_is_one_cell_however_it_is_written(key, spellings, stored):
    (cell,) = cells_of(scenarios="rsa2k", **{key: spellings})[1]
    assert cell[key] == stored


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"rtt": "100"}, "needs its unit"),
        ({"rtt": "100s"}, "from 0.1ms to 2s"),
        ({"loss": "1"}, 'Write "1%"'),
        ({"loss": "0.5"}, "up to 30%"),
        ({"bandwidth": "10MB/s"}, "in bits"),
        ({"initcwnd": "10,20"}, "Add --rtt"),
        ({"rtt": "10ms", "target": "localhost:1"}, "leave out rtt"),
    ],
)
def test_a_link_that_could_be_misread_is_refused(settings, advice):
    with pytest.raises(InputError, match=advice):
        cells_of(scenarios="rsa2k", **settings)


def test_a_cell_without_delay_is_on_loopback_at_the_same_light_load():
    setup, (near, far) = cells_of(scenarios="rsa2k", rtt="0,100ms")
    assert (setup.link(near), setup.link(far)) == (None, Link((100.0,)))
    assert {(cell["rate"], cell.cores) for cell in (near, far)} == {(100, 1)}
    assert cells_of(scenarios="rsa2k", bandwidth="10Mbit")[1][0]["rate"] == 12
    assert cells_of(scenarios="rsa2k", rtt="9ms", rates="peak")[1][0]["rate"] == "peak"


@pytest.mark.parametrize("asked", [{"target_rate": "20k"}, {"link_at_peak": False}])
def test_a_study_that_counts_hosts_keeps_its_peaks_on_loopback(asked):
    setup, cells = cells_of(scenarios="rsa2k", rtt="100ms", **asked)
    found = [(cell["rate"], cell.cores, bool(setup.link(cell))) for cell in cells]
    assert found == [*(("peak", cores, False) for cores in (1, 2, 4)), (100, 1, True)]
    assert cells[0].id == cells_of(scenarios="rsa2k")[1][0].id


def test_a_lone_clients_delay_is_not_dropped_in_silence(tmp_path):
    own = tmp_path / "own.toml"
    own.write_text('[[clients]]\nlike = "browser"\nshare = "100%"\nrtt = "80ms"\n')
    with pytest.raises(InputError, match="Give --rtt 80ms"):
        cells_of(scenarios=str(own))


def test_an_open_loop_has_room_for_all_that_the_link_holds_and_peaks_take_no_turns():
    assert timed(play(rtt="500ms", rates=2000))[0].load.connections >= 2000 * 3 * 0.5
    trials = play(scenarios="rsa2k,ecdsa-p256", rtt="10ms", rates="peak")
    assert "turns" not in {one.purpose for one in trials}


def test_the_study_networks_sweeps_the_window_over_tcp_alone():
    found = {(cell["protocol"], cell["initcwnd"]) for cell in cells_of("networks")[1]}
    assert found == {("tls1.3", 10), ("tls1.3", 20), ("quic", 10)}


def test_the_expected_time_counts_the_waits_for_delay_loss_and_a_low_rate():
    def expected_s(**settings):
        return plan_study(load_study(scenarios="rsa2k", **{"rates": 100} | settings)).expected_s

    near = expected_s(rtt="1ms")
    # Each of three trials fills the link and empties it, for four round trips each.
    assert expected_s(rtt="1s") > near + 3 * 7
    assert expected_s(rtt="1ms", loss="2%") > near + 3 * 1
    # Twenty connections at this rate take 10 s.
    assert expected_s(rtt="1ms", rates=2) >= near + 3 * 8 - 0.1


def seen_of(asked, *, used=0.1, overflows=0, **changes):
    way = {"entered": 10_000, "left": 10_000, "bytes": 10**6, "largest_bytes": 1500}
    way |= {"delay_us": {"p50": 50_100, "p99": 50_500}} | changes
    none = {"by_round_trips": [], "flight_bytes": [], "tcp_connections": 0, "retransmissions": 0}
    lanes = [{"up": way, "down": way, "handshakes": none}]
    report = LinkReport(netem=False, seconds=1, overflows=overflows, handshakes=none, lanes=lanes)
    account = SimpleNamespace(used=used)
    job = SimpleNamespace(link=Link((100.0,), **asked))
    return SimpleNamespace(job=job, link=report, account=lambda role: account)


@pytest.mark.parametrize(
    ("asked", "did", "shown"),
    [
        ({}, {}, None),
        ({"loss": 0.01}, {"left": 9_880}, None),
        ({"loss": 0.01}, {}, "lost 0 of 20,000"),
        ({}, {"left": 9_999}, "lost 2 of 20,000"),
        ({}, {"delay_us": {"p50": 51_100, "p99": 52_000}}, "took 102.2 ms"),
        ({}, {"overflows": 3}, "no room for 3"),
        ({}, {"largest_bytes": 2948}, "2,948 bytes"),
        ({}, {"used": 0.95}, "95% busy"),
        ({"bits_per_s": 8.5e6}, {}, "share 8.5 Mbit/s"),
    ],
)
def test_the_link_is_the_limit_only_where_it_did_not_do_as_asked(asked, did, shown):
    limit = link_limit(seen_of(asked, **did))
    assert shown in limit.shown if shown else limit is None


def test_a_few_late_packets_disturb_a_trial():
    assert link_disturbance(seen_of({})) is None
    assert "20 ms" in link_disturbance(seen_of({}, delay_us={"p50": 50_100, "p99": 70_000}))


def test_a_percentiles_interval_holds_the_truth_and_is_open_without_enough_samples():
    random, truth_ms, held = np.random.default_rng(1), 100 * np.log(10), 0
    for _ in range(200):
        found = percentile_intervals([Histogram.of(random.exponential(1e5, 300))], 1000)
        held += found["p90_low"] <= truth_ms <= found["p90_high"]
    assert held >= 186 and found["p99_high"] is None


def across(signature, round_trips, rtt=100, **link):
    factors = {"scenario": "rsa2k", "signature": signature, "engine": "openssl", "cores": 1}
    cell = Cell(factors=factors | {"rate": 100, "rtt": f"{rtt}ms"} | link)
    sizes = [0, 0, *[1500, 9000] * (round_trips - 1), 99]
    return trial(
        cell=cell,
        rate=100,
        metrics={"link_loss_share": link.get("loss", 0), "link_rtt_ms": rtt},
        load=Load(mode="open", connections=99, offered_per_s=100),
        histograms={"latency_us": Histogram.of([1000 * rtt * round_trips] * 50).encode()},
        flights=Flights(by_round_trips={round_trips: 50}, payload_bytes=sizes),
    )


def test_a_remedy_is_named_only_where_it_was_seen_to_work():
    plain = across("RSA-2048", 2), across("ML-DSA-65", 3)
    wider = [across("ML-DSA-65", trips, initcwnd=n) for n, trips in ((11, 3), (20, 2), (40, 2))]
    adds = "ML-DSA-65 adds one round trip to the 2 of RSA-2048"
    assert f"{adds}. With 100 ms round trip that is 100 ms" in said(
        summarise(run_of(*plain, wider[0])), "network"
    )
    advice = said(summarise(run_of(*plain, *wider)), "network")
    assert f"{adds}, unless the initial window is 20." in advice


def test_a_page_gives_a_feature_once_and_draws_tcps_window_over_tcp_alone(tmp_path):
    trials = []
    for protocol, round_trips in (("tls1.3", 2), ("quic", 1)):
        for rtt in (100, 20):
            trials.append(across("RSA-2048", round_trips, rtt, protocol=protocol))
            trials[-1].negotiated = Negotiated(protocol=protocol)
            trials[-1].metrics["server_handshake_bytes"] = 4000
    run = run_of(*trials)
    view = View(summarise(run))
    assert len(features_table(view).rows) == 1
    assert [bars[0].limit for bars in byte_bars(view).groups.values()] == [14_600, None]
    assert "Against load" not in written(type(run)(tmp_path, run.info, run.trials))[0].text


def test_cells_on_different_links_are_charted_and_never_compared(tmp_path):
    run = run_of(*(across("RSA-2048", 2, rtt, loss=p) for rtt in (20, 100) for p in (0, 0.02)))
    run = type(run)(tmp_path, run.info, run.trials)
    page, _, rows = written(run)
    assert not summarise(run).comparisons and {row["round_trips"] for row in rows} == {"2"}
    assert "p50 against round-trip time" in page.text and "p99 against loss" in page.text
    shown = " ".join(printed(summarise(run)).split())
    assert (
        shown.count("round trips p50 ms") == 1 and "openssl 1 100ms 2% 100/s 2 200 200 ok" in shown
    )
    assert "took 20.0 or 100.0 ms a round trip and lost up to 2.00% of packets" in shown
