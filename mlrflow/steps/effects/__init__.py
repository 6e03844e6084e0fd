"""The effects step: predictions and slopes averaged over the fitted rows, on the scale of the formula's left side."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from mlrflow.columns import Array as Array
from mlrflow.columns import level_name
from mlrflow.design.predictors import Predictor, Value
from mlrflow.engine.passes import gather, gather_named
from mlrflow.estimands.averages import Averages, averages_of
from mlrflow.estimators.context import Context, NotApplicable
from mlrflow.formula import Expression
from mlrflow.inference.estimates import Estimate, adjusted
from mlrflow.inference.wald import Inference
from mlrflow.steps.effects.plots import AddedVariable, Curves, Plane, added_variable, curves, plane, spread_of
from mlrflow.steps.fit import Fit
from mlrflow.storing import HIDDEN, INLINE

_ALL_PAIRS_UP_TO = 12  # levels; past that, each level is compared with the first
_DEFAULT_PLOTS = 4


@dataclass(frozen=True)
class Contrast:
    difference: Estimate = field(metadata=INLINE)
    p_adjusted: float


@dataclass(frozen=True)
class Effect:
    average_slope: Estimate | None = None
    simple_slopes: dict[str, dict[str, Estimate]] | None = None  # by second predictor, then by its value
    means: dict[str, Estimate] | None = None
    contrasts: dict[str, Contrast] | None = None
    along: Expression | None = field(default=None, metadata=HIDDEN)  # what the simple slopes are per unit of


@dataclass(frozen=True, eq=False)
class Effects:
    predictors: dict[str, Effect] = field(metadata=INLINE)
    curves: list[Curves] = field(metadata=HIDDEN)
    added_variables: list[AddedVariable] = field(metadata=HIDDEN)
    plane: Plane | None = field(metadata=HIDDEN)


async def effects(fit: Fit) -> Effects:
    context, chosen, (model, inference) = fit.context, fit.context.spec.effects, fit.inferred
    assert chosen
    if not fit.predictors:
        raise NotApplicable("the model has no predictors")
    averages, ranked = averages_of(context.stacked, model), _by_strength(context, fit)
    for_plots = averages_of(context.stacked, model, fit.sample)
    pairs = _interacting(fit, ranked)
    alone = [[one] for one in ranked if not any(one in pair for pair in pairs)]
    shown = [*pairs, *alone][:_DEFAULT_PLOTS]
    if chosen.show is not None:
        shown = [found for names in chosen.show if (found := _named(fit, names))]
        pairs += [pair for pair in shown if len(pair) == 2 and pair not in pairs]
    numeric = [one for one in ranked if not one.levels] if len(fit.design.terms) > 1 else []
    partialled = numeric[:1] if chosen.added_variable is None else _named(fit, chosen.added_variable)
    found, lines, surface = await gather(
        gather_named(
            {
                name: _effect(averages, inference, one, [pair[1] for pair in pairs if pair[0] is one], chosen.adjust)
                for name, one in fit.predictors.items()
            }
        ),
        gather(*(curves(for_plots, fit, *predictors) for predictors in shown)),
        plane(for_plots, fit),
    )
    plots = [plot for one in partialled if (plot := added_variable(fit, one))]
    return Effects(found, lines, plots, surface)


def _named(fit: Fit, names: list[str]) -> list[Predictor]:
    """Those of them that selection has not left out."""
    return [fit.predictors[key] for key in dict.fromkeys(name.strip("`") for name in names) if key in fit.predictors]


def _by_strength(context: Context, fit: Fit) -> list[Predictor]:
    sizes = np.nan_to_num([abs(estimate.statistic) for estimate in fit.coefficients.values()])
    candidates = [one for name, one in fit.predictors.items() if context.spec.is_focal(name)]
    return sorted(
        candidates, key=lambda one: -max((sizes[t.span].max() for t in fit.design.readers[one.name]), default=0)
    )


def _interacting(fit: Fit, ranked: list[Predictor]) -> list[list[Predictor]]:
    """Pairs that share an interaction; a number goes first, to lie along the axis."""
    pairs: dict[tuple[Predictor, ...], None] = {}
    for term in fit.design.terms:
        if len(term.parts) > 1:
            members = [fit.predictors[name] for name in fit.predictors if name in term.reads]
            for pair in combinations(sorted(members, key=lambda one: bool(one.levels)), 2):
                if any(one in ranked for one in pair):
                    pairs[pair] = None
    return [list(pair) for pair in pairs][:20]


async def _effect(
    averages: Averages, inference: Inference, one: Predictor, others: list[Predictor], adjust: str
) -> Effect:
    if not one.levels:
        spreads = {other: spread_of(other) for other in others}
        overall, *simple = await gather(averages.slope(one, {}), *(averages.rate(one, {o: spreads[o]}) for o in others))
        by_value = {
            other.name: dict(zip(map(_spelled, spreads[other]), slopes.estimates(inference), strict=True))
            for other, (_, slopes) in zip(others, simple, strict=True)
        }
        return Effect(overall.estimates(inference)[0], by_value or None, along=simple[0][0] if simple else None)
    settings, count = {one: one.levels}, len(one.levels)
    pairs = list(combinations(range(count), 2)) if count <= _ALL_PAIRS_UP_TO else [(0, k) for k in range(1, count)]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    means, gaps = await gather(averages.at(settings), averages.differences(settings, second, first))
    differences = gaps.estimates(inference)
    p_values = adjusted(np.array([difference.p_value for difference in differences]), adjust).tolist()
    contrasts = {
        f"{one.levels[high]} - {one.levels[low]}": Contrast(difference, p_value)
        for (low, high), difference, p_value in zip(pairs, differences, p_values, strict=True)
    }
    slope = differences[0] if one.kind == "logical" and differences else None  # as R treats TRUE and FALSE, 1 and 0
    return Effect(slope, None, dict(zip(one.levels, means.estimates(inference), strict=True)), contrasts)


def _spelled(value: Value) -> str:
    return value if isinstance(value, str) else level_name(value)
