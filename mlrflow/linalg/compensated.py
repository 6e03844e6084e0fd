"""Sums and products in twice the working precision, each as a rounded value and what rounding lost.

`longdouble` is not portable, so these are error-free transformations (Dekker 1971; Ogita, Rump and Oishi 2005).
"""

import numpy as np

from mlrflow.columns import Array


def exact_product(left: Array, right: Array) -> tuple[Array, Array]:
    """The rounded product, and exactly what rounding lost."""
    (left_high, left_low), (right_high, right_low) = _halves(left), _halves(right)
    product = left * right
    return product, (left_high * right_high - product + left_high * right_low + left_low * right_high) + (
        left_low * right_low
    )


def _halves(values: Array) -> tuple[Array, Array]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def exact_sum(values: Array, errors: Array) -> tuple[Array, Array]:
    """Pairwise over the first axis, keeping what each addition loses."""
    lost = errors.sum(axis=0)
    while len(values) > 1:
        half = len(values) // 2
        total, error = _two_sum(values[:half], values[half : 2 * half])
        values, lost = np.concatenate([total, values[2 * half :]]), lost + error.sum(axis=0)
    return _two_sum(values.sum(axis=0), lost)


def _two_sum(left: Array, right: Array) -> tuple[Array, Array]:
    total = left + right
    share = total - left
    return total, (left - (total - share)) + (right - share)
