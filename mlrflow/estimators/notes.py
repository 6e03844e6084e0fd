"""What several estimators say of a design that cannot be fitted as it stands."""

import numpy as np

from mlrflow.columns import Array
from mlrflow.design import Design, TermColumns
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
    gaps: dict[TermColumns, dict[str, None]] = {}
    for column in np.flatnonzero(~model.kept & model.reported):
        causes = [
            design.names[other] for other in np.flatnonzero(model.solution.dependencies[:, column]) if other != column
        ]
        if not causes and not design.shift[column]:
            empty.append(design.names[column])
        elif causes in ([], [design.names[0]]) and design.formula.intercept:
            notes.append(f"{design.names[column]} does not vary, so it has no coefficient.")
        elif found := _empty_cells(design, int(column), model.solution.dependencies[:, column]):
            gaps.setdefault(found[0], {}).update(dict.fromkeys(found[1]))
        else:
            notes.append(
                f"{design.names[column]} is an exact combination of {listing(causes)}, so it has no coefficient of its"
                " own and theirs include its part. Drop one of them."
            )
    notes[:0] = [
        f"No row has {listing(cells, 4)}, so {term.label} lacks a coefficient, and some comparisons that it takes part"
        " in cannot be made. Merge levels so that every combination has rows, or drop the interaction."
        for term, cells in gaps.items()
    ]
    if empty:
        notes.insert(0, f"No row has {listing(empty, 20)}, so there is no coefficient or prediction for it.")
    if len(notes) > 10:
        notes[10:] = [f"{len(notes) - 10:,} more columns are exact combinations of others."]
    return [Note(text, caution=True) for text in notes]


def _empty_cells(design: Design, column: int, dependency: Array) -> tuple[TermColumns, list[str]] | None:
    """Of the interaction of factors that this column is in, if they are why it depends on others.

    The dependency is zero in every row, so no row has a combination of levels at which it is not.
    """
    involved = [term for term in design.terms if dependency[term.span].any()]
    whole = next((term for term in involved if column in term.positions), None)
    factors = [encoder for encoder, _ in whole.parts] if whole else []
    if not whole or len(factors) < 2 or not all(one.levels and one in factors for t in involved for one, _ in t.parts):
        return None
    constant = dependency[0] * design.formula.intercept - dependency @ design.shift[:-1]
    values = np.full([len(one.levels) for one in factors], constant)
    for term in involved:
        own = dependency[term.span].reshape(term.shape, order="F")
        own = np.pad(own, [(int(not every_level), 0) for _, every_level in term.parts])
        axes = [factors.index(one) for one, _ in term.parts]
        values += np.expand_dims(own.transpose(np.argsort(axes)), [at for at in range(len(factors)) if at not in axes])
    cells = [
        " with ".join(f"{one.written} {one.levels[at]}" for one, at in zip(factors, cell, strict=True))
        for cell in np.argwhere(np.abs(values) > 1e-6)
    ]
    return (whole, cells) if cells else None
