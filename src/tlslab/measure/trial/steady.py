"""The end of warm-up, from the counts of handshakes in each interval."""

import math
from collections.abc import Sequence

_HALF = 3
_TOLERANCE = 0.15


def is_steady(counts: Sequence[int], connections: int = 0, expected: float | None = None) -> bool:
    """Whether the last intervals hold about as many handshakes as those before them.

    Every connection must have had its first turn, as they all start at once. Two halves may
    differ by 15%, or by twice the standard deviation of counting where few handshakes arrive.
    `expected` is an open loop's arrivals in one interval.
    """
    # Where connections finish in waves, a half has to span more than one wave.
    mean = sum(counts) / len(counts) if counts else 0
    if not mean or (expected is None and sum(counts) < 2 * connections):
        return False
    half = _HALF if expected is not None else max(_HALF, math.ceil(2 * connections / mean))
    if len(counts) < 2 * half:
        return False
    earlier, later = sum(counts[-2 * half : -half]), sum(counts[-half:])
    if not (earlier and later):
        return expected is not None and expected * half < 3
    allowed = max(_TOLERANCE * (earlier + later) / 2, 2 * math.sqrt(earlier + later))
    return abs(later - earlier) <= allowed
