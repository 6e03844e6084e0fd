"""What the reports say."""

import math
import re
from html import unescape

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from awkward_text import HOSTILE, hostile_files
from markdown_it import MarkdownIt
from pytest import approx
from support import PENGUINS, contents

from mlrflow.report.words import numbers

NUMBER = r"([−+]?[\d,]*\.?\d+)"
LABELLED = """
    data: penguins.csv
    variables:
      body_mass: {label: body mass, unit: g}
      flipper_len: {label: flipper length, unit: mm, per: 10}
    models:
      m: %s
"""


def text_of(done, name="report.md"):
    """As a reader sees it."""
    html = MarkdownIt().enable("table").render((done.folder / name).read_text(encoding="utf-8"))
    return unescape(re.sub(r"<[^>]*>", " ", html))


def quoted(done, pattern):
    """The numbers in a sentence, each standing for whatever would round to it."""
    found = re.search(pattern.replace("#", NUMBER), text_of(done))
    assert found, text_of(done)
    return [
        approx(float(one.replace("−", "-").replace(",", "")), abs=0.5001 * 10 ** -len(one.partition(".")[2]))
        for one in found.groups()
    ]


def three(estimate, change=lambda value: value):
    return [change(estimate[key]) for key in ("estimate", "conf_low", "conf_high")]


def test_sentences_quote_the_stored_numbers(cli):
    done = cli.run(LABELLED % "{formula: body_mass ~ flipper_len + sex, se: hc3, level: 0.9, sensitivity: false}")
    model = done.results["models"]["m"]
    slope, male = model["coefficients"]["flipper_len"], model["coefficients"]["sex[male]"]
    assert three(slope, lambda value: 10 * value) == quoted(
        done, r"# g higher for each increase of 10 mm in flipper length \(90% CI of the difference # to #"
    )
    assert three(male) == quoted(
        done, r"Body mass is # g higher for males than for females \(90% CI of the difference # to #"
    )
    fit = [100 * model["performance"]["r2"], model["performance"]["r2_adjusted"], model["f_test"]["statistic"]]
    assert fit == quoted(
        done, r"accounts for #% of the variance in body mass \(R² = \S+, adjusted R² = #, F\(2, 330\) = #"
    )
    assert [one["estimate"] for one in model["coefficients"].values()] == quoted(
        done, r"predicted body_mass = # \+ # × flipper_len \+ # × sex"
    )
    assert "Zero lies outside the data for flipper length" in text_of(done)
    assert "Standard errors are robust (HC3), and 90% confidence intervals" in text_of(done)


def test_logs_are_spoken_of_in_percent(cli):
    done = cli.run(LABELLED % "{formula: log(body_mass) ~ log(flipper_len), sensitivity: false}")
    slope = done.results["models"]["m"]["coefficients"]["log(flipper_len)"]
    sentence = r"is #% higher for each increase of 10% in flipper length \(95% CI of the difference #% to #%"
    assert three(slope, lambda value: 100 * (1.1**value - 1)) == quoted(done, sentence)
    assert [slope["estimate"]] == quoted(done, "an elasticity of #")


def test_a_slope_inside_an_interaction_or_a_curve_is_not_narrated_alone(cli):
    formula, rows = "body_mass ~ flipper_len * species + I(flipper_len^2)", pd.read_csv(PENGUINS)
    done = cli.run(LABELLED % f"{{formula: {formula}, sensitivity: false}}")
    theirs = smf.ols(formula.replace("^", "**"), rows).fit()
    at = [theirs.predict(rows.dropna(subset="body_mass").assign(flipper_len=value)).mean() for value in (190, 197)]
    assert [at[1] - at[0]] == quoted(done, r"# g higher where flipper length is 197 mm rather than 190 mm, on average")
    assert "for each increase of" not in text_of(done)
    tests = theirs.wald_test_terms(scalar=True).table.pvalue
    for term, verbs in {
        "flipper_len:species": "depends|does not clearly depend",
        "I(flipper_len ** 2)": "bends|does not clearly bend",
    }.items():
        said = [f"association with flipper length {verb}" in text_of(done) for verb in verbs.split("|")]
        assert said == [tests[term] < 0.05, tests[term] >= 0.05]


def test_only_focal_predictors_are_narrated(cli):
    done = cli.run(LABELLED % "{formula: body_mass ~ flipper_len + sex, focal: sex}")
    male = done.results["models"]["m"]["coefficients"]["sex[male]"]
    assert [male["estimate"]] == quoted(done, r"Body mass is # g higher for males than for females\.")
    assert "for each increase of" not in text_of(done)


def test_the_gapminder_line_at_3000_kcal(cli, shared):
    cli("run", shared / "reference" / "cases" / "gapminder.yaml", "--output", cli.path)
    assert "LifeExpectancyYrs = 59.04 + 0.1567 × FemaleLiteracyRate" in (
        cli.path / "gapminder" / "report.md"
    ).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (numbers.number(-0.004, 2), "−0.004"),
        (numbers.number(1.37e-15, 2), "0"),
        (numbers.number(7.71e-16), "7.71 × 10⁻¹⁶"),
        (numbers.number(math.nan), "–"),
        (numbers.number(-0.0), "0"),
        (numbers.span(1234.5, 1290.1), "1,234 to 1,290"),
        (numbers.p_is(1e-300), "p < .001"),
        (numbers.percent(0.99999), "> 99.9%"),
    ],
)
def test_numbers(text, expected):
    assert text == expected


def test_users_text_stays_text(cli):
    config = """
        title: <b>x</b> {{ 1 + 1 }}
        description: "**bold** <script>alert(2)</script> ![](http://127.0.0.1/x.png)"
        data: d.csv
        variables: {flipper_len: {label: "</script><i>$a_1$"}}
        models:
          ../x: body_mass ~ flipper_len + g
          each: {formula: body_mass ~ flipper_len, by: g, diagnostics: false, effects: false}
    """
    done = cli.run(config, hostile_files())
    files = contents(done.folder)
    html = files["report.html"].decode()
    assert {path.name for path in done.folder.parent.iterdir()} == {"mlrflow"}
    assert "<strong>bold</strong>" in html
    for name, content in files.items():
        if name.endswith((".html", ".md", ".svg")):
            assert not re.search(r"<script>alert|<b>x|<i>|src=.http", content.decode()), name
    for level in HOSTILE:
        assert f"g: {level}" in unescape(html)
        assert f"g: {level}" in text_of(done)
    assert "$a_1$" in files["figures/model-x-standardized-coefficients.svg"].decode()
    assert "'=SUM(A1)" in set(pd.read_csv(done.folder / "tables" / "groups.csv").group)


def test_each_group_has_a_page_with_its_own_figures(cli):
    done = cli.run(LABELLED % "{formula: body_mass ~ flipper_len, by: species}")
    files = contents(done.folder)
    plots = {
        files[f"groups/m-{name}/figures/model-m-residuals-against-fitted.svg"]
        for name in ("adelie", "chinstrap", "gentoo")
    }
    assert len(plots) == 3
    assert "123 of 124" in text_of(done, "groups/m-gentoo/report.md")
    assert b'href="groups/m-gentoo/report.html"' in files["report.html"]


def test_row_level_false_leaves_no_row_in_any_output(cli):
    frame = pd.read_csv(PENGUINS).assign(tag=lambda rows: [f"bird{row}x" for row in rows.index])
    frame.loc[5, "body_mass"] = 20_000
    config = """
        data: {old: {path: d.csv, id: tag}, new: {path: d.csv, id: tag}}
        models:
          m: {formula: body_mass ~ flipper_len + bill_len, validate: true, predict: {data: new}}
        report: {row_level: %s, formats: [html, markdown, latex]}
    """
    shown, hidden = (
        contents(cli.run(config % flag, {"d.csv": frame.to_csv(index=False)}).folder) for flag in ("true", "false")
    )
    for sign in (rb"bird\d+x", rb"stroke-linecap: round"):  # an id, and a scatter's points
        assert any(re.search(sign, content) for content in shown.values())
        assert not any(re.search(sign, content) for content in hidden.values())
    assert b"<use" not in hidden["figures/model-m-regression-surface.svg"]
    assert "tables/scores-m.csv" in shown.keys() - hidden.keys()


def test_many_rows_and_models_stay_under_3_mb(cli):
    frame = pd.concat([pd.read_csv(PENGUINS)] * 30)
    models = "".join(
        f"  m{k}: body_mass ~ flipper_len + bill_len + bill_dep + species + island + sex\n" for k in range(100)
    )
    done = cli.run(f"data: d.csv\nmodels:\n{models}", {"d.csv": frame.to_csv(index=False)})
    assert (done.folder / "report.html").stat().st_size < 3e6


def test_sections_and_notes(cli):
    done = cli.run(
        LABELLED % "body_mass ~ sex" + "    report: {sections: [summary, anova], notes: {anova: Our *own* words.}}"
    )
    markdown = (done.folder / "report.md").read_text(encoding="utf-8")
    assert re.findall(r"^#+ (.*)", markdown, re.MULTILINE)[1:] == ["Summary", "Model: m", "Analysis of variance"]
    assert "Our *own* words." in markdown


def test_a_template_may_override_one_block(cli):
    footer = (
        '{% extends "mlrflow/report.html.j2" %}{% block footer %}n = {{ results.models.m.n }} {{ "<b>" }}{% endblock %}'
    )
    done = cli.run(
        LABELLED % "body_mass ~ sex" + "    report: {templates: own}",
        {"own/report.html.j2": footer, "own/report.md.j2": "# {{ page.title }}"},
    )
    assert "<footer>n = 333 &lt;b&gt;</footer>" in (done.folder / "report.html").read_text(encoding="utf-8")
    assert (done.folder / "report.md").read_text() == "# Regression of body mass"


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{{ page.titel }}", "titel"),
        ("{% if %}", "TemplateSyntaxError"),
        ("{{ page.__class__.__mro__ }}", "unsafe"),
        ("{{ results.clear() }}", "unsafe"),
    ],
)
def test_a_templates_mistake_names_its_line_and_keeps_the_last_outputs(cli, template, problem):
    config = LABELLED % "body_mass ~ sex" + "    report: {templates: own, formats: markdown}"
    before = contents(cli.run(config, {"own/report.md.j2": "fine"}).folder)
    done = cli.run(config, {"own/report.md.j2": f"first\n{template}"})
    assert (done.code, "report.md.j2:2" in done.stderr, problem in done.stderr) == (2, True, True), done.stderr
    assert contents(done.folder) == before
