"""One variable of a formula as numeric columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlrflow.columns import Array, Block, Column, Kind, Moments, evaluate
from mlrflow.formula import Expression, columns_of

LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Polynomial:
    """R's poly(): powers of the standardized value, recombined to be orthonormal on the fitted rows."""

    degree: int
    center: float = 0.0
    scale: float = 1.0
    recombination: Array | None = None  # None for raw powers

    def powers(self, values: Array) -> Array:
        return np.polynomial.polynomial.polyvander((values - self.center) / self.scale, self.degree).T

    def columns(self, values: Array) -> Array:
        powers = self.powers(values)
        return (powers if self.recombination is None else self.recombination @ powers)[1:]


@dataclass(frozen=True, eq=False)
class Encoder:
    written: Expression
    expression: Expression  # with mean(x) and its like replaced by what was learned
    kind: Kind
    moments: Moments = field(default_factory=Moments)
    counts: Mapping[str, int] = field(default_factory=dict)  # a factor's rows by level, the reference first
    polynomial: Polynomial | None = None

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return columns_of(self.written)

    def names(self, every_level: bool) -> list[str]:
        if self.polynomial and self.polynomial.degree > 1:
            return [f"{self.written}[{power + 1}]" for power in range(self.polynomial.degree)]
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
            return self.polynomial.columns(self.values(block)) if self.polynomial else self.values(block)[None]
        codes = self.codes(block)
        indicators = codes == np.arange(not every_level, len(self.levels), dtype=codes.dtype)[:, None]
        return np.where(codes < 0, np.nan, indicators) if (codes < 0).any() else indicators


def as_factor(column: Column) -> Column:
    if column.kind == "logical":
        return Column("category", np.nan_to_num(column.values, nan=-1).astype(np.int32), LOGICAL_LEVELS)
    return column.as_category()
