"""For each diagnostic: the evidence and its size, what it does to the conclusions, and the YAML that deals with it."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from mlrflow.errors import listing
from mlrflow.formula import Name
from mlrflow.inference.sandwich import usual_lags
from mlrflow.report.document import Callout, Cell, Tone
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.steps.diagnostics import Diagnostics
from mlrflow.steps.diagnostics.collinearity import SEVERAL_TIMES
from mlrflow.steps.sensitivity import robust_errors

_STATUSES: dict[str, tuple[str, Tone]] = {
    "ok": ("OK", "good"),
    "minor": ("Minor", "note"),
    "handled": ("Allowed for", "good"),
    "caution": ("Caution", "warn"),
    "not_assessed": ("Not assessed", "plain"),
}


@dataclass(frozen=True)
class Advice:
    check: str
    evidence: str
    problem: str = ""
    consequence: str = ""
    fix: str = ""
    if_minor: str = "Too slight, or too uncertain, to act on."


def advice(view: View) -> dict[str, Advice]:
    found = view.result.diagnostics
    return {key: _ADVISERS[key](view, found) for key in found.verdicts} if found else {}


def status_cell(status: str) -> Cell:
    return Cell(*_STATUSES[status])


def callouts(view: View) -> list[Callout]:
    verdicts = view.result.diagnostics.verdicts if view.result.diagnostics else {}
    return [
        Callout("warn", one.problem, one.consequence, one.fix)
        for key, one in advice(view).items()
        if verdicts[key] == "caution"
    ]


def hints(view: View) -> list[Callout]:
    """Independence is not assessed without a declared order, but a strong pattern in the file's is worth a word."""
    found = view.result.diagnostics
    if not found or found.verdicts["independence"] != "not_assessed":
        return []
    serial = found.durbin_watson
    if not (serial.autocorrelation > 0.3 and serial.p_value < 0.001):
        return []
    text = (
        f"Their residuals correlate at {numbers.fixed(serial.autocorrelation)}. If the rows are in order of time or"
        " place, or come in clusters, every interval here is too narrow. Declare the order, or cluster the errors."
    )
    return [Callout("note", "Neighbouring rows are alike", text, "diagnostics: {order: COLUMN}")]


def _yaml(key: str, text: str) -> str:
    return f"{key}: {json.dumps(text, ensure_ascii=False) if re.search(r'[`#:,!]', text) else text}"


def _log_outcome(view: View) -> str:
    formula = view.fit.design.formula
    if isinstance(formula.outcome, Name) and view.fit.design.outcome.moments.min > 0 and len(formula.terms) <= 25:
        return _yaml("formula", f"log({formula.outcome}) ~ {str(formula).split(' ~ ', 1)[1]}")
    return ""


def _robust(view: View, found: Diagnostics) -> str:
    """Newey-West errors deal with unequal variance too."""
    if found.verdicts["independence"] == "caution":
        return f"se: {{newey_west: {usual_lags(view.fit.n)}}}"
    return f"se: {robust_errors(view.fit).kind}" if view.fit.se and view.fit.se.kind == "classical" else ""


def _outcome(view: View, found: Diagnostics) -> Advice:
    outcome, name = found.outcome, view.outcome.label
    assert outcome
    end, share = max(("lowest", outcome.share_at_min), ("highest", outcome.share_at_max), key=lambda pair: pair[1])
    what, better = {
        "continuous": ("varies over many values, with no pile at either end", ""),
        "binary": ("takes only two values", "logistic regression ('family: binomial')"),
        "count": ("is a small count or score", "for a count 'family: poisson'"),
        "proportion": ("lies between 0 and 1, and comes near a bound", "'family: binomial' with them"),
        "bounded": (f"has {numbers.percent(share)} of its rows at its {end} value", "a censored model in another tool"),
    }[outcome.kind]
    return Advice(
        "Suits linear regression",
        f"{view.names.opening(name)} {what}.",
        "The outcome is not continuous" if outcome.kind in ("binary", "count") else "The outcome is bounded",
        f"{view.names.opening(name)} {what}. Slopes remain average differences, but predictions can be impossible"
        f" values and the error variance cannot be constant. Use robust errors, or {better}.",
        _robust(view, found),
    )


def _linearity(view: View, found: Diagnostics) -> Advice:
    if not (tests := found.tests):
        return _link(view, found)
    if math.isnan(tests.curvature_share):
        return Advice("Linearity", "There are too few rows, or too few distinct fitted values, for a curve to show.")
    size = f"curvature accounts for {numbers.percent(tests.curvature_share)} of the residual variance"
    skewed = _log_outcome(view) if tests.spread_ratio > 1.25 else ""
    harm = (
        "Predictions are off systematically at the ends"
        if view.predicting
        else "Each slope is an average over a curve, and predictions are off at the ends"
    )
    return Advice(
        "Linearity",
        f"RESET {numbers.test(tests.reset)}; {size}.",
        "The relationship is curved",
        f"{numbers.sentence(size)}. {harm}. A power, a log or an interaction may be missing.",
        skewed or (_yaml("add", f"I({found.curved_term}^2)") if found.curved_term else ""),
    )


def _link(view: View, found: Diagnostics) -> Advice:
    assert found.distribution
    test = found.distribution.link_test
    if math.isnan(test.statistic):
        return Advice("Linearity", "There are too few distinct fitted values for a curve to show.")
    return Advice(
        "Linearity",
        f"Test of a bend in the {view.outcome.label}: {numbers.test(test)}.",
        "The relationship is curved",
        f"The {view.outcome.label} does not follow the predictors in a straight line, so each slope is an average"
        " over a curve and predictions are off at the ends. A power, a log or an interaction may be missing.",
        _yaml("add", f"I({found.curved_term}^2)") if found.curved_term else "",
    )


def _dispersion(view: View, found: Diagnostics) -> Advice:
    dispersion = found.distribution and found.distribution.dispersion
    assert dispersion
    size = f"the outcome varies {numbers.fixed(dispersion.ratio)} times as much as its family expects"
    return Advice(
        "Overdispersion",
        f"By Pearson's χ², {size} ({numbers.p_is(dispersion.p_value)} for an excess).",
        "The outcome is overdispersed",
        f"{numbers.sentence(size)}, so classical intervals are too narrow and p-values too small.",
        _robust(view, found),
    )


def _zeros(view: View, found: Diagnostics) -> Advice:
    zeros = found.distribution and found.distribution.zeros
    assert zeros
    size = f"{zeros.observed:,} rows are zero, where the model expects {numbers.number(zeros.expected, 0)}"
    return Advice(
        "Excess zeros",
        f"{size} ({numbers.p_is(zeros.p_value)} for an excess).",
        "There are more zeros than the model expects",
        f"{size}. The ratios still describe the mean, but classical intervals are too narrow.",
        _robust(view, found),
    )


def _events(view: View, found: Diagnostics) -> Advice:
    own = found.distribution
    assert own and own.events is not None
    each = numbers.fixed(own.events_per_slope, 1)
    size = f"the rarer outcome has {numbers.number(own.events, 0)} rows, {each} for each slope"
    return Advice(
        "Enough events",
        f"{numbers.sentence(size)}.",
        "There are too few events for this many terms",
        f"{numbers.sentence(size)}. With fewer than five, ratios are biased away from 1 and intervals are unreliable.",
        "method: firth"
        if view.fit.model.link.name == "logit" and view.fit.se and view.fit.se.kind == "classical"
        else "",
        "Ten or more is the usual advice, but from five up the bias is seldom serious.",
    )


def _variance(view: View, found: Diagnostics) -> Advice:
    tests = found.tests
    assert tests
    if math.isnan(tests.variance_p_value):
        return Advice("Constant variance", "There is no predictor for the variance to depend on.")
    ratio = tests.spread_ratio
    size = f"the error variance varies with the predictors by {numbers.percent(tests.variance_variation)} of its mean"
    if 0 < ratio < 0.8 or 1.25 < ratio < math.inf:
        wider, narrower = ("high", "low") if ratio > 1 else ("low", "high")
        size = (
            f"residuals spread {numbers.fixed(max(ratio, 1 / ratio), 1)} times as widely for {wider} predictions as for"
            f" {narrower} ones"
        )
    harm = (
        "Prediction intervals are too wide for some rows and too narrow for others"
        if view.predicting
        else "The slopes are unbiased, but classical intervals and p-values can be wrong"
    )
    return Advice(
        "Constant variance",
        f"Studentized Breusch-Pagan {numbers.test(tests.breusch_pagan)}; score test"
        f" {numbers.test(tests.variance_score)}; {size}.",
        "The error variance is not constant",
        f"{numbers.sentence(size)}. {harm}.",
        (_log_outcome(view) if ratio > 1 else "") if view.predicting else _robust(view, found),
    )


def _normality(view: View, found: Diagnostics) -> Advice:
    tests, shapiro = found.tests, found.shapiro_wilk
    assert tests
    test = (
        f"Shapiro-Wilk W = {numbers.fixed(shapiro.statistic, 3)}, {numbers.p_is(shapiro.p_value)}"
        if shapiro
        else f"Jarque-Bera {numbers.test(tests.jarque_bera)}"
    )
    size = f"skewness {numbers.fixed(tests.skewness)}, excess kurtosis {numbers.fixed(tests.excess_kurtosis)}"
    few = " With so few rows, confidence intervals and p-values are approximate too." if view.fit.n < 100 else ""
    return Advice(
        "Normal residuals",
        f"{test}; {size}.",
        "The residuals are not normal",
        f"They have {size}, so prediction intervals will not have their stated coverage; 'validate' measures it.{few}",
        _log_outcome(view) if tests.skewness > 0.5 else "",
        "It can distort prediction intervals, but hardly the tests.",
    )


def _independence(view: View, found: Diagnostics) -> Advice:
    serial, errors = found.durbin_watson, view.result.spec.se
    along = f"along {serial.order}" if serial.order else "in file order"
    evidence = f"Durbin-Watson d = {numbers.fixed(serial.statistic)} {along}"
    if errors.cluster is not None:
        return Advice("Independence", f"Errors may be correlated within {errors.cluster}. {evidence}.")
    if found.verdicts["independence"] == "not_assessed":
        return Advice(
            "Independence", f"Only the study's design can tell: declare 'order' or 'cluster' to check. {evidence}."
        )
    size = f"neighbouring residuals correlate at {numbers.fixed(serial.autocorrelation)}"
    return Advice(
        "Independence",
        f"{evidence}, {numbers.p_is(serial.p_value)}; {size}.",
        "The errors are serially correlated",
        f"{numbers.sentence(size)}, so intervals are too {'narrow' if serial.autocorrelation > 0 else 'wide'}.",
        _robust(view, found),
    )


def _collinearity(view: View, found: Diagnostics) -> Advice:
    design = found.design
    if not design.collinearity:
        return Advice("Collinearity", f"{numbers.sentence(design.collinearity_skipped or '')}.")
    ranked = sorted(design.collinearity.items(), key=lambda pair: -pair[1].gvif_adjusted)
    real = [(key, one) for key, one in ranked if one.gvif_adjusted**2 >= SEVERAL_TIMES and not one.structural]
    key, worst = (real or ranked)[0]
    return Advice(
        "Collinearity",
        f"The largest variance inflation per degree of freedom is {numbers.fixed(ranked[0][1].gvif_adjusted ** 2, 1)},"
        f" for {view.mention(ranked[0][0])}.",
        "Some predictors are entangled",
        f"{view.names.opening(listing(view.mention(name) for name, _ in real))} overlap{'s' * (len(real) == 1)} heavily"
        f" with other predictors: the interval for {view.mention(key)} is {numbers.fixed(worst.gvif_adjusted, 1)} times"
        " as wide as it would be without that. Separate slopes are unstable, though predictions are not. Drop or"
        " combine some, or shrink them.",
        "method: ridge" if view.fit.sums_of_squares else "",
        "That seldom harms prediction." if real else "It comes only from interactions or powers, and is harmless.",
    )


def _influence(view: View, found: Diagnostics) -> Advice:
    influence = found.influence
    row = influence.most_influential[0].row if influence.most_influential else "one row"
    distance = numbers.fixed(influence.max_cooks_distance)
    outlier = ""
    if not math.isnan(p_value := influence.bonferroni_p_value):
        size = numbers.fixed(influence.max_abs_studentized, 1)
        outlier = f" largest studentized residual {size}, Bonferroni {numbers.p_is(p_value)};"
    leverage = numbers.fixed(influence.max_leverage)
    return Advice(
        "Outliers and influence",
        f"Largest Cook's distance {distance} ({row});{outlier} largest leverage {leverage}.",
        "A single row moves the fit",
        f"Leaving out {row} shifts the coefficients noticeably (Cook's distance {distance}). Check it against the"
        " source, and remove it with the source's 'filter' only if it is an error.",
        "",
        "The outlier does not move the fit.",
    )


_ADVISERS: dict[str, Callable[[View, Diagnostics], Advice]] = {
    "outcome": _outcome,
    "linearity": _linearity,
    "dispersion": _dispersion,
    "zeros": _zeros,
    "events": _events,
    "variance": _variance,
    "normality": _normality,
    "independence": _independence,
    "collinearity": _collinearity,
    "influence": _influence,
}
