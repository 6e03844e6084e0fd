"""Divides a model's rows into buckets (groups, or parts of folds), in the same way however the table is partitioned."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from mlrflow.columns import Array, Block, Column
from mlrflow.data import Table
from mlrflow.engine.passes import scan
from mlrflow.engine.rows import Rows
from mlrflow.engine.sampling import lottery
from mlrflow.engine.summaries import Keyed
from mlrflow.formula import Factor

_BALANCED_ROWS = 100_000  # with more, chance alone makes the buckets nearly equal


@dataclass(frozen=True, eq=False)
class Buckets:
    """A row's key is its value in `column`; without one, its lottery number, or its position if there is no seed.

    Several columns give one key for each combination of their values.
    """

    count: int
    starts: Array  # ascending keys, each the first of a run
    labels: Array  # the bucket of each run
    column: str | Factor | None = None
    seed: int | None = None

    def of(self, block: Block) -> Array:
        keys = _keys(block, self.column, self.seed)
        if keys.dtype == np.int32 and self.starts[-1] < 4 * len(keys):  # a category's codes: look each up once
            return self._labelled(np.arange(self.starts[-1] + 1)).take(keys, mode="clip")
        return self._labelled(keys)

    def _labelled(self, keys: Array) -> Array:
        return self.labels[np.searchsorted(self.starts, keys, "right") - 1]


@dataclass(frozen=True, eq=False)
class InBuckets:
    """The condition that a row lies in one of the chosen buckets."""

    buckets: Buckets
    chosen: Array
    reason: str = "held out"

    def excludes(self, block: Block) -> Array:
        return ~np.isin(self.buckets.of(block), self.chosen)


async def count_buckets(table: Table, rows: Rows, buckets: Buckets) -> Array:
    return await scan(table, _count_buckets, rows, buckets)


def _count_buckets(block: Block, rows: Rows, buckets: Buckets) -> Array:
    return np.bincount(buckets.of(rows.select(block)), minlength=buckets.count)


def _keys(block: Block, column: str | Factor | None, seed: int | None) -> Array:
    if column is not None:
        parts = [block.columns[name].values for name in ([column] if isinstance(column, str) else column)]
        return reduce(lambda key, part: key * np.pi + part, parts)
    return block.rows if seed is None else lottery(block, seed)


async def distinct(
    table: Table, rows: Rows, column: str | Factor | None, seed: int | None = None
) -> tuple[Array, Array]:
    """The keys in order, and the number of rows that each has."""
    keys, counts = (await scan(table, _count_keys, rows, column, seed)).result()
    return keys, counts[:, 0].astype(int)


def _count_keys(block: Block, rows: Rows, column: str | Factor | None, seed: int | None) -> Keyed:
    keys, counts = np.unique(_keys(rows.select(block), column, seed), return_counts=True)
    return Keyed.sums(keys, counts[:, None])


async def by_value(table: Table, rows: Rows, column: str) -> tuple[Buckets, list[str]]:
    """A bucket for each value of the column, and their names."""
    keys, _ = await distinct(table, rows, column)
    info = table.columns[column]
    factor = Column(info.kind, keys, info.levels).as_category()
    return Buckets(len(keys), keys, np.arange(len(keys)), column), [factor.levels[code] for code in factor.values]


async def at_random(
    table: Table, rows: Rows, n: int, edges: Array, seed: int, group: str | Factor | None = None
) -> Buckets:
    """`edges` are the shares of the rows, or of the groups, at which each bucket starts."""
    if group is None and n > _BALANCED_ROWS:
        return Buckets(len(edges), edges, np.arange(len(edges)), seed=seed)
    keys, _ = await distinct(table, rows, group, seed)
    shares = (np.random.default_rng(seed).permutation(len(keys)) + 0.5) / len(keys)
    return Buckets(len(edges), keys, np.searchsorted(edges, shares, "right") - 1, group, seed)


async def in_order(table: Table, rows: Rows, edges: Array, column: str | None) -> Buckets:
    """Consecutive buckets along a column, or along the file. Rows with one value stay together."""
    keys, counts = await distinct(table, rows, column)
    labels = np.searchsorted(edges, (np.cumsum(counts) - counts / 2) / counts.sum(), "right") - 1
    labels, first = np.unique(labels, return_index=True)
    return Buckets(len(edges), keys[first], labels, column)
