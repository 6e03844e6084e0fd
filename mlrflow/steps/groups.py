"""The `by` option: one fit for each group from one pass, with the same coding in all, and a test of their slopes."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy import special

from mlrflow import limits
from mlrflow.columns import Array
from mlrflow.design import Design
from mlrflow.engine.buckets import Buckets, by_value
from mlrflow.errors import ModelError, listing
from mlrflow.estimators.summary import GroupFits
from mlrflow.inference.estimates import Estimate, adjusted, as_estimates, t_table
from mlrflow.steps.fit import Fit
from mlrflow.storing import HIDDEN


@dataclass(frozen=True, slots=True)
class GroupPerformance:
    r2: float
    sigma: float


@dataclass(frozen=True, slots=True)
class Group:
    n: int
    coefficients: dict[str, Estimate] | None = None
    performance: GroupPerformance | None = None
    note: str | None = None
    skipped: str | None = None


@dataclass(frozen=True)
class Heterogeneity:
    """Welch's test that a coefficient is the same in every group. It allows each group its own error variance."""

    groups: int
    statistic: float
    df1: int
    df2: float
    p_value: float
    p_adjusted: float  # Holm, across the coefficients
    i_squared: float  # the share of the variation between groups that is more than noise


@dataclass(frozen=True, eq=False)
class Grouped:
    by: str
    groups: dict[str, Group]
    group_differences: dict[str, Heterogeneity]
    group_average: dict[str, Estimate]  # weighted by rows; unlike a pooled coefficient, it adjusts for the group
    buckets: Buckets = field(metadata=HIDDEN)
    fits: GroupFits = field(metadata=HIDDEN)
    table: Array = field(metadata=HIDDEN)  # groups by coefficients by the fields of Estimate


async def fit_groups(pooled: Fit) -> Grouped:
    context, design, by = pooled.context, pooled.design, pooled.context.spec.by
    assert by
    buckets, names = await by_value(context.table, design.rows, by.column)
    if buckets.count > (
        most := min(limits.GROUP_COEFFICIENTS // design.width, limits.GROUP_CELLS // (design.width + 1) ** 2)
    ):
        raise ModelError(
            f"{buckets.count:,} groups of {design.width:,} coefficients are too many: the limit for a model of this"
            f" size is {most:,} groups. Split them between runs with 'filter', or fit one model with group effects."
        )
    fits = await pooled.estimator.fit_groups(pooled.model, buckets)
    table, test_df = await fits.infer(None)
    hidden = ~pooled.model.reported
    counts, absent, estimable = fits.counts, fits.absent & ~hidden, ~np.isnan(fits.values) | hidden
    too_small = (counts < by.min_rows) | (fits.df < 1)
    too_small[list(fits.failures)] = True
    table[too_small] = table[:, hidden] = np.nan
    estimates = as_estimates(table.reshape(-1, table.shape[-1]))
    indices = np.column_stack([fits.r2, fits.sigma]).tolist()
    groups, shown = {}, (~(absent | hidden)).tolist()
    for position, (name, n) in enumerate(zip(names, counts.tolist(), strict=True)):
        if too_small[position]:
            needed = max(by.min_rows, design.width + 1)
            few = f"it has {n:,} row{'s' * (n > 1)}, and needs {needed:,}"
            groups[name] = Group(n, skipped=fits.failures.get(position, few) if n >= needed else few)
            continue
        own = dict(zip(design.names, estimates[position * design.width : (position + 1) * design.width], strict=True))
        own, note = dict(compress(own.items(), shown[position])), None
        if not estimable[position].all():
            note = _lacks(design, absent[position], estimable[position])
        elif not fits.sigma[position]:
            note = "The fit is perfect, so there are no standard errors."
        groups[name] = Group(n, own, GroupPerformance(*indices[position]), note)
    if too_small.all() and fits.failures:
        raise ModelError(f"no group of {by.column} can be fitted. In one, {next(iter(fits.failures.values()))}.")
    if too_small.all():
        raise ModelError(f"every group of {by.column} is too small to fit: the largest has {counts.max():,} rows.")
    average = dict(zip(design.names, _average(table, counts, test_df, context.spec.level), strict=True))
    return Grouped(by.column, groups, _heterogeneity(design, table, test_df), average, buckets, fits, table)


def _average(table: Array, counts: Array, df: Array, level: float) -> list[Estimate]:
    """Over the groups that have each coefficient, with Welch and Satterthwaite's degrees of freedom."""
    rows = np.where(np.isnan(table[..., 0]), np.nan, counts[:, None])
    shares = rows / np.nansum(rows, axis=0)
    values = np.where(np.isnan(rows).all(axis=0), np.nan, np.nansum(shares * table[..., 0], axis=0))
    parts = np.square(shares * table[..., 1])
    variance = np.nansum(parts, axis=0)
    df = variance**2 / np.nansum(parts**2 / df[:, None], axis=0)
    return as_estimates(t_table(values, np.sqrt(variance), df, level))


def _lacks(design: Design, absent: Array, estimable: Array) -> str:
    names = np.array(design.names)
    parts = [f"No row has {listing(names[absent])}."] if absent.any() else []
    if (withheld := ~estimable & ~absent).any():
        parts.append(
            f"Not estimable, as it lacks a reference level or a predictor does not vary: {listing(names[withheld])}."
        )
    return " ".join(parts)


def _heterogeneity(design: Design, table: Array, df: Array) -> dict[str, Heterogeneity]:
    usable = table[..., 1] > 0
    values, weights = np.where(usable, table[..., 0], 0.0), np.where(usable, table[..., 1] ** -2.0, 0.0)
    count, shares = usable.sum(axis=0), weights / weights.sum(axis=0)
    cochran = (weights * (values - (shares * values).sum(axis=0)) ** 2).sum(axis=0)
    spread = np.where(usable, (1 - shares) ** 2 / df[:, None], 0.0).sum(axis=0) / (count**2 - 1)
    statistic, df2 = cochran / (count - 1) / (1 + 2 * (count - 2) * spread), np.minimum(1 / (3 * spread), 1e9)
    tested = np.flatnonzero((count > 1) & (np.arange(design.width) >= design.formula.intercept))
    p_values = special.fdtrc(count - 1, df2, statistic)[tested]
    return {
        design.names[at]: Heterogeneity(
            int(count[at]),
            statistic[at],
            int(count[at]) - 1,
            df2[at],
            p_value,
            p_adjusted,
            max(1 - (count[at] - 1) / cochran[at], 0.0),
        )
        for at, p_value, p_adjusted in zip(tested, p_values, adjusted(p_values), strict=True)
    }
