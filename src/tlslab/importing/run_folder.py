"""A run folder from a CSV of figures that were measured elsewhere."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from tlslab.model.catalogue import Catalogue
from tlslab.model.cell import Cell
from tlslab.model.errors import InputError
from tlslab.model.files import write_atomically
from tlslab.model.folder import Run, create_run
from tlslab.model.names import fold
from tlslab.model.paths import data_root
from tlslab.model.run import HostFacts, RunInfo
from tlslab.model.scenario import Scenario
from tlslab.model.trial import Trial
from tlslab.report.importing_numbers import Decimal, read_cores, read_rates
from tlslab.report.importing_table import RATE, REQUIRED, Row, Table, read_table

UNKNOWN = "unknown"
_MAX_NAME_LETTERS = 200
_SOURCES_SHOWN = 20
_TOTAL = re.compile(r"(?i)(grand |sub)?(total|sum|average|mean)\b")
_NO_FIGURE = re.compile(r"(?i)[-–—?]*|#?n[/.]?a\.?|nan|null|none")


@dataclass(frozen=True)
class Imported:
    run: Run
    #: What was assumed or left out, as sentences.
    notices: list[str]


def import_csv(
    file: Path, out: Path, *, decimal: Decimal | None = None, title: str | None = None
) -> Imported:
    """Nothing is written unless the whole file can be read."""
    table = read_table(file)
    rows = _rows_with_figures(table)
    scenarios = list(Catalogue().scenarios.values())
    trials = _trials(table, rows, read_rates(table, rows, decimal), _Names(scenarios))
    cells = list({trial.cell.id: trial.cell for trial in trials}.values())
    used = {cell["scenario"] for cell in cells}
    lines = "".join(trial.model_dump_json() + "\n" for trial in trials)
    info = RunInfo(
        id=f"imported-{hashlib.sha256(lines.encode()).hexdigest()[:12]}",
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        tlslab_version=version("tlslab"),
        title=title,
        origin="imported",
        cells=cells,
        scenarios={scenario.name: scenario for scenario in scenarios if scenario.name in used},
        hosts={"local": HostFacts()},
        caveats=_caveats(rows),
    )
    with create_run(out, info):
        write_atomically(out / "trials.jsonl", lines)
    return Imported(Run(out, info, trials), table.notices)


class _Names:
    """One spelling for each name: ours where we know it, otherwise the first in the file."""

    def __init__(self, scenarios: list[Scenario]) -> None:
        self._scenarios = {
            fold(spelling): scenario.name
            for scenario in scenarios
            for spelling in (scenario.name, *scenario.aliases)
        }
        engines = [path.parent.name for path in data_root().glob("engines/*/engine.toml")]
        self._seen = {("engine", name): name for name in engines}
        self._seen |= {("server", name): name for name in ("haproxy", "nginx", "rustls")}

    def spell(self, column: str, name: str) -> str:
        if column == "scenario" and fold(name) in self._scenarios:
            return self._scenarios[fold(name)]
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        return self._seen.setdefault((column, key), name)


def _rows_with_figures(table: Table) -> list[Row]:
    rows, left_out = [], []
    for row in table.rows:
        if _is_no_measurement(row):
            left_out.append(row.line)
            continue
        for column in REQUIRED:
            if not row.values[column]:
                raise table.error(
                    row, f"{column} is empty. Fill it in on every row, merged cells too."
                )
        for column in ("scenario", "engine", "server"):
            if len(row.values[column]) > _MAX_NAME_LETTERS:
                raise table.error(row, f"{column} is over {_MAX_NAME_LETTERS} letters. Shorten it.")
        rows.append(row)
    if not rows:
        raise InputError(f"{table.path} has no figure under {RATE}. Add a row for each.")
    if left_out:
        lines = ", ".join(map(str, left_out[:10])) + ", …" * (len(left_out) > 10)
        table.notices.append(
            f"Left out line{'s' * (len(left_out) > 1)} {lines}: no figure of a single measurement."
        )
    return rows


def _is_no_measurement(row: Row) -> bool:
    scenario, engine, cores, rate = (row.values[column] for column in REQUIRED)
    is_total = not engine and _TOTAL.match(scenario)
    is_units = not scenario and not engine and not cores.isdigit()
    return bool(is_total or is_units or _NO_FIGURE.fullmatch(rate))


def _trials(table: Table, rows: list[Row], rates: list[float], names: _Names) -> list[Trial]:
    trials = []
    repeats: Counter[str] = Counter()
    for number, (row, rate) in enumerate(zip(rows, rates, strict=True)):
        cell = Cell(
            factors={
                "scenario": names.spell("scenario", row.values["scenario"]),
                "engine": names.spell("engine", row.values["engine"]),
                "server": names.spell("server", row.values["server"] or UNKNOWN),
                "generator": UNKNOWN,
                "cores": read_cores(table, row),
            }
        )
        trials.append(
            Trial(
                number=number,
                cell=cell,
                round=repeats[cell.id],
                status="ok",
                notes=["imported"],
                metrics={RATE: rate},
                evidence={"source": row.values["source"]} if row.values["source"] else {},
            )
        )
        repeats[cell.id] += 1
    return trials


def _caveats(rows: list[Row]) -> list[str]:
    caveats = ["These figures were imported. tlslab did not measure them and has no evidence."]
    sources = list(dict.fromkeys(row.values["source"] for row in rows if row.values["source"]))
    named = "; ".join(source[:300] for source in sources[:_SOURCES_SHOWN])
    if len(sources) > _SOURCES_SHOWN:
        named += f"; and {len(sources) - _SOURCES_SHOWN} more"
    if len(sources) == 1:
        caveats.append(f"Source: {named}")
    elif sources:
        caveats.append(f"Sources, whose hardware and methods may differ: {named}")
    return caveats
