"""QR triangles. R with R'R = Z'Z stands in for the rows of Z in every least-squares question."""

from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array

_SMALL_CELLS = 20_000
_STRETCH_CELLS = 100_000
MOST_INFLATION = 1e3  # working from cross-products loses about this factor of rounding error: three digits of sixteen


def triangle(rows: Array) -> Array:
    """The square upper triangle of rows-by-columns matrices, over any leading axes."""
    height, width = rows.shape[-2:]
    if rows.ndim == 2 and height >= width and rows.size > _SMALL_CELLS and (quick := _cholesky_qr(rows)) is not None:
        return quick
    root = np.zeros((*rows.shape[:-2], width, width))
    root[..., :height, :] = np.linalg.qr(rows, mode="r")
    return root


def _cholesky_qr(rows: Array) -> Array | None:
    """Eight times as fast as Householder's QR, and used only where the columns are far from dependent."""
    gram = products(rows.T)
    norms = np.sqrt(gram.diagonal())
    scale = np.where(norms > 0, norms, 1.0)
    gram /= np.outer(scale, scale)
    np.fill_diagonal(gram, 1.0)
    try:
        root = np.linalg.cholesky(gram, upper=True)
    except np.linalg.LinAlgError:
        return None
    inflation = np.square(invert(root)).sum(axis=1).max()
    return root * norms if inflation < MOST_INFLATION + 4 * len(root) else None


def invert(upper: Array) -> Array:
    """The inverse of upper triangles, over any leading axes. Halving a large one does an eighth of LU's work."""
    size = upper.shape[-1]
    if size <= 64:
        return np.linalg.inv(upper)
    half, inverse = size // 2, np.zeros_like(upper)
    first = inverse[..., :half, :half] = invert(upper[..., :half, :half])
    second = inverse[..., half:, half:] = invert(upper[..., half:, half:])
    inverse[..., :half, half:] = -first @ upper[..., :half, half:] @ second
    return inverse


def pooled(roots: Array) -> Array:
    """The triangle of all the rows behind a stack of triangles."""
    rows = roots.reshape(-1, roots.shape[-1])
    return triangle(rows[rows.any(axis=1)])


def products(columns: Array, others: Array | None = None) -> Array:
    """Cross-products over the rows of columns-by-rows matrices. Unlike `@`, np.dot frees the GIL for a small result."""
    return np.dot(columns, (columns if others is None else others).T)


def weighted_products(columns: Array, factors: Array) -> Array:
    """`products` of the rows times their factors, a stretch at a time so that the scaled rows stay in the cache."""
    step = max(_STRETCH_CELLS // len(columns), 4 * len(columns))
    stretches = (slice(start, start + step) for start in range(0, max(len(factors), 1), step))
    return np.sum([products(columns[:, rows] * factors[rows]) for rows in stretches], axis=0)


def downdated(root: Array, removed: Array) -> Array | None:
    """The triangle without some of its rows, given theirs; None if they hold too much of it for this to be accurate."""
    if not root.diagonal().all():
        return None
    left = np.eye(len(root)) - gram(removed @ invert(root))
    return np.linalg.cholesky(left, upper=True) @ root if np.linalg.eigvalsh(left)[0] > 0.01 else None


def gram(matrices: Array) -> Array:
    return matrices.mT @ matrices


@dataclass(frozen=True)
class Triangle:
    """A summary of rows."""

    root: Array

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(pooled(np.array([self.root, other.root])))
