"""From examples to a finished tree, and the scores of the splits that could be its first."""

import math
from array import array
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rolap.mining.bins import cut_between
from rolap.mining.features import Encoder, Feature
from rolap.mining.nodes import Nodes
from rolap.mining.odds import disorder
from rolap.mining.training import Examples
from rolap.mining.trees.growing import Growth, Limits, grow
from rolap.mining.trees.tree import LEAF, Tree
from rolap.progress import Progress, silent


def train(examples: Examples, limits: Limits, confidence: float | None, progress: Progress) -> Tree:
    """With no `confidence`, it is not pruned."""
    weights = examples.relative_weights  # since pruning takes a weight for a number of rows
    growth = grow(examples, weights, limits, progress)
    if confidence:
        growth = _with_only(growth, *Nodes(growth.parents, growth.counts, weights).pruned(confidence, growth.is_gamble))
    features, ends, values = examples.encoder.features, growth.ends, growth.values
    origins = growth.parents[ends]
    is_number = np.array([feature.is_number for feature in features])[growth.features[origins]]
    routes = np.column_stack([origins, values, ends])[~is_number].astype(np.int64)
    had_nulls = [
        np.isnan(column).any() if feature.is_number else feature.null_code in column
        for feature, column in zip(features, examples.columns, strict=True)
    ]
    return Tree(
        parents=growth.parents,
        counts=growth.counts,
        features=growth.features,
        thresholds=_thresholds(growth, is_number & ~np.isnan(values), features),
        routes=routes[np.lexsort((routes[:, 1], routes[:, 0]))],
        fallbacks=_fallbacks(growth),
        class_weights=weights,
        had_nulls=np.array(had_nulls),
    )


def best_split_scores(examples: Examples, criterion: str, progress: Progress) -> pa.Table:
    rows: list[tuple[Any, ...]] = []
    for feature, column in zip(examples.encoder.features, examples.columns, strict=True):
        progress("Scoring splits", len(rows) / len(examples.columns))
        alone = replace(examples, encoder=Encoder((feature,)), columns=[column])
        stump = train(alone, Limits(criterion, 1, feature.codes, max_depth=1, charges=False), None, silent)
        weights, shares = stump.counts @ stump.class_weights, stump.shares
        branches = slice(1 if len(shares) > 1 else 0, None)  # a constant feature has the root for its one branch
        sizes = weights[branches] / weights[0]
        gain, spread = max(_entropy(shares[0]) - sizes @ _entropy(shares[branches]), 0), _entropy(sizes)
        threshold = stump.thresholds[0] if np.isfinite(stump.thresholds[0]) else None
        gini = 1 - sizes @ np.square(shares[branches]).sum(axis=1)
        rows.append((feature.name, threshold, gain, gain / spread if spread else 0, gini))
    rows.sort(key=lambda row: round({"gain": -row[2], "gain_ratio": -row[3], "gini": row[4]}[criterion], 10))
    numbers = dict.fromkeys(("threshold", "gain", "gain_ratio", "gini"), pa.float64())
    return pa.table(list(zip(*rows, strict=True)), schema=pa.schema({"feature": pa.string(), **numbers}))


def _entropy(shares: np.ndarray) -> np.ndarray:
    return np.asarray(disorder(shares.T) / math.log(2))


def _with_only(growth: Growth, is_kept: np.ndarray, splits: np.ndarray) -> Growth:
    numbers, is_reached = is_kept.cumsum() - 1, is_kept[growth.ends]
    return Growth(
        parents=np.append(-1, numbers[growth.parents[is_kept][1:]]),
        counts=growth.counts[is_kept],
        features=np.where(splits, growth.features, LEAF)[is_kept],
        is_gamble=growth.is_gamble[is_kept],
        ends=numbers[growth.ends[is_reached]],
        values=growth.values[is_reached],
    )


def _thresholds(growth: Growth, is_at_cut: np.ndarray, features: tuple[Feature, ...]) -> np.ndarray:
    """Infinite where the split is of all numbers from NULL."""
    ends, nearest = growth.ends[is_at_cut], np.full(len(growth.parents) + 1, np.inf)
    nearest[ends] = growth.values[is_at_cut]
    thresholds = np.full(len(growth.parents), np.nan)
    for node, left in zip(*np.unique(growth.parents[ends], return_index=True), strict=True):
        low, high = nearest[ends[left] : ends[left] + 2].tolist()
        thresholds[node] = _threshold(features[growth.features[node]], low, high)
    return thresholds


def _threshold(feature: Feature, low: float, high: float) -> float:
    if high == math.inf:
        return high
    cut = cut_between(low, high)
    if feature.kind == "date":
        return math.ceil(cut)
    # DuckDB rounds a constant to FLOAT to compare it with a FLOAT column. That changes nothing if it rounds it up.
    while _as_float(low) == low and _as_float(high) == high and _as_float(cut) < cut:
        cut = cut_between(cut, high)
    return cut


def _as_float(number: float) -> float:
    return array("f", [number])[0]


def _fallbacks(growth: Growth) -> np.ndarray:
    """The child that the NULL numbers went to or, if there were none, the largest."""
    claims = growth.counts.sum(axis=1)
    claims[growth.ends[np.isnan(growth.values)]] += claims[0]
    children, fallbacks = np.lexsort((-claims, growth.parents))[1:], np.zeros(len(claims), np.int64)
    nodes, firsts = np.unique(growth.parents[children], return_index=True)
    fallbacks[nodes] = children[firsts]
    return fallbacks
