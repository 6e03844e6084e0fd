"""Ridge, lasso, elastic net, PCR and PLS. Their coefficients are biased on purpose, so they get no p-values."""

import math
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config import Model
from mlrflow.design import Design
from mlrflow.engine import paths
from mlrflow.engine.passes import scan
from mlrflow.engine.paths import Standardized
from mlrflow.errors import ModelError
from mlrflow.steps.base import HIDDEN, Context
from mlrflow.steps.fit import Fit, Performance, describe_rows
from mlrflow.steps.folds import Folds, choose
from mlrflow.steps.inference import Estimate

_MOST_COMPONENTS = 100  # that cross-validation tries


@dataclass(frozen=True, eq=False)
class Tuning:
    parameter: str
    value: float
    chosen_by: str  # "config", "min" or "one_se"
    mixture: float | None
    standardized: dict[str, float]  # slopes in standard deviations of predictor and outcome
    grid: Array = field(metadata=HIDDEN)
    path: Array = field(metadata=HIDDEN)  # standardized slopes along the grid
    curve: tuple[Array, Array] | None = field(metadata=HIDDEN)  # cross-validated squared error, and its standard error


@dataclass(frozen=True, eq=False)
class Trained:
    shifted: Array
    value: float
    data: Standardized
    grid: Array
    curve: tuple[Array, Array] | None


def _mixture(spec: Model) -> float | None:
    return {"ridge": 0.0, "lasso": 1.0, "elastic_net": spec.mixture}.get(spec.method)


def _path(spec: Model, data: Standardized, grid: Array) -> Array:
    if (mixture := _mixture(spec)) is not None:
        return paths.elastic_net(data, grid, mixture)
    return (paths.principal_components if spec.method == "pcr" else paths.partial_least_squares)(data, grid)


def train(spec: Model, folds: Folds, cells: Array) -> Trained:
    """Scaling, the grid and the choice along it use these cells alone."""
    data, n, mixture = Standardized.of(folds.root(cells)), int(folds.counts[cells].sum()), _mixture(spec)
    if mixture is None:
        most = min(data.predictors.shape[1], n - 1, max(_MOST_COMPONENTS, spec.components or 0))
        grid = np.arange(1.0, max(most, 1) + 1)
    else:
        grid = paths.penalties(data, mixture, n)
    value, curve = spec.components if mixture is None else spec.penalty, None
    if value is None:
        curve = folds.curve(cells, lambda inner: _path(spec, Standardized.of(folds.root(inner)), grid))
        value = float(grid[choose(*curve, spec.rule)])
    warm_up = grid[grid > value] if mixture else grid[:0]
    return Trained(_path(spec, data, np.append(warm_up, value))[-1], value, data, grid, curve)


async def fit_biased(context: Context, design: Design, folds: Folds) -> tuple[Fit, Tuning]:
    spec = context.spec
    if not design.formula.intercept or not design.terms:
        raise ModelError(f"'method: {spec.method}' needs an intercept and at least one predictor.")
    if _mixture(spec) is None and (spec.components or 0) > (most := min(design.width, design.n) - 1):
        raise ModelError(f"'components' is {spec.components}, but these data allow at most {most}.")
    trained = train(spec, folds, folds.everything)
    shifted, scale = trained.shifted, np.nan_to_num(trained.data.spreads[:-1], posinf=0) / trained.data.spreads[-1]
    for term in design.terms:  # as for least squares, a factor's columns are not scaled
        if all(encoder.levels for encoder, _ in term.parts):
            scale[term.start - 1 : term.span.stop - 1] = math.sqrt(1 - 1 / design.n) / trained.data.spreads[-1]
    coefficients = shifted + np.eye(1, design.width)[0] * (design.shift[-1] - shifted @ design.shift[:-1])
    root = folds.root(folds.everything)
    rss = float(folds.squared_errors(folds.everything, shifted[None]).sum())
    squares = await scan(context.table, _raw_squares, design, tuple(shifted)) if design.weights else rss
    performance = Performance(1 - rss / float(np.square(root[1:, -1]).sum()), math.sqrt(squares / design.n))
    rows, predictors, drawn = await describe_rows(context, design)
    estimates = {name: Estimate(value + 0.0) for name, value in zip(design.names, coefficients.tolist(), strict=True)}
    tuning = Tuning(
        "components" if _mixture(spec) is None else "penalty",
        trained.value,
        spec.rule if trained.curve else "config",
        _mixture(spec),
        dict(zip(design.names[1:], (shifted[1:] * scale + 0.0).tolist(), strict=True)),
        trained.grid,
        _path(spec, trained.data, trained.grid)[:, 1:] * scale,
        trained.curve,
    )
    return (
        Fit(
            str(design.formula), spec.method, design.n, rows, estimates, performance, design, shifted, predictors, drawn
        ),
        tuning,
    )


def _raw_squares(block: Block, design: Design, shifted: tuple[float, ...]) -> float:
    block = design.rows.select(block)
    return float(
        np.square(np.append(np.negative(shifted), 1.0) @ design.matrix(block) / design.root_weights(block)).sum()
    )
