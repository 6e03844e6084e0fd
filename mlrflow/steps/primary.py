"""Which model the first screen, Table 1 and the manuscript speak of."""

from collections.abc import Mapping

from mlrflow.config import Config
from mlrflow.steps.compare_performance import Comparison
from mlrflow.steps.pipeline import ModelResult


def primary_model(config: Config, models: Mapping[str, ModelResult], comparisons: Mapping[str, Comparison]) -> str:
    """The model that the first comparison prefers, or the simpler of its leaders; else the first model."""
    return next(filter(None, (one.preferred for one in comparisons.values())), next(iter(models)))
