"""Simulated inputs. Each is written once and then reused."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as parquet


@dataclass(frozen=True)
class Setting:
    folder: Path
    python: str  # the interpreter that has the Python peers
    runs: int
    scale: float

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 3)


def correlated(rows: int, width: int, seed: int = 1, **factors: int) -> pl.DataFrame:
    """Predictors with pairwise correlation 0.3 and unequal scales, a heteroscedastic outcome, and factors."""
    random = np.random.default_rng(seed)
    z = 0.837 * random.standard_normal((width, rows)) + 0.548 * random.standard_normal(rows)
    y = (
        50
        + np.random.default_rng(0).uniform(-1, 1, width) @ z
        + random.standard_normal(rows) * (2 + 0.5 * np.abs(z[0]))
    )
    columns = {f"x{j + 1}": np.round(z[j] * 10.0 ** (j % 3) + 20 * j, 3) for j in range(width)}
    for name, count in factors.items():
        codes = random.integers(0, count, rows)
        columns[name] = labels(name[0], codes)
        y += 0.1 * (codes % 12)
    return pl.DataFrame({"y": np.round(y, 3), **columns})


def labels(prefix: str, codes: np.ndarray) -> pl.Series:
    return pl.Series([f"{prefix}{code:04d}" for code in range(codes.max() + 1)]).gather(codes)


def binary(frame: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    return frame.with_columns(y=(random.logistic((frame["y"].to_numpy() - 55) / 3) > 0).astype(int))


def simulated(setting: Setting, name: str, rows: int, width: int, **factors: int) -> Path:
    parts, path = max(rows // 1_000_000, 1), setting.folder / f"{name}.parquet"
    return once(path, lambda seed: correlated(rows // parts, width, seed, **factors), parts)


def once(path: Path, make: Callable[[int], pl.DataFrame], parts: int = 1) -> Path:
    """`make` takes the number of a part, so that a file may be larger than memory."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        if path.suffix == ".csv":
            make(1).write_csv(partial)
        else:
            first = make(1).to_arrow()
            with parquet.ParquetWriter(partial, first.schema) as writer:
                for part in range(1, parts + 1):
                    writer.write_table(first if part == 1 else make(part).to_arrow())
        partial.rename(path)
    return path


def config(folder: Path, name: str, data: object, models: dict, **keys: object) -> Path:
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"data": data, "models": models, **keys}, default=str))
    return path


def slopes(config: Path, model: str, group: str | None = None) -> list[float]:
    """Those of numeric predictors that mlrflow stored when it ran this config."""
    stored = json.loads((config.parent / "outputs" / config.stem / "results.json").read_bytes())["models"][model]
    coefficients = (stored["groups"][group] if group else stored)["coefficients"]
    return [one["estimate"] for name, one in coefficients.items() if name.isidentifier()]


def terms(count: int) -> str:
    return "y ~ " + " + ".join(f"x{j + 1}" for j in range(count))
