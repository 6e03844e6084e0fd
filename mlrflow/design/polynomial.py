"""R's poly(): powers of the standardized value, recombined to be orthonormal on the fitted rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array


@dataclass(frozen=True, eq=False)
class Polynomial:
    degree: int
    center: float = 0.0
    scale: float = 1.0
    recombination: Array | None = None  # None for raw powers
    knots = ()

    @property
    def name(self) -> str:
        return f"{'raw' if self.is_raw else 'orthogonal'} polynomial of degree {self.degree}"

    @property
    def labels(self) -> list[str]:
        return [f"degree {power + 1}" for power in range(self.degree)]

    @property
    def origin(self) -> float | None:
        return self.center if self.is_raw else None

    @property
    def is_raw(self) -> bool:
        return self.recombination is None

    @property
    def learned(self) -> Hashable:
        return self.center

    def columns(self, values: Array) -> Array:
        powers = np.polynomial.polynomial.polyvander((values - self.center) / self.scale, self.degree).T
        return (powers if self.recombination is None else self.recombination @ powers)[1:]
