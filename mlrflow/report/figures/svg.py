"""A matplotlib figure as compact SVG, whose text the browser sets in its own font."""

import io
import re
from typing import Any

from matplotlib.backends.backend_svg import RendererSVG

POINTS = 72  # to the inch, which must be the figure's dpi
_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_UNDATED = dict.fromkeys(("Date", "Creator", "Format", "Type"))
_MOST_EXTENTS = 10_000
_extents: dict[tuple[str, int], tuple[float, float, float]] = {}


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        """matplotlib measures text anew for each figure, though most labels recur."""
        if len(_extents) > _MOST_EXTENTS:
            _extents.clear()
        if (key := (s, hash(prop))) not in _extents:
            _extents[key] = super().get_text_width_height_descent(s, prop, ismath)
        return _extents[key]


def svg_of(sheet: Any) -> bytes:
    width, height = sheet.get_size_inches() * POINTS
    renderer = _Renderer(width, height, text := io.StringIO(), metadata=_UNDATED)
    sheet.draw(renderer)
    renderer.finalize()
    return _compact(text.getvalue()).encode()


def _compact(svg: str) -> str:
    """Drops the prolog, the group ids and digits that no screen can show."""
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans', sans-serif", _FONTS)
    svg = re.sub(r' d="[^"]*"', lambda path: _compact_path(path[0]), svg)
    svg = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", svg)
    return re.sub(r">\s+<", "><", re.sub(r'<g id="[^"]*"', "<g", svg))


def _compact_path(path: str) -> str:
    """Splitting and joining takes half the time of a substitution."""
    path = "".join(re.split(r"(\.\d)\d+", path))
    for long, short in ((" \n", ""), ("\n", ""), ("M ", "M"), ("L ", "L"), ("C ", "C")):
        path = path.replace(long, short)
    parts = re.split(r'(M([^LM]+))L\2(?=[M"])', path)  # a dot is a line of no length
    parts[2::3] = ["h0"] * (len(parts) // 3)
    return "".join(parts)
