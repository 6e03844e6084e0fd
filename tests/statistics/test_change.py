"""What changed between two periods. The commands' tests cover false alerts and planted changes."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from pytest import approx

import mlrflow

RANDOM = np.random.default_rng(1)
ROWS = pd.DataFrame({"day": pd.to_datetime(np.repeat(["2026-01-15", "2026-02-15"], 200))})
ROWS["x"] = RANDOM.normal(size=400) * np.repeat([1, 3], 200) + np.repeat([0, 2], 200)
ROWS["y"] = 2 * ROWS.x + RANDOM.normal(size=400)


def change(folder, formula, derive, later=None):
    for period, own in (("2026-01", derive), ("2026-02", later or derive)):
        config = {
            "data": {"rows": {"derive": own}},
            "period": {"every": "month", "column": "day"},
            "models": {"m": formula},
        }
        analysis = mlrflow.run(config | {"report": {"formats": []}}, {"rows": ROWS}, period=period, output=folder)
    return analysis.results["changes"]["models"]["m"]


def test_slopes_drift_and_the_bridge(tmp_path):
    found = change(tmp_path, "y ~ x", {})
    before, after = (smf.ols("y ~ x", rows).fit(cov_type="HC3") for _, rows in ROWS.groupby("day"))
    assert found["slopes"][0]["estimate"] == approx(after.params.x - before.params.x)
    assert found["slopes"][0]["std_error"] == approx(np.hypot(after.bse.x, before.bse.x))
    assert found["drift"]["x"]["drifted"]
    moved = ROWS.groupby("day").mean().diff().iloc[1]
    assert found["bridge"]["predictors"]["x"] == approx(moved.x * (before.params.x + after.params.x) / 2)
    assert found["bridge"]["predictors"]["x"] + found["bridge"]["relationship"] == approx(moved.y)


def test_a_scale_learned_anew_each_period_is_not_tested(tmp_path):
    assert change(tmp_path / "formula", "y ~ scale(x)", {})["untested"] == ["scale(x)"]
    assert change(tmp_path / "derived", "y ~ b", {"a": "scale(x)", "b": "2 * a"})["untested"] == ["b"]


def test_an_edit_anywhere_in_a_derivation_is_not_comparable(tmp_path):
    found = change(tmp_path, "y ~ b", {"a": "x", "b": "2 * a"}, {"a": "x / 100", "b": "2 * a"})
    assert "derived columns changed" in found["not_comparable"]
