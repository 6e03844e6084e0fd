"""Reads sources through a catalog, and turns tables into plain values."""

import csv
import math
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import openpyxl
from support import PENGUINS

from mlrflow.config import load_project
from mlrflow.data import Catalog, Needs, Table, Window
from mlrflow.engine.workers import Threads

ALL = Needs((), everything=True)
Values = dict[str, list[Any]]


def catalog(
    source: Any, *, workers: Any = None, frames: Any = None, snapshots: Path | None = None, **config: Any
) -> Catalog:
    source = {"path": source} if isinstance(source, Path) else source
    source = {key: str(value) if isinstance(value, Path) else value for key, value in source.items()}
    project = load_project({"data": {"rows": source}, "models": {"m": "y ~ x"}, **config}, frames=frames or ())
    return Catalog(project, workers or Threads(2, 10**9), frames or {}, snapshots)


def read(source: Any, needs: Needs = ALL, window: Window | None = None, **config: Any) -> Values:
    with catalog(source, **config) as sources:
        return values(sources.table("rows", needs, window))


def describe(source: Any, needs: Needs = ALL, window: Window | None = None, **config: Any) -> Table:
    with catalog(source, **config) as sources:
        return sources.table("rows", needs, window)


def values(table: Table) -> Values:
    found: Values = {name: [] for name in table.header}
    for partition in table.partitions:
        for name, column in partition.load().columns.items():
            assert column.kind == table.columns[name].kind
            assert column.values.flags.c_contiguous
            assert column.values.dtype == ("int32" if column.kind == "category" else "float64")
            levels = list(table.columns[name].levels)
            found[name] += [_plain(value, column.kind, levels) for value in column.values.tolist()]
    return found


def _plain(value: Any, kind: str, levels: list[str]) -> Any:
    if kind == "category":
        return levels[value] if value >= 0 else None
    if math.isnan(value):
        return None
    if kind == "date":
        return datetime(1970, 1, 1) + timedelta(milliseconds=round(value * 86_400_000))
    return bool(value) if kind == "logical" else value


def fingerprints(table: Table) -> dict[str, str]:
    return {name: column.fingerprint for name, column in table.columns.items()}


def write(folder: Path, content: str | bytes, name: str = "rows.csv") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(folder: Path, **sheets: list[list[Any]]) -> Path:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def column(folder: Path, cells: list[str], **source: Any) -> dict[str, Any]:
    """A source whose column x has these cells."""
    return {"path": write(folder, "y,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))), **source}


def penguins() -> Values:
    """By the standard library alone."""
    rows = list(csv.DictReader(PENGUINS.read_text().splitlines()))
    kinds: dict[str, Any] = {name: str if name in ("species", "island", "sex") else float for name in rows[0]}
    return {
        name: [None if row[name] in ("", "NA") else kind(row[name]) for row in rows] for name, kind in kinds.items()
    }
