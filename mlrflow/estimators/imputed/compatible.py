"""Draws that agree with the model being fitted (SMC-FCS; Bartlett, Seaman, White and Carpenter 2015).

A predictor x with the other predictors z and the outcome y is drawn from

    p(x | z, y) ∝ p(y | x, z) p(x | z),

where the first factor is the model itself, with its powers, splines and interactions. The product is evaluated at every
category, or on a randomly shifted grid of numbers. Unlike rejection sampling, that serves an unlikely outcome too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from mlrflow.columns import Array, Block
from mlrflow.estimators.imputed.draws import choose
from mlrflow.estimators.imputed.features import Layout
from mlrflow.estimators.imputed.outcome import OutcomeModel

_GRIDS = (40, 120, 360)  # points across the prior; the next is tried while too many rows have all their weight on one
_MOST_ON_ONE, _TOO_MANY = 0.8, 0.1
_MOST_CANDIDATES = 32_768  # at a time, to stay in the cache
_BINS = 256


@dataclass(frozen=True, eq=False)
class Density:
    """Of the residuals of p(x | z), at equally spaced points."""

    points: Array
    logs: Array

    @classmethod
    def of(cls, residuals: Array, sigma: float, random: Generator) -> "Density":
        """A kernel estimate under a Bayesian bootstrap, scaled to the spread σ, so that skew and bounds carry over."""
        width = len(residuals) ** -0.2
        shrunk = residuals / (residuals.std() * np.sqrt(1 + width**2) or 1.0)
        width /= np.sqrt(1 + width**2)
        counts, edges = np.histogram(shrunk, _BINS, (shrunk.min() - 4 * width, shrunk.max() + 4 * width))
        points = (edges[1:] + edges[:-1]) / 2
        kernel = np.exp(-np.square((points - points[0]) / width) / 2)
        density = np.convolve(random.gamma(counts), np.concatenate([kernel[:0:-1], kernel]), "valid")
        return cls(points * sigma, np.log(density + 1e-300))

    def log(self, residuals: Array) -> Array:
        scale = (len(self.points) - 1) / (self.points[-1] - self.points[0])
        places = ((residuals - self.points[0]) * scale + 0.5).astype(np.intp)
        return self.logs.take(places, mode="clip")


@dataclass(frozen=True, eq=False)
class Gaps:
    """The rows that lack one predictor."""

    layout: Layout
    name: str
    rows: Block  # whose `rows` are positions among all the fitted ones
    matrix: Array  # their features as they stand
    outcome: OutcomeModel

    def category(self, categories: Array, log_prior: Array, random: Generator) -> Array:
        stretches = self._stretches(len(categories))
        logs = [self._log_likelihood(some, np.repeat(categories[:, None], len(some), axis=1)) for some in stretches]
        return categories[choose(log_prior + np.hstack(logs), random)[0]]

    def number(self, predictions: Array, prior: Density, random: Generator) -> Array:
        """A row at which no candidate is possible keeps its value."""
        coding, drawn = self.layout.codings[self.name], self.rows.columns[self.name].values.copy()
        for count in _GRIDS:
            step, peaked = (prior.points[-1] - prior.points[0]) / count, 0
            for some in self._stretches(count):
                grid = prior.points[0] + step * (np.arange(count)[:, None] + random.random(len(some)))
                candidates = coding.values(predictions[some] + grid)
                logs = prior.log(grid) + self._log_likelihood(some, candidates)
                chosen, largest_share = choose(logs, random)
                place = (chosen, np.arange(len(some)))
                drawn[some] = np.where(np.isfinite(logs[place]), candidates[place], drawn[some])
                peaked += int(np.count_nonzero(largest_share > _MOST_ON_ONE))
            if peaked <= _TOO_MANY * len(drawn):
                break
        return drawn

    def _stretches(self, candidates: int) -> list[Array]:
        return np.array_split(np.arange(len(self.rows)), -(-len(self.rows) * candidates // _MOST_CANDIDATES))

    def _log_likelihood(self, some: Array, candidates: Array) -> Array:
        """Of these rows' outcomes, at each of their candidates. NaN where a term is then undefined."""
        layout, coefficients = self.layout, self.outcome.drawn
        block = self.rows.take(np.tile(some, len(candidates)))
        block = block.with_columns({self.name: replace(block.columns[self.name], values=candidates.ravel())})
        etas = self._from_the_others[some]
        for part in layout.changing_with(self.name):
            etas = etas + np.dot(coefficients[layout.spans[part]], layout.features(part, block)).reshape(
                candidates.shape
            )
        return self.outcome.log_likelihood(etas, self.rows.rows[some])

    @cached_property
    def _from_the_others(self) -> Array:
        others = self.layout.apart_from(self.name, self.layout.outcome)
        return self.outcome.drawn[others] @ self.matrix[others]
