"""Whether slopes differ under `by`: against Welch's t for two groups, and by simulation for many."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import special

import mlrflow
from mlrflow.estimators import group_scatter


def uneven(seed, groups=120, spread=0.0, family="gaussian", size=1):
    """From two rows to hundreds in a group, with skewed errors that grow with x and differ by a scarce category."""
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size * np.maximum(random.lognormal(3, 1.2, groups).astype(int), 2))
    x, d = random.normal(size=len(g)), 1.0 * (random.random(len(g)) < random.beta(1.5, 3, groups)[g])
    mean = random.normal(0, 0.4, groups)[g] + random.normal(0.5, spread, groups)[g] * x + 0.5 * d
    noise = (random.lognormal(0, 0.8, len(g)) - np.exp(0.32)) * np.exp(0.4 * x + 0.6 * d)
    y = 1.0 * (random.random(len(g)) < special.expit(mean)) if family == "binomial" else mean + noise
    return pd.DataFrame({"g": g, "x": x, "d": d, "y": y})


def analysed(frame, formula="y ~ x + d", **options):
    model = {"formula": formula, "by": {"column": "g", "pages": 0}, **options}
    return mlrflow.run({"models": {"m": model}}, frame, write=False)


def differences(frame, **options):
    return analysed(frame, **options).results["models"]["m"]["group_differences"]


def test_two_groups_give_the_square_of_t_with_hc2_errors():
    frame = uneven(1, groups=2, size=10)
    first, second = (smf.ols("y ~ x + d", rows).fit(cov_type="HC2") for _, rows in frame.groupby("g"))
    t = (first.params - second.params) / np.hypot(first.bse, second.bse)
    for name, found in differences(frame).items():
        assert (found["statistic"], found["df1"]) == approx((t[name] ** 2, 1))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_many_uneven_groups_differ_only_when_they_do(family):
    runs = [differences(uneven(seed, family=family), family=family) for seed in range(30)]
    assert np.mean([one["p_value"] < 0.05 for run in runs for one in run.values()]) <= 0.1
    real = differences(uneven(0, spread=0.5, family=family), family=family)
    assert real["x"]["p_adjusted"] < 0.001
    assert real["d"]["p_adjusted"] > 0.05


def test_a_sample_of_many_rows_still_sees_uneven_scatter(monkeypatch):
    random, g = np.random.default_rng(1), np.repeat(np.arange(1500), 60)
    x = random.normal(size=len(g))
    frame = pd.DataFrame({"g": g, "x": x, "y": x + random.normal(size=len(g)) * (2 + 0.5 * np.abs(x))})
    whole = differences(frame, formula="y ~ x")["x"]
    monkeypatch.setattr(group_scatter, "_MANY_ROWS", 0)
    sampled = differences(frame, formula="y ~ x")["x"]
    assert sampled["statistic"] != whole["statistic"]
    assert sampled["statistic"] == approx(whole["statistic"], rel=0.06)
    assert min(sampled["p_value"], whole["p_value"]) > 0.05


def test_a_slope_that_rests_on_one_row_in_each_group_is_not_assessed():
    frame = uneven(2, groups=8, size=5, spread=2)
    analysis = analysed(frame.assign(d=1.0 * ~frame.g.duplicated()))
    assert analysis.results["models"]["m"]["group_differences"]["d"]["p_value"] is None
    assert "of y with x differs between groups of g. For d, the groups have too few rows to tell." in repr(analysis)
