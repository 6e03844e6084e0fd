"""Figures of whole data sets and models: pairs of columns, shared variance, the radar, and trends."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from mlrflow.columns import Array
from mlrflow.report.document import Figure
from mlrflow.report.figures import marks
from mlrflow.report.figures.marks import BLUE, DASHES, GREY, GRID, ORANGE, PALETTE
from mlrflow.report.figures.sketch import Sketch
from mlrflow.report.words import numbers

MOST_PAIRED = 6
RUNS_OFF = " The widest intervals run off the plot."


def pairs(
    labels: Sequence[str], columns: Sequence[Array], correlations: Sequence[Sequence[float]], points: int
) -> Figure:
    """All the cells are drawn on one Axes, each column scaled to its own range."""
    count = len(labels)

    def draw(ax: Sketch) -> None:
        ranges = [(np.nanmin(column), np.nanmax(column)) for column in columns]
        scaled = [
            0.07 + 0.86 * (column - low) / (high - low or 1)
            for column, (low, high) in zip(columns, ranges, strict=True)
        ]
        cloud, curves = [], [np.full((2, 1), np.nan)]
        for across, down in combinations(range(count), 2):
            corner = np.array([[across], [count - 1 - down]])
            cloud.append(np.array([scaled[across][:points], scaled[down][:points]]) + corner)
            if (curve := marks.smooth(scaled[across], scaled[down])) is not None:
                curves += [np.clip(curve, 0.02, 0.98) + corner, curves[0]]
            r = correlations[across][down]
            ax.text(
                down + 0.5,
                count - 0.5 - across,
                f"r = {numbers.fixed(r)}".replace("= <", "<").replace("= ≈", "≈"),
                ha="center",
                va="center",
                weight="bold" if abs(r) > 0.5 else "normal",
            )
        marks.dots(ax, *np.stack(cloud, axis=-1).reshape(2, -1), size=2.2)
        ax.plot(*np.concatenate(curves, axis=1), color=ORANGE, lw=1.5)
        for place, (label, (low, high)) in enumerate(zip(labels, ranges, strict=True)):
            ax.text(
                place + 0.5,
                count - 0.45 - place,
                _wrapped(label, 14),
                ha="center",
                va="bottom",
                size=8.5,
                weight="bold",
            )
            ax.text(
                place + 0.5,
                count - 0.7 - place,
                f"{numbers.number(low)} to {numbers.number(high)}",
                ha="center",
                size=7,
            )
        ax.hlines(range(count + 1), 0, count, color=GRID)
        ax.vlines(range(count + 1), 0, count, color=GRID)
        ax.set(xlim=(-0.01, count + 0.01), ylim=(-0.01, count + 0.01))
        ax.set_axis_off()

    side = max(1.15 * count, 3.4)
    return Figure(
        "Pairs of columns" if count < MOST_PAIRED else f"Pairs of the first {count} numeric columns",
        "Look for curves, clusters and lone points. Each cell plots its row against its column.",
        draw,
        side * 0.9,
        side,
    )


def _wrapped(label: str, width: int) -> str:
    """A long name breaks at its underscores and inner capitals."""
    words = label if len(label) <= width else re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=_)", " ", label)
    return "\n".join(textwrap.wrap(words, width, max_lines=3, placeholder="…"))


def venn(labels: Sequence[str], unique: Sequence[float], shared: float) -> Figure:
    def draw(ax: Sketch) -> None:
        angles = np.linspace(0, 2 * math.pi, 80)
        for side, color, label, own in zip((-1, 1), (BLUE, ORANGE), labels, unique, strict=True):
            ax.fill(0.55 * side + np.cos(angles), np.sin(angles), color=color, alpha=0.25, lw=0)
            ax.text(side, 0, f"{numbers.percent(own)}\nunique", ha="center", va="center", size=10)
            ax.text(0.95 * side, 1.08, _wrapped(label, 22), ha="center", va="bottom", weight="bold")
        ax.text(0, 0, f"{numbers.percent(shared)}\nshared", ha="center", va="center", size=10)
        ax.text(0, -1.25, f"{numbers.percent(1 - shared - sum(unique))} unexplained", ha="center", va="center", size=10)
        ax.set(xlim=(-2.2, 2.2), ylim=(-1.45, 1.55))
        ax.set_axis_off()

    return Figure("Unique and shared variance", "Shares of the outcome's variance. The areas are not to scale.", draw)


def radar(models: Sequence[str], spokes: Mapping[str, Array]) -> Figure:
    def draw(ax: Sketch) -> None:
        angles = np.linspace(0, 2 * math.pi, len(spokes) + 1)
        ring = np.array([np.sin(angles), np.cos(angles)])
        for radius in (0.15, 0.575, 1.0):
            ax.plot(*(radius * ring), color=GRID, lw=1)
        for (x, y), name in zip(ring.T, spokes, strict=False):
            ax.plot([0, x], [0, y], color=GRID, lw=1)
            ax.text(
                1.1 * x,
                1.12 * y,
                name,
                ha="center" if abs(x) < 0.2 else "left" if x > 0 else "right",
                va="center",
                size=8.5,
            )
        values = np.array([*spokes.values(), next(iter(spokes.values()))])
        for place, model in enumerate(models):
            outline, color = (0.15 + 0.85 * values[:, place]) * ring, PALETTE[place % len(PALETTE)]
            ax.fill(*outline, color=color, alpha=0.1, lw=0)
            ax.plot(*outline, color=color, ls=DASHES[place % 4], lw=1.8, label=" " + marks.shortened(model, 16))
        ax.legend(loc="lower center", ncols=min(len(models), 3))
        ax.set(xlim=(-1.95, 1.95), ylim=(-1.6, 1.34))
        ax.set_axis_off()

    return Figure(
        "Performance radar",
        "Further out is better. Each spoke runs from the worst model to the best, however small the gap.",
        draw,
        3.3,
    )


def caterpillar(title: str, values: Array, axis: str, pooled: float) -> Figure:
    """A forest plot for more groups than can be named."""
    limits = usual_range(values, pooled)

    def draw(ax: Sketch) -> None:
        order = np.argsort(values[:, 0])
        ranks = np.unique(np.linspace(0, len(order) - 1, 120).astype(int))
        marks.rule(ax, y=pooled, dashed=True)
        ax.vlines(ranks + 1, *values[order[ranks], 1:].T, color=GREY, lw=0.8, alpha=0.7)
        ax.plot(ranks + 1, values[order[ranks], 0], color=BLUE, lw=2)
        ax.set(xlabel="Groups in order of their estimate", ylabel=axis, **({"ylim": limits} if limits else {}))

    return Figure(
        title,
        "Intervals of evenly spaced groups. Without real differences, nearly all cross the dashed mean over groups."
        + RUNS_OFF * bool(limits),
        draw,
        2.6,
    )


def usual_range(values: Array, pooled: float) -> tuple[float, float] | None:
    """For an axis that a few very wide intervals would otherwise stretch. It holds every estimate."""
    if not np.isfinite(values[:, 2]).any():
        return None
    margin = np.nanmedian(values[:, 2] - values[:, 1])
    low, high = min(values[:, 0].min(), pooled) - margin, max(values[:, 0].max(), pooled) + margin
    return (low, high) if np.nanmax(values[:, 2]) - np.nanmin(values[:, 1]) > 2 * (high - low) else None
