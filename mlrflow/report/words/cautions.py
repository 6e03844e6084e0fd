"""What a reader must know before trusting a model, and what raises an alert."""

from mlrflow.errors import listing
from mlrflow.report.document import Callout
from mlrflow.report.view import View
from mlrflow.report.words import diagnostics, numbers
from mlrflow.report.words.names import quoted
from mlrflow.results import Results
from mlrflow.steps.change import SlopeChange
from mlrflow.steps.checks import CheckResult

AFTER_SELECTION = Callout(
    "warn",
    "P-values after selection are optimistic",
    "The same rows chose these terms and then tested them, so intervals are too narrow and slopes too large. Judge the"
    " model on held-out rows.",
    "validate: true",
)


def cautions(view: View) -> list[Callout]:
    return [*about_the_fit(view), *diagnostics.callouts(view)]


def about_the_fit(view: View) -> list[Callout]:
    result, rows = view.result, view.fit.rows
    found = [Callout("warn", "Read the fit with care", note.text) for note in view.fit.notes if note.caution]
    for step, reason in (result.failed or {}).items():
        found.append(Callout("warn", f"The {step} step failed", f"It has no results, because of this: {reason}."))
    if rows.many_incomplete or rows.differences:
        text = (
            f"{numbers.count(rows.incomplete, 'row')}"
            f" ({numbers.percent(rows.incomplete / (rows.incomplete + rows.used))}) lack a value."
        )
        differences = [
            f"{view.names.column(name)} (mean {numbers.exact(one.dropped_mean, 4)} against"
            f" {numbers.exact(one.kept_mean, 4)})"
            for name, one in rows.differences.items()
        ]
        text += f" They differ from the rows kept in {listing(differences, 3)}." if differences else ""
        found.append(
            Callout("warn", "Dropped rows may bias the results", f"{text} The conclusions apply to complete rows.")
        )
    if result.selection:
        found.append(
            Callout("warn", AFTER_SELECTION.title, AFTER_SELECTION.text, "" if result.validate else AFTER_SELECTION.fix)
        )
    if result.grouped and (left_out := [name for name, group in result.grouped.groups.items() if group.skipped]):
        found.append(
            Callout(
                "warn", "Some groups were not fitted", f"Too few rows, or too little variation, in {listing(left_out)}."
            )
        )
    if result.validate and result.validate.unseen_rows:
        text = (
            f"{numbers.count(result.validate.unseen_rows, 'held-out row')} had a level that the training rows lacked,"
            " and had to be predicted without it."
        )
        found.append(Callout("warn", "Validation met unseen levels", text))
    if odd := [f"prediction {place} ({one.flag})" for place, one in enumerate(result.predictions or (), 1) if one.flag]:
        found.append(Callout("warn", "Some predictions go beyond the data", f"Do not rely on {listing(odd)}."))
    if result.scores and result.scores.flagged:
        flagged = listing(f"{count:,} {flag}" for flag, count in result.scores.flagged.items())
        found.append(
            Callout(
                "warn",
                "Some scored rows go beyond the data",
                f"Of {numbers.count(result.scores.rows, 'row')}: {flagged}.",
            )
        )
    return found


def about_the_data(results: Results) -> list[Callout]:
    return [Callout("warn", "Check the data", text) for source in results.data.values() for text in source.cautions]


def alerts(results: Results) -> list[Callout]:
    found = [Callout("warn", "Check failed", check_sentence(one)) for one in results.checks if not one.passed]
    for name, change in results.changes.models.items() if results.changes else ():
        view = View(name, results.models[name])
        found += [Callout("warn", "A slope changed", _change_sentence(view, one)) for one in change.slopes if one.alert]
    return found


def check_values(result: CheckResult) -> str:
    if result.failed_groups == []:
        return "true in every group"
    return ", ".join(f"{key} = {numbers.exact(value)}" for key, value in result.values.items())


def check_sentence(result: CheckResult) -> str:
    text = f"Model {quoted(result.model)} requires {result.require}, but"
    if not result.failed_groups:
        return f"{text} {check_values(result)}."
    first, *others = result.failed_groups
    return f"{text} in {first} {check_values(result)}." + (f" It also fails in {listing(others)}." if others else "")


def _change_sentence(view: View, change: SlopeChange) -> str:
    decimals, where = numbers.precision(change.difference), f", {change.group}" if change.group else ""
    return (
        f"{view.coefficients[change.coefficient]} (model {quoted(view.name)}{where}) went from"
        f" {numbers.number(change.previous, decimals)} to {numbers.number(change.current, decimals)}, adjusted"
        f" {numbers.p_is(change.p_adjusted)}."
    )
