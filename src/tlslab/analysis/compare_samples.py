"""A run as comparisons see it: for each cell, the logarithms of its figures by round."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from tlslab.analysis.cells import Group, group_trials
from tlslab.analysis.metrics import (
    KEY_SERVER_CPU,
    RATE,
    TOTAL_CPU,
    cpu_metric,
    rate_metric,
    value_of,
)
from tlslab.model.causes import Cause
from tlslab.model.cell import Cell
from tlslab.model.folder import Run
from tlslab.model.histogram import Histogram
from tlslab.model.run import HostFacts, RunInfo
from tlslab.model.trial import Load, Trial

P50, P99 = "latency_p50_ms", "latency_p99_ms"
_PERCENTILES = {P50: 50, P99: 99}


@dataclass(frozen=True)
class Sample:
    cell: Cell
    status: str
    cause: Cause | None
    notes: frozenset[str]
    #: The hardware that served it.
    fingerprint: str
    #: The digest of the stack that served it.
    stack: str | None
    load: Load | None
    #: On a virtual machine, how long all of that host's timed trials took.
    watched_s: float | None
    #: By metric, then by round.
    logs: dict[str, dict[int, float]]

    @property
    def key(self) -> str:
        """Equal for the same cell in other runs, whatever its host is called there."""
        return self.cell.without("host").id

    @property
    def headline(self) -> str | None:
        """The one figure that says how fast this cell is."""
        if self.cell["rate"] not in ("peak", "highest"):
            return self.cost if self.cost in self.logs else None
        return rate_metric(self.cell) if rate_metric(self.cell) in self.logs else None

    @property
    def cost(self) -> str:
        """Its CPU time, on both sides where it has a key server."""
        return TOTAL_CPU if TOTAL_CPU in self.logs else cpu_metric(self.cell)

    def mean(self, metric: str) -> float:
        return fmean(self.logs[metric].values())


@dataclass(frozen=True)
class SampledRun:
    info: RunInfo
    samples: list[Sample]


def sample_run(run: Run) -> SampledRun:
    groups = group_trials(run.trials, run.info.cells, run.info.hosts)
    return SampledRun(run.info, [_sample(group, run.info) for group in groups])


def is_rate(metric: str) -> bool:
    """More of a rate is better, and less of everything else."""
    return metric.endswith("_per_s") and metric != "offered_per_s"


def _sample(group: Group, info: RunInfo) -> Sample:
    cell = group.cell
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in group.used:
        for metric, value in _figures(trial):
            if value is not None and 0 < value < math.inf:
                values[metric][trial.round].append(math.log(value))
    logs = {
        metric: {number: fmean(found) for number, found in rounds.items()}
        for metric, rounds in values.items()
    }
    load = _load(group.used)
    if cell["rate"] == "highest" and RATE in logs:
        # One search found this rate. The trials that then ran at it are not repeats of the search.
        logs[RATE] = {0: fmean(logs[RATE].values())}
    notes = {note for trial in group.deciding for note in trial.notes}
    if group.used and any(t.status in ("failed", "fallback") for t in group.of("measurement")):
        notes.add("failed-trials")
    stack = info.stacks.get(cell.text("stack"))
    return Sample(
        cell=cell,
        status=group.status,
        cause=next((trial.cause for trial in group.deciding if trial.cause), None),
        notes=frozenset(notes),
        fingerprint=info.hosts.get(cell.text("host"), HostFacts()).fingerprint,
        stack=stack.digest if stack else None,
        load=load,
        watched_s=group.watched_s,
        logs=logs,
    )


def _figures(trial: Trial) -> Iterable[tuple[str, float | None]]:
    remote = [TOTAL_CPU] if trial.metrics.get(KEY_SERVER_CPU) else []
    for metric in (rate_metric(trial.cell), cpu_metric(trial.cell), *remote):
        yield metric, value_of(trial, metric)
    # In a closed loop latency is only the connections divided by the rate.
    if trial.load and trial.load.mode == "open" and "latency_us" in trial.histograms:
        try:
            histogram = Histogram.decode(trial.histograms["latency_us"])
        except ValueError:
            return
        for metric, percent in _PERCENTILES.items():
            yield metric, (histogram.percentile(percent) or 0) / 1000


def _load(trials: list[Trial]) -> Load | None:
    loads = [trial.load for trial in trials if trial.load]
    offered = [load.offered_per_s for load in loads if load.offered_per_s]
    if not loads:
        return None
    return loads[-1].model_copy(update={"offered_per_s": fmean(offered) if offered else None})
