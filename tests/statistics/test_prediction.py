"""Validation, tuning and selection."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from support import ROOT

import mlrflow

FAT = pd.read_csv(ROOT / "configs" / "data" / "collinear.csv").assign(fold=lambda rows: np.arange(90) % 10)
ALL = "fat ~ " + " + ".join(f"m{k}" for k in range(1, 10))
QUIET = dict.fromkeys(["diagnostics", "anova", "effects", "importance", "sensitivity"], False)


def stored(formula, frame=FAT, **options):
    return mlrflow.fit(formula, frame, **QUIET | options).results


def noise(seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 51))).add_prefix("x").rename(columns={"x0": "y"})


def ridge(train, penalty):
    x, y = train.filter(like="m"), train.fat
    z = (x - x.mean()) / x.std(ddof=0)
    slopes = np.linalg.solve(z.T @ z / len(z) + penalty / y.std(ddof=0) * np.eye(9), z.T @ (y - y.mean()) / len(z))
    return lambda rows: y.mean() + (rows.filter(like="m") - x.mean()) / x.std(ddof=0) @ slopes


def test_grouped_folds_equal_refitting_by_hand():
    found = stored(ALL, validate={"group": "fold"})["validate"]
    errors, baseline, covered = [], [], []
    for _, test in FAT.groupby("fold"):
        train = FAT.drop(test.index)
        frame = smf.ols(ALL, train).fit().get_prediction(test).summary_frame().set_index(test.index)
        errors.append(test.fat - frame["mean"])
        baseline += list(test.fat - train.fat.mean())
        covered += list(test.fat.between(frame.obs_ci_lower, frame.obs_ci_upper))
    errors = np.array(errors)
    assert [found[key]["estimate"] for key in ("rmse", "mae", "r2")] == approx(
        [np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), 1 - (errors**2).sum() / np.square(baseline).sum()]
    )
    assert found["mae"]["std_error"] == approx(np.abs(errors).mean(axis=1).std(ddof=1) / 10**0.5)
    assert found["coverage"] == approx(np.mean(covered))


def test_scaling_happens_inside_each_fold():
    errors = pd.concat(test.fat - ridge(FAT.drop(test.index), 3)(test) for _, test in FAT.groupby("fold"))
    assert stored(ALL, method="ridge", penalty=3, validate={"group": "fold"})["validate"]["rmse"]["estimate"] == approx(
        np.sqrt(np.mean(errors**2))
    )


def test_one_fold_for_each_row_is_leave_one_out():
    results = stored(ALL, validate={"folds": 90})
    assert results["validate"]["rmse"]["estimate"] == approx(
        np.sqrt(np.mean(smf.ols(ALL, FAT).fit().get_influence().resid_press ** 2))
    )


@pytest.mark.parametrize(("options", "cuts"), [({"folds": 2}, [30, 60, 90]), ({"holdout": 0.2}, [72, 90])])
def test_time_order_predicts_only_from_earlier_rows(options, cuts):
    frame = FAT.assign(t=np.arange(90))
    found = stored(ALL, frame.sample(frac=1, random_state=2), validate={"order": "t", **options})["validate"]
    errors = pd.concat(frame.fat[a:b] - smf.ols(ALL, frame[:a]).fit().predict(frame[a:b]) for a, b in pairwise(cuts))
    assert (found["rows"], found["rmse"]["estimate"]) == (len(errors), approx(np.sqrt(np.mean(errors**2))))


def test_repeats_and_seeds_draw_new_folds():
    once, repeated = (stored(ALL, validate={"repeats": repeats})["validate"]["rmse"]["estimate"] for repeats in (1, 5))
    assert once != repeated == approx(once, rel=0.1)


@pytest.mark.parametrize(
    "options", [{"method": "lasso"}, {"select": {"search": "forward", "resamples": 0}}, {"method": "pls"}]
)
def test_pure_noise_shows_no_held_out_skill(options):
    skill = [stored("y ~ .", noise(seed), validate=True, **options)["validate"]["r2"]["estimate"] for seed in range(4)]
    assert np.mean(skill) < 0.02


def test_cross_validation_takes_the_least_error_or_a_simpler_model():
    def error(penalty):
        return sum(
            ((test.fat - ridge(FAT.drop(test.index), penalty)(test)) ** 2).sum() for _, test in FAT.groupby("fold")
        )

    least, simpler = (
        stored(ALL, method="ridge", rule=rule, validate={"group": "fold"})["tuning"]["value"]
        for rule in ("min", "one_se")
    )
    assert error(least) < min(error(least * 1.5), error(least / 1.5))
    assert simpler > 2 * least


@pytest.mark.parametrize("rows", [30, 100])
def test_the_elastic_net_meets_its_optimality_conditions_with_weights(rows):
    frame = noise(1)[:rows].assign(y=lambda rows: rows.y + rows.x1, w=1 + np.arange(rows) % 3)
    results = stored("y ~ . - w", frame, method="elastic_net", penalty=0.05, mixture=0.6, weights="w")
    intercept, *slopes = (one["estimate"] for one in results["coefficients"].values())
    values, shares = frame.drop(columns="w").to_numpy(), (frame.w / frame.w.sum()).to_numpy()
    centred = values - shares @ values
    sd = np.sqrt(shares @ centred**2)
    scaled = slopes * sd[1:]
    pull = (shares * (values[:, 0] - intercept - values[:, 1:] @ slopes)) @ centred[:, 1:] / sd[
        1:
    ] - 0.05 * 0.4 * scaled / sd[0]
    assert pull[scaled != 0] == approx(0.03 * np.sign(scaled[scaled != 0]), abs=1e-9)
    assert 0 < np.abs(pull[scaled == 0]).max() <= 0.03
    assert all(one["p_value"] is None for one in results["coefficients"].values())


def test_exhaustive_search_keeps_factors_whole_parents_in_and_protected_terms():
    frame = pd.read_csv(ROOT / "tests" / "reference" / "mixed.csv")
    terms = ["x", "z", "w", "a", "b", "x:b", "z:a"]
    allowed = [
        subset
        for size in range(1, 8)
        for subset in combinations(terms, size)
        if "w" in subset and all(part in subset for term in subset for part in term.split(":"))
    ]
    scores = {subset: smf.ols("y ~ " + "+".join(subset), frame).fit().aic + 2 for subset in allowed}
    selection = stored("y ~ " + "+".join(terms), frame, select={"search": "exhaustive", "keep": "w"})["selection"]
    assert tuple(selection["terms"]) == min(scores, key=scores.get)
    assert [step["score"] for step in selection["path"]] == approx(
        [scores[tuple(step["terms"])] for step in selection["path"]]
    )
    assert selection["frequency"]["w"] == 1


def stepped(outcome, terms, frame, search):
    """One move at a time to the least AIC, by refitting each candidate."""

    def aic(subset):
        return smf.ols(f"{outcome} ~ {' + '.join(['1', *subset])}", frame).fit().aic

    chosen = set() if search == "forward" else set(terms)
    while True:
        moves = [term for term in terms if search == "both" or (term in chosen) == (search == "backward")]
        best = min([chosen, *(chosen ^ {term} for term in moves)], key=lambda subset: round(aic(subset), 7))
        if best == chosen:
            return [term for term in terms if term in chosen]
        chosen = best


@pytest.mark.parametrize("search", ["forward", "backward", "both"])
def test_stepwise_searches_end_where_refitting_each_move_does(search):
    terms = [term.strip() for term in ALL.split("~")[1].split("+")]
    assert stored(ALL, select={"search": search})["selection"]["terms"] == stepped("fat", terms, FAT, search)


def test_a_search_ends_when_one_factor_determines_another():
    draw = np.random.default_rng(2)
    model = draw.integers(0, 12, 200)
    frame = pd.DataFrame({"model": [f"m{at}" for at in model], "maker": [f"k{at // 3}" for at in model]})
    frame = frame.assign(x=draw.normal(size=200), y=model % 3 + draw.normal(size=200))
    terms = stored("y ~ maker + model + x", frame, select=True)["selection"]["terms"]
    assert "model" in terms


def test_a_search_ends_with_hardly_more_rows_than_levels():
    frame = pd.DataFrame({"y": [17, 11, 11, 14, 11, 9, 8, 7, 12, 13, 19, 28], "g": list("abcdabcdabcd")})
    assert stored("y ~ g", frame, select=True)["selection"]["terms"] == stepped("y", ["g"], frame, "both")


def test_selection_by_cross_validation_finds_the_real_terms_and_warns():
    frame = noise(2).assign(y=lambda rows: rows.y + 2 * rows.x1 - 2 * rows.x2)
    fitted = mlrflow.fit("y ~ .", frame, select={"search": "forward", "criterion": "cv", "resamples": 0}, rule="one_se")
    assert fitted.results["selection"]["terms"] == ["x1", "x2"]
    assert any("optimistic" in line for line in fitted.analysis.cautions)


@pytest.mark.parametrize(("goal", "basis"), [("predict", "held_out_close"), ("explain", "stable")])
def test_the_goal_decides_what_a_comparison_rests_on(goal, basis):
    models = {"ols": {}, "ridge": {"method": "ridge", "penalty": 0.5}, "poor": {"formula": "fat ~ m4"}}
    config = {
        "goal": goal,
        "defaults": {"formula": ALL, "validate": {"group": "fold"}},
        "models": models,
        "comparisons": {"c": list(models)},
    }
    comparison = mlrflow.run(config, FAT).results["comparisons"]["c"]
    assert (comparison["verdict"]["basis"], set(comparison["verdict"]["contenders"])) == (basis, {"ols", "ridge"})
    assert comparison["verdict"].get("winner") == (None if goal == "predict" else "ridge")
    assert (
        comparison["models"]["poor"]["behind_best"]["estimate"]
        > 2 * comparison["models"]["poor"]["behind_best"]["std_error"]
    )


@pytest.mark.parametrize("search", ["backward", "both", "forward", "exhaustive"])
def test_selection_with_aliased_columns_and_weights_scores_what_it_fits(search):
    frame = pd.read_csv(ROOT / "tests" / "reference" / "mixed.csv").query("wt > 0 and not (a == 'apple' and b == 'q')")
    frame = frame.assign(total=frame.x + frame.z, y=frame.y + 9 * (frame.a == "cherry") * (frame.b == "q"))
    results = stored("y ~ x + z + total + w + a * b", frame, weights="wt", select={"search": search, "resamples": 0})
    terms = results["selection"]["terms"]
    assert "a:b" in terms
    assert not {"x", "z", "total"} <= set(terms)
    assert min(step["score"] for step in results["selection"]["path"]) == approx(results["performance"]["aic"])


def test_an_unpenalized_lasso_is_standardized_as_least_squares_is():
    frame = pd.read_csv(ROOT / "tests" / "reference" / "mixed.csv")
    theirs = smf.ols("y ~ x + b", frame.assign(y=frame.y / frame.y.std(), x=frame.x / frame.x.std())).fit().params
    found = stored("y ~ x + b", frame, method="lasso", penalty=0)["tuning"]["standardized"]
    assert found == approx({"x": theirs["x"], "b[q]": theirs["b[T.q]"]})
