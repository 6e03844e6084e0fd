"""A term's coefficients as they would be under sum contrasts, which type III tests need (Fox 2016, section 8.2).

A factor's treatment dummy d_l equals (d_l - 1/k) + 1/k, for k levels. Centring every factor in this way turns a term
u ⊗ d into u ⊗ (d - 1/k) + u/k, so each of its coefficients, divided by k, moves down to the term u. The lower term's
coefficient is then its effect averaged equally over the levels: b_u + Σ_l b_(u,l) / k.
"""

import numpy as np

from mlrflow.columns import Array
from mlrflow.design.matrix import Design
from mlrflow.design.terms import TermColumns


def averaged_over_levels(design: Design, term: TermColumns) -> Array:
    """Contrasts, the term's columns by the design's.

    Recoding another term moves its average over levels down to what is left of it without those factors, and so to
    the first term that spans that.
    """
    contrasts = np.zeros((len(term.positions), design.width))
    contrasts[:, term.span] = np.eye(len(term.positions))
    own = dict(term.parts)
    for other in design.terms:
        theirs = dict(other.parts)
        shared, dropped = own.keys() & theirs.keys(), theirs.keys() - own.keys()
        if not dropped or any(theirs[encoder] or not encoder.levels for encoder in dropped):
            continue
        if not all(own[encoder] for encoder in own.keys() - shared) or (not shared and design.formula.intercept):
            continue
        spanning = (one for one in design.terms if shared <= dict(one.parts).keys() and (shared or one.parts[0][1]))
        if term is next(spanning, None):
            contrasts[:, other.span] = _moved(term, other)
    return contrasts


def _moved(term: TermColumns, other: TermColumns) -> Array:
    """The term's columns by the other's. The tensor has an axis for each variable of either."""
    own, axes = dict(term.parts), len(term.parts)
    tensor = np.ones(term.shape + other.shape)
    for place, ((encoder, every_level), size) in enumerate(zip(other.parts, other.shape, strict=True)):
        if encoder in own:
            pair = (list(own).index(encoder), axes + place)
            others = [axis for axis in range(tensor.ndim) if axis not in pair]
            tensor = tensor * np.expand_dims(_recoding(size, every_level, own[encoder]), others)
        else:
            tensor /= size + 1
    return tensor.reshape(len(term.positions), -1, order="F")


def _recoding(size: int, from_every_level: bool, to_every_level: bool) -> Array:
    """For a factor in both terms: its columns in the lower term by its `size` columns in the higher."""
    if from_every_level == to_every_level:
        return np.eye(size)
    return np.eye(size)[1:] - np.eye(size)[0] if from_every_level else np.eye(size + 1)[:, 1:] - 1 / (size + 1)
