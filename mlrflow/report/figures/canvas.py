"""Draws figures with matplotlib, in one style, to the same bytes on every run."""

import io
import logging
import threading
import warnings
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FixedLocator, MaxNLocator

from mlrflow.report.figures.marks import GREY, GRID, INK, OKABE_ITO, shortened
from mlrflow.report.figures.plot import Plot
from mlrflow.report.figures.sketch import Sketch
from mlrflow.report.figures.svg import POINTS, svg_of
from mlrflow.report.words import numbers

_STYLE: dict[Any, Any] = {
    "font.size": 9, "font.sans-serif": ["DejaVu Sans"], "text.parse_math": False, "text.color": INK,
    "axes.labelcolor": INK, "axes.edgecolor": GREY, "axes.titley": 1.0, "grid.color": GRID, "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5, "legend.frameon": False, "legend.fontsize": 8.5, "legend.title_fontsize": 8.5,
    "legend.borderaxespad": 0.1, "legend.columnspacing": 1.0, "legend.handletextpad": 0.4, "path.simplify": False,
    "svg.fonttype": "none", "svg.hashsalt": "mlrflow", "pdf.fonttype": 42, "savefig.dpi": 200,
}  # fmt: skip
_UNDATED = {"pdf": {"CreationDate": None}, "png": {}}
_LETTER = 0.068  # inches
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's settings are global


def render(sketches: Sequence[Sketch], file_format: str, accent: str | None = None) -> list[bytes]:
    """The user's own matplotlib settings do not enter."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with _ONE_AT_A_TIME, matplotlib.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # a letter that the bundled font lacks; browsers have their own
        matplotlib.rcParams.update({**matplotlib.rcParamsDefault, **_STYLE, "backend": "svg"})
        matplotlib.rcParams["axes.prop_cycle"] = cycler(color=_palette(accent))
        return [_render(sketch, file_format) for sketch in sketches]


def _palette(accent: str | None) -> list[str]:
    """The accent comes first. Blue, which it displaces, stands in for any other colour that is too like it."""
    colours = list(OKABE_ITO)
    if accent:
        nearest = np.linalg.norm(to_rgba_array(colours) - to_rgba_array(accent), axis=1).argmin()
        colours[nearest], colours[0] = colours[0], accent
    return colours


def _new_axes(**kind: Any) -> Any:
    return matplotlib.figure.Figure(dpi=POINTS).add_axes((0.0, 0.0, 1.0, 1.0), **kind)


@cache
def _reused_plot() -> Plot:
    return _new_axes(axes_class=Plot)


def _render(sketch: Sketch, file_format: str) -> bytes:
    if sketch.projection:
        ax = _new_axes(projection=sketch.projection)
    else:
        (ax := _reused_plot()).wipe()
    sheet = ax.figure
    sheet.set_size_inches(sketch.width, sketch.height)
    for method, arguments, options in sketch.calls:
        getattr(ax, method)(*arguments, **options)
    if sketch.projection is None and ax.axison:
        _draw_frame(ax, sketch)
    if file_format == "svg":
        return svg_of(sheet)
    sheet.savefig(buffer := io.BytesIO(), format=file_format, metadata=_UNDATED[file_format])
    return buffer.getvalue()


def _draw_frame(ax: Plot, figure: Sketch) -> None:
    """Grid, tick labels and titles as plain artists, in margins that follow from the labels' lengths.

    matplotlib's own ticks and layouts would take twice as long as all the rest of a figure.
    """
    ax.set_axis_off()
    (xs, x_labels), (ys, y_labels) = _ticks(ax.xaxis), _ticks(ax.yaxis)
    (x_low, x_high), (y_low, y_high) = ax.get_xlim(), ax.get_ylim()
    left = 0.18 + _LETTER * max(map(len, y_labels), default=0) + (0.22 if ax.get_ylabel() else 0)
    bottom, top = 0.5, 0.1 + 0.2 * ax.legend_rows
    width, height = figure.width - left - 0.25, figure.height - bottom - top
    ax.set_position((left / figure.width, bottom / figure.height, width / figure.width, height / figure.height))
    across = [left + width * (x - x_low) / (x_high - x_low) for x in xs]
    up = [bottom + height * (y - y_low) / (y_high - y_low) for y in ys]
    sheet = ax.figure
    inches = sheet.dpi_scale_trans

    def lines(segments: list[tuple[float, float, float, float]], color: str) -> None:
        points = np.array([[(x0, y0), (x1, y1), (np.nan, np.nan)] for x0, y0, x1, y1 in segments]).reshape(-1, 2)
        sheet.add_artist(Line2D(*points.T, lw=0.8, color=color, transform=inches, zorder=-1))

    ruled = [] if ax.yaxis_inverted() else [(left, y, left + width, y) for y in up]
    lines([*((x, bottom, x, bottom + height) for x in across), *ruled], GRID)
    lines([(left, bottom, left + width, bottom)], GREY)
    for x, label in zip(across, x_labels, strict=True):
        sheet.text(x, bottom - 0.17, label, ha="center", size=8.5, transform=inches)
    for y, label in zip(up, y_labels, strict=True):
        sheet.text(left - 0.06, y - 0.04, label, ha="right", size=8.5, transform=inches)
    x_title = shortened(ax.get_xlabel(), int(figure.width / _LETTER) - 4)
    centre = min(left + width / 2, figure.width - 0.05 - _LETTER * len(x_title) / 2)
    sheet.text(centre, bottom - 0.4, x_title, ha="center", transform=inches)
    y_title = shortened(ax.get_ylabel(), int(figure.height / _LETTER) - 4)
    middle = min(bottom + height / 2, figure.height - 0.05 - _LETTER * len(y_title) / 2)
    sheet.text(0.17, middle, y_title, ha="center", rotation=90, rotation_mode="anchor", transform=inches)


def _ticks(axis: Any) -> tuple[list[float], list[str]]:
    low, high = sorted(axis.get_view_interval())
    if isinstance(axis.get_major_locator(), FixedLocator):
        places, labels = axis.get_majorticklocs(), axis.get_major_formatter().seq
    else:
        places = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        labels = map(_tick, places)
    inside = [(place, label) for place, label in zip(places, labels, strict=True) if low <= place <= high]
    return [place for place, _ in inside], [label for _, label in inside]


def _tick(value: float) -> str:
    if value and not 1e-6 <= abs(value) < 1e12:
        return numbers.number(value).replace("× 10", "×10")
    grouping = "," if abs(value) >= 1e4 else ""
    return format(Decimal(f"{value + 0.0:.12g}"), f"{grouping}f").replace("-", "−")
