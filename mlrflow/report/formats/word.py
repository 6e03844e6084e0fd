"""A page as a Word document."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from mlrflow.errors import ConfigError
from mlrflow.report.document import (
    Bullets,
    Callout,
    Element,
    Facts,
    Figures,
    Markdown,
    Page,
    Paragraph,
    ReportTable,
    Section,
)
from mlrflow.report.formats.escaping import as_blocks, one_line

try:
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches, Pt
except ImportError:
    raise ConfigError("the 'docx' format needs python-docx. Install mlrflow with its 'docx' extra.") from None

_TEXT_INCHES = 6.5
_UNDATED = datetime(2000, 1, 1)


def render(page: Page, images: Mapping[str, bytes]) -> bytes:
    writer = _Writer(images)
    document = writer.document
    properties = document.core_properties
    properties.title, properties.author, properties.comments = one_line(page.title)[:255], "", ""
    properties.created = properties.modified = _UNDATED
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)
    writer.paragraph(page.title, "Title")
    if page.subtitle:
        writer.paragraph(page.subtitle, "Subtitle")
    writer.write([*([page.description] if page.description else []), *page.sections], 1)
    document.save(saved := io.BytesIO())
    return _without_clock_times(saved)


def _without_clock_times(saved: io.BytesIO) -> bytes:
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return result.getvalue()


class _Writer:
    def __init__(self, images: Mapping[str, bytes]) -> None:
        self.document, self.images = docx.Document(), images
        self.counts = {"Table": 0, "Figure": 0}

    def paragraph(self, text: str, style: str | None = None, points: int | None = None) -> Any:
        paragraph = self.document.add_paragraph(style=style)
        paragraph.add_run(one_line(text)).font.size = Pt(points) if points else None
        return paragraph

    def write(self, blocks: Iterable[Element], depth: int) -> None:
        for block in blocks:
            match block:
                case Section(title, inner) if block.in_print:
                    self.paragraph(title, f"Heading {depth}")
                    self.write(inner, depth + 1)
                case Paragraph(text, style):
                    run = self.paragraph(text, points=9 if style in ("small", "formula") else None).runs[0]
                    run.bold, run.font.name = style == "lead", "Courier New" if style == "formula" else None
                case Bullets(items):
                    for item in items:
                        self.paragraph(item, "List Bullet")
                case Facts():
                    self.paragraph(block.text)
                case Markdown(source):
                    self.write(as_blocks(source), depth)
                case Callout(_, title, text, fix):
                    paragraph = self.paragraph(f"{title}. ")
                    paragraph.runs[0].bold = True
                    paragraph.add_run(one_line(text + (f" Try {fix}" if fix else "")))
                case ReportTable():
                    self._table(block)
                case Figures(figures):
                    for figure in figures:
                        holder = self.document.add_paragraph()
                        holder.paragraph_format.keep_with_next = True
                        picture = holder.add_run().add_picture(
                            io.BytesIO(self.images[figure.name]), Inches(min(figure.width * 0.9, _TEXT_INCHES))
                        )
                        picture._inline.docPr.set("descr", one_line(figure.alt))
                        self._caption("Figure", figure.alt)

    def _caption(self, kind: str, text: str) -> Any:
        self.counts[kind] += 1
        return self.paragraph(f"{kind} {self.counts[kind]}. {text}", "Caption")

    def _table(self, table: ReportTable) -> None:
        """Rules above, below and under the header, as journals set them."""
        if table.caption:
            self._caption("Table", table.caption).paragraph_format.keep_with_next = True
        grid = self.document.add_table(0, len(table.header))
        grid.autofit = False
        for column, share in zip(grid.columns, table.shares, strict=True):
            column.width = Inches(share * _TEXT_INCHES)
        for position, texts in enumerate([table.header, *table.rows]):
            row = grid.add_row()
            if not position:
                row._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
            edges = ["top", "bottom"] if not position else ["bottom"] * (position == len(table.rows))
            for cell, text, align in zip(row.cells, texts, table.align, strict=True):
                paragraph = cell.paragraphs[0]
                run = paragraph.add_run(one_line(str(text)))
                run.font.size, run.bold = Pt(8.5), not position
                paragraph.paragraph_format.space_after = paragraph.paragraph_format.space_before = Pt(1.5)
                paragraph.paragraph_format.keep_with_next = position < len(table.rows) <= 20
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if align == "r" else WD_ALIGN_PARAGRAPH.LEFT
                if edges:
                    rules = "".join(f'<w:{edge} w:val="single" w:sz="6"/>' for edge in edges)
                    cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"))
        self.paragraph(table.note, points=8).paragraph_format.space_before = Pt(4)
