"""The rows that a model was fitted to, for the script that refits it in R."""

from collections.abc import Iterator
from dataclasses import dataclass

from mlrflow.columns import Block
from mlrflow.data import Table
from mlrflow.design import Rows
from mlrflow.steps.fit import Fit


@dataclass(frozen=True, eq=False)
class FittedRows:
    """Read a block at a time as they are written, so that they need not fit in memory."""

    columns: tuple[str, ...]
    _table: Table
    _rows: Rows

    def __iter__(self) -> Iterator[Block]:
        return (self._rows.select(partition.load()) for partition in self._table.partitions)


async def fitted_rows(fit: Fit) -> FittedRows:
    columns = dict.fromkeys((*fit.design.formula.columns, *fit.context.spec.role_columns))
    return FittedRows(tuple(columns), fit.context.stacked, fit.design.rows)
