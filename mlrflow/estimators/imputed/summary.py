"""What is reported of an imputation, and the indices of fit pooled over it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrflow.columns import Array
from mlrflow.estimators.imputed.plan import Method
from mlrflow.estimators.summary import Performance, information_criteria
from mlrflow.inference.estimates import Estimate

_MOST_PATTERNS = 12


@dataclass(frozen=True)
class ImputedColumn:
    missing: int
    method: Method
    observed_mean: float  # of a number; NaN for a category, or where too few rows are behind either mean
    imputed_mean: float


@dataclass(frozen=True)
class Pattern:
    missing: list[str]
    rows: int


@dataclass(frozen=True)
class PooledCoefficient:
    missing_information: float
    df: float
    monte_carlo_error: float  # how far other imputations would typically move the estimate
    complete_case: Estimate


@dataclass(frozen=True, eq=False)
class Imputation:
    count: int
    sweeps: int
    using: list[str]
    complete_rows: int  # in the model's own columns
    columns: dict[str, ImputedColumn]
    patterns: list[Pattern]  # the commonest
    coefficients: dict[str, PooledCoefficient]


def patterns(missing: Mapping[str, Array], fewest_rows: int) -> list[Pattern]:
    masks = np.array(list(missing.values()))
    packed = np.ascontiguousarray(np.packbits(masks, axis=0).T)
    _, examples, counts = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_counts=True)
    return [
        Pattern([name for name, mask in missing.items() if mask[examples[at]]], int(counts[at]))
        for at in np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
        if counts[at] >= fewest_rows
    ]


def pooled_performance(each: Sequence[Performance]) -> Performance:
    """Means, with R² on Fisher's scale as in mice. Likelihoods of different imputed values cannot be compared."""
    means = {name: float(np.mean([one.indices[name] for one in each])) for name in each[0].indices}
    for name in ("r2", "r2_adjusted"):
        if ((values := np.array([one.indices[name] for one in each])) >= 0).all():
            means[name] = float(np.tanh(np.arctanh(np.sqrt(values)).mean()) ** 2)
    if not math.isnan(means["multiple_r"]):
        means["multiple_r"] = math.sqrt(max(means["r2"], 0.0))
    others = {name: means.pop(name) for name in each[0].others}
    changed: dict[str, Any] = means | information_criteria(math.nan, 0, 1) | {"loo_rmse": math.nan}
    return replace(each[0], **changed, others=others)
