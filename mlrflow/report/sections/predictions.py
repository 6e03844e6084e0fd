"""Predictions at given values, scored rows, and the what-if panel."""

import math
from collections.abc import Iterator

from mlrflow.errors import listing
from mlrflow.report.document import Bullets, Cell, Element, Panel, Paragraph, ReportTable
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.report.words.model import line
from mlrflow.steps.predict import Prediction
from mlrflow.storing import plain


def predictions(view: View) -> Iterator[Element]:
    result, outcome = view.result, view.response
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
            if view.fit.design.weights and view.fit.model.link.is_linear
            else ""
        )
        if not view.fit.model.link.is_linear:  # a single new row has no normal interval
            header, rows = [*header[:3], header[4]], [[*row[:3], row[4]] for row in rows]
        yield ReportTable("At given values", header, rows, note.strip(), "l".ljust(len(header) - 1, "r") + "l")
        if lines := list(dict.fromkeys(text for one in result.predictions[:6] if (text := _line_text(view, one)))):
            yield Bullets(lines)
    if result.scores:
        flagged = listing(f"{count:,} {flag}" for flag, count in result.scores.flagged.items())
        text = f"Scored {numbers.count(result.scores.rows, 'row')} of {result.scores.source}" + (
            f"; flagged {flagged}." if flagged else "."
        )
        yield Paragraph(text + (" The predictions are under tables/." if result.config.report.row_level else ""))
    if view.illustrated and (model := result.what_if):
        labels = [view.names.axis(control.name) for control in model.controls]
        texts = [[view.names.value(control.name, value) for value in control.values] for control in model.controls]
        scale = {
            "outcome": outcome.subject + (" (geometric mean)" if outcome.base else ""),
            "unit": outcome.subject_unit,
            "base": outcome.base,
            "factor": outcome.factor,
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
    estimate, *ends = map(view.response.raw, (one.estimate, one.conf_low, one.conf_high, one.pred_low, one.pred_high))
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
