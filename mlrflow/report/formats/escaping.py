"""Keeps text as text in Markdown and LaTeX, and turns the author's own Markdown into each format."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from markupsafe import Markup

from mlrflow.report.document import Bullets, Element, Paragraph

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+>=](?=[-=\s]|$)|^>|(?<=\w):(?=//)")
_SUPERSCRIPTS = dict(zip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", strict=True))
_MATH = {
    "−": "-", "×": r"\times", "±": r"\pm", "≈": r"\approx", "≤": r"\leq", "≥": r"\geq", "√": r"\surd", "Δ": r"\Delta",
    "χ": r"\chi", "η": r"\eta", "β": r"\beta", "<": "<", ">": ">", "|": "|",
}  # fmt: skip
_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*-"},
    **{raised: f"\\textsuperscript{{{digit}}}" for raised, digit in _SUPERSCRIPTS.items()},
    **{symbol: f"\\ensuremath{{{command}}}" for symbol, command in _MATH.items()},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}",
    "_": r"\_\allowbreak{}", '"': r"\textquotedbl{}",
}  # fmt: skip


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x20\x7f\x85\u2028\u2029]+", " ", text)


def markdown(text: str) -> str:
    text = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", re.sub(r"&(?=[\w#])", "&amp;", one_line(text)))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", re.sub(r"<(?=\S)", "&lt;", text))


def as_code(text: str) -> Markup:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return Markup(f"{fence}{padding}{one_line(text)}{padding}{fence}")


def github_anchor(title: str) -> Markup:
    return Markup(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))


def latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in one_line(text))


def unset_in_pdflatex(text: str) -> list[str]:
    """Code points of the letters beyond Latin, for which pdfLaTeX needs a stand-in."""
    return [f"{ord(letter):04X}" for letter in sorted(set(text)) if ord(letter) > 0x17E and letter not in "–—‘’“”…€"]


@cache
def _parser() -> Any:
    """Raw HTML stays text, and an image would need the network."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def as_html(source: str) -> Markup:
    return Markup(_parser().render(source))


def as_markdown(source: str) -> Markup:
    """Unchanged, except that HTML outside code is escaped."""
    return Markup(
        re.sub(
            r"(?s)(`+).+?\1|<(?=[a-zA-Z/!?])(?!https?:)", lambda found: found[0] if found[1] else "&lt;", source.strip()
        )
    )


def as_blocks(source: str) -> Iterator[Element]:
    """Paragraphs and lists, without emphasis."""
    items: list[str] = []
    for token in _parser().parse(source):
        if token.type in ("inline", "fence", "code_block"):
            text = "".join(
                child.content or (" " if child.type.endswith("break") else "") for child in token.children or [token]
            )
            if token.level > 1:
                items.append(text)
            else:
                yield Paragraph(text)
        elif items and token.level == 0:
            yield Bullets(items)
            items = []
