"""A tree as arrays, which are also what its model stores."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from rolap.errors import MiningError
from rolap.mining.model import Model
from rolap.mining.nodes import Nodes

LEAF = -1


@dataclass(frozen=True)
class Tree(Nodes):
    features: np.ndarray  # the one that a node tests, or LEAF
    thresholds: np.ndarray  # a number below it goes to the first child, and any other to the second. NaN for categories
    routes: np.ndarray  # rows of a node, a category's code and the child that it goes to, in order
    fallbacks: np.ndarray  # the child for a NULL number, and for a category with no route
    had_nulls: np.ndarray  # by feature, in training

    @classmethod
    def of(cls, model: Model) -> Self:
        tree = cls(*(model.state[field.name] for field in fields(cls)))
        if not tree._is_sound(len(model.encoder.features)):
            raise MiningError("The model's state is damaged: it is not a tree. Train it again.")
        return tree

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def first_routes(self) -> np.ndarray:
        return self.routes[:, 0].searchsorted(np.arange(len(self.parents) + 1))

    def _is_sound(self, features: int) -> bool:
        """Whether every step down ends at a later node, since the kernel that walks it checks nothing."""
        size, (inner,) = len(self.parents), np.nonzero(self.features != LEAF)
        if not 0 < size == len(self.features) == len(self.thresholds) == len(self.fallbacks):
            return False
        origins = np.concatenate([inner, inner, inner, self.routes[:, 0]])
        firsts = self.first_children[inner]
        ends = np.concatenate([firsts, firsts + 1, self.fallbacks[inner], self.routes[:, 2]])
        return bool(((origins < ends) & (ends < size)).all() and np.isin(self.features, range(LEAF, features)).all())
