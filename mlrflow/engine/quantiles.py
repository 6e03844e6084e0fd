"""Exact quantiles of a column that need not fit in memory.

Floats sort as their bit patterns do, once the negative ones are mirrored. A pass counts the rows in equal slices of
those patterns, which tells in which slice the wanted rank lies. The next looks only there, and collects the values once
they are few. Small data take one pass, large data nearly always two, and none more than five.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array, Block, Moments, evaluate
from mlrflow.data import Table
from mlrflow.engine.passes import gather, scan
from mlrflow.engine.rows import Rows
from mlrflow.formula import Expression

_MOST_COLLECTED = 250_000
_SLICE_BITS = 16
_SIGN = np.uint64(1 << 63)


async def quantiles(
    table: Table,
    rows: Rows,
    expression: Expression,
    shares: Sequence[float],
    within: tuple[float, float] | None = None,
    moments: Moments | None = None,
) -> Array:
    """R's quantile(type = 7) of the expression over the rows, or over those whose value lies `within` two bounds.

    The `moments` of those values save a pass. Without any value, every quantile is NaN.
    """
    values = _Values(rows, expression, *(within or (-math.inf, math.inf)))
    moments = moments or await scan(table, _moments, values)
    if not moments.n or not len(shares):
        return np.full(len(shares), np.nan)
    places = (moments.n - 1) * np.asarray(shares, float)
    below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
    ranks = np.union1d(below, above)
    ranked = await _ranked(table, _Values(rows, expression, moments.min, moments.max), moments.n, ranks)
    low, high = ranked[np.searchsorted(ranks, below)], ranked[np.searchsorted(ranks, above)]
    return np.where(low == high, low, (1 - (places - below)) * low + (places - below) * high)


@dataclass(frozen=True)
class _Values:
    rows: Rows
    expression: Expression
    low: float
    high: float

    def of(self, block: Block) -> Array:
        values = evaluate(self.expression, self.rows.select(block)).values
        return values[(values >= self.low) & (values <= self.high)]

    @property
    def slicing(self) -> tuple[int, int, int]:
        """The first and the last key, and the power of two that is a slice's width."""
        first, last = _keys(np.array([self.low, self.high])).tolist()
        return first, last, max((last - first).bit_length() - _SLICE_BITS, 0)

    def sliced(self, index: int) -> "_Values":
        first, last, power = self.slicing
        keys = np.array([first + (index << power), min(first + (index + 1 << power) - 1, last)], np.uint64)
        low, high = _floats(keys).tolist()
        return _Values(self.rows, self.expression, low, high)


async def _ranked(table: Table, values: _Values, count: int, ranks: Array) -> Array:
    """The values at these ascending ranks, from 0, among the `count` that there are."""
    if values.low == values.high:
        return np.full(len(ranks), values.low)
    if count <= _MOST_COLLECTED:
        return np.partition(np.concatenate(await scan(table, _collected, values)), ranks)[ranks]
    counts, found = await scan(table, _counted, values)
    if found.min == found.max:
        return np.full(len(ranks), found.min)
    ends = np.cumsum(counts)
    slices = np.searchsorted(ends, ranks, side="right")
    searches = (
        _ranked(table, values.sliced(at), counts[at], ranks[slices == at] - (ends[at] - counts[at]))
        for at in np.unique(slices).tolist()
    )
    return np.concatenate(await gather(*searches))


def _keys(values: Array) -> Array:
    """Unsigned integers in the order of the values. 0 and -0 have the same."""
    magnitudes = np.abs(values).view(np.uint64)
    return np.where(values < 0, _SIGN - magnitudes, _SIGN + magnitudes)


def _floats(keys: Array) -> Array:
    return np.where(keys < _SIGN, -(_SIGN - keys).view(float), (keys - _SIGN).view(float))


def _moments(block: Block, values: _Values) -> Moments:
    return Moments.of(values.of(block))


def _collected(block: Block, values: _Values) -> list[Array]:
    return [values.of(block)]


def _counted(block: Block, values: _Values) -> tuple[Array, Moments]:
    (first, _, power), found = values.slicing, values.of(block)
    slices = (_keys(found) - np.uint64(first)) >> np.uint64(power)
    return np.bincount(slices.astype(np.intp), minlength=1 << _SLICE_BITS), Moments.of(found)
