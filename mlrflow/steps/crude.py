"""Each predictor fitted alone, by the model's own estimator and on its rows."""

import numpy as np

from mlrflow.engine.passes import gather
from mlrflow.estimators.context import Context
from mlrflow.estimators.protocol import NoConvergence
from mlrflow.inference.estimates import Estimate
from mlrflow.steps.fit import Fit

_MOST_PREDICTORS = 40  # each costs a fit


def crude_predictors(context: Context) -> list[str]:
    """The predictors whose crude estimates the report shows."""
    table, focal = context.config.report.table, context.spec.focal or []
    listed = table.show or context.formula().predictors if table.crude else []
    return list(dict.fromkeys(name.strip("`") for name in (*focal[: len(focal) == 1], *listed)))[:_MOST_PREDICTORS]


async def crude(fit: Fit) -> dict[str, Estimate] | None:
    """By coefficient. A predictor keeps the terms that read nothing else, so a curve stays a curve."""
    design, estimator = fit.design, fit.estimator

    async def alone(name: str) -> dict[str, Estimate]:
        if not (own := [at for at, term in enumerate(design.terms) if term.reads == {name}]):
            return {}
        try:
            model, inference = await estimator.unadjusted(design.keeping(own))
        except NoConvergence:
            return {}
        assert inference
        values = np.where(model.kept, model.coefficients, np.nan)
        found = dict(zip(model.design.names, inference.estimates(values, np.eye(len(values))), strict=True))
        return {key: found[key] for term in model.design.terms for key in term.names}

    each = await gather(*map(alone, crude_predictors(fit.context)))
    return {key: one for found in each for key, one in found.items()} or None
