"""From a classifier's scores to probabilities."""

import numpy as np


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    """The softmax of each row. A row in which every class is impossible gets zeros."""
    best = log_odds.max(axis=1, keepdims=True)
    odds = np.exp(log_odds - np.where(np.isinf(best), 0, best))
    return np.asarray(odds / np.maximum(odds.sum(axis=1, keepdims=True), 1))


def sharpness(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The factor that best makes log odds of the scores: Platt's scaling, less its offset, which changes classes."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    rows, classes = scores.shape
    wanted = (np.eye(classes)[labels] * rows + 1) / (rows + classes)  # short of certain, or no factor is enough
    unit = abs(scores).mean() or 1

    def surprise(exponent: float) -> float:
        return -float(weights @ (wanted * log_softmax(scores / unit * np.exp(exponent), axis=1)).sum(axis=1))

    return float(np.exp(minimize_scalar(surprise, bounds=(-8, 8)).x) / unit)
