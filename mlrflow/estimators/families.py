"""How an outcome varies about its mean."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlrflow.columns import Array
from mlrflow.estimators.links import Identity, Link


@dataclass(frozen=True)
class Family(ABC):
    link: Link
    name: ClassVar[str]

    @abstractmethod
    def deviance(self, outcome: Array, mean: Array) -> Array:
        """Of each row, at weight 1."""


class Gaussian(Family):
    name = "gaussian"

    def deviance(self, outcome: Array, mean: Array) -> Array:
        return np.square(outcome - mean)


GAUSSIAN = Gaussian(Identity())
