"""`report.min_cell`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import mlrflow

DRAW = np.random.default_rng(5)
STAFF = pd.DataFrame(
    {
        "pay": DRAW.normal(50, 8, 80),
        "tenure": DRAW.uniform(0, 30, 80),
        "team": ["east", "west"] * 40,
        "grade": ["junior"] * 40 + ["senior"] * 40,
    }
)


def run(models, rows, **report):
    return mlrflow.run({"models": models, "report": report or {"row_level": False}}, rows).results


def altered(rows, **columns):
    copy = STAFF.assign(**{name: STAFF.get(name, 0.0) for name in columns})
    for name, values in columns.items():
        copy.loc[rows, name] = values
    return copy


@pytest.mark.parametrize(
    ("models", "rows", "columns"),
    [
        ({"m": "pay ~ team + tenure"}, [7], {"team": "board"}),
        ({"m": "pay ~ team + chief"}, [7], {"chief": 1.0}),
        ({"m": "pay ~ team + shares"}, [7, 9, 11], {"shares": [3.0, 80.0, 12.0]}),
        ({"m": {"formula": "pay ~ tenure", "by": "team"}}, [1, 2, 3, 4], {"team": "board"}),
        ({"m": "pay ~ team + tenure", "n": "pay ~ team"}, [7], {"tenure": np.nan}),
        ({"m": "pay ~ team + tenure"}, [7], {"tenure": np.nan}),
    ],
)
def test_nothing_depends_on_the_outcome_of_a_small_group(models, rows, columns):
    frame = altered(rows, **columns)
    found = run(models, frame)
    frame.loc[rows, "pay"] = 77777.0
    assert run(models, frame) == found
    assert found["data"]["data"]["dropped"] == {"small groups": len(rows)}
    assert found["data"]["data"]["columns"]["pay"]["mean"] == approx(STAFF.pay.drop(rows).mean())


def test_a_small_cell_of_an_interaction_is_left_out_and_the_rest_is_fitted_as_usual():
    rows = STAFF.drop(STAFF.query("team == 'east' and grade == 'senior'").index[2:])
    assert run({"m": "pay ~ team + grade"}, rows)["models"]["m"]["n"] == 62
    found = run({"m": "pay ~ team * grade"}, rows)["models"]["m"]
    own = smf.ols("pay ~ grade + team", rows.query("team != 'east' or grade != 'senior'")).fit().params
    assert (found["n"], found["coefficients"]["team[west]"]["estimate"]) == (60, approx(own["team[T.west]"]))


def test_no_minimum_or_maximum_is_given_unless_the_limit_is_one():
    found = run({"m": "pay ~ tenure"}, STAFF)
    assert not {"min", "max"} & found["data"]["data"]["columns"]["pay"].keys()
    assert found["models"]["m"]["residuals"]["max"] is None
    open_handed = run({"m": "pay ~ tenure"}, STAFF, row_level=False, min_cell=1)
    assert open_handed["data"]["data"]["columns"]["pay"]["max"] == STAFF.pay.max()


def test_the_limit_can_be_raised_and_implies_that_rows_are_hidden():
    found = run({"m": "pay ~ team"}, altered(list(range(8)), team="board"), min_cell=10)["models"]["m"]
    assert (found["n"], found["diagnostics"]["influence"]["most_influential"]) == (72, [])
    with pytest.raises(mlrflow.ConfigError, match="row by row"):
        run({"m": "pay ~ team"}, STAFF, min_cell=10, row_level=True)


def test_groups_that_are_all_small_get_a_message():
    with pytest.raises(mlrflow.ModelError, match="80 rows lie in groups of fewer than 5"):
        run({"m": "pay ~ factor(pair)"}, STAFF.assign(pair=STAFF.index // 2))


@pytest.mark.parametrize(
    "term",
    [
        "cut(tenure, 3)",
        "cut(tenure, quantile(tenure, 0:2 / 2), include.lowest = TRUE)",
        "I(tenure - max(tenure))",
        "min(tenure, by = team)",
        "I(tenure / quantile(tenure, 1))",
    ],
)
def test_a_term_that_would_show_an_extreme_is_refused(term):
    derived = {"data": {"data": {"derive": {"x": term}}}, "models": {"m": "pay ~ x"}}
    for config in ({"models": {"m": f"pay ~ {term}"}}, derived):
        with pytest.raises(mlrflow.ConfigError, match="least or greatest value"):
            mlrflow.run(config | {"report": {"row_level": False}}, STAFF)
    assert run({"m": f"pay ~ {term}"}, STAFF, row_level=False, min_cell=1)["models"]["m"]["n"] == 80


def test_bands_with_labels_or_inner_breaks_show_no_extreme():
    models = {
        "named": 'pay ~ cut(tenure, 2, labels = c("new", "old"))',
        "inner": "pay ~ cut(tenure, c(-Inf, quantile(tenure, c(0.25, 0.75)), Inf))",
    }
    assert [one["n"] for one in run(models, STAFF)["models"].values()] == [80, 80]
