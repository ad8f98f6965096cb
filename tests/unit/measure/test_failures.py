"""Each kind of failure gets the remedy that fits it."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from shipped_adapters import parse_result

from tlslab.adapters.generator import Job, Outcome
from tlslab.adapters.loading import generator_named
from tlslab.measure.evidence.failures import explain, refusal_for
from tlslab.measure.trial.load_split import join_outcomes
from tlslab.model.catalogue import Catalogue
from tlslab.model.causes import Cause
from tlslab.model.trial import Load

RECORDED = next(Path(__file__).parents[2].glob("fixtures/**/tlsload.txt"))
OLDER = json.loads(RECORDED.read_text().splitlines()[-1])
NEWER = OLDER | {"resumed_handshake_bytes": {"sent": 500, "received": 200}, "rsa_bits": 2048}
TARGET = Job(
    Catalogue().scenario("rsa2k"), "a:1", True, None, "", (0,), Load(connections=4), 1, 0, 0, 5
)
OWN = replace(TARGET, certificate="leaf.pem")


def failing(kind, example="", requests=0, **changes):
    outcome = Outcome(9, errors={kind: 9}, error_examples={kind: example}, requests=requests)
    return SimpleNamespace(job=TARGET, outcome=replace(outcome, **changes))


def result(base=NEWER, window=None, **total):
    return base | {"total": base["total"] | total, "window": base["window"] | (window or {})}


def doing(job, **workload):
    return replace(job, scenario=job.scenario.model_copy(update=workload))


@pytest.mark.parametrize(
    ("kind", "status", "served", "flags"),
    [
        ("http-status", 302, 0, ["--path"]),
        ("http-status", 404, 0, ["--path", "--server-name"]),
        ("http-status", 429, 100, ["--rate"]),
        ("http", 429, 100, ["--rate"]),
        ("http-status", 503, 0, []),
        ("http-status", 503, 100, ["--connections"]),
        ("timeout", None, 0, ["--timeout"]),
        ("timeout", None, 100, ["--timeout", "--connections"]),
        ("refused", None, 0, []),
        ("reset", None, 100, ["--connections"]),
        ("alert", None, 0, []),
        ("protocol", None, 100, []),
        ("own-limit", None, 100, []),
        ("no-ticket", None, 100, ["--resumed"]),
        ("client-ports", None, 100, ["--connections", "--lab"]),
    ],
)
def test_only_flags_that_can_help_are_advised(kind, status, served, flags):
    seen = failing(kind, f"The server answered with status {status}.", served)
    assert re.findall(r"--[a-z-]+", explain(seen, kind)) == flags


def test_a_front_that_turns_away_clients_without_a_certificate_by_status_is_named():
    seen = failing("http-status", "answered with status 400", notes=["no-client-certificate"])
    refusal = refusal_for(seen, "http-status")
    assert "client certificate" in refusal.reason and "--path" not in refusal.reason
    assert refusal.cause == Cause.WRONG_HANDSHAKE


def test_an_outside_programs_words_stay_out_of_the_reason():
    refusal = refusal_for(failing("tls", "remote error: hushword"), "tls")
    assert ("hushword" in refusal.reason, "hushword" in refusal.said) == (False, True)


def test_an_older_tlsloads_advice_on_its_own_flags_is_dropped_and_its_age_is_named():
    example = "It chose a full handshake: add --single-use-tickets."
    older = result(OLDER, errors={"not-resumed": 3}) | {"error_examples": {"not-resumed": example}}
    reason = explain(
        SimpleNamespace(job=TARGET, outcome=parse_result(older, TARGET)), "not-resumed"
    )
    assert "full handshake" in reason and "--single" not in reason and "tlsload is old" in reason


def test_an_older_tlsloads_blend_of_full_and_resumed_bytes_is_not_given():
    assert parse_result(OLDER, OWN).metrics["server_handshake_bytes"] > 0
    assert not any(parse_result(result(OLDER, resumed=5), OWN).metrics.values())


def test_a_key_of_another_size_fails_in_any_trial():
    assert parse_result(NEWER, TARGET).errors == {}
    outcome = parse_result(NEWER | {"rsa_bits": 4096}, TARGET)
    assert re.findall(r"RSA-\d+", outcome.error_examples["wrong-key-size"]) == [
        "RSA-2048",
        "RSA-4096",
    ]


@pytest.mark.parametrize(
    ("workload", "less", "nearly", "note", "kind"),
    [
        (
            {"resumed": 0.9},
            result(window={"handshakes": 1000, "resumed": 500}, resumed=500, declined=500),
            result(window={"handshakes": 1000, "resumed": 895}, resumed=895, declined=5),
            "fewer-resumed",
            "not-resumed",
        ),
        (
            {"requests": 10},
            result(completed=100, cut_short=100, requests=300),
            result(completed=100, cut_short=1, requests=995),
            "fewer-requests",
            "not-kept-alive",
        ),
    ],
)
def test_less_of_a_workload_is_noted_for_a_target_and_fails_our_own_server(
    workload, less, nearly, note, kind
):
    target, own = doing(TARGET, **workload), doing(OWN, **workload)
    joined = join_outcomes({"a": parse_result(nearly, target), "b": parse_result(less, target)})
    assert (joined.notes, joined.errors) == ((note,), {})
    assert list(parse_result(less, own).errors) == [kind]
    assert (parse_result(nearly, own).errors, parse_result(nearly, target).notes) == ({}, ())


def test_a_target_that_takes_no_ticket_at_all_fails():
    outcome = parse_result(result(declined=500), doing(TARGET, resumed=0.5))
    assert outcome.errors == {"not-resumed": 500}


def test_a_name_is_passed_only_where_one_is_given():
    def command(job):
        return " ".join(generator_named("tlsload").invocation("tlsload", job).command)

    assert "--server-name" not in command(TARGET)
    assert "--server-name shop.example" in command(replace(TARGET, server_name="shop.example"))
