"""Rescaling and binning columns."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining import bins as binning
from rolap.mining.features import DAY, Encoder, Feature, Kind, Selection
from rolap.mining.options import Column, Within
from rolap.mining.registry import operator
from rolap.mining.spreads import Spread, origin_and_unit
from rolap.mining.tables import Added
from rolap.mining.training import MOST_CLASSES
from rolap.progress import Progress

Cutting = Literal["equal_width", "equal_frequency", "entropy"]

_BINS = 5
_MUST_RISE = "edges must rise, with no NULL and no value twice."


@operator()
def standardize(
    data: pa.Table, *, method: Spread = "standard_deviation", columns: Selection, progress: Progress
) -> Added:
    """The input, plus each number on a common scale: `age_scaled` for `age`.

    'standard_deviation' gives z-scores, by the population's deviation. 'mean_absolute_deviation' divides the distance
    from the mean by the mean of all such distances, so outliers stand out more. 'range' goes from 0 to 1.

    `features` defaults to the numeric columns, and may name dates and times too. NULL stays NULL, NaN becomes NULL,
    and a column that never varies becomes 0.
    """
    scaled = {
        f"{feature.name}_scaled": pa.array(_scaled(values, method), mask=np.isnan(values))
        for feature, values in _numbers(data, columns, None, progress)
    }
    return Added(pa.table(scaled))


@operator()
def discretize(
    data: pa.Table,
    *,
    method: Cutting | None = None,
    bins: Annotated[int, Within(1, 10_000)] | None = None,
    edges: list[Any] | None = None,
    target: Column | None = None,
    labels: list[str] | None = None,
    columns: Selection,
    progress: Progress,
) -> Added:
    """The input, plus each number's bin: for `age`, `age_bin` (from 0) and `age_label`, such as '[20, 30)'.

    - 'equal_width', the default, cuts the range into `bins` parts: as many as there are `labels`, or else 5.
    - 'equal_frequency' puts about as many rows in each bin. Equal values are never parted.
    - 'entropy', the default with a `target`, cuts where that tells most about the target's classes, for as long as
      a cut pays for itself (Fayyad and Irani's test of description length), and into `bins` at most.
    - `edges` gives the cuts themselves, in rising order: n edges make n + 1 bins, the first and last open-ended.

    A value on an edge is in the bin above it. `labels` names the bins, from the lowest. `features` defaults to the
    numeric columns, and may name dates and times too. NULL and NaN are in no bin, and give NULL.
    """
    if edges is not None and (method or bins or target):
        raise MiningError("edges says where to cut, so it goes with none of method, bins and target.")
    if method and (method == "entropy") != bool(target):
        raise MiningError("method := 'entropy' needs a target, and no other method takes one.")
    bins = bins or len(labels or ()) or None
    classes = _classes(data, target) if target else None

    def cut(values: np.ndarray, kind: Kind = "number") -> np.ndarray:
        if classes is not None:
            return binning.by_entropy(values[classes >= 0], classes[classes >= 0], bins)
        if method == "equal_frequency":
            return binning.equal_frequency(values, bins or _BINS)
        cuts = binning.equal_width(values, bins or _BINS)
        return _on_whole_seconds(cuts, values) if kind == "timestamp" else cuts

    added = {}
    for feature, values in _numbers(data, columns, target, progress):
        column = data[feature.name]
        if _outgrows_doubles(column, values):
            wholes = column.fill_null(pc.min(column)).to_numpy().astype(object)
            cuts = np.array(
                _whole_cuts(wholes, np.isnan(values), cut) if edges is None else _given_whole(edges, feature), object
            )
            places, texts = np.searchsorted(cuts, wholes, side="right").astype(np.int32), list(map(str, cuts))
        else:
            cuts = cut(values, feature.kind) if edges is None else _given(edges, feature)
            cuts = np.unique(np.ceil(cuts)) if feature.kind == "date" else cuts
            # SQL compares a FLOAT with 0.7 as a FLOAT, which is a little less than the DOUBLE.
            places = binning.bin_numbers(values, cuts.astype(np.float32) if feature.is_float else cuts)
            texts = [_spelled(feature, edge) for edge in cuts]
        if labels and len(labels) != len(cuts) + 1 and not np.isnan(values).all():
            raise MiningError(f"labels must name each bin of {feature.name}: {len(cuts) + 1}, not {len(labels)}.")
        numbers = pa.array(places, mask=np.isnan(values))
        added[f"{feature.name}_bin"] = numbers
        added[f"{feature.name}_label"] = pa.array(labels or _ranges(texts)).take(numbers)
    return Added(pa.table(added))


def _numbers(
    data: pa.Table, columns: Selection, target: str | None, progress: Progress
) -> Iterator[tuple[Feature, np.ndarray]]:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    others = [field.name for field in data.schema if not (columns.features or any(is_(field.type) for is_ in tests))]
    features = Encoder.fit(data, columns, without=[*others, *(columns.categorical or ()), target or ""]).features
    for done, feature in enumerate(features):
        if not feature.is_number:
            raise MiningError(f"{feature.name} is not a number, a date or a time. Cast it, or leave it out.")
        progress(f"Reading {feature.name}", done / len(features))
        yield feature, feature.encode(data[feature.name])


def _scaled(values: np.ndarray, method: Spread) -> np.ndarray:
    _, exponent = np.frexp(np.fmax.reduce(abs(values), initial=0))
    values = np.ldexp(values, -exponent)  # within 1, no difference overflows
    origin, unit = origin_and_unit(values, method)
    return np.asarray((values - origin) / unit)


def _classes(data: pa.Table, target: str) -> np.ndarray:
    """Each row's class, or -1 for NULL."""
    feature = Feature.of(target, data[target], as_category=True)
    if len(feature.categories) > MOST_CLASSES:
        raise MiningError(
            f"{target} has {len(feature.categories):,} values, and the limit is {MOST_CLASSES:,} classes."
        )
    codes = feature.encode(data[target])
    return np.where(codes < feature.null_code, codes, -1)


def _on_whole_seconds(cuts: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Unless the bins are narrower than a minute."""
    is_wide = len(cuts) and np.diff([np.nanmin(days), *cuts]).min() > 60 / DAY
    return np.round(cuts * DAY) / DAY if is_wide else cuts


def _given(edges: list[Any], feature: Feature) -> np.ndarray:
    try:
        cuts = feature.encode(pa.chunked_array([pa.array(edges)]))
    except (MiningError, pa.ArrowException) as error:
        raise MiningError(f"Each of the edges of {feature.name} must be a finite {feature.kind}.") from error
    if np.isnan(cuts).any() or (np.diff(cuts) <= 0).any():
        raise MiningError(_MUST_RISE)
    return cuts


def _outgrows_doubles(column: pa.ChunkedArray, values: np.ndarray) -> bool:
    """Whether it holds integers that doubles don't tell apart. They are binned as Python's."""
    is_whole = pa.types.is_integer(column.type) or (pa.types.is_decimal(column.type) and not column.type.scale)
    return is_whole and bool(np.fmax.reduce(abs(values), initial=0) >= 2**53)


def _whole_cuts(wholes: np.ndarray, is_null: np.ndarray, cut: Callable[[np.ndarray], np.ndarray]) -> list[int]:
    """They are found among the distances from a round number nearby."""
    least, most = int(wholes.min()), int(wholes.max())
    origin = round(least, -len(str(most - least)))
    offsets = np.where(is_null, np.nan, [float(int(whole) - origin) for whole in wholes])
    return sorted({origin + math.ceil(Decimal(repr(edge))) for edge in cut(offsets).tolist()})


def _given_whole(edges: list[Any], feature: Feature) -> list[int]:
    if not all(type(edge) in (int, float, Decimal) and math.isfinite(edge) for edge in edges):
        raise MiningError(f"Each of the edges of {feature.name} must be a finite number.")
    if edges != sorted(set(edges)):
        raise MiningError(_MUST_RISE)
    return list(map(math.ceil, edges))


def _spelled(feature: Feature, edge: float) -> str:
    return feature.literal(edge).removesuffix("::DOUBLE").rstrip("'").rpartition("'")[2]  # a date, without DATE '...'


def _ranges(texts: list[str]) -> list[str]:
    if not texts:
        return ["all"]
    return [f"< {texts[0]}", *(f"[{low}, {high})" for low, high in pairwise(texts)), f">= {texts[-1]}"]
