"""Tidy tables as CSV files, in which no text can become a spreadsheet formula."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlrflow.columns import Column
from mlrflow.report.tidy import Row
from mlrflow.steps.predict import COLUMNS, FLAGS, Scores

_CHUNK_ROWS = 250_000


def table_csv(rows: Sequence[Row]) -> bytes:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [pl.Series(name, [row.get(name) for row in rows], strict=False) for name in names]
    return _defused(pl.DataFrame(columns)).write_csv().encode()


def scores_frame(scores: Scores, rows: slice = slice(None)) -> pl.DataFrame:
    """`row` counts from 1 among the rows that were scored."""
    columns = [pl.Series("row", np.arange(*rows.indices(scores.rows)) + 1)]
    if scores.ids:
        name = scores.ids[0]
        columns.append(_series(f"{name}.id" if name in ("row", "flag", *COLUMNS) else name, scores.ids[1].take(rows)))
    columns += [
        pl.Series(name, values[rows], nan_to_null=True) for name, values in zip(COLUMNS, scores.values, strict=True)
    ]
    return pl.DataFrame([*columns, pl.Series("flag", [None, *FLAGS[1:]]).gather(scores.flags[rows])])


def scores_csv(scores: Scores) -> Iterator[bytes]:
    for start in range(0, scores.rows, _CHUNK_ROWS):
        yield (
            _defused(scores_frame(scores, slice(start, start + _CHUNK_ROWS)))
            .write_csv(include_header=not start)
            .encode()
        )


def _series(name: str, column: Column) -> pl.Series:
    if column.kind == "category":
        return pl.Series(
            name, [column.levels[code] if code >= 0 else None for code in column.values.tolist()], pl.String
        )
    values = pl.Series(name, column.values, nan_to_null=True)
    whole = (
        column.kind == "number"
        and (values == values.round()).all()
        and np.nanmax(np.abs(column.values), initial=0) < 2**53
    )
    return values.cast(pl.Int64) if whole else values


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe makes a spreadsheet show the cell as text. A plain negative number needs none."""
    text = pl.col(pl.String)
    risky = text.str.contains(r"^\s*[=+\-@]|^[\t\r]") & ~text.str.contains(r"^-[0-9.]+$")
    frame = frame.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())
    return frame.rename({name: f"'{name}" for name in frame.columns if name[:1] in "=+-@"})
