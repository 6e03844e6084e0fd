"""The first screen."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from mlrflow.errors import listing
from mlrflow.estimators.penalized import Tuning
from mlrflow.report.document import Bar, Cell, Element, Facts, Paragraph, ReportTable
from mlrflow.report.estimators import method_name, wordings
from mlrflow.report.sections import groups
from mlrflow.report.view import View
from mlrflow.report.words import cautions, comparison, diagnostics, findings, numbers
from mlrflow.report.words.findings import Statement
from mlrflow.report.words.model import fit_sentence, scheme_name
from mlrflow.report.words.names import errors_name, quoted
from mlrflow.report.words.scale import Scale, difference_of
from mlrflow.results import Results
from mlrflow.steps.validate import HeldOut

_MOST_FINDINGS = 12
_MOST_ALERTS = 8


def lead(results: Results, views: Mapping[str, View]) -> View:
    """The model that the first comparison prefers, or the simpler of its leaders; else the first model."""
    for one in results.comparisons.values():
        if leaders := one.verdict.contenders:
            tied = one.verdict.basis == "close"
            return views[
                one.verdict.winner
                or (min(leaders, key=lambda name: one.models[name].coefficients_fitted) if tied else leaders[0])
            ]
    return next(iter(views.values()))


def summary(results: Results, views: Mapping[str, View]) -> Iterator[Element]:
    view, raised = lead(results, views), cautions.alerts(results)
    yield from raised[:_MOST_ALERTS]
    if len(raised) > _MOST_ALERTS:
        yield Paragraph(f"There are {len(raised) - _MOST_ALERTS:,} more alerts below.")
    yield from first_screen(view, f"From model {quoted(view.name)}, one of {len(views)}: " if len(views) > 1 else "")
    yield from cautions.about_the_data(results)
    yield from (comparison.verdict(name, one) for name, one in results.comparisons.items())
    counts = {other.name: len(cautions.cautions(other)) for other in views.values() if other is not view}
    if others := [f"{name} ({count})" for name, count in counts.items() if count]:
        yield Paragraph(f"Other models have cautions of their own, in their sections: {listing(others, 10)}.", "small")


def first_screen(view: View, source: str = "") -> Iterator[Element]:
    yield Paragraph(headline(view), "lead")
    yield Paragraph(
        source + (view.fit.formula if len(view.fit.formula) < 200 else f"{view.fit.formula[:200]} …"), "small"
    )
    yield Facts(facts(view))
    if view.result.grouped:
        yield from groups.differences(view, view.result.grouped)
    elif view.result.findings:
        yield findings_table(view, _MOST_FINDINGS)
    elif view.tuning:
        yield _largest_slopes(view, view.tuning)
    yield from cautions.cautions(view)
    yield from diagnostics.hints(view)


def _largest_slopes(view: View, tuning: Tuning) -> ReportTable:
    sizes = tuning.standardized
    shown = sorted((key for key in sizes if sizes[key]), key=lambda key: -abs(sizes[key]))[:_MOST_FINDINGS]
    rows = [
        [view.coefficients[key], numbers.number(view.fit.coefficients[key].estimate), numbers.fixed(sizes[key])]
        for key in shown
    ]
    note = "Shrunk slopes have no intervals, and so no verdicts." + (
        f" The {len(shown)} largest of {len(sizes):,}." if len(shown) < len(sizes) else ""
    )
    return ReportTable("", ["Term", "Per unit", "Standardized"], rows or [["Every slope is zero", "", ""]], note)


def headline(view: View) -> str:
    result, held_out = view.result, view.result.validate
    if result.grouped:
        return groups.headline(view, result.grouped)
    if held_out and (view.predicting or not result.findings):
        return _held_out_headline(view, held_out)
    tested = any(not math.isnan(one.value.conf_low) for one in (result.findings or {}).values())
    return findings.headline(view) if tested else fit_sentence(view)


def _held_out_headline(view: View, held_out: HeldOut) -> str:
    opening, error = (
        f"On held-out rows the model predicts {view.response.subject}",
        view.response.error(held_out.rmse.estimate),
    )
    useful = held_out.r2.estimate > 2 * (0 if math.isnan(held_out.r2.std_error) else held_out.r2.std_error)
    if area := held_out.losses.get("auc"):
        ranked = f"a row with the event above one without it in {numbers.percent(area.estimate)} of pairs (AUC)"
        if not useful:
            return f"{opening} no better than the overall rate does. It ranks {ranked}, where chance gives 50%."
        return f"{opening} better than the overall rate does, and ranks {ranked}."
    if not useful:
        return f"{opening} no better than its mean does, with a typical error of {error}."
    whole = "variance" if view.fit.model.link.is_linear else "deviance"
    share = numbers.percent(held_out.r2.estimate)
    return f"{opening} with a typical error of {error}, and accounts for {share} of its {whole}."


def facts(view: View) -> list[tuple[str, str]]:
    fit, held_out, indices = view.fit, view.result.validate, view.fit.performance
    items = [(f"{fit.n:,} of {fit.rows.eligible:,}", "rows used")]
    items += [fact for one in wordings(view) for fact in one.facts()]
    if grouped := view.result.grouped:
        items.append((f"{sum(not group.skipped for group in grouped.groups.values()):,}", "groups fitted"))
    else:
        explained = "uncentred R²" if indices.r2_kind == "uncentred" else f"{view.explained[1]} explained"
        items.append((numbers.percent(indices.r2), f"{explained} in the fitted rows" if held_out else explained))
        if held_out and (area := held_out.losses.get("auc")):
            items.append((numbers.fixed(area.estimate), f"AUC, by {scheme_name(view)}"))
        elif held_out:
            items.append((_give_or_take(view, held_out.rmse.estimate), f"typical error, by {scheme_name(view)}"))
        elif not math.isnan(indices.loo_rmse) and not view.result.selection:
            items.append((_give_or_take(view, indices.loo_rmse), "typical error on an unseen row"))
    if not fit.se or not fit.model.link.is_linear:
        items.append((numbers.sentence(method_name(view)), "method"))
    return items + [(numbers.sentence(errors_name(fit.se)), "standard errors")] * bool(fit.se)


def _give_or_take(view: View, error: float) -> str:
    return numbers.sentence(view.response.error(error)) if view.response.base else f"±{view.response.error(error)}"


def change_header(view: View, scale: Scale) -> str:
    if scale.ratio:
        return f"{numbers.sentence(scale.ratio)} ({view.level} CI)"
    unit = "%" if scale.base else difference_of("", scale.unit).strip()
    return f"Difference in {scale.subject}{f', {unit}' if unit else ''} ({view.level} CI)"


def strongest(found: Sequence[Statement], most: int) -> list[Statement]:
    """In the model's order. Each predictor gets a row before any gets a second."""
    ranked = sorted(found, key=lambda one: -abs(one.change.statistic) if one.change.std_error > 0 else 0)
    seen: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for one in ranked:
        seen[one.finding.quantity.columns] += 1
        turns[one.key] = seen[one.finding.quantity.columns]
    ranked.sort(key=lambda one: turns[one.key])
    kept = {one.key for one in ranked[:most]}
    return [one for one in found if one.key in kept]


def findings_table(view: View, most: int) -> ReportTable:
    everything = findings.statements(view)
    shown = strongest(everything, most)
    plainly = any(one.finding.difference for one in shown)
    rows = [
        [
            view.names.opening(one.label),
            view.outcome.change_text(one.change),
            *[findings.difference_text(view, one)] * plainly,
            findings.verdict(view, one),
        ]
        for one in shown
    ]
    note = (
        f"Showing {len(shown)} of {len(everything):,}: the clearest for each predictor first."
        if len(shown) < len(everything)
        else ""
    )
    first = "Adjusted for the others" if len(view.fit.design.terms) > 1 else "Predictor"
    header = [first, change_header(view, view.outcome), *[change_header(view, view.response)] * plainly, "Holds up?"]
    return ReportTable("", header, rows, note, "lrrl" if plainly else "lrl", _bars(view, shown))


def _bars(view: View, shown: Sequence[Statement]) -> list[Bar | None]:
    """One axis for all, since each is a difference in the outcome. For ratios it is logarithmic."""
    drawn = {
        one.key: view.outcome.scaled(one.finding.value, one.size) if view.outcome.ratio else one.change
        for one in shown
        if one.stands_alone and math.isfinite(one.change.conf_low + one.change.conf_high)
    }
    if not drawn:
        return []
    low, high = (
        min(0.0, *(one.conf_low for one in drawn.values())),
        max(0.0, *(one.conf_high for one in drawn.values())),
    )

    def place(value: float) -> float:
        return round(4 + 92 * (value - low) / (high - low or 1), 1)

    bars = {key: Bar(*map(place, (one.conf_low, one.estimate, one.conf_high, 0))) for key, one in drawn.items()}
    return [bars.get(one.key) for one in shown]


def checks(results: Results) -> Iterator[Element]:
    rows = [
        [
            one.model,
            one.require,
            cautions.check_values(one),
            Cell("Passed", "good") if one.passed else Cell("Failed", "warn", listing(one.failed_groups or ())),
        ]
        for one in results.checks
    ]
    if rows:
        yield ReportTable(
            "Checks declared in the config", ["Model", "Requirement", "Values", "Result"], rows, align="llll"
        )
