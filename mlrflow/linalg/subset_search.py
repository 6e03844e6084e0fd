"""Searches over subsets of terms, on a correlation matrix of [X y]. Interactions always keep their parents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrflow.columns import Array
from mlrflow.linalg.best_subsets import BestSubsets
from mlrflow.linalg.subsets import hierarchical, subset_rss, subset_totals

Subset = frozenset[int]
Criterion = Callable[[Array, Array], Array]  # from residual sums of squares and counts of columns; lower is better
_DEPENDENT = 1e-10
_FEW_TERMS = 17  # whose subsets are quicker to try than to rule out


@dataclass(frozen=True, eq=False)
class Search:
    columns: Sequence[Sequence[int]]  # of each term
    parents: Sequence[Sequence[int]]
    kept: Subset  # terms that every subset has
    most_columns: int

    def size(self, subset: Subset) -> int:
        return sum(len(self.columns[term]) for term in subset)

    def start(self, search: str) -> Subset:
        everything = frozenset(range(len(self.columns)))
        from_full = search == "backward" or (search == "both" and self.size(everything) <= self.most_columns)
        return everything if from_full else self.kept

    def stepwise(
        self, matrix: Array, criterion: Criterion, search: str, to_the_end: bool
    ) -> Iterator[tuple[Subset, float]]:
        """Each subset visited, and its residual sum of squares, as R's step() visits them."""
        swept = _Swept(matrix.copy(), np.zeros(len(matrix), bool), np.zeros(len(matrix), bool))
        subset, seen = self.start(search), set()
        swept.toggle([column for term in sorted(subset) for column in self.columns[term]])
        while subset not in seen:  # rounding must not lead round in a circle
            seen.add(subset)
            yield subset, (rss := swept.matrix[-1, -1])
            size, moves = self.size(subset), self.moves(subset, search)
            if not len(moves):
                return
            sizes = size + self._widths[moves] * np.where(swept.inside[self._firsts[moves]], -1, 1)
            scores = criterion(self._moved_rss(swept, moves), sizes)
            best = int(scores.argmin())
            if not (to_the_end or scores[best] < criterion(rss, np.array(size)) - 1e-9):
                return
            subset ^= {int(moves[best])}
            swept.toggle(self.columns[moves[best]])

    def moves(self, subset: Subset, search: str) -> Array:
        """The terms that may leave, and those that may enter."""
        needed = self.kept.union(*(self.parents[term] for term in subset))
        room = self.most_columns - self.size(subset)
        drops = sorted(subset - needed) if search != "forward" else []
        fitting = np.flatnonzero(self._widths <= room).tolist() if search != "backward" else []
        return np.array(drops + [t for t in fitting if t not in subset and subset.issuperset(self.parents[t])], int)

    def _moved_rss(self, swept: "_Swept", moves: Array) -> Array:
        """Adding and dropping have one formula on a swept matrix. A column that others determine changes nothing."""
        matrix, firsts = swept.matrix, self._firsts[moves]
        if (swept.inside & ~swept.swept).any():  # an aliased column may take the place of one that leaves
            return np.array([swept.toggled(self.columns[move]).matrix[-1, -1] for move in moves])
        pivots = matrix[firsts, firsts]
        changes = np.where(np.abs(pivots) > _DEPENDENT, matrix[firsts, -1] ** 2 / pivots, 0.0)
        for place in np.flatnonzero(self._widths[moves] > 1):
            own = self.columns[moves[place]]
            changes[place] = matrix[own, -1] @ np.linalg.pinv(matrix[np.ix_(own, own)], 1e-12) @ matrix[own, -1]
        return matrix[-1, -1] - changes

    def best_of_each_size(self, matrix: Array) -> Iterator[tuple[Subset, float]]:
        """For each number of columns, the subset with the least residual sum of squares."""
        if len(self.columns) > _FEW_TERMS:
            found = self._by_branch_and_bound(matrix)
        else:
            rss = subset_rss(matrix[None], self.columns)[:, 0]
            found = [(int(best := members[rss[members].argmin()]), rss[best]) for members in self._by_size]
        return ((frozenset(term for term in range(len(self.columns)) if best >> term & 1), rss) for best, rss in found)

    def _by_branch_and_bound(self, matrix: Array) -> list[tuple[int, float]]:
        """A forward search gives the subsets to beat, and the order: bounds bite soonest with the best terms first."""
        forward = list(self.stepwise(matrix, lambda rss, sizes: rss, "forward", to_the_end=True))
        best = BestSubsets(self.columns, self._allowed, self._sizes, self._possible_sizes)
        best.offer(np.array([sum(1 << term for term in one) for one, _ in forward]), np.array([r for _, r in forward]))
        order = sorted(range(len(self.columns)), key=lambda term: sum(term not in one for one, _ in forward))
        return best.search(matrix, order, self.parents, self.kept)

    @cached_property
    def _sizes(self) -> Array:
        return subset_totals(self._widths.tolist())

    @cached_property
    def _allowed(self) -> Array:
        has_kept = subset_totals([term in self.kept for term in range(len(self.columns))]) == len(self.kept)
        return hierarchical(self.parents) & has_kept & (self._sizes <= max(self.most_columns, self.size(self.kept)))

    @cached_property
    def _possible_sizes(self) -> Array:
        possible = np.zeros(self._widths.sum() + 1, bool)
        possible[self._sizes[self._allowed]] = True
        return np.flatnonzero(possible)

    @cached_property
    def _by_size(self) -> list[Array]:
        return [np.flatnonzero(self._allowed & (self._sizes == size)) for size in self._possible_sizes]

    @cached_property
    def _widths(self) -> Array:
        return np.array(list(map(len, self.columns)))

    @cached_property
    def _firsts(self) -> Array:
        return np.array([own[0] for own in self.columns])


@dataclass(frozen=True, eq=False)
class _Swept:
    """The sweep operator (Goodnight 1979). The last diagonal entry is the residual sum of squares."""

    matrix: Array
    inside: Array  # the columns in the model
    swept: Array  # those of them that the others do not determine

    def toggled(self, columns: Sequence[int]) -> "_Swept":
        other = _Swept(self.matrix.copy(), self.inside.copy(), self.swept.copy())
        other.toggle(columns)
        return other

    def toggle(self, columns: Sequence[int]) -> None:
        """Columns leave before any enters, since one that was determined by a leaver now counts."""
        matrix = self.matrix
        self.inside[list(columns)] ^= True
        for column in (*np.flatnonzero(self.swept & ~self.inside), *np.flatnonzero(self.inside & ~self.swept)):
            pivot, row = matrix[column, column], matrix[column].copy()
            if abs(pivot) > _DEPENDENT:
                matrix -= np.outer(row, row / pivot)
                matrix[column] = matrix[:, column] = row / abs(pivot)
                matrix[column, column] = -1 / pivot
                self.swept[column] ^= True
