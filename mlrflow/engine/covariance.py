"""The covariance of Q'y under each kind of standard error, as R's sandwich package defines it.

Working with Q rather than X keeps the sandwich well conditioned: the coefficients' covariance is R^-1 C R^-T.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.standard_errors import Errors
from mlrflow.data import Table
from mlrflow.engine.least_squares import LeastSquares, Residuals
from mlrflow.engine.passes import scan
from mlrflow.engine.summaries import Keyed, Lagged
from mlrflow.engine.triangles import gram, products

_LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}


class Scored(Protocol):
    """Anything that gives each row's scores: a least-squares fit, or a correction of one."""

    def __hash__(self) -> int: ...

    def residuals(self, block: Block) -> Residuals: ...


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Array
    df: Array  # for t and F tests


async def covariance(
    table: Table, fit: LeastSquares, errors: Errors, order: str | None = None, scored: Scored | None = None
) -> Covariance:
    """`order` is the time column for Newey-West; without it, rows are taken in file order."""
    scored, df = scored or fit, fit.df
    factor: Any = fit.n / df
    if errors.kind == "classical":
        matrix, factor = np.eye(fit.design.width), fit.variance
    elif errors.cluster is not None:
        matrix, clusters = _clustered(await scan(table, _cluster_sums, scored, errors.cluster), fit)
        factor, df = np.where(clusters > 1, clusters / (clusters - 1) * (fit.n - 1) / df, np.nan), clusters - 1
    elif errors.newey_west is not None:
        matrix = await _newey_west(table, fit, scored, errors.newey_west, order)
    else:
        matrix = _total(await scan(table, _row_products, scored, _LEVERAGE_POWERS.get(errors.kind, 0.0)), fit)
        factor = factor if errors.kind == "hc1" else 1.0
    return Covariance(matrix * np.where(np.isnan(fit.variance), np.nan, factor)[..., None, None], df)


def _products(scores: Array, groups: Array | None, fit: LeastSquares) -> Any:
    return Keyed.triangles(groups, scores.T, len(fit.n)) if groups is not None else products(scores)


def _total(summary: Any, fit: LeastSquares) -> Array:
    return gram(summary.stacked(len(fit.n))) if fit.groups else summary


def _row_products(block: Block, scored: Scored, leverage_power: float) -> Any:
    residuals = scored.residuals(block)
    if residuals.groups is None:
        return residuals.score_products(leverage_power)
    return _products(residuals.scores(leverage_power), residuals.groups, residuals.fit)


def _cluster_sums(block: Block, scored: Scored, cluster: str) -> Keyed:
    """Within groups, a complex key pairs the cluster with its group."""
    residuals = scored.residuals(block)
    keys = residuals.block.columns[cluster].values
    return Keyed.sums(keys if residuals.groups is None else keys + 1j * residuals.groups, residuals.scores(0.0).T)


def _clustered(summary: Keyed, fit: LeastSquares) -> tuple[Array, Array]:
    keys, sums = summary.result()
    if fit.omitted:
        keys, sums = keys[sums.any(axis=1)], sums[sums.any(axis=1)]
    groups = keys.imag.astype(int) if fit.groups else None
    clusters = np.asarray(len(keys)) if groups is None else np.bincount(groups, minlength=len(fit.n))
    return _total(_products(sums.T, groups, fit), fit), clusters


async def _newey_west(table: Table, fit: LeastSquares, scored: Scored, lags: int, order: str | None) -> Array:
    weights = 1 - np.arange(1, lags + 1) / (lags + 1)
    if order is None and not fit.groups:
        series = [await scan(table, _lagged_scores, scored, tuple(weights))]
    else:
        groups, times, scores = (np.concatenate(part, axis=-1) for part in await scan(table, _timed, scored, order))
        runs = np.split(scores[:, np.lexsort((times, groups))], np.cumsum(fit.n)[:-1], axis=1)
        series = [Lagged.of(run, weights) for run in runs]
    matrices = np.array([one.squares + one.products + one.products.T for one in series])
    return matrices if fit.groups else matrices[0]


def _lagged_scores(block: Block, scored: Scored, weights: tuple[float, ...]) -> Lagged:
    return Lagged.of(scored.residuals(block).scores(0.0), np.array(weights))


def _timed(block: Block, scored: Scored, order: str | None) -> tuple[list[Array], list[Array], list[Array]]:
    """Sorting needs every row's scores at once."""
    residuals = scored.residuals(block)
    rows = residuals.block.rows
    times = rows if order is None else residuals.block.columns[order].values
    return (
        [np.zeros(len(rows), int) if residuals.groups is None else residuals.groups],
        [times],
        [residuals.scores(0.0)],
    )
