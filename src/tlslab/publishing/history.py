"""The runs of a site, arranged by host and cell."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tlslab.analysis.results import grouped
from tlslab.comparing.history import Drift, change_points, drift_of, timelines
from tlslab.comparing.samples import P99, Sample, SampledRun
from tlslab.comparing.statistics import Shift
from tlslab.model.cell import Cell
from tlslab.model.notes import (
    NOTES,
)
from tlslab.model.run import HostFacts, RunInfo

#: A cell's chart and table show this many of its latest runs. The JSON beside them has all.
_RUNS_SHOWN = 60


@dataclass(frozen=True)
class Published:
    #: Its folder under runs/.
    name: str
    run: SampledRun

    @property
    def info(self) -> RunInfo:
        return self.run.info

    @property
    def date(self) -> str:
        return self.info.started_at[:16].replace("T", " ")

    @property
    def statuses(self) -> Counter[str]:
        return Counter(sample.status for sample in self.run.samples)

    @property
    def has_known_server(self) -> bool:
        """Its hosts' facts describe the machine that served, as a history needs them to."""
        return self.info.origin != "imported" and not self.info.study.get("target")

    def values_of(self, factor: str) -> list[str]:
        found = (sample.cell.factors.get(factor) for sample in self.run.samples)
        return [str(value) for value in dict.fromkeys(found) if value is not None]


@dataclass(frozen=True)
class Entry:
    """One cell in one run."""

    run: Published
    sample: Sample
    metric: str
    value: float | None
    low: float | None = None
    high: float | None = None
    #: Where a new level begins: its share of the level before, less one.
    change: float | None = None

    @property
    def is_bound(self) -> bool:
        """The server can do at least this rate. Of a latency, it would be the upper end."""
        return self.value is not None and self.metric != P99 and self.sample.is_bound(self.metric)

    @property
    def shows_level(self) -> bool:
        return self.sample.shows_level(self.metric)


@dataclass(frozen=True)
class Timeline:
    cell: Cell
    metric: str
    entries: list[Entry]

    @property
    def anchor(self) -> str:
        return f"{self.cell.id}-{self.metric}"

    @property
    def shown(self) -> list[Entry]:
        return self.entries[-_RUNS_SHOWN:]

    @property
    def notes(self) -> list[str]:
        """Those that qualify the figure itself, from any run shown."""
        seen = {note for entry in self.shown for note in entry.sample.notes}
        return [name for name, note in NOTES.items() if note.qualifies and name in seen]

    def before(self, entry: Entry) -> Entry:
        """The last entry of the level that ends where `entry` begins."""
        earlier = self.entries[: self.entries.index(entry)]
        return next(e for e in reversed(earlier) if e.shows_level)


@dataclass(frozen=True)
class HostHistory:
    facts: HostFacts
    origin: str
    runs: list[Published]
    timelines: list[Timeline]
    drifts: dict[str, Drift]

    @property
    def name(self) -> str:
        return self.facts.fingerprint + ("" if self.origin == "measured" else "-synthetic")

    @property
    def title(self) -> str:
        cores = f", {self.facts.cores} cores" if self.facts.cores else ""
        return (self.facts.cpu_model or "Unknown CPU") + cores

    @property
    def changes(self) -> list[tuple[Timeline, Entry]]:
        found = [(t, e) for t in self.timelines for e in t.entries if e.change is not None]
        return sorted(found, key=lambda pair: pair[1].run.info.started_at, reverse=True)


def histories(runs: Sequence[Published]) -> Iterator[HostHistory]:
    served = [
        (run, facts)
        for run in runs
        if run.has_known_server
        for facts in {host.fingerprint: host for host in run.info.hosts.values()}.values()
        if any(sample.fingerprint == facts.fingerprint for sample in run.run.samples)
    ]
    # Made-up figures never join measured ones.
    for pairs in grouped(served, lambda p: (p[0].info.origin, p[1].fingerprint)).values():
        latest, facts = pairs[-1]
        host = HostHistory(facts, latest.info.origin, [run for run, _ in pairs], [], {})
        _fill(host)
        yield host


def _fill(host: HostHistory) -> None:
    fingerprint = host.facts.fingerprint
    cells: dict[str, dict[int, Sample]] = {}
    for index, run in enumerate(host.runs):
        for sample in run.run.samples:
            if sample.fingerprint == fingerprint:
                cells.setdefault(sample.key, {}).setdefault(index, sample)
    wanted = [(key, metric) for key, seen in cells.items() for metric in _metrics(seen.values())]
    lines = {}
    for metric in dict.fromkeys(metric for _, metric in wanted):
        lines[metric] = timelines([run.run for run in host.runs], fingerprint, metric)
        host.drifts[metric] = drift_of(lines[metric].values(), metric, between_changes=True)
    for key, metric in wanted:
        line = lines[metric].get(key, [])
        changes = change_points(line, host.drifts[metric], len(wanted)) if line else []
        ratios = {line[change.index].run: change.ratio - 1 for change in changes}
        halves = {p.run: Shift(p.mean, p.variance).half_width(1) for p in line}
        entries = [
            _entry(host.runs[index], sample, metric, halves.get(index), ratios.get(index))
            for index, sample in cells[key].items()
        ]
        host.timelines.append(Timeline(entries[0].sample.cell.without("host"), metric, entries))


def _metrics(samples: Iterable[Sample]) -> Iterable[str]:
    """A cell's headline figure, and its latency where the offered rate is the same in all runs."""
    found = []
    for sample in samples:
        is_fixed = not isinstance(sample.cell["rate"], str)
        found += [sample.headline, P99 if is_fixed and P99 in sample.logs else None]
    return dict.fromkeys(filter(None, found))


def _entry(
    run: Published, sample: Sample, metric: str, half: float | None, change: float | None
) -> Entry:
    if metric not in sample.logs:
        return Entry(run, sample, metric, None)
    value = math.exp(sample.mean(metric))
    if half is None or len(sample.logs[metric]) < 2:
        return Entry(run, sample, metric, value, change=change)
    low, high = value / math.exp(half), value * math.exp(half)
    return Entry(run, sample, metric, value, low, high, change)
