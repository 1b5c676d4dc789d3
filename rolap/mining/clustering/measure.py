"""How far apart two rows are: the options that say so, and the value that turns rows into points.

Points are a float64 matrix, with a column for each feature and NaN for NULL. Units and weights are worked into the
numbers, so a library can take the points of a [plain cloud](cloud.py) as they are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.features import Encoded, Encoder, Feature, Selection, as_text
from rolap.mining.options import Column, Within
from rolap.mining.spreads import Spread, origin_and_unit
from rolap.mining.tables import collated

Metric = Literal["euclidean", "manhattan", "chebyshev", "minkowski", "gower", "matching", "jaccard"]

LARGEST = 1e100
"""Sums of the cubes of coordinates up to this are finite, and those of their reciprocals are not 0."""

_ORDERS = {"euclidean": 2.0, "minkowski": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_ABSENT = {"false", "f", "no", "n", "0", "negative", "absent", "none", ""}


@dataclass(frozen=True, kw_only=True)
class Measuring(Selection):
    """The options of every operator that measures distances."""

    metric: Metric | None = None
    p: Annotated[float, Within(1)] | None = None
    standardize: bool | Spread = False
    ordinal: list[Column] | dict[Column, list[Any]] | None = None
    asymmetric_binary: list[Column] | None = None  # "asymmetric" alone is reserved in SQL
    weights: dict[Column, Annotated[float, Within(1e-9, 10**9)]] | None = None


class Role(IntEnum):
    NUMBER = 0
    ORDINAL = 1
    NOMINAL = 2  # this and the next are equal or not, with nothing between
    ASYMMETRIC = 3


@dataclass(frozen=True)
class Axis:
    """How an encoded feature becomes a coordinate."""

    role: Role
    weight: float = 1
    origin: float = 0
    unit: float = 1
    levels: tuple[float, ...] = ()  # an ordinal's values in order, or the values of an asymmetric that mean "absent"

    def coordinates(self, feature: Feature, column: np.ndarray) -> np.ndarray:
        if not feature.is_number:
            unknown = column == feature.null_code if self.role == Role.NOMINAL else column >= feature.null_code
            column = np.where(unknown, np.nan, column)
        if self.role == Role.ASYMMETRIC:
            return np.where(np.isnan(column), np.nan, ~np.isin(column, self.levels))
        if self.role == Role.ORDINAL and self.levels:
            ranks = np.interp(column, self.levels, np.arange(len(self.levels)))
            column = np.where(np.isnan(column), np.nan, ranks)
        return column if (self.origin, self.unit) == (0, 1) else (column - self.origin) / self.unit

    def values(self, feature: Feature, coordinates: np.ndarray) -> np.ndarray:
        """The way back. A point between two levels of an ordinal gets the nearer."""
        values = coordinates * self.unit + self.origin
        whole = np.rint(np.nan_to_num(values))
        if self.role == Role.ORDINAL and self.levels:
            values = np.take(self.levels, whole.astype(int), mode="clip")
        elif self.role == Role.ASYMMETRIC and not feature.is_number:
            values = whole if self.levels == (0,) else 1 - whole if self.levels else np.zeros(len(whole))
        values = np.where(np.isnan(coordinates), np.nan if feature.is_number else feature.null_code, values)
        return values if feature.is_number else values.astype(np.int32)


@dataclass(frozen=True)
class Measure:
    encoder: Encoder
    axes: tuple[Axis, ...]
    order: float  # Minkowski's p
    is_gower: bool  # a mean over the columns, not a sum
    farthest: float = math.inf  # the distance of two rows that have no value in the same column

    @staticmethod
    def fit(data: pa.Table, options: Measuring) -> "Measure":
        as_categories = options.metric == "matching"
        encoder = Encoder.fit(data, replace(options, categorical=data.column_names) if as_categories else options)
        _check_named(options, encoder)
        features = [_with_given_levels(feature, data, options) for feature in encoder.features]
        roles = [_role(feature, options) for feature in features]
        metric = options.metric or ("minkowski" if options.p else "gower" if any(roles) else "euclidean")
        if options.p and metric != "minkowski":
            raise MiningError(f"p is the order of metric := 'minkowski', and means nothing to {metric!r}.")
        is_gower, order = metric not in _ORDERS, options.p or _ORDERS.get(metric, 1.0)
        spread = "standard_deviation" if options.standardize is True else options.standardize or None
        spread = "range" if is_gower else spread
        axes = [
            _axis(feature, data[feature.name], role, (options.weights or {}).get(Column(feature.name), 1), spread)
            for feature, role in zip(features, roles, strict=True)
        ]
        axes = [_weighted(axis, order) for axis in axes]
        encoder = replace(encoder, features=tuple(features))
        return Measure(encoder, tuple(axes), order, is_gower)

    @staticmethod
    def of_state(encoder: Encoder, state: Mapping[str, np.ndarray]) -> "Measure":
        axes = [state[f"measure_axis_{at}"].tolist() for at in range(len(encoder.features))]
        order, is_gower, farthest = state["measure"].tolist()
        made = (Axis(Role(role), weight, origin, unit, tuple(levels)) for role, weight, origin, unit, *levels in axes)
        return Measure(encoder, tuple(made), order, bool(is_gower), farthest)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """For a model to keep among its own arrays."""
        return {"measure": np.array([self.order, self.is_gower, self.farthest], float)} | {
            f"measure_axis_{at}": np.array([axis.role, axis.weight, axis.origin, axis.unit, *axis.levels], float)
            for at, axis in enumerate(self.axes)
        }

    @property
    def is_numeric(self) -> bool:
        return all(axis.role < Role.NOMINAL for axis in self.axes)

    @property
    def is_minkowski(self) -> bool:
        """Whether a library would find the same distances between points that have no gaps. High powers overflow."""
        return self.is_numeric and not self.is_gower and not 3 < self.order < math.inf

    def points(self, columns: Encoded) -> np.ndarray:
        parts = zip(self.axes, self.encoder.features, columns, strict=True)
        return np.array([axis.coordinates(feature, column) for axis, feature, column in parts], np.float64).T

    def columns(self, points: np.ndarray) -> Encoded:
        """Points in the features' own units."""
        parts = zip(self.axes, self.encoder.features, points.T, strict=True)
        return [axis.values(feature, coordinates) for axis, feature, coordinates in parts]


def _check_named(options: Measuring, encoder: Encoder) -> None:
    for option in ("ordinal", "asymmetric_binary", "weights"):
        for name in getattr(options, option) or ():
            if name not in encoder.names:
                raise MiningError(f"{option} names {name}, which is not among the features.")
    for name in options.ordinal or ():
        if name in (options.asymmetric_binary or ()):
            raise MiningError(f"{name} can't be both ordinal and asymmetric.")


def _with_given_levels(feature: Feature, data: pa.Table, options: Measuring) -> Feature:
    if not isinstance(options.ordinal, dict) or feature.name not in options.ordinal:
        return feature
    try:
        given = [as_text(pa.array([level]))[0].as_py() for level in options.ordinal[Column(feature.name)]]
    except (pa.ArrowException, OverflowError) as error:
        raise MiningError(f"The levels that ordinal gives {feature.name} must be plain values.") from error
    levels = tuple(level for level in dict.fromkeys(given) if level is not None)
    known = set(collated(pa.array(levels, pa.string()), feature.collation).to_pylist())
    held = Feature.of(feature.name, data[feature.name], as_category=True).categories
    for value, key in zip(held, collated(pa.array(held, pa.string()), feature.collation).to_pylist(), strict=True):
        if key not in known:
            raise MiningError(f"{feature.name} holds {value!r}, which is not among the levels that ordinal gives it.")
    return Feature(feature.name, "category", levels, feature.collation)


def _role(feature: Feature, options: Measuring) -> Role:
    if feature.name in (options.ordinal or ()):
        return Role.ORDINAL
    if feature.name in (options.asymmetric_binary or ()) or options.metric == "jaccard":
        return Role.ASYMMETRIC
    return Role.NUMBER if feature.is_number else Role.NOMINAL


def _axis(feature: Feature, column: pa.ChunkedArray, role: Role, weight: float, spread: Spread | None) -> Axis:
    if role == Role.NOMINAL or (role == Role.NUMBER and not spread):
        return Axis(role, weight)
    known = feature.encode(column) if feature.is_number else np.arange(feature.null_code, dtype=float)
    known = known[~np.isnan(known)]
    if role == Role.ASYMMETRIC:
        return Axis(role, weight, levels=_absent(feature, known))
    if role == Role.ORDINAL:
        levels = np.unique(known)
        return Axis(role, weight, unit=max(len(levels) - 1, 1), levels=tuple(levels.tolist()))
    with np.errstate(over="ignore", invalid="ignore"):
        origin, unit = origin_and_unit(known, spread or "range")
    if not np.isfinite(unit):
        raise MiningError(f"{feature.name} holds numbers too large to measure distances with. Rescale it.")
    return Axis(role, weight, origin, unit)


def _absent(feature: Feature, known: np.ndarray) -> tuple[float, ...]:
    if feature.is_number:
        absent, is_binary = [0], bool(np.isin(known, (0, 1)).all())
    else:
        absent = [code for code, text in enumerate(feature.categories) if text.lower() in _ABSENT]
        is_binary = len(absent) <= 1 and len(known) - len(absent) <= 1
    if not is_binary:
        raise MiningError(
            f"{feature.name} can't be asymmetric: it must hold true and false, 1 and 0, or yes and no."
            " Give a condition in its place."
        )
    return tuple(absent)


def _weighted(axis: Axis, order: float) -> Axis:
    if axis.role >= Role.NOMINAL:
        return axis
    return replace(axis, unit=axis.unit / axis.weight ** (1 / order if order < math.inf else 1))
