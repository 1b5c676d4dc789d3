"""Mixtures of Gaussians: scikit-learn fits them, and a model keeps only their weights, means and precisions."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Clustered
from rolap.mining.clustering.measure import Measure
from rolap.mining.clustering.placement import placing
from rolap.mining.clustering.space import Space, bounded, vectors
from rolap.mining.dense import Dense
from rolap.mining.model import Model, Predictor
from rolap.mining.ranks import ranked
from rolap.mining.threads import in_parallel, one_thread, stoppably
from rolap.progress import Progress

MOST_BY_DEFAULT = 10
_TRIAL_ROWS = 5000
_PIECE = 16_384  # rows
_MOST_MEMBERSHIPS = 50_000_000
_MOST_COVARIANCES = 20_000_000


def gaussian_mixture(space: Space, k: int | None, covariance: str, progress: Progress, **options: int) -> Clustered:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    class Mixture(GaussianMixture):  # type: ignore[misc]
        def _e_step(self, some: np.ndarray, **given: Any) -> tuple[float, np.ndarray]:
            """On all cores, in pieces that fit in the cache and don't depend on how many cores there are."""
            step, pieces = partial(super()._e_step, **given), np.array_split(some, len(some) // _PIECE + 1)
            means, logs = zip(*in_parallel(step, pieces), strict=True)
            return float(np.average(means, weights=list(map(len, pieces)))), np.concatenate(logs)

    rows = space.learned[: _MOST_MEMBERSHIPS // (k or MOST_BY_DEFAULT)]
    if (k or MOST_BY_DEFAULT) * rows.shape[1] ** 2 > _MOST_COVARIANCES:
        raise MiningError(f"{rows.shape[1]:,} numbers and categories are too many for a mixture. Use kmeans.")
    # The library adds a constant to every variance, which would drown a feature in small units.
    spreads = rows.std(axis=0)
    units = np.where(spreads > 0, spreads.max() if covariance == "spherical" else spreads, 1)
    rows = rows / units
    # An indicator that is constant within a cluster would otherwise outweigh every number.
    floor = 1e-6 if space.cloud.measure.is_numeric else 0.05

    def fitted(count: int, some: np.ndarray) -> Any:
        mixture = Mixture(count, covariance_type=covariance, reg_covar=floor, **options)
        return mixture.fit(some if len(some) > 1 else some[[0, 0]])

    def best_count(trial: np.ndarray) -> int:
        most = min(MOST_BY_DEFAULT, len(ranked(trial.T)[1]), max(len(trial) // (2 * rows.shape[1] + 2), 1))
        trial = _unrounded(trial, np.random.default_rng(options["random_state"]))
        return min(range(1, most + 1), key=lambda count: float(fitted(count, trial).bic(trial)))

    def fit() -> Any:
        with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return fitted(k or best_count(rows[:_TRIAL_ROWS]), rows)

    mixture = stoppably(fit, "Fitting Gaussians", progress)
    roots, count = mixture.precisions_cholesky_, len(mixture.weights_)
    if covariance in ("diag", "spherical"):
        roots = roots.reshape(count, -1, 1) * np.eye(len(units))
    roots = np.broadcast_to(roots, (count, len(units), len(units))) / units[:, None]
    state = {"weights": mixture.weights_, "means": mixture.means_ * units, "roots": roots}
    labels = space.place(lambda some: _log_densities(state, some).argmax(axis=0), progress)
    return space.clustered(labels, state["means"], **state)


def predictor(model: Model) -> Predictor:
    """A row's probability of having come from each Gaussian that was some row's likeliest."""
    dense, is_cluster = Dense.of_state(model.state), model.state["numbers"] >= 0

    def scores(measure: Measure, points: np.ndarray) -> np.ndarray:
        logs = _log_densities(model.state, bounded(vectors(measure, dense, points)))[: len(is_cluster)]
        return np.asarray(softmax(np.where(is_cluster, logs.T, -np.inf), axis=1))

    return placing(model, scores)


def _unrounded(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rounded numbers, such as ages, spread over their steps. Else BIC would give each value a Gaussian of its own."""
    levels = [np.unique(column) for column in rows.T]
    steps = [np.median(np.diff(values)) if len(values) > MOST_BY_DEFAULT else 0 for values in levels]
    return np.asarray(rows + random.uniform(-0.5, 0.5, rows.shape) * steps)


def _log_densities(state: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Gaussians by rows, but for a constant. Each root is the Cholesky factor of a precision matrix."""
    logs = np.empty((len(state["means"]), len(rows)))
    for at, (weight, mean, root) in enumerate(zip(state["weights"], state["means"], state["roots"], strict=True)):
        whitened = root.T @ (rows - mean).T
        logs[at] = np.log(weight) + np.log(root.diagonal()).sum() - np.einsum("ij,ij->j", whitened, whitened) / 2
    return logs
