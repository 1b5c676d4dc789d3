"""From scores and counts to probabilities, and how much is left in doubt."""

import numpy as np


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    """The softmax of each row. A row in which every class is impossible gets zeros."""
    best = log_odds.max(axis=1, keepdims=True)
    odds = np.exp(log_odds - np.where(np.isinf(best), 0, best))
    return np.asarray(odds / np.maximum(odds.sum(axis=1, keepdims=True), 1))


def weighted_shares(counts: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Each row's counts by class as shares of its weight, or zeros if it has none."""
    weights = counts * class_weights
    return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(min=1e-300))


def disorder(masses: np.ndarray) -> np.ndarray:
    """The entropy of the classes in nats, times their mass. They lie along the first axis."""
    of_total, of_classes = (mass * np.log(np.maximum(mass, 1e-300)) for mass in (masses.sum(axis=0), masses))
    return np.asarray(of_total - of_classes.sum(axis=0))


def log_losses(log_odds: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its slope in each of the log odds. All are by class and row, which is quicker to sum."""
    log_odds = log_odds - log_odds.max(axis=0)
    odds = np.exp(log_odds)
    totals = odds.sum(axis=0)
    odds /= totals
    odds -= wanted
    return np.log(totals) - (wanted * log_odds).sum(axis=0), odds


def sharpness(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The factor that best makes log odds of the scores: Platt's scaling, less its offset, which changes classes."""
    from scipy.optimize import minimize_scalar

    rows, classes = scores.shape
    wanted = ((labels == np.arange(classes)[:, None]) * rows + 1) / (rows + classes)  # or no factor would be enough
    unit, by_class = abs(scores).mean() or 1, scores.T.copy()

    def surprise(exponent: float) -> float:
        return float(weights @ log_losses(by_class * (np.exp(exponent) / unit), wanted)[0])

    return float(np.exp(minimize_scalar(surprise, bounds=(-8, 8)).x) / unit)
