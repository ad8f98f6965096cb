"""Before a cell is timed: does it negotiate the scenario, and who does the work?"""

from dataclasses import replace

from tlslab.generators import GENERATORS
from tlslab.hosts.process import last_words
from tlslab.hosts.snapshot import account, take_snapshot
from tlslab.measure.attribution import algorithms_of, traced_performers
from tlslab.measure.handshake import check_handshake
from tlslab.measure.load import job_for, make_load
from tlslab.measure.metrics import metrics_of
from tlslab.measure.refusal import Refusal
from tlslab.measure.stage import Stage
from tlslab.measure.verdict import find_fault
from tlslab.model.engine import OPENSSL
from tlslab.model.trial import Load, Trial
from tlslab.servers import SERVERS

_LOAD = Load(connections=8)


def preflight(stage: Stage) -> Trial:
    """Raises Refusal."""
    setup, cell = stage.setup, stage.cell
    scenario, engine = setup.scenario(cell), setup.engine(cell)
    record = Trial(cell=cell, purpose="preflight", status="ok")
    if setup.study.target:
        with stage.serving(0):
            record.negotiated = check_handshake(stage, scenario)
        return record

    with stage.serving(_LOAD.connections, traced=True) as roles:
        stage.await_server()
        record.negotiated = check_handshake(stage, scenario)
        # The first handshake pays for start-up, so the split of CPU time begins after it.
        processes, start = stage.processes(roles, stage.site), len(stage.launcher.events())
        before = take_snapshot(stage.site.host, processes, ())
        job = replace(job_for(stage, _LOAD, 0), duration_s=0.15, warmup_s=0, max_warmup_s=0)
        seen = make_load(stage, roles, job, GENERATORS["tlsload"], stage.stack.program("tlsload"))
        after = take_snapshot(stage.site.host, processes, ())

    # A starved host may fit no handshake into so short a window; the totals still tell.
    metrics = metrics_of(seen) | {"handshakes_per_s": seen.outcome.handshakes}
    if fault := find_fault(seen, metrics):
        raise Refusal("failed", fault)
    trace = stage.launcher.trace(start)
    if engine.library != OPENSSL:  # the tracer sees only OpenSSL, so the server counts for itself
        trace.performed.update({(a, engine.name): seen.counters[a] for a in scenario.algorithms})
    record.performed_by = traced_performers(trace, scenario, engine, setup.supplier(cell))
    if unseen := set(scenario.algorithms) - {entry.algorithm for entry in record.performed_by}:
        raise Refusal(
            "failed",
            f"the tracer did not see {' or '.join(sorted(unseen))} computed in the server, so "
            "nothing shows who did it. The server must use the stack's shared OpenSSL.",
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

    blocked = engine.asynchronous and not SERVERS[cell.text("server")].can_pause
    if not algorithms_of(record.performed_by, engine.name):
        others = ", ".join(f"{entry.algorithm} by {entry.engine}" for entry in record.performed_by)
        record.status = "fallback"
        record.reason = (
            f"{engine.name} did none of the work ({others}). {_why_idle(stage, blocked)}"
        )
    elif blocked:
        record.reason = (
            f"{cell['server']} cannot pause a handshake, so each worker waits for {engine.name} "
            "one operation at a time. Use haproxy to see what the engine can do."
        )
    _check_key_server(stage, record)
    return record


def _why_idle(stage: Stage, blocked: bool) -> str:
    modules = stage.equipment.server_modules
    loading = stage.openssl(modules, "list", "-providers")
    listed = {line.strip() for line in loading.stdout.splitlines()}
    for module in modules:
        # A provider that does not load is passed over in the config, but not when it is named.
        if not (loading.status or module.legacy_engine or module.name in listed):
            loading = stage.openssl(modules, "list", "-provider", module.path, "-providers")
    if loading.status:
        return f"Its module does not load: {loading.complaint}"
    if blocked:
        server = stage.cell["server"]
        return f"It may work only where handshakes pause, and in {server} they cannot. Use haproxy."
    said = last_words((stage.folder / "server.log").read_text(errors="replace"))
    return (
        "It may lack these algorithms under this OpenSSL, or its device: see `tlslab doctor`."
        + (f" The server said: {said}" if said else "")
    )


def _check_key_server(stage: Stage, record: Trial) -> None:
    """Its own trace shows whether the engine that it was given did the signing."""
    if not (keeper := stage.key_launcher) or not (work := stage.setup.key_cell(stage.cell)):
        return
    scenario, engine = stage.setup.scenario(stage.cell), keeper.equipment.engine
    signers = traced_performers(keeper.trace(), scenario, engine, stage.setup.supplier(work))
    record.evidence["key_server"] = [signer.model_dump() for signer in signers]
    if record.status == "ok" and not algorithms_of(signers, engine.name):
        by = " and ".join(signer.engine for signer in signers) or "nothing that the tracer saw"
        record.status = "fallback"
        record.reason = (
            f"in the key server {by} did the signing, not {engine.name}. See `tlslab doctor`."
        )
