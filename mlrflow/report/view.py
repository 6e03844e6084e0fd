"""A model as the report sees it."""

from dataclasses import dataclass
from functools import cached_property

from mlrflow.estimators.penalized import Tuning
from mlrflow.report.words.names import Names, Scale, level_percent
from mlrflow.steps.fit import Fit
from mlrflow.steps.pipeline import ModelResult


@dataclass(frozen=True, eq=False)
class View:
    name: str
    result: ModelResult
    illustrated: bool = False
    points: int = 0  # rows that a scatter may show
    brief: bool = False  # one of very many models

    @property
    def fit(self) -> Fit:
        return self.result.fit

    @property
    def tuning(self) -> Tuning | None:
        return self.fit.details.get("tuning")

    @property
    def predicting(self) -> bool:
        return self.result.config.goal == "predict"

    @property
    def level(self) -> str:
        return level_percent(self.result.spec.level)

    @cached_property
    def names(self) -> Names:
        return Names(self.result.config.variables, self.result.columns)

    @cached_property
    def outcome(self) -> Scale:
        return self.names.outcome(self.fit.design)

    @cached_property
    def coefficients(self) -> dict[str, str]:
        """Labels by key, including any that selection left out."""
        return self.names.coefficients(self.result.candidates) | self.names.coefficients(self.fit.design)

    def mention(self, key: str) -> str:
        """A term or a coefficient in the middle of a sentence."""
        return self.names.inline(self.terms.get(key) or self.coefficients[key])

    @cached_property
    def terms(self) -> dict[str, str]:
        return self.names.terms(self.result.candidates)
