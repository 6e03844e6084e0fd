"""Ridge, lasso, elastic net, PCR and PLS. Their coefficients are biased on purpose, so they get no p-values."""

import math
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config import ModelSpec
from mlrflow.config.steps import Validation
from mlrflow.design import Design
from mlrflow.engine.buckets import Buckets
from mlrflow.engine.passes import scan
from mlrflow.errors import ModelError
from mlrflow.estimators.families import GAUSSIAN
from mlrflow.estimators.folds import FactoredFolds, Folds, choose
from mlrflow.estimators.models import Model
from mlrflow.estimators.protocol import Estimator
from mlrflow.estimators.summary import Performance, Summary
from mlrflow.linalg import regularization
from mlrflow.linalg.regularization import Standardized
from mlrflow.linalg.solution import Coefficients
from mlrflow.storing import HIDDEN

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
class PenalizedModel(Model):
    value: float
    data: Standardized
    grid: Array
    curve: tuple[Array, Array] | None


def _mixture(spec: ModelSpec) -> float | None:
    return {"ridge": 0.0, "lasso": 1.0, "elastic_net": spec.mixture}.get(spec.method)


def _path(spec: ModelSpec, data: Standardized, grid: Array) -> Array:
    if (mixture := _mixture(spec)) is not None:
        return regularization.elastic_net(data, grid, mixture)
    return (regularization.principal_components if spec.method == "pcr" else regularization.partial_least_squares)(
        data, grid
    )


class Penalized(Estimator[PenalizedModel]):
    async def fit(self, design: Design, start: PenalizedModel | None = None) -> PenalizedModel:
        spec = self.spec
        if not design.formula.intercept or not design.terms:
            raise ModelError(f"'method: {spec.method}' needs an intercept and at least one predictor.")
        if _mixture(spec) is None and (spec.components or 0) > (most := min(design.width, design.n) - 1):
            raise ModelError(f"'components' is {spec.components}, but these data allow at most {most}.")
        folds = await self.folds(design, spec.validation or Validation())
        return await self.train(design, folds, folds.everything)

    async def _make_folds(self, design: Design, options: Validation, buckets: Buckets) -> Folds:
        return await FactoredFolds.of(self.table, design, options, buckets)

    async def train(
        self, design: Design, folds: Folds, chosen: Array, start: PenalizedModel | None = None
    ) -> PenalizedModel:
        """Scaling, the grid and the choice along it use these buckets alone."""
        assert isinstance(folds, FactoredFolds)
        spec, mixture = self.spec, _mixture(self.spec)
        data, n = Standardized.of(folds.r_factor(chosen)), int(folds.counts[chosen].sum())
        if mixture is None:
            most = min(data.predictors.shape[1], n - 1, max(_MOST_COMPONENTS, spec.components or 0))
            grid = np.arange(1.0, max(most, 1) + 1)
        else:
            grid = regularization.penalties(data, mixture, n)
        value, curve = spec.components if mixture is None else spec.penalty, None
        if value is None:
            curve = folds.curve(chosen, lambda inner: _path(spec, Standardized.of(folds.r_factor(inner)), grid))
            value = float(grid[choose(*curve, spec.rule)])
        warm_up = grid[grid > value] if mixture else grid[:0]
        shifted = _path(spec, data, np.append(warm_up, value))[-1]
        solution, rss = (
            Coefficients(design.shift, shifted, np.ones(design.width, bool)),
            folds.squared_errors(chosen, shifted[None]),
        )
        return PenalizedModel(
            design, GAUSSIAN, solution, solution.coefficients + 0.0, rss.sum(), value, data, grid, curve
        )

    async def summarize(self, model: PenalizedModel) -> Summary:
        spec, design, spreads = self.spec, model.design, model.data.spreads
        scale = np.nan_to_num(spreads[:-1], posinf=0) / spreads[-1]
        for term in design.terms:  # as for least squares, a factor's columns are not scaled
            if all(encoder.levels for encoder, _ in term.parts):
                scale[term.start - 1 : term.span.stop - 1] = math.sqrt(1 - 1 / design.n) / spreads[-1]
        folds = await self.folds(design, spec.validation or Validation())
        assert isinstance(folds, FactoredFolds)
        total = np.square(folds.r_factor(folds.everything)[1:, -1]).sum()
        squares = await scan(self.table, _raw_squares, model) if design.weights else model.deviance
        tuning = Tuning(
            "components" if _mixture(spec) is None else "penalty",
            model.value,
            spec.rule if model.curve else "config",
            _mixture(spec),
            dict(zip(design.names[1:], (model.coefficients[1:] * scale + 0.0).tolist(), strict=True)),
            model.grid,
            _path(spec, model.data, model.grid)[:, 1:] * scale,
            model.curve,
        )
        performance = Performance(float(1 - model.deviance / total), math.sqrt(squares / design.n))
        return Summary(performance, details={"tuning": tuning})


def _raw_squares(block: Block, model: Model) -> float:
    block = model.design.rows.select(block)
    return float(np.square(model.design.outcome.values(block) - model.linear_predictor(block)).sum())
