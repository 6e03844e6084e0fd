"""Standard errors with fixest's small-sample corrections.

Clustered errors take (n - 1) / (n - K), where K leaves out the effects of any factor that is nested in the clusters.
"""

from dataclasses import replace

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.standard_errors import StandardErrors
from mlrflow.data import Table
from mlrflow.design import Rows
from mlrflow.design.grouping import Grouping
from mlrflow.engine.passes import gather, scan
from mlrflow.engine.summaries import Keyed
from mlrflow.estimators.absorbed.model import AbsorbedModel
from mlrflow.formula import Factor
from mlrflow.inference.sandwich import covariance
from mlrflow.inference.wald import Covariance


async def absorbed_covariance(
    table: Table, model: AbsorbedModel, errors: StandardErrors, order: str | None
) -> Covariance:
    found, nested = await gather(covariance(table, model, errors, order), _nested_effects(table, model, errors.ways))
    matrix = found.matrix
    if errors.ways or (errors.kind == "classical" and model.family.has_unit_dispersion):
        matrix = matrix * (model.n - 1) / (model.df + nested)
    if errors.ways and np.isfinite(matrix).all():
        # Residuals sum to zero in a group, so its scores are silent on the mean, which averages of predictions need.
        matrix[0], matrix[:, 0] = 0.0, 0.0
        matrix[0, 0] = model.pearson / model.df
        if len(errors.ways) > 1:
            matrix[1:, 1:] = _without_negative_variances(matrix[1:, 1:], model)
    return replace(found, matrix=matrix)


def _without_negative_variances(matrix: Array, model: AbsorbedModel) -> Array:
    """Two-way errors are a difference. As in fixest, any negative eigenvalue of Var(b) is raised to zero."""
    if np.linalg.eigvalsh(matrix).min(initial=0.0) >= 0:
        return matrix
    variances, axes = np.linalg.eigh(model.centred_inverse @ matrix @ model.centred_inverse.T)
    root = model.centred_triangle[:-1, :-1] @ (axes * np.sqrt(variances.clip(0)))
    return root @ root.T


async def _nested_effects(table: Table, model: AbsorbedModel, ways: tuple[Factor, ...]) -> int:
    """Like fixest, this goes by the columns' names alone where every way of clustering is itself absorbed."""
    by_name = set(ways) <= set(model.design.formula.absorbed)

    async def is_nested(grouping: Grouping, way: Factor) -> bool:
        if (named := set(way) <= set(grouping.factor)) or by_name:
            return named
        straddling, pairs = await scan(table, _pairs, model.design.rows, grouping, way)
        return not straddling and pairs is not None and len(pairs.result()[0]) == len(grouping)

    nested = await gather(*(gather(*(is_nested(one, way) for way in ways)) for one in model.groupings))
    return sum(len(one) - 1 for one, found in zip(model.groupings, nested, strict=True) if any(found))


def _pairs(block: Block, rows: Rows, grouping: Grouping, way: Factor) -> tuple[int, Keyed | None]:
    """Whether a group is seen to span two clusters; if not, each group with its cluster."""
    block = rows.select(block)
    codes, clusters, latest = (
        grouping.codes(block),
        [block.columns[name].values for name in way],
        np.empty(len(grouping)),
    )
    for values in clusters:
        latest[codes] = values
        if (latest.take(codes) != values).any():
            return 1, None
    return 0, Keyed.sums(np.column_stack([codes, *clusters]), np.ones((len(codes), 1)))
