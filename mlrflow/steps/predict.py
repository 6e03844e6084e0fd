"""The predict step: R's predict.lm with both intervals, and a flag on rows unlike those that were fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Block, Column, Kind
from mlrflow.data import Table
from mlrflow.design.predictors import Predictor, Value
from mlrflow.engine.passes import scan
from mlrflow.errors import ConfigError, DataError
from mlrflow.estimators.models import Model
from mlrflow.formula import Name
from mlrflow.inference.estimates import critical_t
from mlrflow.inference.wald import Inference
from mlrflow.steps.fit import Fit
from mlrflow.storing import HIDDEN

COLUMNS = ("estimate", "conf_low", "conf_high", "pred_low", "pred_high")
FLAGS = (
    "",
    "unusual combination",
    "outside the fitted range",
    "not estimable",
    "missing or undefined value",
    "unseen level",
)


@dataclass(frozen=True)
class Line:
    """The prediction as a straight line in one predictor, with the others at their given values."""

    predictor: str
    intercept: float
    slope: float


@dataclass(frozen=True)
class Prediction:
    at: dict[str, Value]
    estimate: float
    conf_low: float
    conf_high: float
    pred_low: float
    pred_high: float
    flag: str | None
    line: Line | None


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """One block's predictions."""

    values: Array  # COLUMNS by rows
    flags: Array  # positions in FLAGS
    rows: Array
    ids: Array | None


@dataclass(frozen=True, eq=False)
class Scores:
    source: str
    rows: int
    flagged: dict[str, int]
    blocks: list[ScoredRows] = field(metadata=HIDDEN)
    id: str | None = field(metadata=HIDDEN)
    table: Table = field(metadata=HIDDEN)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """What predicting needs of a fit, small enough to send to workers."""

    model: Model
    predictors: Mapping[str, Predictor]
    inference: Inference | None
    widest_reach: float

    @classmethod
    def of(cls, fit: Fit) -> "Forecaster":
        reach = fit.row_statistics.widest_reach if fit.row_statistics else math.inf
        return cls(fit.model, fit.predictors, fit.inference, reach)

    @property
    def width(self) -> int:
        return self.model.width

    def __call__(self, block: Block) -> tuple[Array, Array]:
        """Intervals are made on the link's scale. A row has weight 1, as in R, unless the block has the weights."""
        model, design = self.model, self.model.design
        estimate, rows = model.linear_predictor(block), design.predictors(block).T
        undefined = ~np.isfinite(estimate)
        rows[undefined] = 0.0
        mean_margin = margin = np.full(len(block), np.nan)
        outside = unseen = np.zeros(len(block), bool)
        unusual, inestimable = model.reach(rows) > self.widest_reach * (1 + 1e-9), np.isnan(model.combined(rows))
        if inference := self.inference:
            jacobian, estimated, unknown = model.uncertainty(block, rows)
            variance = inference.standard_errors(jacobian) ** 2 + estimated
            critical = critical_t(inference.df_of(jacobian), inference.level)
            weights = block.columns[design.weights].values if design.weights and design.weights in block.columns else 1
            mean_margin = critical * np.sqrt(variance)
            margin = critical * np.sqrt(variance + unknown + model.noise_variance / weights)
        for name, predictor in self.predictors.items():
            column, moments = block.columns[name], predictor.encoder.moments
            if predictor.levels:
                unseen = unseen | ((predictor.encoder.codes(block) < 0) & ~column.missing)
            else:
                outside = outside | (column.values < moments.min) | (column.values > moments.max)
        flags = np.select([unseen, undefined, inestimable, outside, unusual], np.arange(5, 0, -1, dtype=np.int8))
        estimate = np.where(unseen | undefined | inestimable, np.nan, estimate)
        margins = np.array([np.zeros(len(block)), -mean_margin, mean_margin, -margin, margin])
        return model.link.mean(estimate + margins), flags


async def predictions(fit: Fit) -> list[Prediction]:
    assert fit.context.spec.predict
    return [_predict_at(fit, given) for given in fit.context.spec.predict.at]


async def scores(fit: Fit) -> Scores:
    table = fit.context.scoring
    assert table
    return await score(fit, table, fit.context.config.data[table.name].id)


def _predict_at(fit: Fit, given: Mapping[str, str]) -> Prediction:
    given = {name.strip("`"): text for name, text in given.items()}
    columns = _columns(fit, given)
    straight = next((name for name in fit.predictors if _is_straight(fit, name)), None)
    block = Block(np.arange(3), {name: column.take(np.zeros(3, int)) for name, column in columns.items()})
    if straight:
        block.columns[straight].values[1:] = 0.0, (span := fit.predictors[straight].encoder.moments.sd)
    values, flags = Forecaster.of(fit)(block)
    line = Line(straight, values[0, 1], (values[0, 2] - values[0, 1]) / span) if straight else None
    at: dict[str, Value] = {
        name: (
            given.get(name, one.typical)
            if one.levels or (one.kind == "date" and name in given)
            else columns[name].values[0]
        )
        for name, one in fit.predictors.items()
    }
    at |= {name: text for name, text in given.items() if name in fit.design.formula.group_columns}
    return Prediction(
        at, **dict(zip(COLUMNS, values[:, 0].tolist(), strict=True)), flag=FLAGS[flags[0]] or None, line=line
    )


def _is_straight(fit: Fit, name: str) -> bool:
    """Whether the formula uses this number only as itself."""
    uses = [variable for variable, encoder in fit.design.encoders.items() if name in encoder.reads]
    return fit.predictors[name].kind == "number" and uses == [Name(name)] and fit.model.link.is_linear


def _columns(fit: Fit, given: Mapping[str, str]) -> dict[str, Column]:
    columns = {name: predictor.column([predictor.typical]) for name, predictor in fit.predictors.items()}
    for name, text in given.items():
        if name in fit.design.formula.group_columns:
            columns[name] = _group_column(name, text, fit.context.table.columns[name].kind)
            continue
        if name not in columns and name != fit.design.weights:
            continue  # selection left it out
        try:
            columns[name] = (
                fit.predictors[name].column([text]) if name in columns else Column("number", np.array([float(text)]))
            )
        except ValueError:
            kind = fit.predictors[name].kind if name in columns else "number"
            raise ConfigError(f"'predict.at' gives {name} the value '{text}', which is not a {kind}.") from None
    return columns


def _group_column(name: str, text: str, kind: Kind) -> Column:
    if kind == "category":
        return Column(kind, np.zeros(1, np.int32), (text,))
    try:
        if kind == "date":
            return Column(kind, np.array([np.datetime64(text, "s").astype(int) / 86400]))
        return Column(kind, np.array([float({"true": 1, "false": 0}.get(text.lower(), text))]))
    except ValueError:
        raise ConfigError(f"'predict.at' gives {name} the value '{text}', which is not a {kind}.") from None


async def score(fit: Fit, table: Table, id_column: str | None) -> Scores:
    for name, predictor in fit.predictors.items():
        info = table.columns[name]
        if (
            (info.kind == "category") != (predictor.kind == "category")
            and not predictor.levels
            and info.missing < table.rows
        ):
            raise DataError(f"{name} was fitted as a {predictor.kind}, but is a {info.kind} in '{table.name}'.")
    blocks, counts = await scan(table, _scores, Forecaster.of(fit), id_column)
    flagged = {FLAGS[code]: int(count) for code, count in enumerate(counts) if code and count}
    return Scores(table.name, int(counts.sum()), flagged, blocks, id_column, table)


def _scores(block: Block, forecaster: Forecaster, id_column: str | None) -> tuple[list[ScoredRows], Array]:
    values, flags = forecaster(block)
    ids = block.columns[id_column].values.copy() if id_column else None
    return [ScoredRows(values, flags, block.rows, ids)], np.bincount(flags, minlength=len(FLAGS))
