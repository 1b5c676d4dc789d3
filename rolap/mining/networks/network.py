"""Layers of weighted sums. A linear model has one, and a kernel SVM has one after its kernel."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rolap.mining.dense import Dense
from rolap.mining.threads import spans

_CELLS_AT_ONCE = 1 << 17


class Activation(NamedTuple):
    signal: Callable[[np.ndarray], np.ndarray]  # from a unit's sum
    slope: Callable[[np.ndarray], np.ndarray]  # from its signal


ACTIVATIONS = {
    "sigmoid": Activation(lambda sums: 0.5 + 0.5 * np.tanh(0.5 * sums), lambda out: out * (1 - out)),  # no overflow
    "tanh": Activation(np.tanh, lambda out: 1 - out * out),
    "relu": Activation(lambda sums: np.maximum(sums, 0), lambda out: out > 0),
}


@dataclass(frozen=True)
class Kernel:
    """An SVM's kernel. Rows get two more columns, so that one product of matrices does nearly all the work."""

    options: Mapping[str, Any]

    def left(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([rows, np.ones(len(rows)), np.einsum("ij,ij->i", rows, rows)])

    def right(self, lefts: np.ndarray) -> np.ndarray:
        gamma, rows, ones, squares = self.options["gamma"], lefts[:, :-2], lefts[:, -2], lefts[:, -1]
        if self.options["kernel"] == "polynomial":
            return np.vstack([gamma * rows.T, ones, 0 * ones])
        return np.vstack([2 * gamma * rows.T, -gamma * squares, -gamma * ones])

    def __call__(self, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
        products = lefts @ rights
        if self.options["kernel"] == "polynomial":
            return np.asarray(math.prod([products] * self.options["degree"]))
        return np.asarray(np.exp(products, out=products))


@dataclass(frozen=True)
class Network:
    dense: Dense
    layers: list[np.ndarray]  # each is inputs by units, with the biases as its last row
    options: Mapping[str, Any]
    vectors: np.ndarray | None = None  # an SVM's support vectors
    sharpness: float = 1  # what the outputs are multiplied by to make them log odds

    @staticmethod
    def of_state(state: Mapping[str, np.ndarray], options: Mapping[str, Any]) -> "Network":
        layers = [state[f"layer_{at}"] for at in range(sum(name.startswith("layer_") for name in state))]
        return Network(Dense.of_state(state), layers, options, state.get("vectors"), float(state["sharpness"]))

    @property
    def state(self) -> dict[str, np.ndarray]:
        state = self.dense.state | {f"layer_{at}": layer for at, layer in enumerate(self.layers)}
        state["sharpness"] = np.array(self.sharpness)
        return state if self.vectors is None else state | {"vectors": self.vectors}

    def outputs(self, matrix: np.ndarray) -> np.ndarray:
        """The last layer's sums. Two classes share one unit, which speaks for the second."""
        outputs = np.empty((len(matrix), self.layers[-1].shape[1]))
        kernel = Kernel(self.options)
        vectors = None if self.vectors is None else kernel.right(kernel.left(self.vectors))
        for piece in pieces(len(matrix), max(map(len, self.layers))):
            signals = matrix[piece] if vectors is None else kernel(kernel.left(matrix[piece]), vectors)
            for hidden in self.layers[:-1]:
                signals = ACTIVATIONS[self.options["activation"]].signal(signals @ hidden[:-1] + hidden[-1])
            outputs[piece] = signals @ self.layers[-1][:-1] + self.layers[-1][-1]
        return outputs


def pieces(rows: int, width: int) -> list[slice]:
    """So many rows at a time that a matrix of this width stays in the cache."""
    return [slice(*span) for span in spans(rows, max(_CELLS_AT_ONCE // width, 64))]


def by_class(outputs: np.ndarray) -> np.ndarray:
    """A column for each class, where two shared one."""
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
