"""Sentences of the first screen that must be true, and English, in less common cases."""

import numpy as np
import pandas as pd
import pytest
from test_first_screen import first_screen


def screen(cli, model, **columns):
    rows = pd.DataFrame(columns).to_csv(index=False)
    return first_screen(cli.run(f"data: d.csv\nmodels:\n  m: {model}\nreport: {{formats: markdown}}", {"d.csv": rows}))


def normal(count, rows=300):
    return np.random.default_rng(4).normal(size=(count, rows))


ARM = np.tile(["drug", "placebo"], 150)


def test_a_multiple_is_as_high_as(cli):
    x, noise = normal(2)
    y = np.exp(np.log(3) * (ARM == "placebo") + 0.02 * noise)
    text = screen(cli, "{formula: log(y) ~ arm + x, focal: arm}", arm=ARM, x=x, y=y)
    assert text.count("3.0 times as high for placebo as for drug") == 2


def test_an_adjusted_difference_that_is_no_finding_is_not_stated_flatly(cli):
    """The small group varies little, so its robust interval is far narrower than the classical one."""
    x, noise = normal(2)
    is_few = np.arange(300) % 10 == 0
    noise = np.where(is_few, 0.1, 1) * (noise - np.where(is_few, noise[is_few].mean(), noise[~is_few].mean()))
    sex = np.where(is_few, "female", "male")
    text = screen(cli, "{formula: y ~ sex + x, focal: sex}", sex=sex, x=x, y=x + noise - 0.25 * is_few)
    assert "Depends on the analysis" in text
    assert "higher, which by some analyses could be chance." in text


def test_a_line_through_a_curve_rises_only_on_average(cli):
    a, b, c, age, noise = normal(5)
    y = 3 * (a + b) + c + age + 0.2 * age**2 + 0.3 * noise
    text = screen(cli, "y ~ a + b + c + age", a=a, b=b, c=c, age=age, y=y)
    assert "on average rises with age" in text and "on average rises with c" not in text


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_outcome_that_init_writes_for_yes_and_no_reads_as_words(cli, family):
    x, noise = normal(2)
    model = f"""{{formula: 'I(work == "yes") ~ x', family: {family}}}"""
    text = screen(cli, model, x=x, work=np.where(x + noise > 0, "yes", "no"))
    assert "The probability of work is" in text
    assert "==" not in text and "typical error" not in text


@pytest.mark.parametrize(
    ("errors", "is_given"), [("hc3", True), ("{cluster: site}", False), ("{newey_west: 3}", False)]
)
def test_no_error_for_an_unseen_row_rests_on_rows_declared_to_be_alike(cli, errors, is_given):
    x, noise = normal(2)
    text = screen(cli, f"{{formula: y ~ x, se: {errors}}}", x=x, y=x + noise, site=np.arange(300) // 6)
    assert ("typical error" in text) == is_given


def test_an_interaction_is_told_of_the_focal_predictor(cli):
    x, noise = normal(2)
    text = screen(cli, "{formula: y ~ arm * age, focal: arm}", arm=ARM, age=x, y=2 * x * (ARM == "drug") + noise)
    assert "The association with arm reverses with age" in text


def test_a_trial_is_not_told_to_adjust_for_a_second_outcome(cli):
    (noise,) = normal(1)
    y = (ARM == "placebo") + noise
    other = np.where(y + np.random.default_rng(5).normal(0, 0.3, 300) > 0.5, "sore", "well")
    text = screen(cli, "y ~ arm", arm=ARM, y=y, throat=other)
    assert "throat is not in the model" in text and "another measure of the outcome, leave it out" in text


def test_a_small_ratio_has_two_digits(cli):
    y = 1 * (np.arange(300) // 2 < np.where(ARM == "drug", 135, 45))
    text = screen(cli, "{formula: y ~ arm, family: binomial}", arm=ARM, y=y)
    assert "| 0.048 (0.025 to 0.090) |" in text  # (45 / 105) / (135 / 15), with Woolf's interval
