"""The workloads that have a target."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs import Setting, config, correlated, once, simulated, slopes, terms
from benchmarks.measure import MLRFLOW, PEERS, race, show

SOIL = Path(__file__).parents[2] / "shared" / "data" / "gp_soil_data.csv"
TALL = {"five": terms(5), "twenty": "y ~ . - region - channel", "all": "y ~ ."}


def _soil_config(folder: Path) -> Path:
    terrain = "SOC ~ DEM + Slope + MAT + MAP + NDVI"
    models = {"terrain": terrain, "full": f"{terrain} + NLCD + FRG"}
    return config(folder, "soil", SOIL, models, comparisons={"land_cover": list(models)})


def _tall_config(folder: Path, data: Path) -> Path:
    return config(
        folder, data.name.replace(".", "_"), data, TALL, defaults={"se": "hc1"}, comparisons={"nested": list(TALL)}
    )


def soil(setting: Setting) -> None:
    if not SOIL.exists():
        return print("\nThe soil report needs ../shared/data/gp_soil_data.csv.")
    path = _soil_config(setting.folder)
    commands = {
        "mlrflow": [*MLRFLOW, "run", path],
        "statsmodels script": [setting.python, PEERS / "soil.py", SOIL],
        "R Markdown with easystats": ["Rscript", PEERS / "soil.R", PEERS / "soil.Rmd", SOIL],
    }
    timings = race(commands, setting.runs)
    return show("Soil report", commands, timings, slopes(path, "terrain"))


def tall(setting: Setting) -> None:
    rows = setting.size(5_000_000)
    data = once(setting.folder / "tall.csv", lambda seed: correlated(rows, 20, seed, region=12, channel=5))
    path = _tall_config(setting.folder, data)
    commands = {
        "mlrflow": [*MLRFLOW, "run", path],
        "pyfixest": [setting.python, PEERS / "tall.py", data, "pyfixest"],
        "fixest": ["Rscript", PEERS / "tall.R", data],
        "statsmodels": [setting.python, PEERS / "tall.py", data, "statsmodels"],
    }
    timings = race(commands, setting.runs)
    show("5 million rows from CSV, three models", commands, timings, slopes(path, "all"))


def groups(setting: Setting) -> None:
    rows, stores = setting.size(1_000_000), setting.size(2000)
    data = once(setting.folder / "groups.csv", lambda seed: correlated(rows, 8, seed, store=stores))
    path = config(setting.folder, "groups", data, {"sales": {"formula": terms(8), "by": "store"}})
    commands = {
        "mlrflow": [*MLRFLOW, "run", path],
        "R data.table with lm": ["Rscript", PEERS / "groups.R", data],
        "statsmodels": [setting.python, PEERS / "groups.py", data],
    }
    timings = race(commands, setting.runs)
    show("2,000 groups, a million rows", commands, timings, slopes(path, "sales", "s0000"))


def drivers(setting: Setting) -> None:
    data = once(setting.folder / "drivers.csv", lambda seed: correlated(2000, 12, seed))
    commands = {}
    for name, count in (("without bootstrap", 0), ("1,000 replicates", 1000)):
        model = {"formula": "y ~ .", "importance": {"metrics": ["lmg"], "bootstrap": count}}
        commands[name] = [*MLRFLOW, "run", config(setting.folder, f"drivers{count}", data, {"drivers": model})]
    show("LMG for 12 predictors", commands, race(commands, setting.runs))


def tall_parquet(setting: Setting, millions: int) -> Path:
    return simulated(setting, f"tall{millions}", setting.size(millions * 1_000_000), 20, region=12, channel=5)


def streaming(setting: Setting) -> None:
    paths = {millions: _tall_config(setting.folder, tall_parquet(setting, millions)) for millions in (5, 50)}
    commands = {f"{millions} million rows": [*MLRFLOW, "run", path] for millions, path in paths.items()}
    show("Parquet under a 2 GB cap", commands, race(commands, setting.runs, memory_cap=2 * 10**9))


def lasso(setting: Setting) -> None:
    """The column `fold` gives everyone the same folds. Each ends its path elsewhere, so slopes agree only roughly."""

    def make(seed: int) -> pl.DataFrame:
        rows = setting.size(1_000_000)
        return correlated(rows, 100, seed).with_columns(fold=np.arange(rows) % 10 + 1)

    data = once(setting.folder / "lasso.parquet", make)
    model = {"formula": "y ~ .", "method": "lasso"}
    path = config(setting.folder, "lasso", data, {"lasso": model | {"validate": {"group": "fold"}}})
    commands = {
        "mlrflow, with nested validation": [*MLRFLOW, "run", path],
        "scikit-learn LassoCV": [setting.python, PEERS / "lasso.py", data],
        "R cv.glmnet": ["Rscript", PEERS / "lasso.R", data],
    }
    timings = race(commands, setting.runs)
    show("Cross-validated lasso, a million rows by 100", commands, timings, slopes(path, "lasso"), tolerance=0.03)


def selection(setting: Setting) -> None:
    data = once(setting.folder / "selection.csv", lambda seed: correlated(2000, 20, seed))
    commands = {}
    for name, select in (("all 20 terms", False), ("exhaustive, with 100 resamples", {"search": "exhaustive"})):
        path = config(setting.folder, f"selection{bool(select)}", data, {"m": {"formula": "y ~ .", "select": select}})
        commands[name] = [*MLRFLOW, "run", path]
    show("Selection over 20 terms", commands, race(commands, setting.runs))


def startup(setting: Setting) -> None:
    commands = {
        "import pandas, scipy.stats": [sys.executable, "-c", "import pandas, scipy.stats"],
        "mlrflow --help": [*MLRFLOW, "--help"],
        "a malformed config": [*MLRFLOW, "run", config(setting.folder, "malformed", "x.csv", {"m": {"wieghts": "w"}})],
    }
    show("Start-up", commands, race(commands, setting.runs))
