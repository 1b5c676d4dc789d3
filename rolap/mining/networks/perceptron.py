"""The perceptron rule."""

from collections.abc import Callable

import numpy as np

from rolap.ptree.bits import kernel, reads, writes


def learn(matrix: np.ndarray, steps: np.ndarray, epochs: int, tell: Callable[[], None]) -> np.ndarray:
    """The weights, and then the bias. A row on the wrong side is added in, times its step, whose sign is its class."""
    last, lags = np.zeros((2, matrix.shape[1] + 1))
    for epoch in range(epochs):
        tell()
        if not _epoch(matrix, steps, epoch * len(matrix), last, lags):
            break
    # The last weights are right if a plane can part the classes. If none can they wander, and their mean is best.
    mean = last - lags / (epochs * len(matrix))

    def parts_classes(weights: np.ndarray) -> bool:
        return bool(((np.einsum("ij,j", matrix, weights[:-1]) + weights[-1] > 0) == (steps > 0)).all())

    return np.asarray(last if parts_classes(last) and not parts_classes(mean) else mean)


@kernel(reads("float64", 2), reads("float64"), "int64", *[writes("float64")] * 2, allocates=False)
def _epoch(matrix: np.ndarray, steps: np.ndarray, seen: int, weights: np.ndarray, lags: np.ndarray) -> int:
    """Returns how many rows were wrong. `lags` adds up each change times the rows that were seen before it."""
    wrong, bias = 0, matrix.shape[1]
    for row in range(len(matrix)):
        score, step = 0.0, steps[row]
        for column in range(bias):
            score += weights[column] * matrix[row, column]
        if (score + weights[bias]) * np.sign(step) <= 0:
            wrong += 1
            for column in range(bias + 1):
                change = step * matrix[row, column] if column < bias else step
                weights[column] += change
                lags[column] += change * (seen + row)
    return wrong
