"""Improves a root of the target's covariance, from pilot lanes that may be worth few independent draws.

A sample covariance of few draws has directions of almost no variance, in which a walk would stop exploring
and so never learn better. Here some lanes choose the directions and the others measure the variance along
them, which noise can't make small (Lam, 2016).
"""

import numpy as np

from hastings_sampler.graph import Array

_FOLDS = 4
# In one window, a variance shrinks to no less than this share.
_LEAST_SHARE = 1e-4


def _variances(rows: Array) -> Array:
    return np.asarray(np.maximum(np.mean(rows**2, axis=0), _LEAST_SHARE))


def _rescaled(widths: Array, rows: Array, ess: float) -> Array:
    """The changes in log variance are shrunk towards their mean, as far as noise explains them."""
    changes = np.log(_variances(rows / widths))
    kept = max(1 - 1 / (ess * changes.var() + 1e-300), 0)
    return np.asarray(widths * np.exp((changes.mean() + kept * (changes - changes.mean())) / 2))


def reshaped(root: Array, deviations: Array, ess: float) -> Array:
    """`root` is lower triangular, or a vector of widths. `deviations` are (lane, draw, coordinate)."""
    size = len(root)
    if root.ndim == 1:
        return _rescaled(root, deviations.reshape(-1, size), max(ess, len(deviations)))
    widths = np.linalg.norm(root, axis=1)
    white = deviations / widths @ np.linalg.inv(root / widths[:, None]).T
    folds, roots = np.arange(len(white)) % _FOLDS, []
    for fold in range(_FOLDS):
        choosing, measuring = (white[lanes].reshape(-1, size) for lanes in (folds != fold, folds == fold))
        directions = np.linalg.eigh(choosing.T @ choosing)[1]
        roots.append(directions * np.sqrt(_variances(measuring @ directions) / _FOLDS))
    # The Cholesky factor of the folds' mean, without squaring its condition number.
    lower = np.linalg.qr(np.concatenate(roots, axis=1).T).R.T
    return np.asarray(root @ (lower * np.sign(lower.diagonal())))
