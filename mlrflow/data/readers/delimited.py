"""CSV and other delimited text, cut into ranges of whole records while it is hashed."""

import codecs
import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO

import numpy as np

from mlrflow import limits
from mlrflow.config import Source
from mlrflow.data.readers.base import Chunk, chunk_rows, reading
from mlrflow.data.readers.dialect import sniff, split_line
from mlrflow.data.readers.files import File, FileReader
from mlrflow.data.readers.layout import SAMPLE, footer_length, skipped
from mlrflow.data.readers.records import NEWLINE, QUOTE, Records, decode, not_text
from mlrflow.data.required_columns import Field
from mlrflow.errors import DataError

_CHUNK_BYTES = 32_000_000  # at most, unless one record is longer
_FOOTER_LINES = 30


class DelimitedReader(FileReader):
    unit = "line"

    def __init__(self, file: File, source: Source) -> None:
        super().__init__(file.as_utf8(source.encoding))
        head = self._head(source.skip_rows or 0)
        text = decode(b"".join(head).removeprefix(codecs.BOM_UTF8), self.label, 1)
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise not_text(f"{self.label}, line {line}, has a NUL character")
        self._dialect = dialect = sniff(text, source, self.label)
        self.names, self.decimal = dialect.names, dialect.decimal
        self.doubt_points = dialect.decimal == "," or (dialect.delimiter == ";" and dialect.decimal is None)
        self._start = sum(map(len, head[: dialect.header_lines]))
        body = head[dialect.header_lines :] or head
        self._line_bytes = max(sum(map(len, body)) // len(body), 2 * len(self.names))
        self._stop, below = self._footer()
        self.notes = [*dialect.notes, *below]
        if self.decimal == "," and not source.decimal:
            self.notes.append("Commas are read as decimal marks.")

    def typed(self, name: str) -> bool:
        return False

    def _head(self, skip: int) -> list[bytes]:
        head: list[bytes] = []
        with reading(self.label, "text"), self.file.path.open("rb") as file:
            for line in islice(iter(lambda: file.readline(limits.LINE_BYTES), b""), skip + SAMPLE):
                if len(line) == limits.LINE_BYTES:
                    raise self._too_long()
                head.append(line)
                if len(head) > skip + 20 and file.tell() > 200_000:
                    break
        return head

    def _too_long(self) -> DataError:
        return DataError(f"{self.label} has a line longer than the limit of {limits.LINE_BYTES:,} bytes.")

    def _footer(self) -> tuple[int, list[str]]:
        """Where the rows end, and a note on what follows them."""
        size = self.file.path.stat().st_size
        start = max(self._start, size - max(8192, _FOOTER_LINES * self._line_bytes))
        with self.file.path.open("rb") as file:
            file.seek(start)
            lines = file.readlines()[start > self._start :][-_FOOTER_LINES:]
        for index in reversed(range(len(lines))):
            if lines[index].count(QUOTE) % 2:  # the end of a record of several lines
                lines = lines[index + 1 :]
                break
        rows = [split_line(line.decode(errors="replace").strip("\x1a"), self._dialect.delimiter) for line in lines]
        end = len(rows) - footer_length(rows, self.names)
        return size - sum(map(len, lines[end:])), skipped(rows[end:], "line", "below the table")

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        position = {name: index for index, name in reversed(list(enumerate(self.names)))}
        wanted = tuple(position[field.source] for field in fields)
        dialect = self._dialect
        numbers = {
            index: "NA" if "NA" in field.missing else ""
            for index, field in zip(wanted, fields, strict=True)
            if index in dialect.fractional and not (field.as_text or field.doubt_points or field.type == "date")
        }
        size = min(chunk_rows(len(self.names)) * self._line_bytes, _CHUNK_BYTES)
        start, line = self._start, dialect.header_lines + 1
        with reading(self.label, "text"), self.file.path.open("rb") as file:
            digest = hashlib.sha256(file.read(start))
            while start < self._stop:
                left = self._stop - start
                data = file.read(left if left < 1.5 * size else size)
                self.on_disk.unchanged()
                pieces = [data, *self._rest_of_record(file, data)] if len(data) < left else [data]
                stop = min(start + sum(map(len, pieces)), self._stop)
                yield Records(self.on_disk, start, stop, line, dialect.delimiter, dialect.names, wanted, numbers)
                for piece in pieces:
                    digest.update(piece)
                start, line = stop, line + sum(_count(piece, NEWLINE) for piece in pieces)
            digest.update(file.read())
        self.file.hashed(digest.hexdigest())

    def _rest_of_record(self, file: BinaryIO, data: bytes) -> list[bytes]:
        """Reads on to the end of a line that is outside quotes; or of this line, if a quote turns out to be stray."""
        start, quotes, lines = file.tell(), _count(data, QUOTE) if QUOTE in data else 0, []
        while file.tell() - start < 1_000_000 and (line := file.readline(limits.LINE_BYTES)):
            if len(line) == limits.LINE_BYTES:
                raise self._too_long()
            lines.append(line)
            quotes += line.count(QUOTE)
            if quotes % 2 == 0:
                return lines
        file.seek(start + len(lines[0]))
        return lines[:1]


def _count(data: bytes, byte: int) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))  # faster than bytes.count, and frees the GIL
