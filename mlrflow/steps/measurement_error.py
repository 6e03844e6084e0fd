"""Slopes corrected for attenuation by the method of moments (Fuller 1987), with sandwich standard errors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlrflow.columns import Array, Block
from mlrflow.config.standard_errors import Errors
from mlrflow.engine.covariance import Covariance, covariance
from mlrflow.engine.least_squares import LeastSquares, Residuals
from mlrflow.engine.triangles import products
from mlrflow.errors import ModelError, listing
from mlrflow.formula import Name
from mlrflow.steps.base import Context, NotApplicable
from mlrflow.steps.inference import Inference


@dataclass(frozen=True, eq=False)
class _Corrected:
    fit: LeastSquares  # with the corrected slopes
    noise: Array  # the share of each column's variance that is error

    def residuals(self, block: Block) -> Residuals:
        return _CorrectedResiduals(block, self.fit, self.noise)


class _CorrectedResiduals(Residuals):
    def __init__(self, block: Block, fit: LeastSquares, noise: Array) -> None:
        super().__init__(block, fit)
        self.noise = noise

    def scores(self, leverage_power: float) -> Array:
        """The estimating equation adds back each row's share of the error variance."""
        solution = self.fit.solution
        centred = self.matrix[:-1] - np.outer(solution.root[0, :-1] / solution.root[0, 0], self.matrix[0])
        return super().scores(0.0) + (solution.inverse.T * (self.noise * solution.shifted)) @ np.square(centred)

    def score_products(self, leverage_power: float) -> Array:
        return products(self.scores(leverage_power))


async def corrected(context: Context, inference: Inference, reliabilities: Mapping[str, float]) -> Inference:
    fit = inference.fit
    design, solution = fit.design, fit.solution
    plain = {term.label: term.start for term in design.alone if not term.parts[0][0].levels}
    if others := [name for name in reliabilities if str(Name(name)) not in plain]:
        raise NotApplicable(f"{listing(others)} must enter as a plain number, in no interaction or function")
    if not design.formula.intercept or not solution.kept.all():
        raise NotApplicable("it needs an intercept and no aliased column")
    noise = np.zeros(design.width)
    for name, reliability in reliabilities.items():
        noise[plain[str(Name(name))]] = 1 - reliability
    error_squares = noise * np.square(solution.root[1:, :-1]).sum(axis=0)
    signal = np.eye(design.width) - (solution.inverse.T * error_squares) @ solution.inverse
    effects = np.linalg.solve(signal, solution.effects) if np.linalg.eigvalsh(signal)[0] > 1e-10 else None
    if effects is None or effects @ solution.effects - solution.effects @ solution.effects > solution.rss:
        raise ModelError(
            f"the reliability of {listing(reliabilities)} is impossibly low for these data: the other variables explain"
            " more of its variance than it says is real. Raise 'reliability' under 'variables'."
        )
    moved = replace(fit, solution=replace(solution, shifted=solution.inverse @ effects))
    errors = context.spec.se if context.spec.se.kind in ("cluster", "newey_west") else Errors(type="hc1")
    middle = await covariance(context.table, moved, errors, context.spec.order, _Corrected(moved, noise))
    bread = np.linalg.inv(signal)
    return Inference(moved, Covariance(bread @ middle.matrix @ bread, middle.df), inference.level)
