"""Seeded synthetic runs. Every figure here is made up, and every run says so.

The noise imitates a small virtual machine, where one cell's CPU time a handshake ranged from
1134 to 1695 µs in slow and fast spells of seconds.

    python tests/support/synthetic.py FOLDER

writes the large run: 4 scenarios, 6 engines, 1-128 cores
"""

import itertools
import math
import random
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tlslab.model.cell import Cell
from tlslab.model.folder import Run
from tlslab.model.histogram import Histogram
from tlslab.model.paths import data_root
from tlslab.model.run import HostFacts, RunInfo
from tlslab.model.scenario import Scenario
from tlslab.model.stack import Artifact, Manifest
from tlslab.model.trial import LOWER_BOUND, Load, Negotiated, Performed, Trial
from tlslab.model.user_config import load

SCENARIOS = ("rsa2k", "x25519mlkem768-rsa2k", "mlkem768-mldsa65", "mlkem768-fndsa512")
CPU_US = {"X25519": 106, "ML-KEM-768": 38, "RSA-2048": 804, "ML-DSA-65": 1529, "Falcon-512": 301}
REST_US = 330
#: Between two trials a server is stopped, started and warmed up.
GAP_S = 0.7
SERVER_BYTES = dict(zip(SCENARIOS, (1310, 2400, 10_150, 3640), strict=True))
CLIENT_BYTES = dict(zip(SCENARIOS, (290, 1470, 1440, 1440), strict=True))
GENERATOR_US = {"tlsload": 110, "wrk2": 790, "k6": 1650}


@dataclass(frozen=True)
class FakeEngine:
    #: CPU microseconds of the algorithms that it takes over.
    cpu_us: dict
    contention: float = 0.0
    coherency: float = 0.0
    ceiling_per_s: float = math.inf


ENGINES = {
    "openssl": FakeEngine({k: v for k, v in CPU_US.items() if k != "Falcon-512"}, 0.002),
    "liboqs": FakeEngine({"ML-KEM-768": 20, "ML-DSA-65": 200, "Falcon-512": 301}, 0.01, 0.00025),
    "oqs": FakeEngine({"Falcon-512": 320}, 0.02, 0.0006),
    "qat-engine": FakeEngine({"RSA-2048": 60, "X25519": 40}, ceiling_per_s=42_000),
    "qat-sw": FakeEngine({"RSA-2048": 250, "X25519": 35}, 0.004),
    "gpu": FakeEngine(dict.fromkeys(list(CPU_US)[:4], 25), ceiling_per_s=110_000),
}


class Noise:
    """A machine that alternates between spells: 45% slower for about 3 s in every 12.

    `slowdown` has a geometric mean of 1, so a true figure is the geometric mean of its trials.
    """

    def __init__(self, seed, strength=1.0):
        self.random = random.Random(seed)
        self.strength = strength
        self.slow = self.random.random() < 0.25

    def slowdown(self, duration_s=2.0, gap_s=GAP_S):
        return math.exp((self.log_slowdown(duration_s, gap_s) - _bias(duration_s)) * self.strength)

    def log_slowdown(self, duration_s, gap_s):
        self._pass(gap_s)
        slow_share = self._pass(duration_s) / duration_s
        return -math.log(1 - slow_share + slow_share / 1.45) + self.random.gauss(0, 0.025)

    def _pass(self, seconds):
        slow_s = 0.0
        while (spell := self.random.expovariate(1 / 3 if self.slow else 1 / 9)) < seconds:
            slow_s += spell * self.slow
            seconds -= spell
            self.slow = not self.slow
        return slow_s + seconds * self.slow


@cache
def _bias(duration_s):
    noise = Noise(0)
    return sum(noise.log_slowdown(duration_s, 6) for _ in range(20_000)) / 20_000


@cache
def scenario_named(name):
    return load(Scenario, data_root() / "scenarios" / f"{name}.toml", name=name)


def true_costs(cell):
    """CPU microseconds of each algorithm of the cell, on one core."""
    costs = CPU_US | ENGINES[cell["engine"]].cpu_us
    return {name: costs[name] for name in scenario_named(cell["scenario"]).algorithms}


def true_rate(cell):
    """The peak rate of a cell, free of noise."""
    engine, n = ENGINES[cell["engine"]], cell.cores
    drag = 1 + engine.contention * (n - 1) + engine.coherency * n * (n - 1)
    return min(n * 1e6 / (REST_US + sum(true_costs(cell).values())) / drag, engine.ceiling_per_s)


def synthetic_run(
    path=Path("synthetic"),
    *,
    seed=0,
    scenarios=SCENARIOS[:3],
    engines=("openssl",),
    cores=(1, 2),
    repeats=5,
    factors=None,
    speed=lambda cell: 1.0,
    noise=1.0,
    duration_s=2.0,
    histograms=False,
    generator_limit_per_s=math.inf,
    shared_from_cores=math.inf,
    **info,
):
    """A run in memory; `write_run` puts it on disk.

    `factors` gives the values of further factors, as in {"stack": ["old", "new"]}. `speed(cell)`
    multiplies a cell's true rate: a regression, or drift. `info` overrides fields of RunInfo.
    """
    axes = {"scenario": scenarios, "engine": engines, "cores": cores} | (factors or {})
    cells = [
        Cell(factors=dict(zip(axes, row, strict=True))) for row in itertools.product(*axes.values())
    ]
    machine = Noise(seed, noise)
    trials = [_preflight(cell) for cell in cells]
    runnable = [trial.cell for trial in trials if trial.status == "ok"]
    for round_ in range(repeats):
        for cell in machine.random.sample(runnable, len(runnable)):
            pace = speed(cell) / machine.slowdown(duration_s)
            shared = cell.cores >= shared_from_cores
            trial = _measure(cell, pace, generator_limit_per_s, shared)
            trial.round, trial.elapsed_s = round_, duration_s + GAP_S
            if histograms:
                trial.histograms = _histograms(trial, np.random.default_rng([seed, len(trials)]))
            trials.append(trial)
    for number, trial in enumerate(trials):
        trial.number = number
    host = HostFacts(
        machine_id="private-machine-id",
        cpu_model="Synthetic CPU",
        sockets=2,
        cores=144,
        threads=288,
        memory_gb=512,
        virtual=True,
        price_per_hour=8.5,
    )
    fields = {
        "id": f"synthetic-{seed}",
        "started_at": "2026-01-01T00:00:00Z",
        "tlslab_version": "0.1.0",
        "origin": "synthetic",
        "study": {"duration_s": duration_s, "repeats": repeats},
        "seed": seed,
        "cells": cells,
        "scenarios": {name: scenario_named(name) for name in scenarios},
        "stacks": {name: _manifest(name) for name in axes.get("stack", ["default"])},
        "hosts": dict.fromkeys(axes.get("host", ["local"]), host),
    }
    return Run(Path(path), RunInfo(**fields | info), trials)


def large_run(path=Path("synthetic"), **changes):
    settings = {
        "scenarios": SCENARIOS,
        "engines": tuple(ENGINES),
        "cores": (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128),
        "repeats": 7,
        "noise": 0.4,
        "histograms": True,
        "generator_limit_per_s": 120_000,
        "shared_from_cores": 128,
    }
    return synthetic_run(path, **settings | changes)


def write_run(run):
    run.path.mkdir(parents=True, exist_ok=True)
    (run.path / "run.json").write_text(run.info.model_dump_json())
    lines = (trial.model_dump_json() + "\n" for trial in run.trials)
    (run.path / "trials.jsonl").write_text("".join(lines))
    return run.path


def _manifest(name):
    versions = {"haproxy": "3.0-synthetic", "openssl": f"3.5-{name}", "tlsload": "0.1-synthetic"}
    programs = {
        program: Artifact(path=f"/private/bin/{program}", version=version, sha256="0" * 64)
        for program, version in versions.items()
    }
    return Manifest(source="debian", programs=programs).sealed()


def _preflight(cell):
    scenario, name = scenario_named(cell["scenario"]), cell["engine"]
    taken, costs = ENGINES[name].cpu_us, true_costs(cell)
    trial = Trial(cell=cell, purpose="preflight", status="ok")
    trial.performed_by = [
        Performed(
            operation=scenario.operation(algorithm),
            algorithm=algorithm,
            engine=name if algorithm in taken else "liboqs" if "Falcon" in algorithm else "openssl",
        )
        for algorithm in costs
    ]
    if name == "oqs" and "ML-KEM-768" in costs and "Falcon-512" not in costs:
        trial.status, trial.reason = "fallback", "oqs was loaded, but openssl did all of the work."
    elif name == "openssl" and "Falcon-512" in costs:
        trial.status, trial.reason = "unsupported", "OpenSSL has no Falcon-512. Use liboqs."
    elif not costs.keys() & taken.keys():
        trial.status, trial.reason = "unsupported", f"{name} has none of these algorithms."
    elif ENGINES[name].ceiling_per_s == math.inf:
        total, signature = REST_US + sum(costs.values()), costs[scenario.signature]
        trial.metrics = {
            "key_exchange_cpu_share": (total - REST_US - signature) / total,
            "signature_cpu_share": signature / total,
        }
    if trial.status == "unsupported":
        trial.performed_by = []
    return trial


def _measure(cell, pace, generator_limit_per_s, shared):
    scenario, engine = scenario_named(cell["scenario"]), ENGINES[cell["engine"]]
    on_device = true_rate(cell) == engine.ceiling_per_s
    peak = true_rate(cell) * pace * (0.85 if shared else 1)
    cpu_us = 1e6 * (
        1 / true_rate(cell.changed(cores=1)) if on_device else cell.cores / true_rate(cell)
    )
    cpu_us /= pace
    rate, offered = min(peak, generator_limit_per_s), None
    trial = Trial(cell=cell, status="ok", limited_by="device" if on_device else "server-cpu")
    if cell["rate"] != "peak":
        share = 80 if cell["rate"] == "highest" else float(cell.text("rate").removesuffix("%"))
        rate = offered = true_rate(cell) * share / 100
        trial.limited_by = "offered-rate"
        if share > 100:
            rate, trial.status, trial.limited_by = peak, "overloaded", "server-cpu"
    elif rate < peak:
        trial.status, trial.limited_by = "client-limited", "generator"
        trial.reason = "The generator's cores were 99% busy. Add a load host with --lab."
        trial.notes.append(LOWER_BOUND)
    if shared:
        trial.notes.append("shared-cores")
    trial.load = Load(
        mode="open" if offered else "closed",
        connections=32 * cell.cores,
        offered_per_s=offered,
        latency_covers="request" if cell["generator"] == "wrk2" else "handshake",
    )
    trial.negotiated = Negotiated(
        group=scenario.group, signature=scenario.scheme, cipher=scenario.cipher, resumed=0
    )
    trial.metrics = {
        "handshakes_per_s": rate,
        "offered_per_s": offered,
        "server_cpu_us": cpu_us,
        "client_cpu_us": GENERATOR_US[cell["generator"]] / pace,
        "server_busy_share": min(rate * cpu_us / cell.cores / 1e6, 1),
        "error_share": 0.0,
        "server_handshake_bytes": SERVER_BYTES[scenario.name],
        "client_handshake_bytes": CLIENT_BYTES[scenario.name],
    }
    if engine.ceiling_per_s < math.inf:
        trial.counters = {
            name: round(rate * 2) for name in true_costs(cell) if name in engine.cpu_us
        }
    return trial


def _histograms(trial, generator):
    rate, offered = trial.metrics["handshakes_per_s"], trial.load.offered_per_s
    shape = generator.lognormal(0, 0.3, 300)
    if offered is None:
        return {"latency_us": Histogram.of(shape * trial.load.connections / rate * 1e6).encode()}
    service = (
        shape * trial.metrics["server_cpu_us"] / max(1 - offered / true_rate(trial.cell), 0.02)
    )
    wait = generator.exponential(60, 300)
    parts = {"latency_us": service + wait, "wait_us": wait, "service_us": service}
    return {name: Histogram.of(values).encode() for name, values in parts.items()}


if __name__ == "__main__":
    print(write_run(large_run(Path(sys.argv[1]))))
