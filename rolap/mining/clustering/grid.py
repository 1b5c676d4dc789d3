"""Clusters of adjacent dense cells, as in Agrawal and others' CLIQUE, on all the features at once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rolap.mining.clustering.cloud import NOISE, Cloud, Clustered
from rolap.mining.clustering.distinct import connected
from rolap.mining.clustering.measure import Measure
from rolap.mining.model import Model, Predictor
from rolap.mining.ranks import places_among, ranked
from rolap.progress import Progress

_ROWS_A_CELL = 4
_DENSE_SHARE = 0.3
_MOST_BY_DEFAULT = 64


@dataclass(frozen=True)
class Grid:
    """Each axis is a row of its least value, its greatest, a cell's width and their count. A category has no width."""

    axes: np.ndarray

    @staticmethod
    def over(cloud: Cloud, intervals: Mapping[str, int]) -> "Grid":
        features, axes = cloud.measure.encoder.features, []
        numbers = sum(feature.is_number for feature in features) or 1
        default = min(max(round((len(cloud) / _ROWS_A_CELL) ** (1 / numbers)), 5), _MOST_BY_DEFAULT)
        for feature, column in zip(features, cloud.points.T, strict=True):
            low, high = np.nan_to_num([np.fmin.reduce(column), np.fmax.reduce(column)])
            count = intervals.get(feature.name, default)
            width = (high - low) / count or 1
            if feature.name not in intervals and not (np.floor(column) < column).any():
                width = np.ceil(width)  # or else whole numbers would leave stripes of empty and overfull cells
                count = int((high - low) // width) + 1
            axes.append((low, high, width, count) if feature.is_number else (0, 0, 0, feature.codes * 2))
        return Grid(np.array(axes, np.float64))

    def cells(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """For each axis, the points' places on it. No place is next to a category's, NULL's, or one out of range."""
        for (low, high, width, count), column in zip(self.axes, points.T, strict=True):
            places = np.minimum((column.clip(low, high) - low) / width, count - 1) if width else column * 2
            if width:
                places[(column < low) | (column > high)] = count + 3
            yield np.where(np.isnan(places), count + 1, places).astype(np.int64)


def grid_clusters(cloud: Cloud, intervals: Mapping[str, int], min_rows: int | None, progress: Progress) -> Clustered:
    grid, axes = Grid.over(cloud, intervals), cloud.points.shape[1]

    def counted() -> Iterator[np.ndarray]:
        for axis, places in enumerate(grid.cells(cloud.points)):
            progress("Counting cells", axis / axes / 2)
            yield places

    cell_of_point, examples = ranked(counted())
    sizes = np.bincount(cell_of_point)
    is_dense = sizes >= (min_rows or _usual_density(sizes))
    dense = np.array(list(grid.cells(cloud.points[examples[is_dense]])))
    pairs = []
    for axis, step in enumerate(np.eye(axes, dtype=np.int64)):
        progress("Joining cells", (1 + axis / axes) / 2)
        next_door = places_among(dense + step[:, None], dense)
        pairs.append([np.flatnonzero(next_door >= 0), next_door[next_door >= 0]])
    labels = np.full(len(sizes), NOISE, np.int32)
    labels[is_dense] = connected(dense.shape[1], *np.concatenate(pairs, axis=1))
    return cloud.clustered(labels[cell_of_point], state={"grid": grid.axes, "cells": dense, "labels": labels[is_dense]})


def predictor(model: Model) -> Predictor:
    """A row joins the cluster of its cell, if that was dense."""
    from rolap.mining.clustering.placement import placing  # which loads Numba

    grid, labels = Grid(model.state["grid"]), np.append(model.state["labels"], NOISE)

    def scores(_: Measure, points: np.ndarray) -> np.ndarray:
        found = places_among(np.array(list(grid.cells(points))), model.state["cells"])
        return np.asarray(labels[found, None] == np.arange(len(model.state["numbers"])))

    return placing(model, scores)


def _usual_density(sizes: np.ndarray) -> float:
    """A share of what the median row finds in its cell."""
    ordered = np.sort(sizes)
    return max(float(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]) * _DENSE_SHARE, 2)
