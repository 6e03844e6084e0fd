"""Settles a column's kind from the evidence of all its chunks, and refuses where they leave doubt."""

import re
from dataclasses import dataclass
from dataclasses import field as default

import numpy as np
import polars as pl

from mlrflow import limits
from mlrflow.columns import Column, Kind
from mlrflow.data.cells import to_days, without_codes
from mlrflow.data.names import fold
from mlrflow.data.needs import Field
from mlrflow.data.spellings import CODE, DATE_LIKE, UNIT, Spelling, spellings
from mlrflow.data.texts import FEW, Texts, as_series, respelled, through
from mlrflow.errors import listing

_NOUNS = {"number": "a number", "logical": "TRUE or FALSE", "date": "a date"}
_KINDS: dict[str | None, Kind] = {"numeric": "number", "logical": "logical", "date": "date"}
_MAY_BE = {  # a cheap test that spares most text the real one
    "number": r"(?i)^[^\w]*(\d[^a-df-z]*|inf|infinity|nan)$",
    "logical": r"(?i)^(true|false)$",
    "date": DATE_LIKE,
}


class Doubt(Exception):
    """A value that stops a column from being read. Its arguments are the value and what to say of it."""


@dataclass(frozen=True)
class Fit:
    """How well one spelling reads a column's text."""

    rows: int = 0
    values: int = 0  # distinct ones, chunk by chunk
    stray: str | None = None  # the first value that it cannot read
    total: int = 0  # a hash of all that it read: two spellings with the same total agree

    def __add__(self, other: "Fit") -> "Fit":
        return Fit(
            self.rows + other.rows, self.values + other.values, self.stray or other.stray, self.total + other.total
        )


@dataclass
class Evidence:
    seen: set[Kind] = default(default_factory=set)  # the kinds of all chunks
    stored: set[Kind] = default(default_factory=set)  # the kinds of chunks that have any value
    text: Fit = Fit()  # all the text: its `stray` is the first value
    fits: dict[Spelling, Fit] = default(default_factory=dict)
    levels: set[str] | None = default(default_factory=set)  # missing codes included; None if they are many
    units: dict[str, str] = default(default_factory=dict)  # % or a currency, with an example
    coded: bool = False  # it has numbers such as 007
    fractions: bool = False
    marked: str | None = None  # a value with a point or a comma

    def absorb(self, other: "Evidence") -> None:
        self.seen |= other.seen
        self.stored |= other.stored
        self.fits = {
            spelling: self.fits.get(spelling, Fit(stray=self.text.stray))
            + other.fits.get(spelling, Fit(stray=other.text.stray))
            for spelling in self.fits | other.fits
        }
        self.text += other.text
        self.levels = None if self.levels is None or other.levels is None else self.levels | other.levels
        if self.levels and len(self.levels) > limits.FACTOR_LEVELS:
            self.levels = None
        self.units = other.units | self.units
        self.coded |= other.coded
        self.fractions |= other.fractions
        self.marked = self.marked or other.marked


def examine(column: Column, field: Field) -> Evidence:
    if column.kind != "category":
        return Evidence(
            {column.kind}, set() if np.isnan(column.values[:1]).all() and column.missing.all() else {column.kind}
        )
    evidence = Evidence({"category"}, levels=set(column.levels) if len(column.levels) <= limits.FACTOR_LEVELS else None)
    counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]
    if isinstance(column.levels, Texts):
        kept = ~column.levels.series.is_in(field.missing).to_numpy() & (counts > 0)
    else:
        kept = np.array([level not in field.missing for level in column.levels], bool) & (counts > 0)
    if not kept.any():
        return evidence
    evidence.stored, evidence.text = (
        {"category"},
        Fit(int(counts[kept].sum()), int(kept.sum()), column.levels[int(kept.argmax())]),
    )
    possible = [kind for kind in _NOUNS if _may_be(kind, column, field)]
    if not possible:
        return evidence
    text, counts = as_series(column.levels).filter(kept), counts[kept]
    for spelling in spellings(field):
        if spelling.kind in possible and spelling.read(text.gather_every(len(text) // FEW + 1), field).count():
            values = spelling.read(text, field)
            read = values.is_not_null().to_numpy()
            stray = None if read.all() else text[int(read.argmin())]
            total = (values.hash().to_numpy() ^ text.hash().to_numpy()).sum()
            evidence.fits[spelling] = Fit(int(counts[read].sum()), int(read.sum()), stray, int(total))
    if any(spelling.kind == "number" for spelling in evidence.fits):
        units = text.str.extract(f"({UNIT})").fill_null("")
        evidence.units = {units[first]: text[first] for first in units.arg_unique()}
        evidence.coded = bool(text.str.contains(CODE).any())
        evidence.fractions = bool(text.str.contains(r"[^-\d]").any())
    evidence.marked = next(iter(text.filter(text.str.contains("[.,]")).head(1)), None)
    return evidence


def _may_be(kind: str, column: Column, field: Field) -> bool:
    if _KINDS.get(field.type) == kind or (kind == "date" and field.date_format):
        return True
    if field.order is not None:
        return False
    if isinstance(column.levels, Texts):
        return bool(column.levels.series.str.contains(_MAY_BE[kind]).any())
    return any(map(re.compile(_MAY_BE[kind]).search, column.levels))


def decide(evidence: Evidence, field: Field) -> Spelling | None:
    """The spelling of a column of text, or None for categories."""
    demanded = _KINDS.get(field.type)
    if not evidence.text.rows:
        kind = next(iter(evidence.stored), demanded or "number")
        is_category = not evidence.stored and (field.type == "categorical" or field.order)
        return None if is_category else Spelling(kind)
    whole = [spelling for spelling, fit in evidence.fits.items() if fit.stray is None]
    if whole and whole[0].kind == "number":
        is_code = not evidence.fractions and (evidence.coded or field.typed)
        return None if is_code and not demanded else _one_number(whole, evidence, field)
    if len({evidence.fits[spelling].total for spelling in whole}) > 1:
        raise Doubt(
            evidence.text.stray,
            "which is a date in more than one order of day, month and year. "
            'Settle it with `date_format`, such as "%d/%m/%Y" or "%m/%d/%Y", or with `type: categorical`.',
        )
    if whole:
        return whole[0]
    best = max(evidence.fits, key=lambda spelling: evidence.fits[spelling].rows, default=None)
    fit = evidence.fits[best] if best else Fit(stray=evidence.text.stray)
    mostly = 2 * fit.rows > evidence.text.rows or 2 * fit.values > evidence.text.values
    mixed_ids = field.key and best and best.kind == "number" and re.search(r"\d", fit.stray or "")
    if demanded or (mostly and field.type is None and not mixed_ids):
        raise Doubt(fit.stray, _advice(best.kind if best else demanded, fit.stray, field))
    _check_levels(evidence.levels or set(), field)
    return None


def _advice(kind: str | None, stray: str | None, field: Field) -> str:
    advice = f'which is not {_NOUNS[kind or "number"]}. If it means missing, add it to `missing`: [NA, "{stray}"].'
    if kind == "date":
        return f"{advice} If it is a date, give its `date_format`."
    if re.fullmatch(r"[-\d.,]*\d[-\d.,]*", stray or ""):
        return f"{advice} Otherwise check `decimal`: a column has one decimal mark."
    return (
        advice
        if field.type
        else f"{advice} If the column holds categories, give it `type: categorical` under `variables`."
    )


def _one_number(whole: list[Spelling], evidence: Evidence, field: Field) -> Spelling | None:
    units = evidence.units if "%" in evidence.units else {unit: value for unit, value in evidence.units.items() if unit}
    if field.type == "categorical" and any(units):
        return None
    if len(units) > 1:
        first, second = list(units.values())[:2]
        raise Doubt(second, f"beside '{first}'. Put the column in one unit, or give it `type: categorical`.")
    if len(whole) == 1 or not evidence.marked:
        return whole[0]
    if field.decimal:
        return Spelling("number", field.decimal)
    if not field.doubt_points and "," not in evidence.marked:
        return Spelling("number", ".")
    raise Doubt(
        evidence.marked,
        'where the mark may be decimal or group thousands. Settle it with `decimal: "."` or `decimal: ","`.',
    )


def _check_levels(levels: set[str], field: Field) -> None:
    others = sorted(levels.difference(field.missing))
    if "NA" in levels and not field.missing_declared and field.order is None and _are_codes(others):
        raise Doubt(
            "NA",
            f"which among {listing(others, 3)} may be a code or mean missing. "
            'Settle it with `missing: [""]` for a code, or `missing: [NA]`.',
        )
    seen: dict[str, str] = {}
    for level in () if field.variable.levels or field.any_case else others:
        if (twin := seen.setdefault(_gist(level), level)) != level:
            raise Doubt(
                twin,
                f"and elsewhere '{level}'. List its `levels` under `variables`: "
                "one spelling to merge the two, or both to keep them apart.",
            )


def _gist(level: str) -> str:
    """The same for levels that differ only by a slip: in case, in spacing or in a closing full stop."""
    return fold(level).removesuffix(".")


def _are_codes(levels: list[str]) -> bool:
    """Like the codes of regions, states or countries."""
    telling = any(re.fullmatch("(?!NO|OK)..|APAC|EMEA|LATAM", level) for level in levels)
    return telling and all(re.fullmatch("[A-Z]{2,5}", level) for level in levels)


def needs_converting(evidence: Evidence, spelling: Spelling | None, field: Field) -> bool:
    if evidence.seen != {spelling.kind if spelling else "category"}:
        return True
    return not spelling and bool(evidence.levels is None or evidence.levels & {*field.missing} or field.variable.levels)


def convert(column: Column, spelling: Spelling | None, field: Field) -> Column:
    """A chunk as the kind that was decided."""
    if spelling and column.kind == spelling.kind:
        return column
    if column.kind != "category":  # it has no values, or the column would have been read as text
        column = Column("category", np.full(len(column.values), -1, np.int32))
    text = as_series(column.levels)
    absent = text.is_in(field.missing)
    if not (spelling or field.variable.levels or absent.any()):
        return column
    text = text.set(absent, None)
    if spelling is None:
        return respelled(column, _as_declared(text, field.variable.levels or []))
    values = spelling.read(text, field) if text.count() else text.cast(pl.Float64)
    per_level = to_days(values, field.zone).values if values.dtype == pl.Datetime else values.to_numpy()
    return without_codes(Column(spelling.kind, through(column, per_level, np.nan)), field)


def _as_declared(text: pl.Series, levels: list[str]) -> pl.Series:
    """Values that differ from a declared level only by a slip take its spelling."""
    if not levels:
        return text
    declared = {_gist(level): level for level in levels}
    exact = {None, *levels}
    return pl.Series(
        [value if value in exact else declared.get(_gist(value), value) for value in text], dtype=pl.String
    )
