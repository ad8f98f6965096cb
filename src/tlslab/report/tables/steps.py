"""The table and the chart of the opening answer: a row for each step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tlslab.model.cell import Cell
from tlslab.model.summary import Comparison, Estimate, Outcome, Step, Summary
from tlslab.report.charts.bars import Bar, Bars, Segment, most_sent
from tlslab.report.sentences.limits import BASES
from tlslab.report.sentences.names import on_cores, unit_of
from tlslab.report.sentences.steps import (
    Steps,
    change,
    is_level,
    is_vague,
    milliseconds,
    need_of,
    span,
)
from tlslab.report.sentences.words import BOUND_SIGNS, MISSING, brief, count, exact, number

#: With more it would not print on one sheet.
MOST_ROWS = 8
#: Below this share of its ratio on few cores, a step's hosts would puzzle a reader.
_SCALES_WORSE = 0.8
#: Entries that stand where a figure would.
NO_FIGURE = (MISSING, "none", "not measured", "too uncertain")


@dataclass(frozen=True)
class Entry:
    value: str = MISSING
    note: str = ""
    #: What of the note a terminal has room for.
    brief: str = ""


@dataclass(frozen=True)
class Column:
    value: str
    note: str = ""
    #: On a phone it has a line to itself.
    is_wordy: bool = False


@dataclass(frozen=True)
class StepRow:
    name: str
    short_name: str
    algorithms: str
    entries: list[Entry]


@dataclass(frozen=True)
class StepTable:
    #: Those after the steps' names.
    columns: list[Column]
    rows: list[StepRow]
    #: By the name of a row.
    caveats: dict[str, str]

    @property
    def says_more(self) -> bool:
        """Than the sentences do."""
        return len(self.rows) > 1


def steps_table(summary: Summary) -> StepTable:
    """A column with nothing in it is left out."""
    steps = Steps(summary)
    filled = {
        heading: entries
        for heading, entry_of in _columns(steps).items()
        for entries in [[entry_of(steps, s) if s.measured else Entry() for s in summary.steps]]
        if any(entry != Entry() for entry in entries)
    }
    rows, caveats = [], {}
    for index, step in enumerate(summary.steps):
        name, cell = steps.name(step).title, steps.figures(step.cell)
        entries = [column[index] for column in filled.values()]
        if not step.measured:
            entries[0] = Entry("not measured", "" if cell.measured else cell.status)
        star = "*" if cell.caveat else ""
        if cell.caveat:
            caveats[name] = cell.caveat
        algorithms = " · ".join(
            ", ".join(names) for names in (step.groups, step.signatures) if names
        )
        rows.append(StepRow(name + star, steps.name(step).label + star, algorithms, entries))
    return StepTable(list(filled), rows, caveats)


def steps_chart(summary: Summary) -> tuple[str, Bars]:
    """Its caption and its bars. One bar alone would show nothing."""
    steps, unit = Steps(summary), unit_of([summary.steps[0].cell])
    caption = f"Server CPU a {unit}" if steps.has_cpu else f"{unit.capitalize()}s a second"
    bars_of = _cost_bars
    if steps.is_about_waiting:
        caption, bars_of = "A handshake's median latency", _wait_bars
    groups = {
        step.cell.id: list(filter(None, bars_of(steps, step, kind)))
        for step in summary.steps[:MOST_ROWS]
        if step.measured
        for kind in ["today" if step is steps.today else "step"]
    }
    every = [bar for group in groups.values() for bar in group]
    if len(every) < 2:
        return caption, Bars()
    today = every[0].segments[0].size
    return caption, Bars({k: [replace(bar, limit=today) for bar in v] for k, v in groups.items()})


def _cost_bars(steps: Steps, step: Step, kind: str) -> Iterator[Bar | None]:
    yield _bar(steps, step, steps.name(step).label, kind)
    if remedy := step.remedy:
        yield _bar(steps, remedy, f"with {steps.setup(remedy.cell, step.cell)}", "remedy")


def _wait_bars(steps: Steps, step: Step, kind: str) -> Iterator[Bar | None]:
    yield _wait_bar(steps, step.paced, steps.name(step).label, kind)
    if (sooner := step.latency_remedy) and step.paced:
        yield _wait_bar(
            steps, sooner.cell, f"with {steps.setup(sooner.cell, step.paced)}", "remedy"
        )


def _wait_bar(steps: Steps, cell: Cell | None, label: str, kind: str) -> Bar | None:
    if not (latency := steps.latency(cell)):
        return None
    text = milliseconds(latency.p50)
    return Bar(label, [Segment(kind, latency.p50, text)], text)


def _bar(steps: Steps, outcome: Outcome, label: str, kind: str) -> Bar | None:
    ratio = steps.ratio(outcome)
    if not (level := _level(steps, outcome)):
        return None
    interval = None
    # A ratio is sharper than a level, and the bars must agree with the table.
    if ratio and (base := _level(steps, steps.today)):
        level = ratio.times(base.value)
        interval = (level.low, level.high) if level.low and level.high else None
    text = BOUND_SIGNS[level.bound] + number(level.value) + (" µs" if steps.has_cpu else "/s")
    setup = steps.setup(outcome.cell, steps.today.cell) if kind == "step" else ""
    segments = [Segment(kind, level.value, text)]
    return Bar(label, segments, text, remark=setup and f"with {setup}", interval=interval)


def _level(steps: Steps, outcome: Outcome) -> Estimate | None:
    cell = steps.figures(outcome.cell)
    return cell.total_cpu_us if steps.has_cpu else cell.rate


def _columns(steps: Steps) -> dict[Column, Callable[[Steps, Step], Entry]]:
    unit, need = unit_of([steps.today.cell]), need_of(steps.today)
    first = Column("CPU", f"a {unit}") if steps.has_cpu else Column("Rate", f"{unit}s a second")
    columns: dict[Column, Callable[[Steps, Step], Entry]] = {first: _cpu}
    if need and steps.today.sizing:
        note = f"for {exact(need.target_per_s)}/s"
        note += ", extrapolated" if steps.today.sizing.extrapolated else ""
        columns[Column("Hosts" if steps.in_hosts else "Cores", note)] = _size
        columns[Column("Cost a month")] = _cost
    paced, note = steps.today.paced, ""
    if paced:
        note = "median full handshake" if paced["resumed"] else "at the median"
    latency = {Column("Added latency", note, is_wordy=True): _latency}
    columns = latency | columns if steps.is_about_waiting else columns | latency
    return columns | {Column("Best remedy", "against today", is_wordy=True): _remedy}


def _cpu(steps: Steps, step: Step) -> Entry:
    cell, ratio = steps.figures(step.cell), steps.ratio(step)
    if step is steps.today or not ratio:
        if not cell.total_cpu_us:
            return Entry(brief(cell.rate), on_cores(step.cell).strip())
        return Entry(f"{brief(cell.total_cpu_us)} µs")
    setup = steps.setup(step.cell, steps.today.cell)
    notes = ["" if is_vague(ratio) else span(ratio), setup and f"with {setup}"]
    return Entry(_change(steps, step), ", ".join(filter(None, notes)), notes[1])


def _change(steps: Steps, outcome: Outcome) -> str:
    if not (ratio := steps.ratio(outcome)):
        return ""
    if is_vague(ratio):
        return "too uncertain"
    return "about the same" if is_level(ratio) else BOUND_SIGNS[ratio.bound] + change(ratio)


def _size(steps: Steps, step: Step) -> Entry:
    own, today, size = step.sizing, steps.today.sizing, steps.size_range(step)
    if not (own and today and size):
        return Entry()
    if not steps.size(step):
        return Entry("too uncertain")
    notes = [f"{exact(size.low)} to {exact(size.high)}"] if size.low != size.high else []
    if own.extrapolated and not today.extrapolated:
        notes.append("extrapolated")
    if steps.misses_objective(step):
        notes.append("objective missed")
    elif own.basis != today.basis:
        notes.append(f"by {BASES[own.basis]}")
    elif steps.in_hosts and step.comparison and (on_few := step.comparison.rate_ratio):
        on_a_host = own.host_handshakes_per_s.value / today.host_handshakes_per_s.value
        if own.basis == "peak" and on_a_host < _SCALES_WORSE * (on_few.low or on_few.value):
            notes.append("scales worse")
    return Entry(exact(size.value), ", ".join(notes))


def _cost(steps: Steps, step: Step) -> Entry:
    cost, now = steps.cost(step), steps.cost(steps.today)
    if cost is None:
        return Entry()
    if now is None or cost == now or steps.is_sized_by_noise(step):
        return Entry(steps.money(cost))
    return Entry(steps.money(cost), f"{'+' if cost > now else '−'}{steps.money(abs(cost - now))}")


def _latency(steps: Steps, step: Step) -> Entry:
    if step is steps.today:
        latency = steps.latency(step.paced)
        return Entry(milliseconds(latency.p50), "in all", "in all") if latency else Entry()
    if (found := step.latency) and found.added_latency_ms:
        trips = steps.round_trips(found)
        more = f"{count(abs(trips), 'round trip')} {'more' if trips > 0 else 'fewer'}"
        tail_ms = steps.slow_tail(found)
        notes = [more if trips else "", f"+{milliseconds(tail_ms)} at p99" if tail_ms else ""]
        return Entry(_added(found), ", ".join(filter(None, notes)))
    sent = most_sent(steps.figures(step.cell))
    if steps.outgrows_window(step):
        return Entry("not measured", f"sends {sent / 1000:.1f} kB: expect a round trip")
    return Entry("not measured", f"sends {sent / 1000:.1f} kB" if sent else "")


def _added(found: Comparison) -> str:
    if not found.added_latency_ms:
        return MISSING
    added = found.added_latency_ms.p50
    if added.high is not None and not added.excludes(0):
        return f"≤ {milliseconds(added.high)}"
    return f"{'+' if added.value >= 0 else '−'}{milliseconds(added.value)}"


def _remedy(steps: Steps, step: Step) -> Entry:
    """For its CPU time, and then for its latency."""
    wait, window = "", ""
    if (sooner := step.latency_remedy) and step.paced:
        wait, window = _added(sooner), steps.setup(sooner.cell, step.paced)
    if not (remedy := step.remedy):
        if wait:
            return Entry(window, wait, wait)
        return Entry("none", f"of {step.alternatives} measured") if step.alternatives else Entry()
    left, cost = _change(steps, remedy), steps.cost(remedy)
    if left[:1] in ("+", "−") or left.endswith("×"):
        left += " CPU" if steps.has_cpu else " rate"
    notes = [left, steps.sized(remedy), steps.money(cost) if cost else ""]
    notes.append(wait and f"{wait} with {window}")
    return Entry(steps.setup(remedy.cell, step.cell), ", ".join(filter(None, notes)), left)
