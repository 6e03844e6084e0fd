"""mlrflow against R. `Rscript oracle.R cases/NAME.yaml` writes a case's expected values."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND

CASES = sorted(Path(__file__).with_name("cases").rglob("*.yaml"))
# R's own answers are approximate under these keys: tail probabilities, finite differences, Royston's formula.
LOOSER = {"p_value": 1e-5, "average_slope": 1e-5, "shapiro_wilk": 1e-4, "reset": 1e-5}


def bare(key):
    return key.replace(" ", "").replace("`", "")


def differences(expected, actual, path=(), allowed=1e-7):
    """A section's `tolerance` is the relative error allowed within it, where R's own answer is iterative."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        expected = dict(expected)
        allowed = expected.pop("tolerance", allowed)
        found = {bare(key): value for key, value in actual.items()}
        if path[-1:] == ("coefficients",) and list(map(bare, expected)) != list(found):
            yield path, list(expected), list(actual)
        for key, value in expected.items():
            yield from differences(value, found.get(bare(key), "absent"), (*path, key), allowed)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from differences(*pair, (*path, index), allowed)
    elif {type(expected), type(actual)} <= {int, float}:
        relative, floor = max(LOOSER.get(key, allowed) for key in path), allowed * 1e-3
        if path[-1] == "p_value":  # a tiny p magnifies the error of its statistic
            relative, floor = max(relative, 100 * allowed), 1e-300
        if not math.isclose(
            expected, actual, rel_tol=relative, abs_tol=allowed if path[-1] == "correlation" else floor
        ):
            yield path, expected, actual
    elif expected != actual:
        yield path, expected, actual


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_every_value_equals_rs(cli, case):
    assert cli("run", case, "--output", cli.path).code == 0
    actual = json.loads((cli.path / case.stem / "results.json").read_bytes())
    assert list(differences(json.loads(case.with_suffix(".expected.json").read_bytes()), actual)) == []


@pytest.mark.parametrize("case", [case for case in CASES if case.parent.name == "models"], ids=lambda case: case.stem)
def test_every_estimator_equals_rs_on_dask(cli, case, scheduler):
    config = case.read_text().replace("../../", f"{case.parents[2].as_posix()}/")
    actual = cli.run(f"{config}\nengine: {{dask: '{scheduler}'}}\nreport: {{formats: []}}\n").results
    assert list(differences(json.loads(case.with_suffix(".expected.json").read_bytes()), actual)) == []


def test_the_tutorials_data_give_rs_values(shared):
    cases = [shared / "reference" / "cases" / f"{name}.yaml" for name in ("soil", "soil_robust", "gpa", "gapminder")]
    command = [sys.executable, shared / "reference" / "check.py", "--mlrflow", " ".join(COMMAND), *cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_nist_certified_digits(shared):
    command = [sys.executable, shared / "reference" / "accuracy.py", " ".join(COMMAND)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
