"""Putting a decision tree to use."""

from functools import cache

import numpy as np
import pyarrow as pa

from rolap.mining.features import Encoded
from rolap.mining.model import Guess, Model, Predictor
from rolap.mining.shown import leaf_rules, tree_table
from rolap.mining.trees.tree import Tree
from rolap.mining.trees.wording import Wording


def predictor(model: Model) -> Predictor:
    from rolap.mining.trees.walking import leaves_of

    trained, features = Tree.of(model), model.encoder.features
    steps = trained.features, trained.first_children, trained.first_routes, trained.fallbacks, trained.thresholds
    wordings = Wording(trained, features), Wording(trained, features, complete=True)
    # The first code of each category that training did not meet, and so a plain condition does not speak of.
    strange = [
        np.inf if feature.is_number else feature.null_code + had_null
        for feature, had_null in zip(features, trained.had_nulls, strict=True)
    ]
    strange_codes, is_nullable = np.array(strange)[:, None], trained.had_nulls[:, None]
    is_tested = np.isin(range(len(features)), trained.features)

    @cache
    def reason(key: int) -> bytes:
        return wordings[key % 2].path(key // 2).encode()

    def predict(columns: Encoded) -> Guess:
        values = np.array(columns, np.float64)
        leaves = leaves_of(values, *steps, trained.routes)
        is_strange = ((values >= strange_codes) | (np.isnan(values) & ~is_nullable))[is_tested].any(axis=0)
        keys = pa.array(2 * leaves + is_strange).dictionary_encode()
        reasons = pa.array(list(map(reason, keys.dictionary.to_pylist())), pa.binary()).view(pa.string())
        return Guess(trained.shares[leaves], reasons.take(keys.indices))

    return predict


def rules(model: Model) -> pa.Table:
    trained = Tree.of(model)
    return leaf_rules(model, trained, Wording(trained, model.encoder.features).path)


def tree(model: Model) -> pa.Table:
    trained = Tree.of(model)
    return tree_table(model, trained, Wording(trained, model.encoder.features).branch)
