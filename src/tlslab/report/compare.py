"""A comparison as Markdown that reads as well in a terminal as in a pull request."""

import re
from collections import Counter
from collections.abc import Sequence

from tlslab.analysis.compare_result import VERDICTS, CellComparison, Change, Comparison, DriftUsed
from tlslab.analysis.compare_samples import P50, P99
from tlslab.analysis.estimates import WATCH_S
from tlslab.analysis.metrics import OPERATION_CPU, RATE, SERVER_CPU, TOTAL_CPU
from tlslab.analysis.words import has_workload
from tlslab.model.cell import Cell

FIGURES = {
    RATE: "handshakes/s",
    SERVER_CPU: "server CPU µs",
    OPERATION_CPU: "CPU µs",
    TOTAL_CPU: "CPU µs with key server",
    P50: "p50 ms",
    P99: "p99 ms",
}
#: A comment on GitHub holds 65,536 characters.
_MAX_ROWS = 200
_MAX_REMARKS = 30
_MAX_DIFFERENCES = 40

_HEADLINES = {
    "regression": "Regression",
    "inconclusive": "Inconclusive",
    "improvement": "Improvement, and no regression",
    "no-regression": "No regression",
    "not-compared": "Nothing could be compared",
}


def to_markdown(comparison: Comparison) -> str:
    old, new = _escape(comparison.old), _escape(comparison.new)
    sides = f"stack {new} against {old}" if comparison.interleaved else f"{new} against {old}"
    cells = sorted(comparison.cells, key=lambda cell: VERDICTS.index(cell.verdict))
    rows = [_row("**all cells**", comparison.overall)] if comparison.overall else []
    for cell in cells:
        rows += _rows(_escape(str(cell.cell)), cell)
    blocks = [
        f"## {_HEADLINES[comparison.verdict]}: {sides}",
        " ".join(_summary(comparison)),
        *(f"**{caveat}**" for caveat in comparison.caveats),
        _table(
            ("cell", "figure", "old", "new", "change", "95% interval", "verdict"), rows, _MAX_ROWS
        ),
    ]
    remarks: dict[str, list[str]] = {}
    for cell in cells:
        for remark in cell.remarks:
            remarks.setdefault(_escape(remark), []).append(_escape(str(cell.cell)))
    lines = [f"- {_some(names)}: {remark}" for remark, names in remarks.items()]
    blocks += ["\n".join(lines[:_MAX_REMARKS]) + _more(len(lines) - _MAX_REMARKS)]
    differences = [
        [_escape(words or "–") for words in (d.subject, d.old, d.new)]
        for d in comparison.differences
    ]
    blocks += [
        "### What differs",
        _table(("", "old", "new"), differences, _MAX_DIFFERENCES)
        or "Nothing that the runs record of their stacks, hosts or settings.",
        "### Method",
        " ".join(_method(comparison)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def figure_name(metric: str, cell: Cell | None = None) -> str:
    if metric == RATE and cell and has_workload(cell):
        return "connections/s"
    return FIGURES.get(metric, metric.replace("_per_s", "/s"))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−") if share < 10 else "over +1000%"


def _summary(comparison: Comparison) -> list[str]:
    counts = Counter(cell.verdict for cell in comparison.cells)
    tally = ", ".join(f"{_words(v)} in {counts[v]}" for v in VERDICTS if counts[v])
    total = len(comparison.cells)
    sentences = [f"Of {total} cell{'s' * (total != 1)}: {tally}."]
    if overall := comparison.overall:
        sentences.append(
            f"Over all cells, throughput changed by {percent(overall.change)} "
            f"({percent(overall.low)} to {percent(overall.high)})."
        )
    is_open = any(c.verdict == "inconclusive" for cell in comparison.cells for c in cell.changes)
    if comparison.verdict == "inconclusive" and comparison.figures_judged and is_open:
        advice = (
            "More rounds narrow the intervals: raise --repeats."
            if comparison.interleaved
            else "For a sharper answer, interleave the two stacks in one run: "
            "`tlslab run --stack OLD --stack NEW`."
        )
        limit = f"{comparison.threshold * 100:g}%"
        sentences += [f"The data neither show nor rule out a loss of {limit}.", advice]
    return sentences


def _method(comparison: Comparison) -> list[str]:
    sentences = [
        f"A regression is a loss of more than {comparison.threshold * 100:g}% whose interval "
        "excludes zero, or a cell that worked and now fails or falls back."
    ]
    if comparison.figures_judged > 1:
        sentences.append(
            f"The intervals are widened so that those of all {comparison.figures_judged} judged "
            "figures hold together."
        )
    if comparison.interleaved:
        sentences.append("The stacks ran in the same rounds, and are compared round by round.")
    elif comparison.drift:
        drifts = "; ".join(dict.fromkeys(map(_drift, comparison.drift)))
        sentences.append(f"They allow for drift between runs, in standard deviations: {drifts}.")
        if any(used.source == "default" for used in comparison.drift):
            sentences.append(
                f"A run of under {WATCH_S} s on a virtual machine adds to the default."
            )
    return sentences


def _drift(used: DriftUsed) -> str:
    source = f"from {used.runs} runs of history" if used.source == "history" else used.source
    return f"{_escape(figure_name(used.metric))} {used.share:.1%} ({source})"


def _rows(name: str, cell: CellComparison) -> list[list[str]]:
    if not cell.changes:
        statuses = [cell.old_status or "–", cell.new_status or "–"]
        return [[name, "status", *statuses, "", "", _verdict(cell.verdict)]]
    return [
        _row(name * (index == 0), change, cell.cell) for index, change in enumerate(cell.changes)
    ]


def _row(name: str, change: Change, cell: Cell | None = None) -> list[str]:
    return [
        name,
        _escape(figure_name(change.metric, cell)),
        number(change.old),
        number(change.new),
        percent(change.change),
        f"{percent(change.low)} to {percent(change.high)}",
        _verdict(change.verdict) if change.verdict else "",
    ]


def _verdict(verdict: str) -> str:
    return "**regression**" if verdict == "regression" else _words(verdict)


def _words(verdict: str) -> str:
    return verdict.replace("-", " ")


def _table(header: Sequence[str], rows: list[list[str]], most: int) -> str:
    if not rows:
        return ""
    shown = [list(header), *rows[:most]]
    widths = [max(3, *map(len, column)) for column in zip(*shown, strict=True)]
    shown.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) for row in shown)
    return "\n".join(f"| {line} |" for line in lines) + _more(len(rows) - most)


def _more(count: int) -> str:
    return f"\n\nAnd {count} more, which `--format json` lists." if count > 0 else ""


def _some(names: list[str]) -> str:
    return "; ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more cells"


def _escape(text: str) -> str:
    """One line of plain text: no table cell ends, no markup starts and nobody is mentioned."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    line = re.sub(r"[\\`*<>|~$&]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|^[#+-]", r"\\\g<0>", line)
    return re.sub(r"([@#])(?=\w)", "\\1\u2060", line)
