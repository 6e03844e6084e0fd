"""Syntax trees. `str(tree)` is the text that R's deparse gives, and names the coefficients."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal

KEYWORDS: dict[str, bool | float | None] = {
    "TRUE": True, "FALSE": False, "True": True, "False": False, "NA": None, "Inf": math.inf,
}  # fmt: skip
PYTHON_SPELLINGS = {"**": "^", "and": "&", "or": "|", "not": "!", "&&": "&", "||": "|"}
PLAIN_NAME = r"(?:[^\W\d]|\.(?!\d))(?:[\w.]|[\u0300-\u036f\u0900-\u0eff])*"  # \w leaves out combining marks
_TIGHT = {"^", "/", ":", "%%", "%/%"}


@dataclass(frozen=True, slots=True)
class Name:
    """A column."""

    name: str
    is_call: bool = field(default=False, compare=False, repr=False)  # it is named after the call that derives it

    def __str__(self) -> str:
        return self.name if self.is_call else quote(self.name)


@dataclass(frozen=True, slots=True)
class Constant:
    """A number, a text, TRUE or FALSE; None is NA."""

    value: float | str | bool | None

    def __str__(self) -> str:
        if self.value is None:
            return "NA"
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return json.dumps(self.value, ensure_ascii=False)
        return _spell_number(self.value)


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator applied to arguments. Parentheses are a call of "("."""

    function: str
    arguments: tuple["Expression", ...]
    keywords: tuple[tuple[str, "Expression"], ...] = ()
    spelling: str = field(default="", compare=False, repr=False)  # of an operator: '||' and '|' differ between terms

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{key} = {value}" for key, value in self.keywords)]
        if self.function == "(":
            return f"({parts[0]})"
        if self.function[0].isalpha():
            return f"{self.function}({', '.join(parts)})"
        if len(parts) == 1:
            return self.function + parts[0]
        return (self.function if self.function in _TIGHT else f" {self.function} ").join(parts)

    @property
    def children(self) -> tuple["Expression", ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    def mapped(self, change: Callable[["Expression"], "Expression"]) -> "Call":
        """The same call on changed children."""
        arguments = tuple(map(change, self.arguments))
        return replace(self, arguments=arguments, keywords=tuple((key, change(one)) for key, one in self.keywords))


Expression = Name | Constant | Call


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    plain = re.fullmatch(PLAIN_NAME, name) and name not in KEYWORDS and name not in PYTHON_SPELLINGS
    return name if plain else "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node, parents first and left to right."""
    pending = [expression]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(reversed(node.children))


def columns_of(*expressions: Expression) -> tuple[str, ...]:
    """The columns that the expressions read, in order of appearance."""
    return tuple({node.name: None for tree in expressions for node in walk(tree) if isinstance(node, Name)})


def _spell_number(value: float) -> str:
    """Fifteen digits, in fixed notation unless scientific is shorter."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == math.pi:
        return "pi"
    digits = Decimal(f"{value:.15g}").normalize()
    mantissa, exponent = f"{digits:e}".split("e")
    return min(f"{digits:f}", f"{mantissa}e{int(exponent):+03d}", key=len)
