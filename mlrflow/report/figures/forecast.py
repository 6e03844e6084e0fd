"""Actual, fitted and forecast values over time."""

import numpy as np

from mlrflow.report.document import Figure
from mlrflow.report.figures import marks
from mlrflow.report.figures.marks import BLUE, INK, ORANGE
from mlrflow.report.figures.sketch import Sketch
from mlrflow.report.view import View
from mlrflow.report.words.scale import Scale
from mlrflow.steps.forecast import Forecast

_LEAST_SHOWN = 160  # times; a long history would otherwise squeeze the forecast out of sight


def over_time(view: View, forecast: Forecast, scale: Scale, band: str) -> Figure:
    past, future, averaged = forecast.past, forecast.future, forecast.is_averaged
    shown = slice(-max(_LEAST_SHOWN, 8 * len(future.times)), None)
    fitted, ahead = (past.mean, future.mean) if averaged else (past.predicted, future.predicted)

    def draw(ax: Sketch) -> None:
        times = past.times[shown]
        ax.plot(times, past.actual[shown] * scale.factor, color=INK, lw=0.9, label="Actual")
        ax.plot(times, fitted[shown] * scale.factor, color=BLUE, lw=1.3, ls="--", label="Fitted")
        ax.plot(future.times, ahead * scale.factor, "o-", color=ORANGE, lw=1.6, ms=2.5, label="Forecast")
        if band:
            ends = (future.low * scale.factor, future.high * scale.factor)
            shade = ax.fill_between if len(future.times) > 1 else ax.vlines
            shade(future.times, *ends, color=ORANGE, alpha=0.25, lw=0 if len(future.times) > 1 else 6)
        marks.rule(ax, x=(times[-1] + future.times[0]) / 2)
        every = np.concatenate([times, future.times])
        places = np.unique(every[np.linspace(0, len(every) - 1, 6).round().astype(int)]).tolist()
        ax.ticks("x", places, [view.names.value(forecast.time, place) for place in places])
        ax.legend_above()
        ax.set(xlabel=view.names.axis(forecast.time), ylabel=view.names.opening(scale.axis))

    look_for = "The fitted line should follow the actual one, above all near the end."
    look_for += f" The band is the {band}." * bool(band) + " Each point averages the rows at that time." * averaged
    return Figure("Forecast", look_for, draw, width=8.0)
