"""Tests of whole terms."""

from collections.abc import Iterator

from mlrflow.inference.estimates import FTest
from mlrflow.report.document import MOST_ROWS, Element, ReportTable
from mlrflow.report.view import View
from mlrflow.report.words import numbers

_TYPES = {
    1: ("I", "each term is added to those before it"),
    2: ("II", "each term is added to all others that do not contain it"),
    3: ("III", "each term is added to all others, with sum contrasts"),
}


def anova(view: View) -> Iterator[Element]:
    found, fit, options = view.result.anova, view.fit, view.result.spec.anova
    if not (found and options and found.sums_of_squares and isinstance(fit.f_test, FTest)):
        return
    kind = options.type if found.type2 else 1
    sums, decimals = found.sums_of_squares, numbers.decimals_for(found.sums_of_squares.total / 1000)
    df_model, df_residual = fit.f_test.df1, fit.df_residual or 0

    def row(label: str, df: int, squares: float, *rest: str) -> list[str]:
        mean_square = numbers.number(squares / df, decimals) if df and label != "Total" else ""
        return [label, f"{df:,}", numbers.number(squares, decimals), mean_square, *rest, *[""] * (3 - len(rest))]

    tests = getattr(found, f"type{kind}")
    rows = [
        row(
            "Model", df_model, sums.explained, numbers.fixed(fit.f_test.statistic), numbers.p_value(fit.f_test.p_value)
        ),
        row("Residual", df_residual, sums.residual),
        row("Total", df_model + df_residual, sums.total),
        *(
            row(
                view.terms[key],
                one.df,
                one.sum_sq,
                numbers.fixed(one.statistic),
                numbers.p_value(one.p_value),
                numbers.fixed(one.partial_eta_squared, 3),
            )
            for key, one in list(tests.items())[: MOST_ROWS + 1]
        ),
    ]
    header = ["Source", "df", "Sum of squares", "Mean square", "F", "p", "Partial η²"]
    note = f"Type {_TYPES[kind][0]}: {_TYPES[kind][1]}. " + (
        "The other types are in tables/anova.csv." if found.type2 else "Types II and III need every coefficient."
    )
    note += " F is a Wald test with the model's standard errors." if fit.se and fit.se.kind != "classical" else ""
    yield ReportTable("Overall", header[:-1], [cells[:-1] for cells in rows[:3]])
    yield ReportTable("By term", header, rows[3:], note, total=len(tests))
