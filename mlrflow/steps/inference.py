"""Estimates, intervals and tests under a model's chosen standard errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from mlrflow.columns import Array
from mlrflow.engine.covariance import Covariance
from mlrflow.engine.least_squares import LeastSquares


@dataclass(frozen=True, slots=True)
class Estimate:
    estimate: float
    std_error: float = math.nan
    statistic: float = math.nan
    p_value: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan

    @property
    def side(self) -> int:
        """1 or -1 if the interval lies wholly above or below zero, else 0."""
        return (self.conf_low > 0) - (self.conf_high < 0)


@dataclass(frozen=True)
class FTest:
    statistic: float
    df1: int
    df2: float
    p_value: float

    @classmethod
    def of(cls, statistic: float, df1: int, df2: float) -> "FTest":
        return cls(float(statistic), df1, df2, float(special.fdtrc(df1, df2, statistic)))


@dataclass(frozen=True)
class ChiSquareTest:
    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "ChiSquareTest":
        return cls(float(statistic), df, float(special.chdtrc(df, max(statistic, 0.0))))


def critical_t(df: Array | float, level: float) -> Array:
    return special.stdtrit(np.asarray(df, float), (1 + level) / 2)


def t_table(values: Array, errors: Array, df: Array | float, level: float) -> Array:
    """The fields of `Estimate` along a new last axis."""
    statistic, margin = values / errors, critical_t(df, level) * errors
    p_value = 2 * special.stdtr(np.asarray(df, float), -np.abs(statistic))
    return np.stack([values, errors, statistic, p_value, values - margin, values + margin], axis=-1)


def as_estimates(table: Array) -> list[Estimate]:
    return [Estimate(*row) for row in table.tolist()]


def adjusted(p_values: Array, method: str = "holm") -> Array:
    """R's p.adjust. Undefined p-values stay undefined, and do not count."""
    count = np.count_nonzero(~np.isnan(p_values))
    if method != "holm":
        return np.minimum(p_values * (count if method == "bonferroni" else 1), 1.0)
    order, result = np.argsort(p_values), np.empty(len(p_values))
    result[order] = np.minimum(np.maximum.accumulate(p_values[order] * (count - np.arange(len(order)))), 1.0)
    return result


@dataclass(frozen=True, eq=False)
class Inference:
    fit: LeastSquares
    covariance: Covariance
    level: float

    @cached_property
    def _spread(self) -> Array:
        return self.fit.solution.inverse @ self.covariance.matrix

    def standard_errors(self, contrasts: Array) -> Array:
        """NaN where the model absorbs the residuals that a robust error rests on, as fixed effects do a cluster's."""
        shifted = self.fit.solution.to_shifted(contrasts)
        used = np.flatnonzero(shifted.any(axis=0))
        if len(used) < shifted.shape[1]:
            shifted = shifted[:, used]
        basis = shifted @ self.fit.solution.inverse[..., used, :]
        variances = np.vecdot(shifted @ self._spread[..., used, :], basis)
        void = variances < 1e-12 * np.vecdot(basis, basis) * self.fit.variance[..., None]
        return np.sqrt(np.where(void, np.nan, variances))

    def values(self, contrasts: Array) -> Array:
        """NaN where aliased columns leave a contrast undetermined."""
        solution = self.fit.solution
        values = solution.shifted @ solution.to_shifted(contrasts).T + contrasts[:, 0] * solution.shift[-1]
        return np.where(solution.estimable(contrasts), values, np.nan)

    def table(self, contrasts: Array, values: Array) -> Array:
        errors = np.where(np.isnan(values), np.nan, self.standard_errors(contrasts))
        return t_table(values, errors, self.covariance.df[..., None], self.level)

    def estimates(self, contrasts: Array, offset: Array | float = 0.0) -> list[Estimate]:
        """Of each row of `contrasts` times the coefficients, plus a known offset."""
        return as_estimates(self.table(contrasts, self.values(contrasts) + offset))

    def coefficients(self) -> Array:
        """As R reports them: an aliased column is NaN, and the others are fitted without it."""
        return self.table(
            np.eye(self.fit.design.width), np.where(self.fit.solution.kept, self.fit.coefficients, np.nan)
        )

    def wald(self, directions: Array) -> FTest:
        """Tests that Q'y has no mean along these orthonormal columns. With classical errors this is the usual F."""
        count, df = directions.shape[1], int(self.covariance.df)
        spread = directions.T @ self.covariance.matrix @ directions
        if not count or not np.isfinite(spread).all():
            return FTest.of(math.nan, count, df)
        variances, axes = np.linalg.eigh(spread)
        if (count > df and variances[0] < 1e-9 * variances[-1]) or variances[0] <= 1e-14 * variances[-1]:
            return FTest.of(math.nan, count, df)  # too few clusters to test this many slopes
        solution = self.fit.solution
        unshifted = solution.effects + solution.root[:-1, 0] * solution.shift[-1]  # the intercept may be under test
        return FTest.of((np.square(unshifted @ directions @ axes) / variances).sum() / count, count, df)

    def directions(self, contrasts: Array) -> Array:
        """Orthonormal columns for `wald`, the first k of which span the first k contrasts."""
        return np.linalg.qr((self.fit.solution.to_shifted(contrasts) @ self.fit.solution.inverse).T)[0]
