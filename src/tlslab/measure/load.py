"""Loading a stage's server from every load host at once, and reading the window's edges."""

import threading
from collections import Counter
from functools import partial

from tlslab.generators import GENERATORS
from tlslab.generators.base import Generator, GeneratorError, Job, Outcome
from tlslab.generators.tlsload import INTERVAL_S
from tlslab.hosts.claims import LOOPBACK
from tlslab.hosts.process import Process, last_words
from tlslab.hosts.roles import Roles
from tlslab.hosts.together import together
from tlslab.measure.observation import KEY_SERVER, Observation, Placement
from tlslab.measure.refusal import Refusal
from tlslab.measure.shares import join_outcomes, split_job
from tlslab.measure.stage import Stage
from tlslab.measure.steady import is_steady
from tlslab.measure.window import TrialWindow
from tlslab.model.trial import Load
from tlslab.servers.base import KEYS_FOLDER, TRIAL_FOLDER, ServerCounts


def job_for(stage: Stage, load: Load, seed: int) -> Job:
    """The whole load of a timed trial, before it is split among hosts."""
    study, generator = stage.setup.study, GENERATORS[stage.cell.text("generator")]
    return Job(
        scenario=stage.setup.scenario(stage.cell),
        target=stage.target,
        foreign=bool(study.target) or stage.site.address != LOOPBACK,
        certificate=f"{KEYS_FOLDER}/leaf.pem" if stage.keys else None,
        folder=TRIAL_FOLDER,
        cpus=(),
        load=load,
        duration_s=max(study.duration_s, generator.shortest_s),
        warmup_s=max(study.warmup_s, generator.shortest_warmup_s),
        max_warmup_s=study.max_warmup_s,
        timeout_s=study.timeout_s,
        arrivals=study.arrivals,
        verify=study.verify or ("all" if study.target else "sample"),
        batch_wakeups=study.batch_wakeups,
        seed=seed,
        server_name=study.server_name,
    )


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
    placement = Placement(stage.site.name, given.server, load_cpus, behind)

    def key_counters() -> Counter[str]:
        return keeper.counters() if keeper else Counter()

    def start(host: str) -> Process:
        invocation = generator.invocation(program, jobs[host])
        return stage.start_generator(roles, loaders[host], invocation, jobs[host].cpus)

    processes = dict(zip(jobs, together(start, jobs), strict=True))
    drops_first = together(lambda site: Counter(site.drops()), sites)
    served_first, counters_first = stage.await_server(), stage.launcher.counters()
    key_counters_first = key_counters()
    window = TrialWindow(stage, roles, sites, placement, with_counts=not generator.counts_window)
    outcomes = _drive_all(stage, generator, jobs, processes, window)
    load_s = window.elapsed_s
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
    said = last_words(processes[host].log.read_text(errors="replace"))
    raise Refusal(
        "failed",
        f"{generator.name}{f' on {host}' * (len(jobs) > 1)} gave no result: "
        f"{str(error) or 'it stopped answering'}. "
        + (f"It said: {said}" if said else "It logged nothing."),
    )


def _since(first: ServerCounts | None, last: ServerCounts | None) -> ServerCounts | None:
    if not first or not last:
        return None
    return ServerCounts(**{k: None if v is None else v - getattr(first, k) for k, v in last})
