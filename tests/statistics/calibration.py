"""How often does "Holds up?" say yes where the truth is known?

    python tests/statistics/calibration.py [--runs N] [--seed N] [SCENARIO ...]

In every scenario the predictor t has a real effect, and each predictor whose name starts with z has none. A share
passes when it is within two Monte Carlo standard errors of its bound.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import mlrflow


@dataclass(frozen=True)
class Scenario:
    rows: Callable[[Generator], pd.DataFrame]
    formula: str = "y ~ t + z"
    options: dict[str, Any] = field(default_factory=dict)
    false_yes: float = 0.05  # at most: runs in which any z holds
    true_yes: float = 0.9  # at least: runs in which t holds
    cautions: float = 1.0  # at most: runs with any caution


def plain(rng: Generator, n: int, slope: float = 1.0) -> pd.DataFrame:
    t, z, noise = rng.standard_normal((3, n))
    return pd.DataFrame({"t": t, "z": z, "y": slope * t + noise})


def bystanders(rng: Generator) -> pd.DataFrame:
    """Columns that look like structure, and are not."""
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 60, 300), "D")
    shops = [f"s{k}" for k in rng.integers(0, 25, 300)]
    return plain(rng, 300).assign(day=days, shop=shops, age=rng.integers(20, 70, 300), number=np.arange(300))


def skewed(rng: Generator) -> pd.DataFrame:
    t, z = rng.lognormal(size=(2, 100))
    return pd.DataFrame({"t": t, "z": z, "y": 10 + t + rng.standard_normal(100)})


def many_levels(rng: Generator) -> pd.DataFrame:
    return plain(rng, 200).assign(z=[f"g{k % 10}" for k in range(200)])


def many_nulls(rng: Generator) -> pd.DataFrame:
    return pd.DataFrame(rng.standard_normal((100, 21)), columns=["y", *(f"z{k}" for k in range(20))])


def clustered(rng: Generator, spread: float) -> pd.DataFrame:
    school, rows = rng.permutation(np.repeat(np.arange(40), 25)), plain(rng, 1000)
    return rows.assign(
        school=100 + 7 * school, z=rng.normal(size=40)[school], y=rows.y + rng.normal(0, spread, 40)[school]
    )


def walks(rng: Generator) -> pd.DataFrame:
    return plain(rng, 200).cumsum().assign(day=pd.date_range("2025-01-01", periods=200))


def one_treated(rng: Generator) -> pd.DataFrame:
    state, year = np.divmod(np.arange(320), 8)
    rows, drift = plain(rng, 320), rng.normal(0, 0.5, (40, 8)).cumsum(axis=1).ravel()
    return rows.assign(state=[f"s{k}" for k in state], year=year, z=1 * ((state == 0) & (year > 3)), y=rows.y + drift)


def lone_typo(rng: Generator) -> pd.DataFrame:
    rows, lone = plain(rng, 60), np.arange(60) == 0
    return rows.assign(z=np.where(lone, "b", "a"), y=rows.y + 8 * lone)


def curved_confounder(rng: Generator) -> pd.DataFrame:
    rows, w = plain(rng, 400), rng.standard_normal(400)
    return rows.assign(w=w, z=rows.z + w**2, y=rows.y + 0.7 * w**2)


def uneven_spread(rng: Generator) -> pd.DataFrame:
    rows = plain(rng, 200)
    return rows.assign(y=rows.t + rng.standard_normal(200) * rows.z.abs())


def masked_outliers(rng: Generator) -> pd.DataFrame:
    rows, bad = plain(rng, 200), np.arange(200) < 5
    return rows.assign(z=rows.z.mask(bad, 8), y=rows.y + 12 * bad)


def rare_event(rng: Generator) -> pd.DataFrame:
    rows = plain(rng, 1500)
    return rows.assign(y=1 * (rng.logistic(rows.t - 4.1) > 0))


def sampling_weights(rng: Generator) -> pd.DataFrame:
    return plain(rng, 800).assign(w=rng.lognormal(0, 1, 800))


def chance(rng: Generator, rows: pd.DataFrame, log_odds: Any) -> pd.DataFrame:
    return rows.assign(y=1 * (rng.logistic(log_odds) > 0))


def logistic(rng: Generator) -> pd.DataFrame:
    rows = plain(rng, 300)
    return chance(rng, rows, rows.t)


def logistic_clustered(rng: Generator) -> pd.DataFrame:
    rows = clustered(rng, 1.0)
    return chance(rng, rows, rows.y)


def logistic_curved(rng: Generator) -> pd.DataFrame:
    rows, w = plain(rng, 800), rng.standard_normal(800)
    return chance(rng, rows.assign(w=w, z=rows.z + w**2), rows.t + 0.8 * w**2 - 1)


def logistic_miscoded(rng: Generator) -> pd.DataFrame:
    rows, bad = plain(rng, 400), np.arange(400) < 12
    return chance(rng, rows.assign(z=rows.z.mask(bad, 9)), rows.t - 1.5 + 20 * bad)


def counts(rng: Generator, spread: float) -> pd.DataFrame:
    rows = plain(rng, 300)
    return rows.assign(y=rng.poisson(np.exp(1 + 0.4 * rows.t + rng.normal(0, spread, 300))))


def counts_clustered(rng: Generator) -> pd.DataFrame:
    rows = clustered(rng, 1.0)
    return rows.assign(y=rng.poisson(np.exp(0.4 * rows.y)))


def counts_masked(rng: Generator) -> pd.DataFrame:
    rows, bad = counts(rng, 0.0), np.arange(300) < 6
    return rows.assign(z=rows.z.mask(bad, 7), y=rows.y + 40 * bad)


def persistent(rng: Generator, share: float, n: int = 150) -> pd.DataFrame:
    rows = plain(rng, n + 50).ewm(alpha=1 - share, adjust=False).mean().iloc[50:]
    return rows.assign(month=pd.date_range("2010-01-01", periods=n, freq="MS"))


def staggered(rng: Generator) -> pd.DataFrame:
    """Half of the states are treated, their errors drift, and nobody has clustered."""
    rows = one_treated(rng)
    return rows.assign(z=1 * ((np.arange(320) < 160) & (rows.year > 3)))


def few_sites(rng: Generator, within: float) -> pd.DataFrame:
    site, rows = rng.integers(0, 8, 400), plain(rng, 400)
    return rows.assign(
        site=[f"s{k}" for k in site], z=rng.normal(size=8)[site] + within * rows.z, y=rows.y + rng.normal(size=8)[site]
    )


def shared_days(rng: Generator) -> pd.DataFrame:
    """Many rows a day, with a predictor and an error that both drift from day to day."""
    day, rows, walk = np.arange(600) // 10, plain(rng, 600), rng.normal(0, 0.4, (2, 60)).cumsum(axis=1)
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D")
    return rows.assign(day=dates, z=walk[0, day], y=rows.y + walk[1, day])


def repeated(rng: Generator) -> pd.DataFrame:
    person, rows = np.arange(240) // 3, plain(rng, 240)
    return rows.assign(person=person, z=rng.normal(size=80)[person], y=rows.y + rng.normal(size=80)[person])


BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}
SCENARIOS = {
    "small": Scenario(lambda rng: plain(rng, 30), cautions=0.1),
    "weak_effect": Scenario(lambda rng: plain(rng, 200, 0.2), true_yes=0.6, cautions=0.05),  # the t test finds 80%
    "bystanders": Scenario(bystanders, true_yes=0.98, cautions=0.05),
    "skewed": Scenario(skewed, cautions=0.1),
    "many_levels": Scenario(many_levels),
    "many_nulls": Scenario(many_nulls, "y ~ .", true_yes=0),
    "selected_nulls": Scenario(many_nulls, "y ~ .", {"select": {"resamples": 0}}, true_yes=0),
    "clustered": Scenario(lambda rng: clustered(rng, 1.0), false_yes=0.07),
    "mildly_clustered": Scenario(lambda rng: clustered(rng, 0.35), false_yes=0.07),
    "walks": Scenario(walks, true_yes=0.8),
    "walks_newey_west": Scenario(
        walks, options={"se": {"newey_west": 4}, "diagnostics": {"order": "day"}}, true_yes=0.8
    ),
    "one_treated": Scenario(
        one_treated, "y ~ t + z + state + factor(year)", {"se": {"cluster": "state"}, "focal": ["t", "z"]}
    ),
    "lone_typo": Scenario(lone_typo),
    "curved_confounder": Scenario(curved_confounder, "y ~ t + z + w"),
    "uneven_spread": Scenario(uneven_spread),
    "masked_outliers": Scenario(masked_outliers),
    "rare_event": Scenario(rare_event, options={"se": "hc3"}),
    "sampling_weights": Scenario(sampling_weights, options={"weights": "w"}),
    "tiny": Scenario(lambda rng: plain(rng, 15, 2.0), cautions=0.15),
    "repeated": Scenario(repeated, false_yes=0.07),
    "few_sites": Scenario(lambda rng: few_sites(rng, 0.0)),
    "few_sites_mixed": Scenario(lambda rng: few_sites(rng, 1.0), false_yes=0.07),
    "staggered": Scenario(staggered, "y ~ t + z + state + factor(year)", {"focal": ["t", "z"]}, false_yes=0.07),
    "mildly_persistent": Scenario(lambda rng: persistent(rng, 0.4), false_yes=0.07),
    "persistent": Scenario(lambda rng: persistent(rng, 0.8), false_yes=0.07),
    "undated_walks": Scenario(lambda rng: plain(rng, 60).cumsum(), true_yes=0.7),
    "shared_days": Scenario(shared_days, false_yes=0.07),
    "logistic": Scenario(logistic, options=BINOMIAL, cautions=0.05),
    "logistic_rare": Scenario(rare_event, options=BINOMIAL, cautions=0.05),
    "logistic_clustered": Scenario(logistic_clustered, options=BINOMIAL, false_yes=0.07),
    "logistic_curved": Scenario(logistic_curved, "y ~ t + z + w", BINOMIAL),
    "logistic_miscoded": Scenario(logistic_miscoded, options=BINOMIAL),
    "counts": Scenario(lambda rng: counts(rng, 0.0), options=POISSON, cautions=0.05),
    "counts_overdispersed": Scenario(lambda rng: counts(rng, 0.7), options=POISSON | {"se": "classical"}),
    "counts_clustered": Scenario(counts_clustered, options={"family": "negative_binomial"}, false_yes=0.07),
    "counts_masked": Scenario(counts_masked, options=POISSON),
}


def observe(scenario: Scenario, rng: Generator) -> tuple[bool, bool, bool]:
    unneeded = dict.fromkeys(("anova", "effects", "importance"), False)
    config = {"models": {"m": {"formula": scenario.formula, **unneeded, **scenario.options}}}
    analysis = mlrflow.run(config, scenario.rows(rng), write=False)
    assert "failed" not in analysis.results["models"]["m"], analysis.results["models"]["m"]["failed"]
    findings = analysis.results["models"]["m"].get("findings") or {}
    held = {name for name, finding in findings.items() if finding.get("verdict") == "holds"}
    return any(name.startswith("z") for name in held), "t" in held, bool(analysis.cautions)


def main(scenarios: dict[str, Scenario]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(scenarios))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    short = []
    print(f"{'':22}{'false yes':>10}{'true yes':>10}{'caution':>10}")
    for name in args.names:
        scenario, rng = scenarios[name], np.random.default_rng(args.seed)
        shares = np.mean([observe(scenario, rng) for _ in range(args.runs)], axis=0)
        bounds = np.array([scenario.false_yes, scenario.true_yes, scenario.cautions])
        missed = (shares - bounds) * [1, -1, 1] > 2 * np.sqrt(bounds * (1 - bounds) / args.runs)
        print(f"{name:22}", *(f"{share:8.0%}{'!' if bad else ' '}" for share, bad in zip(shares, missed, strict=True)))
        short += [name] * bool(missed.any())
    print(f"{len(args.names) - len(short)} of {len(args.names)} scenarios are calibrated", *short)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main(SCENARIOS))
