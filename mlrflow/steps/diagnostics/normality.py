"""The Shapiro-Wilk test by Royston's approximation (1992, 1995), as R's shapiro.test has it.

SciPy has the same test, but importing scipy.stats would add a quarter to the time of a small report.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from mlrflow.columns import Array

_TAIL_CORRECTIONS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)


@dataclass(frozen=True)
class ShapiroWilk:
    statistic: float
    p_value: float


def shapiro_wilk(values: Array) -> ShapiroWilk:
    """For 3 to 5,000 values."""
    n, centred = len(values), np.sort(values) - values.mean()
    statistic = min(float((_weights(n) @ centred) ** 2 / (centred @ centred)), 1 - 1e-16)
    if n == 3:
        return ShapiroWilk(statistic, max(6 / math.pi * math.asin(math.sqrt(statistic)) - 2, 0.0))
    transformed = np.log1p(-statistic)
    if n <= 11:
        transformed = -np.log(max(0.459 * n - 2.273 - transformed, 1e-300))
        mean = polyval(n, (0.544, -0.39978, 0.025054, -0.0006714))
        log_sd = polyval(n, (1.3822, -0.77857, 0.062767, -0.0020322))
    else:
        mean = polyval(math.log(n), (-1.5861, -0.31082, -0.083751, 0.0038915))
        log_sd = polyval(math.log(n), (-0.4803, -0.082676, 0.0030302))
    return ShapiroWilk(statistic, float(special.ndtr((mean - transformed) / math.exp(log_sd))))


def _weights(n: int) -> Array:
    scores = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    weights = scores / np.linalg.norm(scores)
    if n > 3:
        tails = 2 if n > 5 else 1
        for place, correction in enumerate(_TAIL_CORRECTIONS[:tails]):
            weights[-1 - place] += polyval(n**-0.5, correction)
            weights[place] = -weights[-1 - place]
        middle = scores[tails:-tails]
        weights[tails:-tails] = middle * math.sqrt((1 - 2 * weights[:tails] @ weights[:tails]) / (middle @ middle))
    return weights
