"""The sentences on cost by size, on crossovers, and on what a device is worth."""

from collections.abc import Iterator, Sequence

from tlslab.analysis.factors import cores_of, engine_of
from tlslab.analysis.fits.crossovers import in_flight, size_of
from tlslab.analysis.results import grouped
from tlslab.model.quantities import size_text
from tlslab.model.summary import Crossing, Crossover, Equivalent
from tlslab.report.sentences.names import driven, on_cores
from tlslab.report.sentences.words import duration, figure, listed, number, percent, times

#: A line that misses a size by more than this is only a rough account of the cost.
_ROUGH = 0.25


def line_sentences(lines: Sequence[Crossover]) -> Iterator[str]:
    for line in _telling(lines):
        if line.fixed_us and line.ns_per_byte:
            rough = (line.misfit or 0) > _ROUGH
            yield (
                f"{driven(line.cell)} takes {duration(line.fixed_us)} an operation and "
                f"{figure(line.ns_per_byte, ' ns')} a byte"
                + f", though that line misses by up to {percent(line.misfit)}" * rough
                + "."
            )


def crossover_sentences(lines: Sequence[Crossover]) -> Iterator[str]:
    for line in _telling(lines):
        if line.faster:
            jobs = in_flight(line.cell)
            mode = "One at a time" if jobs == 1 else f"With {jobs} in flight"
            text = f"{mode}, {engine_of(line.cell)} {finding(line, line.faster)}."
            cheaper = line.cheaper
            # Freeing the CPU can pay where speed does not.
            if cheaper and cheaper.verdict in ("always", "from") and not line.software:
                text += f" It takes less CPU time {where(cheaper)}."
            yield text


def finding(line: Crossover, crossing: Crossing) -> str:
    """What follows the engine's name: "beats openssl from 512 KiB (…)"."""
    names = dict.fromkeys(point.against for point in line.points)
    cpu = f"the best of {listed(names)}" if len(names) > 1 else listed(names)
    last = line.points[-1]
    end = f"at {size_text(last.size_bytes)} it does {times(last.rate_ratio)} the rate"
    if last.rate_ratio.low is None:
        end += ", though single trials give no interval"
    if crossing.verdict == "never":
        if crossing.extrapolated_bytes:
            end += (
                f", and by extrapolation it would win from {size_text(crossing.extrapolated_bytes)}"
            )
        return f"never beats {cpu}: {end}"
    if crossing.verdict != "level":
        return f"beats {cpu} {where(crossing)}: {end}"
    if crossing.loses_at_bytes:
        behind = size_text(crossing.loses_at_bytes[-1])
        return f"is not seen to beat {cpu}: it is still slower at {behind}, and {end}"
    return f"cannot be told from {cpu} at any size: {end}"


def where(crossing: Crossing) -> str:
    """As in "from 512 KiB (430 KiB–610 KiB)"."""
    if crossing.verdict == "some":
        return f"only at {listed(map(size_text, crossing.wins_at_bytes))}"
    if crossing.verdict != "from":
        return {"always": "at every size", "never": "never", "level": "not seen"}[crossing.verdict]
    low, high = crossing.from_bytes_low, crossing.from_bytes_high
    bounds = f" ({size_text(high)} or less)" if high else ""
    bounds = f" ({size_text(low)}–{size_text(high)})" if low and high else bounds
    return f"from {size_text(crossing.from_bytes or 0)}{bounds}"


def equivalent_sentence(found: Equivalent) -> str:
    cell = found.cell
    at = f" at {size_text(size_of(cell))}" if size_of(cell) else ""
    text = (
        f"At its best{at}, {driven(cell)}{on_cores(cell)} equals "
        f"{figure(found.cpu_cores, ' cores')} of {engine_of(found.baseline)}"
    )
    if found.devices > 1:
        each = figure(found.cpu_cores_per_device, " cores")
        text += f", or {each} for each of its {found.devices} devices"
    if found.driving_cores is not None:
        text += f", and takes {number(found.driving_cores)} cores of CPU to drive"
    return text + ("." if found.saturated else ". No device was seen saturated: it may do more.")


def _telling(lines: Sequence[Crossover]) -> Iterator[Crossover]:
    """Of each engine on its fewest cores: one at a time, and with the most in flight.

    Accelerators come first. Software gains little from jobs, so its other lines are left out.
    """
    ordered = sorted(lines, key=lambda line: bool(line.software))
    for same in grouped(ordered, lambda line: engine_of(line.cell)).values():
        fewest = min(cores_of(line.cell) for line in same)
        by_depth = sorted(
            (line for line in same if cores_of(line.cell) == fewest),
            key=lambda line: float(line.cell["depth"]),
        )
        least = by_depth[0]
        most = max(by_depth, key=lambda line: in_flight(line.cell))
        yield least
        if most is not least and not most.software:
            yield most
