"""Sums of squares of types I (anova), II and III (car::Anova, with sum contrasts), tested with the model's errors."""

from dataclasses import dataclass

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
        averaged = _averaged_over_levels(design, term) if higher or any(every for _, every in term.parts) else None
        type3[term.label] = type2[term.label] if averaged is None else _test(inference, inference.directions(averaged))
    return Anova(fit.sums_of_squares, type1, type2, type3)


def _test(inference: Inference, directions: Array) -> TermTest:
    solution, wald = inference.fit.solution, inference.wald(directions)
    squares = np.square(solution.effects @ directions).sum()
    return TermTest(wald.df1, float(squares), wald.statistic, wald.p_value, float(squares / (squares + solution.rss)))


def _averaged_over_levels(design: Design, term: TermColumns) -> Array:
    """The term's coefficients under sum contrasts.

    Recoding another term moves its average over levels down to what is left of it without those factors, and so to
    the first term that spans that.
    """
    contrasts = np.zeros((len(term.positions), design.width))
    contrasts[:, term.span] = np.eye(len(term.positions))
    own = dict(term.parts)
    for other in design.terms:
        theirs = dict(other.parts)
        shared, dropped = own.keys() & theirs.keys(), theirs.keys() - own.keys()
        if not dropped or any(theirs[encoder] or not encoder.levels for encoder in dropped):
            continue
        if not all(own[encoder] for encoder in own.keys() - shared) or (not shared and design.formula.intercept):
            continue
        spanning = (one for one in design.terms if shared <= dict(one.parts).keys() and (shared or one.parts[0][1]))
        if term is next(spanning, None):
            contrasts[:, other.span] = _moved(term, other)
    return contrasts


def _moved(term: TermColumns, other: TermColumns) -> Array:
    """The term's columns by the other's. The tensor has an axis for each variable of either."""
    own, axes = dict(term.parts), len(term.parts)
    tensor = np.ones(term.shape + other.shape)
    for place, ((encoder, every_level), size) in enumerate(zip(other.parts, other.shape, strict=True)):
        if encoder in own:
            pair = (list(own).index(encoder), axes + place)
            others = [axis for axis in range(tensor.ndim) if axis not in pair]
            tensor = tensor * np.expand_dims(_recoding(size, every_level, own[encoder]), others)
        else:
            tensor /= size + 1
    return tensor.reshape(len(term.positions), -1, order="F")


def _recoding(size: int, from_every_level: bool, to_every_level: bool) -> Array:
    if from_every_level == to_every_level:
        return np.eye(size)
    return np.eye(size)[1:] - np.eye(size)[0] if from_every_level else np.eye(size + 1)[:, 1:] - 1 / (size + 1)
