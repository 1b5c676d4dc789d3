"""Logistic regression.

Patterns are nearly sums of each other and of the single features, which makes plain L-BFGS slow. Here it steps along
axes in which the columns are uncorrelated.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import eye_array
from threadpoolctl import ThreadpoolController

from rolap.mining.odds import log_losses
from rolap.mining.threads import in_parallel, spans

_TOLERANCE = 1e-3
_CURVATURE = 0.1  # a guess at the mean of p(1 - p)
_SAMPLE_ROWS = 10_000
_MOST_WHITENED = 1500  # columns, since the work grows with their cube
_CELLS_AT_ONCE = 1 << 18
_WORTH_THREADS = 16  # pieces
_POOLS = ThreadpoolController()


def regression(
    matrix: np.ndarray, scales: np.ndarray, labels: np.ndarray, weights: np.ndarray, tell: Callable[[], None]
) -> np.ndarray:
    """The weights by column and class. `matrix` is by row and column, and its last column is of ones, for the bias.

    A weight is charged half the square of its ratio to its column's scale.
    """
    (rows, columns), classes = matrix.shape, labels.max() + 1
    units, wanted = classes - (classes == 2), labels == np.arange(classes)[:, None]  # two classes share one unit
    penalties, shares = (np.arange(columns) < columns - 1) / scales**2 / weights.sum(), weights / weights.sum()
    pieces = [slice(*span) for span in spans(rows, max(_CELLS_AT_ONCE // columns, 256))]

    def surprise(point: np.ndarray) -> tuple[float, np.ndarray]:
        tell()
        fitted = point.reshape(units, columns) @ axes
        rounded = fitted.astype(matrix.dtype)

        def part(piece: slice) -> tuple[float, np.ndarray]:
            scores = np.zeros(wanted[:, piece].shape)
            scores[-units:] = rounded @ matrix[piece].T
            losses, errors = log_losses(scores, wanted[:, piece])
            return losses @ shares[piece], (errors[-units:] * shares[piece]).astype(matrix.dtype) @ matrix[piece]

        losses, slopes = zip(*(in_parallel if len(pieces) > _WORTH_THREADS else map)(part, pieces), strict=True)
        return sum(losses) + (penalties * fitted**2).sum() / 2, ((sum(slopes) + penalties * fitted) @ axes.T).ravel()

    with _POOLS.limit(limits=1):  # or the sums would depend on the number of threads
        axes = _axes(matrix, weights, penalties)
        limits = {"maxiter": 1000, "gtol": _TOLERANCE, "ftol": 1e-14}
        point = minimize(surprise, np.zeros(units * columns), jac=True, method="L-BFGS-B", options=limits).x
        fitted = (point.reshape(units, columns) @ axes).T
    return np.hstack([-fitted / 2, fitted / 2]) if units == 1 else fitted


def _axes(matrix: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> Any:
    if len(penalties) > _MOST_WHITENED:
        return eye_array(len(penalties))
    some = slice(None, None, -(-len(matrix) // _SAMPLE_ROWS))
    sample = matrix[some] * np.sqrt(_CURVATURE * weights[some, None] / weights[some].sum())
    return np.linalg.inv(np.linalg.cholesky(sample.T @ sample + np.diag(penalties + 1e-9)))
