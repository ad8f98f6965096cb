"""Starting, resuming and repeating a run."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from tlslab.hosts.claims import scratch_folder
from tlslab.hosts.together import together
from tlslab.measure.equipment import equip, outside_artifacts
from tlslab.measure.runner import Runner
from tlslab.measure.sites import Sites, open_sites
from tlslab.measure.stacks import named_stacks, same_stacks, stacks_for
from tlslab.measure.support import refusal
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError
from tlslab.model.folder import RunWriter, append_to_run, create_run, read_run, refuse_used
from tlslab.model.progress import Progress
from tlslab.model.refusal import Refusal
from tlslab.model.run import HostFacts, RunInfo
from tlslab.model.stack import Artifact, Stack
from tlslab.model.trial import Trial
from tlslab.plan.planner import Planner
from tlslab.plan.setup import Setup

_SAME_HOST = ("machine_id", "fingerprint", "usable_cpus", "kernel", "governor", "turbo", "runtime")
_TARGET_CAVEAT = (
    "This server was measured from the client's side alone. Missing evidence: its own counts, "
    "CPU time, cores and versions, who performed its cryptography, and what limited it."
)


@dataclass(frozen=True)
class Session:
    """A run whose folder is held, with all that it needs to go on."""

    writer: RunWriter
    #: Measures whatever is left.
    complete: Callable[[], None]


@contextlib.contextmanager
def new_run(
    setup: Setup, out: Path, command: str, progress: Progress, mirror: str | None = None
) -> Iterator[Session]:
    refuse_used(out)
    named_stacks(setup)
    with open_sites(setup) as sites:
        cells = setup.cells(sites.core_counts)
        _start_runtimes(sites, setup.study.runtime, progress)
        stacks = stacks_for(setup, cells, sites, progress, mirror)
        seed = secrets.randbelow(2**32) if setup.study.seed is None else setup.study.seed
        info = _describe(setup, cells, seed, stacks, sites, f"{command} --seed {seed}")
        with create_run(out, info) as writer:
            yield _session(setup, info, stacks, sites, writer, [], progress)


@contextlib.contextmanager
def repeated_run(
    old: RunInfo, out: Path, runtime_name: str | None, progress: Progress, mirror: str | None = None
) -> Iterator[Session]:
    """The same cells, in the same order, on the same bits. The host may be another."""
    setup = Setup.stored(old)
    refuse_used(out)
    runtime = runtime_name or _runtime_of(old, setup)
    with open_sites(setup, runtime) as sites:
        _refuse_other_servers(old, sites)
        _start_runtimes(sites, runtime, progress)
        stacks = (
            same_stacks(setup, old.stacks, sites, progress, mirror)
            if old.stacks
            else stacks_for(setup, old.cells, sites, progress, mirror)
        )
        info = _describe(setup, old.cells, old.seed, stacks, sites, old.command)
        _refuse_other_files(old, info.outside)
        if any(
            facts.fingerprint != info.hosts[name].fingerprint for name, facts in old.hosts.items()
        ):
            progress.say("The server's hardware differs from the first run's.")
        with create_run(out, info) as writer:
            yield _session(setup, info, stacks, sites, writer, [], progress)


@contextlib.contextmanager
def resumed_run(path: Path, progress: Progress, mirror: str | None = None) -> Iterator[Session]:
    info = read_run(path, evidence=False).info
    setup = Setup.stored(info)
    runtime = _runtime_of(info, setup)
    with append_to_run(path) as writer, open_sites(setup, runtime) as sites:
        _refuse_other_hosts(path, info, sites)
        _start_runtimes(sites, runtime, progress)
        stacks = same_stacks(setup, info.stacks, sites, progress, mirror) if info.stacks else {}
        _refuse_other_files(info, _outside(setup, info.cells, stacks, sites))
        trials = read_run(path, evidence=False).trials
        yield _session(setup, info, stacks, sites, writer, trials, progress)


def _session(
    setup: Setup,
    info: RunInfo,
    stacks: Mapping[str, Stack],
    sites: Sites,
    writer: RunWriter,
    trials: list[Trial],
    progress: Progress,
) -> Session:
    def complete() -> None:
        with scratch_folder() as scratch:
            runner = Runner(setup, stacks, sites, scratch, progress)
            planner = Planner(setup, info.cells, info.seed, info.hosts, len(trials))
            runner.run(planner, writer, trials)

    return Session(writer, complete)


def _runtime_of(info: RunInfo, setup: Setup) -> str:
    """A lab's hosts each choose their own."""
    return setup.study.runtime if setup.study.lab else info.runtime or "auto"


def _start_runtimes(sites: Sites, asked: str, progress: Progress) -> None:
    swept = sum(together(lambda site: site.runtime.sweep(), sites.all))
    names = " and the ".join(dict.fromkeys(site.runtime.name for site in sites.all))
    progress.say(f"Using the {names} runtime{' (chosen by auto)' * (asked == 'auto')}.")
    if swept:
        progress.say(f"Removed {swept} container{'s' * (swept != 1)} that a killed run left.")


def _describe(
    setup: Setup,
    cells: Sequence[Cell],
    seed: int,
    stacks: Mapping[str, Stack],
    sites: Sites,
    command: str | None,
) -> RunInfo:
    study, now = setup.study, datetime.now(UTC)
    facts = _facts(sites)
    return RunInfo(
        id=new_id(now),
        started_at=now.isoformat(timespec="seconds"),
        tlslab_version=version("tlslab"),
        title=study.title,
        study=study.model_dump(mode="json", exclude_none=True),
        seed=seed,
        command=command,
        runtime=sites.all[0].runtime.name,
        cells=list(cells),
        scenarios=setup.scenarios,
        engines={name: engine.model_dump(mode="json") for name, engine in setup.engines.items()},
        templates=setup.templates,
        stacks={key: stack.manifest for key, stack in stacks.items()},
        hosts={name: facts[name] for name in sites.servers},
        load_hosts={site.name: facts[site.name] for site in sites.others},
        outside=_outside(setup, cells, stacks, sites),
        caveats=[_TARGET_CAVEAT] if study.target else [],
    )


def new_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def _outside(
    setup: Setup, cells: Sequence[Cell], stacks: Mapping[str, Stack], sites: Sites
) -> dict[str, Artifact]:
    mounts = []
    for cell in cells:
        if stacks and not refusal(setup, cell, sites):
            with contextlib.suppress(Refusal):
                mounts += equip(setup, cell, stacks[cell.text("stack")], sites).mounts
    return outside_artifacts(mounts)


def _facts(sites: Sites) -> dict[str, HostFacts]:
    return dict(together(lambda site: (site.name, site.facts()), sites.all))


def _refuse_other_servers(old: RunInfo, sites: Sites) -> None:
    if missing := old.hosts.keys() - sites.servers.keys():
        raise InputError(
            f"the run measured {min(missing)}, which is no server of the lab now. "
            "Restore it in the lab file, or start a new run with `tlslab run`."
        )


def _refuse_other_hosts(path: Path, old: RunInfo, sites: Sites) -> None:
    then, now = old.hosts | old.load_hosts, _facts(sites)
    changes = [f"its hosts were {', '.join(then)}"] * (then.keys() != now.keys())
    changes += [
        f"the {fact.replace('_', ' ')} of {name} was {getattr(then[name], fact)} "
        f"and is {getattr(now[name], fact)}"
        for name in then.keys() & now.keys()
        for fact in _SAME_HOST
        if getattr(then[name], fact) != getattr(now[name], fact)
    ]
    if changes:
        raise InputError(
            f"{path} was measured on another host, or its host has changed: {changes[0]}. "
            "Resume it where it began, or measure it afresh with `tlslab rerun`."
        )


def _refuse_other_files(old: RunInfo, now: Mapping[str, Artifact]) -> None:
    for name, artifact in old.outside.items():
        if now.get(name) != artifact:
            raise InputError(
                f"the run used your own {name} (SHA-256 {artifact.sha256[:12]}), which is missing "
                "or has changed. Bring that file back, or start a new run with `tlslab run`."
            )
