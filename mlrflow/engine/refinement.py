"""Iterative refinement of an ill-conditioned fit, with residuals and gradient in twice the working precision.

`longdouble` is not portable, so this uses error-free transformations (Dekker 1971; Ogita, Rump and Oishi 2005).
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.design import Design
from mlrflow.engine.passes import scan
from mlrflow.engine.solution import Solution

_STEPS = 3
_EPSILON = float(np.finfo(float).eps)
_exact = np.vectorize(Fraction, otypes=[object])


async def refined(table: Table, design: Design, solution: Solution) -> tuple[Solution, Array]:
    """The solution and its unshifted coefficients, improved until rounding error no longer matters."""
    coefficients, error = solution.coefficients, _expected_error(solution)
    uncertainty = np.linalg.norm(solution.inverse, axis=1) * np.sqrt(solution.rss / design.n) * (design.n > 1000)
    tolerance = min(1e-14 * design.n, 1e-9) * np.maximum(np.abs(coefficients), uncertainty)
    shift = solution.shift
    for _ in range(_STEPS):
        if (error <= tolerance).all():
            break
        gradient, squares = await scan(table, _gradient, design, tuple(coefficients))
        step = solution.inverse.T @ (gradient - gradient[0] * _exact(shift[:-1])).astype(float)
        correction = solution.inverse @ step
        shifted = solution.shifted + correction
        correction[0] -= correction @ shift[:-1]
        coefficients, error = coefficients + correction, np.abs(correction) * 1e-3
        rss = np.asarray(max(squares - step @ step, 0.0) if solution.rss else 0.0)
        solution = replace(solution, shifted=shifted, rss=rss)
    return solution, coefficients


def _expected_error(solution: Solution) -> Array:
    """First-order perturbation bound for each coefficient (Higham 2002, chapter 20)."""
    norms = np.linalg.norm(solution.root, axis=0)
    rows = solution.inverse.copy()
    rows[0] -= solution.shift[:-1] @ solution.inverse
    condition = np.linalg.norm(solution.inverse * norms[:-1, None], axis=1).max()
    perturbation = norms[-1] + np.abs(solution.shifted) @ norms[:-1] + condition * np.sqrt(solution.rss)
    return _EPSILON * perturbation * np.linalg.norm(rows, axis=1)


def _gradient(block: Block, design: Design, coefficients: tuple[float, ...]) -> tuple[Array, float]:
    """X'(y - Xb) on the unshifted columns, as exact fractions so that blocks add without loss; and |y - Xb|^2."""
    matrix = design.matrix(design.rows.select(block), np.zeros(design.width + 1))
    high, low = _sum(*_product(matrix, np.append(np.negative(coefficients), 1.0)[:, None]))
    products, errors = _product(matrix[:-1], high)
    gradient = _sum(products.T, (errors + matrix[:-1] * low).T)
    return _exact(gradient[0]) + _exact(gradient[1]), float(high @ high)


def _product(left: Array, right: Array) -> tuple[Array, Array]:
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


def _sum(values: Array, errors: Array) -> tuple[Array, Array]:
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
