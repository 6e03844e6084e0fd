"""Slopes on comparable scales: standardized coefficients, correlations, and each slope before adjustment."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mlrflow.design import Design, Encoder
from mlrflow.engine.least_squares import least_squares
from mlrflow.engine.triangles import invert, triangle
from mlrflow.formula import Call, Constant
from mlrflow.steps.base import Context, NotApplicable
from mlrflow.steps.fit import Fit, infer
from mlrflow.steps.inference import Estimate, Inference, as_estimates, t_table

Pattern = Literal["reversed", "suppressed", "explained_away", "shrunk", "similar"]


@dataclass(frozen=True)
class Standardized:
    refit: dict[str, Estimate]  # the outcome too: parameters::standardize_parameters(method = "refit")
    predictors: dict[str, Estimate]  # jtools::summ(scale = TRUE)


@dataclass(frozen=True)
class Correlation:
    zero_order: float
    partial: float
    part: float


@dataclass(frozen=True)
class Adjustment:
    unadjusted: Estimate  # with an interval only under classical errors
    pattern: Pattern


@dataclass(frozen=True)
class Slopes:
    standardized: Standardized
    correlations: dict[str, Correlation]
    adjustment: dict[str, Adjustment] = field(default_factory=dict)


async def slopes(context: Context, fit: Fit, inference: Inference) -> Slopes:
    design, solution = fit.design, inference.fit.solution
    if not design.terms or not design.formula.intercept or not solution.kept.all() or design.offsets:
        raise NotApplicable("it needs an intercept, a predictor, no offset and no aliased column")
    centred = solution.root[1:, 1:]
    norms = np.linalg.norm(centred, axis=0)
    unique = solution.shifted[1:] / np.linalg.norm(solution.inverse[1:], axis=1)  # signed roots of sums of squares
    rows = np.column_stack(
        [
            centred[:, -1] @ centred[:, :-1] / norms[:-1] / norms[-1],
            unique / np.sqrt(unique**2 + solution.rss),
            unique / norms[-1],
        ]
    )
    correlations = {name: Correlation(*row) for name, row in zip(design.names[1:], rows.tolist(), strict=True)}
    return Slopes(await _standardized(context, design, inference), correlations, _adjustment(context, fit, inference))


async def _standardized(context: Context, design: Design, inference: Inference) -> Standardized:
    """Numeric variables are standardized as the formula writes them, so log(x) is standardized after the log."""
    solution, scaled = inference.fit.solution, {}
    means, spreads = solution.means, solution.spreads * np.sqrt(design.n / (design.n - 1))
    contrasts = np.eye(design.width)
    for term in design.terms:
        if len(term.parts) == 1 and not (encoder := term.parts[0][0]).levels:
            contrasts[0, term.span], contrasts[term.span] = (
                means[term.span],
                contrasts[term.span] * spreads[term.span, None],
            )
            scaled[encoder] = (means[term.start], spreads[term.start])
    if any(len(term.parts) > 1 and not all(encoder.levels for encoder, _ in term.parts) for term in design.terms):
        encoders = {variable: _rescaled(encoder, scaled.get(encoder)) for variable, encoder in design.encoders.items()}
        inference = await infer(context, await least_squares(context.table, replace(design, encoders=encoders)))
        contrasts = np.eye(design.width)
    values = inference.values(contrasts)
    both = inference.table(contrasts / spreads[-1], (values - contrasts[:, 0] * means[-1]) / spreads[-1])
    both[0, 0] *= abs(both[0, 0]) > 1e-12
    tables = (
        dict(zip(design.names, as_estimates(table), strict=True))
        for table in (both, inference.table(contrasts, values))
    )
    return Standardized(*tables)


def _rescaled(encoder: Encoder, weighted: tuple[float, float] | None) -> Encoder:
    if encoder.levels or (encoder.polynomial and encoder.polynomial.recombination is not None):
        return encoder
    mean, sd = weighted or (encoder.moments.mean, encoder.moments.sd or 1.0)
    expression = Call("/", (Call("-", (encoder.expression, Constant(float(mean)))), Constant(float(sd))))
    return replace(encoder, expression=expression, moments=replace(encoder.moments, mean=0.0))


def _adjustment(context: Context, fit: Fit, inference: Inference) -> dict[str, Adjustment]:
    """For the terms whose data columns appear in no other term."""
    design, root = fit.design, inference.fit.solution.root
    found = {}
    for term in design.alone if len(design.terms) > 1 else ():
        small = triangle(root[:, [0, *term.positions, -1]])
        inverse, df = invert(small[:-1, :-1])[1:], design.n - len(small) + 1
        errors = np.linalg.norm(inverse, axis=1) * abs(small[-1, -1]) / np.sqrt(df)
        table = t_table(inverse @ small[:-1, -1], errors, df, context.spec.level)
        for name, alone in zip(term.names, as_estimates(table), strict=True):
            shown = alone if context.spec.se.kind == "classical" else Estimate(alone.estimate)
            found[name] = Adjustment(shown, _pattern(alone, fit.coefficients[name]))
    return found


def _pattern(alone: Estimate, adjusted: Estimate) -> Pattern:
    if alone.side * adjusted.side < 0:
        return "reversed"
    if adjusted.side and abs(adjusted.estimate) > 1.25 * abs(alone.estimate):
        return "suppressed"
    if alone.side and abs(adjusted.estimate) < 0.75 * abs(alone.estimate):
        return "shrunk" if adjusted.side else "explained_away"
    return "similar"
