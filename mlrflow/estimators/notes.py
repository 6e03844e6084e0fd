"""What several estimators say of a design that cannot be fitted as it stands."""

import numpy as np

from mlrflow.design import Design
from mlrflow.errors import ModelError, listing
from mlrflow.estimators.models import LinearizedModel
from mlrflow.estimators.summary import Note


def check_enough_rows(design: Design) -> None:
    if design.width > design.n:
        raise ModelError(
            f"there are {design.width:,} coefficients but only {design.n:,} rows. Use fewer terms, or 'method: ridge'"
            " or 'lasso', which allow more columns than rows."
        )


def aliasing_notes(model: LinearizedModel) -> list[Note]:
    design, notes, empty = model.design, [], []
    for column in np.flatnonzero(~model.kept & model.reported):
        causes = [
            design.names[other] for other in np.flatnonzero(model.solution.dependencies[:, column]) if other != column
        ]
        if not causes and not design.shift[column]:
            empty.append(design.names[column])
        elif causes in ([], [design.names[0]]) and design.formula.intercept:
            notes.append(f"{design.names[column]} does not vary, so it has no coefficient.")
        else:
            notes.append(
                f"{design.names[column]} is an exact combination of {listing(causes)}, so it has no coefficient of its"
                " own and theirs include its part. Drop one of them."
            )
    if empty:
        notes.insert(0, f"No row has {listing(empty, 20)}, so there is no coefficient or prediction for it.")
    if len(notes) > 10:
        notes[10:] = [f"{len(notes) - 10:,} more columns are exact combinations of others."]
    return [Note(text, caution=True) for text in notes]
