"""A model matrix without the rows that it was learned from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.design.encoder import Encoder
from mlrflow.design.matrix import Design
from mlrflow.design.terms import TermColumns


@dataclass(frozen=True, eq=False)
class Columns:
    intercept: bool = True
    terms: tuple[TermColumns, ...] = ()

    @classmethod
    def of(cls, design: Design) -> "Columns":
        return cls(design.formula.intercept, design.terms)

    @cached_property
    def width(self) -> int:
        return self.terms[-1].span.stop if self.terms else int(self.intercept)

    @cached_property
    def encoders(self) -> tuple[Encoder, ...]:
        return tuple({encoder: None for term in self.terms for encoder, _ in term.parts})

    def are_in(self, block: Block) -> bool:
        return all(name in block.columns for encoder in self.encoders for name in encoder.reads)

    def __call__(self, block: Block) -> Array:
        """Columns by rows."""
        matrix = np.ones((self.width, len(block)))
        for term in self.terms:
            matrix[term.span] = term.columns(block)
        return matrix
