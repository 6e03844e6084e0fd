"""Exact quantiles of a column that need not fit in memory.

Floats sort as their bit patterns do, once the negative ones are mirrored. A pass counts the rows in equal slices of
those patterns, which tells in which slice the wanted rank lies. The next looks only there, and collects the values once
they are few. Small data take one pass, large data nearly always two, and none more than five.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from mlrflow.columns.block import Array
from mlrflow.columns.moments import Moments

_MOST_COLLECTED = 250_000
_SLICE_BITS = 16
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class Sighting:
    """What some rows have in one stretch. Blocks merge with `+`."""

    values: list[Array]
    counts: Array | int = 0  # by slice
    moments: Moments = Moments()  # noqa: RUF009

    def __add__(self, other: "Sighting") -> "Sighting":
        return Sighting(self.values + other.values, self.counts + other.counts, self.moments + other.moments)


@dataclass(frozen=True)
class Stretch:
    """The values from `low` to `high`."""

    low: float
    high: float
    count: int

    def sight(self, values: Array) -> Sighting:
        found = values[(values >= self.low) & (values <= self.high)]
        if self.count <= _MOST_COLLECTED:
            return Sighting([found])
        first, _, power = self._slicing
        slices = (_keys(found) - np.uint64(first)) >> np.uint64(power)
        return Sighting([], np.bincount(slices.astype(np.intp), minlength=1 << _SLICE_BITS), Moments.of(found))

    def sliced(self, index: int, count: int) -> "Stretch":
        first, last, power = self._slicing
        keys = np.array([first + (index << power), min(first + (index + 1 << power) - 1, last)], np.uint64)
        low, high = _floats(keys).tolist()
        return Stretch(low, high, count)

    @property
    def _slicing(self) -> tuple[int, int, int]:
        """The first and the last key, and the power of two that is a slice's width."""
        first, last = _keys(np.array([self.low, self.high])).tolist()
        return first, last, max((last - first).bit_length() - _SLICE_BITS, 0)


Search = Generator[tuple[Stretch, ...], Sequence[Sighting], Array]


def search(moments: Moments, shares: Sequence[float]) -> Search:
    """R's quantile(type = 7). It yields the stretches to look at in a pass, and is sent what all rows have in each."""
    if not moments.n or not len(shares):
        return np.full(len(shares), np.nan)
    places = (moments.n - 1) * np.asarray(shares, float)
    ranks = np.union1d(np.floor(places), np.ceil(places)).astype(int)
    ranked = np.empty(len(ranks))
    # Each stretch, with the count of values below it and the wanted ranks that lie in it.
    pending = [(Stretch(moments.min, moments.max, moments.n), 0, np.arange(len(ranks)))]
    while pending:
        sightings, narrower = (yield tuple(stretch for stretch, _, _ in pending)), []
        for (stretch, before, wanted), seen in zip(pending, sightings, strict=True):
            own = ranks[wanted] - before
            if seen.values:
                ranked[wanted] = np.partition(np.concatenate(seen.values), own)[own]
            elif seen.moments.min == seen.moments.max:
                ranked[wanted] = seen.moments.min
            else:
                starts = np.append(0, np.cumsum(seen.counts)).tolist()
                slices = np.searchsorted(starts, own, side="right") - 1
                narrower += [
                    (stretch.sliced(at, starts[at + 1] - starts[at]), before + starts[at], wanted[slices == at])
                    for at in np.unique(slices).tolist()
                ]
        pending = narrower
    low, high = (ranked[np.searchsorted(ranks, rounded(places))] for rounded in (np.floor, np.ceil))
    return between(low, high, places % 1)


def between(low: Array, high: Array, share: Array) -> Array:
    return np.where(low == high, low, (1 - share) * low + share * high)


def _keys(values: Array) -> Array:
    """Unsigned integers in the order of the values. 0 and -0 have the same."""
    magnitudes = np.abs(values).view(np.uint64)
    return np.where(values < 0, _SIGN - magnitudes, _SIGN + magnitudes)


def _floats(keys: Array) -> Array:
    return np.where(keys < _SIGN, -(_SIGN - keys).view(float), (keys - _SIGN).view(float))
