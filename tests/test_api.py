import json

import pandas as pd
import pytest
from support import PENGUINS

import mlrflow

CONFIG = """
    params: {least: 0}
    data: {birds: {path: penguins.csv, filter: "year >= ${least}"}}
    models: {m: body_mass ~ flipper_len + sex}
"""


def test_the_api_and_the_command_give_the_same_results(cli):
    stored = cli.run(CONFIG).results
    analysis = mlrflow.run(cli.path / "mlrflow.yaml")
    assert {"format": 1, **analysis.results} == stored == json.loads((analysis.folder / "results.json").read_bytes())
    fitted = mlrflow.fit("body_mass ~ flipper_len + sex", pd.read_csv(PENGUINS))
    assert fitted.coefficients.to_dict("index") == stored["models"]["m"]["coefficients"]
    pd.testing.assert_frame_equal(analysis.tables["anova"], pd.read_csv(analysis.folder / "tables" / "anova.csv"))
    assert list(fitted.tables["importance"].columns) == ["metric", "term", "r2", "share"]


def test_a_frame_replaces_a_source_and_keeps_its_filter(cli):
    cli.write({"a.yaml": CONFIG})
    frame = pd.read_csv(PENGUINS)
    for data in (frame, {"birds": frame}):
        analysis = mlrflow.run(cli.path / "a.yaml", data, params={"least": 2009}, write=False)
        assert analysis.models["m"].n == len(frame.dropna().query("year == 2009"))
    assert not (cli.path / "outputs").exists()
    with pytest.raises(mlrflow.ConfigError, match="no source named soil"):
        mlrflow.run(cli.path / "a.yaml", {"soil": frame})


def test_steps_run_on_demand_see_the_frame_as_it_was():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 4, 5, 4, 5, 7]})
    fitted = mlrflow.fit("y ~ x", frame)
    frame.loc[0, "y"] = 100
    assert fitted.results["coefficients"]["x"]["estimate"] == pytest.approx(27 / 35)


def test_a_notebook_shows_the_report():
    fitted = mlrflow.fit("body_mass ~ sex", pd.read_csv(PENGUINS))
    assert fitted._repr_html_().startswith("<iframe")
    assert "Holds up?" in fitted._repr_html_()
    assert "sex[male]" in repr(fitted)
