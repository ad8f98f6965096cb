"""The tables of primitives."""

from tlslab.analysis.factors import DRIVE, SIZE
from tlslab.analysis.fits.crossovers import size_of
from tlslab.model.quantities import size_text
from tlslab.model.summary import CellSummary, Crossover
from tlslab.report.sentences.sizes import where
from tlslab.report.sentences.words import count, duration, figure, listed, number, percent, times
from tlslab.report.tables.general import Row, Table, names, rate_of, status_of, table, tight_table
from tlslab.report.view import View


def figures_table(view: View, *, sized: bool) -> Table:
    return tight_table(
        _driven(view, cell)
        | {"operations/s": rate_of(cell)}
        | {"MB/s": figure(cell.bytes_per_s.times(1e-6) if cell.bytes_per_s else None)}
        | {"CPU µs": figure(cell.total_cpu_us)}
        | {f"{point} µs": _latency_us(cell, point) for point in ("p50", "p99", "max")}
        | {"limited by": cell.limited_by.replace("unknown", ""), "status": status_of(cell)}
        for cell in view.measured
        if bool(size_of(cell.cell)) == sized
    )


def slowdowns_table(view: View) -> Table:
    return table(
        names(view, view.by_id[found.cell.id])
        | {"rate": times(found.rate_ratio)}
        | {"against": f"itself with {count(found.baseline.threads, 'thread')}"}
        | {"CPU an operation": times(found.total_cpu_ratio)}
        for found in view.summary.slowdowns
    )


def equivalents_table(view: View) -> Table:
    return table(
        _driven(view, view.by_id[found.cell.id])
        | {"equals cores": ("" if found.saturated else "≥ ") + figure(found.cpu_cores)}
        | {"of": view.namer.line(found.baseline, SIZE, *DRIVE)}
        | {"devices": str(found.devices) * (found.devices > 1)}
        | {"cores a device": figure(found.cpu_cores_per_device) * (found.devices > 1)}
        | {"cores to drive it": number(found.driving_cores)}
        for found in view.summary.equivalents
    )


def crossovers_table(view: View) -> Table:
    return tight_table(
        _line(view, found)
        | {"fixed cost": duration(found.fixed_us), "ns a byte": figure(found.ns_per_byte)}
        | {"misfit": percent(found.misfit)}
        | {"beats the CPU": where(found.faster) if found.faster else ""}
        | {"takes less CPU": where(found.cheaper) if found.cheaper else ""}
        | {"the CPU is": listed(dict.fromkeys(point.against for point in found.points))}
        for found in view.summary.crossovers
    )


def gains_table(view: View) -> Table:
    return tight_table(
        _line(view, found) | {size_text(p.size_bytes): times(p.rate_ratio) for p in found.points}
        for found in view.summary.crossovers
        if found.points
    )


def _line(view: View, found: Crossover) -> Row:
    return names(view, view.along_size(found)[0], SIZE)


def _driven(view: View, cell: CellSummary) -> Row:
    amount = size_of(cell.cell)
    depth = str(cell.cell["depth"]) if "depth" in view.namer.varying else ""
    return names(view, cell, SIZE, "depth") | {
        "depth": depth,
        "size": size_text(amount) * bool(amount),
    }


def _latency_us(cell: CellSummary, point: str) -> str:
    return number(getattr(cell.latency_ms, point) * 1000) if cell.latency_ms else ""
