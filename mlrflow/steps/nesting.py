"""Whether one model lies within another, and whether two outcomes can be put on one scale."""

import math
from collections.abc import Sequence

import numpy as np

from mlrflow.columns import Array, Block, Column, evaluate
from mlrflow.data import Table
from mlrflow.design import Design
from mlrflow.engine.least_squares import LeastSquares
from mlrflow.engine.passes import gather, scan
from mlrflow.formula import Call, Name, walk

_SMOOTH = {
    "(",
    "I",
    "+",
    "-",
    "*",
    "/",
    "^",
    "log",
    "log10",
    "log2",
    "log1p",
    "exp",
    "expm1",
    "sqrt",
    "asin",
    "asinh",
    "atan",
}
_IMAGINARY_STEPS = (1e-60, 1e-40)


async def added_directions(table: Table, small: LeastSquares, large: LeastSquares) -> Array | None:
    """Orthonormal directions in the large model's Q that the small one lacks; None unless it is nested in it."""
    inner, outer, kept = small.design, large.design, small.solution.kept
    if (inner.formula.outcome, inner.formula.offsets, inner.weights) != (
        outer.formula.outcome,
        outer.formula.offsets,
        outer.weights,
    ):
        return None
    position = {name: at for at, name in enumerate(outer.names)}
    if inner.formula.intercept == outer.formula.intercept and all(name in position for name in inner.names):
        inside = large.solution.root[:-1, [position[name] for name in inner.names]][:, kept]
    else:
        inside = (await scan(table, _projection, small, large))[:, kept]
        if abs(np.square(inside).sum() - kept.sum()) > 1e-8:
            return None
    own = large.solution.kept
    return np.eye(len(own))[:, own] @ np.linalg.qr(inside[own], mode="complete")[0][:, kept.sum() :]


def _projection(block: Block, small: LeastSquares, large: LeastSquares) -> Array:
    """Q_large' Q_small, whose columns have unit length exactly when the small model is nested."""
    return large.residuals(block).basis @ small.residuals(block).basis.T


async def log_jacobians(table: Table, designs: Sequence[Design]) -> list[float]:
    """What each log-likelihood gains on moving to the outcomes' shared raw column; NaN for an unknown transform."""
    if len({design.formula.outcome for design in designs}) == 1:
        return [0.0] * len(designs)
    shared = [name for name in designs[0].outcome.reads if all(name in design.outcome.reads for design in designs)]
    return await gather(*(_log_jacobian(table, design, shared[:1]) for design in designs))


async def _log_jacobian(table: Table, design: Design, shared: list[str]) -> float:
    expression = design.outcome.expression
    if not shared or any(isinstance(node, Call) and node.function not in _SMOOTH for node in walk(expression)):
        return math.nan
    if expression == Name(shared[0]):
        return 0.0
    total, coarser, direction = await scan(table, _log_derivatives, design, shared[0])
    return float(total) if abs(total - coarser) < 1e-6 and abs(direction) == design.n else math.nan


def _log_derivatives(block: Block, design: Design, column: str) -> Array:
    """A complex step gives the derivative to full precision.

    Two steps disagree where it is zero or infinite, as a root's is at 0. Signs show whether the transform is monotone.
    """
    block, slopes = design.rows.select(block), []
    for step in _IMAGINARY_STEPS:
        nudged = block.with_columns({column: Column("number", block.columns[column].values + 1j * step)})
        slopes.append(evaluate(design.outcome.expression, nudged).values.imag / step)
    return np.array([*np.log(np.abs(slopes)).sum(axis=1), np.sign(slopes[0]).sum()])
