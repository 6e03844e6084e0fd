"""The best subset of each size by branch and bound (Furnival and Wilson 1974), many branches at a time.

A branch has settled the first terms, in or out. No subset on it fits better than the one with all the remaining terms,
so it is cut once that fits worse than the best so far of every size that the branch can reach. The result is exact.
"""

from collections.abc import Collection, Sequence

import numpy as np

from mlrflow.columns import Array
from mlrflow.linalg.subsets import eliminated

_WORKING_ELEMENTS = 1 << 17
_ROUNDING = 1e-15  # of the outcome's sum of squares
_WIDE_TERM = 8  # columns. Such terms are settled first, while there are few branches to carry them


class BestSubsets:
    """A subset is a number with a bit for each term. `allowed` and `sizes` have an entry for every subset."""

    def __init__(self, columns: Sequence[Sequence[int]], allowed: Array, sizes: Array, possible_sizes: Array) -> None:
        self._columns, self._allowed, self._sizes, self._possible = columns, allowed, sizes, possible_sizes
        self._rss = np.full(int(sizes[-1]) + 1, -np.inf)  # by size
        self._rss[possible_sizes] = np.inf
        self._subsets = np.zeros(len(self._rss), int)

    def offer(self, subsets: Array, rss: Array) -> None:
        sizes = self._sizes[subsets]
        better = np.flatnonzero(self._allowed[subsets] & (rss < self._rss[sizes] - _ROUNDING))
        better = better[np.argsort(rss[better], kind="stable")]
        improved, firsts = np.unique(sizes[better], return_index=True)
        self._rss[improved], self._subsets[improved] = rss[better[firsts]], subsets[better[firsts]]

    def search(
        self, matrix: Array, order: Sequence[int], parents: Sequence[Sequence[int]], kept: Collection[int]
    ) -> list[tuple[int, float]]:
        """The subsets with their residual sums of squares, from the smallest to the largest."""
        order = sorted(order, key=lambda term: -max(len(self._columns[term]), _WIDE_TERM))
        columns = [*(column for term in order for column in self._columns[term]), -1]
        branches = [(0, np.zeros(1, int), matrix[np.ix_(columns, columns)][..., None])]
        while branches:
            depth, subsets, state = branches.pop()
            self.offer(subsets, state[-1, -1])
            if depth == len(order) or not (hopeful := self._hopeful(subsets, state, order[depth:])).any():
                continue
            subsets, state, term = subsets[hopeful], state[..., hopeful], order[depth]
            settled_parents = _bits(set(parents[term]).intersection(order[:depth]))
            children = _bits([other for other, own in enumerate(parents) if term in own])
            enters = subsets & settled_parents == settled_parents
            leaves, width = (subsets & children == 0) & (term not in kept), len(self._columns[term])
            subsets = np.concatenate([subsets[leaves], subsets[enters] | 1 << term])
            state = np.concatenate([state[width:, width:, leaves], eliminated(state[..., enters], width)], axis=-1)
            step = max(_WORKING_ELEMENTS // len(state) ** 2, 1)
            batches = (slice(start, start + step) for start in range(0, len(subsets), step))
            branches += [(depth + 1, subsets[batch], state[..., batch]) for batch in batches]
        return list(zip(self._subsets[self._possible].tolist(), self._rss[self._possible], strict=True))

    def _hopeful(self, subsets: Array, state: Array, remaining: Sequence[int]) -> Array:
        width = len(state) - 1
        bounds = eliminated(np.ascontiguousarray(state), width)[0, 0]
        self.offer(subsets | _bits(remaining), bounds)
        to_beat = np.lib.stride_tricks.sliding_window_view(self._rss[1:], width).max(axis=1)
        return bounds < to_beat[self._sizes[subsets]] - _ROUNDING


def _bits(terms: Collection[int]) -> int:
    return sum(1 << term for term in terms)
