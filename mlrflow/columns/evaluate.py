"""Expressions on a block of rows, with R's rules for missing values."""

import re
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from mlrflow.columns.block import (
    EXACT,
    Array,
    Block,
    Column,
    Labelled,
    is_non_response,
    level_name,
    snapped,
    sort_levels,
)
from mlrflow.errors import FormulaError, listing, suggest
from mlrflow.formula import Call, Constant, Expression, Name, quote
from mlrflow.formula.functions import SIGNATURES, bind

_LONGEST_RANGE = 100_000
_NUMERIC: dict[str, Callable[..., Array]] = {
    "+": lambda x, y=0.0: x + y,
    "-": lambda x, y=None: -x if y is None else x - y,
    "*": np.multiply, "/": np.divide, "%%": np.mod, "%/%": np.floor_divide,
    "^": lambda x, y: x ** (y.item() if y.size == 1 else y),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "round": lambda x, digits=0: np.rint(x * 10.0**digits) / 10.0**digits,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "expm1": np.expm1, "log10": np.log10, "log2": np.log2,
    "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh, "floor": np.floor,
    "ceiling": np.ceil, "trunc": np.trunc, "sign": np.sign, "as.integer": np.trunc, "as.numeric": np.positive,
    "offset": np.positive,
}  # fmt: skip
_COMPARISONS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
}  # fmt: skip


class _Misuse(Exception):
    """A function got a kind of value that it cannot take."""


def evaluate(expression: Expression, block: Block) -> Column:
    """One value for each row. Summaries such as mean(x) must have been replaced first; see `moments`."""
    if isinstance(expression, Name):
        return _column(expression.name, block)
    with np.errstate(all="ignore"):
        column = _value(expression, block)
    return Column(column.kind, np.broadcast_to(column.values, len(block)), column.levels)


def _column(name: str, block: Block) -> Column:
    if name not in block.columns:
        raise FormulaError(f"unknown column '{name}'.{suggest(name, map(quote, block.columns))}")
    return block.columns[name]


def _value(node: Expression, block: Block) -> Column:
    """Constants stay one value long, and broadcast."""
    if isinstance(node, Name):
        return _column(node.name, block)
    if isinstance(node, Constant):
        if isinstance(node.value, str):
            return Column("category", np.zeros(1, np.int32), (node.value,))
        return Column("number" if isinstance(node.value, float) else "logical", np.array([node.value], float))
    try:
        return _call(node, block)
    except _Misuse as misuse:
        raise FormulaError(f"cannot compute {node}: {misuse}") from None


def _call(call: Call, block: Block) -> Column:
    name, operands = call.function, call.arguments
    if SIGNATURES.get(name, ("...",)) != ("...",):
        given = bind(call)
        operands = tuple(given[key] for parameter in SIGNATURES[name] if (key := parameter.rstrip("?")) in given)
    if name in _WITH_A_SET:
        members = [member for operand in operands[1:] for member in _members(operand, block)]
        return _WITH_A_SET[name](_value(operands[0], block), members)
    values = [_value(operand, block) for operand in operands]
    if name in _NUMERIC:
        is_date = name in ("+", "-") and [value.kind for value in values].count("date") == 1
        return Column("date" if is_date else "number", _NUMERIC[name](*map(_quantities, values)))
    if name in _COMPARISONS:
        return _compare(name, *values)
    if name not in _GENERAL:
        raise _Misuse("a list of values belongs after %in%." if name in "c:" else f"{name}() is not available here.")
    return _GENERAL[name](*values)


def _members(node: Expression, block: Block) -> list[Column]:
    """The single values of c(...), of a range such as 1:5, or of one constant."""
    if isinstance(node, Call) and node.function in ("c", "("):
        return [member for child in node.arguments for member in _members(child, block)]
    nowhere = Block(block.rows[:0], {name: column.take(slice(0)) for name, column in block.columns.items()})
    is_range = isinstance(node, Call) and node.function == ":"
    values = [_value(child, nowhere) for child in (node.arguments if isinstance(node, Call) and is_range else [node])]
    if not all(len(value.values) for value in values):
        raise _Misuse('it needs fixed values, as in c("a", "b"). Text goes in quotes.')
    if not is_range:
        return values
    low, high = sorted(float(_numbers(value)[0]) for value in values)
    if not high - low <= _LONGEST_RANGE:
        raise _Misuse(f"a range may hold {_LONGEST_RANGE:,} values. Compare with >= and <= instead.")
    return [Column("number", np.array([value])) for value in np.arange(low, high + 1e-10)]


def _numbers(column: Column) -> Array:
    """A category counts as numbers only if every level spells one, or labels one."""
    if column.kind != "category":
        return column.values
    try:
        return np.array([*map(_number, column.levels), np.nan])[column.values]
    except ValueError:
        raise _Misuse(f"it needs numbers, but got text ({listing(column.levels, 3)}).") from None


def _number(level: str) -> float:
    """A time such as "08:30" is seconds, as it is in a column."""
    if isinstance(level, Labelled) or not (time := re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d))?", level)):
        return float(level)
    return 3600.0 * int(time[1]) + 60 * int(time[2]) + int(time[3] or 0)


def _quantities(column: Column) -> Array:
    """As `_numbers`, for arithmetic, which a code for "Refused" would spoil."""
    for index, level in enumerate(column.levels if isinstance(column.levels, tuple) else ()):
        if isinstance(level, Labelled) and is_non_response(level) and (column.values == index).any():
            code = level_name(level.code)
            raise _Misuse(f"the code {code} is labelled '{level}'. Add it to `missing`: [NA, {code}].")
    return _numbers(column)


def _dates(column: Column) -> Column:
    if column.kind != "category":
        return Column("date", column.values)
    try:
        moments = np.array([*column.levels, "NaT"], "datetime64[s]")
    except ValueError:
        raise _Misuse(f'write a date as "2026-01-31", not {listing(column.levels, 3)}.') from None
    return Column("date", ((moments - np.datetime64(0, "s")) / np.timedelta64(1, "D"))[column.values])


def _logical(truth: Array, missing: Array) -> Column:
    return Column("logical", np.where(missing, np.nan, truth))


def _alike(left: Column, right: Column) -> tuple[Column, Column]:
    """Both as one kind: dates if either is, else categories on shared levels if either is."""
    kinds = (left.kind, right.kind)
    if "date" in kinds:
        return _dates(left), _dates(right)
    if "category" not in kinds:
        return left, right
    left, right = left.as_category(), right.as_category()
    levels = tuple(dict.fromkeys((*left.levels, *right.levels)))
    return Column("category", left.values, levels), right.coded_as(levels)


def _compare(operator: str, left: Column, right: Column) -> Column:
    kinds = {left.kind, right.kind}
    if "date" not in kinds and (operator not in ("==", "!=") or kinds == {"number", "category"}):
        left, right = Column("number", _numbers(left)), Column("number", _numbers(right))
        if "category" in kinds and operator in ("==", "!=") and (np.abs(right.values) >= EXACT).any():
            raise _Misuse("a code this long is exact only as text. Put it in quotes.")
    left, right = _alike(left, right)
    x, y = left.values, right.values
    if left.kind == right.kind == "number":
        x, y = snapped(x, float(y[0])) if len(y) == 1 else x, snapped(y, float(x[0])) if len(x) == 1 else y
    return _logical(_COMPARISONS[operator](x, y), left.missing | right.missing)


def _connect(decisive: bool, left: Column, right: Column) -> Column:
    """'|' is decided by any TRUE and '&' by any FALSE, even beside a missing value."""
    decided = np.zeros(1, bool)
    for side in (left, right):
        decided = decided | (((_numbers(side) != 0) == decisive) & ~side.missing)
    return _logical(decided == decisive, ~decided & (left.missing | right.missing))


def _ifelse(test: Column, yes: Column, no: Column) -> Column:
    yes, no = _alike(yes, no)
    absent = -1 if yes.kind == "category" else np.nan
    values = np.where(test.missing, absent, np.where(_numbers(test) != 0, yes.values, no.values))
    chosen = Column(yes.kind if yes.kind == no.kind else "number", values, yes.levels)
    return chosen.coded_as(sort_levels(chosen.levels))


def _is_in(column: Column, members: list[Column]) -> Column:
    if column.kind == "category":  # compare each level once; the last slot stands for a missing value
        each = Column("category", np.append(np.arange(len(column.levels), dtype=np.int32), -1), column.levels)
    else:
        each = column
    found = np.zeros(len(each.values), bool)
    for member in members:
        found |= each.missing if member.missing[0] else _compare("==", each, member).values == 1
    return Column("logical", (found[column.values] if column.kind == "category" else found).astype(float))


def _level_names(members: list[Column]) -> list[str]:
    return [one.levels[0] if one.kind == "category" else level_name(one.values[0], one.kind) for one in members]


def _factor(column: Column, levels: list[Column]) -> Column:
    return column.as_category().coded_as(tuple(_level_names(levels))) if levels else column.as_category()


def _relevel(column: Column, reference: list[Column]) -> Column:
    category = column.as_category()
    return category.coded_as(tuple(dict.fromkeys((*_level_names(reference[:1]), *category.levels))))


def _respell(spell: Callable[[str], str], column: Column) -> Column:
    category = column.as_category()
    spelled = [spell(level) for level in category.levels]
    return Column("category", category.values, spelled).coded_as(sort_levels(set(spelled)))


def _calendar(part: Callable[[Array], Array], column: Column) -> Column:
    """`part` takes months since January 1970."""
    if column.kind not in ("date", "category"):
        raise _Misuse("it needs dates.")
    days = _dates(column).values
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]").astype(float)
    return Column("number", np.where(np.isnan(days), np.nan, part(months)))


_WITH_A_SET = {"%in%": _is_in, "factor": _factor, "as.factor": _factor, "relevel": _relevel}
_GENERAL: dict[str, Callable[..., Column]] = {
    "(": lambda column: column,
    "I": lambda column: column,
    "!": lambda column: _logical(_numbers(column) == 0, column.missing),
    "&": partial(_connect, False),
    "|": partial(_connect, True),
    "is.na": lambda column: Column("logical", column.missing.astype(float)),
    "ifelse": _ifelse,
    "as.Date": lambda column: Column("date", np.floor(_dates(column).values)),
    "tolower": partial(_respell, str.lower),
    "toupper": partial(_respell, str.upper),
    "year": partial(_calendar, lambda months: 1970 + months // 12),
    "month": partial(_calendar, lambda months: 1 + months % 12),
}
