"""Tests of whole terms, of types I (anova), II and III (car::Anova, with sum contrasts), under the model's errors."""

import math
from dataclasses import dataclass

import numpy as np

from mlrflow.design.sum_contrasts import averaged_over_levels
from mlrflow.estimators.context import NotApplicable
from mlrflow.estimators.summary import SumsOfSquares
from mlrflow.inference.estimates import FTest
from mlrflow.inference.wald import Hypothesis
from mlrflow.steps.fit import Fit


@dataclass(frozen=True)
class TermTest:
    df: int
    sum_sq: float | None
    statistic: float  # F, or χ² where the model's tests have no denominator
    p_value: float
    partial_eta_squared: float | None
    df_denominator: float | None = None  # where it is not the model's own


@dataclass(frozen=True)
class Anova:
    sums_of_squares: SumsOfSquares | None
    type1: dict[str, TermTest]
    type2: dict[str, TermTest] | None  # these two need every coefficient
    type3: dict[str, TermTest] | None


async def anova(fit: Fit) -> Anova:
    (model, inference), design = fit.inferred, fit.design
    if not design.terms:
        raise NotApplicable("the model has no predictors")
    type1 = {term.label: _wald(fit, inference.in_sequence(term.span)) for term in design.terms}
    if not model.kept.all():
        return Anova(fit.sums_of_squares, type1, None, None)
    unit, type2, type3 = np.eye(design.width), {}, {}
    for term, higher in zip(design.terms, design.containing, strict=True):
        above = [position for other in higher for position in design.terms[other].positions]
        type2[term.label] = type3[term.label] = _wald(fit, inference.hypothesis(unit[term.span], unit[above]))
        if higher or any(every_level for _, every_level in term.parts):
            type3[term.label] = _wald(fit, inference.hypothesis(averaged_over_levels(design, term)))
    return Anova(fit.sums_of_squares, type1, type2, type3)


def _wald(fit: Fit, hypothesis: Hypothesis) -> TermTest:
    _, inference = fit.inferred
    test, squares, share = inference.joint_test(hypothesis), None, None
    if fit.sums_of_squares:
        squares = inference.sum_of_squares(hypothesis)
        share = squares / ((squares + fit.sums_of_squares.residual) or math.nan)
    own_df = test.df2 if isinstance(test, FTest) and test.df2 != fit.df_test else None
    return TermTest(hypothesis.directions.shape[1], squares, test.statistic, test.p_value, share, own_df)
