"""Biased estimators along their whole path, from a triangle. Each gives candidates by shifted coefficients."""

from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array

_PATH_LENGTH = 100
_JITTER = 1e-12  # keeps the active set's system solvable when its columns are dependent


@dataclass(frozen=True, eq=False)
class Standardized:
    """Centred predictors and outcome with unit norm, compressed to at most as many rows as columns."""

    predictors: Array
    outcome: Array
    means: Array
    spreads: Array  # standard deviations with divisor n, as glmnet has them; infinite for a constant predictor

    @classmethod
    def of(cls, r_factor: Array) -> "Standardized":
        centred = r_factor[1:, 1:][r_factor[1:].any(axis=1)]
        norms = np.linalg.norm(centred, axis=0)
        norms[norms <= 1e-12 * np.linalg.norm(r_factor[:, 1:], axis=0)] = np.inf
        spreads = norms / abs(r_factor[0, 0])
        spreads[-1] = spreads[-1] if np.isfinite(spreads[-1]) else 1.0
        return cls(centred[:, :-1] / norms[:-1], centred[:, -1] / norms[-1], r_factor[0, 1:] / r_factor[0, 0], spreads)

    def restored(self, standardized: Array) -> Array:
        slopes = standardized * self.spreads[-1] / self.spreads[:-1]
        return np.column_stack([self.means[-1] - slopes @ self.means[:-1], slopes])


def penalties(data: Standardized, mixture: float, n: int) -> Array:
    """glmnet's grid, falling from the least penalty that leaves every lasso slope at zero."""
    return penalty_grid(data.outcome @ data.predictors * data.spreads[-1], mixture, n)


def penalty_grid(gradient: Array, mixture: float, n: int) -> Array:
    """From the loss's gradient in the standardized slopes, where they are all zero."""
    span = 1e-4 if n > len(gradient) else 1e-2
    return (
        np.abs(gradient).max()
        / max(mixture, 1e-3)
        * np.geomspace(1, span * (1e-2 if mixture == 0 else 1), _PATH_LENGTH)
    )


def elastic_net(data: Standardized, grid: Array, mixture: float) -> Array:
    """Minimizes RSS / 2n + penalty (mixture |b|_1 + (1 - mixture) |b|^2 / 2 sd(y)), as glmnet does."""
    scaled = grid / data.spreads[-1]
    if mixture == 0:
        loadings, singular, scores = _components(data)
        return data.restored((singular * scores / (singular**2 + scaled[:, None])) @ loadings)
    gram, target = data.predictors.T @ data.predictors, data.outcome @ data.predictors
    slopes = np.zeros(len(target))
    path = [_active_set(gram, target, level * mixture, level * (1 - mixture), slopes).copy() for level in scaled]
    return data.restored(np.array(path))


def penalized_slopes(gram: Array, target: Array, penalty: float, mixture: float, start: Array) -> Array:
    """Minimizes b'Gb / 2 - t'b + penalty (mixture |b|_1 + (1 - mixture) |b|² / 2)."""
    if mixture == 0:
        return np.linalg.solve(gram + np.eye(len(target)) * (penalty + _JITTER), target)
    return _active_set(gram, target, penalty * mixture, penalty * (1 - mixture), start.copy())


def _active_set(gram: Array, target: Array, lasso: float, ridge: float, slopes: Array) -> Array:
    """Improves `slopes` in place to the exact minimum (feature-sign search; Lee, Battle, Raina and Ng 2006).

    With the signs fixed the problem is linear. Walk towards its solution, dropping any slope that reaches zero; on
    arrival, admit the columns that break the optimality conditions.
    """
    signs = np.sign(slopes)
    for _ in range(100 + 20 * len(slopes)):
        active = np.flatnonzero(signs)
        rows = gram[active]
        system = rows[:, active] + np.eye(len(active)) * (ridge + _JITTER)
        goal, now = np.linalg.solve(system, target[active] - lasso * signs[active]), slopes[active]
        reach = np.where(goal * signs[active] < 0, now / (now - goal), 1.0)
        step = reach.min(initial=1.0)
        slopes[active] = now + step * (goal - now)
        if step < 1:
            slopes[active[reach == step]] = signs[active[reach == step]] = 0.0
            continue
        pull = target - goal @ rows
        entering = (np.abs(pull) > lasso + 1e-11) & (signs == 0)
        if not entering.any():
            break
        signs[entering] = np.sign(pull[entering])
    return slopes


def principal_components(data: Standardized, counts: Array) -> Array:
    """pls::pcr with scale = TRUE."""
    loadings, singular, scores = _components(data)
    return _cumulative(data, (scores / singular)[:, None] * loadings, counts)


def partial_least_squares(data: Standardized, counts: Array) -> Array:
    """pls::plsr with scale = TRUE, by NIPALS deflation."""
    remaining, steps = data.predictors.copy(), []
    rotations = loadings = np.zeros((0, remaining.shape[1]))
    for _ in range(int(counts.max())):
        weights = data.outcome @ remaining
        scores = remaining @ weights
        size = np.linalg.norm(scores)
        if size < 1e-15:
            break
        rotation, scores = (weights - (loadings @ weights) @ rotations) / size, scores / size
        rotations, loadings = np.vstack([rotations, rotation]), np.vstack([loadings, scores @ remaining])
        remaining -= np.outer(scores, loadings[-1])
        steps.append(rotation * (scores @ data.outcome))
    return _cumulative(data, np.reshape(steps, (-1, remaining.shape[1])), counts)


def _components(data: Standardized) -> tuple[Array, Array, Array]:
    left, singular, right = np.linalg.svd(data.predictors, full_matrices=False)
    real = singular > 1e-10
    return right[real], singular[real], data.outcome @ left[:, real]


def _cumulative(data: Standardized, steps: Array, counts: Array) -> Array:
    totals = np.cumsum(np.vstack([np.zeros(steps.shape[1]), steps]), axis=0)
    return data.restored(totals[np.minimum(counts.astype(int), len(steps))])
