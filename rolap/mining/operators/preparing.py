"""Rescaling and binning columns."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining import bins as binning
from rolap.mining.features import DAY, Encoder, Feature, Selection
from rolap.mining.options import Column, Within
from rolap.mining.registry import operator
from rolap.mining.spreads import Spread, origin_and_unit
from rolap.mining.tables import Added
from rolap.mining.training import MOST_CLASSES
from rolap.progress import Progress

Cutting = Literal["equal_width", "equal_frequency", "entropy"]

_BINS = 5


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

    added = {}
    for feature, values in _numbers(data, columns, target, progress):
        if edges is not None:
            cuts = _given(edges, feature)
        elif classes is not None:
            cuts = binning.by_entropy(values[classes >= 0], classes[classes >= 0], bins)
        elif method == "equal_frequency":
            cuts = binning.equal_frequency(values, bins or _BINS)
        else:
            cuts = binning.equal_width(values, bins or _BINS)
            cuts = _on_whole_seconds(cuts, values) if feature.kind == "timestamp" else cuts
        cuts = np.unique(np.ceil(cuts)) if feature.kind == "date" else cuts
        if labels and len(labels) != len(cuts) + 1 and not np.isnan(values).all():
            raise MiningError(f"labels must name each bin of {feature.name}: {len(cuts) + 1}, not {len(labels)}.")
        # SQL compares a FLOAT with 0.7 as a FLOAT, which is a little less than the DOUBLE.
        compared = cuts.astype(np.float32) if data[feature.name].type == pa.float32() else cuts
        numbers = pa.array(binning.bin_numbers(values, compared), mask=np.isnan(values))
        added[f"{feature.name}_bin"] = numbers
        added[f"{feature.name}_label"] = pa.array(labels or _ranges(feature, cuts)).take(numbers)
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
        raise MiningError("edges must rise, with no NULL and no value twice.")
    return cuts


def _ranges(feature: Feature, cuts: np.ndarray) -> list[str]:
    literals = (feature.literal(cut).removesuffix("::DOUBLE") for cut in cuts)
    texts = [text.rstrip("'").rpartition("'")[2] for text in literals]  # a date, without DATE '...'
    if not texts:
        return ["all"]
    return [f"< {texts[0]}", *(f"[{low}, {high})" for low, high in pairwise(texts)), f">= {texts[-1]}"]
