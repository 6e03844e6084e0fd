"""Parquet and Feather."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mlrflow.columns import Array
from mlrflow.config import Source
from mlrflow.data.needs import Field
from mlrflow.data.readers.base import Cells, Chunk, chunk_rows, numbered, reading, text_of
from mlrflow.data.readers.files import File, FileChunk, FileReader
from mlrflow.data.readers.spool import Spool

_MOST_CUTS = 20  # each slice of a row group goes over the pages before it, so a larger group is read once, in order


@dataclass(frozen=True)
class Slice(FileChunk):
    columns: tuple[str, ...]
    start: int
    rows: int

    def read(self) -> tuple[Array, Sequence[Cells]]:
        with reading(self.file, "Parquet"):
            scan = pl.scan_parquet(self.on_disk.unchanged(), glob=False, hive_partitioning=False)
            frame = scan.slice(self.start, self.rows).select(pl.selectors.by_name(self.columns)).collect()
        return numbered(self.rows, self.start), [frame.get_column(name) for name in self.columns]


class ParquetReader(FileReader):
    def __init__(self, file: File, source: Source) -> None:
        super().__init__(file)
        with reading(self.label, "Parquet"), pq.ParquetFile(file.path) as parquet:
            self._schema = parquet.schema_arrow
            self.groups = [parquet.metadata.row_group(index).num_rows for index in range(parquet.num_row_groups)]
        self.names = _names(self._schema)
        self.metadata = self._schema.metadata or {}

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        with (
            reading(self.label, "Parquet"),
            pq.ParquetFile(self.file.path, buffer_size=1 << 20, pre_buffer=False) as parquet,
        ):
            yield from parquet.iter_batches(rows, columns=names)

    def order(self, name: str) -> tuple[str, ...] | None:
        return _order(self._schema, name, self._batches([name], 1))

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        size = chunk_rows(len(fields))
        if max(self.groups, default=0) > _MOST_CUTS * size:
            return _spooled(self.file, self._batches([field.source for field in fields], size), fields)
        return self.slices(fields, _sizes(self.groups, size))

    def slices(self, fields: Sequence[Field], sizes: Iterable[int]) -> Iterator[Chunk]:
        columns, start = tuple(field.source for field in fields), 0
        for rows in sizes:
            yield Slice(self.on_disk, columns, start, rows)
            start += rows


def _sizes(groups: list[int], size: int) -> Iterator[int]:
    """Small row groups are joined, and large ones cut evenly."""
    rows = 0
    for index, group in enumerate(groups, 1):
        rows += group
        if rows and (2 * rows >= size or index == len(groups)):
            parts = -(-rows // (2 * size))
            yield from (rows * (part + 1) // parts - rows * part // parts for part in range(parts))
            rows = 0


class FeatherReader(FileReader):
    def __init__(self, file: File, source: Source) -> None:
        super().__init__(file)
        with reading(self.label, "Feather"), pa.ipc.open_file(file.path) as feather:
            self._schema = feather.schema
        self.names = _names(self._schema)

    def _batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(included_fields=[self._schema.names.index(name) for name in names])
        with reading(self.label, "Feather"), pa.ipc.open_file(self.file.path, options=options) as feather:
            yield from map(feather.get_batch, range(feather.num_record_batches))

    def order(self, name: str) -> tuple[str, ...] | None:
        return _order(self._schema, name, self._batches([name]))

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        return _spooled(self.file, self._batches([field.source for field in fields]), fields)


def _names(schema: pa.Schema) -> list[str]:
    """The index that pandas saves has no name of its own."""
    return ["" if name.startswith("__index_level_") else name for name in schema.names]


def _order(schema: pa.Schema, name: str, batches: Iterator[pa.RecordBatch]) -> tuple[str, ...] | None:
    if not pa.types.is_dictionary(schema.field(name).type):
        return None
    return next((tuple(map(text_of, batch.column(0).dictionary.to_pylist())) for batch in batches), ())


def _spooled(file: File, batches: Iterator[pa.RecordBatch], fields: Sequence[Field]) -> Iterator[Chunk]:
    spool, size, done = Spool(file.label, file.scratch), chunk_rows(len(fields)), 0
    names = tuple(field.source for field in fields)
    for batch in batches:
        for part in (batch.slice(start, size) for start in range(0, len(batch), size)):
            with reading(file.label, "a table"):
                columns = {name: pl.Series(part.column(name)) for name in names}
            yield spool.add(columns, range(done + 1, done + len(part) + 1))
            done += len(part)
