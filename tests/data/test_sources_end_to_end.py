"""Sources through the command itself."""

import sqlite3
from contextlib import closing
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from support import PENGUINS, Workdir, contents

MODEL = "models: {mass: body_mass ~ flipper_len + bill_len + sex}\nreport: {formats: markdown}\n"
CLEAN = PENGUINS.read_text()


def least_squares() -> list[float]:
    rows = pd.read_csv(StringIO(CLEAN)).dropna()
    design = np.column_stack([np.ones(len(rows)), rows.flipper_len, rows.bill_len, rows.sex == "male"])
    return np.linalg.lstsq(design, rows.body_mass)[0].tolist()


def estimates(results: dict) -> list[float]:
    coefficients = results["models"]["mass"]["coefficients"]
    return [coefficients[name]["estimate"] for name in ("(Intercept)", "flipper_len", "bill_len", "sex[male]")]


def test_an_export_from_a_spreadsheet_gives_the_clean_coefficients(cli: Workdir) -> None:
    header, rows = CLEAN.replace(",", ";").replace(".", ",").split("\n", 1)
    export = f"\ufeffPenguins\n\n{header.upper().replace('_', ' ')}\n{rows}\nSource: Palmer Station\n"
    done = cli.run("data: export.CSV\n" + MODEL, {"export.CSV": export.replace("\n", "\r\n").encode()})
    assert estimates(done.results) == pytest.approx(least_squares(), rel=1e-9)


@pytest.mark.parametrize("code", ["-9999", "n/a"])
def test_a_bad_cell_stops_the_run_until_it_is_declared(cli: Workdir, code: str) -> None:
    files = {"rows.csv": CLEAN + f"Adelie,Dream,40,18,{code},3700,male,2009\n"}
    done = cli.run("data: rows.csv\n" + MODEL, files)
    assert (done.code, done.folder.exists()) == (1, False)
    assert f"rows.csv, line 346: column 'flipper_len' has '{code}'" in " ".join(done.stderr.split())
    done = cli.run(f"data: {{path: rows.csv, missing: [NA, {code}]}}\n" + MODEL)
    assert estimates(done.results) == pytest.approx(least_squares(), rel=1e-9)


def test_a_snapshot_is_verified_without_its_database(cli: Workdir) -> None:
    with closing(sqlite3.connect(cli.path / "birds.db")) as connection:
        pd.read_csv(PENGUINS).to_sql("birds", connection)
    config = "data: {database: birds.db, table: birds, snapshot: true}\n" + MODEL
    done = cli.run(config)
    first = contents(done.folder)
    assert estimates(done.results) == pytest.approx(least_squares(), rel=1e-9)
    assert contents(cli.run(config).folder) == first
    (cli.path / "birds.db").unlink()
    assert cli("verify").code == 0
