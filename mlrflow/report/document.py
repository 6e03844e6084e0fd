"""A report as plain blocks, which every format renders. All text is literal, except in `Markdown`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Tone = Literal["good", "note", "warn", "plain"]
MOST_ROWS = 60
_PAGE_LETTERS = 90


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar = "paragraph"
    text: str
    style: Literal["normal", "lead", "small", "formula"] = "normal"


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    items: Sequence[str]


@dataclass(frozen=True)
class Markdown:
    """The author's own."""

    kind: ClassVar = "markdown"
    source: str


@dataclass(frozen=True)
class Callout:
    kind: ClassVar = "callout"
    tone: Tone
    title: str
    text: str
    fix: str = ""  # YAML


@dataclass(frozen=True)
class Facts:
    kind: ClassVar = "facts"
    items: Sequence[tuple[str, str]]  # a value, and what it is

    @property
    def text(self) -> str:
        return " ".join(f"{label[:1].upper()}{label[1:]}: {value}." for value, label in self.items)


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone | None = None
    detail: str = ""
    link: str = ""  # the folder of another page

    def __str__(self) -> str:
        return f"{self.text}: {self.detail}" if self.detail else self.text


@dataclass(frozen=True)
class Bar:
    """An interval beside a table's row, in percent of the width."""

    low: float
    estimate: float
    high: float
    zero: float


class ReportTable:
    """`align` has "l" or "r" for the first columns; the rest are to the right.

    `total` is the number of rows in all, where only the first were formatted.
    """

    kind: ClassVar = "table"

    def __init__(
        self,
        caption: str,
        header: Sequence[str],
        rows: Sequence[Sequence[object]],
        note: str = "",
        align: str = "l",
        bars: Sequence[Bar | None] = (),
        total: int = 0,
    ) -> None:
        self.caption, self.header, self.note, self.bars = caption, header, note, bars
        self.align = align.ljust(len(header), "r")
        self.rows = [[cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in rows[:MOST_ROWS]]
        if (total := max(total, len(rows))) > MOST_ROWS:
            self.note = f"The first {MOST_ROWS} of {total:,} rows; results.json has them all. {note}".strip()

    @property
    def has_prose(self) -> bool:
        """Whether the last column holds sentences, which on a phone go under their row."""
        return self.align.endswith("l") and any(len(row[-1].text) > 50 for row in self.rows)

    @property
    def shares(self) -> list[float]:
        """Of a printed page's width. Each column gets its longest word; what is left goes where text would wrap."""
        columns = [[str(cell) for cell in column] for column in zip(self.header, *self.rows, strict=True)]
        least = [3 + min(max(map(len, " ".join(column).split()), default=0), 25) for column in columns]
        wanted = [
            max(3 + min(max(map(len, column[1:]), default=0), 60), one)
            for column, one in zip(columns, least, strict=True)
        ]
        spare = min(max(_PAGE_LETTERS - sum(least), 0) / max(sum(wanted) - sum(least), 1), 1)
        widths = [one + spare * (most - one) for one, most in zip(least, wanted, strict=True)]
        return [round(width / max(sum(widths), 60), 3) for width in widths]


@dataclass(eq=False)
class Figure:
    title: str
    look_for: str
    draw: Callable[[Any], None]  # on a matplotlib Axes
    height: float = 3.0  # inches
    width: float = 4.4
    projection: str | None = None
    name: str = ""  # set once the page is whole

    @property
    def alt(self) -> str:
        return f"{self.title}. {self.look_for}"


@dataclass(frozen=True)
class Figures:
    kind: ClassVar = "figures"
    items: Sequence[Figure]


@dataclass(frozen=True)
class Panel:
    """The what-if panel, which only HTML shows."""

    kind: ClassVar = "panel"
    model: dict[str, Any]


@dataclass
class Section:
    kind: ClassVar = "section"
    title: str
    blocks: list["Element"]
    key: str = ""  # its name under `report.sections`
    id: str = ""  # set once the page is whole

    @property
    def in_print(self) -> bool:
        """Whether it has anything besides the what-if panel."""
        return not all(isinstance(block, Panel) for block in self.blocks)

    @property
    def sections(self) -> list["Section"]:
        return [block for block in self.blocks if isinstance(block, Section)]


Element = Paragraph | Bullets | Markdown | Callout | Facts | ReportTable | Figures | Panel | Section


@dataclass
class Page:
    title: str
    sections: list[Section]
    subtitle: str = ""
    description: Markdown | None = None
    parent: str = ""  # the folder of the page that this one belongs to
    figures: list[Figure] = field(default_factory=list)

    def __post_init__(self) -> None:
        anchors, files = Slugs(), Slugs()
        for top in self.sections:
            top.id = anchors(top.title)
            for block in walk(top.blocks):
                if isinstance(block, Section):
                    block.id = anchors(f"{top.title} {block.title}")
                for figure in block.items if isinstance(block, Figures) else ():
                    figure.name = files(f"{top.title} {figure.title}")
                    self.figures.append(figure)

    @property
    def has_panel(self) -> bool:
        return any(isinstance(block, Panel) for block in walk(self.sections))


def walk(blocks: Iterable[Element]) -> Iterator[Element]:
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from walk(block.blocks)


class Slugs:
    """Distinct names that are safe as files, anchors and LaTeX paths, whatever the text."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def __call__(self, text: str) -> str:
        letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        slug = re.sub(r"[^a-z0-9]+", "-", letters)[:70].strip("-") or "item"
        self.counts[slug] = count = self.counts.get(slug, 0) + 1
        return slug if count == 1 else f"{slug}--{count}"
