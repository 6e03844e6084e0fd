"""Keeps text as text in Markdown and LaTeX."""

import re
from functools import lru_cache
from urllib.parse import quote

from markupsafe import Markup

from mlrflow.report.document import RichText, Span

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+>=](?=[-=\s]|$)|^>|(?<=\w):(?=//)")
_SUPERSCRIPTS = dict(zip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", strict=True))
_MATH = {
    "−": "-", "×": r"\times", "±": r"\pm", "≈": r"\approx", "≤": r"\leq", "≥": r"\geq", "√": r"\surd", "Δ": r"\Delta",
    "χ": r"\chi", "η": r"\eta", "β": r"\beta", "θ": r"\theta", "←": r"\leftarrow", "→": r"\rightarrow",
    "<": "<", ">": ">", "|": "|",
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


@lru_cache(10_000)  # most cells and labels recur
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
    if isinstance(text, RichText):
        return "".join(map(_latex_span, text.spans))
    return "".join(_LATEX.get(letter, letter) for letter in one_line(text))


def _latex_span(span: Span) -> str:
    text = latex(span.text)
    if span.picture and span.picture.printable:
        text = rf"\picturefile{{figures/{span.picture.name}}}"
    for command, wanted in (("texttt", span.code), ("emph", span.italic), ("textbf", span.bold)):
        text = rf"\{command}{{{text}}}" if wanted else text
    address = re.sub(r"[%#&]", r"\\\g<0>", quote(span.url, safe="%#&/:?=@+,;"))
    return rf"\href{{{address}}}{{{text}}}" if address else text


def unset_in_pdflatex(text: str) -> list[str]:
    """Code points of the letters beyond Latin, for which pdfLaTeX needs a stand-in."""
    return [f"{ord(letter):04X}" for letter in sorted(set(text)) if ord(letter) > 0x17E and letter not in "–—‘’“”…€"]
