"""Whether one model lies within another."""

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.engine.passes import scan
from mlrflow.estimators.models import LinearizedModel
from mlrflow.inference.wald import Hypothesis


async def nesting_hypothesis(table: Table, small: LinearizedModel, large: LinearizedModel) -> Hypothesis | None:
    """That the large model needs nothing which the small one lacks; None unless the small one is nested in it."""
    inner, outer, kept = small.design, large.design, small.kept
    shared = [(one.formula.outcome, one.formula.offsets, one.weights) for one in (inner, outer)]
    if shared[0] != shared[1] or (small.family.name, small.link) != (large.family.name, large.link):
        return None
    position = {name: at for at, name in enumerate(outer.names)}
    if inner.formula.intercept == outer.formula.intercept and all(name in position for name in inner.names):
        inside = large.solution.r_factor[:-1, [position[name] for name in inner.names]][:, kept]
    else:
        projected, squares = await scan(table, _projection, small, large)
        inside = projected[:, kept]
        if np.abs(np.square(inside).sum(axis=0) / squares[kept] - 1).sum() > 1e-8:
            return None
    complement = np.linalg.qr(inside[large.kept], mode="complete")[0][:, kept.sum() :]
    return Hypothesis(np.eye(outer.width)[:, large.kept] @ complement)


def _projection(block: Block, small: LinearizedModel, large: LinearizedModel) -> tuple[Array, Array]:
    """Q_large' U and the squared lengths of U, the small model's basis under the large one's weights.

    Projecting keeps those lengths exactly when the small model is nested.
    """
    outer, inner = large.residuals(block), small.residuals(block)
    basis = inner.basis
    if outer.root_weights is not None and inner.root_weights is not None:
        basis = basis * (outer.root_weights / inner.root_weights)
    return outer.basis @ basis.T, np.vecdot(basis, basis)
