"""The quantities that a model's conclusions rest on, each as a contrast of its coefficients.

A predictor inside an interaction or a polynomial has no coefficient of its own to report, so it is represented by its
slope or difference averaged over the rows. The keys stay the same when the formula changes, so refits can be compared.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.data import Table
from mlrflow.design import Design, Encoder, TermColumns
from mlrflow.design.average_design import AverageDesign, has_slope
from mlrflow.design.predictors import Predictor, Value
from mlrflow.engine.passes import gather
from mlrflow.estimands.estimand import Estimand
from mlrflow.estimators.models import LinearizedModel, Model
from mlrflow.formula import Expression, Name
from mlrflow.inference.estimates import Estimate
from mlrflow.inference.wald import Inference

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
    ends: tuple[Value, Value] | None = None  # values of the column that give the reference and the level


def estimates_of(model: Model, inference: Inference, found: dict[str, Quantity]) -> dict[str, Estimate]:
    """On the scale of the linear predictor."""
    rows = np.array([quantity.contrast for quantity in found.values()]).reshape(-1, model.design.width + 1)
    return dict(zip(found, Estimand.linear(model, rows).estimates(inference), strict=True))


async def quantities(table: Table, model: LinearizedModel, predictors: list[Predictor]) -> dict[str, Quantity]:
    design, averages = model.design, AverageDesign(table, model.design, model.column_means)
    alone = set(design.alone)
    found: dict[str, Quantity] = {}
    each = await gather(*(_main(averages, predictor, alone) for predictor in predictors))
    for predictor, own in zip(predictors, each, strict=True):
        found |= {key: one for key, one in own.items() if not _is_nil(model, predictor, one)}
    names = {predictor.name for predictor in predictors}
    for term in design.terms:
        if len(term.parts) > 1 and term.reads & names and len(term.positions) <= _MOST_LEVELS:
            found |= {design.names[at]: _coefficient("interaction", design, term, at) for at in term.positions}
    return found


async def _main(averages: AverageDesign, predictor: Predictor, alone: set[TermColumns]) -> dict[str, Quantity]:
    design, name = averages.design, predictor.name
    terms = design.readers[name]
    simple = len(terms) == 1 and terms[0] in alone
    readers = list({encoder: None for term in terms for encoder, _ in term.parts if name in encoder.reads})
    encoder = readers[0] if simple or (len(readers) == 1 and readers[0].reads == (name,)) else predictor.encoder
    if not terms or len(encoder.levels) > _MOST_LEVELS:
        return {}
    if encoder.levels:
        values = _one_value_for_each_level(predictor, encoder) if encoder.reads == (name,) else None
        if simple:
            rows = np.eye(len(encoder.levels), design.width + 1, terms[0].span.stop - len(encoder.levels))
            rows[0] *= terms[0].parts[0][1]
        elif values:
            rows = await averages.at({predictor: values})
        else:
            return {}
        kind: Kind = "difference" if simple else "average_difference"
        return {
            f"{encoder.written}[{level}]": Quantity(
                kind,
                None,
                encoder.written,
                encoder.reads,
                rows[at] - rows[0],
                level,
                encoder.levels[0],
                (values[0], values[at]) if values else None,
            )
            for at, level in enumerate(encoder.levels[1:], 1)
        }
    if simple:
        return {terms[0].label: _coefficient("slope", design, terms[0], terms[0].start)}
    found = {}
    shapes = [(term, at) for term in terms if len(term.parts) == 1 for at in term.positions]
    if any(has_slope(one, name) for one in readers):
        variable, rows = await averages.rate(predictor, {})
        found[str(variable)] = Quantity("average_slope", None, variable, (name,), rows[0])
        straight = [shape for shape in shapes if shape[0].parts[0][0].written == Name(name)] or shapes[:1]
        shapes = [shape for shape in shapes if shape not in straight]
    return found | {design.names[at]: _coefficient("curve", design, term, at) for term, at in shapes}


def _is_nil(model: LinearizedModel, predictor: Predictor, quantity: Quantity) -> bool:
    """Whether the formula makes an average zero whatever the data, as it does for z in y ~ scale(x):z."""
    if not quantity.kind.startswith("average"):
        return False
    step = (
        predictor.encoder.moments.sd
        if quantity.kind == "average_slope" and quantity.variable == Name(predictor.name)
        else 1.0
    )
    typical = model.typical_columns
    return bool((np.abs(quantity.contrast[:-1]) * step <= 1e-8 * typical).all())


def _one_value_for_each_level(predictor: Predictor, encoder: Encoder) -> list[Value] | None:
    """Values of the column that give each level of a factor made from it, such as I(x > 2)."""
    moments = predictor.encoder.moments
    values: list[Value] = [*predictor.levels] or np.linspace(moments.min, moments.max, 1001).tolist()
    codes = encoder.codes(Block(np.arange(len(values)), {predictor.name: predictor.column(values)}))
    found = dict(zip(codes.tolist(), values, strict=True))
    return (
        [found[code] for code in range(len(encoder.levels))]
        if found.keys() >= set(range(len(encoder.levels)))
        else None
    )


def _coefficient(kind: Kind, design: Design, term: TermColumns, position: int) -> Quantity:
    variable = term.parts[0][0].written if len(term.parts) == 1 else None
    columns = tuple(dict.fromkeys(column for encoder, _ in term.parts for column in encoder.reads))
    return Quantity(kind, term, variable, columns, np.eye(1, design.width + 1, position)[0])
