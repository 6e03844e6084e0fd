"""Averages along an axis, for outcomes whose single values say little."""

import numpy as np

from mlrflow.columns import Array

_LEAST_ROWS = 15
_MOST_BINS = 25


def binned_means(along: Array, values: Array) -> Array:
    """For bins of about equal size: the mean of `along`, that of `values`, and the rows. Ties stay in one bin."""
    count = max(min(len(along) // _LEAST_ROWS, round(len(along) ** 0.5 / 1.5), _MOST_BINS), 1)
    edges = np.quantile(along, np.arange(1, count) / count, method="lower")
    bins = np.unique(np.searchsorted(edges + 1e-10 * np.abs(edges), along), return_inverse=True)[1]
    rows = np.bincount(bins)
    return np.array([np.bincount(bins, along) / rows, np.bincount(bins, values) / rows, rows])
