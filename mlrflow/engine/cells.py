"""Divides a model's rows into groups, folds or random cells, in the same way however the table is partitioned."""

from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array, Block, Column
from mlrflow.data import Table
from mlrflow.design import Rows
from mlrflow.engine.passes import scan
from mlrflow.engine.summaries import Keyed

_BALANCED_ROWS = 100_000  # with more, chance alone makes the cells nearly equal


def lottery(block: Block, seed: int) -> Array:
    """A uniform number for each row that depends only on the seed and the row (SplitMix64)."""
    state = block.rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return (state >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True, eq=False)
class Cells:
    """A row's key is its value in `column`; without one, its lottery number, or its position if there is no seed."""

    count: int
    starts: Array  # ascending keys, each the first of a run
    labels: Array  # the cell of each run
    column: str | None = None
    seed: int | None = None

    def of(self, block: Block) -> Array:
        keys = _keys(block, self.column, self.seed)
        if keys.dtype == np.int32 and self.starts[-1] < 4 * len(keys):  # a category's codes: look each up once
            return self._labelled(np.arange(self.starts[-1] + 1))[keys]
        return self._labelled(keys)

    def _labelled(self, keys: Array) -> Array:
        return self.labels[np.searchsorted(self.starts, keys, "right") - 1]


def _keys(block: Block, column: str | None, seed: int | None) -> Array:
    if column is not None:
        return block.columns[column].values
    return block.rows if seed is None else lottery(block, seed)


async def distinct(table: Table, rows: Rows, column: str | None, seed: int | None = None) -> tuple[Array, Array]:
    """The keys in order, and the number of rows that each has."""
    keys, counts = (await scan(table, _count_keys, rows, column, seed)).result()
    return keys, counts[:, 0].astype(int)


def _count_keys(block: Block, rows: Rows, column: str | None, seed: int | None) -> Keyed:
    keys, counts = np.unique(_keys(rows.select(block), column, seed), return_counts=True)
    return Keyed.sums(keys, counts[:, None])


async def by_value(table: Table, rows: Rows, column: str) -> tuple[Cells, list[str]]:
    """A cell for each value of the column, and their names."""
    keys, _ = await distinct(table, rows, column)
    info = table.columns[column]
    factor = Column(info.kind, keys, info.levels).as_category()
    return Cells(len(keys), keys, np.arange(len(keys)), column), [factor.levels[code] for code in factor.values]


async def at_random(table: Table, rows: Rows, n: int, edges: Array, seed: int, group: str | None = None) -> Cells:
    """`edges` are the shares of the rows, or of the groups, at which each cell starts."""
    if group is None and n > _BALANCED_ROWS:
        return Cells(len(edges), edges, np.arange(len(edges)), seed=seed)
    keys, _ = await distinct(table, rows, group, seed)
    shares = (np.random.default_rng(seed).permutation(len(keys)) + 0.5) / len(keys)
    return Cells(len(edges), keys, np.searchsorted(edges, shares, "right") - 1, group, seed)


async def in_order(table: Table, rows: Rows, edges: Array, column: str | None) -> Cells:
    """Consecutive cells along a column, or along the file. Rows with one value stay together."""
    keys, counts = await distinct(table, rows, column)
    labels = np.searchsorted(edges, (np.cumsum(counts) - counts / 2) / counts.sum(), "right") - 1
    labels, first = np.unique(labels, return_index=True)
    return Cells(len(edges), keys[first], labels, column)


async def sample(table: Table, rows: Rows, n: int, size: int, seed: int) -> Block:
    """About `size` of the rows in a random order; all of them if there are no more."""
    return (await scan(table, _sample, rows, size / n, seed)).block(table)


@dataclass(eq=False)
class _Sample:
    """Put together once, however many models asked for it."""

    pieces: list[tuple[Array, Array, dict[str, Array]]]  # lottery numbers, rows and values
    whole: Block | None = None

    def __add__(self, other: "_Sample") -> "_Sample":
        return _Sample(self.pieces + other.pieces)

    def block(self, table: Table) -> Block:
        if self.whole is None:
            numbers, rows, values = zip(*self.pieces, strict=True)
            order = np.argsort(np.concatenate(numbers))
            columns = {
                name: Column(info.kind, np.concatenate([piece[name] for piece in values])[order], info.levels)
                for name, info in table.columns.items()
            }
            self.whole = Block(np.concatenate(rows)[order], columns)
        return self.whole


def _sample(block: Block, rows: Rows, share: float, seed: int) -> _Sample:
    numbers = block.shared(lottery, seed)
    index = np.flatnonzero((numbers < share) & rows.mask(block))
    return _Sample(
        [(numbers[index], block.rows[index], {name: one.values[index] for name, one in block.columns.items()})]
    )
