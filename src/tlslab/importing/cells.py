"""Which rows are repeats of one cell."""

import hashlib
import re
from bisect import bisect

from tlslab.importing.columns import REQUIRED, SOURCE, numbers_rows
from tlslab.importing.factors import Factors, Pairs
from tlslab.importing.rows import headings
from tlslab.importing.table import Row, Table
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError
from tlslab.model.factors import FACTORS

MAX_CELLS = 2000
MAX_FURTHER_FACTORS = 20
#: Factors that mean something to tlslab, beside those that a column may set.
_RESERVED = (*REQUIRED, *FACTORS, "run")
_LABEL_LETTERS = 60
_NUMBERED = re.compile(r"(\D{0,20})\d+([.,]0+)?\.?")


def cells_of(table: Table, rows: list[Row], factors: Factors) -> list[Cell]:
    """The cell of each row."""
    own, distinct = [], set()
    for row in rows:
        own.append(factors.of(row))
        distinct.add(own[-1])
        _check_count(table, len(distinct), [])
    telling = _telling_columns(table, rows, own, factors)
    names = _factor_names(telling)
    made: dict[Pairs, Cell] = {}
    cells = []
    for row, known in zip(rows, own, strict=True):
        key = (*known, *((names[c], _label(factors.spell(c, row[c]))) for c in telling if row[c]))
        if key not in made:
            made[key] = Cell(factors=dict(key))
            _check_count(table, len(made), telling)
        cells.append(made[key])
    _refuse_repeats_across_headings(table, rows, cells)
    return cells


def _telling_columns(
    table: Table, rows: list[Row], own: list[Pairs], factors: Factors
) -> list[str]:
    """The other columns in which rows differ that would otherwise be repeats."""
    firsts: dict[object, Row] = {}
    pairs = [(firsts.setdefault(key, row), row) for key, row in zip(own, rows, strict=True)]
    telling, idle = [], []
    for column in [*table.others, SOURCE]:
        texts = {row[column] for row in rows}
        differs = any(
            factors.spell(column, first[column]) != factors.spell(column, row[column])
            for first, row in pairs
            if first[column] != row[column]
        )
        if differs and not (numbers_rows(table.titles[column]) and _are_numbers(texts)):
            telling.append(column)
            _check_count(table, 0, telling)
        elif column != SOURCE and any(texts):
            idle.append(column)
    if telling:
        table.notices.append(
            f"Rows that differ in {_listed(telling)} are separate cells. If they are repeats, "
            "remove the column and import again."
        )
    if idle:
        table.notices.append(f"Left out {_listed(idle)}, which tlslab does not know.")
    return telling


def _are_numbers(texts: set[str]) -> bool:
    """As 1 and 2 or "run 1" and "run 2" are, and "old 1" and "new 1" are not."""
    matches = [_NUMBERED.fullmatch(text) for text in texts if text]
    return all(matches) and len({match[1].lower() for match in matches if match}) == 1


def _check_count(table: Table, cells: int, telling: list[str]) -> None:
    if cells > MAX_CELLS or len(telling) > MAX_FURTHER_FACTORS:
        remedy = f"Its rows differ in {_listed(telling)}: remove what tells no cells apart."
        raise InputError(
            f"{table.path}: past the limit of {MAX_CELLS:,} cells, told apart by at most "
            f"{MAX_FURTHER_FACTORS} columns of your own. {remedy if telling else 'Split it.'}"
        )


def _factor_names(columns: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for column in columns:
        name = "_".join(re.findall(r"[^\W_]+", column.lower()))[:40] or "column"
        while name in (*_RESERVED, *names.values()):
            name = f"their_{name}"
        names[column] = name
    return names


def _label(text: str) -> str:
    if len(text) <= _LABEL_LETTERS:
        return text
    return f"{text[: _LABEL_LETTERS - 10]}… {hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _refuse_repeats_across_headings(table: Table, rows: list[Row], cells: list[Cell]) -> None:
    found = headings(table)
    lines = [heading.line for heading in found]
    sections: dict[str, int] = {}
    for row, cell in zip(rows, cells, strict=True):
        section = bisect(lines, row.line)
        if sections.setdefault(cell.id, section) != section:
            heading = found[section - 1]
            raise table.error(
                heading,
                f"{next(iter(heading.values.values()))!r:.60} may set line {row.line} apart from "
                "a like row above. Put what differs in a column, or remove this line.",
            )


def _listed(columns: list[str]) -> str:
    titles = ", ".join(f"{column!r:.60}" for column in columns[:8]) + (
        ", …" if len(columns) > 8 else ""
    )
    return f"the column{'s' if len(columns) > 1 else ''} {titles}"
