"""Before a cell is timed: does it negotiate the scenario, and who does the work?"""

from dataclasses import replace

from tlslab.generators import GENERATORS
from tlslab.generators.base import NO_CLIENT_CERTIFICATE, Generator
from tlslab.hosts.process import last_words
from tlslab.hosts.snapshot import account, take_snapshot
from tlslab.measure.attribution import algorithms_of, traced_performers
from tlslab.measure.failures import OUTDATED_REMEDY, WRONG, refusal_for
from tlslab.measure.faults import find_fault
from tlslab.measure.handshake import Witnessed, check_handshake
from tlslab.measure.load import job_for, make_load
from tlslab.measure.metrics import metrics_of
from tlslab.measure.observation import Observation
from tlslab.measure.stage import Stage
from tlslab.model.causes import Cause
from tlslab.model.engine import OPENSSL
from tlslab.model.refusal import Refusal
from tlslab.model.trial import Load, Trial
from tlslab.servers import SERVERS

_LOAD = Load(connections=8)
_LOAD_S = 0.15
#: A target gets a handful of short connections, one at a time.
_TARGET_RATE_PER_S, _TARGET_REQUESTS = 50.0, 3


def preflight(stage: Stage) -> Trial:
    """Raises Refusal."""
    setup, cell = stage.setup, stage.cell
    scenario, engine = setup.scenario(cell), setup.engine(cell)
    if setup.study.target:
        return _check_target(stage)

    record = Trial(cell=cell, purpose="preflight", status="ok")
    with stage.serving(_LOAD.connections, traced=True) as roles:
        stage.await_server()
        witnessed = check_handshake(stage, scenario)
        # The first handshake pays for start-up, so the split of CPU time begins after it.
        processes, start = stage.processes(roles, stage.site), len(stage.launcher.events())
        before = take_snapshot(stage.site.host, processes, ())
        job = replace(job_for(stage, _LOAD, 0), duration_s=_LOAD_S, warmup_s=0, max_warmup_s=0)
        seen = make_load(stage, roles, job, _tlsload(stage), stage.stack.program("tlsload"))
        after = take_snapshot(stage.site.host, processes, ())

    # A starved host may fit no handshake into so short a window; the totals still tell.
    metrics = metrics_of(seen) | {"handshakes_per_s": seen.outcome.handshakes}
    if fault := find_fault(seen, metrics):
        raise fault
    _take_down(record, witnessed, seen)
    trace = stage.launcher.trace(start)
    if engine.library != OPENSSL:  # the tracer sees only OpenSSL, so the server counts for itself
        trace.performed.update({(a, engine.name): seen.counters[a] for a in scenario.algorithms})
    record.performed_by = traced_performers(trace, scenario, engine, setup.supplier(cell))
    if unseen := set(scenario.algorithms) - {entry.algorithm for entry in record.performed_by}:
        raise Refusal(
            "failed",
            f"the tracer did not see {' or '.join(sorted(unseen))} computed in the server, so "
            "nothing shows who did it. The server must use the stack's shared OpenSSL.",
            Cause.UNPROVEN,
        )
    server = account(before, after, "server")
    total_ns = server.used * (after.at_s - before.at_s) * 1e9 if server else 0
    total_ns = total_ns and max(total_ns, trace.cpu_ns.total())
    for operation in ("key-exchange", "signature"):
        known = total_ns and trace.cpu_ns[operation] and operation not in trace.paused
        share = round(trace.cpu_ns[operation] / total_ns, 4) if known else None
        record.metrics[f"{operation.replace('-', '_')}_cpu_share"] = share
    record.evidence = {
        "traced": [[algorithm, by, count] for (algorithm, by), count in trace.performed.items()],
        "witnesses": sorted(trace.witnesses),
    }

    blocked = engine.asynchronous and not stage.server.can_pause
    if not algorithms_of(record.performed_by, engine.name):
        others = ", ".join(f"{entry.algorithm} by {entry.engine}" for entry in record.performed_by)
        why, said = _why_idle(stage, blocked)
        record.status, record.cause = "fallback", Cause.NO_WORK
        record.reason = f"{engine.name} did none of the work ({others}). {why}"
        if said:
            raise Refusal(record.status, record.reason, record.cause, said)
    elif blocked:
        record.reason = (
            f"{cell['server']} cannot pause a handshake, so each worker waits for {engine.name} "
            "one operation at a time. Use haproxy to see what the engine can do."
        )
    _check_key_server(stage, record)
    return record


def _tlsload(stage: Stage) -> Generator:
    return stage.setup.generator(stage.cell.changed(generator="tlsload"))


def _check_target(stage: Stage) -> Trial:
    """Failures of only some connections are left to the trials, which can tell their share."""
    scenario, asked = stage.setup.scenario(stage.cell), stage.cell["rate"]
    # A rate that was chosen to stay under the server's limit holds here too.
    rate = _TARGET_RATE_PER_S if isinstance(asked, str) else min(_TARGET_RATE_PER_S, float(asked))
    with stage.serving(0) as roles:
        witnessed = check_handshake(stage, scenario)
        job = replace(
            job_for(stage, Load(mode="open", connections=1, offered_per_s=rate), 0),
            scenario=scenario.model_copy(
                update={"requests": min(scenario.requests, _TARGET_REQUESTS)}
            ),
            duration_s=_LOAD_S,
            warmup_s=0,
            max_warmup_s=0,
            arrivals="constant",
        )
        seen = make_load(stage, roles, job, _tlsload(stage), stage.stack.program("tlsload"))
    errors = seen.outcome.errors
    if wrong := next((kind for kind in WRONG if errors.get(kind)), None):
        raise refusal_for(seen, wrong)
    if errors and not seen.outcome.requests:
        raise refusal_for(seen, max(errors, key=errors.__getitem__))
    record = Trial(cell=stage.cell, purpose="preflight", status="ok")
    _take_down(record, witnessed, seen)
    return record


def _take_down(record: Trial, witnessed: Witnessed | None, seen: Observation) -> None:
    record.negotiated = witnessed.negotiated if witnessed else seen.outcome.negotiated
    if NO_CLIENT_CERTIFICATE in seen.outcome.notes:
        record.notes.append(NO_CLIENT_CERTIFICATE)
    elif witnessed and witnessed.certificate_requested and seen.outcome.outdated:
        raise Refusal(
            "unavailable",
            "the server asks for a client certificate, and this stack's tlsload is too old to "
            f"note that none is sent. {OUTDATED_REMEDY}",
        )


def _why_idle(stage: Stage, blocked: bool) -> tuple[str, str]:
    """In tlslab's words, and in those of the program that knows."""
    modules = stage.equipment.server_modules
    loading = stage.openssl(modules, "list", "-providers")
    listed = {line.strip() for line in loading.stdout.splitlines()}
    for module in modules:
        # A provider that does not load is passed over in the config, but not when it is named.
        if not (loading.status or module.legacy_engine or module.name in listed):
            loading = stage.openssl(modules, "list", "-provider", module.path, "-providers")
    if loading.status:
        return "Its module does not load.", loading.complaint
    if blocked:
        server = stage.cell["server"]
        why = f"It may work only where handshakes pause, and in {server} they cannot. Use haproxy."
        return why, ""
    said = last_words((stage.folder / "server.log").read_text(errors="replace"))
    why = "It may lack these algorithms under this OpenSSL, or its device: see `tlslab doctor`."
    return why, said


def _check_key_server(stage: Stage, record: Trial) -> None:
    """Its own trace shows whether the engine that it was given did the signing."""
    if not (keeper := stage.key_launcher) or not (work := stage.setup.key_cell(stage.cell)):
        return
    scenario, engine = stage.setup.scenario(stage.cell), keeper.equipment.engine
    signers = traced_performers(keeper.trace(), scenario, engine, stage.setup.supplier(work))
    record.evidence["key_server"] = [signer.model_dump() for signer in signers]
    if record.status == "ok" and not algorithms_of(signers, engine.name):
        by = " and ".join(signer.engine for signer in signers) or "nothing that the tracer saw"
        record.status, record.cause = "fallback", Cause.NO_WORK
        record.reason = (
            f"in the key server {by} did the signing, not {engine.name}. See `tlslab doctor`."
        )
