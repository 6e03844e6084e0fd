"""Finds the table in a file or sheet made for people: titles above it, totals and notes below."""

import re
from collections import Counter
from collections.abc import Sequence

from mlrflow.data.spellings import looks_numeric

Row = Sequence[str]  # trimmed cells
SAMPLE = 100  # rows that are looked at, at each end
_TOTAL = re.compile(r"(grand |overall )?(totals?|sum):?", re.I)


def header_index(rows: Sequence[Row]) -> int:
    """The row that names the most columns without holding numbers, above the first full row of data."""
    filled = [sum(map(bool, row)) for row in rows]
    body = [row for row in rows if any(row)]
    lengths = Counter(len(row) for row in reversed(body[len(body) // 2 :]))
    usual = max((length for length in lengths if length > 1), key=lambda length: lengths[length], default=1)
    width = max(sum(map(bool, row)) for row in body if len(row) == usual or usual == 1)
    wide = [index for index, row in enumerate(rows) if 2 * filled[index] > width and not _is_comment(rows, index)]
    best, gap = None, False
    for index in range(wide[0], wide[-1] + 1) if wide else ():
        if index not in wide:
            gap = True
        elif any(map(looks_numeric, rows[index])):
            if filled[index] >= width:
                break
        elif best is None or filled[index] > filled[best] or (gap and filled[index] == filled[best]):
            if best is not None and filled[best] >= width - 1 and not gap and len(rows[best]) != len(rows[index]):
                break  # R's header is one short
            best, gap = index, False
    else:
        best = None  # no row is plainly data
    return best if best is not None else wide[0] if wide else filled.index(max(filled))


def _is_comment(rows: Sequence[Row], index: int) -> bool:
    """A header may begin with # too, but then numbers follow it."""
    following = next((row for row in rows[index + 1 :] if any(row)), [""])
    is_last = not following[0].startswith("#") and any(map(looks_numeric, following))
    return rows[index][0].startswith("#") and not is_last


def footer_length(rows: Sequence[Row], names: Row) -> int:
    """How many of the last rows are empty, notes or totals."""
    columns = sum(map(bool, names))
    blanks = [index for index, row in enumerate(rows) if not any(row)]
    end = len(rows)
    while end:
        row = rows[end - 1]
        cells = [cell for cell in row if cell]
        if cells:
            above = [other for other in rows[: end - 1] if any(other)]
            apart = any(end - 12 < blank < end and any(map(any, rows[:blank])) for blank in blanks)
            worded = not looks_numeric(cells[0]) and not any(cells[0] in other for other in above)
            prose = " " in cells[0] or cells[0].endswith(":") or cells[0].startswith(("#", "*"))
            alone = len(cells) == 1 and (columns > 2 or len(row) < columns) and (apart or prose)
            short = 2 * len(cells) <= columns or len(row) < columns
            if not (above and worded and (alone or (apart and short and prose) or _TOTAL.fullmatch(cells[0]))):
                break
        end -= 1
    return len(rows) - end


def skipped(rows: Sequence[Row], unit: str, where: str) -> list[str]:
    """A note on the rows above or below the table, if any of them has text."""
    texts = [next(filter(None, row)) for row in rows if any(row)]
    count = f"1 {unit}" if len(texts) == 1 else f"{len(texts)} {unit}s"
    return [f"Left out {count} {where}, beginning '{texts[0][:40]}'."] if texts else []
