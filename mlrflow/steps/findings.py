"""The quantities that a model's conclusions rest on, each as a contrast of its coefficients.

A predictor inside an interaction or a polynomial has no coefficient of its own to report, so it is represented by its
slope or difference averaged over the rows. The keys stay the same when the formula changes, so refits can be compared.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlrflow.columns import Array
from mlrflow.design import Design, TermColumns
from mlrflow.engine.passes import gather
from mlrflow.formula import Expression, Name
from mlrflow.steps.averages import Averages
from mlrflow.steps.predictors import Predictor

Kind = Literal["slope", "average_slope", "difference", "average_difference", "curve", "interaction"]
_MOST_LEVELS = 30  # a factor with more is a set of controls, and its joint test speaks for it


@dataclass(frozen=True, eq=False)
class Quantity:
    kind: Kind
    term: TermColumns | None  # for a coefficient
    variable: Expression | None
    columns: tuple[str, ...]
    contrast: Array  # with the average offset last
    level: str | None = None
    reference: str | None = None


async def quantities(averages: Averages, predictors: list[Predictor]) -> dict[str, Quantity]:
    design = averages.fit.design
    alone = set(design.alone)
    found: dict[str, Quantity] = {}
    for own in await gather(*(_main(averages, predictor, alone) for predictor in predictors)):
        found |= own
    names = {predictor.name for predictor in predictors}
    for term in design.terms:
        if len(term.parts) > 1 and term.reads & names and len(term.positions) <= _MOST_LEVELS:
            found |= {design.names[at]: _coefficient("interaction", design, term, at) for at in term.positions}
    return found


async def _main(averages: Averages, predictor: Predictor, alone: set[TermColumns]) -> dict[str, Quantity]:
    design, name = averages.fit.design, predictor.name
    terms = design.readers[name]
    simple = len(terms) == 1 and terms[0] in alone
    encoder = terms[0].parts[0][0] if simple else predictor.encoder
    if not terms or len(encoder.levels) > _MOST_LEVELS:
        return {}
    if encoder.levels:
        if simple:
            rows = np.eye(len(encoder.levels), design.width + 1, terms[0].span.stop - len(encoder.levels))
            rows[0] *= terms[0].parts[0][1]
        else:
            rows = await averages.at({predictor: encoder.levels})
        kind: Kind = "difference" if simple else "average_difference"
        return {
            f"{encoder.written}[{level}]": Quantity(
                kind, None, encoder.written, encoder.reads, row - rows[0], level, encoder.levels[0]
            )
            for level, row in zip(encoder.levels[1:], rows[1:], strict=True)
        }
    if simple:
        return {terms[0].label: _coefficient("slope", design, terms[0], terms[0].start)}
    found = {
        str(Name(name)): Quantity("average_slope", None, Name(name), (name,), (await averages.slope(predictor, {}))[0])
    }
    shapes = [(term, at) for term in terms if len(term.parts) == 1 for at in term.positions]
    return found | {design.names[at]: _coefficient("curve", design, term, at) for term, at in shapes[1:]}


def _coefficient(kind: Kind, design: Design, term: TermColumns, position: int) -> Quantity:
    variable = term.parts[0][0].written if len(term.parts) == 1 else None
    columns = tuple(dict.fromkeys(column for encoder, _ in term.parts for column in encoder.reads))
    return Quantity(kind, term, variable, columns, np.eye(1, design.width + 1, position)[0])
