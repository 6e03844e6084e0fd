"""The sensitivity step: refit in other defensible ways, and say whether each conclusion survives."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mlrflow.config import standard_errors
from mlrflow.config import steps as options
from mlrflow.config.standard_errors import StandardErrors
from mlrflow.design import Design as Design
from mlrflow.design.predictors import learn_predictors
from mlrflow.engine.passes import Task, gather_named
from mlrflow.errors import ModelError
from mlrflow.estimands.increments import plain_difference
from mlrflow.estimands.quantities import Quantity, estimates_of, quantities
from mlrflow.estimators import Estimation, estimate
from mlrflow.estimators.context import NotApplicable
from mlrflow.estimators.models import LinearizedModel, Model
from mlrflow.estimators.protocol import Estimator, NoConvergence
from mlrflow.formula import Call, Name, amend
from mlrflow.inference.estimates import Estimate
from mlrflow.inference.sandwich import usual_lags
from mlrflow.steps.diagnostics import Diagnostics
from mlrflow.steps.diagnostics.residual_tests import residual_tests
from mlrflow.steps.fit import Fit
from mlrflow.storing import HIDDEN, INLINE

Verdict = Literal["holds", "fragile", "no_clear_association", "depends", "not_assessed"]
ROBUST, TRIMMED, LOGGED, CORRECTED = "robust errors", "without influential rows", "logged outcome", "measurement error"


@dataclass(frozen=True)
class Variant:
    description: str
    n: int
    model: Model = field(metadata=HIDDEN)
    same_scale: bool  # if not, only the interval's side is compared
    estimates: dict[str, Estimate] = field(metadata=HIDDEN)
    omitted_rows: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    value: Estimate = field(metadata=INLINE)
    quantity: Quantity = field(metadata=HIDDEN)
    difference: Estimate | None = None  # under a curved link, for the narrated step, in the outcome's own units
    verdict: Verdict = "not_assessed"
    breaks: dict[str, str] = field(default_factory=dict)  # by variant: "unclear", "reversed", "moved" or "clear"
    variants: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class Sensitivity:
    variants: dict[str, Variant]
    left_out: dict[str, str]  # variants that could not be fitted, and why


async def findings(fit: Fit) -> dict[str, Finding]:
    """Fixed effects of the clusters have no valid errors, so they are controls."""
    context, (model, inference) = fit.context, fit.inferred
    focal = [
        one
        for name, one in fit.predictors.items()
        if context.spec.is_focal(name) and not (one.levels and name == context.spec.se.cluster)
    ]
    found = await quantities(context.table, model, focal)
    values = estimates_of(model, inference, found)
    differences = await gather_named({key: _difference(fit, quantity) for key, quantity in found.items()})
    return {key: Finding(quantity.kind, values[key], quantity, differences[key]) for key, quantity in found.items()}


async def _difference(fit: Fit, quantity: Quantity) -> Estimate | None:
    (model, inference), name, variables = fit.inferred, quantity.columns[0], fit.context.config.variables
    if model.link.is_linear or len(quantity.columns) > 1:
        return None
    per = variables[name].per if name in variables else None
    found = await plain_difference(fit.context.table, model, fit.sample, quantity, fit.predictors[name], per)
    return found.estimates(inference)[0] if found else None


async def sensitivity(fit: Fit, found: dict[str, Finding] | None, diagnostics: Diagnostics | None) -> Sensitivity:
    chosen, (_, inference) = fit.context.spec.sensitivity, fit.inferred
    assert chosen
    if not found:
        raise NotApplicable("there is no slope or difference to check")
    if not inference.is_defined:
        raise NotApplicable("the standard errors are undefined")
    own = {key: finding.quantity for key, finding in found.items()}
    tasks: dict[str, Task[Variant | None]] = {
        ROBUST: _robust(fit, own),
        TRIMMED: _trimmed(fit, own),
        LOGGED: _logged(fit, own, diagnostics),
        CORRECTED: _corrected(fit, own),
    }
    tasks |= {name: _declared(fit, variant) for name, variant in chosen.variants.items()}
    left_out: dict[str, str] = {}

    async def attempt(name: str) -> Variant | None:
        try:
            return await tasks[name]
        except (NotApplicable, NoConvergence) as reason:
            left_out[name] = str(reason).rstrip(".")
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


async def _estimates(
    estimator: Estimator[Any], model: Model, own: dict[str, Quantity], errors: StandardErrors | None = None
) -> dict[str, Estimate]:
    inference = await estimator.infer(model, errors)
    assert inference
    return estimates_of(model, inference, own)


async def _refit(fit: Fit, **changed: Any) -> Estimation:
    """The chosen terms with other options, on the same rows or as many of them as it can use."""
    context = fit.context.varied(**{"formula": fit.formula, "select": None} | changed)
    try:
        return await estimate(context, fit.design.rows, fit.design)
    except ModelError as error:
        raise NotApplicable(str(error)) from None


async def _robust(fit: Fit, own: dict[str, Quantity]) -> Variant | None:
    """Once an order is declared, robust includes robust to serial correlation."""
    model, inference = fit.inferred
    if fit.context.spec.order and inference.errors.kind not in ("cluster", "newey_west"):
        errors = StandardErrors(newey_west=usual_lags(fit.n))
    elif inference.errors.kind == "classical":
        errors = standard_errors.ROBUST
    else:
        return None
    robust = await fit.estimator.infer(model, errors)
    assert robust
    description = f"{robust.errors.kind.upper()} standard errors"
    if errors.newey_west:
        description = f"Newey-West standard errors, up to lag {errors.newey_west}"
    return Variant(description, fit.n, fit.model, True, estimates_of(model, robust, own))


def robust_errors(fit: Fit) -> StandardErrors:
    """What to advise: HC3, unless a row of leverage 1 leaves it undefined."""
    return StandardErrors(type="hc1" if fit.row_statistics and fit.row_statistics.fitted_exactly else "hc3")


async def _trimmed(fit: Fit, own: dict[str, Quantity]) -> Variant | None:
    if not fit.row_statistics:
        return None
    rows = fit.row_statistics.influential
    if (fit.df_residual or 0) <= len(rows):
        raise NotApplicable("too few rows would be left")
    estimates = await _estimates(fit.estimator, await fit.estimator.without(fit.model, rows), own)
    which = "the row" if len(rows) == 1 else f"the {len(rows):,} rows"
    description = f"without {which} with the largest Cook's distance"
    return Variant(description, fit.n - len(rows), fit.model, True, estimates, fit.context.name_rows(rows[:10]) or None)


async def _logged(fit: Fit, own: dict[str, Quantity], diagnostics: Diagnostics | None) -> Variant | None:
    design, (model, _) = fit.design, fit.inferred
    if not isinstance(design.formula.outcome, Name) or design.outcome.moments.min <= 0 or design.offsets:
        return None
    if not model.link.is_linear:
        return None
    tests = (diagnostics and diagnostics.tests) or await residual_tests(fit.context.table, model)
    if not (tests.variance_score.p_value < 0.05 and tests.spread_ratio > 1.1):
        return None
    formula = replace(design.formula, outcome=Call("log", (design.formula.outcome,)))
    logged = await _refit(fit, formula=str(formula))
    estimates = await _estimates(logged.estimator, logged.model, own)
    return Variant(f"{formula.outcome} as the outcome", design.n, logged.model, False, estimates)


async def _corrected(fit: Fit, own: dict[str, Quantity]) -> Variant | None:
    variables = fit.context.config.variables
    reliabilities = {name: r for name in fit.predictors if name in variables and (r := variables[name].reliability)}
    if not reliabilities:
        return None
    described = ", ".join(f"{name} {reliability:g}" for name, reliability in reliabilities.items())
    estimates = estimates_of(*await fit.estimator.corrected(fit.model, reliabilities), own)
    return Variant(f"corrected for attenuation, with reliability {described}", fit.n, fit.model, False, estimates)


async def _declared(fit: Fit, variant: options.Variant) -> Variant:
    table, text = fit.context.table, amend(variant.formula or fit.formula, variant.add, variant.drop)
    changed = {key: value for key in ("weights", "se") if (value := getattr(variant, key))}
    other = await _refit(fit, formula=text, **changed)
    model, design = other.model, other.model.design
    assert isinstance(model, LinearizedModel)
    predictors = await learn_predictors(table, design)
    found = await quantities(table, model, [one for name, one in predictors.items() if name in fit.predictors])
    references = {name: one.levels[:1] for name, one in fit.predictors.items()}
    found = {
        key: q for key, q in found.items() if all(predictors[c].levels[:1] == references.get(c) for c in q.columns)
    }
    changes = [
        str(design.formula),
        *([f"weights {variant.weights}"] if variant.weights else []),
        *([f"{variant.se.kind} errors"] if variant.se else []),
    ]
    same_scale = design.formula.outcome == fit.design.formula.outcome
    return Variant("; ".join(changes), design.n, model, same_scale, await _estimates(other.estimator, model, found))
