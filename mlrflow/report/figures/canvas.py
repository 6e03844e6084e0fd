"""Draws figures with matplotlib, in one style, to the same bytes on every run."""

import io
import logging
import re
import warnings
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.ticker import AutoLocator, FuncFormatter, MaxNLocator, ScalarFormatter

from mlrflow.report.document import Figure
from mlrflow.report.figures.marks import GREY, GRID, INK, Axes, shortened
from mlrflow.report.words import numbers

_STYLE: dict[Any, Any] = {
    "font.size": 9, "font.sans-serif": ["DejaVu Sans"], "text.parse_math": False, "text.color": INK,
    "axes.labelcolor": INK, "axes.edgecolor": GREY, "axes.grid": True, "axes.axisbelow": True, "grid.color": GRID,
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False, "axes.titley": 1.0,
    "xtick.bottom": False, "ytick.left": False, "xtick.labelcolor": INK, "ytick.labelcolor": INK, "xtick.major.pad": 1,
    "ytick.major.pad": 1, "xtick.labelsize": 8.5, "ytick.labelsize": 8.5, "ytick.alignment": "center",
    "legend.frameon": False, "legend.fontsize": 8.5, "legend.title_fontsize": 8.5, "legend.borderaxespad": 0.1,
    "legend.columnspacing": 1.0, "legend.handletextpad": 0.4, "path.simplify": False, "svg.fonttype": "none",
    "svg.hashsalt": "mlrflow", "pdf.fonttype": 42, "savefig.dpi": 200,
}  # fmt: skip
_UNDATED = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}, "png": {}}
_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_LETTER = 0.068  # inches


def render(figures: Iterable[Figure], file_format: str) -> dict[str, bytes]:
    """By name. The user's own matplotlib settings do not enter."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with matplotlib.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # a letter that the bundled font lacks; browsers have their own
        matplotlib.rcParams.update({**matplotlib.rcParamsDefault, **_STYLE, "backend": "svg"})
        return {figure.name: _render(figure, file_format) for figure in figures}


def _render(figure: Figure, file_format: str) -> bytes:
    sheet = matplotlib.figure.Figure((figure.width, figure.height))
    ax = sheet.add_axes((0.0, 0.0, 1.0, 1.0), projection=figure.projection)
    figure.draw(ax)
    if figure.projection is None and ax.axison:
        _lay_out(ax, figure)
    buffer = io.BytesIO()
    sheet.savefig(buffer, format=file_format, metadata=_UNDATED[file_format])
    return _compact(buffer.getvalue().decode()).encode() if file_format == "svg" else buffer.getvalue()


def _lay_out(ax: Axes, figure: Figure) -> None:
    """Margins come from the labels' lengths. Measuring them, as matplotlib's layouts do, would double the time."""
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.set_major_formatter(FuncFormatter(_tick))
    ticks = ax.yaxis.get_major_formatter().format_ticks(ax.yaxis.get_majorticklocs())
    left = 0.18 + _LETTER * max(map(len, ticks), default=0) + 0.22 * bool(ax.get_ylabel())
    bottom, top = 0.5, 0.1 + 0.2 * getattr(ax, "legend_rows", 0)
    width, height = figure.width - left - 0.25, figure.height - bottom - top
    ax.set_position((left / figure.width, bottom / figure.height, width / figure.width, height / figure.height))
    centre = min(0.5, (width + 0.2 - _LETTER * len(ax.get_xlabel()) / 2) / width)
    ax.xaxis.label.set_text(shortened(ax.get_xlabel(), int(figure.width / _LETTER) - 4))
    ax.yaxis.label.set_text(shortened(ax.get_ylabel(), int(figure.height / _LETTER) - 4))
    ax.xaxis.set_label_coords(centre, -0.27 / height)
    ax.yaxis.set_label_coords((0.2 - left) / width, 0.5)


def _tick(value: float, _: int | None) -> str:
    if value and not 1e-6 <= abs(value) < 1e12:
        return numbers.number(value).replace("× 10", "×10")
    grouping = "," if abs(value) >= 1e4 else ""
    return format(Decimal(f"{value + 0.0:.12g}"), f"{grouping}f").replace("-", "−")


def _compact(svg: str) -> str:
    """Drops the prolog, the group ids and digits that no screen can show."""
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans', sans-serif", _FONTS)
    svg = re.sub(r' d="[^"]*"', lambda path: re.sub(r"(?<=\.\d)\d+|\s+(?=[MLCz\"])|(?<=[MLC]) ", "", path[0]), svg)
    svg = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", svg)
    return re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\s+(?=<)', "", svg)
