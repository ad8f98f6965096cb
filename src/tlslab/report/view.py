"""A summary arranged for the page: its series, their names and their looks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from tlslab.analysis.factors import SIZE, WORKLOAD, cores_of
from tlslab.analysis.results import grouped
from tlslab.model.cell import Cell
from tlslab.model.files import read_toml
from tlslab.model.notes import (
    NOTES,
)
from tlslab.model.paths import data_root
from tlslab.model.quantities import size_text
from tlslab.model.summary import CellSummary, Crossover, Summary
from tlslab.report.charts.lines import STYLES, marker
from tlslab.report.sentences.names import Namer, unit_of, workload_of
from tlslab.report.sentences.remarks import caveats_of

#: The factors that `View.title` names, and a line's label therefore need not.
IN_TITLES = (SIZE, *WORKLOAD)


@dataclass(frozen=True)
class Look:
    colour: int
    shape: int

    @property
    def marker(self) -> Markup:
        return marker(self.colour, self.shape)


class View:
    """The cells of one kind: handshakes, or else primitives."""

    def __init__(self, summary: Summary, *, handshakes: bool = True) -> None:
        self.summary = summary
        self.cells = [cell for cell in summary.cells if cell.cell.declared.is_loaded == handshakes]
        self.subject = "scenario" if handshakes else "primitive"
        self.unit = unit_of(cell.cell for cell in self.cells)
        self.namer = Namer([cell.cell for cell in self.cells])
        self.caveats = caveats_of(self.cells)
        self.measured = [cell for cell in self.cells if cell.measured]
        #: Figures that do not count are in the tables, labelled, and in no chart.
        self.drawn = [cell for cell in self.measured if cell.counts]
        self.has_open_loop = any(cell.cell["rate"] != "peak" for cell in self.cells)
        self.by_id = {cell.cell.id: cell for cell in self.cells}
        peaks = [cell for cell in self.measured if cell.cell["rate"] == "peak"]
        #: The measured peak-rate cells, series by series, and the one that stands for each.
        self.series = by_series(cell for cell in peaks if cell.rate)
        self.leading = [max(series, key=lambda c: (c.capacity, c.counts)) for series in self.series]
        self.first_of = {cell.cell.without("cores").id: cell for cell in self.leading}
        self.leading = [cell for cell in self.leading if cell.counts]
        self.scaling = [fit for fit in summary.scaling if fit.cell.id in self.first_of]
        self.fewest_cores = min((cores_of(cell.cell) for cell in self.leading), default=0)
        self._looks = self._choose_looks()
        self._keyed: dict[tuple[str, ...], Markup] = {}

    def look(self, cell: Cell) -> Look:
        return self._looks[cell.id]

    def along_size(self, found: Crossover) -> list[CellSummary]:
        return [self.by_id[found.cell.changed(**{SIZE: size}).id] for size in found.sizes_bytes]

    def line(self, cell: CellSummary, *skip: str) -> str:
        """The series' name within its scenario, with the notes that must go wherever it does."""
        name = self.namer.line(cell.cell, *skip)
        return name + self.labelled(cell, name)

    def keyed(self, cell: CellSummary, *skip: str) -> Markup:
        """Its line's name behind its marker. Every table asks for it again."""
        key = (cell.cell.id, *skip)
        if key not in self._keyed:
            self._keyed[key] = self.look(cell.cell).marker + self.line(cell, *skip)
        return self._keyed[key]

    def labelled(self, cell: CellSummary, name: str = "") -> str:
        labels = [note for note in self.labels(cell) if f"({note})" not in name]
        return f" ({', '.join(labels)})" if labels else ""

    def labels(self, cell: CellSummary) -> list[str]:
        """Without the origin of the whole page, which every heading carries."""
        own = (note for note in cell.notes if note != self.summary.origin)
        return [note for note in own if note in NOTES and NOTES[note].in_names]

    def scenario(self, cell: Cell) -> str:
        """Its name, starred where it has a caveat."""
        name = cell.subject
        return f"{name}*" if name in self.caveats else name

    def title(self, cell: Cell) -> str:
        """What may share a chart: one scenario under one workload, or one primitive at one size."""
        amount = cell.factors.get(SIZE) if SIZE in self.namer.varying else None
        work = size_text(amount) if isinstance(amount, int) else workload_of(cell)
        return " · ".join(filter(None, [self.scenario(cell), work]))

    def _choose_looks(self) -> dict[str, Look]:
        """An engine has one colour; its lines differ in shape."""
        reserved: list[str] = read_toml(data_root() / "reports" / "colours.toml")["engines"]
        engines = dict.fromkeys(str(cell.cell.factors.get("engine")) for cell in self.summary.cells)
        colours = {name: reserved.index(name) for name in engines if name in reserved}
        free = [slot for slot in range(STYLES) if slot not in colours.values()] or range(STYLES)
        others = [name for name in engines if name not in colours]
        colours |= {name: free[index % len(free)] for index, name in enumerate(others)}
        taken: Counter[int] = Counter()
        looks: dict[str, Look] = {}
        for same in grouped(self.cells, lambda c: self.namer.line(c.cell, *IN_TITLES)).values():
            colour = colours[str(same[0].cell.factors.get("engine"))]
            look = Look(colour, colour + taken[colour])
            looks |= {cell.cell.id: look for cell in same}
            taken[colour] += 1
        return looks


def by_series(cells: Iterable[CellSummary], along: str = "cores") -> list[Sequence[CellSummary]]:
    return list(grouped(cells, lambda cell: cell.cell.without(along).id).values())
