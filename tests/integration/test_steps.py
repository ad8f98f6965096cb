"""A step of several cells, on real servers."""

import contextlib
import os
import signal
from dataclasses import replace

import pytest

from tlslab import load_study, read_run, run_study
from tlslab.measure.kinds.handshake import HandshakeRunner
from tlslab.model.trial import MEASURED
from tlslab.plan.planner import Planner, Step


class InOneStep(Planner):
    """Measures every cell in one step, and ends there."""

    def next_step(self, trials):
        if any(trial.purpose == "measurement" for trial in trials):
            return None
        step = super().next_step(trials)
        if step.purpose != "measurement":
            return step
        proven = (trial for trial in trials if trial.status == "ok")
        cells = [replace(step.cells[0], cell=trial.cell, preflight=trial) for trial in proven]
        return Step(cells, "measurement")


@pytest.fixture
def one_step(stack, tmp_path, monkeypatch):
    """Runs it. `before_load` is given the contexts of all the step's cells."""

    def run(before_load, **settings):
        contexts, started, trial = [], HandshakeRunner.started, HandshakeRunner.trial

        def noting(self, context, planned):
            contexts.append(context)
            return started(self, context, planned)

        def watching(self, *arguments):
            before_load(contexts)
            return trial(self, *arguments)

        monkeypatch.setattr("tlslab.measure.runs.Planner", InOneStep)
        monkeypatch.setattr(HandshakeRunner, "started", noting)
        monkeypatch.setattr(HandshakeRunner, "trial", watching)
        brief = {"cores": 1, "connections": 4, "duration": "500ms", "max_warmup": "300ms"}
        run_study(load_study(stack=str(stack.folder), **brief, **settings), tmp_path / "run")
        return [t for t in read_run(tmp_path / "run").trials if t.purpose == "measurement"]

    return run


def server_pids(trial):
    return set(trial.evidence["edges"][0]["hosts"][0]["roles"]["server"]["processes"])


def test_two_servers_live_at_once_and_each_cell_gets_its_own_evidence(one_step):
    counts = []
    first, second = one_step(
        lambda contexts: counts.append([one.checked_counts().handshakes for one in contexts]),
        scenarios=["rsa2k", "mlkem768-mldsa65"],
        backend="built-in",
    )
    served = [trial.evidence["server"]["handshakes"] for trial in (first, second)]
    assert counts == [[0, 0], [served[0], 0]] and all(served)
    assert {first.status, second.status} <= set(MEASURED), (first.reason, second.reason)
    assert (first.step, second.step, second.number) == (first.number, first.number, first.step + 1)
    assert first.evidence["server_cpus"] == second.evidence["server_cpus"]
    assert server_pids(first).isdisjoint(server_pids(second))
    assert first.logs != second.logs
    done = {
        trial.cell["scenario"]: (trial.negotiated.group, [p.algorithm for p in trial.performed_by])
        for trial in (first, second)
    }
    assert done == {
        "rsa2k": ("X25519", ["X25519", "RSA-2048"]),
        "mlkem768-mldsa65": ("MLKEM768", ["ML-KEM-768", "ML-DSA-65"]),
    }
    for trial in (first, second):
        assert trial.metrics["server_cpu_us"] > 0 and trial.metrics["backend_cpu_us"] > 0


def test_a_server_that_dies_fails_its_own_cell_alone(one_step):
    def kill_the_first(contexts):
        first = contexts[0]
        for pid in first.processes(first.placement)["server"] if contexts[1:] else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        del contexts[1:]

    first, second = one_step(kill_the_first, scenarios=["rsa2k", "mlkem768-mldsa65"])
    assert first.status == "failed"
    assert second.status in MEASURED, second.reason
