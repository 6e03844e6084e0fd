"""What columns, terms and coefficients are called, and the steps and scales in which they are spoken of."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from mlrflow.columns import level_name
from mlrflow.config import Variable
from mlrflow.config.standard_errors import StandardErrors
from mlrflow.data import ColumnInfo
from mlrflow.design import Design, Encoder, TermColumns
from mlrflow.formula import Call, Constant, Expression, Name
from mlrflow.inference.estimates import Estimate
from mlrflow.report.words import numbers

METHODS = {
    "ols": "least squares",
    "ridge": "ridge regression",
    "lasso": "the lasso",
    "elastic_net": "the elastic net",
    "pcr": "principal components regression",
    "pls": "partial least squares",
}
_UNDECLARED = Variable.model_construct()


@dataclass(frozen=True)
class Names:
    variables: Mapping[str, Variable]
    columns: Mapping[str, ColumnInfo]

    def column(self, name: str) -> str:
        info = self.columns.get(name)
        return self.variables.get(name, _UNDECLARED).label or (info and info.label) or name

    def opening(self, label: str) -> str:
        """At the start of a sentence or a row. A column's own name keeps its case."""
        declared = (one.label for one in self.variables.values() if one.label)
        return (
            numbers.sentence(label) if any(label.startswith(one) and one[:2].islower() for one in declared) else label
        )

    def inline(self, label: str) -> str:
        """Undoes `opening`, for the middle of a sentence."""
        lowered = label[:1].lower() + label[1:]
        return lowered if self.opening(lowered) == label else label

    def unit(self, name: str) -> str:
        return self.variables.get(name, _UNDECLARED).unit or ""

    def axis(self, name: str) -> str:
        return self.opening(self.column(name)) + (f" ({unit})" if (unit := self.unit(name)) else "")

    def value(self, name: str, value: float | str) -> str:
        if isinstance(value, str):
            return value
        if self.columns[name].kind == "date":
            return level_name(math.floor(value), "date")
        return with_unit(numbers.exact(value), self.unit(name))

    def step(self, name: str, sd: float) -> tuple[float, str]:
        """As declared; else 1, or a power of ten near the spread where 1 would be far too small or too large."""
        size = self.variables.get(name, _UNDECLARED).per
        if size is None:
            size = 10.0 ** math.floor(math.log10(sd)) if sd >= 100 or 0 < sd < 0.25 else 1.0
        unit = "day" + ("s" if size != 1 else "") if self.columns[name].kind == "date" else self.unit(name)
        return size, difference_of(f"{size:,.0f}" if size >= 1000 else numbers.exact(size), unit)

    def variable(self, expression: Expression) -> str:
        match expression:
            case Name(name) | Call("factor" | "as.factor" | "relevel", (Name(name), *_)):
                return self.column(name)
            case Call("log" | "log10" | "log2" | "sqrt" as function, (Name(name),), ()):
                return f"{function}({self.column(name)})"
            case Call("I", (Call("^", (Name(name), Constant() as power)),)):
                return f"{self.column(name)}^{power}"
            case Call("I", (inner,)):
                expression = inner
        return str(expression).replace("`", "")

    def term(self, term: TermColumns) -> str:
        return " × ".join(self.variable(encoder.written) for encoder, _ in term.parts)

    def terms(self, design: Design) -> dict[str, str]:
        return {term.label: self.opening(self.term(term)) for term in design.terms}

    def coefficients(self, design: Design) -> dict[str, str]:
        labels = ["Intercept"] * design.formula.intercept
        for term in design.terms:
            choices = [self._part(encoder, every_level) for encoder, every_level in reversed(term.parts)]
            labels += [self.opening(" × ".join(reversed(parts))) for parts in product(*choices)]
        return dict(zip(design.names, labels, strict=True))

    def _part(self, encoder: Encoder, every_level: bool) -> list[str]:
        if encoder.polynomial:
            inner = self.variable(encoder.written.children[0]) if isinstance(encoder.written, Call) else ""
            return [f"{inner}, degree {power + 1}" for power in range(encoder.polynomial.degree)]
        label = self.variable(encoder.written)
        return [f"{label}: {level}" for level in encoder.levels[not every_level :]] or [label]

    def outcome(self, design: Design) -> "Scale":
        written = design.formula.outcome
        if logged := logarithm(written):
            return Scale(self.variable(written), "", self.column(logged[0]), self.unit(logged[0]), logged[1])
        label, unit = self.variable(written), self.unit(written.name) if isinstance(written, Name) else ""
        return Scale(label, unit, label, unit)


@dataclass(frozen=True)
class Scale:
    label: str  # of the formula's left side
    unit: str
    subject: str  # what sentences speak of: for a logged outcome, the raw column
    subject_unit: str
    base: float | None = None  # of the logarithm

    @property
    def axis(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def amount(self, value: float, decimals: int | None = None) -> str:
        return with_unit(numbers.number(value, decimals), self.unit)

    def error(self, value: float) -> str:
        """On a log scale an error is a factor."""
        return (
            f"a factor of {numbers.number(self.raw(value))}"
            if self.base
            else difference_of(numbers.number(value), self.unit)
        )

    def change(self, estimate: Estimate, step: float) -> Estimate:
        """For a step in a predictor: in the outcome's unit, or in percent if it is logged."""

        def scaled(value: float) -> float:
            return 100 * math.expm1(min(value * step * math.log(self.base), 700)) if self.base else value * step

        return replace(
            estimate,
            estimate=scaled(estimate.estimate),
            conf_low=scaled(estimate.conf_low),
            conf_high=scaled(estimate.conf_high),
        )

    def raw(self, value: float) -> float:
        """Back from the log scale, where a mean becomes a geometric mean."""
        return math.exp(min(value * math.log(self.base), 700)) if self.base else value


def logarithm(expression: Expression) -> tuple[str, float] | None:
    """The column and the base, if the expression is the logarithm of a column."""
    match expression:
        case Call("log" | "log10" | "log2" as function, (Name(name),), ()):
            return name, {"log": math.e, "log10": 10.0, "log2": 2.0}[function]
        case Call("log", (Name(name), Constant(float(base)))) | Call(
            "log", (Name(name),), (("base", Constant(float(base))),)
        ):
            return (name, base) if base > 1 else None
    return None


def with_unit(text: str, unit: str) -> str:
    return text + unit if unit in ("", "%", "°") else f"{text} {unit}"


def difference_of(text: str, unit: str) -> str:
    return with_unit(text, "percentage point" + ("s" if text != "1" else "") if unit in ("%", "percent") else unit)


def errors_name(errors: StandardErrors | None) -> str:
    if errors is None:
        return "none"
    if errors.cluster is not None:
        return f"clustered by {errors.cluster}"
    if errors.newey_west is not None:
        return f"Newey-West, {numbers.count(errors.newey_west, 'lag')}"
    return "classical" if errors.kind == "classical" else f"robust ({errors.kind.upper()})"


def quoted(name: str) -> str:
    """A model's name in a sentence, where it could be taken for a word or a column."""
    return f"‘{name}’"


def level_percent(level: float | None) -> str:
    return f"{100 * (level or 0.95):g}%"
