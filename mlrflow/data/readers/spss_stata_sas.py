"""SPSS, Stata and SAS files, with their labels and declared missing values."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl
import pyreadstat

from mlrflow.config import Source
from mlrflow.data.readers.base import Chunk, numbered, reading, series_of, sliced, text_of
from mlrflow.data.readers.files import File, FileReader
from mlrflow.data.required_columns import Field


class _PackageReader(FileReader):
    """ReadStat gives declared missing values, and Stata's and SAS's .a to .z, as missing."""

    package: str

    def __init__(self, file: File, source: Source) -> None:
        super().__init__(file)
        self._options = {"encoding": source.encoding} if source.encoding else {}
        self._meta = self._read(metadataonly=True)[1]
        self.names = self._meta.column_names
        self.labels = {name: label for name, label in self._meta.column_names_to_labels.items() if label}
        self._value_labels = self._labels_of_values()
        self._orders: dict[str, tuple[str, ...] | None] = {}

    def _function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def _labels_of_values(self) -> dict[str, dict[Any, str]]:
        return self._meta.variable_value_labels

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        with reading(self.label, f"a file of {self.package}"):
            return self._function()(str(self.file.path), output_format="dict", **self._options, **options)

    def order(self, name: str) -> tuple[str, ...] | None:
        """A column is categorical if every value in it has a label. A scale with labels at its ends is numbers."""
        labels = self._value_labels.get(name)
        if labels and name not in self._orders:
            values = set(_present(self._read(usecols=[name])[0][name])) - {None}
            in_order = tuple(dict.fromkeys(labels[value].strip() for value in sorted(values & labels.keys())))
            self._orders[name] = in_order if values <= labels.keys() else None
        return self._orders.get(name)

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        data = self._read(usecols=[field.source for field in fields] or self.names[:1])[0]
        rows = len(next(iter(data.values())))
        return sliced(self.label, numbered(rows), [self._cells(data[field.source], field) for field in fields])

    def _cells(self, values: Sequence[Any], field: Field) -> pl.Series:
        values = _present(values)
        if field.order is None or field.type in ("numeric", "logical"):
            return series_of(values)
        labels = self._value_labels[field.source]
        kept = {value: label for value, label in labels.items() if text_of(value) not in field.missing}
        return series_of([kept.get(value) for value in values])


def _present(values: Sequence[Any]) -> list[Any]:
    return [None if value != value or value == "" else value for value in values]


class SpssReader(_PackageReader):
    package = "SPSS"

    def _function(self) -> Callable[..., Any]:
        return pyreadstat.read_por if self.file.suffix == ".por" else pyreadstat.read_sav


class StataReader(_PackageReader):
    package = "Stata"

    def _function(self) -> Callable[..., Any]:
        return pyreadstat.read_dta


class SasReader(_PackageReader):
    package = "SAS"

    def _function(self) -> Callable[..., Any]:
        return pyreadstat.read_xport if self.file.head(6) == b"HEADER" else pyreadstat.read_sas7bdat

    def _labels_of_values(self) -> dict[str, dict[Any, str]]:
        """SAS keeps them in a catalog of formats: beside the file, under its name or under SAS's default."""
        beside = (self.file.original.with_suffix(".sas7bcat"), self.file.original.with_name("formats.sas7bcat"))
        if not (catalog := next((path for path in beside if path.is_file()), None)):
            return {}
        with reading(catalog.name, "a SAS catalog"):
            found = pyreadstat.read_sas7bcat(str(catalog), output_format="dict", **self._options)[1].value_labels
        formats = {name.rstrip("."): labels for name, labels in found.items()}
        used = {column: name.rstrip(".") for column, name in self._meta.variable_to_label.items()}
        return {column: formats[name] for column, name in used.items() if name in formats}
