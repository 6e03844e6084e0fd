"""Survey designs. Every expected number is from R's survey package; tests/reference has the coefficients."""

import subprocess

import pandas as pd
import pytest
from support import ROOT, require_r

ROWS = pd.read_csv(ROOT / "tests" / "reference" / "clinics.csv")
DESIGN = "{weights: weight, strata: district, cluster: clinic}"


def run(cli, models, rows=ROWS, more=""):
    config = f"data: {{d: {{path: rows.csv, filter: age >= 45}}}}\nmodels: {models}\n{more}"
    return cli.run(config, {"rows.csv": rows.to_csv(index=False)})


def test_descriptives_effects_and_tests_are_weighted(cli):
    results = run(cli, f"{{m: {{formula: score ~ dose + arm, survey: {DESIGN}}}}}", more="describe: true").results
    data, model = results["data"]["d"], results["models"]["m"]
    score = data["columns"]["score"]
    assert (score["mean"], score["sd"], score["median"]) == pytest.approx((54.5219209, 8.6707416812, 54.3))
    shares = {"control": 0.31110758791, "high": 0.33933474966, "low": 0.34955766243}
    assert data["columns"]["arm"]["shares"] == pytest.approx(shares)
    assert data["correlations"]["score"]["dose"] == pytest.approx(0.19421107043)
    analysed = results["table1"]["columns"]
    assert analysed["score"]["overall"]["mean"] == pytest.approx(54.4555737921)
    assert analysed["arm"]["overall"]["shares"]["high"] == pytest.approx(0.34225166436)
    means = {level: one["estimate"] for level, one in model["effects"]["arm"]["means"].items()}
    assert means == pytest.approx({"high": 56.6691701, "low": 54.1452676, "control": 52.3803458})
    test = model["anova"]["type2"]["arm"]
    assert (test["statistic"], test["p_value"]) == pytest.approx((7.4624802291, 0.00199816114))
    effects = list(model["survey"]["design_effects"].values())
    assert effects == pytest.approx([1.9836624318, 1.2140541218, 1.5226029091, 1.3075120836])
    assert model["performance"]["aic"] is None


def test_each_group_is_a_domain_and_clusters_are_numbered_within_strata(cli):
    rows = ROWS.assign(clinic=ROWS.groupby("district").clinic.rank(method="dense")).sample(frac=1, random_state=0)
    models = f"""
        scores: {{formula: score ~ dose, by: setting, survey: {DESIGN}}}
        events: {{formula: relapse ~ dose, by: setting, survey: {{weights: weight, strata: district}}}}
    """
    found = run(cli, models, rows).results["models"]
    assert found["scores"]["groups"]["rural"]["performance"]["sigma"] == pytest.approx(7.1364131187)
    expected = {"scores": (0.38891933242, 9.5169555534e-03), "events": (0.11055336346, 0.0060983726935)}
    for name, model in found.items():
        for group in (model["groups"]["rural"], model["group_details"]["rural"]):
            slope = group["coefficients"]["dose"]
            assert (slope["std_error"], slope["p_value"]) == pytest.approx(expected[name])


def test_the_size_of_the_weights_changes_nothing_but_the_population(cli):
    models = f"{{m: {{formula: score ~ dose + arm, survey: {DESIGN}, validate: true, predict: {{at: {{dose: 2}}}}}}}}"
    one, other = (run(cli, models, ROWS.assign(weight=ROWS.weight * k)).results["models"]["m"] for k in (1, 1000))
    assert other["survey"]["population"] == pytest.approx(1000 * one["survey"]["population"])
    assert other["performance"]["sigma"] == pytest.approx(one["performance"]["sigma"])
    assert other["predictions"][0]["pred_high"] == pytest.approx(one["predictions"][0]["pred_high"])
    assert other["validate"]["coverage"] == one["validate"]["coverage"] > 0.9
    assert one["diagnostics"]["verdicts"]["normality"] != "caution"


LONE = ROWS[(ROWS.district != "d08") | (ROWS.clinic == "c27")]


def test_a_cluster_that_was_certain_adds_no_variance(cli):
    rows = LONE.assign(size=LONE.clinics_in_district.where(LONE.district != "d08", 1))
    done = run(cli, f"{{m: {{formula: score ~ dose, survey: {DESIGN[:-1]}, fpc: size}}}}}}", rows)
    assert done.results["models"]["m"]["coefficients"]["dose"]["std_error"] > 0


@pytest.mark.parametrize(
    ("keys", "rows", "message"),
    [
        (f"survey: {DESIGN}", LONE, "only one cluster in stratum d08 of district"),
        (f"survey: {DESIGN}", ROWS.assign(weight=ROWS.weight - 30), "weights cannot be negative"),
        ("survey: {weights: weight, fpc: age}", ROWS, "age varies within the sample"),
        ("survey: {weights: weight, cluster: clinic, fpc: size}", ROWS.assign(size=3), "fewer clusters than were"),
        ("survey: {strata: district, fpc: clinics_in_district}", ROWS, "need 'weights'"),
        ("survey: {weights: wieght}", ROWS, "'weight'"),
        ("survey: {}", ROWS, "give the columns of the design"),
        (f"survey: {DESIGN}, se: hc3", ROWS, "'survey' sets the weights and the errors"),
        (f"survey: {DESIGN}, method: lasso", ROWS, "not built for method: lasso"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(cli, keys, rows, message):
    done = run(cli, f"{{m: {{formula: score ~ dose + age, {keys}}}}}", rows)
    assert done.code in (1, 2) and message in done.stderr, done.stderr


def test_r_refits_a_domain(cli):
    require_r("survey")
    models = f"""
        finite: {{formula: score ~ dose + arm, survey: {DESIGN[:-1]}, fpc: clinics_in_district}}}}
        events: {{formula: relapse ~ dose, survey: {{weights: weight}}}}
        shares: {{formula: "cbind(taken, prescribed - taken) ~ dose", survey: {DESIGN}}}
        counts: {{formula: visits ~ dose + offset(log(years)), family: negative_binomial, survey: {DESIGN}}}
    """
    rows = ROWS.assign(age=ROWS.age.where(~ROWS.clinic.isin(["c03", "c20", "c21"]), 30))
    done = run(cli, models, rows, "report: {formats: [r]}")
    in_r = subprocess.run(["Rscript", "refit.R"], cwd=done.folder / "r", capture_output=True, text=True)
    assert "agree on 4 models" in in_r.stdout, in_r.stdout + in_r.stderr
