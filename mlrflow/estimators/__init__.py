"""Ways to fit a design. Steps see only `protocol` and `models`."""

from dataclasses import dataclass
from typing import Any

from mlrflow.design import Design, Rows
from mlrflow.estimators.context import Context
from mlrflow.estimators.least_squares import LeastSquares
from mlrflow.estimators.models import Model
from mlrflow.estimators.penalized import Penalized
from mlrflow.estimators.protocol import Estimator
from mlrflow.estimators.summary import Selection


def estimator_for(context: Context) -> Estimator[Any]:
    return LeastSquares(context) if context.spec.method == "ols" else Penalized(context)


@dataclass(frozen=True, eq=False)
class Estimation:
    """A model, and how it came about."""

    estimator: Estimator[Any]
    model: Model
    candidates: Design  # before any selection
    selection: Selection | None = None

    @property
    def context(self) -> Context:
        return self.estimator.context


async def estimate(context: Context, rows: Rows, shared: Design | None = None) -> Estimation:
    """On those of `rows` that the model can use. `shared` lends what it learned, such as its centring."""
    estimator = estimator_for(context)
    candidates = await estimator.build_design(rows, shared)
    design, selection = await estimator.select(candidates) if context.spec.select else (candidates, None)
    return Estimation(estimator, await estimator.fit(design), candidates, selection)
