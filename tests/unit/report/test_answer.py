"""The answer that the page and the terminal open with."""

import re
from dataclasses import replace

import pytest
from synthetic import SCENARIOS, scenario_named, synthetic_run
from synthetic_trials import CELL, printed, run_of, trial, written

from tlslab import summarise
from tlslab.analysis.merge import merge
from tlslab.analysis.ratios.conditions import between_runs
from tlslab.model.cell import Cell
from tlslab.model.histogram import Histogram
from tlslab.model.link import Flights
from tlslab.model.summary import Estimate
from tlslab.model.trial import Load
from tlslab.publishing.public_run import public_run
from tlslab.report.formats.page import render_answer
from tlslab.report.sentences.words import figure, percentage, times
from tlslab.report.tables.steps import steps_chart, steps_table

HYBRID, ML_DSA = (CELL.changed(scenario=name) for name in SCENARIOS[1:3])
FLEET = {"target_rate": "20k", "cores_per_host": 8, "headroom": "20%", "price": "900 EUR/month"}


def costing(cell, cpu_us, wobble=0.002, sent=2000, **fields):
    return [
        trial(
            rate=1e6 / us,
            cell=cell,
            metrics={"server_cpu_us": us, "server_handshake_bytes": sent},
            round=number,
            **fields,
        )
        for number, us in enumerate(cpu_us * factor for factor in (1 - wobble, 1, 1 + wobble))
    ]


def known(*trials, **info):
    scenarios = {name: scenario_named(name) for name in SCENARIOS}
    return run_of(*trials, scenarios=scenarios, **info)


def migration():
    return [
        *costing(CELL, 1000),
        *costing(HYBRID, 1120),
        *costing(ML_DSA, 2500, sent=15_700),
        *costing(ML_DSA.changed(engine="liboqs"), 800),
        *costing(ML_DSA.changed(server="nginx"), 2300),
    ]


def values(summary):
    return {row.name: [entry.value for entry in row.entries] for row in steps_table(summary).rows}


def test_the_headline_gives_cpu_hosts_money_latency_and_the_remedy():
    summary = summarise(known(*migration()), spare_hosts=1, **FLEET)
    assert summary.headline == [
        "Hybrid key exchange costs this server 12% more CPU a handshake than today.",
        "Post-quantum ML-DSA-65 certificates cost 2.5× as much as today.",
        # 20,000 / (8 × 0.8) is 3,125 a core: 3.1, 3.5 and 7.8 hosts, and one spare.
        "At 20,000 handshakes a second you need 5 hosts of 8 cores today, the same with hybrid key "
        "exchange and 9 with ML-DSA-65 certificates, by extrapolation from 1 core.",
        "That is 4,500 EUR a month today and 3,600 EUR more with ML-DSA-65 certificates.",
        "With ML-DSA-65 certificates the handshake outgrows TCP's first window, so expect users to "
        "wait one more round trip.",
        "The best remedy for ML-DSA-65 certificates is liboqs: 20% less CPU than today, "
        "on 4 hosts.",
    ]
    row = values(summary)["Post-quantum ML-DSA-65 certificates"]
    assert row == ["2.5×", "9", "8,100 EUR", "not measured", "liboqs"]
    assert "Not measured: a host of 8 cores, your own config and latency" in " ".join(summary.scope)


def test_the_page_the_terminal_and_the_public_copy_open_with_it(tmp_path):
    run = replace(known(*migration(), caveats=["A warning."]), path=tmp_path)
    page, table, _ = written(run)
    first = summarise(run).headline[0]
    assert table.startswith(first)
    assert page.text.index(first) < page.text.index("A warning.") < page.text.index("Findings")
    assert summarise(public_run(run)).headline == summarise(run).headline
    assert "12% more" in render_answer(summarise(run))
    assert max(map(len, printed(summarise(run, **FLEET)).splitlines())) <= 80


def test_without_a_host_the_answer_is_in_cores():
    text = " ".join(summarise(known(*migration())).headline)
    assert "For every 10,000 handshakes a second you need 10 cores today, 12 with hybrid" in text
    assert "host" not in text


def test_the_baseline_is_what_everything_is_set_against():
    summary = summarise(known(*migration()), baseline=SCENARIOS[1])
    assert summary.headline[0].startswith("X25519 key exchange costs this server 11% less CPU")
    costs = (found for found in summary.comparisons if found.varies == "scenario")
    assert {found.baseline.subject for found in costs} == {SCENARIOS[1]}


def test_a_baseline_that_failed_is_not_replaced_in_silence():
    summary = summarise(known(trial("failed"), *costing(HYBRID, 1120)))
    assert summary.headline == []
    assert printed(summary).startswith("The baseline has no result")
    assert printed(summarise(known(trial("failed")))).startswith("No handshakes could be measured")


def test_a_step_that_failed_has_a_row_and_no_figure():
    summary = summarise(known(*costing(CELL, 1000), trial("failed", cell=HYBRID)))
    assert values(summary)["Hybrid key exchange"][:2] == ["not measured", "–"]
    assert "Not measured: hybrid key exchange, " in " ".join(summary.scope)


@pytest.mark.parametrize(
    ("other", "fields"),
    [
        ({"engine": "liboqs"}, {"wobble": 0.3}),
        ({"engine": "gpu"}, {"notes": ["emulated"]}),
        ({"generator": "k6"}, {}),
        ({"resumed": 0.9}, {}),
    ],
)
def test_noise_emulation_and_other_conditions_are_no_remedy(other, fields):
    trials = [*costing(CELL, 1000), *costing(HYBRID, 1120)]
    summary = summarise(known(*trials, *costing(HYBRID.changed(**other), 1000, **fields)))
    assert [step.remedy for step in summary.steps] == [None, None]


def test_a_remedy_that_does_not_scale_is_none_for_a_large_host():
    card = costing(CELL.changed(engine="card"), 500, limited_by="device")
    run = known(*costing(CELL, 1000), *card)
    assert summarise(run).steps[0].remedy.cell["engine"] == "card"
    assert summarise(run, cores_per_host=16).steps[0].remedy is None


def test_what_is_too_uncertain_gets_no_figure():
    summary = summarise(known(*costing(CELL, 1000), *costing(HYBRID, 1120, wobble=0.2)))
    assert summary.headline[0].startswith("How much hybrid key exchange costs is too uncertain")
    assert values(summary)["Hybrid key exchange"][0] == "too uncertain"
    assert percentage(Estimate(value=1, low=-1.85, high=3.84)) == "too uncertain to say"
    assert all("–" not in write(Estimate(value=9, low=1, high=81)) for write in (figure, times))


def test_latency_at_a_fixed_rate_is_set_against_todays():
    paced = [
        found
        for cell, us in ((CELL, 2000), (HYBRID, 2500))
        for found in costing(
            cell.changed(rate=100),
            1000,
            load=Load(mode="open", connections=9, offered_per_s=100),
            histograms={"latency_us": Histogram.of([us]).encode()},
        )
    ]
    summary = summarise(known(*costing(CELL, 1000), *costing(HYBRID, 1120), *paced))
    assert "At 100 a second, hybrid key exchange adds 0.5 ms." in summary.headline


def test_the_terminal_gives_every_ratio_between_scenarios_with_what_else_differs():
    loads = [{"load": Load(connections=n)} for n in (16, 32)]
    trials = [
        *costing(CELL, 1000),
        *costing(HYBRID, 1120),
        *costing(CELL.changed(server="nginx"), 900, **loads[0]),
        *costing(HYBRID.changed(server="nginx"), 1350, **loads[1]),
    ]
    text = " ".join(printed(summarise(known(*trials))).split())
    assert "takes 1.12× the server CPU of rsa2k." in text
    assert "1.50× the server CPU of rsa2k. They also differ in connections (32 against 16)." in text


def test_the_same_size_is_named_next_to_todays():
    trials = [*costing(CELL, 1000), *costing(HYBRID, 2000), *costing(ML_DSA, 1050)]
    text = " ".join(summarise(known(*trials), **FLEET).headline)
    assert "4 hosts of 8 cores today, the same with ML-DSA-65 certificates and 7 with" in text


def test_a_host_that_only_noise_adds_is_not_billed():
    trials = [*costing(CELL, 995, wobble=0.01), *costing(HYBRID, 1005, wobble=-0.01)]
    summary = summarise(known(*trials), target_rate=8000, cores_per_host=8, price="900 EUR/month")
    assert [step.sizing.needs[0].hosts for step in summary.steps] == [1, 2]
    assert "1 host of 8 cores today and about as many with hybrid" in summary.headline[1]
    assert summary.headline[2] == "That is 900 EUR a month."


def test_a_reader_who_asks_for_hosts_is_told_why_there_are_none():
    limited = costing(CELL, 1000, status="client-limited", limited_by="generator")
    assert summarise(known(*limited), **FLEET).headline[1] == (
        "No hosts are counted, because the server was not seen at its limit: "
        "the generator was the limit."
    )


@pytest.mark.parametrize(("status", "p99_us"), [("ok", 30_000), ("overloaded", 9000)])
def test_the_answer_names_its_objective_and_the_step_that_missed_it(status, p99_us):
    def searched(cell, status, us):
        latency = {"latency_us": Histogram.of([us]).encode()}
        return trial(status, 500, cell.changed(rate="highest"), histograms=latency)

    trials = [*costing(CELL, 1000), *costing(HYBRID, 1120)]
    trials += [searched(CELL, "ok", 9000), searched(HYBRID, status, p99_us)]
    summary = summarise(known(*trials, study={"max_p99_s": 0.02}), **FLEET)
    assert "you need 7 hosts" in summary.headline[1]  # 20,000 / (8 × 500 × 0.8)
    assert "objective was missed with hybrid key exchange," in summary.headline[3]
    assert "the highest rate that holds the objective (p99 ≤ 20 ms)" in " ".join(summary.scope)


def test_advice_is_given_once(tmp_path):
    reasons = ["16% of the server", "19% of the server", "17% of the server", "8% of the back end"]
    trials = [
        trial(cell=CELL.changed(cores=cores), reason=f"Others took {what}. Stop them.")
        for cores, what in enumerate(reasons, 1)
    ]
    page, table, _ = written(replace(known(*trials), path=tmp_path))
    for text in (re.sub(r'title="[^"]*"', "", page.html), table):
        assert text.count("Stop them.") == 1
        assert "took 16–19% of the server" in text and "took 8% of the back end." in text


def test_the_bars_agree_with_the_ratios():
    summary = summarise(known(*costing(CELL, 1000), *costing(HYBRID, 1120)))
    summary.steps[1].comparison.total_cpu_ratio = Estimate(value=1.2)
    _, chart = steps_chart(summary)
    assert [bars[0].value for bars in chart.groups.values()] == ["1,000 µs", "1,200 µs"]


def linked(cell, ms, trips, resumed_ms=None, **factors):
    timings = {"latency_us": resumed_ms or ms} | ({"full_latency_us": ms} if resumed_ms else {})
    return costing(
        cell.changed(**{"rate": 100, "rtt": "100ms", "initcwnd": 10} | factors),
        1000,
        load=Load(mode="open", connections=99, offered_per_s=100),
        histograms={name: Histogram.of([1000 * one]).encode() for name, one in timings.items()},
        flights=Flights(by_round_trips={trips: 100}, payload_bytes=[]),
    )


def test_a_link_gives_the_added_round_trip_and_the_setting_that_wins_it_back():
    trials = [*costing(CELL, 1000), *costing(ML_DSA, 2500, sent=15_700)]
    trials += [*linked(CELL, 200, 2), *linked(ML_DSA, 300, 3), *linked(ML_DSA, 202, 2, initcwnd=20)]
    trials += linked(ML_DSA, 201, 2, initcwnd=20, engine="liboqs")
    summary = summarise(known(*trials))
    assert re.fullmatch(
        r"Over a link with 100 ms round trip, ML-DSA-65 certificates add one round trip of 100 ms "
        r"\([\d.]+ ms with initial window 20\)\.",
        summary.headline[-1],
    )
    assert values(summary)["Post-quantum ML-DSA-65 certificates"][-2:] == [
        "+100 ms",
        "initial window 20",
    ]


def test_a_run_across_a_link_alone_opens_with_what_users_wait():
    today, later = (cell.changed(protocol="tls1.3") for cell in (CELL, ML_DSA))
    quic = linked(CELL, 100, 1, protocol="quic")
    trials = [*linked(later, 300, 3), *linked(later, 200, 2, initcwnd=20)]
    hybrid = linked(HYBRID, 201, 2, protocol="tls1.3")
    summary = summarise(known(*linked(today, 200, 2), *quic, *hybrid, *trials))
    assert summary.headline[0] == (
        "Over a link with 100 ms round trip, ML-DSA-65 certificates add one round trip of 100 ms "
        "(no wait with initial window 20) and QUIC saves one round trip of 100 ms."
    )
    assert steps_table(summary).columns[0].value == "Added latency"
    drawn = [[bar.value for bar in bars] for bars in steps_chart(summary)[1].groups.values()]
    assert drawn == [["200 ms"], ["100 ms"], ["201 ms"], ["300 ms", "200 ms"]]
    alone = summarise(known(*linked(CELL, 200, 2))).headline[0]
    assert alone.endswith("a handshake with rsa2k takes 200 ms, which is two round trips.")


def test_a_larger_window_does_not_hide_the_latency_that_was_not_measured():
    trials = [*costing(CELL, 1000), *costing(ML_DSA, 2500)]
    trials += [*linked(CELL, 200, 2), *linked(ML_DSA, 202, 2, initcwnd=20)]
    assert summarise(known(*trials)).steps[1].latency is None


def test_resumed_sessions_do_not_hide_the_wait_of_full_handshakes():
    today, later = (cell.changed(resumed=0.6) for cell in (CELL, ML_DSA))
    trials = [*costing(today, 1000), *costing(later, 2500)]
    trials += [*linked(today, 200, 2, resumed_ms=200), *linked(later, 300, 2, resumed_ms=200)]
    wait = summarise(known(*trials)).headline[-1]
    assert wait.endswith("in a full handshake, ML-DSA-65 certificates add 100 ms.")


def test_another_library_is_a_remedy_and_never_stands_in_for_today():
    other = {"library": "aws-lc", "engine": "aws-lc"}
    trials = [*costing(CELL.changed(**other), 600), *costing(ML_DSA, 2500)]
    trials += costing(ML_DSA.changed(**other), 500)
    summary = summarise(known(*trials, *costing(CELL, 1000)))
    assert "remedy for ML-DSA-65 certificates is aws-lc: 50% less CPU" in summary.headline[-1]
    assert summarise(known(*trials, trial("failed"))).steps == []
    trials = [*costing(CELL, 1000), *costing(ML_DSA.changed(**other), 500)]
    assert not summarise(known(*trials, trial("failed", cell=ML_DSA))).steps[1].measured


def test_steps_that_would_share_a_name_are_told_apart():
    groups = ("X25519", "X25519MLKEM768", "SecP256r1MLKEM768", "MLKEM768")
    trials = [found for group in groups for found in costing(CELL.changed(group=group), 1000)]
    assert list(values(summarise(known(*trials)))) == [
        "Today",
        *groups[1:3],
        "Post-quantum key exchange",
    ]


def test_a_lone_scenario_is_not_called_today():
    (first, *_) = summarise(known(*costing(ML_DSA, 2500))).headline
    assert first.startswith("With mlkem768-mldsa65 a handshake costs this server 2,500 µs of CPU")


def test_a_target_is_never_called_unknown(tmp_path):
    cell = Cell(factors={"scenario": "rsa2k", "engine": "unknown", "server": "unknown"})
    trials = [trial(cell=cell.changed(requests=9), metrics={"requests_per_s": 9000})]
    page, table, _ = written(replace(known(*trials), path=tmp_path))
    assert table.startswith("With rsa2k the server at this address completes 1,000 connections")
    assert "The server at this address serves 9,000 requests" in page.text
    assert str(trials[0].cell) == "rsa2k (requests=9)"


def test_a_combined_page_keeps_its_title_and_says_what_it_compares_across():
    old, new = (
        synthetic_run(name, scenarios=[name], cores=[1], noise=0, title="Our edge")
        for name in SCENARIOS[:2]
    )
    summary = summarise(merge([old, new]))
    assert summary.title == "Our edge"
    assert summary.headline[0].startswith("Hybrid key exchange costs this server 3% more")
    assert "taken across runs" in summary.scope[-1]


def test_configs_are_named_by_their_files_and_changes_by_their_lines():
    files = {"templates": {"haproxy": ["/private/today.j2", "/private/tuned.j2"]}}
    texts = {"haproxy": "a\nb\nc", "haproxy.2": "a"}
    trials = [*costing(CELL, 1000), *costing(CELL.changed(template=2), 800)]
    run = known(*trials, study=files, templates=texts)
    summary = summarise(run)
    assert summary.headline[-1].startswith("The best alternative to today.j2 is tuned.j2: 20% less")
    assert not re.search("sha256|/private", summary.model_dump_json())
    later = run.info.model_copy(update={"templates": texts | {"haproxy": "a\nx\nc"}})
    (change,) = between_runs(run.info, later)
    assert (change.old, change.new) == ("today.j2", "today.j2, changed at line 2")
