"""A predictor that enters as a curve: the values at which to speak of it, and tests of its shape.

Nothing here depends on the basis, so a spline and a polynomial are treated alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array, Block, evaluate
from mlrflow.design import Encoder, TermColumns
from mlrflow.design.average_design import AverageDesign
from mlrflow.design.predictors import Predictor
from mlrflow.formula import Expression, Name

_GRID = 60
_LEEWAY = 0.15  # of the gap to the next stop, by which a quartile may move to become round


@dataclass(frozen=True, eq=False)
class Curve:
    along: Expression  # against which it would be straight, such as log(x) in poly(log(x), 3)
    stops: list[float]  # round values near the quartiles
    rows: Array  # the average design at each stop
    anything: Array  # contrasts that are all zero if the curve is flat
    bend: Array  # and if it is straight


async def curve_of(
    averages: AverageDesign, predictor: Predictor, encoders: list[Encoder], jumps: list[TermColumns], sample: Block
) -> Curve | None:
    """`jumps` are terms such as factor(month(day)), which are held still."""
    values = sample.columns[predictor.name].values
    distinct = np.unique(values := values[np.isfinite(values)])
    if len(distinct) < 3:
        return None
    grid, stops = np.unique(np.quantile(distinct, np.linspace(0, 1, _GRID), method="nearest")), _stops(values, distinct)
    rows = await averages.at({predictor: [*stops, *grid.tolist()]})
    for term in jumps:
        rows[:, term.span] = 0.0
    arguments = [one.argument for one in encoders]
    along = Name(predictor.name) if Name(predictor.name) in arguments else arguments[0]
    straight = next(one.expression for one in encoders if one.argument == along)
    line = evaluate(straight, Block(np.arange(len(grid)), {predictor.name: predictor.column(grid.tolist())})).values
    on_grid, line = rows[len(stops) :, :-1], line - line.mean()
    centred = np.where(np.ptp(on_grid, axis=0) > 0, on_grid - on_grid.mean(axis=0), 0.0)
    sizes = np.linalg.norm(centred, axis=0)
    bent = centred - np.outer(line, line @ centred / (line @ line))
    return Curve(along, stops, rows[: len(stops)], _row_space(centred, sizes), _row_space(bent, sizes))


def _row_space(rows: Array, sizes: Array) -> Array:
    """Independent combinations of the rows, judged with each column at its own scale."""
    used = np.flatnonzero(sizes)
    _, lengths, axes = np.linalg.svd(rows[:, used] / sizes[used], full_matrices=False)
    space = np.zeros((np.count_nonzero(lengths > 1e-9), rows.shape[1]))
    space[:, used] = axes[: len(space)] * sizes[used]
    return space


def _stops(values: Array, distinct: Array) -> list[float]:
    """Where ties make the quartiles meet, those of the distinct values stand in."""
    stops = np.quantile(values, [0.25, 0.5, 0.75], method="nearest")
    if not np.diff(stops).all():
        last = len(distinct) - 1
        inset = min(round(0.2 * last), (last - 2) // 2)  # which leaves a value between the outer two
        stops = distinct[[inset, last // 2, last - inset]]
    gaps = np.diff(stops)
    return list(map(_roundest, stops.tolist(), (_LEEWAY * np.array([gaps[0], gaps.min(), gaps[1]])).tolist()))


def _roundest(value: float, leeway: float) -> float:
    power = math.floor(math.log10(leeway))
    steps = [(factor, power + shift) for shift in (2, 1, 0) for factor in (5, 1)]
    rounded = (round(round(value / (factor * 10.0**at)) * factor * 10.0**at, 1 - at) for factor, at in steps)
    return next(one for one in rounded if abs(one - value) <= leeway)
