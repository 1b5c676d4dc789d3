"""What every clusterer starts from and ends with: a table's rows as points, and their clusters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.clustering.measure import LARGEST, Measure, Measuring, Role
from rolap.mining.features import Encoded, shuffle
from rolap.mining.tables import Added
from rolap.mining.threads import in_parallel

NOISE = -1
PLACEMENT = "rolap.mining.clustering.placement"
"""The learner of a clusterer whose models put a new row with its nearest anchor."""

_FEW_ROWS = 50_000  # for which threads are not worth starting


@dataclass(frozen=True)
class Cloud:
    """A row whose features are all NULL has no point, and will be in no cluster."""

    data: pa.Table
    measure: Measure
    points: np.ndarray
    rows: np.ndarray | None  # each point's row in the table, unless they are all there in order
    has_gaps: bool
    ids: tuple[str, ...]  # the columns that tell the rows apart

    @staticmethod
    def of(data: pa.Table, options: Measuring) -> "Cloud":
        measure = Measure.fit(data, options)
        points = np.empty((len(data), len(measure.axes)), order="F")

        def fill(at: int) -> tuple[float, bool]:
            feature, column = measure.encoder.features[at], points[:, at]
            column[:] = measure.axes[at].coordinates(feature, feature.encode(data[feature.name]))
            largest = max(np.fmax.reduce(column, initial=0), -np.fmin.reduce(column, initial=0))
            return largest, bool(np.isnan(column.min(initial=0)))

        each = in_parallel if len(data) > _FEW_ROWS else map
        largest, gaps = zip(*each(fill, range(len(measure.axes))), strict=True)
        if max(largest) > LARGEST or 0 < max(largest) < 1 / LARGEST:
            name, how = measure.encoder.names[np.argmax(largest)], "large" if max(largest) > 1 else "small"
            raise MiningError(f"{name} holds numbers too {how} to measure distances with. Rescale it.")
        has_gaps = any(gaps)
        cloud = Cloud(
            data, measure, points, None, has_gaps, (options.id,) if options.id else measure.encoder.identifiers
        )
        if not has_gaps:
            return cloud
        cloud = replace(cloud, measure=replace(measure, farthest=_diameter(measure, points)))
        is_blank = np.isnan(points).all(axis=1)
        if not is_blank.any():
            return cloud
        cloud = cloud.take(np.flatnonzero(~is_blank))
        return replace(cloud, has_gaps=bool(np.isnan(cloud.points).any()))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def is_plain(self) -> bool:
        """Whether the distances are just Minkowski's between the points, as any library would take them."""
        return self.measure.is_minkowski and not self.has_gaps

    def take(self, chosen: np.ndarray) -> "Cloud":
        return replace(self, points=self.points.T.take(chosen, axis=1).T, rows=self.rows_of(chosen))

    def shuffled(self, seed: int = 0) -> "Cloud":
        """For an algorithm that minds the order of the points: this one does not depend on the order they came in."""
        return self.take(shuffle(list(self.points.T), seed))

    def rows_of(self, chosen: np.ndarray) -> np.ndarray:
        return chosen if self.rows is None else self.rows[chosen]

    def by_row(self, values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
        """A value for each point, as a column for the table. The rows that have no point get NULL."""
        column = pa.array(values, mask=missing if missing is not None and missing.any() else None)
        if self.rows is None:
            return column
        places = np.full(len(self.data), -1)
        places[self.rows] = np.arange(len(self))
        return column.take(pa.array(places, mask=places < 0))

    def check_k(self, k: int) -> None:
        if 0 < len(self) < k:
            raise MiningError(f"k is {k:,}, which is more than the number of rows to cluster: {len(self):,}.")

    def unclustered(self) -> "Clustered":
        """What a clusterer returns if there are no points."""
        return self.clustered(np.zeros(0, int))

    def clustered(
        self,
        labels: np.ndarray,
        *,
        centres: Encoded | None = None,
        medoids: np.ndarray | None = None,
        anchors: "Anchors | None" = None,
        state: Mapping[str, np.ndarray] | None = None,
        extra: Mapping[str, pa.Array] | None = None,
        renumber: bool = True,
    ) -> "Clustered":
        """What a clusterer returns, given a label from 0, or NOISE, for each point. `Clustered` explains the rest."""
        numbers = numbering(labels, self.points) if renumber else np.arange(labels.max(initial=-1) + 1, dtype=np.int32)
        cluster = self.by_row(np.append(numbers, np.int32(NOISE))[labels], labels < 0)
        columns = pa.table({"cluster": cluster, **(extra or {})})
        return Clustered(columns, self, labels, numbers, centres, medoids, anchors, state or {})


@dataclass(frozen=True)
class Anchors:
    """A new row takes the label of the nearest of these points, unless that is out of reach."""

    points: np.ndarray
    labels: np.ndarray
    reach: float = np.inf


@dataclass(frozen=True)
class Clustered(Added):
    """The `cluster` column, and what `cluster_model` needs. Any operator that returns one is offered there."""

    cloud: Cloud
    labels: np.ndarray
    numbers: np.ndarray  # the cluster of each label, or NOISE if no point has it
    centres: Encoded | None  # by label, in the features' own units. Means and modes, if not given.
    medoids: np.ndarray | None  # by label, the points that are the centres
    anchors: Anchors | None  # the centres, if not given
    state: Mapping[str, np.ndarray] = field(default_factory=dict)  # for a learner of the clusterer's own


def numbering(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The number of each label's cluster: the largest is 0, and of equals the one with the least point comes first."""
    sizes = np.bincount(labels + 1, minlength=1)[1:]
    firsts = np.zeros(len(sizes), int)
    is_tied = (np.bincount(sizes)[sizes] > 1) & (sizes > 0)
    if is_tied.any():
        members = np.flatnonzero(np.append(is_tied, False)[labels])
        for column in points.T:  # keep those of each cluster that are least so far
            least = np.full(len(sizes), np.inf)
            values = np.nan_to_num(column[members], nan=np.inf)
            np.minimum.at(least, labels[members], values)
            members = members[values == least[labels[members]]]
        firsts[labels[members[np.lexsort(points[members].T[::-1])]]] = np.arange(len(members))
    numbers = np.argsort(np.lexsort((firsts, -sizes))).astype(np.int32)
    return np.where(sizes > 0, numbers, np.int32(NOISE))


def labels_in_order(numbers: np.ndarray) -> np.ndarray:
    """The label of cluster 0, of cluster 1, and so on."""
    return np.argsort(numbers)[np.count_nonzero(numbers == NOISE) :]


def _diameter(measure: Measure, points: np.ndarray) -> float:
    """No two points are much farther apart than this."""
    if measure.is_gower:
        return 1.0
    ranges = np.fmax.reduce(points, initial=-np.inf) - np.fmin.reduce(points, initial=np.inf)
    gaps = np.array([1 if axis.role >= Role.NOMINAL else gap for axis, gap in zip(measure.axes, ranges, strict=True)])
    widest = max(gaps.max(), 1e-300)
    return float(widest * np.linalg.norm(gaps.clip(0) / widest, measure.order))
