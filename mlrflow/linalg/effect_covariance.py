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

    def of_rows(self, rows: Sequence[Matrix]) -> Array:
        """`rows` has each factor's columns of Z, sparse."""
        from scipy import sparse

        left, total = list(rows[: len(self.nested)]), np.zeros(rows[0].shape[0])
        for at, part in enumerate(self.nested):
            own = groups = np.arange(len(part.parents))
            total += (left[at] @ placed(part.spread, own, own, len(own), len(own)) * left[at]).sum(axis=1)
            passed = part.passed
            for outer in range(at + 1, len(self.nested)):
                q, _, count = self.nested[outer].spread.shape
                groups = self.nested[outer - 1].parents[groups]
                left[outer] = left[outer] - left[at] @ placed(passed[:, :q], own, groups, len(own), count)
                passed = passed[:, q:]
        if self.crossed:
            first, rest = (sparse.hstack(parts, "csr") for parts in (rows[: len(left)], rows[len(left) :]))
            step = max(_STRETCH_ELEMENTS // len(self.crossed.inverse), 1)
            for some in (slice(start, start + step) for start in range(0, len(total), step)):
                remainder = rest[some] @ self.crossed.loading - first[some] @ self.crossed.passed
                total[some] += (remainder * (remainder @ self.crossed.inverse)).sum(axis=1)
        return total


def placed(blocks: Array, down: Array, across: Array, height: int, width: int) -> Matrix:
    """A sparse matrix between `height` and `width` groups, with a block for each pair of groups `down` and `across`."""
    from scipy import sparse

    rows = np.arange(len(blocks))[:, None, None] * height + down
    columns = np.arange(blocks.shape[1])[:, None] * width + across
    places = tuple(one.ravel().astype(np.int32) for one in np.broadcast_arrays(rows, columns))
    return sparse.csr_array((blocks.ravel(), places), (len(blocks) * height, blocks.shape[1] * width))
