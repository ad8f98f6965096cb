"""The rows of a CSV file, however a spreadsheet saved it."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tlslab.importing.columns import (
    REQUIRED,
    column_names,
    is_known,
    is_summary,
    known_column,
    qualifies_summary,
)
from tlslab.model.errors import InputError
from tlslab.model.files import WINDOWS, decode, read_bytes

MAX_BYTES = 16 << 20
MAX_ROWS = 20_000
MAX_COLUMNS = 500
MAX_VALUES = 1_000_000
MAX_LINE_LETTERS = 100_000

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_CONTENT = re.compile(r"[^\s,;|\0\x1a][^\r\n]*")

Line = tuple[int, str]


@dataclass(slots=True)
class Row:
    line: int
    #: By column, without the empty ones.
    values: dict[str, str]
    #: How many values the line has, empty ones too.
    width: int

    def __getitem__(self, column: str) -> str:
        return self.values.get(column, "")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    #: The title of each column, by its name, in the file's order.
    titles: dict[str, str]
    width: int
    is_summary: bool
    rows: list[Row]
    #: Title rows and comments.
    remarks: list[Line]
    #: What was assumed or left out, as sentences.
    notices: list[str]
    #: The lines on which the header is repeated.
    headers: list[int] = field(default_factory=list)

    @property
    def others(self) -> list[str]:
        """The columns whose meaning tlslab does not know."""
        return [
            name
            for name in self.titles
            if not (is_known(name) or (self.is_summary and qualifies_summary(name)))
        ]

    def error(self, row: Row, problem: str) -> InputError:
        return InputError(f"{self.path}: line {row.line}: {problem}")


def read_table(path: Path) -> Table:
    notices: list[str] = []
    lines = _lines(path, notices)
    start, delimiter, header = _find_header(path, lines)
    body = lines[start + 1 :]
    place = f"{path}: line {lines[start][0]}"
    if sum(map(bool, header)) > MAX_COLUMNS:
        raise InputError(f"{place}: past the limit of {MAX_COLUMNS} columns. Remove some.")
    if len(body) > MAX_ROWS:
        raise _too_many_rows(path)
    if sum(text.count(delimiter) + 1 for _, text in body) > MAX_VALUES:
        raise InputError(f"{path}: past the limit of {MAX_VALUES:,} values. Remove some columns.")
    names = column_names(header[: 2 * MAX_COLUMNS])
    titles = {name: title for name, title in zip(names, header, strict=False) if name}
    for name in filter(is_known, titles):
        if names.count(name) > 1:
            raise InputError(f"{place} has two {name} columns. Remove one.")
    table = Table(
        path, delimiter, titles, len(header), is_summary(header), [], lines[:start], notices
    )
    for line, cells in _records(table, body):
        _add_row(table, line, names, cells)
    return table


def _lines(path: Path, notices: list[str]) -> list[Line]:
    """Those that hold more than separators, of which a spreadsheet may save a million."""
    data = read_bytes(path, MAX_BYTES)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook, not text. Save the sheet as CSV and import that.")
    text, encoding = decode(data, path)
    del data
    if encoding == WINDOWS:
        notices.append("The file is not UTF-8, so it was read as Windows-1252. Check the names.")
    lines: list[Line] = []
    number, end = 1, 0
    for found in _CONTENT.finditer(text):
        start = found.start()
        start = max(text.rfind("\n", end, start), text.rfind("\r", end, start)) + 1
        number += text.count("\n", end, start) + text.count("\r", end, start)
        number -= text.count("\r\n", end, start)
        end = found.end()
        if end - start > MAX_LINE_LETTERS:
            raise InputError(
                f"{path}: line {number}: past the limit of {MAX_LINE_LETTERS:,} letters for a "
                "line. Shorten it."
            )
        if len(lines) > MAX_ROWS + _HEADER_WITHIN_LINES:
            raise _too_many_rows(path)
        # A byte-order mark begins each of several files that were joined.
        lines.append((number, text[start:end].lstrip("\ufeff")))
    return lines


def _too_many_rows(path: Path) -> InputError:
    return InputError(f"{path}: past the limit of {MAX_ROWS:,} rows. Split it.")


def _find_header(path: Path, lines: list[Line]) -> tuple[int, str, list[str]]:
    """The index, delimiter and titles of the first line that names every required column."""
    nearest: tuple[int, list[str]] = (0, [])
    for index, (number, line) in enumerate(lines[:_HEADER_WITHIN_LINES]):
        if not re.search("(?i)scenario|engine|core|handshake", line):
            continue
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            known = {known_column(cell[:100]) for cell in cells[: MAX_COLUMNS + 1]}
            found = [name for name in REQUIRED if name in known]
            if len(found) == len(REQUIRED) or len(cells) - cells.count("") > MAX_COLUMNS:
                return index, delimiter, list(map(_clean, cells))
            if len(found) > len(nearest[1]):
                nearest = (number, found)
    number, found = nearest
    if not found:
        raise InputError(f"{path} has no header. Start it with the line {','.join(REQUIRED)}.")
    missing = " and ".join(name for name in REQUIRED if name not in found)
    raise InputError(
        f"{path}: line {number}: the header lacks {missing}. It needs {', '.join(REQUIRED)}, "
        "separated by commas, semicolons or tabs."
    )


def _records(table: Table, body: list[Line]) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its first line."""
    texts = (f"{text}\n" for _, text in body)
    reader = csv.reader(texts, delimiter=table.delimiter, skipinitialspace=True)
    first = 0
    try:
        for cells in reader:
            # An open quote makes the rows below it part of one value.
            for cell in cells if reader.line_num > first + 1 else ():
                below = cell.split("\n")[1:]
                if any(rest.count(table.delimiter) >= len(REQUIRED) - 1 for rest in below):
                    raise csv.Error
            yield body[first][0], cells
            first = reader.line_num
    except csv.Error:
        raise InputError(
            f"{table.path}: line {body[first][0]}: a quote is never closed. Close it."
        ) from None


def _add_row(table: Table, line: int, names: list[str | None], raw: list[str]) -> None:
    pairs = zip(names, raw, strict=False)
    values = {name: text for name, cell in pairs if name and cell and (text := _clean(cell))}
    row = Row(line, values, len(raw))
    if raw[0].startswith("#") and not row["cores"].isdigit():
        table.remarks.append((line, table.delimiter.join(raw)))
    elif not row["cores"].isdigit() and _is_header(raw):
        again = column_names([_clean(cell) for cell in raw[: len(names)]])
        if again != names[: len(again)] or any(
            map(table.titles.get, filter(None, names[len(again) :]))
        ):
            raise table.error(row, "this header differs from the first. Import each table apart.")
        table.headers.append(line)
    elif row["cores"] and any(map(_clean, raw[len(names) :])):
        raise table.error(
            row,
            f"it has more values than the header has columns, so a {table.delimiter!r} probably "
            'stands inside a number or a name. Put that value in quotes, as in "1,234".',
        )
    elif values:
        table.rows.append(row)


def _is_header(cells: list[str]) -> bool:
    return {known_column(cell[:100]) for cell in cells if cell}.issuperset(REQUIRED[:3])


@lru_cache(maxsize=4096)
def _clean(cell: str) -> str:
    """One line of printable text, without what spreadsheets add to keep a value as text."""
    if cell.isascii() and cell.isalnum():
        return cell
    text = " ".join(unicodedata.normalize("NFC", cell).split())
    if not text.isprintable():
        plain = re.sub(r"\x1b\[[0-9;]*m", "", text)
        # Some scripts, and emoji, are spelled with the two joiners.
        text = "".join(c for c in plain if c.isprintable() or c in "\u200c\u200d").strip()
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
