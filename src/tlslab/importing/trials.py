"""The trials that the rows of a table stand for."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from tlslab.importing.cells import cells_of
from tlslab.importing.columns import SOURCE
from tlslab.importing.factors import Factors
from tlslab.importing.numbers import Decimal, read_rates
from tlslab.importing.rows import measurements, status
from tlslab.importing.table import Row, Table
from tlslab.model.cell import Cell
from tlslab.model.metrics import RATE
from tlslab.model.notes import (
    IMPORTED,
    NOTES,
)
from tlslab.model.scenario import Scenario
from tlslab.model.trial import LIMITS, LOWER_BOUND, ROLE_LABELS, SATURATED, Trial

_SOURCES_SHOWN = 20


def read_trials(
    table: Table, scenarios: Iterable[Scenario], decimal: Decimal | None
) -> tuple[list[Trial], list[str]]:
    """With the caveats of their run."""
    scaled = measurements(table)
    rows = [row for row, _ in scaled]
    rates = read_rates(table, scaled, decimal)
    factors = Factors(table, scenarios)
    cells = cells_of(table, rows, factors)
    if table.is_summary:
        table.notices.append("Of this summary, each cell's rate and verdict were imported.")
    elif applied := [name for name in factors.columns[3:] if name != "server"]:
        table.notices.append(f"Read as tlslab's own factors: {', '.join(applied)}.")
    trials = []
    repeats: Counter[str] = Counter()
    for number, (row, cell, rate) in enumerate(zip(rows, cells, rates, strict=True), 1):
        trials.append(
            Trial(
                number=number,
                cell=cell,
                round=repeats[cell.id],
                metrics={RATE: rate},
                evidence={SOURCE: row[SOURCE]} if row[SOURCE] else {},
                **_verdict(table, row, cell),
            )
        )
        repeats[cell.id] += 1
    return trials, _caveats(table, rows)


def _verdict(table: Table, row: Row, cell: Cell) -> dict[str, Any]:
    verdict: dict[str, Any] = {"status": status(table, row), "notes": [IMPORTED]}
    if table.is_summary:
        notes = {*row["notes"].split(), row["origin"]}
        if row["limited_by"] in (*LIMITS, *ROLE_LABELS):
            verdict["limited_by"] = row["limited_by"]
        was_judged = row["origin"] == "measured" and cell["rate"] == "peak"
        if was_judged and row["limited_by"] not in SATURATED:
            notes.add(LOWER_BOUND)
        verdict["notes"] += [name for name in NOTES if name in notes and NOTES[name].limits_use]
    return verdict


def _caveats(table: Table, rows: list[Row]) -> list[str]:
    caveats = ["These figures were imported. tlslab did not measure them and has no evidence."]
    sources = _distinct(rows, SOURCE)
    named = "; ".join(sources[:_SOURCES_SHOWN])
    if len(sources) > _SOURCES_SHOWN:
        named += f"; and {len(sources) - _SOURCES_SHOWN} more"
    if len(sources) == 1:
        caveats.append(f"Source: {named}")
    elif sources:
        caveats.append(f"Sources, whose hardware and methods may differ: {named}")
    if table.is_summary:
        caveats += _distinct(rows, "caveat")[:_SOURCES_SHOWN]
    return caveats


def _distinct(rows: list[Row], column: str) -> list[str]:
    return list(dict.fromkeys(row[column][:300] for row in rows if row[column]))
