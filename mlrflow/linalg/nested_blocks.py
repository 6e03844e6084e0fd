"""Solves with the cross-products A = Z'Z of random effects whose factors nest, one small block for each group.

A factor with G groups has q effects in each, whose covariance relative to the residual variance is Ψ = ΛΛ'. With
H = I + ZΨZ', a mixed model needs log|H|, (I + AΨ)⁻¹Z'v = Z'H⁻¹v, and each group's block of Z'H⁻¹Z. Eliminating the
factors from the innermost outwards gives all three without filling anything in.

Stacks of blocks have the group as their last axis, so that the arithmetic runs over long vectors. Among Z's columns,
effect j of group g comes at jG + g, and factors follow each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlrflow.columns import Array
from mlrflow.linalg.effect_covariance import EffectCovariance, NestedPart


def times(left: Array, right: Array) -> Array:
    """The product of two stacks, group by group. Either may be one matrix for all groups."""
    return np.einsum("ij...,jk...->ik...", left, right)


def transposed(stack: Array) -> Array:
    return stack.swapaxes(0, 1)


def _cholesky(stack: Array) -> Array:
    """The upper triangles R with R'R equal to each block."""
    upper = np.zeros_like(stack)
    for at in range(len(stack)):
        row = stack[at, at:] - np.einsum("ig,ijg->jg", upper[:at, at], upper[:at, at:])
        upper[at, at:] = row / np.sqrt(row[0])
    return upper


def _inverted(upper: Array) -> Array:
    inverse = np.zeros_like(upper)
    for at in reversed(range(len(upper))):
        inverse[at] = -np.einsum("ig,ijg->jg", upper[at, at + 1 :], inverse[at + 1 :])
        inverse[at, at] = 1.0
        inverse[at] /= upper[at, at]
    return inverse


@dataclass(frozen=True, eq=False)
class Level:
    """One factor. Its groups hold q effects, and lie within groups of the outer factors, which hold a in all."""

    own: Array  # q by q by G
    outer: Array  # q by a by G
    parents: Array  # each group's group in the next factor; zeros in the last

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        order = np.argsort(self.parents, kind="stable")
        return order, np.flatnonzero(np.diff(self.parents[order], prepend=-1))

    def sum_by_parent(self, stack: Array) -> Array:
        order, starts = self._runs
        return np.add.reduceat(stack[..., order], starts, axis=-1)


class _Eliminated(NamedTuple):
    """A level's blocks D and N of A, once the inner levels are gone."""

    own: Array
    outer: Array
    r_factor: Array  # of W = I + Λ'DΛ
    shrinkage: Array  # M = (I + DΨ)⁻¹ = Λ⁻ᵀW⁻¹Λ'
    spread: Array  # K = ΨM: the effects' covariance given the rows and the outer effects


class NestedSystem:
    def __init__(self, levels: Sequence[Level], loadings: Sequence[Array]) -> None:
        """`loadings` are each factor's Λ, which must have an inverse."""
        self.levels, self.loadings, self.log_determinant = levels, loadings, 0.0
        self.eliminated: list[_Eliminated] = []
        lost = np.zeros((sum(map(len, loadings)),) * 2 + (1,))  # what the inner levels have taken from A
        for level, loading in zip(levels, loadings, strict=True):
            q = len(loading)
            own, outer = level.own - lost[:q, :q], level.outer - lost[:q, q:]
            r_factor = _cholesky(times(times(loading.T, own), loading) + np.eye(q)[..., None])
            inverse = _inverted(r_factor)
            half = times(inverse, transposed(times(loading, inverse)))
            spread = times(loading, half)
            self.eliminated.append(_Eliminated(own, outer, r_factor, times(np.linalg.inv(loading).T, half), spread))
            self.log_determinant += 2 * np.log(np.diagonal(r_factor)).sum()
            lost = level.sum_by_parent(lost[q:, q:] + times(transposed(outer), times(spread, outer)))

    def solve(self, products: Array) -> Array:
        """From Z'v to Z'H⁻¹v, with a column for each v."""
        remainders = self._remainders(products, [block.spread for block in self.eliminated])
        return _joined([block.shrinkage for block in self.eliminated], remainders)

    def whitening(self, products: Array) -> Array:
        """From Z'v to the c for which v - Zc = Tv, where T'T = H⁻¹: rows with covariance H become independent.

        For one level, c = Λ(R + I)⁻¹R⁻ᵀΛ'Z'v. This is Andrews' (1968) square-root update.
        """
        gains = []
        for loading, block in zip(self.loadings, self.eliminated, strict=True):
            left = times(loading, _inverted(block.r_factor + np.eye(len(loading))[..., None]))
            gains.append(times(left, transposed(times(loading, _inverted(block.r_factor)))))
        return _joined(gains, self._remainders(products, gains))

    def _remainders(self, products: Array, gains: Sequence[Array]) -> list[Array]:
        """Each level's products, less the inner levels' part and the outer levels' effects: `gains` times theirs."""
        width, remainders = products.shape[1], []
        lost = np.zeros((sum(map(len, self.loadings)), width, 1))
        for level, block in zip(self.levels, self.eliminated, strict=True):
            q, _, count = level.own.shape
            remainders.append(np.subtract(products[: q * count].reshape(q, count, width).mT, lost[:q], order="C"))
            products = products[q * count :]
            lost = level.sum_by_parent(lost[q:] + times(times(transposed(block.outer), block.spread), remainders[-1]))
        effects = lost[..., self.levels[-1].parents]  # none lie outside the last level
        for outer in range(len(self.levels) - 1, 0, -1):
            effects = np.concatenate([times(gains[outer], remainders[outer]), effects])
            effects = effects[..., self.levels[outer - 1].parents]
            remainders[outer - 1] -= times(self.eliminated[outer - 1].outer, effects)
        return remainders

    def precisions(self) -> list[Array]:
        """For each factor, the groups' blocks of Z'H⁻¹Z: MD - (MN)C(MN)', where C is the outer effects' covariance."""
        blocks, spread = [], np.zeros((0, 0, 1))
        for level, block in zip(reversed(self.levels), reversed(self.eliminated), strict=True):
            spread = spread[..., level.parents]
            shrunk, passed = times(block.shrinkage, block.outer), times(block.spread, block.outer)
            blocks.append(times(block.shrinkage, block.own) - times(times(shrunk, spread), transposed(shrunk)))
            across = -times(passed, spread)
            top = np.concatenate([block.spread - times(across, transposed(passed)), across], axis=1)
            spread = np.concatenate([top, np.concatenate([transposed(across), spread], axis=1)])
        return blocks[::-1]

    def effect_covariance(self) -> EffectCovariance:
        pairs = zip(self.levels, self.eliminated, strict=True)
        return EffectCovariance(
            [NestedPart(one.spread, times(one.spread, one.outer), level.parents) for level, one in pairs]
        )


def _joined(stacks: Sequence[Array], columns: Sequence[Array]) -> Array:
    """Each level's stack times its columns, with a row for each column of Z."""
    return np.concatenate([times(*pair).mT.reshape(-1, pair[1].shape[1]) for pair in zip(stacks, columns, strict=True)])
