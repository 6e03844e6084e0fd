"""A formula's syntax tree to its terms, by the algebra of R's terms.formula."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from mlrflow import limits
from mlrflow.errors import FormulaError, suggest
from mlrflow.formula.functions import check
from mlrflow.formula.parser import parse
from mlrflow.formula.syntax import Call, Constant, Expression, Name, columns_of

Term = tuple[Expression, ...]  # the variables that multiply


@dataclass(frozen=True)
class Formula:
    outcome: Expression
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    removed: tuple[str, ...] = ()  # columns that are named only to be left out
    has_dot: bool = False

    def __str__(self) -> str:
        parts = [*([] if self.intercept else ["0"]), *map(label, self.terms), *map(str, self.offsets)]
        return f"{self.outcome} ~ {' + '.join(parts) or '1'}"

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        return tuple({variable: None for term in self.terms for variable in term})

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns on the right side."""
        return columns_of(*self.variables, *self.offsets)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*columns_of(self.outcome), *self.predictors)))

    @cached_property
    def parents(self) -> tuple[tuple[int, ...], ...]:
        """For each term, the positions of the lower-order terms that it contains."""
        sets = [frozenset(term) for term in self.terms]
        return tuple(tuple(i for i, lower in enumerate(sets) if lower < own) if len(own) > 1 else () for own in sets)

    def keeping(self, positions: Iterable[int]) -> "Formula":
        return replace(self, terms=tuple(self.terms[position] for position in sorted(positions)))


def label(term: Term) -> str:
    return ":".join(map(str, term))


@lru_cache(maxsize=256)
def parse_formula(text: str, columns: tuple[str, ...] = ()) -> Formula:
    """`columns` are those that '.' may stand for."""
    tree = None if text.lstrip().startswith("~") else parse(text)
    if not (isinstance(tree, Call) and tree.function == "~"):
        raise FormulaError("a formula needs an outcome, '~' and predictors, as in y ~ x + z.")
    outcome, right = tree.arguments
    check(outcome)
    own = columns_of(outcome)
    if not own:
        raise FormulaError("the left side of '~' must name the outcome column.")
    algebra = _Algebra([column for column in columns if column not in own])
    expanded = sorted(algebra.expand(right), key=len)
    variables = list(algebra.positions)
    terms, offsets = [], []
    for term in (tuple(variables[position] for position in sorted(positions)) for positions in expanded):
        if any(isinstance(variable, Call) and variable.function == "offset" for variable in term):
            if len(term) > 1:
                raise FormulaError(f"an offset cannot be part of an interaction, as in {label(term)}.")
            offsets.append(term[0])
        elif term == (outcome,):
            raise FormulaError(f"the outcome {outcome} is also among the predictors. Remove it from the right side.")
        else:
            terms.append(term)
    used = {*columns_of(*(variable for term in terms for variable in term), *offsets), "."}
    removed = tuple(column for column in columns_of(right) if column not in used)
    return Formula(outcome, tuple(terms), algebra.intercept, tuple(offsets), removed, algebra.has_dot)


def amend(text: str, add: Sequence[str], drop: Sequence[str]) -> str:
    """The formula with terms added and dropped."""
    text = " + ".join([text, *add])
    formula = parse_formula(text)
    present = {frozenset(term) for term in formula.terms} | {frozenset([offset]) for offset in formula.offsets}
    for dropped in drop:
        terms = parse_formula(f"{formula.outcome} ~ {dropped}").terms
        if not formula.has_dot and not present.issuperset(map(frozenset, terms)):
            hint = suggest(dropped, map(label, formula.terms))
            raise FormulaError(f"cannot drop '{dropped}', which is not a term of {formula}.{hint}")
        text += f" - ({dropped})"
    return text


_Terms = list[frozenset[int]]  # each term as the positions of its variables, in order of first appearance


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.positions: dict[Expression, int] = {}
        self.intercept = True
        self.has_dot = False

    def expand(self, tree: Expression, adding: bool = True) -> _Terms:
        """Operators chain to the left, so a loop down that side takes a formula of any length."""
        chain = []
        while isinstance(tree, Call) and len(tree.arguments) == 2 and tree.function in {*"+-*:/^", "%in%"}:
            chain.append(tree)
            tree = tree.arguments[0]
        terms = self._operand(tree, adding)
        for call in reversed(chain):
            terms = self._combine(call.function, terms, call.arguments[1], adding)
        return terms

    def _operand(self, tree: Expression, adding: bool) -> _Terms:
        match tree:
            case Call("(" | "+", (inner,)):
                return self.expand(inner, adding)
            case Call("-", (inner,)):
                self.expand(inner, not adding)
                return []
            case Constant(0 | 1 as value):
                self.intercept = bool(value) == adding
                return []
            case Name("."):
                self.has_dot = True
                return _distinct(self._variable(Name(column)) for column in self.dot)
        check(tree, whole_term=True)
        if isinstance(tree, Constant) or not columns_of(tree):
            if isinstance(tree, Constant) and isinstance(tree.value, str):
                raise FormulaError(f"{tree} is text. Put a column's name in backticks: `{tree.value}`.")
            raise FormulaError(f"{tree} is not a term. Arithmetic goes inside I(), as in I(2 * x).")
        if isinstance(tree, Call) and not tree.function[0].isalpha():
            if tree.function == "|":
                raise FormulaError("'|' (random or fixed effects) is not supported. Add the column as a factor.")
            raise FormulaError(f"wrap a calculation in I(): I({tree}).")
        return [self._variable(tree)]

    def _variable(self, variable: Expression) -> frozenset[int]:
        return frozenset([self.positions.setdefault(variable, len(self.positions))])

    def _combine(self, operator: str, left: _Terms, tree: Expression, adding: bool) -> _Terms:
        if operator == "^":
            return self._power(left, tree)
        right = self.expand(tree, adding != (operator == "-"))
        if operator not in "+-" and isinstance(tree, Constant):
            raise FormulaError(f"'{operator} {tree}' is not a term. Arithmetic goes inside I().")
        match operator:
            case "+":
                return _distinct(left + right)
            case "-":
                removed = set(right)
                return [term for term in left if term not in removed]
            case ":":
                return _cross(left, right)
            case "*":
                return _distinct(left + right + _cross(left, right))
            case "/":
                return _distinct(left + _cross([frozenset().union(*left)], right))
        return _cross(left, [frozenset().union(*right)])

    def _power(self, base: _Terms, exponent: Expression) -> _Terms:
        check(exponent)
        order = exponent.value if isinstance(exponent, Constant) else None
        if len(base) == 1 and not self.has_dot:
            name = label(tuple(variable for variable, at in self.positions.items() if at in base[0]))
            raise FormulaError(f"in a formula '^' crosses terms. For a power, write I({name}^{exponent}).")
        if not (isinstance(order, float) and order.is_integer() and order >= 1):
            raise FormulaError("'^' crosses terms up to a whole order, as in (a + b + c)^2. For a power, use I().")
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _cross(base, terms)
        return terms


def _cross(left: _Terms, right: _Terms) -> _Terms:
    return _distinct(one | other for one in left for other in right)


def _distinct(terms: Iterable[frozenset[int]]) -> _Terms:
    seen: dict[frozenset[int], None] = {}
    for term in terms:
        seen[term] = None
        if len(seen) > limits.FORMULA_TERMS:
            raise FormulaError(f"it expands to more than {limits.FORMULA_TERMS:,} terms.")
    return list(seen)
