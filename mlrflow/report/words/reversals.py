"""Findings whose average hides that they go one way for some rows, and the other way for others."""

from collections.abc import Iterable, Iterator

from mlrflow.inference.estimates import Estimate
from mlrflow.report.view import View
from mlrflow.report.words import findings
from mlrflow.report.words.findings import RELATIVE, Statement
from mlrflow.steps.effects.moderation import Reversal

Turning = tuple[Statement, Reversal]
_MOST_TOLD = 2


def reversal(view: View, statement: Statement) -> Reversal | None:
    """One whose interaction holds, and whose two sides stay clear when widened as the finding's own interval was."""
    finding, effects = statement.finding, view.result.effects
    if not (effects and statement.is_average and statement.stands_alone) or finding.part_of or finding.reason:
        return None
    name = finding.quantity.columns[0]
    widening = max(_width(finding.shown) / _width(finding.value), 1.0) if _width(finding.value) > 0 else 1.0
    firm = [
        set(one.quantity.columns)
        for one in (view.result.findings or {}).values()
        if one.kind == "interaction" and not one.part_of and (one.verdict == "holds" or not view.result.sensitivity)
    ]
    for one in effects.predictors[name].reversals or ():
        is_clear = all(2 * abs(side.estimate) > widening * _width(side) for side in one.sides)
        if is_clear and any({name, one.moderator} <= columns for columns in firm):
            return one
    return None


def _width(estimate: Estimate) -> float:
    return estimate.conf_high - estimate.conf_low


def _sides(view: View, statement: Statement, found: Reversal, comparison: str) -> str:
    """Such as "8 g lower for A than for B where sex is male, and 6 g higher where it is female"."""
    scale = findings.scale_of(view) if view.fit.model.link.is_linear else view.response
    low, high = (scale.change(side, statement.size) for side in found.sides)
    first, second = (view.names.value(found.moderator, value) for value in found.values)
    unit = RELATIVE if scale.base else scale.unit
    return (
        f"{findings.higher_by(low, unit, comparison)} where {view.names.column(found.moderator)} is {first}, and"
        f" {findings.higher_by(high, unit)} where it is {second}"
    )


def one_for_each_pair(view: View, found: Iterable[Turning]) -> dict[frozenset[str], Turning]:
    """Where each of two predictors reverses with the other, the first in the formula speaks for both."""
    chosen: dict[frozenset[str], Turning] = {}
    for statement, one in sorted(found, key=lambda pair: list(view.result.findings or ()).index(pair[0].key)):
        chosen.setdefault(frozenset((*statement.finding.quantity.columns, one.moderator)), (statement, one))
    return dict(list(chosen.items())[:_MOST_TOLD])


def sentences(view: View, found: Iterable[Turning]) -> Iterator[str]:
    for statement, one in found:
        subject = findings.scale_of(view).subject if view.fit.model.link.is_linear else view.response.subject
        comparison = statement.comparison and statement.comparison + "," * statement.comparison.startswith("where")
        yield (
            f"The association with {statement.subject} reverses with {view.names.column(one.moderator)}:"
            f" {subject} is {_sides(view, statement, one, comparison)}."
        )
