"""Loading a stage's server from every load host at once, and reading the window's edges."""

import threading
from collections import Counter
from dataclasses import replace
from functools import partial

from tlslab.generators import GENERATORS
from tlslab.generators.base import Generator, GeneratorError, Job, Outcome
from tlslab.generators.tlsload import INTERVAL_S
from tlslab.hosts.claims import LOOPBACK
from tlslab.hosts.process import Process, last_words
from tlslab.hosts.roles import Roles
from tlslab.hosts.site import Site
from tlslab.hosts.sockets import free_ports, is_this_machine, listen_overflows
from tlslab.hosts.together import together
from tlslab.measure.observation import KEY_SERVER, Observation, Placement
from tlslab.measure.shares import join_outcomes, split_job
from tlslab.measure.stage import Stage
from tlslab.measure.steady import is_steady
from tlslab.measure.window import TrialWindow
from tlslab.model.causes import Cause
from tlslab.model.refusal import Refusal
from tlslab.model.trial import Load
from tlslab.servers.base import KEYS_FOLDER, TRIAL_FOLDER, ServerCounts

_OWN_DESCRIPTORS = 16


def job_for(stage: Stage, load: Load, seed: int) -> Job:
    """The whole load of a timed trial, before it is split among hosts."""
    study, generator = stage.setup.study, stage.setup.generator(stage.cell)
    return Job(
        scenario=stage.setup.scenario(stage.cell),
        target=stage.target,
        foreign=bool(study.target) or stage.site.address != LOOPBACK,
        certificate=f"{KEYS_FOLDER}/leaf.pem" if stage.keys else None,
        folder=TRIAL_FOLDER,
        cpus=(),
        load=load,
        duration_s=max(load.window_s or study.duration_s, generator.shortest_s),
        warmup_s=max(study.warmup_s, generator.shortest_warmup_s),
        max_warmup_s=study.max_warmup_s,
        timeout_s=study.timeout_s,
        arrivals=study.arrivals,
        verify=study.verify or ("all" if _needs_secrecy(stage) else "sample"),
        batch_wakeups=study.batch_wakeups,
        seed=seed,
        server_name=study.server_name,
    )


def _needs_secrecy(stage: Stage) -> bool:
    """Whether connections carry anything of the user's beyond one host. Cheap keys hide nothing."""
    scenario = stage.setup.scenario(stage.cell)
    own = scenario.service or scenario.path != "/" or stage.setup.template(stage.cell) is not None
    travels = any(site is not stage.site for site in stage.equipment.loaders)
    return bool(stage.setup.study.target or (own and travels))


def make_load(
    stage: Stage, roles: Roles, job: Job, generator: Generator, program: str
) -> Observation:
    """Raises Refusal, or HostLostError."""
    loaders = {site.name: site for site in stage.equipment.loaders}
    jobs = split_job(job, {site.name: cpus for site, cpus in stage.equipment.loaders.items()})
    given, keeper = stage.equipment.allocation, stage.key_launcher
    sites = [stage.site, *(loaders[host] for host in jobs)]
    behind = {role: (stage.site.name, cpus) for role, cpus in given.behind.items()}
    if keeper:
        sites.append(keeper.site)
        behind[KEY_SERVER] = (keeper.site.name, keeper.equipment.allocation.server)
    sites = list(dict.fromkeys(sites))
    load_cpus = {host: jobs[host].cpus for host in jobs}
    target = stage.setup.study.target
    beside_target = bool(target and is_this_machine(target))
    placement = Placement(stage.site.name, given.server, load_cpus, behind, beside_target)

    def key_counters() -> Counter[str]:
        return keeper.counters() if keeper else Counter()

    def start(host: str) -> Process:
        invocation = generator.invocation(program, jobs[host])
        return stage.start_generator(roles, loaders[host], invocation, jobs[host].cpus)

    processes = dict(zip(jobs, together(start, jobs), strict=True))
    drops_first = together(lambda site: Counter(site.drops()), sites)
    served_first, counters_first = stage.await_server(), stage.launcher.counters()
    key_counters_first, overflows_first = key_counters(), listen_overflows(stage.site.host)
    window = TrialWindow(stage, roles, sites, placement, with_counts=not generator.counts_window)
    outcomes = _drive_all(stage, generator, jobs, processes, window)
    load_s = window.elapsed_s
    overflows = listen_overflows(stage.site.host) - overflows_first
    outcomes = {h: _naming_lacks(o, stage, loaders[h], jobs[h]) for h, o in outcomes.items()}
    served = _since(served_first, stage.checked_counts())
    drops_last = together(lambda site: Counter(site.drops()), sites)
    risen = zip(sites, drops_first, drops_last, strict=True)
    return Observation(
        placement,
        *window.edges,
        job=job,
        outcome=join_outcomes(outcomes),
        served=served,
        counters=stage.launcher.counters() - counters_first,
        key_counters=key_counters() - key_counters_first,
        load_s=load_s,
        listen_overflows=overflows if beside_target or not target else 0,
        drops={site.name: last - first for site, first, last in risen if last - first},
    )


def _drive_all(
    stage: Stage,
    generator: Generator,
    jobs: dict[str, Job],
    processes: dict[str, Process],
    window: TrialWindow,
) -> dict[str, Outcome]:
    failures: list[tuple[str, Exception]] = []

    def drive(host: str) -> Outcome | None:
        load = jobs[host].load
        expected = load.offered_per_s and load.offered_per_s * INTERVAL_S
        steady = partial(is_steady, connections=load.connections, expected=expected)
        try:
            return generator.drive(processes[host], jobs[host], window, steady)
        except threading.BrokenBarrierError:
            return None
        except Exception as error:
            failures.append((host, error))
            window.abort()
            return None

    outcomes = dict(zip(jobs, together(drive, jobs), strict=True))
    if not failures:
        return {host: outcome for host, outcome in outcomes.items() if outcome}
    host, error = failures[0]
    if not isinstance(error, GeneratorError | TimeoutError):
        raise error
    stage.checked_counts()  # a server that died is the likelier cause
    # A GeneratorError may carry the program's own words after our sentence.
    what, *printed = error.args or ("it stopped answering",)
    said = last_words("\n".join([*printed, processes[host].log.read_text(errors="replace")]))
    place = f" on {host}" if len(jobs) > 1 else ""
    raise Refusal(
        "failed", f"{generator.name}{place} gave no result: {what}.", Cause.TOOL_FAILED, said
    )


def _naming_lacks(outcome: Outcome, stage: Stage, site: Site, job: Job) -> Outcome:
    """A tool that says only that it could not connect may have lacked ports or descriptors."""
    if "connect" not in outcome.errors:
        return outcome
    ports = free_ports(site.host, int(job.target.rpartition(":")[2]))
    if site.most_descriptors(stage.stack) < job.load.connections + _OWN_DESCRIPTORS:
        kind = "client-descriptors"
    elif ports is not None and ports < job.load.connections:
        kind = "client-ports"
    else:
        return outcome
    errors = {kind if name == "connect" else name: n for name, n in outcome.errors.items()}
    return replace(outcome, errors=errors)


def _since(first: ServerCounts | None, last: ServerCounts | None) -> ServerCounts | None:
    if not first or not last:
        return None
    return ServerCounts(**{k: None if v is None else v - getattr(first, k) for k, v in last})
