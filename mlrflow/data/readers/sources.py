"""Chooses the reader for a source."""

import glob
import os
from importlib import import_module
from pathlib import Path

from mlrflow.config import Project, Source
from mlrflow.data.readers.base import Reader
from mlrflow.data.readers.files import File
from mlrflow.data.store import Scratch
from mlrflow.errors import DataError, suggest

_READERS = {
    "csv": ("delimited", "DelimitedReader"),
    "excel": ("workbook", "WorkbookReader"),
    "parquet": ("columnar", "ParquetReader"),
}
_SUFFIXES = {".xlsx": "excel", ".xls": "excel", ".parquet": "parquet"}


def open_source(name: str, project: Project, scratch: Scratch, snapshots: Path | None) -> Reader:
    source = project.config.data[name]
    path = project.folder / (source.path or "")
    file = File(source.path or "", path.name, path, path, scratch).unpacked()
    module, reader = _READERS[source.format or _SUFFIXES.get(file.suffix, "csv")]
    return getattr(import_module(f"mlrflow.data.readers.{module}"), reader)(file, source)
