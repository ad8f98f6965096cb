"""Time against size: a fixed cost and a cost per byte, by least squares on logarithms.

Sizes span five powers of ten and noise multiplies, so on plain times the largest size alone would
decide both numbers. With t = b (s + k), scanning k finds the fit with no starting guess; the
intervals are those of the linearised model (Bates and Watts, 1988, section 2.3).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tlslab.analysis.estimates import student
from tlslab.model.summary import Estimate

#: The line has two parameters, and one more size is needed to test it.
SIZES_NEEDED = 3
#: No benchmark repeats more closely than this.
_LEAST_VARIANCE = 0.002**2
#: Sizes that stray this many times further from the line than trials scatter show a wrong shape.
_LACK_OF_FIT = 4


@dataclass(frozen=True)
class CostLine:
    fixed: Estimate
    per_byte: Estimate
    #: The furthest that a size's mean lies from the line, as a share.
    misfit: float


def fit_cost_line(
    times: Mapping[int, Sequence[float]], spread: float | None = None
) -> CostLine | None:
    """From each size's trials, in their unit of time. They vary by `spread` at least."""
    logs = {size: np.log(values) for size, values in sorted(times.items()) if values and size > 0}
    if len(logs) < SIZES_NEEDED:
        return None
    sizes = np.array(list(logs), dtype=float)
    means = np.array([values.mean() for values in logs.values()])
    weights = np.array([len(values) for values in logs.values()], dtype=float)
    knees = np.geomspace(sizes[0] / 1e3, sizes[-1] * 1e3, 200)
    for _ in range(3):
        levels = means - np.log(sizes + knees[:, np.newaxis])
        level = levels @ weights / weights.sum()
        at = int(((levels - level[:, np.newaxis]) ** 2 @ weights).argmin())
        knee, per_byte = float(knees[at]), math.exp(level[at])
        knees = np.geomspace(knees[max(at - 1, 0)], knees[min(at + 1, len(knees) - 1)], 21)
    fitted = per_byte * (sizes + knee)
    residuals = means - np.log(fitted)
    scatter = sum(float(((values - values.mean()) ** 2).sum()) for values in logs.values())
    margin = _margin(scatter, float(residuals**2 @ weights), int(weights.sum()), len(sizes))
    margin = max(margin, student(int(weights.sum()) - 2) * (spread or 0))
    slopes = np.stack([1 / fitted, sizes / fitted])
    (aa, ab), (_, bb) = (slopes * weights) @ slopes.T
    determinant = max(aa * bb - ab**2, 1e-12 * aa * bb)
    return CostLine(
        _around(per_byte * knee, margin * math.sqrt(bb / determinant)),
        _around(per_byte, margin * math.sqrt(aa / determinant)),
        math.expm1(float(np.abs(residuals).max())),
    )


def _margin(scatter: float, astray: float, trials: int, sizes: int) -> float:
    """Student's point times the noise. Where the shape is wrong, repeats must not narrow it."""
    variance, lack = (scatter + astray) / (trials - 2), astray / (sizes - 2)
    if trials > sizes and lack > _LACK_OF_FIT * scatter / (trials - sizes):
        return student(sizes - 2) * math.sqrt(max(lack, _LEAST_VARIANCE))
    return student(trials - 2) * math.sqrt(max(variance, _LEAST_VARIANCE))


def _around(value: float, half: float) -> Estimate:
    return Estimate(value=value, low=max(value - half, 0), high=value + half)
