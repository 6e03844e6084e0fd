"""Effect plots, simple slopes, adjusted means and contrasts."""

from collections.abc import Iterator

import numpy as np

from mlrflow.formula import Name
from mlrflow.report.document import Element, Figures, ReportTable
from mlrflow.report.figures import effects as plots
from mlrflow.report.sections.summary import change_header
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.report.words.findings import step_of
from mlrflow.steps.effects import Effect

_MOST_CONTRASTS = 15


def effects(view: View) -> Iterator[Element]:
    if not (found := view.result.effects):
        return
    if view.illustrated:
        figures = [plots.effect(view, curves) for curves in found.curves]
        figures += [plots.added_variable(view, plot) for plot in found.added_variables if view.points]
        yield Figures(figures + ([plots.plane(view, found.plane)] if found.plane else []))
    focal = {name: one for name, one in found.predictors.items() if view.result.spec.is_focal(name)}
    rows = [row for name, one in focal.items() for row in _simple_slopes(view, name, one)]
    if rows:
        yield ReportTable(
            "Simple slopes",
            ["Step", "Where", change_header(view, view.response), "p"],
            rows,
            align="ll",
        )
    factors = {view.names.opening(view.names.column(name)): one for name, one in focal.items() if one.means}
    means = [
        [f"{label}: {level}", numbers.with_interval(view.response.scaled(mean))]
        for label, one in factors.items()
        for level, mean in (one.means or {}).items()
    ]
    if means:
        note = "The average prediction if every row had that level and kept its other values."
        yield ReportTable(
            "Adjusted means", ["Level", f"{view.names.opening(view.response.axis)}, with {view.level} CI"], means, note
        )
        yield _contrasts(view, factors)


def _simple_slopes(view: View, name: str, effect: Effect) -> Iterator[list[str]]:
    for other, slopes in (effect.simple_slopes or {}).items():
        subject, step, size = step_of(view, effect.along or Name(name))
        label = view.names.opening(f"{subject}, {step}")
        for value, slope in slopes.items():
            where = view.names.value(other, value if view.fit.predictors[other].levels else float(value))
            yield [
                label,
                f"{view.names.column(other)} is {where}",
                view.response.change_text(view.response.change(slope, size)),
                numbers.p_value(slope.p_value),
            ]


def _contrasts(view: View, factors: dict[str, Effect]) -> ReportTable:
    every = [
        (f"{label}: {pair.replace(' - ', ' − ')}", one)
        for label, effect in factors.items()
        for pair, one in (effect.contrasts or {}).items()
    ]
    clearest = {
        label for label, _ in sorted(every, key=lambda pair: np.nan_to_num(pair[1].p_adjusted, nan=2))[:_MOST_CONTRASTS]
    }
    rows = [
        [
            label,
            numbers.with_interval(view.response.scaled(one.difference), signed=True),
            numbers.p_value(one.difference.p_value),
            numbers.p_value(one.p_adjusted),
        ]
        for label, one in every
        if label in clearest
    ]
    options, unit = view.result.spec.effects, ", percentage points" if view.response.factor != 1 else ""
    method = options.adjust.capitalize() if options and options.adjust != "none" else None
    note = (
        f"{method}'s adjustment is within each factor; the intervals are not adjusted."
        if method
        else "Not adjusted for multiplicity."
    )
    note += (
        f" The {len(rows)} clearest of {len(every):,}; tables/effects.csv has them all."
        if len(rows) < len(every)
        else ""
    )
    return ReportTable(
        "Pairwise contrasts", ["Contrast", f"Difference{unit} ({view.level} CI)", "p", "Adjusted p"], rows, note
    )
