"""What changed since the previous period, judged from its stored results alone.

Each period stores a baseline: slopes with robust errors, and the means of the design's columns. Periods share no rows,
so the variance of a difference is the sum of the two variances.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mlrflow.columns import Array, next_summary
from mlrflow.config import Source
from mlrflow.config.schema import Changes
from mlrflow.config.standard_errors import ROBUST
from mlrflow.design import Design, TermColumns
from mlrflow.formula import columns_of, parse_expression
from mlrflow.inference.estimates import Estimate, adjusted, as_estimates, t_table
from mlrflow.steps.fit import Fit
from mlrflow.steps.groups import Grouped
from mlrflow.storing import INLINE

_ENDLESS_DF = 1e9  # stands for a z test, since JSON has no infinity
_DRIFT = 0.25  # standard deviations


@dataclass(frozen=True, slots=True)
class Slope:
    estimate: float
    std_error: float
    df: float


@dataclass(frozen=True)
class ColumnSummary:
    term: str
    meaning: str  # equal in two periods only if the coefficient means the same in both
    mean: float
    sd: float


@dataclass(frozen=True)
class Baseline:
    specification: dict[str, str]
    n: int
    outcome_mean: float
    columns: dict[str, ColumnSummary]
    slopes: dict[str, Slope]
    groups: dict[str, dict[str, Slope]] = field(default_factory=dict)


@dataclass(frozen=True)
class SlopeChange:
    coefficient: str
    group: str | None
    previous: float
    current: float
    difference: Estimate = field(metadata=INLINE)
    p_adjusted: float = math.nan  # Holm, across every slope of every model and group
    alert: bool = False


@dataclass(frozen=True)
class Drift:
    previous_mean: float
    current_mean: float
    standardized: float
    drifted: bool


@dataclass(frozen=True)
class Bridge:
    """The change in the outcome's mean. `predictors` and `relationship` sum to it (Oaxaca and Blinder's method)."""

    previous_mean: float
    current_mean: float
    predictors: dict[str, float]  # by term: the change in its mean, times its slope averaged over both periods
    relationship: float  # the rest: what would have changed with the predictors held still


@dataclass(frozen=True)
class Change:
    not_comparable: str | None = None
    slopes: list[SlopeChange] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)  # coefficients that are new, undefined or coded differently
    drift: dict[str, Drift] = field(default_factory=dict)
    bridge: Bridge | None = None


async def baseline(fit: Fit, grouped: Grouped | None) -> Baseline | None:
    if not fit.inference or not fit.design.formula.intercept:
        return None
    context, design, spec = fit.context, fit.design, fit.context.spec
    means, spreads = await fit.estimator.column_moments(fit.model)
    source = context.config.data[context.table.name]
    learned = {
        name: context.table.columns[name].fingerprint
        for name in design.formula.columns
        if any(next_summary(parse_expression(text)) for text in _derivation(source, [name]).values())
    }
    columns = {
        design.names[at]: ColumnSummary(term.label, _meaning(design, term, learned), means[at], spreads[at])
        for term in design.terms
        for at in term.positions
    }
    derived = _derivation(source, [*design.formula.columns, *spec.role_columns])
    specification = {
        "formula": fit.formula,
        "outcome": " ".join(
            [str(design.outcome.expression), *(learned[one] for one in design.outcome.reads if one in learned)]
        ),
        "weights": spec.weights or "",
        "by": spec.by.column if spec.by else "",
        "derived columns": "; ".join(f"{name} = {text}" for name, text in derived.items()),
        "filter": source.filter or "",
    }
    if not fit.model.link.is_linear:
        specification["family"] = f"{fit.model.family.name} ({fit.model.link.name})"
    errors = ROBUST if fit.inference.errors.kind == "classical" else None
    robust = (await fit.estimator.infer(fit.model, errors) if errors else None) or fit.inference
    values = np.array([estimate.estimate for estimate in fit.coefficients.values()])
    slopes, groups = _slopes(design, robust.table(values, np.eye(design.width)), robust.df), {}
    if grouped:
        each = zip(grouped.groups.items(), *await grouped.fits.infer(errors), strict=True)
        found = {name: _slopes(design, table, df) for (name, group), table, df in each if not group.skipped}
        groups = {name: own for name, own in found.items() if own}
    outcome_mean = means[-1] + sum(offset.moments.mean for offset in design.offsets)
    return Baseline(specification, fit.n, outcome_mean, columns, slopes, groups)


def _slopes(design: Design, table: Array, df: Array) -> dict[str, Slope]:
    rows = zip(design.names[1:], table[1:, :2].tolist(), strict=True)
    return {name: Slope(b, se, min(float(df), _ENDLESS_DF)) for name, (b, se) in rows if math.isfinite(b + se)}


def _derivation(source: Source, names: Iterable[str]) -> dict[str, str]:
    """The entries of `derive` that these columns come from, however indirectly."""
    wanted, found = set(names), {}
    for name, text in reversed(source.derive.items()):
        if name in wanted:
            found[name] = text
            wanted.update(columns_of(parse_expression(text)))
    return found


def _meaning(design: Design, term: TermColumns, learned: Mapping[str, str]) -> str:
    """Reference levels, centring and bases are learned anew each period, here and in the term's interactions.

    So are the derived columns in `learned`, which has their fingerprints.
    """
    own = {encoder for encoder, _ in term.parts}
    related = [other for other in design.readers[min(term.reads)] if own <= {encoder for encoder, _ in other.parts}]
    coding = [
        (
            str(encoder.expression),
            encoder.levels[:1],
            encoder.basis and encoder.basis.learned,
            *filter(None, map(learned.get, encoder.reads)),
        )
        for other in related
        for encoder, _ in other.parts
    ]
    return hashlib.sha256(repr(coding).encode()).hexdigest()[:12]


def changes(
    current: Mapping[str, Baseline | None], previous: Mapping[str, Baseline], options: Changes
) -> dict[str, Change]:
    found = {name: _compare(now, previous.get(name), 1 - options.alpha) for name, now in current.items()}
    p_values = iter(adjusted(np.array([one.difference.p_value for change in found.values() for one in change.slopes])))

    def tested(one: SlopeChange) -> SlopeChange:
        p_value, large = float(next(p_values)), abs(one.difference.estimate) >= options.min_size * abs(one.previous)
        return replace(one, p_adjusted=p_value, alert=p_value < options.alpha and large)

    return {name: replace(change, slopes=list(map(tested, change.slopes))) for name, change in found.items()}


def _compare(now: Baseline | None, before: Baseline | None, level: float) -> Change:
    if now is None:
        return Change("only models with standard errors and an intercept are tested for change")
    if before is None:
        return Change("the previous period has no results for this model")
    for key in now.specification | before.specification:
        if (old_value := before.specification.get(key, "")) != (new_value := now.specification.get(key, "")):
            return Change(f"its {key} changed from '{old_value}' to '{new_value}'")
    same = [
        name
        for name, one in now.columns.items()
        if name in before.columns and before.columns[name].meaning == one.meaning
    ]
    pairs: dict[tuple[str, str | None], tuple[Slope, Slope]] = {}
    for group, new in [(None, now.slopes), *now.groups.items()]:
        old = before.slopes if group is None else before.groups.get(group, {})
        pairs |= {(name, group): (old[name], new[name]) for name in same if name in old and name in new}
    slopes = [
        SlopeChange(name, group, earlier.estimate, later.estimate, difference)
        for ((name, group), (earlier, later)), difference in zip(
            pairs.items(), _welch(pairs.values(), level), strict=True
        )
    ]
    pooled = [one for one in slopes if one.group is None]
    untested = [name for name in now.columns if name not in {one.coefficient for one in pooled}]
    drift = {name: _drift(before.columns[name], now.columns[name], before.n, now.n) for name in same}
    return Change(
        None, slopes, untested, drift, None if "family" in now.specification else _bridge(now, before, pooled)
    )


def _welch(pairs: Iterable[tuple[Slope, Slope]], level: float) -> list[Estimate]:
    numbers = np.array([[(one.estimate, one.std_error**2, one.df) for one in pair] for pair in pairs])
    estimates, variances, df = numbers.reshape(-1, 2, 3).T
    variance = variances.sum(axis=0)
    return as_estimates(
        t_table(estimates[1] - estimates[0], np.sqrt(variance), variance**2 / (variances**2 / df).sum(axis=0), level)
    )


def _drift(before: ColumnSummary, now: ColumnSummary, n_before: int, n_now: int) -> Drift:
    size = (now.mean - before.mean) / (math.hypot(before.sd, now.sd) / math.sqrt(2) or math.inf)
    return Drift(before.mean, now.mean, size, abs(size) > max(_DRIFT, 3 * math.sqrt(1 / n_before + 1 / n_now)))


def _bridge(now: Baseline, before: Baseline, slopes: list[SlopeChange]) -> Bridge:
    parts: dict[str, float] = {}
    for one in slopes:
        column, earlier = now.columns[one.coefficient], before.columns[one.coefficient]
        parts[column.term] = (
            parts.get(column.term, 0.0) + (column.mean - earlier.mean) * (one.previous + one.current) / 2
        )
    return Bridge(
        before.outcome_mean, now.outcome_mean, parts, now.outcome_mean - before.outcome_mean - sum(parts.values())
    )
