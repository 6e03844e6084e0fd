"""What chance alone does to a check when there are few rows for each coefficient, or rows of high leverage."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from mlrflow.estimators.models import LinearizedModel
from mlrflow.steps.diagnostics.influence import Influence
from mlrflow.steps.diagnostics.residual_tests import ResidualTests


def allowing_for_width(tests: ResidualTests, model: LinearizedModel) -> ResidualTests:
    """Fitting ties the squared residuals together: those of a pair are equal. That inflates both tests by n / df.

    The score test also assumes normal tails, so it is scaled by the residuals' own.
    """
    inflation, tails = float(model.n / model.df), max(1 + tests.excess_kurtosis / 2, 1.0)
    koenker, score = tests.breusch_pagan, tests.variance_score
    p_values = special.chdtrc(
        [koenker.df, score.df], np.array([koenker.statistic, score.statistic / tails]) / inflation
    )
    return replace(tests, variance_p_value=float(np.minimum(2 * np.fmin(*p_values), 1.0)))


def influence_p_value(extremes: Influence, model: LinearizedModel) -> float:
    """Of the most influential row's residual, by Bonferroni's bound with each row weighted by its leverage."""
    standardized, leverage = extremes.points[2:, 0].tolist()
    df = float(model.df)
    if model.link.is_linear:
        standardized *= math.sqrt((df - 1) / max(df - standardized**2, 1e-12))
    else:
        standardized /= math.sqrt(max(float(model.pearson / model.dispersion) / df, 1.0))
    return min(2 * float(special.stdtr(df - 1, -abs(standardized)) * model.solution.rank / np.float64(leverage)), 1.0)
