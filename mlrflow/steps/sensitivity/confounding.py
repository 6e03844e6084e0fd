"""How strong an unmeasured confounder would have to be (Cinelli and Hazlett 2020, as sensemakr).

With f = |t| / √df under classical errors, one that explains the share RV = (√(f⁴ + 4f²) - f²) / 2 of what the other
terms leave of both the predictor and the outcome would bring the estimate to zero.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlrflow.estimands.quantities import Quantity
from mlrflow.inference.estimates import critical_t
from mlrflow.steps.fit import Fit


@dataclass(frozen=True)
class Benchmark:
    """The measured term that confounds most, with its partial R² for the predictor and for the outcome."""

    term: str
    with_predictor: float
    with_outcome: float


@dataclass(frozen=True)
class Robustness:
    value: float
    to_unclear: float  # enough to bring the classical interval to zero
    strongest: Benchmark | None


def robustness(fit: Fit, found: Mapping[str, Quantity]) -> dict[str, Robustness]:
    """For each plain slope and difference of a least-squares fit."""
    model, inference = fit.inferred
    plain = {key: one for key, one in found.items() if one.kind in ("slope", "difference")}
    if not (plain and model.sums_of_squares and model.df > 1 and model.pearson):
        return {}
    contrasts = np.array([one.contrast for one in plain.values()])[:, :-1]
    directions = model.solution.to_shifted(contrasts) @ model.solution.inverse
    directions = directions / np.abs(directions).max(axis=1, keepdims=True)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    sizes = np.abs(directions @ model.solution.effects) / math.sqrt(model.pearson)
    needed = float(critical_t(model.df - 1, inference.level)) / math.sqrt(model.df - 1)
    benchmarks: dict[str, list[Benchmark]] = {key: [] for key in plain}
    for term in (one for one in fit.design.terms if model.kept[one.span].all()):
        rows = model.solution.inverse[term.span]
        own = np.linalg.qr((rows / np.abs(rows).max(axis=1, keepdims=True)).T)[0]
        explained = float(np.square(model.solution.effects @ own).sum())
        for (key, one), share in zip(plain.items(), np.square(directions @ own).sum(axis=1).tolist(), strict=True):
            if term.reads.isdisjoint(one.columns):
                benchmarks[key].append(Benchmark(term.label, share, explained / (explained + float(model.pearson))))
    return {
        key: Robustness(
            _value(size),
            _value(max(size - needed, 0.0)),
            max(benchmarks[key], key=lambda one: one.with_predictor * one.with_outcome, default=None),
        )
        for key, size, value in zip(plain, sizes.tolist(), model.combined(contrasts), strict=True)
        if math.isfinite(size + value)
    }


def _value(size: float) -> float:
    return 2 * size / (math.sqrt(size**2 + 4) + size)
