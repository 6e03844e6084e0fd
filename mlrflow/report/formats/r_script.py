"""An R script that refits each least-squares model from the same rows, and compares its answers with ours."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from mlrflow.report.document import Slugs
from mlrflow.report.formats import templates
from mlrflow.results import Results
from mlrflow.steps.fitted_rows import FittedRows
from mlrflow.steps.pipeline import ModelResult


def render(results: Results) -> dict[str, bytes | Iterable[bytes]]:
    """Categories go out as codes, so the files hold only numbers and no spelling or locale can change them."""
    files: dict[str, bytes | Iterable[bytes]] = {}
    models, slugs = [], Slugs()
    for name, result in results.models.items():
        if rows := result.fitted_rows:
            files[f"r/{(file_name := f'{slugs(name)}.csv')}"] = _csv(rows)
            models.append(_model(name, result, file_name, list(rows.columns)))
    return files | {"r/refit.R": templates.render("refit.R", None, models=models)}


def _csv(rows: FittedRows) -> Iterator[bytes]:
    for block in rows:
        values = [
            pl.Series(str(at), block.columns[name].values, nan_to_null=True) for at, name in enumerate(rows.columns)
        ]
        yield pl.DataFrame(values).write_csv(include_header=False, null_value="NA").encode()


def _model(name: str, result: ModelResult, file_name: str, columns: list[str]) -> dict[str, Any]:
    spec, infos = result.spec, result.columns
    estimates = result.fit.coefficients.values()
    return {
        "name": _literal(name),
        "file": _literal(file_name),
        "columns": _literal(columns),
        "kinds": {_literal(column): (infos[column].kind, _literal(list(infos[column].levels))) for column in columns},
        "formula": _literal(result.fit.formula),
        "options": {
            "weights": _literal(spec.weights),
            "se": _literal(spec.se.kind),
            "cluster": _literal(spec.se.cluster),
            "lags": _literal(spec.se.newey_west),
            "order": _literal(spec.order if spec.se.kind == "newey_west" else None),
            "by": _literal(spec.by and spec.by.column),
            "estimate": _literal([one.estimate for one in estimates]),
            "std_error": _literal([one.std_error for one in estimates]),
        },
    }


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"c({', '.join(map(_literal, value))})"
    if isinstance(value, float) and not math.isfinite(value):
        return "NA"
    return "NULL" if value is None else json.dumps(value, ensure_ascii=False)
