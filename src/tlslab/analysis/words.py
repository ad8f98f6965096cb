"""How figures and cells are written, in sentences, tables and charts alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tlslab.model.cell import OPTION, Cell
from tlslab.model.factors import DEFAULTS
from tlslab.model.kinds import HANDSHAKE
from tlslab.model.quantities import FactorValue
from tlslab.model.summary import CellSummary, Estimate

#: Where a cell was measured. `run` is a factor only on a page of several runs.
PLACE = ("run", "host", "stack")
MISSING = "–"
#: Factors whose values need no name beside them.
_SELF_EVIDENT = ("server", "generator", "workers")
#: What a connection does beyond one full handshake. Unlike workloads are never compared.
WORKLOAD = ("resumed", "requests", "response_bytes", "backend")
#: How a primitive is driven. An engine is judged by the way that suits it best.
DRIVE = ("depth", "workers")
SIZE = "size_bytes"
_OF_HANDSHAKES = frozenset(("server", "generator", "chain", "rate", "template", *WORKLOAD))
_BACKENDS = {"built-in": "built-in back end", "service": "own service"}
#: How a sentence, and how a table, says that a figure is a bound.
BOUND_WORDS = {None: "", "lower": "at least ", "upper": "at most "}
BOUND_SIGNS = {None: "", "lower": "≥", "upper": "≤"}
#: Stands for the engine of a server that tlslab did not start.
_UNKNOWN_ENGINE = "the server"


def significant(value: float) -> float:
    """To three significant digits, which is more than a benchmark can tell."""
    return float(f"{value:.3g}")


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    if value == 0:
        return "0"
    if not 1e-7 <= abs(value) < 1e12:
        return f"{value:.2e}"
    rounded = significant(value)
    return f"{rounded:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}"


def exact(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return f"{share:.2%}" if 0 < abs(share) < 0.01 else f"{share:.0%}"


def figure(estimate: Estimate | None, unit: str = "") -> str:
    """As in "1,180 µs (1,100–1,270)"."""
    if estimate is None:
        return MISSING
    return f"{brief(estimate)}{unit}{_bounds(estimate.low, estimate.high, number)}"


def brief(estimate: Estimate | None) -> str:
    """Without its interval."""
    return BOUND_WORDS[estimate.bound] + number(estimate.value) if estimate else MISSING


def times(ratio: Estimate | None) -> str:
    if ratio is None:
        return MISSING
    value = BOUND_WORDS[ratio.bound] + _factor(ratio.value)
    return f"{value}×{_bounds(ratio.low, ratio.high, _factor)}"


def share(estimate: Estimate | None) -> str:
    if estimate is None:
        return MISSING
    value = BOUND_WORDS[estimate.bound] + percent(estimate.value).replace("-", "−")
    return value + _bounds(estimate.low, estimate.high, percent)


def errors_of(cell: CellSummary) -> str:
    """As in "0.50% errors"; nothing when no connection failed."""
    failed = cell.metric("error_share")
    if not failed:
        return ""
    return f"{percent(failed) if failed >= 1e-4 else '<0.01%'} errors"


def size(amount: float) -> str:
    for unit, step in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if amount >= step:
            return f"{_plain(amount / step)} {unit}"
    return f"{_plain(amount)} B"


def duration(estimate: Estimate | None) -> str:
    """Of microseconds, in the unit that suits them."""
    if estimate is None:
        return MISSING
    units = ((1e6, " s"), (1e3, " ms"), (1.0, " µs"))
    step, unit = next((pair for pair in units if estimate.value >= pair[0]), (1e-3, " ns"))
    return figure(estimate.times(1 / step), unit)


def count(amount: float, noun: str) -> str:
    return f"{exact(amount)} {noun}{'s' * (round(amount) != 1)}"


def listed(items: Iterable[str]) -> str:
    *first, last = list(items) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def factor_of(cell: Cell, name: str) -> FactorValue | None:
    """None for a factor that this kind of cell does not have."""
    if name in cell.factors:
        return cell.factors[name]
    foreign = DRIVE if cell.kind == HANDSHAKE else _OF_HANDSHAKES
    return None if name in foreign else DEFAULTS.get(name)


def scenario_of(cell: Cell) -> str:
    return cell.subject


def has_workload(cell: Cell) -> bool:
    stated = cell.factors.keys() & WORKLOAD
    return bool(stated) and any(cell[name] != DEFAULTS[name] for name in stated)


def workload_of(cell: Cell) -> str:
    """As in "90% resumed, 100 requests"; nothing for one full handshake and one tiny response."""
    return ", ".join(_phrase(name, cell[name]) for name in WORKLOAD if cell[name] != DEFAULTS[name])


def unit_of(cells: Iterable[Cell]) -> str:
    """What their rates count. A connection with a workload is more, or less, than a handshake."""
    units = {
        "connection" if has_workload(cell) else "handshake" if cell.kind == HANDSHAKE else ""
        for cell in cells
    }
    return "operation" if units == {""} else "connection" if "connection" in units else "handshake"


def has_engine(cell: Cell) -> bool:
    return cell.factors.get("engine", "unknown") != "unknown"


def opening(cell: Cell) -> str:
    """How a sentence on what "it" does begins."""
    return f"With {engine_of(cell)}" if has_engine(cell) else "Seen from the client,"


def engine_of(cell: Cell) -> str:
    """The engine with the options that the study set."""
    name = str(cell.factors["engine"]) if has_engine(cell) else _UNKNOWN_ENGINE
    options = ", ".join(f"{option}={value}" for option, value in cell.options.items())
    return f"{name} ({options})" if options else name


def driven(cell: Cell, *, with_size: bool = False) -> str:
    """A primitive's engine, with how it was driven unless that was the plain way."""
    names = (*DRIVE, SIZE) if with_size else DRIVE
    ways = [
        _phrase(n, cell[n]) for n in names if cell.factors.get(n) not in (None, DEFAULTS.get(n))
    ]
    return f"{engine_of(cell)} ({', '.join(ways)})" if ways else engine_of(cell)


def on_cores(cell: Cell) -> str:
    return f" on {count(cell.cores, 'core')}" if "cores" in cell.factors else ""


def who_did_what(cell: CellSummary) -> str:
    """As in "liboqs did ML-KEM-768; openssl did X25519 and RSA-2048"."""
    parts: dict[str, list[str]] = defaultdict(list)
    for part in cell.performed_by:
        some = f" ({percent(part.share)})" if part.share < 0.995 else ""
        parts[part.engine].append(part.algorithm + some)
    engines = sorted(parts, key=lambda engine: engine != cell.cell.factors.get("engine"))
    return "; ".join(f"{engine} did {listed(parts[engine])}" for engine in engines)


def own_part(cell: CellSummary) -> str:
    """As in "ML-KEM-768 only"; nothing when the engine did the whole handshake, or none of it."""
    engine = cell.cell.factors.get("engine")
    own = dict.fromkeys(part.algorithm for part in cell.performed_by if part.engine == engine)
    everything = {part.algorithm for part in cell.performed_by}
    return f"{listed(own)} only" if own and len(own) < len(everything) else ""


def division_of_work(cell: CellSummary) -> str:
    """For an accelerator that took over one half of a handshake, and left the other to the CPU."""
    engine = cell.cell.factors.get("engine")
    sides = [
        [part for part in cell.performed_by if (part.engine == engine) == own]
        for own in (True, False)
    ]
    halves = [{part.operation for part in side} for side in sides]
    if cell.software is not False or list(map(len, halves)) != [1, 1] or halves[0] == halves[1]:
        return ""
    own, left = (side[0].operation.replace("-", " ") for side in sides)
    taken, rest = (listed(dict.fromkeys(part.algorithm for part in side)) for side in sides)
    by = listed(dict.fromkeys(part.engine for part in sides[1]))
    return f"{engine} did the {own} ({taken}), and the CPU the {left} ({rest}, by {by})."


class Namer:
    """Names cells by the factors in which they differ. What all share is said once, apart."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        names = dict.fromkeys(name for cell in cells for name in cell.factors)
        further = [
            name
            for name in names
            if name not in ("scenario", "algorithm", "operation", "engine", "cores", "rate")
            and name not in WORKLOAD
            and not name.startswith(OPTION)
        ]
        self.varying = [name for name in further if _varies(name, cells)]
        # A workload is named even where all cells share it: nobody may take them for plain ones.
        self.has_workloads = any(map(has_workload, cells))
        values = {name: {factor_of(cell, name) for cell in cells} for name in further}
        self.shared = {name: next(iter(same)) for name, same in values.items() if len(same) == 1}

    def setting(self, cell: Cell, *skip: str) -> str:
        """`skip` names factors; any one of a workload's stands for the whole of it."""
        values = {name: factor_of(cell, name) for name in self.varying if name not in skip}
        parts = [
            _phrase(name, value)
            for name, value in values.items()
            if (name, value) != ("depth", 0)
            if value is not None and (name not in _SELF_EVIDENT or value != "unknown")
        ]
        if self.has_workloads and cell.kind == HANDSHAKE and not set(skip) & set(WORKLOAD):
            parts.append(workload_of(cell) or "full handshakes")
        return ", ".join(parts)

    def line(self, cell: Cell, *skip: str) -> str:
        """What tells this series from the others of its scenario."""
        return " · ".join(filter(None, [engine_of(cell), self.setting(cell, *skip)]))

    def series(self, cell: Cell, *skip: str) -> str:
        if not has_engine(cell):
            return " · ".join(filter(None, [scenario_of(cell), self.setting(cell, *skip)]))
        return f"{scenario_of(cell)} with {self.line(cell, *skip)}"


def _varies(name: str, cells: Sequence[Cell]) -> bool:
    """A run's name already tells its host and stack, unless it has several."""
    values: dict[tuple[FactorValue | None, ...], set[FactorValue | None]] = defaultdict(set)
    for cell in cells:
        within = cell.factors.get("run") if name in ("host", "stack") else None
        values[within, None if name in PLACE else cell.kind].add(factor_of(cell, name))
    return any(len(seen) > 1 for seen in values.values())


def _phrase(name: str, value: FactorValue) -> str:
    if name == "backend":
        return _BACKENDS.get(str(value), f"{name}={value}")
    if not isinstance(value, str):
        phrases = {
            "resumed": f"{value * 100:g}% resumed",
            "requests": count(value, "request"),
            "response_bytes": f"{size(value)} responses",
            SIZE: size(value),
            "depth": f"depth {value}",
            "template": f"template {value}",
        }
        return phrases.get(name, f"{name}={value}")
    return value if name in _SELF_EVIDENT else f"{name}={value}"


def _plain(value: float) -> str:
    return exact(value) if value >= 100 else f"{value:.3g}"


def _factor(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else number(ratio)


def _bounds(low: float | None, high: float | None, write: Callable[[float], str]) -> str:
    if low is None or high is None or write(low) == write(high):
        return ""
    if low < 0:
        return f" ({write(low)} to {write(high)})".replace("-", "−")
    return f" ({write(low)}–{write(high)})"
