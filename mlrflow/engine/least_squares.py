"""A solved model, and what it says about each row of a block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.design import Design
from mlrflow.engine.cells import Cells
from mlrflow.engine.passes import scan
from mlrflow.engine.refinement import refined
from mlrflow.engine.solution import Solution, solve
from mlrflow.engine.summaries import Keyed
from mlrflow.engine.triangles import Triangle, downdated, triangle, weighted_products
from mlrflow.errors import ModelError

FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True, eq=False)
class Omitted:
    """Rows that keep their place in the design but get no weight, so that a refit needs no new learning."""

    rows: Array  # ascending

    def positions(self, block: Block) -> Array:
        if not len(block):
            return self.rows[:0]
        inside = self.rows[np.searchsorted(self.rows, block.rows[0]) : np.searchsorted(self.rows, block.rows[-1] + 1)]
        return np.searchsorted(block.rows, inside)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """One fit; or with `groups`, one for each group, along the first axis of every array."""

    design: Design
    solution: Solution
    coefficients: Array
    n: Array
    omitted: Omitted | None = None
    groups: Cells | None = None

    @property
    def width(self) -> int:
        return self.design.width ** (2 if self.groups else 1)

    @cached_property
    def df(self) -> Array:
        return self.n - self.solution.rank

    @cached_property
    def variance(self) -> Array:
        """Of the errors; NaN for a perfect fit, which says nothing about them."""
        return np.where((self.df > 0) & (self.solution.rss > 0), self.solution.rss / np.maximum(self.df, 1), np.nan)

    @cached_property
    def total(self) -> Array:
        """The sum of squares about the mean, or about zero without an intercept."""
        return np.square(self.solution.effects[..., self.design.formula.intercept :]).sum(axis=-1) + self.solution.rss

    @property
    def r2(self) -> Array:
        return 1 - self.solution.rss / self.total

    def residuals(self, block: Block) -> "Residuals":
        return block.shared(Residuals, self)


class Residuals:
    """On the weighted scale, unless named raw. Each piece is computed when it is first asked for."""

    def __init__(self, block: Block, fit: LeastSquares) -> None:
        self.fit = fit
        selected = fit.design.rows.select(block)
        self.block = Block(selected.rows, selected.columns)  # no cycle with the block that holds this, so it is freed
        self.matrix = _matrix(self.block, fit.design, fit.omitted)
        self.groups = fit.groups.of(self.block) if fit.groups else None
        if self.groups is None:
            self.values = np.append(-fit.solution.shifted, 1.0) @ self.matrix
        else:
            self.values = self.matrix[-1] - np.einsum("mp,pm->m", fit.solution.shifted[self.groups], self.matrix[:-1])

    @cached_property
    def raw(self) -> Array:
        root_weights = self.fit.design.root_weights(self.block)
        return self.values if root_weights is None else self.values / root_weights

    @cached_property
    def fitted(self) -> Array:
        return self.fit.design.outcome.values(self.block) - self.raw

    @cached_property
    def basis(self) -> Array:
        """These rows of Q, where X = QR."""
        if self.groups is None:
            return self.fit.solution.inverse.T @ self.matrix[:-1]
        return np.einsum("mpq,pm->qm", self.fit.solution.inverse[self.groups], self.matrix[:-1])

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("pm,pm->m", self.basis, self.basis)

    @cached_property
    def slack(self) -> Array:
        """1 - leverage, or NaN for a row that the model fits exactly whatever its outcome."""
        return np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.nan)

    @cached_property
    def standardized(self) -> Array:
        """R's rstandard()."""
        return self.values / np.sqrt(self.fit.variance * self.slack)

    @cached_property
    def cooks_distance(self) -> Array:
        """Zero where it is undefined."""
        return np.fmax(np.square(self.standardized) * self.leverage / (self.slack * self.fit.solution.rank), 0.0)

    def scores(self, leverage_power: float) -> Array:
        """Each row's contribution to Q'y, inflated by 1 / (1 - leverage) to this power."""
        return self.basis * self._inflated(leverage_power)

    def score_products(self, leverage_power: float) -> Array:
        """Of `scores`. Where X is well conditioned this goes without Q, which costs as much as all the rest."""
        solution, inflated = self.fit.solution, self._inflated(leverage_power)
        if solution.is_well_conditioned:
            return solution.inverse.T @ weighted_products(self.matrix[:-1], inflated) @ solution.inverse
        return weighted_products(self.basis, inflated)

    def _inflated(self, leverage_power: float) -> Array:
        return self.values / self.slack**leverage_power if leverage_power else self.values


async def least_squares(table: Table, design: Design) -> LeastSquares:
    if design.width > design.n:
        raise ModelError(
            f"there are {design.width:,} coefficients but only {design.n:,} rows. Use fewer terms, or 'method: ridge'"
            " or 'lasso', which allow more columns than rows."
        )
    root = _finite((await scan(table, _triangle, design, None)).root)
    solution, coefficients = await refined(table, design, solve(root, design.shift, design.formula.intercept))
    return LeastSquares(design, solution, coefficients, np.asarray(design.n))


async def without(table: Table, fit: LeastSquares, rows: Array) -> LeastSquares:
    """The same design, fitted without some of its rows."""
    design, omitted = fit.design, Omitted(np.sort(rows))
    root = downdated(fit.solution.root, (await scan(table, _omitted_triangle, design, omitted)).root)
    if root is None:
        root = (await scan(table, _triangle, design, omitted)).root
    solution = solve(root, design.shift, design.formula.intercept)
    return LeastSquares(design, solution, solution.coefficients, fit.n - len(rows), omitted)


async def factor_cells(table: Table, design: Design, cells: Cells) -> tuple[Array, Array]:
    """A triangle for each cell, and its number of rows."""
    triangles, counts = await scan(table, _triangles, design, cells)
    return _finite(triangles.stacked(cells.count)), counts


def _finite(roots: Array) -> Array:
    if not np.isfinite(np.square(roots).sum()):
        raise ModelError("some values are too large to square in floating point. Rescale them with 'derive'.")
    return roots


def _matrix(block: Block, design: Design, omitted: Omitted | None) -> Array:
    matrix = design.matrix(block)
    if omitted:
        matrix[:, omitted.positions(block)] = 0.0
    return matrix


def _triangle(block: Block, design: Design, omitted: Omitted | None) -> Triangle:
    return Triangle(triangle(_matrix(design.rows.select(block), design, omitted).T))


def _omitted_triangle(block: Block, design: Design, omitted: Omitted) -> Triangle:
    return Triangle(triangle(design.matrix(block.take(omitted.positions(block))).T))


def _triangles(block: Block, design: Design, cells: Cells) -> tuple[Keyed, Array]:
    block = design.rows.select(block)
    keys, rows = cells.of(block), np.ascontiguousarray(design.matrix(block).T)
    return Keyed.triangles(keys, rows, cells.count), np.bincount(keys, minlength=cells.count)
