"""What has to be said beside the figures, on the page and in the terminal alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from tlslab.analysis.estimates import WATCH_S
from tlslab.analysis.metrics import cores_of
from tlslab.analysis.results import grouped
from tlslab.analysis.words import DRIVE, SIZE, Namer, count, listed, on_cores, percent, scenario_of
from tlslab.model.summary import CellSummary, Summary

ORIGINS = {
    "synthetic": "Synthetic data: these figures were made up by a program. Nothing was measured.",
    "imported": "Imported data: these figures were measured elsewhere, and tlslab has no evidence "
    "of what was negotiated or of who did the work.",
    "mixed": "Some of these runs were not measured by tlslab. Their names say which.",
}
STATUSES = {
    "ok": "measured, and the evidence agrees with what was asked",
    "client-limited": "the generator was the limit, so the rate is a lower bound",
    "overloaded": "more was offered than the server could serve; its latency would only show how "
    "long the trial was",
    "fallback": "the engine did none of the work, so it has no result",
    "unsupported": "this combination cannot work, and was not run",
    "unavailable": "it needs hardware or a program that the host lacks",
    "failed": "it should have worked and did not",
    "pending": "planned, and not yet measured",
}
NOTES = {
    "shared-cores": "two of the trial's roles shared a core; left out of fits and sizing",
    "lower-bound": "the server was not seen saturated, so it can do at least this rate; left out "
    "of fits and sizing",
    "disturbed": "other programs took its cores in every trial, so its rate is too low, and its "
    "CPU time and latency may be too high",
    "no-client-certificate": "the server asked for a client certificate and none was sent, so "
    "this is not the cost of mutual TLS",
    "noisy": "the interval is wide, or the host's speed varied",
    "unsteady": "the rate never settled",
    "partial": "the engine did under 95% of an operation that it took on",
    "failed-trials": "some trials failed, and are left out of the figures",
    "emulated": "a stand-in played the device; never ranked, fitted or drawn",
    "added-delay": "the CPU did the work after a delay that was set, to test the analysis",
    "imported": "measured elsewhere, with no evidence",
    "synthetic": "made up by a program",
    "memory-growth": "the server's memory kept rising",
}
COVERS = {
    "handshake": "the handshake, without the client's public-key work",
    "full-handshake": "the handshake, with the client's public-key work",
    "request": "the request only, without the handshake",
}
#: The share of CPU time lost to others, in a typical cell, that spoils a whole run.
_DISTURBED = 0.1
#: What cannot run hides no cell that did.
_URGENCY = (
    *("failed", "fallback", "overloaded", "client-limited"),
    *("pending", "ok", "unavailable", "unsupported"),
)


@dataclass(frozen=True)
class Reason:
    status: str
    subject: str
    text: str
    logs: str | None


def warnings_of(summary: Summary) -> list[str]:
    """What qualifies the whole run."""
    found = [ORIGINS[summary.origin]] if summary.origin in ORIGINS else []
    found += summary.caveats
    if pending := sum(cell.status == "pending" for cell in summary.cells):
        found.append(
            f"The run is not complete: {pending} of {count(len(summary.cells), 'cell')} "
            f"{'is' if pending == 1 else 'are'} not yet measured. Complete it with --resume."
        )
    found += _disturbance(summary.cells)
    if drifted := sum(len(stack.drift) for stack in summary.stacks.values()):
        found.append(f"The stack differs from its lock in {count(drifted, 'package')}.")
    return found


def widening_of(summary: Summary) -> str:
    if summary.spell_allowance < 0.02:
        return ""
    return (
        "They are widened, because a virtual machine's speed comes in spells that a run of under "
        f"{WATCH_S} s may miss. More --repeats narrow them."
    )


def reasons_of(cells: Sequence[CellSummary], namer: Namer) -> list[Reason]:
    """Each reason once, with the cells that it holds for, the most urgent first."""
    explained = [cell for cell in cells if cell.reason and cell.status != "pending"]
    series = grouped(cells, _line)
    found = []
    for (status, text), same in grouped(explained, lambda c: (c.status, c.reason or "")).items():
        subjects = [
            subject
            for key, part in grouped(same, _line).items()
            for subject in _subjects(part, namer, series[key])
        ]
        logs = same[0].logs if status in ("failed", "fallback") else None
        found.append(Reason(status, "; ".join(subjects), text, logs))
    return sorted(found, key=lambda reason: _URGENCY.index(reason.status))


def urgency(cell: CellSummary) -> tuple[int, int]:
    """Least for the cell that most needs a look."""
    return _URGENCY.index(cell.status), -len(cell.notes)


def caveats_of(cells: Iterable[CellSummary]) -> dict[str, str]:
    return {scenario_of(cell.cell): cell.caveat for cell in cells if cell.caveat}


def notes_of(cells: Iterable[CellSummary]) -> dict[str, str]:
    used = {note for cell in cells for note in cell.notes}
    return {note: meaning for note, meaning in NOTES.items() if note in used}


def load_of(cell: CellSummary) -> str:
    rate = cell.cell["rate"]
    return f"{rate:,.10g}/s" if isinstance(rate, int | float) else rate


def _disturbance(cells: Sequence[CellSummary]) -> list[str]:
    taken = [
        (cell.metric("other_load_share") or 0) + (cell.metric("steal_share") or 0)
        for cell in cells
        if cell.measured
    ]
    if not taken or median(taken) < _DISTURBED:
        return []
    return [
        f"The host was busy: other programs or guests took about {percent(min(median(taken), 1))} "
        "of its CPUs, so the rates are too low. Measure again on a quiet one."
    ]


def _line(cell: CellSummary) -> str:
    return cell.cell.without("cores", SIZE, *DRIVE).id


def _subjects(cells: Sequence[CellSummary], namer: Namer, line: Sequence[CellSummary]) -> list[str]:
    """What holds at every size and depth of a primitive is said once."""
    if len(cells) == len(line):
        return [_subject(cells, namer, True, SIZE, *DRIVE)]
    series, parts = (grouped(some, lambda c: c.cell.without("cores").id) for some in (line, cells))
    return [_subject(part, namer, len(part) == len(series[key])) for key, part in parts.items()]


def _subject(cells: Sequence[CellSummary], namer: Namer, whole: bool, *skip: str) -> str:
    first = cells[0]
    name = namer.series(first.cell, *skip)
    name += "" if first.cell["rate"] == "peak" else f" at {load_of(first)}"
    if whole:
        return name
    if len(cells) == 1:
        return name + on_cores(first.cell)
    return f"{name} on {listed(str(cores_of(cell.cell)) for cell in cells)} cores"
