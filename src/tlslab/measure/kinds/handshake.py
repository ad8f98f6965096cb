"""One timed trial, with its verdict and its evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tlslab.adapters.generator import Job
from tlslab.hosts.probe import Proof
from tlslab.measure.evidence.attribution import (
    WHOLE,
    algorithms_of,
    counted_performers,
    is_partial,
    lacks_keys,
)
from tlslab.measure.evidence.limits import BUSY
from tlslab.measure.evidence.metrics import metrics_of
from tlslab.measure.evidence.observation import Observation
from tlslab.measure.evidence.verdict import judge
from tlslab.measure.instruments.counter_files import DEVICE_BUSY
from tlslab.measure.resources.probes import probe_of
from tlslab.measure.resources.resources import Resources
from tlslab.measure.trial.context import TrialContext
from tlslab.measure.trial.load import job_for, make_load
from tlslab.model.causes import Cause
from tlslab.model.scenario import Scenario
from tlslab.model.trial import DISTURBED, LOWER_BOUND, MEASURED, Trial
from tlslab.plan.planner import Step
from tlslab.plan.search import holds_objective
from tlslab.plan.window_length import LONGEST_S, needed_s, too_short

#: A search needs only to tell one load from the next.
CALIBRATION_S = 0.4


def timed_trial(context: TrialContext, step: Step, seed: int) -> Trial:
    """Raises Refusal."""
    assert step.load and step.preflight
    cell, study = context.cell, context.setup.study
    generator, engine = context.setup.generator(cell), context.setup.engine(cell)
    load = step.load
    if not study.connections:
        load = load.model_copy(
            update={"connections": min(load.connections, context.most_connections)}
        )
    with context.serving(load.connections) as roles:
        job = job_for(context, load, seed)
        if step.purpose == "calibration" and cell["rate"] == "peak":
            job = replace(
                job, duration_s=min(job.duration_s, max(CALIBRATION_S, generator.shortest_s))
            )
        seen = make_load(context, roles, job, generator, context.resources.generator_program)

    metrics = metrics_of(seen)
    traced = step.preflight.performed_by
    taken_on, key_server = algorithms_of(traced, engine.name), context.resources.key_server
    proof = _proof(context.resources, seen, seen.counters, taken_on, metrics)
    signing = (job.scenario.signature,)
    key_proof = (
        _proof(key_server, seen, seen.key_counters, signing, metrics) if key_server else Proof()
    )
    key_counters = {**seen.key_counters, **key_proof.counters}
    seeks_peak, saturated = cell["rate"] == "peak", proof.saturated or key_proof.saturated
    verdict = judge(seen, metrics, device_saturated=saturated, seeks_peak=seeks_peak)
    # Under an overload on purpose, latency is only the length of the trial.
    overloaded = seeks_peak and load.mode == "open"
    negotiated = seen.outcome.negotiated or step.preflight.negotiated
    if negotiated and seen.served:
        negotiated = negotiated.model_copy(update={"resumed": seen.served.resumed})
    trial = Trial(
        cell=cell,
        purpose=step.purpose,
        status=verdict.status,
        reason=verdict.reason,
        cause=verdict.cause,
        notes=[*verdict.notes, *engine.notes, *(key_server.engine.notes if key_server else ())],
        limited_by=verdict.limited_by,
        load=load.model_copy(
            update={"latency_covers": None if overloaded else seen.outcome.latency_covers}
        ),
        metrics=metrics,
        histograms={} if overloaded else dict(seen.outcome.histograms),
        negotiated=negotiated,
        performed_by=counted_performers(traced, job.scenario, engine.name, proof.shares),
        counters={**seen.counters, **proof.counters}
        | {f"key_server.{name.removeprefix('key_server.')}": n for name, n in key_counters.items()},
        elapsed_s=seen.load_s,
        evidence=_evidence(seen),
    )
    if trial.status in MEASURED and traced:
        _judge_attribution(trial, engine.name, taken_on, job.scenario)
    if trial.status in MEASURED and key_server:
        _judge_key_engine(trial, key_server.engine.name, key_proof)
    if cell["rate"] == "highest" and not holds_objective(trial, study):
        trial.notes.append("misses-objective")
    if cell["rate"] == "highest" and (step.from_bound or DISTURBED in trial.notes):
        trial.notes.append(LOWER_BOUND)
    if trial.cause == Cause.CLIENT_RESOURCES:
        trial.metrics["handshakes_per_s"] = metrics["handshakes_per_s"] or None
    elif step.purpose == "measurement" and (
        trial.status in MEASURED or trial.cause == Cause.SHORT_WINDOW
    ):
        _judge_window(trial, job)
    return trial


def _judge_window(trial: Trial, job: Job) -> None:
    wanted_s = needed_s(trial.cell, job.load, trial.metrics["handshakes_per_s"], job.duration_s)
    if wanted_s > job.duration_s:
        trial.status, trial.limited_by, trial.cause = "failed", "unknown", Cause.SHORT_WINDOW
        trial.reason = too_short(job.duration_s, wanted_s)
        if wanted_s <= LONGEST_S:
            trial.notes.append("short-window")


def _evidence(seen: Observation) -> dict[str, Any]:
    layout = seen.layout
    return {
        "server_cpus": list(layout.server_cpus),
        "server": seen.served and seen.served.model_dump(),
        "generators": [
            {"host": host, "cpus": list(cpus), **seen.outcome.raw[host]}
            for host, cpus in layout.load_cpus.items()
        ],
        "drops": dict(seen.drops),
        "behind": {
            role: {"host": host, "cpus": list(cpus)}
            for role, (host, cpus) in layout.supporting.items()
        },
        "edges": seen.edges_as_evidence(),
    }


def _proof(
    resources: Resources,
    seen: Observation,
    counters: Counter[str],
    algorithms: tuple[str, ...],
    metrics: Mapping[str, float | None],
) -> Proof:
    """The least that the device's and the module's counters each vouch for."""
    engine, signature = resources.engine, seen.job.scenario.signature
    before, after = seen.snapshots(resources.placement.name)
    # A resumed handshake has a key exchange, but no signature.
    rate = metrics["handshakes_per_s"]
    rate = metrics.get("full_handshakes_per_s", rate) if signature in algorithms else rate
    due = (rate or 0) * (after.at_s - before.at_s)
    proof = probe_of(engine).prove(before.files, after.files, due, algorithms, resources.options)
    shares = dict(proof.shares) if due else {}
    if engine.evidence.counter_files and seen.served:
        for algorithm in algorithms:
            if due := seen.served.handshakes - seen.served.resumed * (algorithm == signature):
                counted = counters[algorithm] / due
                shares[algorithm] = min(counted, shares.get(algorithm, counted))
    saturated = proof.saturated or counters[DEVICE_BUSY] >= BUSY * seen.load_s * 1e6
    return Proof(shares, proof.counters, saturated)


def _judge_key_engine(trial: Trial, engine: str, proof: Proof) -> None:
    share = min(proof.shares.values(), default=1.0)
    if not share:
        trial.status, trial.limited_by, trial.cause = "fallback", "unknown", Cause.NO_WORK
        trial.reason = (
            f"{engine}'s counters stood still in the key server, so software did its work. "
            "Check its device with `tlslab doctor`."
        )
    elif share < WHOLE and "partial" not in trial.notes:
        trial.notes.append("partial")


def _judge_attribution(
    trial: Trial, engine: str, taken_on: Sequence[str], scenario: Scenario
) -> None:
    if not algorithms_of(trial.performed_by, engine):
        trial.status, trial.limited_by, trial.cause = "fallback", "unknown", Cause.NO_WORK
        trial.reason = (
            f"{engine}'s counters stood still while the server completed its handshakes, so "
            "software did the work. Check its device with `tlslab doctor`."
        )
    elif is_partial(trial.performed_by, engine, taken_on) or lacks_keys(scenario, trial.counters):
        trial.notes.append("partial")
