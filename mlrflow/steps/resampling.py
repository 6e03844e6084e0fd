"""Bootstrap replicates of a design's cross-products, from one pass.

The rows are dealt into cells and the cells are resampled. Up to 2,000 rows each is its own cell, which is the ordinary
bootstrap. Clusters stay whole, and under Newey-West errors the cells are runs of neighbouring rows.
"""

from collections.abc import Iterator

import numpy as np

from mlrflow.columns import Array
from mlrflow.design import Design
from mlrflow.engine.cells import at_random, in_order
from mlrflow.engine.least_squares import factor_cells
from mlrflow.engine.subsets import correlations
from mlrflow.engine.triangles import gram
from mlrflow.steps.base import Context

WIDEST = 300  # columns
_MOST_CELLS = 2_000
_MEMORY_CELLS = 10_000_000


async def replicates(context: Context, design: Design, count: int, step: str) -> Iterator[Array]:
    """Batches of correlation matrices of [X y]."""
    errors, size, seed = context.spec.se, design.width + 1, context.seed(step)
    run = 1 if errors.newey_west is None else 2 * errors.newey_west + 2
    units = max(min(design.n // run, _MOST_CELLS, _MEMORY_CELLS // size**2), 2)
    edges = np.arange(units) / units
    if errors.newey_west is None:
        cells = await at_random(context.table, design.rows, design.n, edges, seed, errors.cluster)
    else:
        cells = await in_order(context.table, design.rows, edges, context.spec.order)
    roots, rows = await factor_cells(context.table, design, cells)
    grams = gram(roots[rows > 0]).reshape(-1, size * size)

    def batches() -> Iterator[Array]:
        random = np.random.default_rng(seed)
        for start in range(0, count, 64):
            draws = random.integers(len(grams), size=(min(64, count - start), len(grams)))
            times = np.array([np.bincount(draw, minlength=len(grams)) for draw in draws], float)
            yield correlations((times @ grams).reshape(-1, size, size), design.formula.intercept)

    return batches()
