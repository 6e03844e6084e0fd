"""Which of a file's columns make a first model, and why the others do not."""

import re
from dataclasses import dataclass, field

import numpy as np

from mlrflow.columns import Array, Column
from mlrflow.config import load_project
from mlrflow.data import Catalog, Needs, Table
from mlrflow.data.names import Names
from mlrflow.engine.workers import Progress
from mlrflow.errors import ConfigError, DataError
from mlrflow.runner import open_workers

_SAMPLE_ROWS = 20_000
_MOST_LEVELS = 30
_MOST_PREDICTORS = 25
_ROWS_PER_COEFFICIENT = 2.5
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|rownames?|unnamed|zip|zipcode|postcode|fips)([\W_]|$))|[a-z]I[dD]$")


@dataclass
class Proposal:
    outcome: str
    predictors: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by column, the reason
    problem: str | None = None  # with the outcome, which only the user can settle


def propose(location: str, outcome: str | None, progress: Progress) -> Proposal:
    """The outcome defaults to the last column of measurements."""
    project = load_project({"data": location, "models": {"any": "y ~ ."}})
    (source,) = project.config.data
    with open_workers(project, progress) as workers, Catalog(project, workers) as catalog:
        header = catalog.header(source)
        catalog.table(source, Needs(()))  # a fault of the whole file is not blamed on each column
        outcome = None if outcome is None else Names(header, location).require(outcome, " for --outcome")
        unread = {name: "a config reads '${' as a parameter. Use `rename`." for name in header if "${" in name}
        columns = _read(catalog, source, tuple(name for name in header if name not in unread), unread)
    unfit = unread | {name: reason for name, column in columns.items() if (reason := _objection(name, column))}
    outcome = outcome or _guess_outcome(columns, unfit)
    if outcome in unread:
        return Proposal(outcome, [name for name in header if name not in unfit], unfit, unread[outcome])
    if columns[outcome].kind not in ("number", "logical") or _count(columns[outcome]) < 2:
        raise ConfigError(f"the outcome must be numbers that vary, and '{outcome}' is not. Choose another --outcome.")
    unfit |= _crowded_out({name: one for name, one in columns.items() if name not in unfit}, outcome, columns[outcome])
    others = [name for name in header if name != outcome]
    return Proposal(outcome, [one for one in others if one not in unfit], {n: unfit[n] for n in others if n in unfit})


def _read(catalog: Catalog, source: str, names: tuple[str, ...], unread: dict[str, str]) -> dict[str, Column]:
    """A sample of each column that can be read. Halving finds the others, which go in `unread`."""
    try:
        return _sample(catalog.table(source, Needs(names))) if names else {}
    except DataError as error:
        if len(names) == 1:
            unread[names[0]] = str(error)
            return {}
    half = len(names) // 2
    return _read(catalog, source, names[:half], unread) | _read(catalog, source, names[half:], unread)


def _sample(table: Table) -> dict[str, Column]:
    step = table.rows // _SAMPLE_ROWS + 1
    blocks = (partition.load() for partition in table.partitions)
    parts = [block.take(np.flatnonzero(block.rows % step == 0)) for block in blocks]
    return {
        name: Column(info.kind, np.concatenate([part.columns[name].values for part in parts]), info.levels)
        for name, info in table.columns.items()
    }


def _count(column: Column, rows: Array | bool = True) -> int:
    return len(np.unique(column.values[~column.missing & rows]))


def _objection(name: str, column: Column) -> str | None:
    values, distinct = column.values[~column.missing], _count(column)
    if column.missing.mean() > 0.5:
        return f"it is missing in {column.missing.mean():.0%} of rows."
    if distinct < 2:
        return "it is constant."
    if column.kind == "date":
        return (
            "it holds dates. For a time series, add `diagnostics: {order: COLUMN}`; for a report each month, see"
            " `period`."
        )
    if column.kind == "category" and distinct > len(values) / 2:
        return f"it looks like an id or free text, with {len(column.levels):,} different values."
    if column.kind == "category" and len(column.levels) > _MOST_LEVELS:
        return (
            f"it has {len(column.levels):,} levels. If rows come in such groups, add it as a control, or cluster by it."
        )
    if column.kind == "number" and (values % 1 == 0).all():
        steps = np.diff(values)
        counts_rows = len(values) >= 20 and (steps > 0).all() and np.mean(steps == np.median(steps)) > 0.9
        if counts_rows or _ID_NAME.search(name):
            return "it looks like an id or a row number."
    return None


def _guess_outcome(columns: dict[str, Column], unfit: dict[str, str]) -> str:
    numbers = [name for name, column in columns.items() if column.kind == "number" and name not in unfit]
    if not numbers:
        reasons = "".join(f"\n{name}: {reason}" for name, reason in list(unfit.items())[:5])
        raise DataError(f"no column of numbers suits as the outcome. Name one with --outcome.{reasons}")
    return ([name for name in numbers if _count(columns[name]) > 10] or numbers)[-1]


def _crowded_out(candidates: dict[str, Column], outcome: str, measured: Column) -> dict[str, str]:
    """Takes the most complete columns first, as long as the rows that have them all can bear the model."""
    rows, width, taken, refused = ~measured.missing, 1, [measured], {}
    least = rows.sum() / 2
    for name in sorted(candidates, key=lambda name: candidates[name].missing.sum()):
        if name == outcome:
            continue
        column = candidates[name]
        left = rows & ~column.missing
        wider = width + (_count(column, left) - 1 if column.kind == "category" else 1)
        if len(taken) > _MOST_PREDICTORS:
            refused[name] = f"a first model takes {_MOST_PREDICTORS} predictors."
        elif left.sum() < least or any(_count(one, left) < 2 for one in (*taken, column)):
            refused[name] = "with its missing values, too few complete rows would be left."
        elif left.sum() < (wider * _ROWS_PER_COEFFICIENT if wider > 2 else 3):
            refused[name] = "there are too few rows for more predictors."
        else:
            rows, width = left, wider
            taken.append(column)
    return refused
