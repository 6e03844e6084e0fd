"""Bootstrap replicates of a design's cross-products, from one pass.

The rows are dealt into buckets and the buckets are resampled. Up to 2,000 rows each is its own bucket, which is the
ordinary bootstrap. Clusters stay whole, and under Newey-West errors the buckets are runs of neighbouring rows.
"""

from collections.abc import Iterator

import numpy as np

from mlrflow.columns import Array
from mlrflow.design import Design
from mlrflow.design.factoring import Problem, bucket_triangles
from mlrflow.engine.buckets import at_random, in_order
from mlrflow.estimators.context import Context
from mlrflow.linalg.subsets import correlations
from mlrflow.linalg.triangles import gram

WIDEST = 300  # columns
_MOST_BUCKETS = 2_000
_MEMORY_ELEMENTS = 10_000_000


async def replicates(
    context: Context, design: Design, count: int, step: str, problem: Problem | None = None
) -> Iterator[Array]:
    """Batches of correlation matrices of the design's [X y], or of another problem on its rows and columns."""
    errors, size, seed = context.spec.se, design.width + 1, context.seed(step)
    run = 1 if errors.newey_west is None else 2 * errors.newey_west + 2
    units = max(min(design.n // run, _MOST_BUCKETS, _MEMORY_ELEMENTS // size**2), 2)
    edges = np.arange(units) / units
    if errors.newey_west is None:
        buckets = await at_random(context.table, design.rows, design.n, edges, seed, next(iter(errors.ways), None))
    else:
        buckets = await in_order(context.table, design.rows, edges, context.spec.order)
    r_factors, rows = await bucket_triangles(context.table, problem or design, buckets)
    grams = gram(r_factors[rows > 0]).reshape(-1, size * size)

    def batches() -> Iterator[Array]:
        random = np.random.default_rng(seed)
        for start in range(0, count, 64):
            draws = random.integers(len(grams), size=(min(64, count - start), len(grams)))
            times = np.array([np.bincount(draw, minlength=len(grams)) for draw in draws], float)
            yield correlations((times @ grams).reshape(-1, size, size), design.formula.intercept)

    return batches()
