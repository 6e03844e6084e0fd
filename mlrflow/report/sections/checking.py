"""Whether a model can be trusted: diagnostics, sensitivity and validation."""

import math
from collections.abc import Iterator
from itertools import islice

from mlrflow.errors import listing
from mlrflow.report.document import MOST_ROWS, Block, Bullets, Figures, Paragraph, Table
from mlrflow.report.figures import diagnostics as plots
from mlrflow.report.figures.prediction import observed_against_predicted
from mlrflow.report.sections.summary import change_header, strongest
from mlrflow.report.view import View
from mlrflow.report.words import diagnostics as words
from mlrflow.report.words import findings, numbers
from mlrflow.report.words.model import scheme_name
from mlrflow.steps.diagnostics.collinearity import Collinearity, NearDependency
from mlrflow.steps.validate import Measured


def diagnostics(view: View) -> Iterator[Block]:
    if not (found := view.result.diagnostics):
        return
    rows = [
        [
            one.check,
            words.status_cell(found.verdicts[key]),
            one.evidence + (f" {one.if_minor}" if found.verdicts[key] == "minor" else ""),
        ]
        for key, one in words.advice(view).items()
    ]
    yield Table("Assumptions", ["Check", "Status", "Evidence"], rows, align="lll")
    yield from words.callouts(view)
    if view.illustrated:
        yield Figures(plots.figures(view, found))
    yield from _collinearity(view, found.design, found.verdicts["collinearity"] != "ok")
    if found.verdicts["influence"] != "ok" and found.influence.most_influential:
        rows = [
            [one.row, *map(numbers.fixed, (one.cooks_distance, one.leverage, one.studentized))]
            for one in found.influence.most_influential
        ]
        yield Table("Most influential rows", ["Row", "Cook's distance", "Leverage", "Studentized residual"], rows)


def _collinearity(view: View, design: Collinearity, inflated: bool) -> Iterator[Block]:
    if not design.collinearity:
        return
    if inflated or not view.illustrated:
        rows = [
            [
                view.terms[key],
                numbers.fixed(one.gvif),
                numbers.span(one.conf_low, one.conf_high),
                str(one.df),
                numbers.fixed(one.gvif_adjusted),
                ("interaction or power" if one.structural else ""),
            ]
            for key, one in islice(design.collinearity.items(), MOST_ROWS)
        ]
        header = ["Term", "GVIF", f"{view.level} CI", "df", "SE inflated by", "Harmless cause"]
        width = len(header) - (not any(one.structural for one in design.collinearity.values()))
        yield Table("Variance inflation", header[:width], [row[:width] for row in rows], total=len(design.collinearity))
    if inflated and design.near_dependencies:
        yield Paragraph(
            "These columns move together. The percentages are the shares of each slope's variance that the dependency"
            " causes:"
        )
        yield Bullets([_entangled(view, one) for one in design.near_dependencies[:5]])


def _entangled(view: View, dependency: NearDependency) -> str:
    shares = (
        f"{view.mention(key)} ({numbers.percent(share)})" for key, share in dependency.variance_proportions.items()
    )
    return f"Condition index {numbers.fixed(dependency.condition_index, 0)}: {listing(shares, 8)}."


def sensitivity(view: View) -> Iterator[Block]:
    if not (checked := view.result.sensitivity):
        return
    everything = findings.statements(view)
    rows = []
    for one in strongest(everything, MOST_ROWS):
        cells = []
        for name, variant in checked.variants.items():
            if (other := one.finding.variants.get(name)) is None:
                cells.append(numbers.UNDEFINED)
            else:
                outcome = view.names.outcome(variant.design)
                cells.append(
                    numbers.with_interval(outcome.change(other, one.size), True, ("%" if outcome.base else ""))
                )
        rows.append(
            [
                view.names.opening(one.label),
                findings.verdict(view, one, detailed=False),
                findings.change_text(view, one.change),
                *cells,
            ]
        )
    described = [
        f"{numbers.sentence(name)}: {one.description.removeprefix('without ')}"
        + (f" ({listing(one.omitted_rows, 4)})" if one.omitted_rows and one.n + 5 >= view.fit.n else "")
        + "."
        for name, one in checked.variants.items()
    ]
    described += [f"{numbers.sentence(name)} was not fitted: {reason}." for name, reason in checked.left_out.items()]
    yield Paragraph(
        "A finding holds if every interval excludes zero on the same side, and no estimate on the same scale moves by"
        " more than half."
    )
    header = ["Predictor", "Holds up?", "As fitted", *map(numbers.sentence, checked.variants)]
    yield Table(change_header(view), header, rows, " ".join(described), "ll", total=len(everything))


def validation(view: View) -> Iterator[Block]:
    if not (held_out := view.result.validate):
        return
    text = (
        f"By {scheme_name(view)}, the typical error on a new row is {view.outcome.error(held_out.rmse.estimate)},"
        f" against {view.outcome.error(held_out.training_rmse)} on the rows used for fitting."
    )
    if held_out.gap > 0.2 * held_out.training_rmse:
        text += " A gap that large means that the model fits noise, or that the held-out rows differ."
    if not math.isnan(held_out.coverage):
        text += (
            f" Classical {view.level} prediction intervals covered {numbers.fixed(100 * held_out.coverage, 1)}% of the"
            " held-out rows."
        )
    yield Paragraph(text)
    rows = [
        [name, *measured_cells(one)]
        for name, one in (("RMSE", held_out.rmse), ("MAE", held_out.mae), ("R²", held_out.r2))
    ]
    yield Table(
        "Held-out error",
        ["Measure", "Estimate", "SE"],
        rows,
        "R² is against predicting the training rows' mean, so it can be negative.",
    )
    if view.illustrated and held_out.points.size:
        yield Figures([observed_against_predicted(view, held_out.points)])


def measured_cells(one: Measured) -> list[str]:
    decimals = numbers.decimals_for(one.std_error)
    return [numbers.number(one.estimate, decimals), numbers.number(one.std_error, decimals)]
