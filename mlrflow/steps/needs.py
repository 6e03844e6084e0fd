"""The columns that a set of models needs from its source."""

from collections.abc import Iterable, Iterator

from mlrflow.config import Model
from mlrflow.data import Needs
from mlrflow.formula import Formula, Name, amend, parse_formula


def formulas_of(spec: Model) -> Iterator[Formula]:
    """The model's own, and those of its sensitivity variants."""
    yield parse_formula(spec.formula)
    for variant in spec.sensitivity.variants.values() if spec.sensitivity else ():
        yield parse_formula(amend(variant.formula or spec.formula, variant.add, variant.drop))


def needs_of(*specs: Model) -> Needs:
    formulas = [formula for spec in specs for formula in formulas_of(spec)]
    variants = [variant for spec in specs if spec.sensitivity for variant in spec.sensitivity.variants.values()]
    weights = _distinct([*(spec.weights for spec in specs), *(variant.weights for variant in variants)])
    roles = _distinct(
        [
            *(column for spec in specs for column in (*spec.role_columns, spec.order)),
            *(variant.se.cluster for variant in variants if variant.se),
        ]
    )
    named = _distinct(column for formula in formulas for column in formula.columns)
    dotted = [formula for formula in formulas if formula.has_dot]
    removed = _distinct(column for formula in formulas for column in formula.removed)
    return Needs(
        columns=_distinct((*named, *weights, *roles)),
        everything=bool(dotted),
        excluded=tuple(column for column in removed if all(column in formula.removed for formula in dotted)),
        numeric=_distinct((*(f.outcome.name for f in formulas if isinstance(f.outcome, Name)), *weights)),
        keys=tuple(column for column in roles if column not in named and column not in weights),
    )


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name is not None))
