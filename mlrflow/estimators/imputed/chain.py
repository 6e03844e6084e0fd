"""One run of chained equations: each incomplete column is drawn in turn, given the latest values of the others."""

import numpy as np
from numpy.random import Generator

from mlrflow.columns import Array, Block
from mlrflow.estimators.imputed import compatible, draws
from mlrflow.estimators.imputed.outcome import OutcomeModel, outcome_model
from mlrflow.estimators.imputed.plan import Plan, Target, filled_at_random


def run_chain(plan: Plan, random: Generator) -> dict[str, Array]:
    """The values for each target's gaps."""
    chain = _Chain(plan, random)
    for _ in range(plan.sweeps):
        if plan.is_compatible:
            chain.outcome = outcome_model(plan, chain.block, chain.matrix, chain.products, chain.outcome, random)
        for target in plan.targets:
            chain.redraw(target)
    return {target.name: chain.block.columns[target.name].values[target.gaps] for target in plan.targets}


class _Chain:
    def __init__(self, plan: Plan, random: Generator) -> None:
        self.plan, self.layout, self.random = plan, plan.layout, random
        self.block = filled_at_random(plan.block, [target.name for target in plan.targets], random)
        self.matrix = self.layout.matrix(self.block)
        self.products = self.matrix @ self.matrix.T
        self.donors = {target: random.permutation(target.observed) for target in plan.targets}  # to break ties
        self.modes: dict[Target, Array] = {}
        self.outcome: OutcomeModel | None = None

    def redraw(self, target: Target) -> None:
        name, gaps = target.name, target.gaps
        incomplete = self.matrix.take(gaps, axis=1)
        observed_products = self.products - incomplete @ incomplete.T
        if target.method == "compatible":
            values = self._compatibly(target, incomplete)
        elif target.method in ("logistic", "multinomial"):
            categories, logs = self._log_shares(target, target.observed, self.layout.apart_from(name), incomplete)
            values = categories[draws.choose(logs, self.random)[0]]
        else:
            values = self._number(target, incomplete, observed_products)
        self.block.columns[name].values[gaps] = values
        rows = self._rows(target)
        for part in self.layout.changing_with(name):
            span = self.layout.spans[part]
            self.matrix[span, gaps] = incomplete[span] = self.layout.features(part, rows)
        self.products = observed_products + incomplete @ incomplete.T

    def _rows(self, target: Target) -> Block:
        """The target's gaps, in the columns that its terms read."""
        names = {target.name}.union(*(one.term.reads for one in self.layout.derived_from(target.name)))
        return Block(target.gaps, {name: self.block.columns[name].take(target.gaps) for name in names})

    def _log_shares(self, target: Target, fitted: Array, predictors: Array, incomplete: Array) -> tuple[Array, Array]:
        """The categories, and their log probabilities in each gap."""
        known, categories = self.matrix.take(fitted, axis=1), self.layout.codings[target.name].categories
        assert categories is not None
        self.modes[target], drawn = draws.multinomial(
            known[predictors], known[self.layout.spans[target.name]], self.modes.get(target), self.random
        )
        return categories, draws.log_shares(drawn, incomplete[predictors])

    def _number(self, target: Target, incomplete: Array, observed_products: Array) -> Array:
        name, donors = target.name, self.donors[target]
        is_matched = target.method == "matching"
        if self.outcome and not self.outcome.family.link.is_linear:  # the target is the outcome, a count or a cost
            best, predictions = self.outcome.best, self.outcome.drawn @ incomplete
            if not is_matched:
                return self.outcome.simulate(predictions, target.gaps, self.random)
        else:
            row = self.layout.spans[name].start
            fit = draws.linear(observed_products, self.layout.apart_from(name), row, len(donors), self.random)
            best, predictions = fit.best, fit.drawn @ incomplete
            if not is_matched:
                noise = fit.sigma * self.random.standard_normal(len(predictions))
                return self.layout.codings[name].values(predictions + noise)
        chosen = draws.match((best @ self.matrix)[donors], predictions, self.random)
        return self.block.columns[name].values[donors[chosen]]

    def _compatibly(self, target: Target, incomplete: Array) -> Array:
        """The prior is fitted to all rows, since those observed are selected by the outcome that it leaves out."""
        assert self.outcome
        name, everyone = target.name, np.arange(len(self.block))
        predictors = self.layout.apart_from(name, self.layout.outcome)
        gaps = compatible.Gaps(self.layout, name, self._rows(target), incomplete, self.outcome)
        if self.layout.codings[name].categories is not None:
            return gaps.category(*self._log_shares(target, everyone, predictors, incomplete), self.random)
        row = self.layout.spans[name].start
        fit = draws.linear(self.products, predictors, row, len(everyone), self.random)
        prior = compatible.Density.of(self.matrix[row] - fit.best @ self.matrix, fit.sigma, self.random)
        return gaps.number(fit.drawn @ incomplete, prior, self.random)
