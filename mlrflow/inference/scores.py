"""Sums of the outer products of scores, for one model or for each of its groups."""

from typing import Any

import numpy as np

from mlrflow.columns import Array
from mlrflow.columns.distinct import numbered
from mlrflow.engine.summaries import Keyed
from mlrflow.inference.residuals import Linearization, Residuals
from mlrflow.linalg.triangles import gram, products


def outer_products(scores: Array, groups: Array | None, model: Linearization) -> Any:
    """A summary of Σ s s' over the columns s of `scores`, which `matrix_of` finishes."""
    return products(scores) if groups is None else Keyed.triangles(groups, scores.T, len(model.n))


def matrix_of(summary: Any, model: Linearization) -> Array:
    return gram(summary.stacked(len(model.n))) if model.groups else summary


def sums_by_key(residuals: Residuals, keys: list[Array]) -> Keyed:
    """The scores summed over each combination of the keys. In a model with groups, the group is a last key."""
    keys = keys if residuals.groups is None else [*keys, residuals.groups]
    distinct, positions = numbered(np.column_stack(keys))
    return Keyed.summed(distinct, residuals.score_sums(positions, len(distinct)))


def groups_in(keys: Array, model: Linearization) -> Array | None:
    return keys[:, -1].astype(int) if model.groups else None


def count_keys(keys: Array, model: Linearization) -> Array:
    groups = groups_in(keys, model)
    return np.asarray(len(keys)) if groups is None else np.bincount(groups, minlength=len(model.n))
