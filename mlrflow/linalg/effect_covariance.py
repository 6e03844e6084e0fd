"""The variance of z'b given the fitted rows, for new rows z of Z: z'Λ(I + Λ'Z'ZΛ)⁻¹Λ'z.

It repeats the elimination on z. Each level adds z'Kz for its own part, and passes -z'KN on to the levels around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlrflow.columns import Array

Matrix = Any  # a NumPy array, or one of SciPy's sparse arrays
_STRETCH_ELEMENTS = 1 << 21
_EXACT_EFFECTS = 500
_LEAST_CORRELATION = 0.02


class NestedPart(NamedTuple):
    spread: Array  # K
    passed: Array  # KN
    parents: Array


class CrossedPart(NamedTuple):
    passed: Matrix  # from the nested factors' columns
    loading: Matrix  # from its own
    inverse: Array


@dataclass(frozen=True, eq=False)
class EffectCovariance:
    nested: Sequence[NestedPart]
    crossed: CrossedPart | None = None

    def forms(self, rows: Sequence[Matrix]) -> list["QuadraticForm"]:
        """Their sum is the variance. `rows` take z to each factor's columns of Z, and are sparse."""
        from scipy import sparse

        left, forms = list(rows[: len(self.nested)]), []
        for at, part in enumerate(self.nested):
            own = groups = np.arange(len(part.parents))
            forms.append(QuadraticForm(left[at], placed(part.spread, own, own, len(own), len(own))))
            passed = part.passed
            for outer in range(at + 1, len(self.nested)):
                q, _, count = self.nested[outer].spread.shape
                groups = self.nested[outer - 1].parents[groups]
                left[outer] = left[outer] - left[at] @ placed(passed[:, :q], own, groups, len(own), count)
                passed = passed[:, q:]
        if self.crossed:
            first, rest = (sparse.hstack(parts, "csr") for parts in (rows[: len(left)], rows[len(left) :]))
            remainder = rest @ sparse.csr_array(self.crossed.loading) - first @ sparse.csr_array(self.crossed.passed)
            forms.append(QuadraticForm(remainder, _thinned(self.crossed.inverse)))
        return forms


class QuadraticForm(NamedTuple):
    """r M r', where r = z T for a sparse row z."""

    through: Matrix  # T, sparse
    matrix: Matrix  # M

    def __call__(self, rows: Matrix) -> Array:
        step = max(_STRETCH_ELEMENTS // (len(self.matrix) if isinstance(self.matrix, np.ndarray) else 8), 1)
        parts = (rows[start : start + step] @ self.through for start in range(0, rows.shape[0] or 1, step))
        return np.concatenate([(part * (part @ self.matrix)).sum(axis=1) for part in parts])


def _thinned(covariance: Array) -> Matrix:
    """A large one loses its slight correlations, since a stored model would grow as the square of the effects."""
    from scipy import sparse

    if len(covariance) <= _EXACT_EFFECTS:
        return covariance
    sds = np.sqrt(covariance.diagonal())
    places = np.nonzero(np.abs(covariance) > np.outer(_LEAST_CORRELATION * sds, sds))
    return sparse.csr_array((covariance[places], places), covariance.shape)


def placed(blocks: Array, down: Array, across: Array, height: int, width: int) -> Matrix:
    """A sparse matrix between `height` and `width` groups, with a block for each pair of groups `down` and `across`."""
    from scipy import sparse

    rows = np.arange(len(blocks))[:, None, None] * height + down
    columns = np.arange(blocks.shape[1])[:, None] * width + across
    places = tuple(one.ravel().astype(np.int32) for one in np.broadcast_arrays(rows, columns))
    return sparse.csr_array((blocks.ravel(), places), (len(blocks) * height, blocks.shape[1] * width))
