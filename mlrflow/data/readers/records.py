"""Parses a range of bytes of a delimited file: with Polars where it is regular, and otherwise row by row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlrflow.columns import Array
from mlrflow.data.readers.base import RawValues, reading
from mlrflow.data.readers.dialect import WHITESPACE, BadQuote, records
from mlrflow.data.readers.files import FileChunk
from mlrflow.errors import DataError

NEWLINE, RETURN, QUOTE = b'\n\r"'


@dataclass(frozen=True)
class Records(FileChunk):
    start: int
    stop: int
    first_line: int
    delimiter: str
    names: tuple[str, ...]
    wanted: tuple[int, ...]
    numbers: dict[int, str]  # columns that are probably plain numbers, each with its usual code for missing

    def read(self) -> tuple[Array, Sequence[RawValues]]:
        with reading(self.file, "text"), self.on_disk.unchanged().open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        data = data if data.endswith(b"\n") else data + b"\n"
        if not data.isascii():
            decode(data, self.file, self.first_line)
        lines = _regular_lines(data, self.delimiter, len(self.names))
        for numbers in () if lines is None else (self.numbers, {}):
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.delimiter,
                    schema={str(i): pl.Float64 if i in numbers else pl.String for i in range(len(self.names))},
                    null_values={str(index): code for index, code in numbers.items()} or None,
                    columns=sorted({*self.wanted}) or [0],
                )
                if lines is not None and len(frame) == len(lines):
                    return lines + self.first_line, [frame.get_column(str(index)) for index in self.wanted]
        return self._row_by_row(data.decode())

    def _row_by_row(self, text: str) -> tuple[Array, Sequence[RawValues]]:
        width = max((index + 1 for index, name in enumerate(self.names) if name), default=0)
        lines, rows = [], []
        try:
            for line, _, cells in records(text, self.delimiter):
                if not "".join(cells).strip() or (len(cells) < width and cells[0].startswith("#")):
                    continue
                if len(cells) < width or "".join(cells[len(self.names) :]).strip():
                    raise DataError(
                        f"{self.file}, line {self.first_line + line}: the row has {len(cells)} values, but the header "
                        f"has {width} names. Put quotes round a value that holds the separator, or set `delimiter` "
                        "and `skip_rows` if the header is misread."
                    )
                lines.append(line)
                rows.append(cells)
        except BadQuote as bad:
            raise DataError(
                f"{self.file}, line {self.first_line + bad.args[0]}: a quote is not closed, or text follows it. "
                'Inside a quoted value, write a quote twice ("").'
            ) from None
        columns = [pl.Series([row[index] for row in rows], dtype=pl.String) for index in self.wanted]
        return np.array(lines, np.int64) + self.first_line, columns


def decode(data: bytes, file: str, first_line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise not_text(f"{file}, line {first_line + data.count(NEWLINE, 0, error.start)}") from None


def not_text(where: str) -> DataError:
    return DataError(
        f"{where}: this is not UTF-8 text. Give its `encoding:`, such as cp1252 or utf-16, "
        "or its `format:` if it is not text."
    )


def _regular_lines(data: bytes, delimiter: str, width: int) -> Array | None:
    """The line of each record, from 0, if all have `width` cells, none is empty and quotes only enclose cells.

    Polars pads short rows, and cuts long ones when it skips columns, so it is given only such records.
    """
    if delimiter == WHITESPACE and any(gap in data for gap in (b"  ", b"\t", b"\n ", b" \n", b" \r")):
        return None
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == NEWLINE)
    lines = np.arange(len(ends))
    separators = (codes == ord(delimiter)).view(np.uint8)
    if QUOTE in data:
        quotes = np.flatnonzero(codes == QUOTE)
        before, after = codes[quotes[::2] - 1], codes[quotes[1::2] + 1]
        edges = [ord(delimiter), NEWLINE, QUOTE]
        if len(quotes) % 2 or not (np.isin(before, edges).all() and np.isin(after, [*edges, RETURN]).all()):
            return None
        closing = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
        ends, lines = ends[closing], np.append(0, closing[:-1] + 1)
        if np.maximum.reduceat(separators, quotes)[::2].any():
            found = np.flatnonzero(separators.view(bool))
            separators[found[np.searchsorted(quotes, found) % 2 == 1]] = 0
    starts = np.append(0, ends[:-1] + 1)
    counts = np.add.reduceat(separators, starts, dtype=np.uint8)  # modulo 256, which the total makes up for
    if (counts != (width - 1) % 256).any() or np.count_nonzero(separators) != (width - 1) * len(ends):
        return None
    filler = b' \t\r\n"' + delimiter.encode()
    sparse = np.flatnonzero(ends - starts <= 3 * width)
    sparse = sparse[np.isin(codes[starts[sparse]], list(filler)) & np.isin(codes[ends[sparse] - 1], list(filler))]
    return lines if all(data[starts[index] : ends[index]].strip(filler) for index in sparse) else None
