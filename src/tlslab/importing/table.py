"""The rows of a CSV file, however a spreadsheet saved it."""

import codecs
import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from tlslab.model.errors import InputError
from tlslab.model.names import fold

RATE = "handshakes_per_s"
REQUIRED = ("scenario", "engine", "cores", RATE)
OPTIONAL = ("server", "source")
MAX_BYTES = 16 << 20

_SPELLINGS = {fold(name): name for name in REQUIRED + OPTIONAL} | {
    "scenarios": "scenario",
    "engines": "engine",
    "core": "cores",
    "servers": "server",
    "sources": "source",
    **dict.fromkeys(
        ("handshakess", "handshakessec", "handshakespersec", "handshakespersecond"), RATE
    ),
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100


@dataclass(frozen=True)
class Row:
    line: int
    #: By column. An optional column that the file lacks is "".
    values: dict[str, str]


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    rows: list[Row]
    #: What was assumed or left out, as sentences.
    notices: list[str]

    def error(self, row: Row, problem: str) -> InputError:
        return InputError(f"{self.path}: line {row.line}: {problem}")


def read_table(path: Path) -> Table:
    notices: list[str] = []
    lines = _decode(path, notices).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    start, delimiter, header = _find_header(path, lines)
    columns = [_column(title) for title in header]
    for name in REQUIRED + OPTIONAL:
        if columns.count(name) > 1:
            raise InputError(f"{path}: line {start + 1} has two {name} columns. Remove one.")
    if others := [title for title in header if title and not _column(title)]:
        notices.append(
            f"Left out the columns {', '.join(map(repr, others))}: "
            "rows that differ only there count as repeats."
        )
    table = Table(path, delimiter, [], notices)
    text = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    line = start + 2
    try:
        for cells in reader:
            _add_row(table, line, columns, cells)
            line = start + 2 + reader.line_num
    except csv.Error:
        raise InputError(f"{path}: line {line}: a quote is never closed. Close it.") from None
    return table


def _add_row(table: Table, line: int, columns: list[str | None], raw: list[str]) -> None:
    cells = [_clean(cell) for cell in raw]
    values = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    row = Row(line, dict.fromkeys(REQUIRED + OPTIONAL, "") | values)
    is_header = all(_column(row.values[name]) == name for name in REQUIRED)
    is_comment = "".join(raw).startswith("#") and not row.values["cores"].isdigit()
    if not any(cells) or is_header or is_comment:
        return
    for cell in raw:
        # An open quote makes the rows below it part of this cell.
        if any(rest.count(table.delimiter) >= len(REQUIRED) - 1 for rest in cell.split("\n")[1:]):
            raise table.error(row, "a quote is never closed. Close it.")
    after_rate = "".join(cells[columns.index(RATE) + 1 :][:1])
    is_split = (
        table.delimiter == ","
        and re.fullmatch(r"\d{1,3},\d{3}(\.\d+)?", f"{row.values[RATE]},{after_rate}")
        and columns[columns.index(RATE) + 1 :][:1] != [None]
    )
    if row.values["cores"] and (is_split or any(cells[len(columns) :])):
        raise table.error(
            row,
            f"it has more values than the header has columns, so a {table.delimiter!r} probably "
            'stands inside a number or a name. Put that value in quotes, as in "1,234".',
        )
    table.rows.append(row)


def _decode(path: Path, notices: list[str]) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook, not text. Save the sheet as CSV and import that.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8-sig":
            raise InputError(f"{path} is not readable text. Save it as CSV in UTF-8.") from None
        notices.append("The file is not UTF-8, so it was read as Windows-1252. Check the names.")
        text = data.decode("cp1252", errors="replace")
    return text.rstrip("\0\x1a")


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows in the zero byte beside each Latin letter.
    even, odd = data[0:200:2], data[1:200:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else "utf-8-sig"


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The index, delimiter and titles of the first line that names every required column."""
    nearest: tuple[int, list[str]] = (0, [])
    for index, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            titles = [_clean(cell) for cell in cells]
            found = [name for name in REQUIRED if name in map(_column, titles)]
            if len(found) == len(REQUIRED):
                return index, delimiter, titles
            if len(found) > len(nearest[1]):
                nearest = (index, found)
    index, found = nearest
    if not found:
        raise InputError(f"{path} has no header. Start it with the line {','.join(REQUIRED)}.")
    missing = " and ".join(name for name in REQUIRED if name not in found)
    raise InputError(
        f"{path}: line {index + 1}: the header lacks {missing}. It needs {', '.join(REQUIRED)}, "
        "separated by commas, semicolons or tabs."
    )


def _column(title: str) -> str | None:
    return _SPELLINGS.get(fold(title))


def _clean(cell: str) -> str:
    """One line of printable text, without what spreadsheets add to keep a value as text."""
    text = " ".join(unicodedata.normalize("NFC", cell).split())
    if not text.isprintable():
        plain = re.sub(r"\x1b\[[0-9;]*m", "", text)
        # Some scripts, and emoji, are spelled with the two joiners.
        text = "".join(c for c in plain if c.isprintable() or c in "\u200c\u200d").strip()
    return text[2:-1] if re.fullmatch(r'=".*"', text) else text
