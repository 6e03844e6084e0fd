"""Predictions and slopes averaged over the fitted rows, with some predictors set to given values."""

from dataclasses import dataclass
from functools import cached_property

from mlrflow.columns import Array
from mlrflow.data import Table
from mlrflow.design.average_design import AverageDesign, Settings
from mlrflow.design.predictors import Predictor
from mlrflow.estimators.models import Model
from mlrflow.formula import Expression
from mlrflow.inference.estimates import Estimate
from mlrflow.inference.wald import Inference


@dataclass(frozen=True, eq=False)
class Estimand:
    """Some functions of a model's coefficients."""

    values: Array
    jacobian: Array  # values by coefficients

    @classmethod
    def linear(cls, model: Model, rows: Array) -> "Estimand":
        """`rows` multiply the coefficients, and have a known offset as an extra last column."""
        return cls(model.combined(rows[:, :-1]) + rows[:, -1], rows[:, :-1])

    def differences(self, later: Array, earlier: Array) -> "Estimand":
        return Estimand(self.values[later] - self.values[earlier], self.jacobian[later] - self.jacobian[earlier])

    def estimates(self, inference: Inference) -> list[Estimate]:
        return inference.estimates(self.values, self.jacobian)


@dataclass(frozen=True, eq=False)
class LinearAverages:
    """Of the linear predictor. Each method gives one value for each setting."""

    table: Table
    model: Model

    @cached_property
    def design(self) -> AverageDesign:
        return AverageDesign(self.table, self.model.design, self.model.column_means)

    async def at(self, settings: Settings) -> Estimand:
        return Estimand.linear(self.model, await self.design.at(settings))

    async def differences(self, settings: Settings, later: Array, earlier: Array) -> Estimand:
        """Between settings. One can be estimable where neither of its ends is."""
        rows = await self.design.at(settings)
        return Estimand.linear(self.model, rows[later] - rows[earlier])

    async def slope(self, predictor: Predictor, settings: Settings) -> Estimand:
        return Estimand.linear(self.model, await self.design.slope(predictor, settings))

    async def rate(self, predictor: Predictor, settings: Settings) -> tuple[Expression, Estimand]:
        """The slope along the one variable through which the predictor enters, such as log(x); else along itself."""
        along, rows = await self.design.rate(predictor, settings)
        return along, Estimand.linear(self.model, rows)


Averages = LinearAverages


def averages_of(table: Table, model: Model) -> Averages:
    """In the units of the formula's left side."""
    return LinearAverages(table, model)
