"""Exact quantiles of the rows of a model, by passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlrflow.columns import Array, Block, Moments, evaluate
from mlrflow.columns.quantiles import Sighting, Stretch, search
from mlrflow.data import Table
from mlrflow.engine.passes import scan
from mlrflow.engine.rows import Rows
from mlrflow.formula import Expression


async def quantiles(
    table: Table,
    rows: Rows,
    expression: Expression,
    shares: Sequence[float],
    within: tuple[float, float] | None = None,
    moments: Moments | None = None,
) -> Array:
    """R's quantile(type = 7) of the expression over the rows, or over those whose value lies `within` two bounds.

    The `moments` of those values save a pass. Without any value, every quantile is NaN.
    """
    values = _Values(rows, expression, *(within or (-math.inf, math.inf)))
    moments = moments or await scan(table, _moments, values)
    searching = search(moments, shares)
    try:
        stretches = next(searching)
        while True:
            stretches = searching.send(await scan(table, _sighted, values, stretches))
    except StopIteration as done:
        return done.value


@dataclass(frozen=True)
class _Values:
    rows: Rows
    expression: Expression
    low: float
    high: float

    def of(self, block: Block) -> Array:
        values = evaluate(self.expression, self.rows.select(block)).values
        return values[(values >= self.low) & (values <= self.high)]


def _moments(block: Block, values: _Values) -> Moments:
    return Moments.of(values.of(block))


def _sighted(block: Block, values: _Values, stretches: tuple[Stretch, ...]) -> tuple[Sighting, ...]:
    found = values.of(block)
    return tuple(stretch.sight(found) for stretch in stretches)
