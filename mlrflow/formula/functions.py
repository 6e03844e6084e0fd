"""The fixed table of functions, and the check that an expression keeps to it."""

from mlrflow import limits
from mlrflow.errors import FormulaError, suggest
from mlrflow.formula.parser import parse
from mlrflow.formula.syntax import Call, Constant, Expression, Name

_OF_ONE_VALUE = (
    "I", "abs", "sqrt", "exp", "expm1", "log10", "log2", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
    "cosh", "tanh", "asinh", "floor", "ceiling", "trunc", "sign", "is.na", "as.numeric", "as.integer", "as.factor",
    "as.Date", "tolower", "toupper", "year", "month", "offset",
)  # fmt: skip
# Parameters in order. A trailing "?" marks an optional one, and "..." takes any number of arguments.
SIGNATURES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_OF_ONE_VALUE, ("x",)),
    **dict.fromkeys(("mean", "sd", "min", "max"), ("x", "na.rm?")),
    **dict.fromkeys(("c", "pmin", "pmax"), ("...",)),
    "log": ("x", "base?"),
    "round": ("x", "digits?"),
    "ifelse": ("test", "yes", "no"),
    "factor": ("x", "levels?"),
    "relevel": ("x", "ref"),
    "scale": ("x", "center?", "scale?"),
    "cbind": ("successes", "failures"),
    "poly": ("x", "degree", "raw?"),
}
_WHOLE_TERMS = ("poly", "offset")


def parse_expression(text: str) -> Expression:
    """An expression as `derive`, `filter` and `require` take it."""
    tree = parse(text)
    check(tree)
    return tree


def bind(call: Call) -> dict[str, Expression]:
    """A call's arguments by parameter name, matched as R does: keywords first, then by position."""
    signature = SIGNATURES[call.function]
    names = [parameter.removesuffix("?") for parameter in signature]
    bound = dict(call.keywords)
    free = [name for name in names if name not in bound]
    fits = len(call.arguments) <= len(free) and len(bound) == len(call.keywords) and bound.keys() <= set(names)
    bound.update(zip(free, call.arguments, strict=False))
    if not fits or any(name not in bound for name in signature if not name.endswith("?")):
        raise FormulaError(f"wrong arguments in {call}. It takes {call.function}({', '.join(names)}).")
    return bound


def check(tree: Expression, *, whole_term: bool = False, outcome: bool = False) -> None:
    """Refuse unknown functions, wrong arguments and excessive nesting."""
    levels = [[tree]]
    while levels[-1]:
        if len(levels) > limits.EXPRESSION_DEPTH:
            raise FormulaError(f"nested more than {limits.EXPRESSION_DEPTH} levels deep. Split it with 'derive'.")
        levels.append([child for node in levels[-1] if isinstance(node, Call) for child in node.children])
    for level in levels:
        for node in level:
            if node == Name("."):
                raise FormulaError("'.' stands for all other columns, and cannot be used inside a function.")
            if isinstance(node, Call) and node.function == "cbind" and not (outcome and node is tree):
                raise FormulaError("cbind(successes, failures) can only stand alone on the left of a formula.")
            if isinstance(node, Call):
                _check_call(node, whole_term and node is tree)


def _check_call(call: Call, whole_term: bool) -> None:
    name = call.function
    if name == "~":
        raise FormulaError("'~' belongs once in a formula, between the outcome and the predictors.")
    if name not in SIGNATURES:
        if name[0].isalpha() or name[0] in "._":
            hint = " Use factor() for categories." if name == "C" else suggest(name.removeprefix("np."), SIGNATURES)
            raise FormulaError(f"unknown function '{name}'.{hint}")
    elif name in _WHOLE_TERMS and not whole_term:
        raise FormulaError(f"{name}() can only stand as a predictor of its own in a formula.")
    elif SIGNATURES[name] == ("...",):
        if call.keywords or not call.arguments:
            raise FormulaError(f"{name}() takes one or more values, without names.")
    else:
        arguments = bind(call)
        degrees = [Constant(float(degree)) for degree in range(1, limits.POLYNOMIAL_DEGREE + 1)]
        if name == "poly" and arguments["degree"] not in degrees:
            raise FormulaError(f"the degree in {call} must be a whole number from 1 to {limits.POLYNOMIAL_DEGREE}.")
        if not isinstance(arguments.get("raw", Constant(True)), Constant):
            raise FormulaError(f"'raw' in {call} must be TRUE or FALSE.")
