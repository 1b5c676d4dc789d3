"""Layers of weighted sums. A linear model has one, and a kernel SVM has one after its kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rolap.mining.dense import Dense
from rolap.mining.threads import spans

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": lambda sums: 0.5 + 0.5 * np.tanh(0.5 * sums),  # which cannot overflow
    "tanh": np.tanh,
    "relu": lambda sums: np.maximum(sums, 0),
}
_CELLS_AT_ONCE = 1 << 19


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
        for start, end in spans(len(matrix), max(_CELLS_AT_ONCE // max(map(len, self.layers)), 64)):
            signals = matrix[start:end] if self.vectors is None else self._kernel(matrix[start:end], self.vectors)
            for hidden in self.layers[:-1]:
                signals = _ACTIVATIONS[self.options["activation"]](signals @ hidden[:-1] + hidden[-1])
            outputs[start:end] = signals @ self.layers[-1][:-1] + self.layers[-1][-1]
        return outputs

    def _kernel(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        gamma = self.options["gamma"]
        products: np.ndarray = (gamma * rows) @ vectors.T
        if self.options["kernel"] == "polynomial":
            return np.asarray((products + 1) ** self.options["degree"])
        products *= 2
        products -= gamma * np.einsum("ij,ij->i", vectors, vectors)
        products -= gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
        return np.asarray(np.exp(products, out=products))


def by_class(outputs: np.ndarray) -> np.ndarray:
    """A column for each class, where two shared one."""
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
