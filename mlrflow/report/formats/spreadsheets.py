"""Tidy tables as CSV files, in which no text can become a spreadsheet formula."""

import codecs
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlrflow.columns import Column
from mlrflow.report.tidy import Row
from mlrflow.steps.predict import COLUMNS, FLAGS, Scores


def table_csv(rows: Sequence[Row]) -> bytes:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [pl.Series(name, [row.get(name) for row in rows], strict=False) for name in names]
    return _encoded(_defused(pl.DataFrame(columns)).write_csv())


def columns_csv(columns: Mapping[str, Any]) -> bytes:
    return _encoded(_defused(pl.DataFrame(columns)).write_csv())


def _encoded(text: str) -> bytes:
    """Excel reads accents as UTF-8 only after a byte order mark. Plain ASCII needs none."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def scores_frames(scores: Scores) -> Iterator[pl.DataFrame]:
    """A block at a time. `row` counts the source's rows from 1."""
    for block in scores.blocks:
        columns = [pl.Series("row", block.rows + 1)]
        if scores.id and block.ids is not None:
            info, taken = scores.table.columns[scores.id], scores.id in ("row", "flag", *COLUMNS)
            columns.append(
                _series(f"{scores.id}.id" if taken else scores.id, Column(info.kind, block.ids, info.levels))
            )
        columns += [
            pl.Series(name, values, nan_to_null=True) for name, values in zip(COLUMNS, block.values, strict=True)
        ]
        yield pl.DataFrame([*columns, pl.Series("flag", [None, *FLAGS[1:]]).gather(block.flags)])


def scores_csv(scores: Scores) -> Iterator[bytes]:
    if scores.id and not all(map(str.isascii, (scores.id, *scores.table.columns[scores.id].levels))):
        yield codecs.BOM_UTF8
    for position, frame in enumerate(scores_frames(scores)):
        _defused(frame).write_csv(buffer := io.BytesIO(), include_header=not position)
        yield buffer.getvalue()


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
