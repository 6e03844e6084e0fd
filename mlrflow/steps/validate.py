"""The validate step: error on rows that took no part in scaling, tuning, selection or fitting."""

import math
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.steps import Validation
from mlrflow.design import Design
from mlrflow.engine.cells import Cells
from mlrflow.engine.passes import gather, scan
from mlrflow.engine.solution import solve
from mlrflow.steps import biased
from mlrflow.steps.base import HIDDEN, Context, NotApplicable
from mlrflow.steps.folds import Folds, Split, make_folds
from mlrflow.steps.inference import critical_t
from mlrflow.steps.selection import Selector

# What is summed over the held-out rows of each cell. The baseline predicts the training rows' mean.
_ROWS, _WEIGHT, _SQUARES, _ABSOLUTE, _BASELINE, _COVERED, _UNSEEN = range(7)


@dataclass(frozen=True)
class Measured:
    estimate: float
    std_error: float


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
    sums: Array = field(metadata=HIDDEN)  # repeats by sums by cells
    points: Array = field(metadata=HIDDEN)  # predicted and observed, for a sample of the rows


@dataclass(frozen=True, eq=False)
class _Trained:
    test: Array
    shifted: Array
    mean: float
    training_mse: float
    inverse: Array | None = None
    margin: float = math.nan  # half a prediction interval, at zero leverage
    dependencies: Array | None = None


async def validate(context: Context, design: Design, options: Validation, drawn: Block, first: Folds | None) -> HeldOut:
    """`design` has every candidate term. `first` holds the first repeat's folds, if fitting made them already."""
    repeats = await gather(
        *(_repeat(context, design, options, repeat, None if repeat else first) for repeat in range(options.repeats))
    )
    folds, models, _ = repeats[0]
    sums = np.array([sums for _, _, sums in repeats])
    mse, unexplained = ratio(sums[:, _SQUARES], sums[:, _WEIGHT]), ratio(sums[:, _SQUARES], sums[:, _BASELINE])
    rmse, training = math.sqrt(mse.estimate), math.sqrt(np.mean([model.training_mse for model in models]))
    spreads = np.linalg.norm(folds.root(folds.everything)[design.formula.intercept :], axis=0)
    slopes = (np.array([model.shifted for model in models]) * spreads[:-1] / spreads[-1])[:, design.formula.intercept :]
    jackknifed = len(models) > 1 and options.order is None and slopes.size
    return HeldOut(
        options,
        len(models),
        int(sums[0, _ROWS].sum()),
        Measured(rmse, mse.std_error / (2 * rmse) if rmse else math.nan),
        ratio(sums[:, _ABSOLUTE], sums[:, _WEIGHT]),
        Measured(1 - unexplained.estimate, unexplained.std_error),
        training,
        rmse - training,
        float(sums[:, _COVERED].sum() / sums[:, _ROWS].sum()),
        math.sqrt(slopes.var(axis=0).mean() * (len(models) - 1)) if jackknifed else math.nan,
        int(sums[0, _UNSEEN].sum()),
        sums,
        _points(drawn, design, folds.cells, models),
    )


def paired_difference(one: HeldOut, other: HeldOut) -> Measured:
    """In RMSE, on the same folds."""
    gap = ratio(one.sums[:, _SQUARES] - other.sums[:, _SQUARES], one.sums[:, _WEIGHT])
    scale = one.rmse.estimate + other.rmse.estimate or 1.0
    return Measured(gap.estimate / scale, gap.std_error / scale)


def ratio(tops: Array, bottoms: Array) -> Measured:
    """A ratio of sums over cells, with its error between cells. Repeats reuse the rows, so they do not shrink it."""
    cells, totals = np.count_nonzero(bottoms, axis=1), bottoms.sum(axis=1)
    ratios = tops.sum(axis=1) / totals
    variances = np.square(tops - ratios[:, None] * bottoms).sum(axis=1) / totals**2 * cells / (cells - 1)
    return Measured(float(ratios.mean()), float(np.sqrt(variances.mean())) if cells.min() > 1 else math.nan)


async def _repeat(
    context: Context, design: Design, options: Validation, repeat: int, folds: Folds | None
) -> tuple[Folds, tuple[_Trained, ...], Array]:
    folds = folds or await make_folds(context, design, options, repeat)
    splits = folds.outer_splits()
    if not splits or any(not len(test) or folds.counts[train].sum() < 2 for train, test in splits):
        raise NotApplicable("there are too few rows, groups or dates to hold any out")
    selector = Selector.of(design, context.spec, folds) if context.spec.select else None
    models = tuple(_train(context, design, folds, split, selector) for split in splits)
    return folds, models, await scan(context.table, _held_out_sums, design, folds.cells, models)


def _train(context: Context, design: Design, folds: Folds, split: Split, selector: Selector | None) -> _Trained:
    train, test = split
    root, n, intercept = folds.root(train), int(folds.counts[train].sum()), design.formula.intercept
    mean, weight = (root[0, -1] / root[0, 0], root[0, 0] ** 2) if intercept else (0.0, n)
    if context.spec.method != "ols":
        shifted = biased.train(context.spec, folds, train).shifted
        return _Trained(test, shifted, mean, folds.squared_errors(train, shifted[None]).sum() / weight)
    if selector:
        path, position = selector.choose(folds, train)
        solution = selector.solve(root, path[position][0])
    else:
        solution = solve(root, design.shift, intercept)
    df = n - solution.rank
    margin = float(critical_t(df, context.spec.level) * np.sqrt(solution.rss / df))
    lacking = None if selector or solution.kept.all() else solution.dependencies[:, ~solution.kept]
    return _Trained(test, solution.shifted, mean, float(solution.rss / weight), solution.inverse, margin, lacking)


def _held_out_sums(block: Block, design: Design, cells: Cells, models: tuple[_Trained, ...]) -> Array:
    block = design.rows.select(block)
    matrix, own, sums = design.matrix(block), cells.of(block), np.zeros((_UNSEEN + 1, cells.count))
    root_weights = design.root_weights(block)
    for model in models:
        index = np.flatnonzero(np.isin(own, model.test))
        rows, roots = matrix[:, index], np.ones(len(index)) if root_weights is None else root_weights[index]
        errors = rows[-1] - model.shifted @ rows[:-1]
        reach = np.nan if model.inverse is None else np.square(model.inverse.T @ rows[:-1]).sum(axis=0)
        covered = np.heaviside(model.margin * np.sqrt(1 + reach) - np.abs(errors), 1.0)
        unseen = np.zeros(len(index))
        if model.dependencies is not None:
            size = np.abs(model.dependencies.T) @ (np.abs(rows[:-1]) + np.outer(np.abs(design.shift[:-1]), roots))
            unseen = (np.abs(model.dependencies.T @ rows[:-1]) > 1e-7 * size).any(axis=0)
        values = (
            np.ones(len(index)),
            roots**2,
            errors**2,
            np.abs(errors) * roots,
            (rows[-1] - model.mean * roots) ** 2,
            covered,
            unseen,
        )
        sums += [np.bincount(own[index], value, cells.count) for value in values]
    return sums


def _points(drawn: Block, design: Design, cells: Cells, models: tuple[_Trained, ...]) -> Array:
    rows, own, predicted = design.predictors(drawn).T - design.shift[:-1], cells.of(drawn), np.full(len(drawn), np.nan)
    for model in models:
        held_out = np.isin(own, model.test)
        predicted[held_out] = rows[held_out] @ model.shifted
    points = np.array([predicted + design.shift[-1] + design.offset(drawn), design.outcome.values(drawn)])
    return points[:, ~np.isnan(predicted)]
