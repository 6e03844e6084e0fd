"""The HTML reports in Chromium."""

import json
import math
import shutil

import pytest
from awkward_text import hostile_files
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pytest import approx
from support import ROOT, Workdir, require

PAGES = [
    "penguins/report.html",
    "collinearity/report.html",
    "sales/index.html",
    "sales/2025-12/report.html",
    "mlrflow/report.html",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(path, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def outputs(browser, tmp_path_factory):
    cli = Workdir(tmp_path_factory.mktemp("pages"))
    cli.run(f"data: d.csv\nmodels:\n  {'long_name' * 9}: body_mass ~ flipper_len * g", hostile_files())
    for name, *options in (["penguins"], ["collinearity"], ["sales", "--period", "2025-11..2025-12"]):
        assert cli("run", ROOT / "configs" / f"{name}.yaml", "--output", "outputs", *options).code == 0
    return cli.path / "outputs"


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize(("width", "scheme"), [(1400, "light"), (360, "dark")])
def test_a_page_is_quiet_self_contained_narrow_enough_and_accessible(browser, outputs, name, width, scheme):
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda one: trouble.append(str(one)))
    page.on(
        "request",
        lambda request: (
            request.url.startswith("data:") or request.is_navigation_request() or trouble.append(request.url)
        ),
    )
    page.goto((outputs / name).as_uri())
    assert trouble == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    violations = Axe().run(page).response["violations"]
    assert [
        (one["id"], one["nodes"][0]["html"][:200]) for one in violations if one["impact"] in ("serious", "critical")
    ] == []
    page.close()


def test_without_javascript_and_in_print_the_panel_is_simply_absent(browser, outputs):
    for options, media in (({"java_script_enabled": False}, "screen"), ({}, "print")):
        page = browser.new_page(**options)
        page.emulate_media(media=media)
        page.goto((outputs / PAGES[0]).as_uri())
        assert page.get_by_text("Holds up?").first.is_visible()
        assert not page.locator(".what-if").first.is_visible()
        page.close()


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "body_mass ~ flipper_len + bill_len + species"},
        {"formula": "log(body_mass) ~ poly(flipper_len, 2) * species + log(bill_len)", "se": "hc3"},
        {"formula": "body_mass ~ 0 + species + I(flipper_len / bill_len) + offset(bill_len)", "weights": "bill_dep"},
    ],
)
def test_the_what_if_panel_agrees_with_predict(browser, cli, model):
    at = {"flipper_len": 221, "bill_len": 47.5, "species": "Gentoo"}
    done = cli.run(json.dumps({"data": "penguins.csv", "models": {"m": model | {"predict": {"at": [at]}}}}))
    expected = done.results["models"]["m"]["predictions"][0]
    page = browser.new_page()
    page.goto((done.folder / "report.html").as_uri())
    controls = {
        one["name"]: one["values"] for one in json.loads(page.locator(".what-if script").text_content())["controls"]
    }
    page.select_option("select[name=species]", label="Gentoo")
    for name in ("flipper_len", "bill_len"):
        page.fill(f"input[name={name}]", str(controls[name].index(at[name])))
    output = page.locator(".what-if output")
    assert json.loads(output.get_attribute("data-values")) == approx(
        [expected[key] for key in ("estimate", "conf_low", "conf_high", "pred_low", "pred_high")], rel=1e-9
    )
    shown = float(output.locator("b").text_content().split(":")[1].replace(",", ""))
    assert shown == approx(
        math.exp(expected["estimate"]) if "log(body" in model["formula"] else expected["estimate"], abs=0.51
    )
    page.close()
