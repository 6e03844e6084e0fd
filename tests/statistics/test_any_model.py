"""Awkward data and options, drawn at random: each gives a whole report or a clear error."""

import os
import random
import re

import numpy as np
import pandas as pd
import pytest

import mlrflow

OUTCOMES = ["y", "y", "y", "log(w)", "k", "flag", "I(y/w)", "I(2 * x + 1)", "sqrt(w)", "scale(y)"]
TERMS = [
    "x", "z", "w", "k", "a", "b", "flag", "day", "rare", "gappy", "still", "huge", "`unit price`", "x:z", "x * a",
    "a * b", "a:b", "a / x", "x * z * b", "log(w)", "poly(x, 2)", "poly(z, 2, raw = TRUE)", "I(x^2)", "I(x > 0)",
    "factor(k)", "factor(k):x", "scale(z)", "I(x - mean(x)):b", "offset(z)", "I(2 * x)", "I(x * z)", "flag:x",
    "0", "1", ".", "ifelse(is.na(gappy), 0, gappy)", 'relevel(a, "c")', "month(day)", 'I(a == "B")',
    "poly(x, 2):b", "round(x)",
]  # fmt: skip
SEARCHES = ["forward", "backward", "both", "exhaustive"]
OPTIONS = {
    "se": ["hc0", "hc1", "hc2", "hc3", {"cluster": "site"}, {"cluster": "b"}, {"newey_west": 2}],
    "weights": ["w", "k"],
    "by": ["b", "k", {"column": "site", "pages": 0}],
    "method": ["ridge", "lasso", "elastic_net", "pcr", "pls"],
    "select": [{"search": s, "criterion": c, "resamples": 3} for s in SEARCHES for c in ("aicc", "cv")],
    "validate": [True, {"folds": 2, "repeats": 2}, {"holdout": 0.3}, {"order": "day", "folds": 3}, {"group": "site"}],
    "importance": [{"bootstrap": 20}, {"metrics": ["pmvd"]}],
    "diagnostics": [{"order": "day"}, False],
    "sensitivity": [{"variants": {"more": {"add": ["z * a"]}, "other": {"formula": "log(w) ~ x", "se": "hc1"}}}],
    "predict": [{"at": [{}]}],
    "anova": [{"type": 3}, False],
}  # fmt: skip
UNREADABLE = re.compile(r"\b(nan|inf|None)\b|\de[-+]\d\d|(?<![\d.,])−?0\.0+(?![\d])|p = \.000|= –|\(–")


def awkward_rows(n, seed):
    draw = np.random.default_rng(seed)
    x, z = draw.normal(size=(2, n))
    return pd.DataFrame(
        {
            "y": x + z + draw.standard_t(3, n),
            "x": x,
            "z": z,
            "w": np.exp(x / 2 + draw.normal(size=n)),
            "k": draw.integers(0, 4, n),
            "a": draw.choice(["a", "B", "c"], n),
            "b": draw.choice(["p", "q"], n),
            "flag": draw.random(n) < 0.5,
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(draw.integers(0, 200, n), "D"),
            "rare": ["only", *draw.choice(["one", "two"], n - 1)],
            "gappy": np.where(draw.random(n) < 0.3, np.nan, draw.normal(size=n)),
            "still": 0.1,
            "huge": 1.7e9 + draw.normal(size=n),
            "unit price": draw.random(n) * 1e-9,
            "site": draw.integers(0, 7, n),
        }
    )


def random_config(seed):
    draw = random.Random(seed)

    def model():
        formula = f"{draw.choice(OUTCOMES)} ~ {' + '.join(draw.sample(TERMS, draw.randint(1, 4)))}"
        return {"formula": formula} | {
            key: draw.choice(values) for key, values in OPTIONS.items() if draw.random() < 0.17
        }

    models = {"one": model(), "two": model()}
    compared = {} if any("by" in one for one in models.values()) else {"both": list(models)}
    report = {"illustrated_models": 2 * (seed % 4 == 0), "row_level": draw.random() < 0.8}
    return {
        "goal": draw.choice(["explain"] * 3 + ["predict"]),
        "models": models,
        "comparisons": compared,
        "report": report,
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(int(os.environ.get("MLRFLOW_RANDOM_MODELS", "80"))))
def test_gives_a_readable_report_or_an_mlrflow_error(seed, tmp_path):
    rows = awkward_rows([4, 7, 12, 40, 150][seed % 5], seed)
    try:
        analysis = mlrflow.run(random_config(seed), rows, output=tmp_path)
    except mlrflow.MlrflowError as error:
        assert str(error).startswith("config: ")
    else:
        for page in analysis.folder.rglob("*.md"):
            assert not [line for line in page.read_text(encoding="utf-8").splitlines() if UNREADABLE.search(line)]
