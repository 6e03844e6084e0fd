"""What a model says: tests of whole terms, effects, importance and predictions."""

import math
from collections.abc import Iterator

import numpy as np

from mlrflow.errors import listing
from mlrflow.report.document import MOST_ROWS, Block, Bullets, Cell, Figures, Panel, Paragraph, Table
from mlrflow.report.figures import effects as plots
from mlrflow.report.figures import marks
from mlrflow.report.figures.overview import venn
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.report.words.findings import change_text
from mlrflow.report.words.model import line
from mlrflow.steps.effects import Effect
from mlrflow.steps.importance import Importance
from mlrflow.steps.predict import Prediction
from mlrflow.steps.results import plain
from mlrflow.steps.what_if import what_if

_TYPES = {
    1: ("I", "each term is added to those before it"),
    2: ("II", "each term is added to all others that do not contain it"),
    3: ("III", "each term is added to all others, with sum contrasts"),
}
_METRICS = {"lmg": "LMG", "pmvd": "PMVD", "betasq": "β²", "car": "CAR"}
_MOST_CONTRASTS = 15


def anova(view: View) -> Iterator[Block]:
    found, fit, options = view.result.anova, view.fit, view.result.context.spec.anova
    if not (found and options and found.sums_of_squares and fit.f_test):
        return
    kind = options.type if found.type2 else 1
    sums, decimals = found.sums_of_squares, numbers.decimals_for(found.sums_of_squares.total / 1000)
    df_model, df_residual = fit.f_test.df1, fit.df_residual or 0

    def row(label: str, df: int, squares: float, *rest: str) -> list[str]:
        mean_square = numbers.number(squares / df, decimals) if df and label != "Total" else ""
        return [label, f"{df:,}", numbers.number(squares, decimals), mean_square, *rest, *[""] * (3 - len(rest))]

    tests = getattr(found, f"type{kind}")
    rows = [
        row(
            "Model", df_model, sums.explained, numbers.fixed(fit.f_test.statistic), numbers.p_value(fit.f_test.p_value)
        ),
        row("Residual", df_residual, sums.residual),
        row("Total", df_model + df_residual, sums.total),
        *(
            row(
                view.terms[key],
                one.df,
                one.sum_sq,
                numbers.fixed(one.statistic),
                numbers.p_value(one.p_value),
                numbers.fixed(one.partial_eta_squared, 3),
            )
            for key, one in list(tests.items())[: MOST_ROWS + 1]
        ),
    ]
    header = ["Source", "df", "Sum of squares", "Mean square", "F", "p", "Partial η²"]
    note = f"Type {_TYPES[kind][0]}: {_TYPES[kind][1]}. " + (
        "The other types are in tables/anova.csv." if found.type2 else "Types II and III need every coefficient."
    )
    note += " F is a Wald test with the model's standard errors." if fit.se and fit.se.kind != "classical" else ""
    yield Table("Overall", header[:-1], [cells[:-1] for cells in rows[:3]])
    yield Table("By term", header, rows[3:], note, total=len(tests))


def effects(view: View) -> Iterator[Block]:
    if not (found := view.result.effects):
        return
    if view.illustrated:
        figures = [plots.effect(view, curves) for curves in found.curves]
        figures += [plots.added_variable(view, plot) for plot in found.added_variables if view.points]
        yield Figures(figures + ([plots.plane(view, found.plane)] if found.plane else []))
    focal = {name: one for name, one in found.predictors.items() if view.result.context.is_focal(name)}
    rows = [row for name, one in focal.items() for row in _simple_slopes(view, name, one)]
    if rows:
        yield Table(
            "Simple slopes",
            ["Step", "Where", f"Difference in {view.outcome.subject} ({view.level} CI)", "p"],
            rows,
            align="ll",
        )
    factors = {view.names.opening(view.names.column(name)): one for name, one in focal.items() if one.means}
    means = [
        [f"{label}: {level}", numbers.with_interval(mean)]
        for label, one in factors.items()
        for level, mean in (one.means or {}).items()
    ]
    if means:
        note = "The average prediction if every row had that level and kept its other values."
        yield Table(
            "Adjusted means", ["Level", f"{view.names.opening(view.outcome.axis)}, with {view.level} CI"], means, note
        )
        yield _contrasts(view, factors)


def _simple_slopes(view: View, name: str, effect: Effect) -> Iterator[list[str]]:
    for other, slopes in (effect.simple_slopes or {}).items():
        size, step = view.names.step(name, view.fit.predictors[name].encoder.moments.sd)
        for value, slope in slopes.items():
            where = view.names.value(other, value if view.fit.predictors[other].levels else float(value))
            label = view.names.opening(f"{view.names.column(name)}, +{step}")
            yield [
                label,
                f"{view.names.column(other)} is {where}",
                change_text(view, view.outcome.change(slope, size)),
                numbers.p_value(slope.p_value),
            ]


def _contrasts(view: View, factors: dict[str, Effect]) -> Table:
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
            numbers.with_interval(one.difference, signed=True),
            numbers.p_value(one.difference.p_value),
            numbers.p_value(one.p_adjusted),
        ]
        for label, one in every
        if label in clearest
    ]
    options = view.result.context.spec.effects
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
    return Table("Pairwise contrasts", ["Contrast", f"Difference ({view.level} CI)", "p", "Adjusted p"], rows, note)


def importance(view: View) -> Iterator[Block]:
    if not (found := view.result.importance):
        return
    metric, values = next(iter(found.metrics.items()))
    names = {name: _METRICS.get(name, name.capitalize()) for name in found.metrics}
    ranked, ranks = sorted(values, key=lambda key: -values[key]), found.bootstrap[metric] if found.bootstrap else {}
    yield Paragraph(_importance_text(view, found, metric, names[metric], ranked))
    rows = [
        [
            view.terms[key],
            numbers.percent(found.shares[metric][key]),
            *(numbers.fixed(one[key], 3) for one in found.metrics.values()),
            *(
                [
                    numbers.span(ranks[key].conf_low, ranks[key].conf_high),
                    f"{ranks[key].rank}{' (tied)' * bool(ranks[key].tied_with)}",
                ]
                if ranks
                else []
            ),
        ]
        for key in ranked[:MOST_ROWS]
    ]
    header = [
        "Term",
        f"Share ({names[metric]})",
        *names.values(),
        *([f"{names[metric]} {view.level} CI", "Rank"] if ranks else []),
    ]
    note = "In units of R²." + (
        " First is a term's R² alone; last is its unique part." if {"first", "last"} <= names.keys() else ""
    )
    if found.sampled:
        note += (
            f" LMG is sampled from {found.sampled.orders:,} orders, with a standard error of at most"
            f" {numbers.number(max(found.sampled.std_error.values()))}."
        )
    note += "".join(f" No {name}: {reason}." for name, reason in found.left_out.items())
    yield Table("Relative importance", header, rows, note, total=len(ranked))
    if view.illustrated:
        shown, unique = ranked[: marks.MOST_BARS], found.commonality.unique
        ends = np.array([(ranks[key].conf_low, ranks[key].conf_high) for key in shown]) * 100 if ranks else None
        look_for = f"Each term's part of R² by {names[metric]}" + (
            f", with {view.level} bootstrap intervals." if ranks else "."
        )
        figures = [
            marks.bars(
                "Relative importance",
                look_for,
                [view.terms[key] for key in shown],
                np.array([100 * values[key] for key in shown]),
                "% of the outcome's variance",
                ends,
            )
        ]
        if len(unique) == 2 and found.commonality.shared >= 0:
            figures.append(venn([view.terms[key] for key in unique], list(unique.values()), found.commonality.shared))
        yield Figures(figures)


def _importance_text(view: View, found: Importance, metric: str, name: str, ranked: list[str]) -> str:
    top, shared = ranked[0], found.commonality.shared
    text = (
        f"By {name}, {view.mention(top)} has the largest share in this sample,"
        f" {numbers.percent(found.shares[metric][top])}"
    )
    if not found.bootstrap:
        text += ". Ranks often change between samples; 'importance: {bootstrap: 1000}' tests them."
    elif tied := found.bootstrap[metric][top].tied_with:
        text += f", but it is tied with {listing(map(view.mention, tied))}: resampling cannot tell them apart."
    else:
        text += ", clearly ahead of every other term."
    unique = (
        f" The terms' unique parts add up to {numbers.percent(sum(found.commonality.unique.values()))} of the variance"
    )
    if shared < -1e-9:
        return (
            f"{text}{unique}, which is more than R²: they suppress noise in each other, so the shared part is negative."
        )
    return f"{text}{unique}, and a further {numbers.percent(shared)} is shared between them."


def predictions(view: View) -> Iterator[Block]:
    result, outcome = view.result, view.outcome
    if result.predictions:
        rows = [_prediction_row(view, one) for one in result.predictions]
        header = [
            "At",
            view.names.opening(
                f"{outcome.subject} ({outcome.subject_unit})" if outcome.subject_unit else outcome.subject
            ),
            f"{view.level} CI of the mean",
            f"{view.level} prediction interval",
            "Within the data?",
        ]
        note = "Back-transformed from the log scale, so these are geometric means." if outcome.base else ""
        note += (
            " Prediction intervals are for a row of weight 1, unless the weight is given."
            if view.fit.design.weights
            else ""
        )
        yield Table("At given values", header, rows, note.strip(), "lrrrl")
        if lines := list(dict.fromkeys(text for one in result.predictions[:6] if (text := _line_text(view, one)))):
            yield Bullets(lines)
    if result.scores:
        flagged = listing(f"{count:,} {flag}" for flag, count in result.scores.flagged.items())
        text = f"Scored {numbers.count(result.scores.rows, 'row')} of {result.scores.source}" + (
            f"; flagged {flagged}." if flagged else "."
        )
        yield Paragraph(
            text + (" The predictions are under tables/." if result.context.config.report.row_level else "")
        )
    if view.illustrated and (model := what_if(view.fit)):
        labels = [view.names.axis(control.name) for control in model.controls]
        texts = [[view.names.value(control.name, value) for value in control.values] for control in model.controls]
        scale = {
            "outcome": outcome.subject + (" (geometric mean)" if outcome.base else ""),
            "unit": outcome.subject_unit,
            "base": outcome.base,
            "level": view.level,
        }
        yield Panel(plain(model) | scale | {"labels": labels, "texts": texts})


def _settings(view: View, prediction: Prediction, apart_from: str = "") -> str:
    return listing(
        (
            f"{view.names.column(name)} = {view.names.value(name, value)}"
            for name, value in prediction.at.items()
            if name != apart_from
        ),
        10,
    )


def _prediction_row(view: View, one: Prediction) -> list[str | Cell]:
    estimate, *ends = map(view.outcome.raw, (one.estimate, one.conf_low, one.conf_high, one.pred_low, one.pred_high))
    flag = Cell("No", "warn", one.flag) if one.flag else Cell("Yes", "good")
    return [
        _settings(view, one) or "any row",
        numbers.number(estimate, numbers.decimals_for((ends[1] - ends[0]) / 2)),
        numbers.span(*ends[:2]),
        numbers.span(*ends[2:]),
        flag,
    ]


def _line_text(view: View, one: Prediction) -> str | None:
    if not one.line or len(one.at) < 2 or math.isnan(one.line.slope):
        return None
    equation = line(view.outcome.label, one.line.intercept, one.line.slope, view.names.column(one.line.predictor))
    return f"At {_settings(view, one, one.line.predictor)}, the fitted line is {equation}."
