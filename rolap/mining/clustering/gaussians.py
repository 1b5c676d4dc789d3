"""Fitting a mixture of Gaussians by expectation maximization, with the defaults of scikit-learn's `GaussianMixture`.

The library makes arrays of all rows by all Gaussians. Here they are made for as many rows as stay in the cache.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rolap.mining.threads import in_pieces, spans
from rolap.progress import Progress

_TOLERANCE = 1e-3  # of the mean log-likelihood
_CACHED = 100_000  # numbers


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    roots: np.ndarray  # the Cholesky factors of the precision matrices; of diagonal ones, only a column of the diagonal

    @property
    def square_roots(self) -> np.ndarray:
        return self.roots * np.eye(self.means.shape[1]) if self._is_diagonal else self.roots

    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        """Gaussians by rows, but for a constant."""
        return np.hstack([self._logs(self._centred(rows[slice(*span)])) for span in spans(len(rows), self.piece)])

    @property
    def piece(self) -> int:
        return max(_CACHED // self.means.size, 256)

    def moments(self, rows: np.ndarray, is_hard: bool = False) -> list[np.ndarray]:
        """The log-likelihood, and each Gaussian's share of the rows, of their offsets from it, and of their squares."""
        centred = self._centred(rows)
        shares = self._logs(centred)
        shares -= (greatest := shares.max(axis=0))
        shares = (shares == 0).astype(float) if is_hard else np.exp(shares.clip(-700, out=shares), out=shares)
        shares /= (total := shares.sum(axis=0))
        offsets = (centred @ shares[:, :, None])[:, :, 0]
        if self._is_diagonal:
            squares = np.square(centred, out=centred) @ shares[:, :, None]
        else:
            squares = (centred * shares[:, None]) @ centred.mT
        return [(np.log(total) + greatest).sum(), shares.sum(axis=1), offsets, squares]

    @property
    def _is_diagonal(self) -> bool:
        return bool(self.roots.shape[2] == 1)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.ascontiguousarray(rows.T) - self.means[:, :, None])

    def _logs(self, centred: np.ndarray) -> np.ndarray:
        whitened = self.roots * centred if self._is_diagonal else self.roots.mT @ centred
        diagonals = self.roots[:, :, 0] if self._is_diagonal else self.roots.diagonal(axis1=1, axis2=2)
        logs: np.ndarray = np.einsum("kdn,kdn->kn", whitened, whitened)
        logs *= -0.5
        logs += (np.log(self.weights) + np.log(diagonals).sum(axis=1))[:, None]
        return logs


@dataclass(frozen=True)
class Fitting:
    covariance: str
    floor: float  # is added to every variance
    rounds: int
    progress: Progress

    def fit(self, rows: np.ndarray, centres: np.ndarray) -> tuple[float, Mixture]:
        """The log-likelihood before the last round, and the mixture. Each Gaussian starts from a centre's rows."""
        k, axes = centres.shape
        roots = np.ones((k, axes, 1)) if self.covariance in ("diag", "spherical") else np.tile(np.eye(axes), (k, 1, 1))
        _, mixture = self._round(rows, Mixture(np.ones(k), centres, roots), is_hard=True)
        likelihood = -np.inf
        for _ in range(self.rounds):
            before, (likelihood, mixture) = likelihood, self._round(rows, mixture)
            if abs(likelihood - before) < _TOLERANCE * len(rows):
                break
        return likelihood, mixture

    def bic(self, rows: np.ndarray, centres: np.ndarray) -> float:
        k, axes = centres.shape
        pairs = axes * (axes + 1) // 2
        numbers = k + k * axes + {"full": k * pairs, "tied": pairs, "diag": k * axes, "spherical": k}[self.covariance]
        likelihood, _ = self._round(rows, self.fit(rows, centres)[1])
        return float(numbers * np.log(len(rows)) - 2 * likelihood)

    def _round(self, rows: np.ndarray, mixture: Mixture, is_hard: bool = False) -> tuple[float, Mixture]:
        """The log-likelihood of a mixture, and a better one."""
        moments = partial(mixture.moments, is_hard=is_hard)

        def summed(first: int, last: int) -> list[np.ndarray]:
            totals = moments(rows[first : min(first + mixture.piece, last)])
            for start in range(first + mixture.piece, last, mixture.piece):
                totals = list(map(np.add, totals, moments(rows[start : min(start + mixture.piece, last)])))
            return totals

        size = mixture.piece * max(8, len(rows) // mixture.piece // 8)  # few enough for their sums to fit in memory
        parts = in_pieces(summed, len(rows), size, self.progress, "Fitting Gaussians")
        likelihood, sizes, offsets, squares = map(np.add.reduce, zip(*parts, strict=True))
        sizes += 1e-15
        weights, moves, spreads = sizes / sizes.sum(), offsets / sizes[:, None], squares / sizes[:, None, None]
        return float(likelihood), Mixture(weights, mixture.means + moves, self._roots(weights, moves, spreads))

    def _roots(self, weights: np.ndarray, moves: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """`spreads` are about the old means, from which the new ones lie `moves` away."""
        if self.covariance in ("diag", "spherical"):
            variances = spreads - moves[:, :, None] ** 2
            if self.covariance == "spherical":
                variances[:] = variances.mean(axis=1, keepdims=True)
            return np.asarray((variances + self.floor) ** -0.5)
        covariances = spreads - moves[:, :, None] * moves[:, None]
        if self.covariance == "tied":
            covariances[:] = np.tensordot(weights, covariances, 1)
        return np.linalg.inv(np.linalg.cholesky(covariances + self.floor * np.eye(moves.shape[1]))).mT
