"""Which rows a model lost, and whether they look like those that it kept."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mlrflow.columns import Moments
from mlrflow.data import Table
from mlrflow.design import Design
from mlrflow.design.build import count_rows
from mlrflow.design.predictors import Predictor
from mlrflow.formula import Name

_MANY = 0.1  # of the rows
_APART = 0.25  # standard deviations
_CLEAR = 3.0  # standard errors


@dataclass(frozen=True)
class Difference:
    kept_mean: float
    dropped_mean: float


@dataclass(frozen=True)
class RowCounts:
    read: int
    used: int
    dropped: dict[str, int]  # by reason
    incomplete: int  # of the dropped rows, those that lack a value, and not just because a lag has no row to reach
    many_incomplete: bool
    differences: dict[str, Difference]  # columns in which the dropped rows clearly differ

    @property
    def eligible(self) -> int:
        """The rows read, less those that belong to other periods or groups."""
        return self.read - self.dropped.get("period", 0) - self.dropped.get("other groups", 0)


async def row_counts(table: Table, design: Design, predictors: Mapping[str, Predictor]) -> RowCounts:
    _, dropped = await count_rows(table, design.rows)
    lacking = {why.removeprefix("missing "): count for why, count in dropped.items() if why.startswith("missing")}
    at_edges = sum(min(count, table.preparation.edge_rows(name)) for name, count in lacking.items())
    incomplete = sum(lacking.values()) - at_edges
    elsewhere = table.rows - design.n - sum(dropped.values())
    kept = {name: predictor.encoder.moments for name, predictor in predictors.items()}
    if isinstance(outcome := design.formula.outcome, Name):
        kept = {outcome.name: design.outcome.moments} | kept
    compared = {
        name: _difference(table.columns[name].moments, kept[name])
        for name in kept
        if incomplete > 4 * at_edges and not elsewhere
    }
    reasons = {**table.dropped, "other groups": elsewhere, **dropped}
    return RowCounts(
        table.rows_read,
        design.n,
        {reason: count for reason, count in reasons.items() if count},
        incomplete,
        incomplete > _MANY * (incomplete + design.n),
        {name: difference for name, difference in compared.items() if difference},
    )


def _difference(everything: Moments, kept: Moments) -> Difference | None:
    count = everything.n - kept.n
    if not kept.n or count < 5:
        return None
    gap = (everything.mean - kept.mean) * everything.n / count
    clear = abs(gap) > everything.sd * max(_APART, _CLEAR * math.sqrt(1 / count + 1 / kept.n))
    return Difference(kept.mean, kept.mean + gap) if clear else None
