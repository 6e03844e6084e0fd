"""`report.min_cell`: rows in small groups are left out before anything is computed.

Hiding a small group's own numbers would not do, since totals less the other groups give them back. A row's cells are
the combinations of categories that a term or `by` makes, among the rows that exactly the same models can use: two
models that differ by one row would give that row away too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrflow.columns import Array, Block, Moments
from mlrflow.data import Partition, Table
from mlrflow.design import Design, Encoder, Rows
from mlrflow.engine.passes import gather, scan
from mlrflow.engine.rows import Omitted
from mlrflow.engine.summaries import Keyed
from mlrflow.errors import ModelError
from mlrflow.estimators import estimator_for
from mlrflow.estimators.context import Context

REASON = "small groups"
_PRIME = np.int64(1_000_003)


async def protected(contexts: Mapping[str, Context], least: int) -> dict[str, Context]:
    """The same models, on tables that have no cell of fewer rows."""
    sources = dict.fromkeys(context.table for context in contexts.values())
    tables = await gather(
        *(_protected([one for one in contexts.values() if one.table is table], least) for table in sources)
    )
    safe = dict(zip(sources, tables, strict=True))
    return {name: replace(context, table=safe[context.table]) for name, context in contexts.items()}


@dataclass(frozen=True, eq=False)
class _Cells:
    """One way to divide a model's rows. A number divides them only if most have one value: those, and the rest."""

    rows: Rows
    factors: tuple[Encoder, ...]
    commonest: tuple[tuple[Encoder, float], ...]
    by: str | None

    def codes(self, block: Block) -> list[Array]:
        codes = [encoder.codes(block) for encoder in self.factors]
        codes += [encoder.values(block) == value for encoder, value in self.commonest]
        return codes + ([(block.columns[self.by].values + 0.0).view(np.int64)] if self.by else [])


async def _protected(contexts: Sequence[Context], least: int) -> Table:
    """The table that these models share. Leaving rows out can make another group small, so it goes round again."""
    table = contexts[0].table
    while True:
        contexts = [replace(context, table=table) for context in contexts]
        try:
            designs = await gather(*(one.build_design(Rows()) for one in list(map(estimator_for, contexts))))
        except ModelError as error:
            if REASON not in table.dropped:
                return table  # the model's own fit will say what is wrong
            raise ModelError(
                f"{table.dropped[REASON]:,} rows lie in groups of fewer than {least}, which 'min_cell' leaves out."
                f" Merge small levels, or lower it. Without those rows, {error}"
            ) from None
        each = await gather(*(_ways(context, design) for context, design in zip(contexts, designs, strict=True)))
        ways = tuple(cells for own in each for cells in own)
        keys, counts = (await scan(table, _count, ways)).result()
        if not len(small := keys[counts[:, 0] < least]):
            return table
        table = await _without(table, np.concatenate(await scan(table, _rows_in, ways, tuple(small.tolist()))))


async def _ways(context: Context, design: Design) -> list[_Cells]:
    drawn, by = await context.plot_sample(design), context.spec.by
    commonest: dict[Encoder, float] = {}
    for encoder in design.encoders.values():
        if not encoder.levels:
            middle = np.quantile(values := encoder.values(drawn), 0.5, method="lower")
            commonest |= {encoder: float(middle)} if 2 * np.count_nonzero(values == middle) >= len(values) else {}
    terms = [[], *([encoder for encoder, _ in term.parts] for term in design.terms)]
    return [
        _Cells(
            design.rows,
            tuple(one for one in term if one.levels),
            tuple((one, commonest[one]) for one in term if one in commonest),
            by.column if by else None,
        )
        for term in terms
    ]


def _keys(block: Block, ways: tuple[_Cells, ...]) -> tuple[Array, Array]:
    """Each row once for each of its cells, and a hash of that cell. A row in no model counts in each column it has."""
    used = {rows: rows.mask(block) for rows in dict.fromkeys(one.rows for one in ways)}
    pattern, unused = _hashed(list(used.values()), np.zeros(len(block), np.int64)), ~np.any(list(used.values()), axis=0)
    cells = [(used[one.rows], one.codes(block)) for one in ways]
    cells += [(unused & ~column.missing, []) for column in block.columns.values()]
    keys = [_hashed([np.asarray(place), *codes], pattern)[mask] for place, (mask, codes) in enumerate(cells)]
    return np.concatenate([block.rows[mask] for mask, _ in cells]), np.concatenate(keys)


def _hashed(codes: list[Array], start: Array) -> Array:
    for code in codes:
        start = (start ^ (start >> 29)) * _PRIME + code + 1
    return start


def _count(block: Block, ways: tuple[_Cells, ...]) -> Keyed:
    keys, counts = np.unique(_keys(block, ways)[1], return_counts=True)
    return Keyed.sums(keys, counts[:, None])


def _rows_in(block: Block, ways: tuple[_Cells, ...], small: tuple[int, ...]) -> list[Array]:
    rows, keys = _keys(block, ways)
    return [np.unique(rows[np.isin(keys, small)])]


@dataclass(frozen=True)
class _Remaining:
    partition: Partition
    omitted: Omitted

    def load(self) -> Block:
        block = self.partition.load()
        return block.take(np.flatnonzero(~self.omitted.excludes(block)))


async def _without(table: Table, rows: Array) -> Table:
    omitted, dropped = Omitted(rows), {**table.dropped, REASON: table.dropped.get(REASON, 0) + len(rows)}
    table = replace(table, partitions=[_Remaining(one, omitted) for one in table.partitions], dropped=dropped)
    summaries = zip(table.columns.items(), await scan(table, _summaries, tuple(table.columns)), strict=True)
    columns = {name: replace(info, missing=missing, moments=moments) for (name, info), (missing, moments) in summaries}
    return replace(table, columns=columns)


def _summaries(block: Block, names: tuple[str, ...]) -> tuple[tuple[int, Moments], ...]:
    columns = [block.columns[name] for name in names]
    return tuple(
        (int(one.missing.sum()), Moments() if one.kind == "category" else Moments.of(one.values)) for one in columns
    )
