"""Each rule behind "Holds up?", against independent refits and constructed cases."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import signal
from statsmodels.stats.multitest import multipletests
from support import PENGUINS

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


def test_variants_equal_independent_refits():
    frame = plain(300).assign(y=lambda rows: np.exp(rows.y / 3), w=lambda rows: rows.z**2)
    frame.loc[:3, "y"] += 30
    _, model = analysed("y ~ t", frame, se="hc1", sensitivity={"variants": {"more": {"add": "w"}}})
    omitted = [
        int(name.split()[1]) - 1
        for name in model["sensitivity"]["variants"]["without influential rows"]["omitted_rows"]
    ]
    assert set(omitted) >= {0, 1, 2, 3} and len(omitted) < 10
    refits = {
        "without influential rows": smf.ols("y ~ t", frame.drop(omitted)),
        "logged outcome": smf.ols("np.log(y) ~ t", frame),
        "more": smf.ols("y ~ t + w", frame),
    }
    variants = model["findings"]["t"]["variants"]
    assert {name: pair(variants[name]) for name in refits} == {
        name: theirs(one.fit(cov_type="HC1"), "t") for name, one in refits.items()
    }


def test_undeclared_groups_are_found_named_and_cured_on_the_first_screen():
    frame = schools()
    analysis, model = analysed("y ~ t + z", frame)
    fit = smf.ols("y ~ t + z", frame).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(frame.school)[0]}, use_t=True
    )
    z = model["findings"]["z"]
    assert (z["verdict"], z["cured_by"], model["findings"]["t"]["verdict"]) == (
        "fragile",
        "clustered by school",
        "holds",
    )
    assert pair(z["variants"]["clustered by school"]) == theirs(fit, "z")
    assert pair(model["coefficients"]["z"]) == theirs(smf.ols("y ~ t + z", frame).fit(), "z")
    assert "{:.2f} to {:.2f}".format(*fit.conf_int().loc["z"]).replace("-", "−") in analysis.to_html()
    assert "models: {m: {se: {cluster: school}}}" in analysis.to_html()
    assert mlrflow.fit("y ~ t + z", frame).results["threats"]["groups"][0]["column"] == "school"


def test_the_search_of_other_columns_can_be_switched_off():
    _, model = analysed("y ~ t", schools().sample(frac=1, random_state=1), sensitivity={"other_columns": False})
    assert model["threats"]["groups"] == []


def test_a_column_that_restates_the_outcome_is_no_group():
    frame = plain(600).assign(
        rounded=lambda rows: (rows.y * 4).round(), band=lambda rows: "b" + rows.rounded.astype(str)
    )
    analysis, model = analysed("y ~ t + z", frame.assign(low=frame.y < 0).sort_values("y"))
    assert (model["threats"]["groups"], analysis.cautions) == ([], [])
    assert not {"time", "covariate"} & model["threats"].keys()


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
def test_groups_are_found_in_a_large_file_sorted_by_them_and_then_count_as_used(cli, name):
    frame = schools(30, 2000).assign(junk=lambda rows: ["1", "x", "1e999", "2020-13-45"] * (len(rows) // 4))
    frame["z"] += np.random.default_rng(3).normal(size=len(frame))
    frame.to_csv(cli.path / name, index=False) if name.endswith("csv") else frame.to_parquet(
        cli.path / name, row_group_size=3000
    )
    done = cli.run(f"data: {name}\nmodels: {{m: y ~ t + z}}\nreport: {{formats: markdown, illustrated_models: 0}}")
    assert done.results["models"]["m"]["findings"]["z"]["cured_by"] == "clustered by school"
    assert set(json.loads((done.folder / "lock.json").read_text())["sources"]["data"]["columns"]) == {
        "y",
        "t",
        "z",
        "school",
    }


@pytest.mark.parametrize("rows", ["table: pupils", "query: SELECT * FROM pupils"])
def test_a_snapshot_keeps_the_groups_and_no_other_unused_column(cli, rows):
    with sqlite3.connect(cli.path / "d.db") as connection:
        schools().assign(secret=np.arange(1000) % 7).to_sql("pupils", connection, index=False)
    connection.close()
    done = cli.run(f"data: {{database: 'sqlite:///d.db', {rows}, snapshot: true}}\nmodels: {{m: y ~ t + z}}")
    saved = pd.read_parquet(next(done.folder.rglob("*.parquet")))
    assert (saved.school.nunique(), saved.secret.count()) == (40, 0)
    (cli.path / "d.db").unlink()
    assert "reproduced" in cli("verify").stdout


def test_wandering_series_are_judged_by_their_changes():
    frame = plain(200, 4).cumsum().assign(day=pd.date_range("2025-01-01", periods=200).strftime("%d %b %Y"))
    _, model = analysed("y ~ t + z", frame.sample(frac=1, random_state=1))
    changes = smf.ols("y ~ t + z", frame[["y", "t", "z"]].diff()).fit()
    assert (model["threats"]["time"]["column"], model["findings"]["z"]["cured_by"]) == ("day", "differences")
    assert [model["findings"][name]["variants"]["differences"]["estimate"] for name in "tz"] == approx(
        changes.params[1:].tolist()
    )
    assert [model["findings"][name]["verdict"] == "holds" for name in "tz"] == [True, False]


def test_tied_order_values_are_a_panel_and_not_ok():
    _, model = analysed("y ~ t", plain(200).assign(day=np.arange(200) % 10), diagnostics={"order": "day"})
    assert (model["threats"]["is_panel"], model["diagnostics"]["verdicts"]["independence"]) == (True, "not_assessed")


def test_false_discovery_control_and_a_factors_joint_test():
    frame = plain(200).assign(g=list("abcd") * 50)
    _, model = analysed("y ~ t + z + g", frame)
    robust = smf.ols("y ~ t + z + g", frame).fit(cov_type="HC3", use_t=True).wald_test_terms(scalar=True).table.pvalue
    tests = sm.stats.anova_lm(smf.ols("y ~ t + z + g", frame).fit(), typ=2)["PR(>F)"][["t", "z", "g"]]
    assert [model["findings"][name]["p_value"] for name in tests.index] == approx(tests.tolist())
    assert [model["findings"][name]["p_adjusted"] for name in tests.index] == approx(
        multipletests(np.maximum(tests, robust[tests.index]), method="fdr_bh")[1]
    )


def test_nothing_said_of_a_factor_depends_on_its_reference():
    frame = plain(90, 2).assign(g=list("abc") * 30)
    frame["y"] += frame.g.map({"a": -0.5, "b": 0, "c": 0.5})
    said = set()
    for reference in "abc":
        config = {"variables": {"g": {"reference": reference}}, "models": {"m": "y ~ t + g"}}
        analysis = mlrflow.run(config, frame, write=False)
        said.add((headline(analysis), analysis.results["models"]["m"]["findings"]["g"]["verdict"]))
    ((sentence, verdict),) = said
    assert verdict == "holds" and "where g is c rather than a" in sentence


def test_a_curve_is_told_by_differences_along_it_whatever_its_basis():
    frame = plain(400).assign(y=lambda rows: rows.y + rows.z**2)
    square = smf.ols("y ~ t + z + I(z**2)", frame).fit()
    for formula in ("y ~ t + poly(z, 2)", "y ~ t + z + I(z^2)"):
        analysis, model = analysed(formula, frame)
        spans = {key: one for key, one in model["findings"].items() if one["kind"] == "span"}
        ends = [[float(end) for end in key[2:-1].split(" to ")] for key in spans]
        gaps = [np.diff(square.predict(pd.DataFrame({"t": 0, "z": both})))[0] for both in ends]
        assert [one["estimate"] for one in spans.values()] == approx(gaps) and len(gaps) == 2
        assert np.log(model["findings"]["z (bend)"]["p_value"]) == approx(np.log(square.pvalues.iloc[-1]))
        assert "degree" not in headline(analysis) and "^2" not in headline(analysis)


def test_a_flat_line_through_a_u_is_not_called_no_association():
    z = np.tile(np.linspace(-2, 2, 100), 2)
    analysis, model = analysed("y ~ z", pd.DataFrame({"z": z, "y": z**2 + plain(200).z}).sample(frac=1, random_state=1))
    assert model["findings"]["z"]["verdict"] == "depends" and "is a curve" in headline(analysis)


def test_a_trend_beside_month_effects_is_no_curve():
    frame = plain(156).assign(week=pd.date_range("2023-01-02", periods=156, freq="7D"))
    kinds = {key: one["kind"] for key, one in analysed("y ~ week + factor(month(week))", frame)[1]["findings"].items()}
    assert (kinds["week"], kinds["factor(month(week))"], set(kinds.values())) == (
        "slope",
        "factor",
        {"slope", "factor", "difference"},
    )


def test_too_little_information_withholds_the_verdict_and_the_interval():
    frame = plain(320).assign(state=np.arange(320) // 8, lone=np.arange(320) < 2)
    frame = frame.assign(
        z=(frame.state == 5) & (frame.index % 8 > 3), y=lambda rows: rows.y + 3 * rows.z + 8 * rows.lone
    )
    analysis, model = analysed("y ~ t + z + lone + factor(state)", frame, se={"cluster": "state"})
    assert [one.get("reason") for one in model["findings"].values()] == [None, "few_clusters", "few_rows"]
    assert sum("Too few" in line for line in analysis.cautions) == 2
    assert analysed("y ~ t + z | state", frame, se="hc1")[1]["findings"]["z[TRUE]"]["reason"] == "few_clusters"
    assert analysed("y ~ t + z", frame, select={"resamples": 0})[1]["findings"]["t"]["reason"] == "selected"


def test_a_rare_outcome_keeps_its_events_and_moves_in_percentage_points():
    frame = plain(1500).assign(z=lambda rows: 1 * (rows.z > 1.2))
    frame["y"] = 1 * (np.random.default_rng(2).logistic(frame.t - 4.1) > 0)
    analysis, model = analysed("y ~ t + z", frame)
    assert "without influential rows" not in model["sensitivity"]["variants"]
    logistic = smf.glm("y ~ t + z", frame, family=sm.families.Binomial()).fit()
    assert model["findings"]["t"]["variants"]["matching family"]["estimate"] == approx(logistic.params["t"])
    assert "percentage points higher" in headline(analysis) and "z, 1 vs 0" in analysis.to_html()


def test_the_robustness_value_solves_cinelli_and_hazletts_equation():
    frame = pd.read_csv(PENGUINS).dropna()
    found = analysed("body_mass ~ flipper_len + bill_len + sex", frame)[1]["findings"]["flipper_len"]["robustness"]
    fit = smf.ols("body_mass ~ flipper_len + bill_len + sex", frame).fit()
    share, bias = found["value"], fit.bse["flipper_len"] * np.sqrt(fit.df_resid)
    assert bias * np.sqrt(share * share / (1 - share)) == approx(fit.params["flipper_len"])
    term = found["strongest"]["term"].replace("sex", "sex[T.male]")
    partial = [
        one.tvalues[term] ** 2 / (one.tvalues[term] ** 2 + one.df_resid)
        for one in (smf.ols("flipper_len ~ bill_len + sex", frame).fit(), fit)
    ]
    assert [found["strongest"]["with_predictor"], found["strongest"]["with_outcome"]] == approx(partial)


def test_advice_is_tried_and_quoted():
    dose = np.random.default_rng(1).lognormal(size=200)
    frame = plain(200, 2).assign(dose=dose, y=lambda rows: 20 + 4 * np.log(dose) + rows.z)
    analysis, model = analysed("y ~ dose", frame[["dose", "y"]])
    trial = model["advice"]["trials"]["linearity"][-1]
    assert (trial["options"], trial["helps"]) == ({"formula": "y ~ log(dose)"}, True)
    assert any("With log(dose), curvature falls from" in line for line in analysis.cautions)
    assert analysed(trial["options"]["formula"], frame[["dose", "y"]])[0].cautions == []


def test_a_few_groups_are_offered_as_a_covariate():
    analysis, model = analysed("bill_dep ~ bill_len", pd.read_csv(PENGUINS))
    assert (model["advice"]["covariate"]["column"], list(model["advice"]["covariate"]["overturned"])) == (
        "species",
        ["bill_len"],
    )
    assert "species is not in the model" in analysis.to_html()


def test_paired_rows_draw_no_caution_on_their_variance():
    assert analysed("y ~ t + g", plain(200).assign(g=[f"g{at // 2}" for at in range(200)]))[0].cautions == []


def test_sampling_weights_are_told_from_precision_weights():
    frame = plain(800).assign(w=np.random.default_rng(2).lognormal(size=800))
    assert "survey: {weights: w}" in analysed("y ~ t", frame, weights="w")[0].to_html()
    assert analysed("y ~ t", frame.assign(y=frame.t + frame.z / np.sqrt(frame.w)), weights="w")[0].cautions == []


def test_headlines_are_true_of_focal_and_of_entangled_predictors():
    frame = plain(40).assign(twin=lambda rows: rows.t + rows.z / 100)
    assert "overlap too much" in headline(analysed("y ~ t + twin", frame)[0])
    assert headline(analysed("y ~ t + z", frame, focal="z")[0]).startswith(
        "There is no clear association between y and z:"
    )


@pytest.mark.parametrize(
    ("more", "primary"), [({}, "full"), ({"report": {"primary": "crude"}}, "crude"), ({"goal": "predict"}, "smaller")]
)
def test_the_primary_model(more, primary):
    noise = pd.DataFrame(np.random.default_rng(5).normal(size=(60, 15))).add_prefix("n")
    models = {
        "crude": "y ~ z",
        "full": {"extends": "crude", "add": ["t", *noise]},
        "smaller": {"extends": "full", "drop": list(noise)},
    }
    analysis = mlrflow.run({"models": models, **more}, plain(60).join(noise), write=False)
    assert f"From model ‘{primary}’" in analysis.to_html()


def short_series(seed):
    """Forty periods, in which a predictor and the errors each carry on part of their last value."""
    shocks = np.random.default_rng(seed).standard_normal((2, 40))
    t, errors = signal.lfilter([1], [1, -0.9], shocks[0]), signal.lfilter([1], [1, -0.45], shocks[1])
    return pd.DataFrame({"t": t, "y": 0.2 * t + errors})


def test_a_persistent_predictor_shows_that_the_files_order_is_time():
    frame = short_series(21)
    assert 0.001 < analysed("y ~ t", frame)[1]["threats"]["time"]["p_value"] < 0.01
    errors = smf.ols("y ~ t", frame).fit().resid
    others = [frame.sort_values("y"), frame.sort_values("t")]
    others += [pd.DataFrame({"t": t, "y": t + errors}) for t in (plain(40).t, np.sort(plain(40).t))]
    assert not any(analysed("y ~ t", one)[1]["threats"].get("time") for one in others)


def test_period_dummies_beside_unit_effects_are_controls():
    frame = plain(240).assign(unit=np.repeat([f"u{one}" for one in range(40)], 6), year=np.tile(range(2000, 2006), 40))
    frame["y"] += frame.year - 2000
    formula = "y ~ t + unit + factor(year)"
    assert list(analysed(formula, frame)[1]["findings"]) == ["t"]
    assert "year" in headline(analysed(formula, frame, focal="year")[0])
    assert "year" in headline(analysed("y ~ t + factor(year)", frame)[0])


def clear_only_with_robust_errors():
    """The scatter is widest in the middle of t, so the classical error of its slope is too large."""
    frame = plain(300).assign(z=lambda rows: 1.0 * (rows.t.abs() < 0.5))
    frame["y"] = (frame.y - frame.t) * (1 + 4 * frame.z)
    fit = smf.ols("y ~ t + z", frame).fit()
    return frame.assign(y=fit.resid + 1.5 * fit.bse["t"] * frame.t)


def test_the_headline_does_not_deny_the_interval_below_it():
    analysis, model = analysed("y ~ t + z", clear_only_with_robust_errors())
    finding = model["findings"]["t"]
    assert finding["conf_low"] < 0 < finding["variants"][finding["cured_by"]]["conf_low"]
    assert headline(analysis).startswith("There is no clear association between y and z")
    assert "with t depends on the analysis: it is clear only once uneven" in headline(analysis)


def test_the_manuscript_says_which_intervals_are_cured(cli):
    config = "data: rows.csv\nreport: {formats: [latex]}\nmodels: {m: y ~ t + z}"
    done = cli.run(config, {"rows.csv": clear_only_with_robust_errors().to_csv(index=False)})
    text = (done.folder / "report.tex").read_text(encoding="utf-8")
    assert "allow for uneven scatter, unlike those in the table of regression estimates" in text
    assert "are as fitted; the text corrects them" in text


def test_controls_take_no_plot_from_the_predictor_of_interest(cli):
    frame = plain(240).assign(unit=np.repeat([f"u{one}" for one in range(40)], 6), year=np.tile(range(2000, 2006), 40))
    frame["y"] += 9 * (frame.year - 2000)
    model = "{formula: y ~ t + unit + factor(year), se: {cluster: unit}}"
    done = cli.run(f"data: d.csv\nmodels: {{m: {model}}}", {"d.csv": frame.to_csv(index=False)})
    effects = (done.folder / "report.md").read_text("utf-8").split("### Effects")[1].split("\n### ")[0]
    captions = [line.partition("](")[0] for line in effects.splitlines() if line.startswith("![")]
    assert captions and not any("year" in one or "unit" in one for one in captions), captions


@pytest.mark.parametrize("n", [400, 5000])
@pytest.mark.parametrize("family", [None, "binomial"])
def test_a_second_outcome_is_not_taken_for_groups_but_numbered_sites_are(n, family):
    random, frame = np.random.default_rng(3), plain(n)
    latent, site = (frame.y + 0.6 * random.normal(size=n)) / 1.5, random.integers(0, 11, n)
    scores = {"ceiling": (8.5 + 2.5 * latent).round(), "floor": (1.5 * np.exp(latent)).round()}
    scores["halves"] = (16 + 5 * latent).round() / 2

    def found(y, **others):
        rows = frame.assign(y=1 * (y > 0.5) if family else y, **others)
        threats = analysed("y ~ t + z", rows, family=family)[1]["threats"]
        return [one["column"] for one in (*threats["groups"], threats.get("covariate")) if one]

    assert found(frame.y, **{name: one.clip(0, 10) for name, one in scores.items()}) == []
    assert found(frame.y + random.normal(size=11)[site], site=site) == ["site"]


@pytest.mark.parametrize(
    ("prefix", "shuffled", "shared"), [("", False, 0.6), ("u", False, 0.6), ("u", True, 0.6), ("", False, 0)]
)
def test_units_are_found_in_a_large_panel_sorted_by_date(cli, prefix, shuffled, shared):
    random, count, dates = np.random.default_rng(2), 30_000, 5
    unit = np.concatenate([random.permutation(count) if shuffled else np.arange(count) for _ in range(dates)])
    frame = plain(count * dates).assign(year=np.repeat(2020 + np.arange(dates), count), unit=unit)
    frame = frame.assign(z=random.normal(size=count)[unit], y=frame.y + shared * random.normal(size=count)[unit])
    frame = frame.round(3).assign(unit=prefix + frame.unit.astype(str), row=np.arange(len(frame)))
    config = "data: d.csv\nmodels: {m: y ~ t + z}\nreport: {formats: markdown, illustrated_models: 0}"
    done = cli.run(config, {"d.csv": frame.to_csv(index=False)})
    model = done.results["models"]["m"]
    assert [one["column"] for one in model["threats"]["groups"]] == ["unit"] * bool(shared)
    assert "row" not in json.loads((done.folder / "lock.json").read_text())["sources"]["data"]["columns"]
    if shared:
        fit = smf.ols("y ~ t + z", frame).fit(cov_type="cluster", cov_kwds={"groups": unit})
        assert pair(model["findings"]["z"]["variants"][model["findings"]["z"]["cured_by"]]) == theirs(fit, "z")


def scores():
    """The outcome follows a score from 0 to 10, but not smoothly."""
    random = np.random.default_rng(3)
    score = random.integers(0, 11, 1500)
    return pd.DataFrame({"score": score, "y": 0.3 * score + random.normal(size=11)[score] + random.normal(size=1500)})


@pytest.mark.parametrize(
    ("derive", "columns"),
    [
        ({"x": "10 - score"}, {}),
        ({"half": "score / 2", "x": "pmin(half, 4)"}, {}),
        ({}, {"x": lambda rows: np.log1p(rows.score)}),
        ({}, {"x": lambda rows: rows.score, "score": lambda rows: "answer " + rows.score.astype(str)}),
    ],
)
def test_a_column_behind_a_predictor_is_no_set_of_groups(derive, columns):
    config = {"data": {"data": {"derive": derive}}, "models": {"m": "y ~ x"}}
    found = mlrflow.run(config, scores().assign(**columns), write=False).results["models"]["m"]["findings"]["x"]
    assert found["verdict"] == "holds"


@pytest.mark.parametrize(
    "derive", [{"x": "score %in% c(1, 4, 6, 7, 9)"}, {"x": "mean(size, by = score)"}, {"x": "size"}]
)
def test_sites_that_a_predictor_belongs_to_are_still_groups(derive):
    frame = scores().assign(size=lambda rows: np.random.default_rng(1).normal(size=11)[rows.score])
    config = {"data": {"data": {"derive": derive}}, "models": {"m": "y ~ x"}}
    (found,) = mlrflow.run(config, frame, write=False).results["models"]["m"]["findings"].values()
    assert found["reason"] == "few_clusters"


def test_few_groups_never_make_a_finding_clearer():
    narrowed = 0
    for seed in range(12):
        frame = plain(240, seed).assign(site=np.arange(240) % 12)
        frame["y"] = frame.t + (frame.y - frame.t) * np.exp(frame.t / 2) + 0.15 * frame.z
        _, model = analysed("y ~ t + z + (1 | site)", frame)
        found = model["findings"]["z"]
        narrowed += found["variants"]["robust errors"]["p_value"] < found["p_value"]
        assert found["variants"][found["cured_by"]]["conf_low"] <= found["conf_low"]
        assert "clear" not in (found["breaks"].get("few clusters"), found["breaks"].get("robust errors"))
    assert narrowed > 2


def test_a_difference_that_only_two_rows_make_possible_is_not_assessed():
    frame = plain(200).assign(board=lambda rows: rows.index < 9, dean=lambda rows: rows.index < 7)
    frame.loc[7:8, "y"] += 6
    _, model = analysed("y ~ board + dean + t", frame)
    assert [one.get("reason") for one in model["findings"].values()] == ["few_rows", "few_rows", None]


def test_a_labelled_item_behind_a_predictor_is_no_set_of_groups(tmp_path):
    labels = {"score": {code: f"answer {code * 7 % 11}" for code in range(11)}}
    pyreadstat.write_sav(scores(), tmp_path / "d.sav", variable_value_labels=labels)
    config = {
        "data": {"path": str(tmp_path / "d.sav"), "derive": {"x": "pmin(10 - score, 8)"}},
        "models": {"m": "y ~ x"},
    }
    assert mlrflow.run(config).results["models"]["m"]["findings"]["x"]["verdict"] == "holds"


def test_a_cure_never_narrows_an_interval_that_is_clustered_already():
    random, (school, year) = np.random.default_rng(0), np.divmod(np.arange(16_000), 100)
    frame = pd.DataFrame({"school": school, "year": [f"y{one}" for one in year]})
    frame["size"], frame["x"] = random.normal(size=160)[school], random.normal(size=100)[year]
    shocks = 2 * random.normal(size=160)[school] + random.normal(size=100)[year]
    frame["y"] = 2 * frame["size"] + frame.x + shocks + random.normal(size=16_000)
    config = {"models": {"m": {"formula": "y ~ size + x", "se": {"cluster": "school"}}}}
    found = mlrflow.run(config, frame).results["models"]["m"]["findings"]
    assert found["size"]["variants"]["clustered by year"]["std_error"] < found["size"]["std_error"]
    shown = found["size"]["variants"].get(found["size"].get("cured_by"), found["size"])
    assert shown["std_error"] >= found["size"]["std_error"]
    assert found["x"]["cured_by"] in ("clustered by year", "few clusters")


def test_a_second_test_score_on_a_rough_scale_is_no_set_of_groups():
    random = np.random.default_rng(0)
    grade, ability = random.integers(0, 4, 8000), random.normal(size=8000)
    raw = np.rint(6 * (ability + random.normal(size=8000) / 2))
    frame = pd.DataFrame({"grade": grade, "read": 400 + 41 * grade + (3 + grade) * raw, "x": random.normal(size=8000)})
    frame["y"] = 2 * grade + ability + frame.x / 5 + random.normal(size=8000) / 2
    assert (
        mlrflow.run({"models": {"m": "y ~ x + factor(grade)"}}, frame).results["models"]["m"]["threats"]["groups"] == []
    )
