"""Cross-validation on triangles. One pass factors each cell of rows; a training set is then a set of cells."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array
from mlrflow.config.steps import Validation
from mlrflow.design import Design
from mlrflow.engine.cells import Cells, at_random, in_order
from mlrflow.engine.least_squares import factor_cells
from mlrflow.engine.triangles import pooled
from mlrflow.errors import ModelError
from mlrflow.steps.base import Context

Split = tuple[Array, Array]  # the cells to train on, and those to test on
_HOLDOUT_CELLS = 10  # on each side, so that tuning has folds and the test error has a standard error


@dataclass(frozen=True, eq=False)
class Folds:
    options: Validation
    cells: Cells
    roots: Array
    counts: Array

    @property
    def everything(self) -> Array:
        return np.flatnonzero(self.counts)

    def root(self, cells: Array) -> Array:
        return pooled(self.roots[cells])

    def splits(self, cells: Array) -> list[Split]:
        """Folds within these cells: dealt in turn, or in time order each predicted from all before it."""
        if self.options.order is None:
            count = min(self.options.folds, len(cells))
            return [(np.delete(cells, np.s_[fold::count]), cells[fold::count]) for fold in range(count)]
        runs = np.array_split(cells, min(self.options.folds + 1, len(cells)))
        return [(np.concatenate(runs[:fold]), runs[fold]) for fold in range(1, len(runs))]

    def outer_splits(self) -> list[Split]:
        cells = self.everything
        if self.options.holdout is None:
            return self.splits(cells)
        return [(cells[cells < _HOLDOUT_CELLS], cells[cells >= _HOLDOUT_CELLS])]

    def squared_errors(self, cells: Array, shifted: Array) -> Array:
        """Cells by candidates."""
        return np.square(self.roots[cells, :, :-1] @ shifted.T - self.roots[cells, :, -1:]).sum(axis=1)

    def curve(self, cells: Array, candidates: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Mean squared error of each candidate over folds within `cells`, and its standard error, as cv.glmnet's."""
        splits = self.splits(cells) if len(cells) > 1 else []
        if not splits:
            raise ModelError("there are too few rows, groups or dates for cross-validation to choose a model.")
        weights = np.array([np.square(self.roots[test, :, 0]).sum() for _, test in splits])
        errors = np.array([self.squared_errors(test, candidates(train)).sum(axis=0) for train, test in splits])
        errors /= weights[:, None]
        mean = np.average(errors, axis=0, weights=weights)
        return mean, np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=weights) / max(len(splits) - 1, 1))


def choose(mean: Array, error: Array, rule: str) -> int:
    """Candidates run from the simplest to the most complex."""
    best = int(np.nanargmin(mean))
    return int(np.argmax(mean <= mean[best] + error[best])) if rule == "one_se" else best


async def make_folds(context: Context, design: Design, options: Validation, repeat: int = 0) -> Folds:
    """Every model with the same rows and options gets the same folds."""
    if options.holdout is not None:
        steps, training = np.arange(_HOLDOUT_CELLS) / _HOLDOUT_CELLS, 1 - options.holdout
        edges = np.concatenate([steps * training, training + steps * options.holdout])
    else:
        count = (options.folds + 1) * 3 if options.order else options.folds * math.ceil(5 / (options.folds - 1))
        edges = np.arange(count) / count
    if options.order:
        cells = await in_order(context.table, design.rows, edges, options.order)
    else:
        seed = context.seed(f"folds/{repeat}")
        cells = await at_random(context.table, design.rows, design.n, edges, seed, options.group)
    return Folds(options, cells, *await factor_cells(context.table, design, cells))
