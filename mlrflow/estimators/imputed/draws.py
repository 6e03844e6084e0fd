"""One draw from a regression's posterior, and of missing values given that draw.

Features are columns by rows, and standardized. Weak normal priors keep every draw finite where they are collinear or
separate the categories.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mlrflow.columns import Array

DONORS = 5
_FEWEST_DONORS = 20
_MOST_BIAS = 0.15  # standard errors
_MOST_USES = 1.5  # of the average recipient's donor
_LINEAR_PRECISION = 0.02  # of each coefficient's prior, in rows' worth
_LINK_PRECISION = 1 / 16  # a standard deviation of 4 in the log odds or the log mean
_MOST_STEPS = 50
_CLOSE = 0.01  # a step's squared length in standard errors, below which the mode has been reached


@dataclass(frozen=True, eq=False)
class Linear:
    best: Array  # the estimated coefficients
    drawn: Array
    sigma: float  # drawn too


def linear(products: Array, predictors: Array, target: int, n: int, random: Generator) -> Linear:
    """From the cross-products of n rows: σ² = rss / χ²(n - p), and then β ~ N(b, σ² (X'X)⁻¹).

    The coefficients are as long as `products`, with zeros for what is not among the `predictors`.
    """
    gram, cross = products[np.ix_(predictors, predictors)], products[predictors, target]
    inverse = _inverse_root(gram, _LINEAR_PRECISION)
    best, drawn = np.zeros((2, len(products)))
    best[predictors] = estimate = inverse @ (cross @ inverse)
    rss = max(products[target, target] - estimate @ (2 * cross - gram @ estimate), 0.0)
    sigma = float(np.sqrt(rss / random.chisquare(max(n - len(predictors), 1))))
    drawn[predictors] = estimate + sigma * inverse @ random.standard_normal(len(predictors))
    return Linear(best, drawn, sigma)


def climb(
    likelihood: Callable[[Array], tuple[float, Array]],
    derivatives: Callable[[Array], tuple[Array, Array]],
    start: Array,
    center: Array,
) -> tuple[Array, Array]:
    """Newton's method with halved steps: a posterior's mode, and U with U U' its covariance there.

    `likelihood` gives its logarithm, and what `derivatives` needs for the score and the information. The prior is
    normal about `center`.
    """

    def posterior(coefficients: Array) -> tuple[float, Array]:
        height, state = likelihood(coefficients)
        return height - _LINK_PRECISION * np.square(coefficients - center).sum() / 2, state

    mode, (height, state) = start, posterior(start)
    for _ in range(_MOST_STEPS):
        score, information = derivatives(state)
        spread = _inverse_root(information, _LINK_PRECISION)
        whitened = (score - _LINK_PRECISION * (mode - center)) @ spread
        step = spread @ whitened
        if whitened @ whitened < _CLOSE:
            return mode + step, spread
        for _ in range(_MOST_STEPS):
            if (tried := posterior(mode + step))[0] >= height:
                break
            step /= 2
        mode, (height, state) = mode + step, tried
    return mode, spread


def multinomial(features: Array, indicators: Array, start: Array | None, random: Generator) -> tuple[Array, Array]:
    """The mode of the coefficients for each category but the first, and a draw from the normal approximation there.

    The information is Σ_i (diag(p_i) - p_i p_i') ⊗ x_i x_i'. Two categories make it a logistic regression.
    """

    def likelihood(coefficients: Array) -> tuple[float, Array]:
        logs = log_shares(coefficients, features)
        return logs[0].sum() + ((logs[1:] - logs[0]) * indicators).sum(), np.exp(logs[1:])

    def derivatives(shares: Array) -> tuple[Array, Array]:
        return ((indicators - shares) @ features.T).ravel(), _information(features, shares)

    center = np.zeros(len(indicators) * len(features))
    mode, spread = climb(likelihood, derivatives, center if start is None else start, center)
    return mode, mode + spread @ random.standard_normal(len(mode))


def _information(features: Array, shares: Array) -> Array:
    size, stretch = len(features), max(1_000_000 // (len(features) * len(shares)), 1)
    information = np.zeros((len(shares) * size,) * 2)
    for start in range(0, features.shape[1], stretch):
        own = features[:, start : start + stretch]
        weighted = shares[:, None, start : start + stretch] * own
        flat = weighted.reshape(len(information), -1)
        information -= flat @ flat.T
        for at, block in enumerate(weighted @ own.T):
            information[at * size : (at + 1) * size, at * size : (at + 1) * size] += block
    return information


def log_shares(coefficients: Array, features: Array) -> Array:
    """Categories by rows."""
    logits = np.vstack([np.zeros(features.shape[1]), coefficients.reshape(-1, len(features)) @ features])
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def choose(log_weights: Array, random: Generator) -> tuple[Array, Array]:
    """One position along the first axis for each row, and its likeliest one's chance. An undefined weight is zero."""
    log_weights = np.where(np.isfinite(log_weights), log_weights, -1e300)
    ends = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    return (ends <= random.random(ends.shape[1]) * ends[-1]).sum(axis=0), 1 / ends[-1]


def nearest(donors: Array, recipients: Array) -> tuple[Array, Array]:
    """The donors in order of their predictions, and where in that order each recipient's nearest few begin."""
    order = np.argsort(donors)
    ranked = donors[order]
    return order, np.searchsorted((ranked[:-DONORS] + ranked[DONORS:]) / 2, recipients)


def match(donors: Array, recipients: Array, random: Generator) -> Array:
    """Predictive mean matching: for each recipient, one of the donors whose predictions are nearest to its own."""
    order, starts = nearest(donors, recipients)
    return order[starts + random.integers(min(DONORS, len(donors)), size=len(starts))]


def are_scarce(donors: Array, recipients: Array, sigma: float, tolerance: float = 1.0) -> bool:
    """Whether matching would mislead, going by the predictions of a regression with this residual spread.

    Recipients beyond the donors get values that are too central. With d a recipient's prediction less its donors', and
    z that prediction standardized, Σd and Σdz over σ√n are the biases of a mean and of a slope, in standard errors. And
    where a few donors serve many recipients, the imputations vary too little.
    """
    if len(donors) < _FEWEST_DONORS:
        return True
    order, starts = nearest(donors, recipients)
    shortfalls = recipients - donors[order[starts + np.arange(DONORS)[:, None]]].mean(axis=0)
    everyone = np.concatenate([donors, recipients])
    standardized = (recipients - everyone.mean()) / (everyone.std() or 1.0)
    bias = max(abs(shortfalls.sum()), abs(shortfalls @ standardized)) / np.sqrt(len(everyone))
    uses = np.convolve(np.bincount(starts), np.full(DONORS, 1 / DONORS))
    return bool(max(bias / (_MOST_BIAS * sigma), uses @ uses / (_MOST_USES * len(recipients))) > tolerance)


def _inverse_root(information: Array, prior: float) -> Array:
    """U with U U' = (information + prior I)⁻¹. A near-perfect fit must not lose the prior in rounding."""
    prior = max(prior, 1e-13 * information.trace())
    return np.linalg.inv(np.linalg.cholesky(information + prior * np.eye(len(information)), upper=True))
