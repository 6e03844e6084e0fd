"""The variance of any combination of a model's coefficients, as a few matrices that can be stored."""

import math
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array


@dataclass(frozen=True, eq=False)
class Spread:
    """With u = x'B for a centred row x, its prediction has the variance v = u'Cu, on d degrees of freedom:

        1/d = v / (df · u'Wu) + Σ (u'Du / v)².

    The sum is over the `wobbles` D, and W is `complete`, or else C. This covers the rule of Satterthwaite and that of
    Barnard and Rubin.
    """

    basis: Array  # B, the inverse of the fit's triangle, so that u'u is how far a row lies from the fitted ones
    covariance: Array  # C; one number stands for that multiple of the identity
    df: float  # infinite for the normal distribution
    least: float = 0.0  # a variance below this multiple of u'u is rounding error, and counts as undefined
    wobbles: tuple[Array, ...] = ()
    complete: Array | None = None

    def reach(self, columns: Array) -> Array:
        """u'u, for centred columns by rows."""
        return _form(self.basis.T @ columns)

    def __call__(self, columns: Array) -> tuple[Array, Array | float, Array]:
        """v, d and u'u."""
        u = self.basis.T @ columns
        reach, df = _form(u), self.df
        variance = _form(u, self.covariance) if self.covariance.ndim else self.covariance * reach
        variance[variance < self.least * reach] = math.nan
        if not self.wobbles:
            return variance, df, reach
        known = 1.0 if self.complete is None else _form(u, self.complete) / variance
        inverse = 1 / (df * known) + sum(np.square(_form(u, wobble) / variance) for wobble in self.wobbles)
        return variance, np.where(reach > 0, 1 / inverse, df), reach


def _form(u: Array, matrix: Array | None = None) -> Array:
    return np.einsum("im,im->m", u, u if matrix is None else matrix @ u)
