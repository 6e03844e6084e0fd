"""What a column is like in the population that sampling weights stand for, as svymean, svyvar and svyquantile say."""

import math
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.design import Rows
from mlrflow.engine.passes import scan
from mlrflow.engine.summaries import Keyed

_EXACT_ROWS = 1_000_000  # with more, quartiles are of values that are rounded to a thousandth of an SD


@dataclass(frozen=True)
class Population:
    mean: float = math.nan
    sd: float = math.nan
    q1: float = math.nan
    median: float = math.nan
    q3: float = math.nan


async def population(table: Table, rows: Rows, name: str, weights: str) -> Population:
    """A quartile is the least value with that share of the weight at or below it."""
    moments = table.columns[name].moments
    step = 10.0 ** math.floor(math.log10(moments.sd / 1000)) if table.rows > _EXACT_ROWS and moments.sd > 0 else None
    sums, by_value = await scan(table, _sums, rows, name, weights, moments.mean, step)
    n, total, first, second = sums
    if not n:
        return Population()
    values, mass = by_value.result()
    quartiles = values[np.searchsorted(np.cumsum(mass), np.array([0.25, 0.5, 0.75]) * total * (1 - 1e-12))]
    variance = np.maximum(second / total - (first / total) ** 2, 0.0) * n / (n - 1)
    return Population(float(moments.mean + first / total), float(np.sqrt(variance)), *quartiles.tolist())


def _sums(block: Block, rows: Rows, name: str, weights: str, centre: float, step: float | None) -> tuple[Array, Keyed]:
    block = rows.select(block)
    kept = ~block.columns[name].missing & (block.columns[weights].values > 0)
    values, own = block.columns[name].values[kept], block.columns[weights].values[kept]
    sums = np.array([len(own), own.sum(), own @ (values - centre), own @ np.square(values - centre)])
    return sums, Keyed.sums(values if step is None else np.rint(values / step) * step, own[:, None])


def weights_in(block: Block, weights: str | None) -> Array | None:
    """A row without a weight stands for nobody."""
    return None if weights is None else np.fmax(block.columns[weights].values, 0.0)
