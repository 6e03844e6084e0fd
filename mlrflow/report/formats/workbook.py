"""Every table as a sheet of one Excel workbook, in which numbers are numbers and text is never a formula."""

import io
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from mlrflow.report.document import ReportTable
from mlrflow.report.tidy import Tables

_MOST_ROWS = 1_048_570  # of Excel's 2²⁰, which leaves room for the header and a note
_WIDEST = 50  # letters


def render(typeset: Mapping[str, Sequence[ReportTable]], tidy: Tables) -> bytes:
    """By sheet: the tables as the paper sets them, and then the tidy ones."""
    import xlsxwriter

    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(saved := io.BytesIO(), options) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        styles = {
            "caption": book.add_format({"bold": True}),
            "header": book.add_format({"bold": True, "bottom": 1}),
            "member": book.add_format({"indent": 1}),
        }
        for name, tables in typeset.items():
            _write_typeset(book.add_worksheet(name), tables, styles)
        for name, rows in tidy.items():
            header = list({key: None for row in rows for key in row})
            lines = [[row.get(key) for key in header] for row in rows[:_MOST_ROWS]]
            sheet = book.add_worksheet(name)
            _write_row(sheet, 0, header, styles["header"])
            for at, line in enumerate(lines, 1):
                _write_row(sheet, at, line)
            if len(rows) > _MOST_ROWS:
                _write_row(sheet, len(lines) + 2, [f"tables/{name}.csv has all {len(rows):,} rows."])
            sheet.freeze_panes(1, 0)
            _fit_columns(sheet, [header, *lines[:200]])
    return saved.getvalue()


def _write_typeset(sheet: Any, tables: Sequence[ReportTable], styles: Mapping[str, Any]) -> None:
    top = 0
    for table in tables:
        _write_row(sheet, top, [table.caption], styles["caption"])
        _write_row(sheet, top + 1, table.header, styles["header"])
        for at, row in enumerate(table.rows, top + 2):
            _write_row(sheet, at, list(map(str, row)))
            sheet.write_string(at, 0, row[0].text, styles.get(row[0].level))
        top += len(table.rows) + 4
        _write_row(sheet, top - 2, [table.note])
    _fit_columns(sheet, [line for table in tables for line in (table.header, *table.rows)])


def _write_row(sheet: Any, at: int, values: Sequence[Any], style: Any = None) -> None:
    """`write` alone would take "{=1+1}" for an array formula."""
    for column, value in enumerate(values):
        (sheet.write_string if isinstance(value, str) and value else sheet.write)(at, column, value, style)


def _fit_columns(sheet: Any, lines: Sequence[Sequence[Any]]) -> None:
    for column in range(max(map(len, lines))):
        values = [line[column] for line in lines if column < len(line)]
        longest = max(11 if isinstance(value, float) else len(str(value)) for value in values)
        sheet.set_column(column, column, min(longest + 2, _WIDEST))
