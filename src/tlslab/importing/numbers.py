"""A column of numbers, whose decimal mark is told from the column as a whole."""

import re
import unicodedata
from typing import Literal

from tlslab.importing.table import Row, Table
from tlslab.model.metrics import RATE

Decimal = Literal["point", "comma"]

_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_SMALLEST, _LARGEST = 1e-3, 1e12
_MAX_CORES = 1 << 16


def read_rates(
    table: Table, scaled: list[tuple[Row, float]], decimal: Decimal | None
) -> list[float]:
    """In handshakes a second. Each row comes with the factor that its unit needs."""
    rows = [row for row, _ in scaled]
    readings = {mark: [_number(row[RATE], mark) for row in rows] for mark in _MARKS}
    for row, point, comma in zip(rows, readings["point"], readings["comma"], strict=True):
        if point is None and comma is None:
            raise table.error(
                row, f"{RATE} is {row[RATE]!r:.60}. Write a positive number, such as 1250.5."
            )
    if (
        not decimal
        and table.is_summary
        and table.delimiter == ","
        and None not in readings["point"]
    ):
        decimal = "point"
    decimal = decimal or _decimal_mark(table, rows, readings)
    rates = []
    for (row, scale), rate in zip(scaled, readings[decimal], strict=True):
        if rate is None:
            raise table.error(
                row,
                f"{row[RATE]!r:.60} is no number with a decimal {decimal}. "
                "Correct it, or leave out --decimal.",
            )
        if not _SMALLEST <= rate * scale <= _LARGEST:
            raise table.error(
                row,
                f"{RATE} is {row[RATE]!r:.60}, which no server can have done. "
                "Correct it, or leave it empty where nothing was measured.",
            )
        rates.append(rate * scale)
    return rates


def core_count(text: str) -> int:
    text = re.sub(r"(?i) ?cores?$", "", text)
    # Of the two readings of "2.000" and "1,024", a core count is the smaller whole one.
    readings = [_number(text, mark) for mark in _MARKS]
    whole = [int(n) for n in readings if n is not None and 1 <= n <= _MAX_CORES and n % 1 == 0]
    if not whole:
        raise ValueError(f"Write a whole number from 1 to {_MAX_CORES}, such as 4.")
    return min(whole)


def _decimal_mark(
    table: Table, rows: list[Row], readings: dict[Decimal, list[float | None]]
) -> Decimal:
    points, commas = readings["point"], readings["comma"]
    if None in points and None in commas:
        with_comma, with_point = rows[points.index(None)], rows[commas.index(None)]
        raise table.error(
            with_comma,
            f"{with_comma[RATE]!r} has a decimal comma, but {with_point[RATE]!r} on "
            f"line {with_point.line} has a decimal point. Write them all one way.",
        )
    if None in points:
        return "comma"
    if None in commas or points == commas:
        return "point"

    open_rows = [index for index in range(len(rows)) if points[index] != commas[index]]
    row = rows[open_rows[0]]
    mark = _likely_mark(table, rows, open_rows, min(points[index] or 0 for index in open_rows))
    if mark is None:
        raise table.error(
            row,
            f"{row[RATE]!r} is ambiguous: {points[open_rows[0]]:g} with a decimal point, "
            f"{commas[open_rows[0]]:g} with a decimal comma. Add --decimal point or "
            "--decimal comma.",
        )
    table.notices.append(
        f"Read {row[RATE]!r} on line {row.line} as {readings[mark][open_rows[0]]:g}. "
        f"If that is wrong, import again with --decimal {'comma' if mark == 'point' else 'point'}."
    )
    return mark


def _likely_mark(
    table: Table, rows: list[Row], open_rows: list[int], least_with_point: float
) -> Decimal | None:
    """For a column in which every mark is followed by exactly three digits."""
    texts = [rows[index][RATE] for index in open_rows]
    marks = {letter for text in texts for letter in text if letter in ".,"}
    if len(marks) > 1:
        return None
    # No number format writes 847 without decimals and keeps the last zero of 1.650.
    if any(row[RATE].isdigit() and len(row[RATE]) <= 3 for row in rows) and any(
        text.endswith("0") for text in texts
    ):
        return "comma" if marks == {"."} else "point"
    # Commas between values go with a decimal point, unless that gives rates that no server has.
    return "point" if table.delimiter == "," and least_with_point >= 100 else None


def _number(text: str, decimal: Decimal) -> float | None:
    if len(text) > 100:
        return None
    if text.isdecimal():
        return float(text)
    mark, thousands = map(re.escape, _MARKS[decimal])
    match = re.fullmatch(
        rf"['+]?(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[ '’_{thousands}])(\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"({mark}(?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d{{1,3}})?( ?/ ?s)?",
        unicodedata.normalize("NFKC", text),
    )
    if not match or not (match["whole"] or match["fraction"]):
        return None
    whole = re.sub(r"\D", "", match["whole"])
    return float(f"0{whole}.{match['fraction'] or ''}{match['exponent'] or ''}")
