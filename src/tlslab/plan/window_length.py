"""How long a window must be to hold enough connections. Pure."""

import math
from collections.abc import Sequence

from tlslab.model.cell import Cell
from tlslab.model.study import Study
from tlslab.model.trial import Load, Trial

#: A window is lengthened up to this by itself. Beyond it the study has to ask.
LONGEST_S = 20.0
#: With fewer, one connection more or less at an edge moves a rate by over 5%.
_LEAST_CONNECTIONS = 20
_POISSON_ARRIVALS = 100
#: Connections that start together also end together, so a window must hold several such waves.
_WAVES = 3
#: A window is planned with this much to spare, as the next trial may be slower than the last.
_MARGIN = 1.5


def lengthened(cell: Cell, load: Load, earlier: Sequence[Trial], study: Study) -> Load:
    """`load`, with a longer window if its rate or the cell's `earlier` trials call for one."""
    if offered := load.offered_per_s:
        arrivals = _POISSON_ARRIVALS if study.arrivals == "poisson" else _LEAST_CONNECTIONS
        wanted_s = arrivals / offered
    else:
        wanted_s = 0.0
        for trial in earlier:
            rate = trial.metrics.get("handshakes_per_s")
            if trial.load and trial.load.connections == load.connections and rate is not None:
                last_s = trial.load.window_s or study.duration_s
                wanted_s = _MARGIN * needed_s(cell, load, rate, last_s)
    window_s = round(min(wanted_s, LONGEST_S), 3)
    return load.model_copy(update={"window_s": window_s}) if window_s > study.duration_s else load


def needed_s(cell: Cell, load: Load, rate: float | None, window_s: float) -> float:
    """The shortest window whose figures hold, if one of `window_s` completed `rate` a second."""
    if not rate:
        return _WAVES * window_s
    if load.offered_per_s:
        return _LEAST_CONNECTIONS / _MARGIN / load.offered_per_s
    in_waves = int(cell["requests"]) > 1 or bool(cell["response_bytes"])
    return max(_LEAST_CONNECTIONS / _MARGIN, _WAVES * load.connections * in_waves) / rate


def too_short(window_s: float, wanted_s: float) -> str:
    return (
        f"a window of {window_s:g} s holds too few of these connections for its figures to agree. "
        f"Give --duration {math.ceil(_MARGIN * wanted_s)}s."
    )
