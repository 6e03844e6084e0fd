"""Which of a design's factors are quicker to hold as codes than as dummy columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.columns.distinct import numbered
from mlrflow.design.encoder import Encoder
from mlrflow.design.terms import TermColumns

_FEW_ELEMENTS = 500_000  # in a design so small, nothing is worth saving
_BLOCK_ROWS, _BLOCK_ELEMENTS = 50_000, 16_000_000  # about the most in a block


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is a combination of the factors' levels."""

    factors: Sequence[Encoder]
    constant: Sequence[TermColumns]  # within each cell
    varying: Sequence[TermColumns]

    @classmethod
    def worth_having(cls, terms: Sequence[TermColumns], width: int, n: int) -> "Cells | None":
        """The factors with the most levels, as many as save the most time."""
        if n * width < _FEW_ELEMENTS:
            return None
        of_factors = [term for term in terms if all(encoder.levels for encoder, _ in term.parts)]
        factors = list(dict.fromkeys(encoder for term in of_factors for encoder, _ in term.parts))
        factors.sort(key=lambda encoder: -len(encoder.levels))
        best, least = None, _dense_cost(width)
        for chosen in (factors[: count + 1] for count in range(min(len(factors), 12))):
            constant = dict.fromkeys(term for term in of_factors if all(one in chosen for one, _ in term.parts))
            cells = cls(chosen, list(constant), [term for term in terms if term not in constant])
            if (cost := cells.cost(width, min(n, _BLOCK_ROWS, _BLOCK_ELEMENTS // width))) < least:
                best, least = cells, cost
        return best

    @property
    def places(self) -> list[int]:
        """Of the varying columns."""
        return [place for term in self.varying for place in term.positions]

    def cost(self, width: int, rows: int) -> float:
        """A varying column takes three times as long as in a dense matrix, and each cell as long as a dense row."""
        varying, count = len(self.places) + 1, math.prod(len(encoder.levels) for encoder in self.factors)
        return 6 + 2 * varying + _dense_cost(varying) + min(count, rows) / rows * _dense_cost(width)

    def of(self, block: Block) -> tuple[Array, Block]:
        """The cell of each row, and one row of each cell."""
        keys = np.zeros(len(block), np.intp)
        for encoder in self.factors:
            keys *= len(encoder.levels) + 1
            keys += encoder.codes(block)
        distinct, cells = numbered(keys)
        chosen = np.empty(len(distinct), np.intp)
        chosen[cells] = np.arange(len(block))
        names = {name for encoder in self.factors for name in encoder.reads}
        return cells, Block(block.rows[chosen], {name: block.columns[name].take(chosen) for name in names})


def _dense_cost(width: int) -> float:
    """Roughly the nanoseconds to fill a row and add its cross-products."""
    return width + width**2 / 50
