"""Least squares from the triangle of [X y]. Every array may have leading axes: one fit, or one for each group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrflow.columns import Array
from mlrflow.engine.triangles import MOST_INFLATION, invert

_DEPENDENT = 1e-9  # of a column's centred norm. NIST's Filip problem has a true pivot of 6e-8
_ROUNDING = 2e-14  # of its norm as stored or as shifted, below which a difference is rounding error


@dataclass(frozen=True, eq=False)
class Solution:
    """In the coordinates of the shifted columns. An aliased column has a zero row in `root` and a zero coefficient."""

    root: Array
    shift: Array
    kept: Array
    inverse: Array  # of the predictors' triangle
    shifted: Array  # the coefficients
    rss: Array

    @cached_property
    def coefficients(self) -> Array:
        coefficients = self.shifted.copy()
        coefficients[..., 0] += self.shift[-1] - self.shifted @ self.shift[:-1]
        return coefficients

    @cached_property
    def rank(self) -> Array:
        return self.kept.sum(axis=-1)

    @cached_property
    def is_well_conditioned(self) -> bool:
        inflation = np.square(self.inverse).sum(axis=-1) * np.square(self.root[..., :-1]).sum(axis=-2)
        return bool(inflation.max() < MOST_INFLATION)

    @property
    def means(self) -> Array:
        """Of each column of [X y] as stored, in a model with an intercept."""
        return self.root[..., 0, :] / self.root[..., 0, :1] + self.shift

    @property
    def spreads(self) -> Array:
        """Root mean squares about `means`."""
        return np.linalg.norm(self.root[..., 1:, :], axis=-2) / np.abs(self.root[..., 0, :1])

    @property
    def effects(self) -> Array:
        """Q'y. The square of each is the sum of squares that its column adds to those before it."""
        return self.root[..., :-1, -1]

    @cached_property
    def dependencies(self) -> Array:
        """Column j, where j is aliased, is a combination of the columns that sums to zero."""
        predictors = self.root[..., :-1, :-1]
        combinations = (np.eye(self.kept.shape[-1]) - self.inverse @ predictors) * ~self.kept[..., None, :]
        norms = np.linalg.norm(predictors, axis=-2)
        sizes = np.abs(combinations) * norms[..., :, None]
        noise = sizes < 1e-8 * sizes.max(axis=-2, keepdims=True)
        return np.where(noise & self.kept[..., :, None], 0.0, combinations)

    def to_shifted(self, contrasts: Array) -> Array:
        return contrasts - contrasts[..., :1] * self.shift[:-1]

    def estimable(self, contrasts: Array) -> Array:
        """Whether each contrast is the same whichever of the dependent columns is left out."""
        if self.kept.all():
            return np.ones((*self.kept.shape[:-1], len(contrasts)), bool)
        size = (np.abs(contrasts) + np.abs(contrasts[..., :1] * self.shift[:-1])) @ np.abs(self.dependencies)
        return (np.abs(self.to_shifted(contrasts) @ self.dependencies) <= 1e-7 * size).all(axis=-1)


def solve(root: Array, shift: Array, intercept: bool) -> Solution:
    """Columns that earlier ones determine are aliased, in formula order, as R's lm does."""
    stored = np.maximum(np.linalg.norm(root + root[..., :1] * shift, axis=-2), np.linalg.norm(root, axis=-2))
    floor = np.maximum(_DEPENDENT * np.linalg.norm(root[..., intercept:, :], axis=-2), _ROUNDING * stored)
    deficient = (np.abs(_diagonal(root)) <= floor)[..., :-1].any(axis=-1)
    if deficient.any():
        root = root.copy()
        root[deficient] = _without_dependent_columns(root[deficient], floor[deficient])
    kept = _diagonal(root)[..., :-1] != 0
    predictors = np.where(kept[..., None, :], root[..., :-1, :-1], np.eye(kept.shape[-1]))
    inverse = invert(predictors) * kept[..., None, :]
    residual = np.abs(root[..., -1, -1])
    rss = np.where(residual > _ROUNDING * stored[..., -1] / 10, residual**2, 0.0)
    return Solution(root, shift, kept, inverse, (inverse @ root[..., :-1, -1:])[..., 0], rss)


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _without_dependent_columns(roots: Array, floor: Array) -> Array:
    """Modified Gram-Schmidt, passing over each column that has nothing left. Householder's would invent a direction."""
    remainder, reduced = roots.copy(), np.zeros_like(roots)
    last = roots.shape[-1] - 1
    for column in range(last + 1):
        active = remainder[:, : column + 1, column:]
        norm = np.linalg.norm(active[:, :, 0], axis=-1)
        independent = norm > (floor[:, column] if column < last else 0.0)
        direction = active[:, :, :1] * np.where(independent, 1 / np.where(independent, norm, 1.0), 0.0)[:, None, None]
        used = np.flatnonzero(direction.any(axis=(0, 2)))
        direction = direction[:, used]
        reduced[:, column : column + 1, column:] = projection = direction.mT @ active[:, used]
        active[:, used] -= direction * projection
    return reduced
