"""The columns that take part in an imputation, as the rows of one standardized matrix."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from mlrflow.columns import Array, Block, Column
from mlrflow.design import Design, TermColumns
from mlrflow.formula import Call, Expression, Name, walk

Scale = tuple[Callable[[Array], Array], Callable[[Array], Array]]  # a function and its inverse
_PLAIN: Scale = (np.positive, np.positive)
_LOG: Scale = (np.log, np.exp)
_SCALES: dict[str, Scale] = {
    **dict.fromkeys(("log", "log10", "log2"), _LOG),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, np.square),
}
_CATEGORICAL_USES = ("factor", "as.factor", "relevel", "%in%", "==", "!=")


@dataclass(frozen=True, eq=False)
class Coding:
    """A column as indicators of its categories, or as a standardized number on the scale that the formula uses."""

    name: str
    categories: Array | None = None  # the values observed, ascending
    scale: Scale = _PLAIN
    center: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, name: str, column: Column, variables: Sequence[Expression]) -> "Coding":
        observed = column.values[~column.missing]
        uses = {
            node.function if isinstance(node, Call) else ""
            for variable in variables
            for node in walk(variable)
            if (Name(name) in node.children[:1] if isinstance(node, Call) else node is variable and node == Name(name))
        }
        is_two_valued = ((observed == observed.min()) | (observed == observed.max())).all()
        if column.kind == "category" or is_two_valued or uses.intersection(_CATEGORICAL_USES):
            return cls(name, np.unique(observed))
        scales = {_SCALES.get(use, _PLAIN) for use in uses}
        return cls(name).on(scales.pop() if len(scales) == 1 else _PLAIN, observed)

    def on(self, scale: Scale, observed: Array) -> "Coding":
        """That scale if it is defined for every value, and otherwise the plain one."""
        scaled = scale[0](observed)
        if not np.isfinite(scaled).all():
            scale, scaled = _PLAIN, observed
        return replace(self, scale=scale, center=float(scaled.mean()), spread=float(scaled.std()))

    def unskewed(self, observed: Array) -> "Coding":
        """On the log scale if that mends a strong skew."""
        if self.categories is not None or self.scale != _PLAIN:
            return self
        logged = self.on(_LOG, observed)
        skew, left = (abs((one.features(observed) ** 3).mean()) for one in (self, logged))
        return logged if skew > max(1.0, 2 * left) else self

    def features(self, values: Array) -> Array:
        if self.categories is None:
            return ((self.scale[0](values) - self.center) / self.spread)[None]
        return values == self.categories[1:, None]

    def values(self, standardized: Array) -> Array:
        """Undoes `features` for a number."""
        return self.scale[1](standardized * self.spread + self.center)


@dataclass(frozen=True, eq=False)
class Derived:
    """A term that the codings do not span, such as a spline or an interaction."""

    term: TermColumns
    center: Array
    spread: Array

    @classmethod
    def of(cls, term: TermColumns, block: Block) -> "Derived":
        columns = term.columns(block).astype(float)
        spread = columns.std(axis=1, keepdims=True)
        is_indicator = np.isin(columns, (0, 1)).all(axis=1, keepdims=True)
        return cls(term, columns.mean(axis=1, keepdims=True), np.where(is_indicator | (spread == 0), 1.0, spread))

    def features(self, block: Block) -> Array:
        return (self.term.columns(block) - self.center) / self.spread


@dataclass(frozen=True, eq=False)
class Layout:
    """The matrix has a constant, each predictor's coding, each derived term, and last the outcome."""

    codings: Mapping[str, Coding]
    spans: Mapping[str | Derived, slice]
    outcome: str

    @classmethod
    def of(cls, design: Design, codings: Mapping[str, Coding], outcome: str, filled: Block) -> "Layout":
        """`filled` has any plausible value in each gap."""
        coded = {name: one.features(filled.columns[name].values) for name, one in codings.items()}
        terms = [Derived.of(term, filled) for term in (*design.terms, *design.offset_terms)]
        sizes: dict[str | Derived, int] = {name: len(rows) for name, rows in coded.items() if name != outcome}
        sizes |= {one: len(one.center) for one in terms if not _is_spanned(one, filled, coded)}
        sizes[outcome] = len(coded[outcome])
        ends = list(accumulate(sizes.values(), initial=1))
        return cls(codings, dict(zip(sizes, map(slice, ends, ends[1:]), strict=True)), outcome)

    @property
    def height(self) -> int:
        return self.spans[self.outcome].stop

    def matrix(self, block: Block) -> Array:
        return np.vstack([np.ones(len(block)), *(self.features(part, block) for part in self.spans)])

    def features(self, part: str | Derived, block: Block) -> Array:
        if isinstance(part, Derived):
            return part.features(block)
        return self.codings[part].features(block.columns[part].values)

    def derived_from(self, name: str) -> list[Derived]:
        return [part for part in self.spans if isinstance(part, Derived) and name in part.term.reads]

    def changing_with(self, name: str) -> list[str | Derived]:
        return [name, *self.derived_from(name)]

    def apart_from(self, *names: str) -> Array:
        """The rows of the matrix that do not change with these columns."""
        free = np.ones(self.height, bool)
        for name in names:
            for part in self.changing_with(name):
                free[self.spans[part]] = False
        return np.flatnonzero(free)


def outcome_column(outcome: Expression) -> str | None:
    """The column of an outcome that can be imputed: one that stands alone, or in a log or a root."""
    match outcome:
        case Name(name):
            return name
        case Call(function, (Name(name),), ()) if function in _SCALES:
            return name
    return None


def _is_spanned(derived: Derived, block: Block, coded: Mapping[str, Array]) -> bool:
    """Whether the term is linear in the codings of the columns that it reads."""
    plain = np.vstack([np.ones(len(block)), *(coded[name] for name in sorted(derived.term.reads))])
    columns = derived.features(block)
    left = columns - np.linalg.lstsq(plain @ plain.T, plain @ columns.T)[0].T @ plain
    return bool(np.abs(left).max() < 1e-6)
