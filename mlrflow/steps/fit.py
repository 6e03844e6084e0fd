"""The fit step: coefficients and fit indices as R's lm, summary.lm, logLik and AIC give them."""

import math
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.standard_errors import Errors
from mlrflow.design import Design
from mlrflow.engine.cells import sample
from mlrflow.engine.covariance import covariance
from mlrflow.engine.least_squares import LeastSquares
from mlrflow.engine.passes import gather
from mlrflow.errors import listing
from mlrflow.steps.base import HIDDEN, Context
from mlrflow.steps.inference import Estimate, FTest, Inference, as_estimates
from mlrflow.steps.ledger import Ledger, ledger
from mlrflow.steps.predictors import Predictor, learn_predictors
from mlrflow.steps.row_statistics import Quantiles, RowStatistics, row_statistics

SAMPLE_ROWS = 5_000
_FEW_CLUSTERS = 30
_ALMOST_EXACT = 0.9995  # R²


@dataclass(frozen=True)
class Performance:
    r2: float
    rmse: float
    r2_adjusted: float = math.nan
    multiple_r: float = math.nan
    sigma: float = math.nan
    loo_rmse: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    aicc: float = math.nan
    bic: float = math.nan
    r2_kind: str = "centred"


@dataclass(frozen=True)
class SumsOfSquares:
    explained: float
    residual: float
    total: float


@dataclass(frozen=True)
class Note:
    text: str
    caution: bool = False


@dataclass(frozen=True, eq=False)
class Fit:
    """What every method gives. The optional parts belong to least squares alone."""

    formula: str
    method: str
    n: int
    rows: Ledger
    coefficients: dict[str, Estimate]
    performance: Performance
    design: Design = field(metadata=HIDDEN)
    shifted: Array = field(metadata=HIDDEN)  # the coefficients of the shifted columns
    predictors: dict[str, Predictor] = field(metadata=HIDDEN)
    sample: Block = field(metadata=HIDDEN)
    notes: list[Note] = field(default_factory=list)
    se: Errors | None = None
    level: float | None = None
    df_residual: int | None = None
    df_test: int | None = None
    f_test: FTest | None = None
    sums_of_squares: SumsOfSquares | None = None
    residuals: Quantiles | None = None
    inference: Inference | None = field(default=None, metadata=HIDDEN)
    row_statistics: RowStatistics | None = field(default=None, metadata=HIDDEN)


async def infer(context: Context, solved: LeastSquares, errors: Errors | None = None) -> Inference:
    spread = await covariance(context.table, solved, errors or context.spec.se, context.spec.order)
    return Inference(solved, spread, context.spec.level)


async def describe_rows(context: Context, design: Design) -> tuple[Ledger, dict[str, Predictor], Block]:
    async def account() -> tuple[Ledger, dict[str, Predictor]]:
        predictors = await learn_predictors(context.table, design)
        return await ledger(context.table, design, predictors), predictors

    (rows, predictors), drawn = await gather(account(), plot_sample(context, design))
    return rows, predictors, drawn


async def plot_sample(context: Context, design: Design) -> Block:
    return await sample(context.table, design.rows, design.n, SAMPLE_ROWS, context.seed("sample"))


async def fit(context: Context, solved: LeastSquares) -> Fit:
    design, solution = solved.design, solved.solution
    inference, statistics, (rows, predictors, drawn) = await gather(
        infer(context, solved), row_statistics(context.table, solved), describe_rows(context, design)
    )
    slopes = np.eye(design.width)[:, solution.kept][:, design.formula.intercept :]
    return Fit(
        str(design.formula),
        "ols",
        design.n,
        rows,
        dict(zip(design.names, as_estimates(inference.coefficients()), strict=True)),
        _performance(solved, statistics),
        design,
        solution.shifted,
        predictors,
        drawn,
        notes=[*aliasing_notes(design, solution.kept, solution.dependencies), *_notes(context, inference, statistics)],
        se=context.spec.se,
        level=context.spec.level,
        df_residual=int(solved.df),
        df_test=int(inference.covariance.df),
        f_test=inference.wald(slopes) if slopes.size else None,
        sums_of_squares=SumsOfSquares(float(solved.total - solution.rss), float(solution.rss), float(solved.total)),
        residuals=statistics.quantiles,
        inference=inference,
        row_statistics=statistics,
    )


def _performance(solved: LeastSquares, statistics: RowStatistics) -> Performance:
    """R counts the error variance as a parameter."""
    n, rss, r2, intercept = int(solved.n), float(solved.solution.rss), float(solved.r2), solved.design.formula.intercept
    df, parameters = int(solved.df), int(solved.solution.rank) + 1
    likelihood = (statistics.log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2 if rss and df else math.nan
    aic = 2 * parameters - 2 * likelihood
    return Performance(
        r2=r2,
        rmse=statistics.rmse,
        r2_adjusted=1 - (1 - r2) * (n - intercept) / df if df else math.nan,
        multiple_r=math.sqrt(max(r2, 0.0)),
        sigma=math.sqrt(rss / df) if df else math.nan,
        loo_rmse=statistics.loo_rmse,
        log_likelihood=likelihood,
        aic=aic,
        aicc=aic + 2 * parameters * (parameters + 1) / (df - 2) if df > 2 else math.nan,
        bic=parameters * math.log(n) - 2 * likelihood,
        r2_kind="centred" if intercept else "uncentred",
    )


def aliasing_notes(design: Design, kept: Array, dependencies: Array) -> list[Note]:
    notes, empty = [], []
    for column in np.flatnonzero(~kept):
        causes = [design.names[other] for other in np.flatnonzero(dependencies[:, column]) if other != column]
        if not causes and not design.shift[column]:
            empty.append(design.names[column])
        elif causes in ([], [design.names[0]]) and design.formula.intercept:
            notes.append(f"{design.names[column]} does not vary, so it has no coefficient.")
        else:
            notes.append(
                f"{design.names[column]} is an exact combination of {listing(causes)}, so it has no coefficient of its"
                " own and theirs include its part. Drop one of them."
            )
    if empty:
        notes.insert(0, f"No row has {listing(empty, 20)}, so there is no coefficient or prediction for it.")
    if len(notes) > 10:
        notes[10:] = [f"{len(notes) - 10:,} more columns are exact combinations of others."]
    return [Note(text, caution=True) for text in notes]


def _notes(context: Context, inference: Inference, statistics: RowStatistics) -> list[Note]:
    solved, errors, notes = inference.fit, context.spec.se, []
    if np.isnan(solved.variance):
        cause = "there are as many coefficients as rows" if not solved.df else "every residual is zero"
        text = f"The fit is perfect: {cause}. Standard errors, tests, the likelihood, AIC and BIC are undefined."
        return [Note(text, caution=True)]
    if solved.r2 > _ALMOST_EXACT and solved.df > 5 and solved.design.formula.intercept:
        text = "The fit is almost exact. If a predictor restates the outcome, drop it: the other slopes are then noise."
        notes.append(Note(text, caution=True))
    if solved.df <= 2:
        notes.append(Note("AICc is undefined: it needs at least three more rows than coefficients."))
    if statistics.fitted_exactly:
        named = listing(context.name_rows(statistics.fitted_exactly)) or "a row"
        text = (
            f"The model passes through {named} whatever the outcome (leverage 1), so leave-one-out error is undefined."
        )
        if undefined := errors.kind in ("hc2", "hc3"):
            text += f" So are {errors.kind.upper()} standard errors: use 'se: hc1', or merge a level that has one row."
        notes.append(Note(text, caution=undefined))
    if any(one.levels and one.reads == (errors.cluster,) for one in solved.design.encoders.values()):
        text = f"The coefficients of {errors.cluster} are controls: errors clustered by it are not valid for them."
        notes.append(Note(text))
    if errors.cluster is not None and (clusters := int(inference.covariance.df) + 1) < _FEW_CLUSTERS:
        effect = "are undefined" if clusters == 1 else f"tend to be too small with fewer than {_FEW_CLUSTERS}"
        text = (
            f"{errors.cluster} has only {clusters} cluster{'s' * (clusters > 1)}. Clustered standard errors {effect}."
        )
        notes.append(Note(text, caution=True))
    return notes
