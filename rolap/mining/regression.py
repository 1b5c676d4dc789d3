"""Fitting linear scores to a smooth loss, in steps that can be stopped.

Indicators and patterns are nearly sums of each other, which makes plain L-BFGS slow. Here it steps along axes in which
the columns are uncorrelated.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import eye_array

from rolap.mining.odds import log_losses
from rolap.mining.threads import in_parallel, one_thread, spans

Loss = Callable[[np.ndarray, slice], tuple[np.ndarray, np.ndarray]]
"""From the scores of some rows, by unit and row: each row's loss, and its slope in each score."""

_CURVATURE = 0.1  # a guess at the loss's mean one
_SAMPLE_ROWS = 10_000
_MOST_WHITENED = 1500  # columns, since the work grows with their cube
_CELLS_AT_ONCE = 1 << 18
_WORTH_THREADS = 16  # pieces


def logistic(
    matrix: np.ndarray, scales: np.ndarray, labels: np.ndarray, weights: np.ndarray, tell: Callable[[], None]
) -> np.ndarray:
    """The weights by column and class. `matrix` is by row and column, and its last column is of ones, for the bias.

    A weight is charged half the square of its ratio to its column's scale.
    """
    classes = labels.max() + 1
    units, wanted = classes - (classes == 2), labels == np.arange(classes)[:, None]  # two classes share one unit

    def loss(scores: np.ndarray, piece: slice) -> tuple[np.ndarray, np.ndarray]:
        log_odds = np.zeros(wanted[:, piece].shape)
        log_odds[-units:] = scores
        losses, slopes = log_losses(log_odds, wanted[:, piece])
        return losses, slopes[-units:]

    fitted, _ = fit(matrix, units, loss, weights, np.append(1 / scales[:-1] ** 2, 0), 1e-3, tell)
    return np.hstack([-fitted / 2, fitted / 2]) if units == 1 else fitted


def fit(
    matrix: np.ndarray,
    units: int,
    loss: Loss,
    weights: np.ndarray,
    penalties: np.ndarray,
    tolerance: float,
    tell: Callable[[], None],
) -> tuple[np.ndarray, bool]:
    """The weights by column and unit, and whether they settled. Each costs half its square times its penalty."""
    (rows, columns), penalties, shares = matrix.shape, penalties / weights.sum(), weights / weights.sum()
    pieces = [slice(*span) for span in spans(rows, max(_CELLS_AT_ONCE // columns, 256))]

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        tell()
        fitted = point.reshape(units, columns) @ axes
        rounded = fitted.astype(matrix.dtype)

        def part(piece: slice) -> tuple[float, np.ndarray]:
            losses, slopes = loss(rounded @ matrix[piece].T, piece)
            return losses @ shares[piece], (slopes * shares[piece]).astype(matrix.dtype) @ matrix[piece]

        losses, slopes = zip(*(in_parallel if len(pieces) > _WORTH_THREADS else map)(part, pieces), strict=True)
        return sum(losses) + (penalties * fitted**2).sum() / 2, ((sum(slopes) + penalties * fitted) @ axes.T).ravel()

    with one_thread():
        axes = _axes(matrix, weights, penalties)
        limits = {"maxiter": 1000, "gtol": tolerance, "ftol": 1e-14}
        found = minimize(cost, np.zeros(units * columns), jac=True, method="L-BFGS-B", options=limits)
        return (found.x.reshape(units, columns) @ axes).T, found.nit < limits["maxiter"]


def _axes(matrix: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> Any:
    if len(penalties) > _MOST_WHITENED:
        return eye_array(len(penalties))
    some = slice(None, None, -(-len(matrix) // _SAMPLE_ROWS))
    sample = matrix[some] * np.sqrt(_CURVATURE * weights[some, None] / weights[some].sum())
    return np.linalg.inv(np.linalg.cholesky(sample.T @ sample + np.diag(penalties + 1e-9)))
