"""Clusters that are Gaussians: how many, in which units, and a model that keeps their weights, means and precisions."""

from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Clustered
from rolap.mining.clustering.gaussians import Fitting, Mixture
from rolap.mining.clustering.kmeans import best_start
from rolap.mining.clustering.measure import Measure
from rolap.mining.clustering.placement import placing
from rolap.mining.clustering.space import Space, bounded, euclidean, vectors
from rolap.mining.dense import Dense
from rolap.mining.model import Model, Predictor
from rolap.mining.ranks import ranked
from rolap.progress import Progress

MOST_BY_DEFAULT = 10
_TRIAL_ROWS = 5000
_STARTS, _ROUNDS_OF_A_START = 2, 100  # of k-means
_MOST_MEMBERSHIPS = 50_000_000
_MOST_COVARIANCES = 20_000_000


def gaussian_mixture(
    space: Space, k: int | None, covariance: str, restarts: int, rounds: int, seed: int, progress: Progress
) -> Clustered:
    rows = space.learned[: _MOST_MEMBERSHIPS // (k or MOST_BY_DEFAULT)]
    if (k or MOST_BY_DEFAULT) * rows.shape[1] ** 2 > _MOST_COVARIANCES:
        raise MiningError(f"{rows.shape[1]:,} numbers and categories are too many for a mixture. Use kmeans.")
    # A constant is added to every variance, which would drown a feature in small units.
    spreads = rows.std(axis=0)
    units = np.where(spreads > 0, spreads.max() if covariance == "spherical" else spreads, 1)
    rows = rows / units
    # An indicator that is constant within a cluster would otherwise outweigh every number.
    fitting = Fitting(covariance, 1e-6 if space.cloud.measure.is_numeric else 0.05, rounds, progress)
    plain = replace(space.cloud, measure=euclidean(space.cloud.measure, space.dense), rows=None, has_gaps=False)

    def start(some: np.ndarray, count: int, attempt: int = 0) -> np.ndarray:
        return best_start(replace(plain, points=some), count, _STARTS, _ROUNDS_OF_A_START, seed + attempt, progress)

    def best_count(trial: np.ndarray) -> int:
        most = min(MOST_BY_DEFAULT, len(ranked(trial.T)[1]), max(len(trial) // (2 * rows.shape[1] + 2), 1))
        trial = _unrounded(trial, np.random.default_rng(seed))
        return min(range(1, most + 1), key=lambda count: fitting.bic(trial, start(trial, count)))

    with _thread_pools().limit(limits=1):  # with more of BLAS's threads, the sums would depend on their number
        count = k or best_count(rows[:_TRIAL_ROWS])
        _, fitted = max((fitting.fit(rows, start(rows, count, at)) for at in range(restarts)), key=lambda fit: fit[0])
        mixture = Mixture(fitted.weights, fitted.means * units, fitted.roots / units[:, None])
        labels = space.place(lambda some: mixture.log_densities(some).argmax(axis=0), progress)
    return space.clustered(
        labels, mixture.means, weights=mixture.weights, means=mixture.means, roots=mixture.square_roots
    )


def predictor(model: Model) -> Predictor:
    """A row's probability of having come from each Gaussian that was some row's likeliest."""
    dense, is_cluster = Dense.of_state(model.state), model.state["numbers"] >= 0
    mixture = Mixture(model.state["weights"], model.state["means"], model.state["roots"])

    def scores(measure: Measure, points: np.ndarray) -> np.ndarray:
        logs = mixture.log_densities(bounded(vectors(measure, dense, points)))[: len(is_cluster)]
        logs = np.where(is_cluster, logs.T, -np.inf)
        return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)))

    return placing(model, scores)


def _unrounded(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rounded numbers, such as ages, spread over their steps. Else BIC would give each value a Gaussian of its own."""
    levels = [np.unique(column) for column in rows.T]
    steps = [np.median(np.diff(values)) if len(values) > MOST_BY_DEFAULT else 0 for values in levels]
    return np.asarray(rows + random.uniform(-0.5, 0.5, rows.shape) * steps)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes longer than fitting a small table."""
    return ThreadpoolController()
