"""Each finding under every variant."""

from collections.abc import Iterator

from mlrflow.errors import listing
from mlrflow.report.document import MOST_ROWS, Element, Paragraph, ReportTable
from mlrflow.report.sections.summary import change_header, strongest
from mlrflow.report.view import View
from mlrflow.report.words import findings, numbers


def sensitivity(view: View) -> Iterator[Element]:
    if not (checked := view.result.sensitivity):
        return
    everything = findings.statements(view)
    rows = []
    for one in strongest(everything, MOST_ROWS):
        cells = []
        for name, variant in checked.variants.items():
            if (other := one.finding.variants.get(name)) is None:
                cells.append(numbers.UNDEFINED)
            else:
                scale = view.names.outcome(variant.model)
                cells.append(scale.change_text(scale.change(other, one.size)))
        rows.append(
            [
                view.names.opening(one.label),
                findings.verdict(view, one, detailed=False),
                view.outcome.change_text(one.change),
                *cells,
            ]
        )
    described = [
        f"{numbers.sentence(name)}: {one.description.removeprefix('without ')}"
        + (f" ({listing(one.omitted_rows, 4)})" if one.omitted_rows and one.n + 5 >= view.fit.n else "")
        + "."
        for name, one in checked.variants.items()
    ]
    described += [f"{numbers.sentence(name)} was not fitted: {reason}." for name, reason in checked.left_out.items()]
    yield Paragraph(
        "A finding holds if every interval excludes zero on the same side, and no estimate on the same scale moves by"
        " more than half."
    )
    header = ["Predictor", "Holds up?", "As fitted", *map(numbers.sentence, checked.variants)]
    yield ReportTable(change_header(view, view.outcome), header, rows, " ".join(described), "ll", total=len(everything))
