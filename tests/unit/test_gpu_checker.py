"""How engines/gpu/check judges its results and shares out cores."""

import importlib

import pytest
from product import CHECKOUT


@pytest.fixture
def checker(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "engines/gpu")
    return lambda name: importlib.import_module(f"checker.{name}")


def verdicts(checker, scenario=(), **header):
    """Those of made-up results, for the one scenario and the one kernel that they hold."""
    row = {"scenario": "rsa2k", "ratio": 3.0, "rival": "qat-sw", "client_limited": []}
    row["open_loop"] = {"p99_ms": 9.9, "missed": 0, "handshakes": 50_000}
    timed = [{"kernel": "mldsa65_sign", "operations_per_s": rate} for rate in (1e5, 5e5, 4e5)]
    steps = {"kernels": {"rows": timed}, "scenarios": {"rows": [row | dict(scenario)]}}
    results = {
        "emulated": False,
        "quick": False,
        "device": "NVIDIA H100 80GB HBM3",
        "engine": "gpu",
    }
    results |= {"server_cpus": list(range(8)), "steps": steps} | header
    judged = list(checker("targets").judge(results))
    assert all(row["verdict"].startswith("not judged") for row in judged if row["figure"] is None)
    return [row["verdict"].removeprefix("not judged: ") for row in judged if row["figure"]]


def test_targets_are_judged_only_where_the_evidence_allows(checker):
    limit = "the generator was the limit"
    assert verdicts(checker) == ["met"] * 3
    assert verdicts(checker, {"ratio": 2.9})[1] == "missed"
    assert verdicts(checker, {"client_limited": ["gpu"]})[1] == "met"
    assert verdicts(checker, {"client_limited": ["qat-sw"]})[1] == limit
    assert verdicts(checker, {"client_limited": ["gpu"], "ratio": 2.9})[1] == limit
    assert verdicts(checker, {"open_loop": {"p99_ms": 10.0}})[2] == "missed"
    assert (
        verdicts(checker, {"open_loop": {"p99_ms": 1, "missed": 9, "handshakes": 99}})[2]
        == "missed"
    )
    assert verdicts(checker, device="NVIDIA A100") == ["the device is no H100"] * 3
    assert verdicts(checker, server_cpus=[0, 1]) == [
        "met",
        *["the server had 2 threads, not 8"] * 2,
    ]


@pytest.mark.parametrize(
    ("cores", "threads", "expected"),
    [(2, 1, (1, 1)), (8, 2, (8, 4)), (16, 1, (8, 8)), (48, 2, (8, 8))],
)
def test_server_and_generator_share_no_core(checker, cores, threads, expected):
    layout = [[core + thread * cores for thread in range(threads)] for core in range(cores)]
    server, load = checker("bench").share_cpus(layout)
    assert (len(server), len({cpu % cores for cpu in server})) == expected
    assert load and {cpu % cores for cpu in server}.isdisjoint(cpu % cores for cpu in load)
