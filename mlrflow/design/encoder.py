"""One variable of a formula as numeric columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlrflow.columns import Array, Block, Column, Kind, Moments, evaluate
from mlrflow.design.basis import Basis
from mlrflow.formula import Call, Expression, columns_of
from mlrflow.formula.functions import bind

LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Encoder:
    written: Expression
    expression: Expression  # with mean(x) and its like replaced by what was learned
    kind: Kind
    moments: Moments = field(default_factory=Moments)
    counts: Mapping[str, int] = field(default_factory=dict)  # a factor's rows by level, the reference first
    basis: Basis | None = None

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return columns_of(self.written)

    @property
    def argument(self) -> Expression:
        """The number that a basis spreads over its columns; for any other variable, itself."""
        return bind(self.written)["x"] if self.basis and isinstance(self.written, Call) else self.written

    def names(self, every_level: bool) -> list[str]:
        if self.basis and len(self.basis.labels) > 1:
            return [f"{self.written}[{column + 1}]" for column in range(len(self.basis.labels))]
        if self.levels:
            return [f"{self.written}[{level}]" for level in self.levels[not every_level :]]
        return [str(self.written)]

    def codes(self, block: Block) -> Array:
        """Each row's position in `levels`; -1 for a level that was not fitted."""
        return as_factor(evaluate(self.expression, block)).coded_as(self.levels).values

    def values(self, block: Block) -> Array:
        return evaluate(self.expression, block).values

    def columns(self, block: Block, every_level: bool) -> Array:
        """Columns by rows. A level that was not fitted gives NaN, never the reference level's zeros."""
        if not self.levels:
            return self.basis.columns(self.values(block)) if self.basis else self.values(block)[None]
        codes = self.codes(block)
        indicators = codes == np.arange(not every_level, len(self.levels), dtype=codes.dtype)[:, None]
        return np.where(codes < 0, np.nan, indicators) if (codes < 0).any() else indicators


def as_factor(column: Column) -> Column:
    if column.kind == "logical":
        return Column("category", np.nan_to_num(column.values, nan=-1).astype(np.int32), LOGICAL_LEVELS)
    return column.as_category()
