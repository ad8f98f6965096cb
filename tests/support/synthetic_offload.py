"""Seeded synthetic primitives, workloads and key servers. Every figure here is made up.

python tests/support/synthetic_offload.py FOLDER     writes one run of each into it
"""

import itertools
import math
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from synthetic import GAP_S, Noise, scenario_named, synthetic_run, write_run

from tlslab.model.algorithms import SIZED
from tlslab.model.cell import Cell
from tlslab.model.histogram import Histogram
from tlslab.model.kinds import PRIMITIVE
from tlslab.model.trial import Load, Performed, Trial

#: OpenSSL's microseconds an operation, and nanoseconds a byte.
FIXED_US = {
    "RSA-2048 sign": 800,
    "X25519 keygen": 45,
    "X25519 derive": 55,
    "ML-KEM-768 encapsulate": 36,
    "ML-DSA-65 sign": 1500,
    "SHA2-256 digest": 0.2,
    "SHA2-256 chain": 0.2,
    "SHA2-512 digest": 0.25,
}
NS_PER_BYTE = {"SHA2-256": 2.0, "SHA2-512": 0.4}
#: Against OpenSSL: the time of an operation's fixed part.
SOFTWARE = {"openssl": 1.0, "ring": 1.7, "aws-lc": 0.8}


@dataclass(frozen=True)
class Device:
    delay_us: float = 60.0
    ns_per_byte: float = 1.0
    #: The CPU that it takes to submit an operation and collect it.
    submit_us: float = 4.0
    public_key_per_s: float = 42_500
    #: Each further thread slows all by this share, as a lock in a driver does.
    contention: float = 0.0


DEVICE = Device()
ENGINES = {name: {"asynchronous": False} for name in (*SOFTWARE, "liboqs")} | {
    "qat-provider": {"asynchronous": True, "options": {"devices": {"default": 1}}},
    "gpu": {"asynchronous": True},
    "keyless": {"asynchronous": True},
}


def true_operations(cell, device=DEVICE):
    """A primitive's rate and its CPU time, free of noise."""
    amount = 55 if cell["operation"] == "chain" else cell.factors.get("size_bytes", 0)
    if cell["engine"] in SOFTWARE:
        us = FIXED_US[cell.subject] * SOFTWARE[cell["engine"]]
        us += amount * NS_PER_BYTE.get(cell["algorithm"], 0) / 1000
        return cell.cores * 1e6 / us, us
    busy_us = amount * device.ns_per_byte / 1000 if amount else 1e6 / device.public_key_per_s
    waiting_us = (device.delay_us + busy_us) / max(cell["depth"], 1)
    rate = min(cell.cores * 1e6 / max(waiting_us, device.submit_us), 1e6 / busy_us)
    return rate / (1 + device.contention * (cell.cores - 1)), device.submit_us


def primitive_run(
    path=Path("synthetic"),
    *,
    seed=0,
    subjects=("RSA-2048 sign",),
    engines=("openssl", "ring", "aws-lc", "qat-provider"),
    cores=(1,),
    depths=(1, 64),
    sizes=(32, 256, 2048, 16_384, 131_072, 1 << 20, 4 << 20),
    repeats=5,
    noise=0.3,
    duration_s=2.0,
    device=DEVICE,
    histograms=False,
    speed=lambda cell: 1.0,
    **info,
):
    cells = []
    for subject, engine, n in itertools.product(subjects, engines, cores):
        algorithm, operation = subject.split()
        base = {"algorithm": algorithm, "operation": operation, "engine": engine, "cores": n}
        amounts = [{"size_bytes": size} for size in sizes] if operation in SIZED else [{}]
        for depth, amount in itertools.product([0] if engine in SOFTWARE else depths, amounts):
            cells.append(Cell(kind=PRIMITIVE, factors=base | {"depth": depth} | amount))
    run = synthetic_run(path, seed=seed, scenarios=(), engines=(), cells=cells, **info)
    run.info.engines = ENGINES
    machine, shapes = Noise(seed, noise), np.random.default_rng(seed)
    for round_ in range(repeats):
        for cell in machine.random.sample(cells, len(cells)):
            trial = _primitive(cell, device, speed(cell) / machine.slowdown(duration_s))
            trial.number, trial.round = len(run.trials), round_
            trial.elapsed_s = duration_s + GAP_S
            if histograms:
                mean_ns = trial.load.connections / trial.metrics["operations_per_s"] * 1e9
                spread = shapes.lognormal(0, 0.2, 100) * mean_ns
                trial.histograms = {"latency_ns": Histogram.of(spread).encode()}
            run.trials.append(trial)
    return run


#: What a connection costs beyond its handshake, and the signing that each engine does.
REQUEST_US, REST_US, SIGNING_US = 25, 400, {"openssl": 800, "gpu": 20, "aws-lc": 600, "keyless": 40}
KEY_SERVER_US, ROUND_TRIP_US = 850, 1200


def true_connection_us(cell):
    rest = REST_US * (0.5 if cell["server"] == "rustls" else 1)
    signing = SIGNING_US[cell["engine"]] * (1 if cell["scenario"] == "rsa2k" else 1.5)
    return rest + signing * (1 - cell["resumed"]) + REQUEST_US * (cell["requests"] - 1)


def workload_run(path=Path("synthetic"), *, engines=("openssl", "gpu"), workloads=({},), **changes):
    """`workloads` are the factors of each; the engine aws-lc runs under rustls."""
    settings = {"scenarios": ["rsa2k"], "cores": [1], "noise": 0.2} | changes
    run = synthetic_run(path, engines=["openssl"], **settings)
    cells = [
        cell.changed(engine=name, server="rustls" if name == "aws-lc" else "haproxy", **workload)
        for cell in run.info.cells
        for workload in workloads
        for name in engines
    ]
    machine = Noise(run.info.seed, settings["noise"])
    run.info.cells, run.info.engines = cells, ENGINES
    run.trials[:] = [
        _connection(cell, 1 / machine.slowdown(), round_)
        for round_ in range(settings.get("repeats", 5))
        for cell in machine.random.sample(cells, len(cells))
    ]
    return run


def _primitive(cell, device, pace):
    rate, cpu_us = true_operations(cell, device)
    more, _ = true_operations(cell.changed(depth=4096, cores=cell.cores), device)
    saturated = cell["engine"] not in SOFTWARE and math.isclose(rate, more) and rate * cpu_us < 9e5
    metrics = {"operations_per_s": rate * pace, "operation_cpu_us": cpu_us / pace}
    if "size_bytes" in cell.factors:
        metrics["bytes_per_s"] = rate * pace * cell["size_bytes"]
    did = Performed(operation=cell["operation"], algorithm=cell["algorithm"], engine=cell["engine"])
    return Trial(
        cell=cell,
        status="ok",
        limited_by="device" if saturated else "server-cpu",
        metrics=metrics,
        load=Load(connections=cell.cores * max(cell["depth"], 1)),
        performed_by=[did],
    )


def _connection(cell, pace, round_):
    cpu_us, engine = true_connection_us(cell) / pace, cell["engine"]
    rate, scenario = cell.cores * 1e6 / cpu_us, scenario_named(cell["scenario"])
    trial = Trial(cell=cell, status="ok", limited_by="server-cpu", round=round_, elapsed_s=10)
    trial.metrics = {
        "handshakes_per_s": rate,
        "server_cpu_us": cpu_us,
        "requests_per_s": rate * cell["requests"],
        "body_bytes_per_s": rate * cell["requests"] * (cell["response_bytes"] or 2),
    }
    if cell["resumed"]:
        full = rate * (1 - cell["resumed"])
        trial.metrics |= {"resumed_share": cell["resumed"], "full_handshakes_per_s": full}
    if engine == "keyless":
        trial.metrics["key_server_cpu_us"] = KEY_SERVER_US * (1 - cell["resumed"]) / pace
        trial.metrics["key_server_wait_us"] = ROUND_TRIP_US / pace
    for algorithm in scenario.algorithms:
        half = scenario.operation(algorithm)
        left = (engine, half) == ("keyless", "key-exchange") or algorithm == "Falcon-512"
        by = ("liboqs" if half == "signature" else "openssl") if left else engine
        trial.performed_by.append(Performed(operation=half, algorithm=algorithm, engine=by))
    if engine == "gpu":
        trial.counters = {
            "operations.cuda": 9900,
            "operations.cpu": 100,
            "batches": 330,
            "batched": 9900,
            "batch_size.16": 110,
            "batch_size.32": 220,
            "wait_us.queue": 990_000,
            "wait_us.backend": 4_950_000,
            "fallback.overload": 100,
            "fallback.fault": 0,
        }
    return trial


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    runs = [
        primitive_run(
            folder / "speed",
            subjects=list(FIXED_US)[:4],
            cores=(1, 2, 4, 8),
            depths=(1, 8, 64),
            device=Device(contention=0.15),
            histograms=True,
        ),
        primitive_run(folder / "crossovers", subjects=list(FIXED_US)[5:], histograms=True),
        workload_run(
            folder / "workloads",
            scenarios=["rsa2k", "mlkem768-mldsa65"],
            engines=["openssl", "gpu", "keyless", "aws-lc"],
            workloads=[{}, {"resumed": 0.9}, {"requests": 100, "response_bytes": 16_384}],
        ),
    ]
    print(*map(write_run, runs), sep="\n")
