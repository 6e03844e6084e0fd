"""Finds the table in a file or sheet made for people: titles above it, totals and notes below."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile

from mlrflow.data.value_formats import looks_numeric

Row = Sequence[str]  # trimmed cells
SAMPLE = 100  # rows that are looked at, at each end
_TOTAL = re.compile(r"(grand |overall )?(totals?|sum):?", re.I)
_SUMMARY = re.compile(r"(total|(average|mean|median|count):?$)", re.I)  # these may be data, unless the row is set off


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
        elif "NA" in rows[index] or any(map(looks_numeric, rows[index])):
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
    end = len(rows)
    while end and (not any(rows[end - 1]) or _is_footer(rows[end - 1], rows[: end - 1], sum(map(bool, names)))):
        end -= 1
    return len(rows) - end


def _is_footer(row: Row, above: Sequence[Row], columns: int) -> bool:
    label, *rest = filter(None, row)
    if looks_numeric(label) or not any(map(any, above)) or any(label in other for other in above):
        return False
    apart = not all(map(any, list(dropwhile(lambda other: not any(other), above))[-12:]))
    if _TOTAL.fullmatch(label) or (_SUMMARY.match(label) and (apart or 1 + len(rest) < columns)):
        return True
    prose = " " in label or label.endswith(":") or label.startswith(("#", "*", "`"))
    if not rest:
        return (columns > 2 or len(row) < columns) and (apart or prose)
    return apart and prose and (len(row) < columns or (2 * len(rest) < columns and not any(map(looks_numeric, rest))))


def skipped(rows: Sequence[Row], unit: str, where: str) -> list[str]:
    """A note on the rows above or below the table, if any of them has text."""
    texts = [next(filter(None, row)) for row in rows if any(row)]
    count = f"1 {unit}" if len(texts) == 1 else f"{len(texts)} {unit}s"
    return [f"Left out {count} {where}, beginning '{texts[0][:40]}'."] if texts else []
