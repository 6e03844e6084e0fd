"""The sensitivity step: refit in other defensible ways, and say whether each conclusion survives."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mlrflow.config import steps as options
from mlrflow.config.standard_errors import Errors
from mlrflow.design import Design
from mlrflow.engine.learning import learn_design, rows_for
from mlrflow.engine.least_squares import LeastSquares, least_squares, without
from mlrflow.engine.passes import Task, gather_named
from mlrflow.errors import ModelError
from mlrflow.formula import Call, Name, amend
from mlrflow.steps.averages import Averages
from mlrflow.steps.base import HIDDEN, INLINE, Context, NotApplicable
from mlrflow.steps.diagnostics.residual_tests import ResidualTests, residual_tests
from mlrflow.steps.findings import Quantity, quantities
from mlrflow.steps.fit import Fit, infer
from mlrflow.steps.inference import Estimate, Inference
from mlrflow.steps.measurement_error import corrected
from mlrflow.steps.predictors import learn_predictors

Verdict = Literal["holds", "fragile", "no_clear_association", "depends", "not_assessed"]
ROBUST, TRIMMED, LOGGED, CORRECTED = "robust errors", "without influential rows", "logged outcome", "measurement error"


@dataclass(frozen=True)
class Variant:
    description: str
    n: int
    design: Design = field(metadata=HIDDEN)
    same_scale: bool  # if not, only the interval's side is compared
    estimates: dict[str, Estimate] = field(metadata=HIDDEN)
    omitted_rows: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    value: Estimate = field(metadata=INLINE)
    quantity: Quantity = field(metadata=HIDDEN)
    verdict: Verdict = "not_assessed"
    breaks: dict[str, str] = field(default_factory=dict)  # by variant: "unclear", "reversed", "moved" or "clear"
    variants: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class Sensitivity:
    variants: dict[str, Variant]
    left_out: dict[str, str]  # variants that could not be fitted, and why


async def findings(context: Context, fit: Fit, inference: Inference) -> dict[str, Finding]:
    """Fixed effects of the clusters have no valid errors, so they are controls."""
    focal = [
        one
        for name, one in fit.predictors.items()
        if context.is_focal(name) and not (one.levels and name == context.spec.se.cluster)
    ]
    found = await quantities(Averages(context.table, inference.fit), focal)
    values = _estimates(inference, found)
    return {key: Finding(quantity.kind, values[key], quantity) for key, quantity in found.items()}


def _estimates(inference: Inference, found: dict[str, Quantity]) -> dict[str, Estimate]:
    rows = np.array([quantity.contrast for quantity in found.values()]).reshape(-1, inference.fit.design.width + 1)
    return dict(zip(found, inference.estimates(rows[:, :-1], rows[:, -1]), strict=True))


async def sensitivity(
    context: Context,
    fit: Fit,
    inference: Inference,
    found: dict[str, Finding],
    tests: ResidualTests | None,
    chosen: options.Sensitivity,
) -> Sensitivity:
    """`tests` are the diagnostics' own, if they ran."""
    if not found:
        raise NotApplicable("there is no slope or difference to check")
    if np.isnan(inference.covariance.matrix).any():
        raise NotApplicable("the standard errors are undefined")
    own = {key: finding.quantity for key, finding in found.items()}
    tasks: dict[str, Task[Variant | None]] = {
        ROBUST: _robust(context, fit, inference.fit, own),
        TRIMMED: _trimmed(context, fit, inference.fit, own),
        LOGGED: _logged(context, inference.fit, own, tests),
        CORRECTED: _corrected(context, fit, inference, own),
    }
    tasks |= {name: _declared(context, fit, variant) for name, variant in chosen.variants.items()}
    left_out: dict[str, str] = {}

    async def attempt(name: str) -> Variant | None:
        try:
            return await tasks[name]
        except NotApplicable as reason:
            left_out[name] = str(reason)
            return None

    variants = await gather_named({name: attempt(name) for name in tasks})
    return Sensitivity({name: variant for name, variant in variants.items() if variant}, dict(sorted(left_out.items())))


def judged(key: str, finding: Finding, variants: dict[str, Variant]) -> Finding:
    """A variant that cannot estimate the quantity says nothing about it."""
    base = finding.value
    others = {name: one.estimates[key] for name, one in variants.items() if key in one.estimates}
    others = {name: other for name, other in others.items() if not math.isnan(other.conf_low)}
    if math.isnan(base.conf_low) or not others:
        return finding
    breaks = {}
    for name, other in others.items():
        if other.side != base.side:
            breaks[name] = "clear" if not base.side else "reversed" if other.side else "unclear"
        elif base.side and variants[name].same_scale and abs(other.estimate / base.estimate - 1) > 0.5:
            breaks[name] = "moved"
    verdict: Verdict = (
        ("fragile" if breaks else "holds") if base.side else "depends" if breaks else "no_clear_association"
    )
    return replace(finding, verdict=verdict, breaks=breaks, variants=others)


async def _robust(context: Context, fit: Fit, solved: LeastSquares, own: dict[str, Quantity]) -> Variant | None:
    """Once an order is declared, robust includes robust to serial correlation."""
    spec = context.spec
    if spec.order and spec.se.kind not in ("cluster", "newey_west"):
        errors = Errors(newey_west=usual_lags(fit.n))
        description = f"Newey-West standard errors, up to lag {errors.newey_west}"
    elif spec.se.kind == "classical":
        errors = robust_errors(fit)
        description = f"{errors.kind.upper()} standard errors"
    else:
        return None
    return Variant(description, fit.n, fit.design, True, _estimates(await infer(context, solved, errors), own))


def robust_errors(fit: Fit) -> Errors:
    """HC3, unless a row of leverage 1 leaves it undefined."""
    return Errors(type="hc1" if math.isnan(fit.performance.loo_rmse) else "hc3")


def usual_lags(n: int) -> int:
    """Newey and West's (1994) rule of thumb."""
    return max(int(4 * (n / 100) ** (2 / 9)), 1)


async def _trimmed(context: Context, fit: Fit, solved: LeastSquares, own: dict[str, Quantity]) -> Variant:
    assert fit.row_statistics and fit.df_residual is not None
    rows = fit.row_statistics.influential
    if fit.df_residual <= len(rows):
        raise NotApplicable("too few rows would be left")
    inference = await infer(context, await without(context.table, solved, rows))
    which = "the row" if len(rows) == 1 else f"the {len(rows):,} rows"
    description = f"without {which} with the largest Cook's distance"
    return Variant(
        description,
        fit.n - len(rows),
        fit.design,
        True,
        _estimates(inference, own),
        context.name_rows(rows[:10]) or None,
    )


async def _logged(
    context: Context, solved: LeastSquares, own: dict[str, Quantity], tests: ResidualTests | None
) -> Variant | None:
    design = solved.design
    if not isinstance(design.formula.outcome, Name) or design.outcome.moments.min <= 0 or design.offsets:
        return None
    tests = tests or await residual_tests(context.table, solved)
    if not (tests.variance_score.p_value < 0.05 and tests.spread_ratio > 1.1):
        return None
    formula = replace(design.formula, outcome=Call("log", (design.formula.outcome,)))
    logged = await learn_design(context.table, formula, design.rows, design.weights, design.encoders)
    inference = await infer(context, await least_squares(context.table, logged))
    return Variant(f"{formula.outcome} as the outcome", design.n, logged, False, _estimates(inference, own))


async def _corrected(context: Context, fit: Fit, inference: Inference, own: dict[str, Quantity]) -> Variant | None:
    variables = context.config.variables
    reliabilities = {name: r for name in fit.predictors if name in variables and (r := variables[name].reliability)}
    if not reliabilities:
        return None
    described = ", ".join(f"{name} {reliability:g}" for name, reliability in reliabilities.items())
    estimates = _estimates(await corrected(context, inference, reliabilities), own)
    return Variant(f"corrected for attenuation, with reliability {described}", fit.n, fit.design, False, estimates)


async def _declared(context: Context, fit: Fit, variant: options.Variant) -> Variant:
    table, errors = context.table, variant.se or context.spec.se
    formula = context.formula(amend(variant.formula or fit.formula, variant.add, variant.drop))
    weights = variant.weights or fit.design.weights
    rows = fit.design.rows & rows_for(table, formula, weights, filter(None, [weights, errors.cluster]))
    try:
        design: Design = await learn_design(table, formula, rows, weights, fit.design.encoders)
        solved = await least_squares(table, design)
    except ModelError as error:
        raise NotApplicable(str(error).rstrip(".")) from None
    predictors = await learn_predictors(table, design)
    found = await quantities(
        Averages(table, solved), [one for name, one in predictors.items() if name in fit.predictors]
    )
    references = {name: one.levels[:1] for name, one in fit.predictors.items()}
    found = {
        key: q for key, q in found.items() if all(predictors[c].levels[:1] == references.get(c) for c in q.columns)
    }
    changes = [
        str(formula),
        *([f"weights {weights}"] if variant.weights else []),
        *([f"{errors.kind} errors"] if variant.se else []),
    ]
    estimates = _estimates(await infer(context, solved, errors), found)
    return Variant("; ".join(changes), design.n, design, formula.outcome == fit.design.formula.outcome, estimates)
