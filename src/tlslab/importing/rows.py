"""Which rows hold a single measurement, and in what unit."""

import re
from bisect import bisect

from tlslab.importing.columns import REQUIRED, STATUS, UNIT, is_factor, numbers_rows
from tlslab.importing.table import Row, Table
from tlslab.importing.units import refuse_units_in_prose, scale
from tlslab.model.errors import InputError
from tlslab.model.metrics import RATE
from tlslab.model.names import fold
from tlslab.model.trial import MEASURED, STATUSES

_CENTRES = (
    "total|totals|sum|average|averages|avg|mean|geomean|median|overall"
    "|summe|gesamt|gesamtergebnis|ergebnis|mittelwert|durchschnitt|moyenne|promedio"
)
_SPREADS = r"st(an)?d?(ard)?\.? ?dev(iation)?|sd|stderr|variance"
_EXTREMES = "min|max|minimum|maximum"
_AROUND = r"(?i)(grand |sub-?)?({0})[.:]?( \(.*\)| (of|for|over|across) .*)?"
#: In place of a name, as in "Average" or a spreadsheet's "openssl Total".
_SUMMARY_NAME = re.compile(
    _AROUND.format(f"{_CENTRES}|{_SPREADS}|{_EXTREMES}|all|all (engines|scenarios)")
    + r"|.* \(?(total|average|avg|mean|median)\)?"
)
_CENTRE = re.compile(_AROUND.format(_CENTRES))
_EXTREME = re.compile(_AROUND.format(_EXTREMES))
_TOTAL = re.compile(rf"(?i)(grand |sub-?)?({_CENTRES})\b")
_SPREAD = re.compile(_AROUND.format(_SPREADS))
_NO_FIGURE = re.compile(r"(?i)[-–—?]*|#?n[/.]?a\.?|nan|null|none")
_FREE_TEXT = re.compile(r"(note|comment|remark|description|source|server|generator|chain)s?")
_STATUSES = (
    {fold(status): status for status in STATUSES}
    | dict.fromkeys(("pass", "passed", "success", "done"), "ok")
    | dict.fromkeys(("fail", "error", "timeout", "aborted", "invalid", "pending"), "failed")
)


def measurements(table: Table) -> list[tuple[Row, float]]:
    """Each such row, with what turns its figure into handshakes a second."""
    refuse_units_in_prose(table)
    summaries = _summary_lines(table)
    found, left_out, below, units_line = [], [], 1.0, 0
    for row in table.rows:
        unnamed = not (row["scenario"] or row["engine"] or row["cores"].isdigit())
        is_figure = not _NO_FIGURE.fullmatch(row[RATE])
        if unnamed and is_figure and not re.fullmatch(r"[\d., ']+", row[RATE]):
            below, units_line = scale(table, row, row[RATE]), row.line
            if below != 1:
                table.notices.append(f"Read the figures below line {row.line} as {row[RATE]!r}.")
                continue
        if unnamed or not is_figure or row.line in summaries or status(table, row) not in MEASURED:
            left_out.append(row.line)
            continue
        for column in REQUIRED:
            if not row[column]:
                raise table.error(
                    row, f"{column} is empty. Fill it in on every row, merged cells too."
                )
        if below != 1 and bisect(table.headers, units_line) != bisect(table.headers, row.line):
            raise table.error(
                row, f"the unit of line {units_line} may end at the header above. Repeat that line."
            )
        found.append((row, scale(table, row, row[UNIT]) if row[UNIT] else below))
    if not found:
        raise InputError(f"{table.path} has no figure under {RATE}. Add a row for each.")
    _refuse_split_numbers(table, [row for row, _ in found])
    if left_out:
        lines = ", ".join(map(str, left_out[:10])) + (", …" if len(left_out) > 10 else "")
        table.notices.append(
            f"Left out line{'s' if len(left_out) > 1 else ''} {lines}: "
            "no figure of a single measurement."
        )
    return found


def status(table: Table, row: Row) -> str:
    if STATUS not in row.values:
        return "ok"
    if (known := _STATUSES.get(fold(row[STATUS]))) is None:
        raise table.error(
            row,
            f'status is {row[STATUS]!r:.60}. Write "ok" or "failed", or rename the column if it '
            "does not say whether the figure holds.",
        )
    return known


def headings(table: Table) -> list[Row]:
    """Rows of one value, which may say what the rows below them are."""
    return [row for row in table.rows if len(row.values) == 1 and not row[RATE]]


def _summary_lines(table: Table) -> set[int]:
    rows = [row for row in table.rows if row[RATE]]
    lines = {row.line for row in rows if not row["engine"] and _TOTAL.match(row["scenario"])}
    for column in ("scenario", "engine", "server"):
        lines |= _matching(rows, column, _SUMMARY_NAME)
    lines |= _matching(rows, "cores", _CENTRE) | _matching(rows, "cores", _SPREAD)
    naming = [*REQUIRED[:3], *filter(is_factor, table.titles)]
    for column in table.others:
        lines |= _matching(rows, column, _SPREAD)
        centres = _matching(rows, column, _CENTRE)
        if centres or numbers_rows(table.titles[column]):
            lines |= _matching(rows, column, _EXTREME)
        if centres:  # a mean is the figure, unless the rows that it stands for are there too
            keys = {row.line: tuple(row[name] for name in naming) for row in rows}
            single = {
                key for line, key in keys.items() if line not in centres and line not in lines
            }
            lines |= {line for line in centres if keys[line] in single}
    return lines


def _matching(rows: list[Row], column: str, pattern: re.Pattern[str]) -> set[int]:
    words = {text for text in {row[column] for row in rows} if pattern.fullmatch(text[:200])}
    return {row.line for row in rows if row[column] in words} if words else set()


def _refuse_split_numbers(table: Table, rows: list[Row]) -> None:
    """Without quotes, 3,100 is the figure 3, and 100 in a column that the row did not need."""
    names = list(table.titles)
    if table.delimiter != "," or table.is_summary or names[-1] == RATE:
        return
    after = names[names.index(RATE) + 1]
    holds_text = not table.titles[after] or bool(_FREE_TEXT.fullmatch(fold(after)))
    holds_text |= any(re.search(r"[^\W\d]{2}", row[after]) for row in rows)
    pairs = [(row, f"{row[RATE]},{row[after]}") for row in rows]
    grouped = {row.line for row, pair in pairs if re.fullmatch(r"\d{1,3},\d{3}(\.\d+)?", pair)}
    # The column has numbers of its own if it is always filled, also beside a figure that is whole.
    has_numbers = len(grouped) < len(rows) and all(row[after] for row in rows) and not holds_text
    for row, pair in pairs:
        is_long = row.width > table.width
        is_odd = len(row[RATE]) < 3 or row[after].startswith("0")
        if (row.line in grouped and (is_long or is_odd or not has_numbers)) or (
            (holds_text or is_long) and re.fullmatch(r"\d+(\.\d{3})*,\d+", pair)
        ):
            raise table.error(
                row,
                f"{pair} may be one number, split at its comma. If it is, put it in quotes, as in "
                f'"{pair}". If the figure is {row[RATE]}, write it with one decimal.',
            )
