"""How well probabilities put events above non-events."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mlrflow.columns import Array
from mlrflow.engine.summaries import Keyed

_EXACT_ROWS = 200_000
_BINS_PER_LOGIT = 500  # with more rows, nearer probabilities tie, which moves the AUC in about its seventh digit
_WIDEST_LOGIT = 37


def rank_summary(outcome: Array, probability: Array, weights: Array, n: int) -> Keyed:
    """For a block of the `n` rows: the weights of non-events and of events at each probability."""
    both = np.array([1 - outcome, outcome]) * weights
    if n <= _EXACT_ROWS:
        return Keyed.sums(probability.round(12), both.T)
    bins = ((special.logit(probability) + _WIDEST_LOGIT) * _BINS_PER_LOGIT).astype(np.intp)
    totals = np.array([np.bincount(bins, values) for values in both]).T
    used = np.flatnonzero(totals.any(axis=1))
    return Keyed.sums(special.expit((used + 0.5) / _BINS_PER_LOGIT - _WIDEST_LOGIT), totals[used])


@dataclass(frozen=True, eq=False)
class Ranking:
    probabilities: Array  # ascending
    others: Array
    events: Array

    @classmethod
    def of(cls, summary: Keyed) -> "Ranking":
        probabilities, totals = summary.result()
        return cls(probabilities, *totals.T)

    @property
    def auc(self) -> float:
        """The chance that an event has a higher probability than a non-event, with ties counted as half."""
        return float(self.events @ (np.cumsum(self.others) - self.others / 2) / (self.events.sum() * self.others.sum()))
