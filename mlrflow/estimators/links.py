"""Links between the outcome's mean μ and the linear predictor η."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlrflow.columns import Array


@dataclass(frozen=True)
class Link(ABC):
    name: ClassVar[str]
    is_linear: ClassVar[bool] = False

    @abstractmethod
    def of(self, mean: Array) -> Array:
        """η."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """μ."""

    @abstractmethod
    def slope(self, eta: Array, mean: Array) -> Array:
        """dμ/dη."""

    @abstractmethod
    def bend(self, eta: Array, mean: Array) -> Array:
        """d²μ/dη²."""


class Identity(Link):
    name, is_linear = "identity", True

    def of(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array, mean: Array) -> Array:
        return np.ones_like(eta)

    def bend(self, eta: Array, mean: Array) -> Array:
        return np.zeros_like(eta)
