"""The validate step: error on rows that took no part in scaling, tuning, selection or fitting."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.steps import Validation
from mlrflow.design import Design, Rows
from mlrflow.design.build import rows_for
from mlrflow.engine.buckets import Buckets
from mlrflow.engine.passes import gather, scan
from mlrflow.engine.summaries import Keyed
from mlrflow.estimators.context import NotApplicable
from mlrflow.estimators.links import Link
from mlrflow.estimators.models import LinearizedModel, Model
from mlrflow.estimators.ranking import Ranking, rank_summary
from mlrflow.inference.estimates import Measured, critical_t
from mlrflow.steps.fit import Fit
from mlrflow.storing import HIDDEN, INLINE

# What is summed over the held-out rows of each bucket. The baseline predicts the training rows' mean.
_ROWS, _WEIGHT, _SQUARES, _ABSOLUTE, _DEVIANCE, _BASELINE, _COVERED, _UNSEEN = range(8)
_Sums = tuple[Array, tuple[Keyed, ...]]  # those, and for probabilities each split's ranking


@dataclass(frozen=True, eq=False)
class HeldOut:
    scheme: Validation
    splits: int
    rows: int
    rmse: Measured
    mae: Measured
    r2: Measured
    training_rmse: float
    gap: float  # held-out RMSE less training RMSE
    coverage: float  # of classical prediction intervals at the model's level
    instability: float  # the root mean square jackknife error of the standardized slopes
    unseen_rows: int  # held-out rows with a level, or a combination of columns, that their training rows lacked
    losses: dict[str, Measured] = field(metadata=INLINE)  # a family's own: deviance, or log_loss, brier and auc
    training_loss: float | None  # the first of those, on the rows used for fitting
    sums: Array = field(metadata=HIDDEN)  # repeats by sums by buckets
    points: Array = field(metadata=HIDDEN)  # predicted and observed, for a sample of the rows

    @property
    def loss_name(self) -> str:
        """The measure that models are ranked by."""
        return next(iter(self.losses), "rmse")

    @property
    def loss(self) -> Measured:
        return self.losses.get(self.loss_name, self.rmse)


@dataclass(frozen=True, eq=False)
class _Trained:
    model: Model
    test: Array  # buckets
    baseline: float  # the intercept of a model without predictors
    training_loss: float
    critical: float  # for prediction intervals


def testable_rows(fit: Fit) -> Rows:
    """Rows are tested as they were read, since an imputed value draws on the outcome that it would predict."""
    design = fit.estimation.candidates
    return design.rows & rows_for(fit.context.as_read.table, design.formula, None)


async def validate(fit: Fit, options: Validation | None = None, tested: Rows | None = None) -> HeldOut:
    options = options or fit.context.spec.validation
    assert options
    options = fit.estimator.fold_scheme(fit.model, options)
    design = replace(fit.estimation.candidates, rows=tested or testable_rows(fit))
    drawn, *repeats = await gather(
        fit.context.as_read.plot_sample(design),
        *(_repeat(fit, design, options, repeat) for repeat in range(options.repeats)),
    )
    if not len(drawn):
        raise NotApplicable("no row is complete, and so none can be tested")
    buckets, trained, _ = repeats[0]
    sums = np.array([sums for _, _, (sums, _) in repeats])
    mse, unexplained = ratio(sums[:, _SQUARES], sums[:, _WEIGHT]), ratio(sums[:, _DEVIANCE], sums[:, _BASELINE])
    rmse, training_loss = math.sqrt(mse.estimate), float(np.mean([one.training_loss for one in trained]))
    losses, training = {}, math.sqrt(training_loss) if fit.model.link.is_linear else math.nan
    if (
        fit.model.family.bounds[1] == 1
        and not design.trials
        and np.isin(design.outcome.values(fit.sample), (0, 1)).all()
    ):
        areas = np.array([[Ranking.of(one).auc for one in ranks] for _, _, (_, ranks) in repeats])
        log_loss, training_loss = ratio(sums[:, _DEVIANCE] / 2, sums[:, _WEIGHT]), training_loss / 2
        losses = {"log_loss": log_loss, "brier": mse, "auc": ratio(np.nan_to_num(areas), 1.0 * np.isfinite(areas))}
    elif not fit.model.link.is_linear:
        losses = {"deviance": ratio(sums[:, _DEVIANCE], sums[:, _WEIGHT])}
    jackknifed = len(trained) > 1 and options.order is None and design.terms
    return HeldOut(
        options,
        len(trained),
        int(sums[0, _ROWS].sum()),
        Measured(rmse, mse.std_error / (2 * rmse) if rmse else math.nan),
        ratio(sums[:, _ABSOLUTE], sums[:, _WEIGHT]),
        Measured(1 - unexplained.estimate, unexplained.std_error),
        training,
        rmse - training,
        float(sums[:, _COVERED].sum() / sums[:, _ROWS].sum()),
        _instability(fit, [one.model for one in trained]) if jackknifed else math.nan,
        int(sums[0, _UNSEEN].sum()),
        losses,
        training_loss if losses else None,
        sums,
        _points(drawn, design, buckets, trained),
    )


def paired_difference(one: HeldOut, other: HeldOut, loss: str) -> Measured:
    """On the same folds."""
    if loss != "rmse":
        scale = 2.0 if loss == "log_loss" else 1.0
        return ratio((one.sums[:, _DEVIANCE] - other.sums[:, _DEVIANCE]) / scale, one.sums[:, _WEIGHT])
    gap = ratio(one.sums[:, _SQUARES] - other.sums[:, _SQUARES], one.sums[:, _WEIGHT])
    scale = one.rmse.estimate + other.rmse.estimate or 1.0
    return Measured(gap.estimate / scale, gap.std_error / scale)


def ratio(tops: Array, bottoms: Array) -> Measured:
    """A ratio of sums over buckets, with its error between them. Repeats reuse the rows, so do not shrink it."""
    buckets, totals = np.count_nonzero(bottoms, axis=1), bottoms.sum(axis=1)
    ratios = tops.sum(axis=1) / totals
    variances = np.square(tops - ratios[:, None] * bottoms).sum(axis=1) / totals**2 * buckets / (buckets - 1)
    return Measured(float(ratios.mean()), float(np.sqrt(variances.mean())) if buckets.min() > 1 else math.nan)


async def _repeat(
    fit: Fit, tested: Design, options: Validation, repeat: int
) -> tuple[Buckets, tuple[_Trained, ...], _Sums]:
    design, table, link = fit.estimation.candidates, fit.context.table, fit.model.link
    folds = await fit.estimator.folds(design, options, repeat)
    splits = folds.outer_splits()
    if not splits or any(not len(test) or folds.counts[train].sum() < 2 for train, test in splits):
        raise NotApplicable("there are too few rows, groups or dates to hold any out")
    start = None if fit.estimation.selection else fit.model
    totals, *models = await gather(
        scan(table, _totals, design, link, folds.buckets),
        *(fit.estimator.train(design, folds, train, start) for train, _ in splits),
    )
    trained = []
    for model, (train, test) in zip(models, splits, strict=True):
        weight, outcome, exposure = totals[:, train].sum(axis=1)
        baseline = float(link.of(outcome / weight) - link.of(exposure / weight))
        df = model.df if isinstance(model, LinearizedModel) else math.nan
        critical = float(critical_t(df, fit.context.spec.level))
        trained.append(_Trained(model, test, baseline, float(model.deviance / weight), critical))
    sums = await scan(fit.context.as_read.table, _held_out_sums, tested, folds.buckets, tuple(trained))
    return folds.buckets, tuple(trained), sums


def _totals(block: Block, design: Design, link: Link, buckets: Buckets) -> Array:
    """By bucket: the weights, and weighted sums of the outcome and of the mean that the offset alone gives."""
    block = design.rows.select(block)
    own, weights = buckets.of(block), design.weights_or_ones(block)
    values = (1.0, design.outcome.values(block), link.mean(np.asarray(design.offset(block))))
    return np.array([np.bincount(own, weights * value, buckets.count) for value in values])


def _held_out_sums(block: Block, design: Design, buckets: Buckets, trained: tuple[_Trained, ...]) -> _Sums:
    block, ranks = design.rows.select(block), []
    own, sums = buckets.of(block), np.zeros((_UNSEEN + 1, buckets.count))
    for one in trained:
        model, index = one.model, np.flatnonzero(np.isin(own, one.test))
        held = block.take(index)
        outcome, weights, rows = (
            design.outcome.values(held),
            design.weights_or_ones(held),
            model.design.predictors(held).T,
        )
        mean = model.link.mean(model.linear_predictor(held))
        errors = np.abs(outcome - mean)
        jacobian, estimated, unknown = model.uncertainty(held, rows)
        variance = model.noise_variance * (1 / weights + model.reach(jacobian)) + estimated + unknown
        margin = one.critical * np.sqrt(variance)
        values = (
            np.ones(len(index)),
            weights,
            weights * errors**2,
            weights * errors,
            weights * model.family.deviance(outcome, mean),
            weights * model.family.deviance(outcome, model.link.mean(np.asarray(one.baseline + design.offset(held)))),
            np.heaviside(margin - errors, 1.0),
            np.isnan(model.combined(rows)),
        )
        sums += [np.bincount(own[index], value, buckets.count) for value in values]
        if model.family.bounds[1] == 1:
            ranks.append(rank_summary(outcome, mean, weights, design.n))
    return sums, tuple(ranks)


def _instability(fit: Fit, models: list[Model]) -> float:
    """Columns are standardized on the plot sample. A term that selection left out has a slope of zero."""
    design = fit.estimation.candidates
    columns = np.vstack([design.predictors(fit.sample), design.outcome.values(fit.sample) - design.offset(fit.sample)])
    weights = design.weights_or_ones(fit.sample)
    spreads = np.sqrt(np.square(columns - np.average(columns, 1, weights, keepdims=True)) @ weights / weights.sum())
    scales = spreads[:-1] / (spreads[-1] if fit.model.link.is_linear else 1.0)
    by_name = [dict(zip(model.design.names, model.coefficients, strict=True)) for model in models]
    slopes = np.array([[one.get(name, 0.0) for name in design.names] for one in by_name]) * scales
    return math.sqrt(slopes[:, design.formula.intercept :].var(axis=0).mean() * (len(models) - 1))


def _points(drawn: Block, design: Design, buckets: Buckets, trained: tuple[_Trained, ...]) -> Array:
    own, predicted = buckets.of(drawn), np.full(len(drawn), np.nan)
    for one in trained:
        held_out = np.flatnonzero(np.isin(own, one.test))
        predicted[held_out] = one.model.link.mean(one.model.linear_predictor(drawn.take(held_out)))
    return np.array([predicted, design.outcome.values(drawn)])[:, ~np.isnan(predicted)]
