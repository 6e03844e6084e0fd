"""A formula with what it learned from the data, and the matrix that it makes of a block of rows."""

from mlrflow.design.encoder import Encoder
from mlrflow.design.matrix import INTERCEPT, Design
from mlrflow.design.terms import TermColumns
from mlrflow.engine.rows import Rows

__all__ = ["INTERCEPT", "Design", "Encoder", "Rows", "TermColumns"]
