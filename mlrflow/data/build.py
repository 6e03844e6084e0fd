"""From an extract to a table: the period, `derive` and `filter`, and then a description of the rows that are left."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlrflow.columns import Array, Block, Column, Moments, evaluate, level_name, next_summary, with_summary
from mlrflow.data import contract
from mlrflow.data.coding import Coding, finish, in_time_order, is_categorical, ordered
from mlrflow.data.extract import Extract
from mlrflow.data.line_numbers import BadRow
from mlrflow.data.missing_codes import check_codes, non_responses
from mlrflow.data.named_categories import check_categories
from mlrflow.data.plan import Plan, contracts
from mlrflow.data.profile import Profile, levels_in, profile
from mlrflow.data.readers.base import Reader
from mlrflow.data.required_columns import Window
from mlrflow.data.store import Step, Store
from mlrflow.data.table import ColumnInfo, Origin, Partition, Table
from mlrflow.data.texts import Distinct
from mlrflow.errors import DataError, FormulaError
from mlrflow.formula import Call, Constant, Expression, columns_of, quote, walk

_UNDEFINED = "\0\0"  # before the name of a derived column: the rows where it is undefined


def build(
    name: str, reader: Reader, extract: Extract, plan: Plan, window: Window | None, store: Store, fingerprints: bool
) -> Table:
    where, rows_read, dropped = reader.label, extract.lines.rows, {}
    span = sum(extract.spans, Moments())
    partitions, rows = extract.partitions, rows_read
    if window:
        partitions, rows = _in_window(extract, window, store, where)
        dropped["period"] = rows_read - rows

    kept: list[Partition] = []
    profiles: dict[str, Profile] = {}
    seen = {column: Distinct() for column in plan.outputs.values()}
    with extract.lines.located():
        partitions, cautions = _derived_and_filtered(partitions, plan, store, f"Deriving from {where}")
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
        cautions += check_codes(kept, profiles, plan)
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
            if column in plan.ordered:
                levels = in_time_order(spelling, levels, variable, own)
            if field and field.value_labels and not variable.levels:
                cautions += non_responses(spelling, levels)
            info = replace(info, kind="category", moments=Moments(), levels=levels)
        columns[spelling], codings[spelling] = info, (column, Coding(info.levels) if info.kind == "category" else None)
    return Table(
        name,
        Origin(reader.label, reader.sha256(), tuple(extract.notes)),
        columns,
        tuple(columns),
        store.changed(kept, partial(finish, codings), f"Coding {where}"),
        rows_read,
        dropped,
        extract.name_rows,
        span.max if span.n else None,
        tuple(dict.fromkeys(cautions)),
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


def _derived_and_filtered(
    partitions: list[Partition], plan: Plan, store: Store, label: str
) -> tuple[list[Partition], list[str]]:
    """The partitions, and cautions on the categories that expressions name."""
    steps: list[Callable[[Block], Block]] = []
    cautions: list[str] = []

    def check(expression: Expression) -> None:
        cautions.extend(() if plan.scoring else check_categories(expression, so_far(), plan.variables))

    def so_far() -> list[Partition]:
        return [Step(partition, partial(_apply, tuple(steps))) for partition in partitions] if steps else partitions

    def learned(expression: Expression) -> Expression:
        while (argument := next_summary(expression)) is not None:
            moments = sum(store.map(partial(_moments, argument), so_far(), label), Moments())
            expression = with_summary(expression, argument, moments)
        return expression

    for name, expression in plan.derive:
        check(expression)
        steps.append(partial(_derive, name, learned(expression), plan))
    for expression in plan.expressions:
        check(expression)
    if plan.filter:
        check(plan.filter)
        steps.append(partial(_filter, learned(plan.filter)))
    return so_far(), cautions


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
    new = {name: Column(column.kind, np.ascontiguousarray(column.values), column.levels)}
    if not (plan.scoring or name in plan.recoded or _makes_gaps(expression)) and (undefined := column.missing).any():
        for source in columns_of(expression):
            undefined &= ~block.columns[source].missing
        new[_UNDEFINED + name] = Column("logical", undefined.astype(float))
    block = block.with_columns(new)
    contract.check_values(block, contracts(plan.variables, [name], plan.scoring))
    return block


def _makes_gaps(expression: Expression) -> bool:
    """Whether it gives missing values on purpose."""
    return any(
        node == Constant(None) or (isinstance(node, Call) and node.function == "factor" and len(node.children) > 1)
        for node in walk(expression)
    )


def _check_rows(plan: Plan, block: Block) -> None:
    """What is wrong with a row only if the filter keeps it."""
    for field in plan.request.fields:
        if field.summary_pattern and (labels := block.columns[field.name]).levels and not labels.missing.all():
            first = int(labels.missing.argmin())
            label = contract.spell(labels, first)
            example = f", as in `filter: {quote(field.source)} != {Constant(label)}`" if field.source else ""
            raise BadRow(
                int(block.rows[first]),
                f"the row labelled '{label}' looks like a summary of other rows. Leave it out with `filter`{example}, "
                "or with `skip_footer` if the table ends above it. If it is data, give `skip_footer: 0`.",
            )
    for name, expression in plan.derive:
        if (undefined := block.columns.get(_UNDEFINED + name)) and undefined.values.any():
            raise BadRow(
                int(block.rows[undefined.values.argmax()]),
                f"'{name}' cannot be derived, since {expression} is not a number there. A log needs values above zero, "
                "a root values from zero up, and a ratio a divisor other than zero. Change it, or add a `filter`.",
            )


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
    _check_rows(plan, block)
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
