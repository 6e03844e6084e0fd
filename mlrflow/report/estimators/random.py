"""Words for mixed models."""

from mlrflow.estimators.mixed.components import Component
from mlrflow.report.estimators.wording import Wording


class RandomWording(Wording[dict[str, Component]]):
    def method(self, so_far: str) -> str:
        return "REML, as a linear mixed model"
