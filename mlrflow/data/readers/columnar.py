"""Parquet and Feather."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mlrflow.columns import Array
from mlrflow.config import Source
from mlrflow.data.needs import Field
from mlrflow.data.readers.base import Cells, Chunk, chunk_rows, numbered, reading, text_of
from mlrflow.data.readers.files import File, FileReader


@dataclass(frozen=True)
class Slice:
    file: str
    portable: bool
    path: Path
    columns: tuple[str, ...]
    start: int
    rows: int

    def read(self) -> tuple[Array, Sequence[Cells]]:
        with reading(self.file, "Parquet"):
            scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
            frame = scan.slice(self.start, self.rows).select(pl.selectors.by_name(self.columns)).collect()
        return numbered(self.rows, self.start), [frame.get_column(name) for name in self.columns]


class ParquetReader(FileReader):
    def __init__(self, file: File, source: Source) -> None:
        super().__init__(file)
        with reading(self.label, "Parquet"), pq.ParquetFile(file.path) as parquet:
            self._schema = parquet.schema_arrow
            self._groups = [parquet.metadata.row_group(index).num_rows for index in range(parquet.num_row_groups)]
        self.names = ["" if name.startswith("__index_level_") else name for name in self._schema.names]

    def order(self, name: str) -> tuple[str, ...] | None:
        if not pa.types.is_dictionary(self._schema.field(name).type):
            return None
        with reading(self.label, "Parquet"), pq.ParquetFile(self.file.path, buffer_size=1 << 20) as parquet:
            batch = next(parquet.iter_batches(1, columns=[name]), None)
            return tuple(map(text_of, batch.column(0).dictionary.to_pylist())) if batch else ()

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        columns = tuple(field.source for field in fields)
        start = 0
        for rows in _sizes(self._groups, chunk_rows(len(fields))):
            yield Slice(self.label, self.file.portable, self.file.path, columns, start, rows)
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
