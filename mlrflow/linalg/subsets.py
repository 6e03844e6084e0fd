"""The residual sum of squares of every subset of terms, from cross-products of [X y] scaled to a unit diagonal."""

from collections.abc import Sequence

import numpy as np

from mlrflow.columns import Array

DEPENDENT = 1e-13  # a pivot below this adds nothing
_WORKING_ELEMENTS = 1 << 17
_NARROW_TERM, _PANEL = 32, 128  # columns


def correlations(grams: Array, intercept: bool = True) -> Array:
    """Cross-products about the means, scaled to a unit diagonal. A constant column becomes zeros."""
    before = np.diagonal(grams, axis1=-2, axis2=-1)[..., intercept:]
    if intercept:
        grams = grams[..., 1:, 1:] - grams[..., 1:, :1] * grams[..., :1, 1:] / grams[..., :1, :1]
    squares = np.diagonal(grams, axis1=-2, axis2=-1)
    scale = np.where(squares > DEPENDENT * before, 1 / np.sqrt(np.abs(squares)), 0.0)
    return grams * scale[..., :, None] * scale[..., None, :]


def subset_rss(matrices: Array, terms: Sequence[Sequence[int]]) -> Array:
    """Subsets by matrices. Bit t of a subset's index says that it holds `terms[t]`; the outcome is the last column.

    Regressing on a column j replaces M by its Schur complement, M - M[:, j] M[j, :] / M[j, j], whose last diagonal
    entry is the residual sum of squares. Each term doubles the stack of matrices, into those that dropped its columns
    and those that eliminated them, so the cost is a few operations a subset (Furnival 1971).
    `matrices` is k by (p + 1) by (p + 1), and the result 2^terms by k.
    """
    widest_first = sorted(range(len(terms)), key=lambda term: -len(terms[term]))
    order = [*(column for term in widest_first for column in terms[term]), matrices.shape[-1] - 1]
    state = np.ascontiguousarray(matrices[:, order][:, :, order].transpose(1, 2, 0))
    rss = _branch(state, [len(terms[term]) for term in widest_first])
    axes = [len(terms) - 1 - widest_first.index(term) for term in reversed(range(len(terms)))]
    return rss.reshape((2,) * len(terms) + (-1,)).transpose(*axes, len(terms)).reshape(-1, len(matrices))


def _branch(state: Array, sizes: Sequence[int]) -> Array:
    count = state.shape[-1]
    if not sizes:
        return state[0]
    if state.size > _WORKING_ELEMENTS and count > 1:
        return np.concatenate([_branch(half, sizes) for half in np.array_split(state, 2, axis=-1)], axis=-1)
    both = np.concatenate([state[sizes[0] :, sizes[0] :], eliminated(state, sizes[0])], axis=-1)
    return _branch(both, sizes[1:]).reshape(-1, count)


def eliminated(state: Array, size: int) -> Array:
    """The Schur complements of the first `size` columns, in matrices that are stacked along the last axis."""
    while size > _NARROW_TERM:
        step = min(size, _PANEL)
        state, size = _panel_eliminated(np.ascontiguousarray(state.transpose(2, 0, 1)), step), size - step
    for _ in range(size):
        pivot = state[0, 0]
        state = state[1:, 1:] - state[1:, :1] * (state[:1, 1:] / np.where(pivot > DEPENDENT, pivot, np.inf))
    return state


def _panel_eliminated(matrices: Array, size: int) -> Array:
    """The same steps on the first rows alone, and then on all the others in one product."""
    rows, scaled = matrices[:, :size].copy(), np.empty_like(matrices[:, :size])
    for at in range(size):
        rows[:, at] -= np.vecmat(scaled[:, :at, at], rows[:, :at])
        pivot = rows[:, at, at, None]
        scaled[:, at] = rows[:, at] / np.where(pivot > DEPENDENT, pivot, np.inf)
    return (matrices[:, size:, size:] - rows[:, :, size:].mT @ scaled[:, :, size:]).transpose(1, 2, 0)


def subset_totals(values: Sequence[int]) -> Array:
    """For each subset, the sum of its terms' values."""
    totals = np.zeros(1, np.min_scalar_type(sum(values)))
    for value in values:
        totals = np.concatenate([totals, totals + totals.dtype.type(value)])
    return totals


def hierarchical(parents: Sequence[Sequence[int]]) -> Array:
    """For each subset, whether every interaction in it has its parents."""
    allowed = np.ones(1 << len(parents), bool)
    for term, own in enumerate(parents):
        for parent in own:
            high, low = max(term, parent), min(term, parent)
            view = allowed.reshape(-1, 2, 1 << (high - low - 1), 2, 1 << low)
            view[:, int(high == term), :, int(low == term)] = False
    return allowed
