"""Iterative refinement of an ill-conditioned fit, by corrected semi-normal equations (Björck 1996, section 2.9).

Each step is b += R⁻¹ R⁻ᵀ X'(y - Xb), with the residuals and the gradient in twice the working precision.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.design import Design
from mlrflow.engine.passes import scan
from mlrflow.linalg.compensated import exact_product, exact_sum
from mlrflow.linalg.solution import Solution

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
    """First-order perturbation bound for each coefficient (Higham 2002, chapter 20).

    |error of b_j| <= ε |row j of R⁻¹| (|y| + Σ_k |b_k| |x_k| + κ |y - Xb|), with κ the scaled columns' condition.
    """
    norms = np.linalg.norm(solution.r_factor, axis=0)
    rows = solution.inverse.copy()
    rows[0] -= solution.shift[:-1] @ solution.inverse
    condition = np.linalg.norm(solution.inverse * norms[:-1, None], axis=1).max()
    perturbation = norms[-1] + np.abs(solution.shifted) @ norms[:-1] + condition * np.sqrt(solution.rss)
    return _EPSILON * perturbation * np.linalg.norm(rows, axis=1)


def _gradient(block: Block, design: Design, coefficients: tuple[float, ...]) -> tuple[Array, float]:
    """X'(y - Xb) on the unshifted columns, as exact fractions so that blocks add without loss; and |y - Xb|^2."""
    matrix = design.matrix(design.rows.select(block), np.zeros(design.width + 1)).dense()
    high, low = exact_sum(*exact_product(matrix, np.append(np.negative(coefficients), 1.0)[:, None]))
    products, errors = exact_product(matrix[:-1], high)
    gradient = exact_sum(products.T, (errors + matrix[:-1] * low).T)
    return _exact(gradient[0]) + _exact(gradient[1]), float(high @ high)
