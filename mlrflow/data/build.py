"""From an extract to a table: the period, `derive` and `filter`, and then a description of the rows that are left."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlrflow.columns import Array, Block, Column, Moments, evaluate, level_name, next_summary, with_summary
from mlrflow.data import contract
from mlrflow.data.coding import Coding, finish, is_categorical, ordered
from mlrflow.data.extract import Extract
from mlrflow.data.plan import Plan, contracts
from mlrflow.data.profile import Profile, levels_in, profile
from mlrflow.data.readers.base import Reader
from mlrflow.data.required_columns import Window
from mlrflow.data.store import Step, Store
from mlrflow.data.table import ColumnInfo, Origin, Partition, Table
from mlrflow.data.texts import Distinct
from mlrflow.errors import DataError, FormulaError
from mlrflow.formula import Call, Expression


def build(
    name: str, reader: Reader, extract: Extract, plan: Plan, window: Window | None, store: Store, fingerprints: bool
) -> Table:
    where, rows_read, dropped = reader.label, extract.lines.rows, {}
    span = sum(extract.spans, Moments())
    partitions, rows = extract.partitions, rows_read
    if window:
        partitions, rows = _in_window(extract, window, store, where)
        dropped["period"] = rows_read - rows
    partitions = _derived_and_filtered(partitions, plan, store, f"Deriving from {where}")

    kept: list[Partition] = []
    profiles: dict[str, Profile] = {}
    seen = {column: Distinct() for column in plan.outputs.values()}
    with extract.lines.located():
        for partition, summary in store.scan(partial(_describe, plan, fingerprints), partitions, f"Describing {where}"):
            if summary.rows:
                kept.append(partition)
                rows -= summary.rows
                for column, one in summary.profiles.items():
                    profiles[column] = profiles[column] + one if column in profiles else one
                for column, levels in summary.levels.items():
                    seen[column].add(levels)
        if not kept:
            raise DataError(f"no rows of {where} are left: `filter` ({plan.filter}) is true for none of its {rows:,}.")
        _check_sentinels(kept, profiles, plan)
    if plan.filter:
        dropped["filter"] = rows

    fields = {field.name: field for field in plan.request.fields}
    columns, codings = {}, {}
    for spelling, column in plan.outputs.items():
        found, variable, field = profiles[column], plan.variable(column), fields.get(column)
        label = reader.labels.get(field.source) if field else None
        info = ColumnInfo(
            found.kind, found.missing, found.moments, (), label, found.fingerprint if fingerprints else ""
        )
        if found.kind == "category" or is_categorical(variable):
            own = _own_order(column, plan, kept[0]) or (field.order if field else None) or ()
            levels = ordered(spelling, seen[column].values(), variable, own, plan.scoring)
            info = replace(info, kind="category", moments=Moments(), levels=levels)
        columns[spelling], codings[spelling] = info, (column, Coding(info.levels) if info.kind == "category" else None)
    return Table(
        name,
        Origin(reader.label, reader.sha256(), (*reader.notes, *extract.notes)),
        columns,
        tuple(columns),
        store.changed(kept, partial(finish, codings), f"Coding {where}"),
        rows_read,
        dropped,
        extract.name_rows,
        span.max if span.n else None,
    )


def _in_window(extract: Extract, window: Window, store: Store, where: str) -> tuple[list[Partition], int]:
    start, end = window.days
    select = partial(_between, extract.request.clock or "", start, end)
    near = [
        part
        for part, span in zip(extract.partitions, extract.spans, strict=True)
        if span.max >= start and span.min < end
    ]
    results = list(store.scan(len, [Step(part, select) for part in near], f"Selecting from {where}"))
    if rows := sum(count for _, count in results):
        return [part for part, count in results if count], rows
    span = sum(extract.spans, Moments())
    dates = (
        "runs from {} to {}".format(*(level_name(day, "date") for day in (span.min, span.max)))
        if span.n
        else "is empty"
    )
    raise DataError(
        f"{where} has no rows in the period from {level_name(start, 'date')} until {level_name(end, 'date')}. Its"
        f" column '{extract.request.clock}' {dates}. Choose with --period, or take the newest with `default: latest`."
    )


def _between(clock: str, start: float, end: float, block: Block) -> Block:
    days = block.columns[clock].values
    return _where(block, (days >= start) & (days < end))


def _where(block: Block, keep: Array) -> Block:
    return block if keep.all() else block.take(np.flatnonzero(keep))


def _derived_and_filtered(partitions: list[Partition], plan: Plan, store: Store, label: str) -> list[Partition]:
    steps: list[Callable[[Block], Block]] = []

    def so_far() -> list[Partition]:
        return [Step(partition, partial(_apply, tuple(steps))) for partition in partitions] if steps else partitions

    def learned(expression: Expression) -> Expression:
        while (argument := next_summary(expression)) is not None:
            moments = sum(store.map(partial(_moments, argument), so_far(), label), Moments())
            expression = with_summary(expression, argument, moments)
        return expression

    for name, expression in plan.derive:
        steps.append(partial(_derive, name, learned(expression), plan))
    if plan.filter:
        steps.append(partial(_filter, learned(plan.filter)))
    return so_far()


def _apply(steps: Sequence[Callable[[Block], Block]], block: Block) -> Block:
    for step in steps:
        block = step(block)
    return block


def _moments(argument: Expression, block: Block) -> Moments:
    return Moments.of(evaluate(Call("as.numeric", (argument,)), block).values)


def _derive(name: str, expression: Expression, plan: Plan, block: Block) -> Block:
    variable = plan.variable(name)
    column = evaluate(expression, block)
    if column.kind == "category" and variable.type in ("numeric", "date"):
        column = evaluate(Call("as.Date" if variable.type == "date" else "as.numeric", (expression,)), block)
    block = block.with_columns({name: Column(column.kind, np.ascontiguousarray(column.values), column.levels)})
    contract.check_values(block, contracts(plan.variables, [name], plan.scoring))
    return block


def _filter(condition: Expression, block: Block) -> Block:
    verdict = evaluate(condition, block)
    is_flag = verdict.kind == "number" and np.isin(verdict.values[~verdict.missing], (0, 1)).all()
    if verdict.kind != "logical" and not is_flag:
        raise FormulaError(f"`filter` must be TRUE or FALSE for each row, as x > 0 is, but {condition} is not.")
    return _where(block, verdict.values == 1)


@dataclass(frozen=True)
class _Summary:
    rows: int
    profiles: dict[str, Profile]
    levels: dict[str, Sequence[str]]


def _describe(plan: Plan, fingerprints: bool, block: Block) -> _Summary:
    outputs = set(plan.outputs.values())
    summary = _Summary(len(block), {}, {})
    for name, column in block.columns.items():
        if name not in outputs and column.kind != "number":
            continue
        found = summary.profiles[name] = profile(column, fingerprints and name in outputs)
        if math.isinf(found.moments.min) or math.isinf(found.moments.max):
            advice = "Correct it, leave its row out with `filter`, or list Inf and -Inf under `missing`."
            contract.refuse(block, name, np.isinf(column.values), f"which is infinite. {advice}")
        if name in plan.numeric and column.kind in ("category", "date"):
            contract.refuse(block, name, ~column.missing, "which is not a number.")
        if name in outputs and (column.kind == "category" or is_categorical(plan.variable(name))):
            summary.levels[name] = levels_in(column)
    return summary


def _own_order(name: str, plan: Plan, partition: Partition) -> Sequence[str]:
    """The order that factor() or relevel() gave to a derived column."""
    expression = dict(plan.derive).get(name)
    if (
        not isinstance(expression, Call)
        or expression.function not in ("factor", "relevel")
        or len(expression.children) < 2
    ):
        return ()
    levels = partition.load().columns[name].levels
    return levels[:1] if expression.function == "relevel" else levels


def _check_sentinels(partitions: list[Partition], profiles: dict[str, Profile], plan: Plan) -> None:
    for field in () if plan.scoring else plan.request.fields:
        found = profiles.get(field.name)
        if (
            not found
            or field.key
            or field.variable.range
            or field.type == "categorical"
            or not (code := found.sentinel)
        ):
            continue
        low, high, spelled = (level_name(value) for value in (found.ordinary.min, found.ordinary.max, code))
        complaint = (
            f"far outside its other values ({low} to {high}). If it means missing, add it to `missing`: "
            f"[NA, {spelled}]. If it is real, give the column a `range` under `variables`."
        )
        for block in (partition.load() for partition in partitions):
            contract.refuse(block, field.name, block.columns[field.name].values == code, complaint)
