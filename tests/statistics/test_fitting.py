"""Awkward fits. For B, by hand: intercept 1.8, slope 27/35, residual sum of squares 108/35."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mlrflow

B = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 4, 5, 4, 5, 7], "w": [3.0, 1, 4, 1, 5, 9]})
SLOPE, RSS = 27 / 35, 108 / 35


def stored(formula, frame=B, **options):
    return mlrflow.fit(formula, frame, **options).results


def notes(results):
    return " ".join(note["text"] for note in results["notes"])


def compared(frame, **models):
    return mlrflow.run({"models": models, "comparisons": {"c": list(models)}}, frame).results["comparisons"]["c"]


def test_b():
    results = stored("y ~ x")
    assert [one["estimate"] for one in results["coefficients"].values()] == approx([1.8, SLOPE])
    assert (results["sums_of_squares"]["residual"], results["performance"]["aic"]) == approx((RSS, 19.037), abs=1e-3)
    assert list(results["residuals"].values()) == approx(np.quantile(B.y - 1.8 - SLOPE * B.x, [0, 0.25, 0.5, 0.75, 1]))


def test_an_aliased_column_keeps_its_row_and_changes_nothing_else():
    results = stored("y ~ x + z + w", B.assign(z=2 * B.x))
    assert set(results["coefficients"].pop("z").values()) == {None}
    assert "z is an exact combination of x," in notes(results)
    expected = np.linalg.lstsq(np.column_stack([np.ones(6), B.x, B.w]), B.y)[0]
    assert [one["estimate"] for one in results["coefficients"].values()] == approx(expected)
    assert results["df_residual"] == 3
    assert "importance" in results["skipped"]


@pytest.mark.parametrize("x", [B.x * 1e15, B.x * 1e-9, B.x + 1.7e9])
def test_scale_and_origin_do_not_matter(x):
    results = stored("y ~ x", B.assign(x=x))
    assert results["coefficients"]["x"]["statistic"] == approx(SLOPE / math.sqrt(RSS / 4 / 17.5), rel=1e-11)
    assert results["performance"]["r2"] == approx(1 - RSS / 13.5, rel=1e-11)


def test_an_empty_cell_is_named_and_not_predicted():
    frame = pd.DataFrame({"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1.0, 2, 4, 6, 8, 9]})
    results = stored(
        "y ~ a * b", frame, predict={"at": [{"a": "q", "b": "v"}, {"a": "q", "b": "u"}, {"a": "r", "b": "u"}]}
    )
    assert "No row has a[q]:b[v]" in notes(results)
    assert [(one["estimate"], one.get("flag")) for one in results["predictions"]] == [
        (None, "not estimable"),
        (approx(8.5), None),
        (None, "unseen level"),
    ]
    assert results["effects"]["a"]["means"]["q"]["estimate"] is None


def test_a_perfect_fit_has_coefficients_and_says_what_is_undefined(cli):
    done = cli.run("data: d.csv\nmodels: {m: y ~ x}", {"d.csv": B.assign(y=0.1 + 0.3 * B.x).to_csv(index=False)})
    results = done.results["models"]["m"]
    assert (done.code, results["coefficients"]["x"]["estimate"]) == (0, approx(0.3))
    assert results["coefficients"]["x"]["p_value"] is results["performance"]["aic"] is None
    assert "perfect" in notes(results)


def test_too_few_rows_for_aicc():
    results = stored("y ~ x", B[:4])
    assert results["performance"]["aicc"] is None
    assert "AICc is undefined" in notes(results)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ poly(x, 4) * w", {}, "10 coefficients but only 6 rows"),
        ("one ~ x", {}, "nothing varies"),
        ("y ~ x + only", {}, "only one level"),
        ("y ~ x", {"weights": "signed"}, "cannot be negative"),
        (
            "y ~ log(signed)",
            {},
            r"log\(signed\) is not a finite number in 3 of the rows, first at row 1, row 2 and row 3",
        ),
        ("y ~ x + gone", {}, "gone"),
    ],
)
def test_an_impossible_fit_names_its_cause(formula, options, cause):
    with pytest.raises((mlrflow.ModelError, mlrflow.DataError), match=cause):
        mlrflow.fit(formula, B.assign(one=1.0, only="k", signed=B.x - 3, gone=np.nan), **options)


def test_an_id_swept_in_by_the_dot_is_named():
    frame = pd.DataFrame({"y": np.arange(50.0) % 7, "name": [f"n{k}" for k in range(50)]})
    with pytest.raises(mlrflow.ModelError, match="name has 50 different values"):
        mlrflow.fit("y ~ .", frame)


def test_without_an_intercept_r2_is_uncentred():
    performance = stored("y ~ 0 + x")["performance"]
    assert (performance["r2_kind"], performance["r2"]) == (
        "uncentred",
        approx((B.x @ B.y) ** 2 / (B.x @ B.x) / (B.y @ B.y)),
    )


def test_one_mask_counts_each_dropped_row_under_its_column():
    frame = pd.concat([B] * 3, ignore_index=True).assign(site=np.arange(18.0) % 4)
    for row, column in enumerate(["y", "x", "w", "site"]):
        frame.loc[row, column] = np.nan
    frame.loc[4, "w"] = 0
    results = stored("y ~ x", frame, weights="w", se={"cluster": "site"})
    assert results["rows"]["dropped"] == dict.fromkeys(
        ["missing y", "missing x", "missing w", "missing site", "zero w"], 1
    )
    assert (results["n"], results["df_residual"], results["df_test"]) == (13, 11, 3)
    assert "only 4 clusters" in notes(results)


def test_dropped_rows_that_differ_draw_a_caution():
    x = np.arange(200.0)
    frame = pd.DataFrame({"x": x, "y": np.where(x < 185, np.sin(x), np.nan)})
    fitted = mlrflow.fit("y ~ x", frame)
    assert fitted.results["rows"]["differences"] == {"x": approx({"kept_mean": 92, "dropped_mean": 192})}
    assert any("Dropped rows" in line for line in fitted.analysis.cautions)


@pytest.mark.parametrize("se", ["hc2", "hc3"])
def test_leverage_one_is_named_and_the_estimator_is_not_changed(se):
    results = stored("y ~ x + g", B.assign(g=list("aaaaab")), se=se)
    assert "row 6" in notes(results)
    assert (results["se"]["type"], results["coefficients"]["x"]["std_error"]) == (se, None)


def test_type_3_ignores_the_reference_level():
    frame = pd.DataFrame(
        {"a": list("pqr") * 8 + ["p"] * 4, "b": list("uv") * 13 + ["u"] * 2, "y": np.sin(np.arange(28.0))}
    )
    one, other = (stored("y ~ a * b", frame, variables={"a": {"reference": level}})["anova"]["type3"] for level in "pr")
    assert one == {term: approx(values) for term, values in other.items()}


def test_small_integers_do_not_overflow():
    frame = pd.DataFrame({"k": np.array([10, 50, 90, 120], np.int8), "y": [1.0, 2, 4, 3]})
    assert stored("y ~ I(k^3)", frame)["coefficients"]["I(k^3)"]["estimate"] == approx(
        np.polyfit(frame.k.astype(float) ** 3, frame.y, 1)[0]
    )


@pytest.mark.parametrize("name", ["C", "log", "`2024q1`", "`unit price`"])
def test_awkward_column_names(name):
    assert stored(f"y ~ {name}", B.rename(columns={"x": name.strip("`")}))["coefficients"][name]["estimate"] == approx(
        SLOPE
    )


def test_scale_is_learned_from_the_fitted_rows():
    fitted = mlrflow.fit("y ~ scale(x)", B)
    alone, among = (
        fitted.predict(pd.DataFrame({"x": values}, index=list("abc")[: len(values)]))
        for values in ([3.0], [3.0, 100, np.nan])
    )
    assert alone.estimate["a"] == among.estimate["a"] == approx(4.114286)
    assert list(among.flag[1:]) == ["outside the fitted range", "missing or undefined value"]


def test_a_logged_mean_is_called_geometric(cli):
    done = cli.run("data: d.csv\nmodels: {m: log(y) ~ 1}", {"d.csv": "y\n1\n10\n100\n"})
    assert "geometric mean of 10.0" in (done.folder / "report.md").read_text(encoding="utf-8")


def test_a_rescaled_outcome_ties_and_an_unknown_transform_is_not_ranked():
    models = compared(B, raw="y ~ x", tenth="I(y/10) ~ x", root="sqrt(y) ~ x", odd="I(y %% 4) ~ x")["models"]
    assert models["tenth"]["aic"] == approx(models["raw"]["aic"], rel=1e-12)
    rss = np.polyfit(B.x, np.sqrt(B.y), 1, full=True)[1][0]
    assert models["root"]["aic"] == approx(
        6 * (math.log(2 * math.pi * rss / 6) + 1) + 6 + 2 * np.log(2 * np.sqrt(B.y)).sum()
    )
    assert models["odd"]["aic"] is models["odd"]["aic_weight"] is models["raw"]["performance_score"] is None


def test_equal_counts_of_different_rows_are_refitted():
    frame = pd.concat([B] * 2, ignore_index=True)
    frame.loc[0, "x"] = frame.loc[1, "w"] = np.nan
    comparison = compared(frame, one="y ~ x", other="y ~ w")
    assert (comparison["n"], comparison["rows_lost"]) == (10, {"one": 1, "other": 1})
    assert comparison["models"]["one"]["r2"] == approx(frame[2:].corr().loc["x", "y"] ** 2)


def test_nesting_is_found_from_the_column_spaces():
    test = compared(B, summed="y ~ I(x + w)", apart="y ~ x + w")["tests"]["apart"]
    small, large = (
        np.linalg.lstsq(np.column_stack([np.ones(6), *columns]), B.y)[1][0] for columns in ([B.x + B.w], [B.x, B.w])
    )
    assert test["f_test"]["statistic"] == approx((small - large) / (large / 3))
    assert not compared(B, one="y ~ log(x)", other="y ~ x + w")["tests"]["other"]["nested"]


def test_a_group_without_the_reference_level_is_disclosed_and_the_others_go_on():
    frame = pd.DataFrame({"g": ["full"] * 12 + ["lacking"] * 8 + ["tiny"], "a": list("pqr" * 4 + "qr" * 4 + "p")})
    frame["x"], frame["y"] = np.random.default_rng(1).normal(size=(2, 21))
    groups = stored("y ~ x + a", frame, by="g")["groups"]
    own = frame[frame.g == "lacking"]
    slope = np.linalg.lstsq(np.column_stack([own.x, own.a == "q", own.a == "r"]), own.y)[0][0]
    assert [one["estimate"] for one in groups["lacking"]["coefficients"].values()] == [None, approx(slope), None, None]
    assert "reference level" in groups["lacking"]["note"]
    assert "1 row" in groups["tiny"]["skipped"]
    assert all(one["p_value"] for one in groups["full"]["coefficients"].values())


def grouped_rows():
    frame = pd.DataFrame(np.random.default_rng(5).normal(size=(40, 2)), columns=["x", "y"])
    return frame.assign(
        g=np.arange(40) // 20, store=np.repeat(list("ABCD"), 10), rare=np.arange(40) % 7 * (np.arange(40) < 20)
    )


def test_a_column_of_zeros_within_a_group_or_a_fold_is_aliased():
    frame = grouped_rows()
    found = stored("y ~ x + rare", frame, by={"column": "g", "pages": 0})["groups"]["1"]["coefficients"]
    slope, intercept = np.polyfit(frame.x[20:], frame.y[20:], 1)
    assert {name: one["estimate"] for name, one in found.items() if one["estimate"]} == approx(
        {"(Intercept)": intercept, "x": slope}
    )
    assert stored("y ~ x + rare", frame, validate={"group": "g"})["validate"]["rmse"]["estimate"] < 2


def test_a_factor_nested_in_the_groups_is_not_measured_against_another_level():
    groups = stored("y ~ store", grouped_rows(), by={"column": "g", "pages": 0})["groups"]
    assert groups["0"]["coefficients"]["store[B]"]["estimate"] == approx(
        np.diff(grouped_rows().groupby("store").y.mean())[0]
    )
    assert {one["estimate"] for one in groups["1"]["coefficients"].values()} == {None}


def test_the_nested_test_of_an_intercept():
    through_zero = B.y @ B.y - (B.x @ B.y) ** 2 / (B.x @ B.x)
    assert compared(B, zero="y ~ 0 + x", free="y ~ x")["tests"]["free"]["f_test"]["statistic"] == approx(
        (through_zero - RSS) / (RSS / 4)
    )


def test_a_root_of_zero_has_no_likelihood_on_the_raw_scale():
    assert compared(B.assign(y=B.y - 2), raw="y ~ x", root="sqrt(y) ~ x")["verdict"]["basis"] == "not_ranked"


def test_a_text_outcome_with_three_values_is_told_how_to_become_an_event():
    frame = B.assign(kind=["yes", "no", "yes", "perhaps", "yes", "no"])
    with pytest.raises(mlrflow.ModelError, match=r'3 categories.*I\(kind == "yes"\)'):
        mlrflow.fit("kind ~ x", frame)
    assert stored('I(kind == "yes") ~ 1', frame)["coefficients"]["(Intercept)"]["estimate"] == approx(0.5)
