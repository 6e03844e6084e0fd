"""Sums of squares of types I (anova), II and III (car::Anova, with sum contrasts), tested with the model's errors."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from mlrflow.columns import Array
from mlrflow.design import Design, TermColumns
from mlrflow.steps.base import NotApplicable
from mlrflow.steps.fit import Fit, SumsOfSquares
from mlrflow.steps.inference import Inference


@dataclass(frozen=True)
class TermTest:
    df: int
    sum_sq: float
    statistic: float
    p_value: float
    partial_eta_squared: float


@dataclass(frozen=True)
class Anova:
    sums_of_squares: SumsOfSquares | None
    type1: dict[str, TermTest]
    type2: dict[str, TermTest] | None  # these two need every coefficient
    type3: dict[str, TermTest] | None


async def anova(fit: Fit, inference: Inference) -> Anova:
    design, kept = fit.design, inference.fit.solution.kept
    if not design.terms:
        raise NotApplicable("the model has no predictors")
    identity = np.eye(design.width)
    type1 = {term.label: _test(inference, identity[:, term.span][:, kept[term.span]]) for term in design.terms}
    if not kept.all():
        return Anova(fit.sums_of_squares, type1, None, None)
    containing: list[list[TermColumns]] = [[] for _ in design.terms]
    for term, parents in zip(design.terms, design.formula.parents, strict=True):
        for parent in parents:
            containing[parent].append(term)
    type2, type3 = {}, {}
    for term, higher in zip(design.terms, containing, strict=True):
        above = [position for other in higher for position in other.positions]
        type2[term.label] = _test(inference, inference.directions(identity[[*above, *term.positions]])[:, len(above) :])
        averaged = inference.directions(_averaged_over_levels(design, term, higher)) if higher else None
        type3[term.label] = type2[term.label] if averaged is None else _test(inference, averaged)
    return Anova(fit.sums_of_squares, type1, type2, type3)


def _test(inference: Inference, directions: Array) -> TermTest:
    solution, wald = inference.fit.solution, inference.wald(directions)
    squares = np.square(solution.effects @ directions).sum()
    return TermTest(wald.df1, float(squares), wald.statistic, wald.p_value, float(squares / (squares + solution.rss)))


def _averaged_over_levels(design: Design, term: TermColumns, higher: list[TermColumns]) -> Array:
    """The term's coefficients averaged equally over the levels of each factor that it interacts with."""
    contrasts = np.zeros((len(term.positions), design.width))
    contrasts[:, term.span] = np.eye(len(term.positions))
    own = dict(term.parts)
    for other in higher:
        if any(every_level or not encoder.levels for encoder, every_level in other.parts if encoder not in own):
            continue
        maps = [
            _recoding(size, every_level, own[encoder]) if encoder in own else np.full((1, size), 1 / (size + 1))
            for (encoder, every_level), size in zip(other.parts, other.shape, strict=True)
        ]
        contrasts[:, other.span] = reduce(np.kron, reversed(maps))
    return contrasts


def _recoding(size: int, from_every_level: bool, to_every_level: bool) -> Array:
    if from_every_level == to_every_level:
        return np.eye(size)
    return np.eye(size)[1:] - np.eye(size)[0] if from_every_level else np.eye(size + 1)[:, 1:] - 1 / (size + 1)
