"""What changed since the previous period, and the index of all periods."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlrflow.errors import listing
from mlrflow.report.document import MOST_ROWS, Callout, Cell, Element, Figures, Paragraph, ReportTable, Section
from mlrflow.report.figures.overview import over_periods
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.report.words.names import quoted
from mlrflow.steps.change import Bridge, Change

_MOST_TRENDS = 8


def changes(view: View, change: Change, against: str, level: str) -> Iterator[Element]:
    if change.not_comparable:
        yield Callout(
            "plain",
            f"Model {quoted(view.name)} is not comparable with {against}",
            f"{numbers.sentence(change.not_comparable)}.",
        )
        return
    raised = sum(one.alert for one in change.slopes)
    drifted = [view.mention(key) for key, one in change.drift.items() if one.drifted]
    text = f"Against {against}, " + (
        f"{numbers.count(raised, 'slope')} of model {quoted(view.name)} changed by more than noise."
        if raised
        else f"no slope of model {quoted(view.name)} changed enough to raise an alert."
    )
    text += f" The mix of rows shifted in {listing(drifted)}." if drifted else ""
    yield Paragraph(
        text
        + (
            f" Not tested, being new, undefined or coded differently: {listing(map(view.mention, change.untested))}."
            if change.untested
            else ""
        )
    )
    ranked = sorted(change.slopes, key=lambda one: (not one.alert, one.group is not None))
    rows = [
        [
            view.coefficients[one.coefficient] + (f" ({one.group})" if one.group is not None else ""),
            *(numbers.number(value, numbers.precision(one.difference)) for value in (one.previous, one.current)),
            numbers.with_interval(one.difference, signed=True),
            numbers.p_value(one.p_adjusted),
            Cell("Changed", "warn") if one.alert else Cell("No alert", "plain"),
        ]
        for one in ranked[:MOST_ROWS]
    ]
    if rows:
        note = "Robust errors, with Holm's adjustment across every slope tested this period."
        yield ReportTable(
            "Slopes",
            ["Term", against, "Now", f"Change ({level} CI)", "Adjusted p", "Result"],
            rows,
            note,
            "lrrrrl",
            total=len(ranked),
        )
    if change.drift:
        rows = [
            [
                view.coefficients[key],
                numbers.number(one.previous_mean),
                numbers.number(one.current_mean),
                numbers.fixed(one.standardized),
                Cell("Shifted", "note") if one.drifted else Cell("Steady", "plain"),
            ]
            for key, one in change.drift.items()
        ]
        yield ReportTable(
            "Means of the predictors", ["Term", against, "Now", "Change in SDs", "Drift"], rows, align="lrrrl"
        )
    if change.bridge:
        yield _bridge(view, change.bridge, against)


def _bridge(view: View, bridge: Bridge, against: str) -> ReportTable:
    parts = {f"Change in the mean of {view.mention(key)}": value for key, value in bridge.predictors.items()}
    parts["Change at the same predictor values"] = bridge.relationship
    decimals = numbers.decimals_for(max(map(abs, parts.values())) / 10)
    rows = [
        [f"Mean in {against}", numbers.number(bridge.previous_mean, decimals)],
        *([label, numbers.number(value, decimals, signed=True)] for label, value in parts.items()),
        ["Mean now", numbers.number(bridge.current_mean, decimals)],
    ]
    return ReportTable(
        "From the previous mean to this one",
        ["Part", view.names.opening(view.outcome.axis)],
        rows,
        "The parts sum to the change, apart from rounding.",
    )


def index(periods: Mapping[str, Mapping[str, Any]]) -> Iterator[Section]:
    """From each period's stored results, the oldest first."""
    newest = list(periods.values())[-1]["models"]
    first = next(iter(newest))
    rows = []
    for label, stored in reversed(list(periods.items())):
        model, changed = stored["models"].get(first), (stored.get("changes") or {}).get("models", {}).values()
        alerts = sum(not one["passed"] for one in stored["checks"]) + sum(
            one["alert"] for change in changed for one in change["slopes"]
        )
        indices = (
            [f"{model['n']:,}", numbers.fixed(model["performance"]["r2"], 3)] if model else [numbers.UNDEFINED] * 2
        )
        rows.append(
            [
                Cell(label, link=label),
                *indices,
                Cell(numbers.count(alerts, "alert"), "warn") if alerts else Cell("None", "good"),
            ]
        )
    header = ["Period", "Rows", f"R² of {first}", "Alerts"]
    tables = [
        ReportTable(("Earlier periods" if start else ""), header, rows[start : start + MOST_ROWS], align="lrrl")
        for start in range(0, len(rows), MOST_ROWS)
    ]
    yield Section("Periods", [*tables], "summary")
    for name, model in list(newest.items())[:_MOST_TRENDS]:
        same = [
            one if (one := stored["models"].get(name)) and one["formula"] == model["formula"] else None
            for stored in periods.values()
        ]
        slopes = [key for key in model["coefficients"] if key != "(Intercept)"][:_MOST_TRENDS]
        fit = np.array([(one["performance"]["r2"] if one else None, math.nan, math.nan) for one in same], float)
        figures = [over_periods("Fit", "R² in each period.", list(periods), fit, "R²")]
        for key in slopes:
            found: list[Mapping[str, Any]] = [one["coefficients"].get(key, {}) if one else {} for one in same]
            values = np.array(
                [[one.get(field) for field in ("estimate", "conf_low", "conf_high")] for one in found], float
            )
            figures.append(
                over_periods(
                    key,
                    "The slope and its confidence interval. Much of the movement is noise; only an alert marks a real"
                    " change.",
                    list(periods),
                    values,
                    "Coefficient",
                )
            )
        yield Section(f"Model: {name}", [Paragraph(model["formula"], "formula"), Figures(figures)])
