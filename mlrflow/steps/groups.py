"""The `by` option: one fit for each group from one pass, with the same coding in all, and a test of their slopes."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from mlrflow import limits
from mlrflow.columns import Array
from mlrflow.design import Design
from mlrflow.engine.buckets import Buckets, by_value
from mlrflow.engine.passes import gather
from mlrflow.errors import ModelError, listing
from mlrflow.estimators.group_scatter import Scatter
from mlrflow.estimators.summary import SEPARATION, GroupFits
from mlrflow.inference.estimates import Estimate, as_estimates, t_table
from mlrflow.steps.fit import Fit
from mlrflow.steps.heterogeneity import Heterogeneity, heterogeneity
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

    @property
    def is_separated(self) -> bool:
        return (self.skipped or "").startswith(SEPARATION)


@dataclass(frozen=True, eq=False)
class Grouped:
    by: str
    groups: dict[str, Group]
    group_differences: dict[str, Heterogeneity]
    group_average: dict[str, Estimate]  # weighted by rows; unlike a pooled coefficient, it adjusts for the group
    buckets: Buckets = field(metadata=HIDDEN)
    fits: GroupFits = field(metadata=HIDDEN)
    table: Array = field(metadata=HIDDEN)  # groups by coefficients by the fields of Estimate

    @property
    def can_be_fitted_apart(self) -> bool:
        """As imputation and Firth's penalty need."""
        return self.buckets.count <= limits.GROUPS_FITTED_APART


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
    (table, test_df), scatter = await gather(fits.infer(None), fits.scatter())
    failures = fits.failures
    if buckets.count > limits.GROUPS_FITTED_APART:  # their advice is Firth's penalty, which would be refused
        failures = {place: text.partition(". Use 'method: firth'")[0] for place, text in failures.items()}
    hidden = ~pooled.model.reported
    counts, absent, estimable = fits.counts, fits.absent & ~hidden, ~np.isnan(fits.values) | hidden
    too_small = (counts < by.min_rows) | (fits.df < 1)
    too_small[list(failures)] = True
    table[too_small] = table[:, hidden] = np.nan
    estimates = as_estimates(table.reshape(-1, table.shape[-1]))
    indices = np.column_stack([fits.r2, fits.sigma]).tolist()
    groups, shown = {}, (~(absent | hidden)).tolist()
    for position, (name, n) in enumerate(zip(names, counts.tolist(), strict=True)):
        if too_small[position]:
            needed = max(by.min_rows, design.width + 1)
            few = f"it has {n:,} row{'s' * (n > 1)}, and needs {needed:,}"
            groups[name] = Group(n, skipped=failures.get(position, few) if n >= needed else few)
            continue
        own = dict(zip(design.names, estimates[position * design.width : (position + 1) * design.width], strict=True))
        own, note = dict(compress(own.items(), shown[position])), None
        if not estimable[position].all():
            note = _lacks(design, absent[position], estimable[position])
        elif not fits.sigma[position]:
            note = "The fit is perfect, so there are no standard errors."
        groups[name] = Group(n, own, GroupPerformance(*indices[position]), note)
    if too_small.all() and failures:
        raise ModelError(f"no group of {by.column} can be fitted. In one, {next(iter(failures.values()))}.")
    if too_small.all():
        raise ModelError(f"every group of {by.column} is too small to fit: the largest has {counts.max():,} rows.")
    average = dict(zip(design.names, _average(table, counts, test_df, context.spec.level), strict=True))
    return Grouped(
        by.column, groups, _differences(pooled, fits, scatter, table, test_df), average, buckets, fits, table
    )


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


def _differences(
    pooled: Fit, fits: GroupFits, scatter: Scatter, table: Array, test_df: Array
) -> dict[str, Heterogeneity]:
    """With HC2 errors, unless the model's own allow for something that those do not."""
    design, spec, kind = pooled.design, pooled.context.spec, pooled.estimator.errors.kind
    values, own, rows = table[..., 0], np.square(table[..., 1]), np.minimum(scatter.rows, test_df[:, None])
    if spec.method == "firth":  # a separated group leaves almost no residuals
        variances = np.maximum(own, scatter.robust)
    elif kind == "classical":
        variances = own * scatter.robust / scatter.classical
    elif kind.startswith("hc") and not spec.impute:
        variances = scatter.robust
    else:  # a sandwich of a few clusters runs small, which adds up over many groups
        variances = own * (1 + 3 / rows)
    tested = np.flatnonzero(
        (np.isfinite(values).sum(axis=0) > 1) & (np.arange(design.width) >= design.formula.intercept)
    )
    found = heterogeneity(values, variances, rows, fits.df, scatter, tested)
    return {design.names[at]: one for at, one in zip(tested, found, strict=True)}
