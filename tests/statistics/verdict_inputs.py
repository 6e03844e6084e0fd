"""Simulated rows and shorthands for the tests of verdicts."""

import numpy as np
import pandas as pd
from pytest import approx

import mlrflow


def plain(n, seed=1):
    t, z, noise = np.random.default_rng(seed).standard_normal((3, n))
    return pd.DataFrame({"t": t, "z": z, "y": t + noise})


def schools(count=40, size=25, seed=1):
    """z belongs to the school, and goes with the schools' own effects only as far as chance could make it."""
    random, school = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    effects, rows = random.normal(size=count), plain(count * size, seed + 1)
    level = random.normal(size=count)
    level -= np.polyval(np.polyfit(effects, level, 1), effects) - effects / np.sqrt(count)
    return rows.assign(school=[f"s{one}" for one in school], z=level[school], y=rows.y + effects[school])


def analysed(formula, frame, **options):
    analysis = mlrflow.run({"models": {"m": {"formula": formula, **options}}}, frame, write=False)
    assert "failed" not in analysis.results["models"]["m"]
    return analysis, analysis.results["models"]["m"]


def headline(analysis):
    return repr(analysis).splitlines()[1].strip()


def pair(estimate):
    return estimate["estimate"], estimate["std_error"]


def theirs(fit, name):
    return approx((fit.params[name], fit.bse[name]))
