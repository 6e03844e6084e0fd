"""Functions of a model's coefficients."""

from dataclasses import dataclass

from mlrflow.columns import Array
from mlrflow.estimators.models import Model
from mlrflow.inference.estimates import Estimate
from mlrflow.inference.wald import Inference


@dataclass(frozen=True, eq=False)
class Estimand:
    values: Array
    jacobian: Array  # values by coefficients

    @classmethod
    def linear(cls, model: Model, rows: Array) -> "Estimand":
        """`rows` multiply the coefficients, and have a known offset as an extra last column."""
        return cls(model.combined(rows[:, :-1]) + rows[:, -1], rows[:, :-1])

    def estimates(self, inference: Inference) -> list[Estimate]:
        return inference.estimates(self.values, self.jacobian)
