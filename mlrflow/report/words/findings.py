"""Each finding as a table's row and as a sentence, and all of them as one headline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mlrflow.errors import listing
from mlrflow.estimands.increments import LOGGED_INCREASE, logarithm
from mlrflow.formula import Call, Expression, Name
from mlrflow.inference.estimates import Estimate
from mlrflow.report.document import Cell, Tone
from mlrflow.report.view import View
from mlrflow.report.words import numbers
from mlrflow.report.words.scale import difference_of
from mlrflow.steps import sensitivity
from mlrflow.steps.sensitivity import Finding

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "holds": ("Yes", "good"),
    "fragile": ("Fragile", "warn"),
    "depends": ("Depends on the analysis", "note"),
    "no_clear_association": ("No clear association", "plain"),
    "not_assessed": ("Not assessed", "plain"),
}
_BREAKS = {"unclear": "unclear", "reversed": "reverses", "moved": "moves by over half", "clear": "clear only"}
_VARIANTS = {
    sensitivity.ROBUST: "with robust errors",
    sensitivity.TRIMMED: "without the influential rows",
    sensitivity.LOGGED: "on the log scale",
    sensitivity.CORRECTED: "corrected for measurement error",
}


@dataclass(frozen=True)
class Statement:
    """A finding in the step and on the scale that the reader is given."""

    key: str
    finding: Finding
    subject: str  # the predictor
    step: str  # such as "+100 mm", or "male vs female"
    size: float  # of that step, in the coefficient's units
    change: Estimate

    @property
    def stands_alone(self) -> bool:
        return self.finding.kind not in ("curve", "interaction")

    @property
    def label(self) -> str:
        if not self.stands_alone:
            return f"{self.subject} ({'interaction' if self.finding.kind == 'interaction' else 'shape'}, per unit)"
        return f"{self.subject}, {self.step}" + (" (average)" if self.finding.kind.startswith("average") else "")


def statements(view: View) -> list[Statement]:
    return [_statement(view, key, finding) for key, finding in (view.result.findings or {}).items()]


def _statement(view: View, key: str, finding: Finding) -> Statement:
    quantity = finding.quantity
    if finding.kind in ("curve", "interaction") or quantity.variable is None:
        subject, step, size = view.coefficients[key], "+1", 1.0
    elif quantity.level is not None:
        subject, step, size = view.names.variable(quantity.variable), f"{quantity.level} vs {quantity.reference}", 1.0
    else:
        subject, step, size = step_of(view, quantity.variable)
    return Statement(key, finding, subject, step, size, view.outcome.change(finding.value, size))


def step_of(view: View, variable: Expression) -> tuple[str, str, float]:
    """What moves, by how much in words, and by how much in the variable's units."""
    if isinstance(variable, Name):
        size, step = view.names.step(view.fit.predictors[variable.name])
        return view.names.variable(variable), f"+{step}", size
    if logged := logarithm(variable):
        return view.names.column(logged[0]), "+10%", math.log(LOGGED_INCREASE, logged[1])
    if isinstance(variable, Call) and variable.function == "scale" and len(variable.children) == 1:
        return view.names.variable(variable.children[0]), "+1 SD", 1.0
    return view.names.variable(variable), "+1", 1.0


def difference_text(view: View, statement: Statement) -> str:
    """In the outcome's own units, beside a ratio."""
    difference = statement.finding.difference
    return numbers.with_interval(view.response.scaled(difference), signed=True) if difference else ""


def verdict(view: View, statement: Statement, detailed: bool = True) -> Cell:
    finding = statement.finding
    word, tone = _VERDICTS[finding.verdict]
    details = [f"{_BREAKS[how]} {_VARIANTS.get(name, f'in {name}')}" for name, how in finding.breaks.items()]
    if finding.verdict == "no_clear_association":
        bound = max(statement.change.conf_low, statement.change.conf_high, key=abs)
        size = numbers.number(bound, numbers.precision(statement.change), signed=True)
        details = [f"the data allow as much as {size}{view.outcome.change_unit}"]
        if difference := finding.difference:
            moved = view.response.scaled(difference)
            size = numbers.number(max(moved.conf_low, moved.conf_high, key=abs), numbers.precision(moved), signed=True)
            details = [f"the data allow as much as {difference_of(size, view.response.unit)}"]
        elif view.outcome.ratio:
            details = []
    adjustment = view.result.slopes.adjustment.get(statement.key) if view.result.slopes else None
    if adjustment and adjustment.pattern == "reversed":
        details.append("it has the opposite sign when unadjusted")
    return Cell(word, tone, "; ".join(details) if detailed else "")


def narrate(view: View, statement: Statement) -> str:
    change, outcome, quantity = statement.change, view.outcome, statement.finding.quantity
    if math.isnan(change.estimate):
        return f"{view.names.opening(statement.label)}: not estimable from these data."
    if outcome.ratio:
        return _narrate_ratio(view, statement)
    size = numbers.number(abs(change.estimate), numbers.precision(change))
    amount = f"{size}%" if outcome.base else difference_of(size, outcome.unit)
    direction = "higher" if change.estimate > 0 else "lower"
    if quantity.level is not None:
        text = (
            f"Where {statement.subject} is {quantity.level}, {outcome.subject} is {amount} {direction} than where it is"
            f" {quantity.reference}"
        )
    else:
        text = (
            f"An increase of {statement.step[1:]} in {statement.subject} is associated with {amount} {direction}"
            f" {outcome.subject}"
        )
    if statement.finding.kind.startswith("average"):
        text += " on average over these rows"
    if math.isnan(change.conf_low):
        return f"{text}."
    unit, plainly = outcome.change_unit, _plainly(view, statement)
    if not change.side:
        evidence = f"{view.level} CI of the difference {numbers.interval(change, unit)}, {numbers.p_is(change.p_value)}"
        return f"{text} ({evidence}){plainly}, which is compatible with no association."
    low, high = sorted((abs(change.conf_low), abs(change.conf_high)))
    return f"{text} ({view.level} CI {numbers.span(low, high, unit=unit)}, {numbers.p_is(change.p_value)}){plainly}."


def _narrate_ratio(view: View, statement: Statement) -> str:
    change, subject, quantity = statement.change, view.outcome.subject, statement.finding.quantity
    (ratio, low, high), verb = view.outcome.ratios(change), "are" if subject.startswith("the odds") else "is"
    if quantity.level is not None:
        text = f"Where {statement.subject} is {quantity.level}, {subject} {verb} {ratio} times as high as where it is"
        text += f" {quantity.reference}"
    else:
        text = f"With each {statement.step[1:]} more in {statement.subject}, {subject} {verb} {ratio} times as high"
    if statement.finding.kind.startswith("average"):
        text += " on average over these rows"
    if not math.isnan(change.conf_low):
        text += f" ({view.level} CI {low} to {high}, {numbers.p_is(change.p_value)})"
    unclear = ", which is compatible with no association" if not (change.side or math.isnan(change.conf_low)) else ""
    return f"{text}{_plainly(view, statement)}{unclear}."


def _plainly(view: View, statement: Statement) -> str:
    if not (difference := statement.finding.difference) or math.isnan(difference.estimate):
        return ""
    moved = view.response.scaled(difference)
    amount = difference_of(numbers.number(abs(moved.estimate), numbers.precision(moved)), view.response.unit)
    return f"; on average {amount} {'more' if moved.estimate > 0 else 'less'}"


def shapes(view: View) -> Iterator[str]:
    """A sentence for each interaction and each curve."""
    tests = (view.result.anova and view.result.anova.type2) or {}
    for term in view.fit.design.terms:
        if len(term.parts) > 1 and (test := tests.get(term.label)) and not math.isnan(test.p_value):
            first, *others = (
                view.names.variable(part.written)
                for part, _ in sorted(term.parts, key=lambda pair: bool(pair[0].levels))
            )
            verb = "depends" if test.p_value < 1 - (view.fit.level or 0) else "does not clearly depend"
            yield (
                f"The association with {first} {verb} on {listing(others)} (interaction {numbers.p_is(test.p_value)})."
            )
    for one in statements(view):
        if one.finding.kind == "curve" and not math.isnan(one.change.p_value):
            subject = listing(map(view.names.column, one.finding.quantity.columns))
            verb = "bends" if one.change.side else "does not clearly bend"
            yield (
                f"The association with {subject} {verb} ({view.mention(one.key)}: {numbers.p_is(one.change.p_value)})."
            )


def headline(view: View) -> str:
    """Only what is clear and has not been shaken is stated as a finding."""
    outcome, found = view.response, statements(view)
    groups: dict[str, dict[str, None]] = {"rises with": {}, "falls with": {}, "differs by": {}, "curves with": {}}
    fragile: dict[str, None] = {}
    interactions: dict[str, None] = {}
    for one in found:
        quantity = one.finding.quantity
        if not one.change.side or not _jointly_clear(view, one):
            continue
        subject = one.subject if one.stands_alone else " × ".join(map(view.names.column, quantity.columns))
        if one.finding.verdict == "fragile":
            fragile[subject] = None
        elif one.finding.kind == "interaction":
            interactions[subject] = None
        else:
            slope = "rises with" if one.change.side > 0 else "falls with"
            verb = "curves with" if one.finding.kind == "curve" else slope if quantity.level is None else "differs by"
            groups[verb][subject] = None
    for verb in ("rises with", "falls with"):
        groups[verb] = {subject: None for subject in groups[verb] if subject not in groups["curves with"]}
    clauses = [f"{verb} {listing(subjects, 4)}" for verb, subjects in groups.items() if subjects]
    firm = {subject for subjects in (*groups.values(), interactions) for subject in subjects}
    parts = []
    if clauses:
        joined = clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
        parts.append(f"{view.names.opening(outcome.subject)} {joined}.")
    if interactions:
        parts.append(f"There is a clear interaction: {listing(interactions, 3)}.")
    if shaky := [subject for subject in fragile if subject not in firm]:
        noun, verb = ("association", "is") if len(shaky) == 1 else ("associations", "are")
        parts.append(f"The {noun} with {listing(shaky, 4)} {verb} fragile.")
    return " ".join(parts) or f"No predictor has a clear association with {outcome.subject}."


def _jointly_clear(view: View, statement: Statement) -> bool:
    """One level of many can differ by chance, so the term's own test must agree."""
    quantity, tests = statement.finding.quantity, view.result.anova and view.result.anova.type2
    key = quantity.term.label if quantity.term else str(quantity.variable)
    averaged = statement.finding.kind.startswith("average")
    return (
        averaged
        or not tests
        or key not in tests
        or tests[key].df == 1
        or not tests[key].p_value >= 1 - (view.fit.level or 0)
    )
