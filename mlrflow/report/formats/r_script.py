"""An R script that refits each model that has standard errors from the same rows, and compares the answers."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import polars as pl

from mlrflow.formula.syntax import PLAIN_NAME
from mlrflow.report.document import Slugs
from mlrflow.report.estimators import wordings
from mlrflow.report.formats import templates
from mlrflow.report.view import View
from mlrflow.results import Results
from mlrflow.steps.fitted_rows import FittedRows
from mlrflow.steps.pipeline import ModelResult

_RESERVED = {
    "if", "else", "repeat", "while", "function", "for", "in", "next", "break", "NULL", "NaN", "NA_integer_", "NA_real_",
    "NA_complex_", "NA_character_",
}  # fmt: skip


def render(results: Results) -> dict[str, bytes | Iterable[bytes]]:
    """Categories go out as codes, so the files hold only numbers and no spelling or locale can change them."""
    files: dict[str, bytes | Iterable[bytes]] = {}
    models, slugs = [], Slugs()
    for name, result in results.models.items():
        if rows := result.fitted_rows:
            files[f"r/{(file_name := f'{slugs(name)}.csv')}"] = _csv(rows)
            models.append(_model(name, result, file_name, list(rows.columns)))
    return files | {
        "r/refit.R": templates.render(
            "refit.R",
            None,
            models=models,
            included=list({name: None for model in models for name in model["templates"]}),
        )
    }


def _csv(rows: FittedRows) -> Iterator[bytes]:
    for block in rows:
        values = [
            pl.Series(str(at), block.columns[name].values, nan_to_null=True) for at, name in enumerate(rows.columns)
        ]
        yield pl.DataFrame(values).write_csv(include_header=False, null_value="NA").encode()


def _model(name: str, result: ModelResult, file_name: str, columns: list[str]) -> dict[str, Any]:
    spec, infos = result.spec, result.columns
    estimates, words, errors = result.fit.coefficients.values(), wordings(View(name, result)), result.fit.se
    assert errors
    return {
        "name": _literal(name),
        "file": _literal(file_name),
        "columns": _literal(columns),
        "kinds": {_literal(column): (infos[column].kind, _literal(list(infos[column].levels))) for column in columns},
        "formula": _literal(_in_r(result.fit.formula, columns)),
        "templates": [name for one in words for name in one.r_templates()],
        "options": {
            "fitter": reduce(lambda so_far, one: one.r_fitter(so_far), words, "linear"),
            "weights": _literal(spec.weights),
            "se": _literal(errors.kind),
            "cluster": _literal(errors.cluster),
            "lags": _literal(errors.newey_west),
            "order": _literal(spec.order if errors.kind == "newey_west" else None),
            "by": _literal(spec.by and spec.by.column),
            "estimate": _literal([one.estimate for one in estimates]),
            "std_error": _literal([one.std_error for one in estimates]),
        },
    }


def _in_r(formula: str, columns: list[str]) -> str:
    """R wants backticks round some names that we take as they are."""

    def spelled(token: re.Match[str]) -> str:
        is_awkward = token[0] in columns and (
            token[0] in _RESERVED or not re.fullmatch(r"[A-Za-z][\w.]*", token[0], re.A)
        )
        return f"`{token[0]}`" if is_awkward else token[0]

    return re.sub(rf"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|{PLAIN_NAME}\(?""", spelled, formula)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"c({', '.join(map(_literal, value))})"
    if isinstance(value, float) and not math.isfinite(value):
        return "NA"
    return "NULL" if value is None else json.dumps(value, ensure_ascii=False)
