"""Daily sales with shocks that a day's rows share, growth and seasons, and ways to break one month of them."""

import numpy as np
import pandas as pd

from mlrflow.commands.run import outcomes
from mlrflow.config import load_project

FIT_ONLY = dict.fromkeys(["diagnostics", "anova", "effects", "importance", "sensitivity"], False)
FORMULA = "price ~ size + rain + city"


def trade(months, seed, rows_a_day=15, growth=0.02):
    """From January 2020. The slopes never change. Rain is skewed, and the same for all rows of a day."""
    draw = np.random.default_rng(seed)
    days = pd.date_range("2020-01-01", pd.Timestamp("2020-01-01") + pd.DateOffset(months=months), inclusive="left")
    age, season = np.arange(len(days)) / 30.4, np.sin(2 * np.pi * days.day_of_year.to_numpy() / 365)
    day = np.repeat(np.arange(len(days)), draw.poisson(rows_a_day * (1 + growth) ** age * (1 + 0.3 * season)))
    rain, shock, tilt = (one[day] for one in (draw.gamma(0.7, 4 + 2 * season), *draw.normal(size=(2, len(days)))))
    size, city = draw.normal(100 + 5 * season[day], 20), draw.choice(3, len(day), p=[0.5, 0.3, 0.2])
    level = 200 + 2 * age[day] + 15 * season[day] + 12 * shock + 0.1 * tilt * (size - 100)
    price = level + 2 * size - 1.5 * rain + 20 * city + draw.normal(0, 20, len(day))
    names = np.array(["Ash", "Elm", "Oak"])[city]
    return pd.DataFrame({"day": days[day], "size": size, "rain": rain, "city": names, "price": price})


BREAKS = {
    "cents": ("New scale", lambda rows: rows.assign(price=rows.price * 100)),
    "square feet": ("New scale", lambda rows: rows.assign(size=rows["size"] * 10.76)),
    "five days": ("Partial period", lambda rows: rows[rows.day.dt.day <= 5]),
    "five scattered days": ("Partial period", lambda rows: rows[rows.day.dt.day % 6 == 1].query("day.dt.day < 30")),
    "a late last week": ("Partial period", lambda rows: rows[rows.day.dt.day <= 21]),
    "loaded twice": ("Repeated rows", lambda rows: pd.concat([rows, rows])),
    "half loaded twice": ("Repeated rows", lambda rows: pd.concat([rows, rows[rows.day.dt.day <= 15]])),
    "a quarter of the rows": ("Far fewer rows", lambda rows: rows[::4]),
    "missing": ("Values missing", lambda rows: rows.assign(size=rows["size"].where(np.arange(len(rows)) % 5 > 1))),
    "zero": ("Constant column", lambda rows: rows.assign(size=0.0)),
    "filled with the mean": ("Constant column", lambda rows: rows.assign(size=100.0)),
    "new city": ("New category", lambda rows: rows.assign(city=rows.city.where(np.arange(len(rows)) % 8 > 0, "Yew"))),
    "lost city": ("Lost category", lambda rows: rows[rows.city != "Oak"]),
    "slope": ("A slope changed", lambda rows: rows.assign(price=rows.price + 0.6 * (rows["size"] - 100))),
}


def broken(rows, month, change):
    inside = rows.day.dt.strftime("%Y-%m") == month
    return pd.concat([rows[~inside], change(rows[inside])], ignore_index=True)


def each_period(rows, model=FORMULA, asked="2020-01..latest", config=None, **period):
    """The results of a backfill, by period."""
    content = {
        "data": {"rows": {}},
        "defaults": FIT_ONLY,
        "period": {"every": "month", "column": "day", **period},
        "models": {"m": model},
    }
    project = load_project(content | (config or {}), frames=["rows"])
    found = {
        run.results.period: run.results for run in outcomes(project, period=asked, frames={"rows": rows}, write=False)
    }
    assert not [one.models["m"].failed for one in found.values() if one.models["m"].failed]
    return found


def titles(results):
    return [title for title, _ in results.digest.alerts]
