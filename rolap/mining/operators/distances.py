"""How far apart rows are, and how well they sit in their clusters."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Cloud
from rolap.mining.clustering.measure import Measuring
from rolap.mining.features import Feature
from rolap.mining.options import SEED, Column, Count, Seed, column_named
from rolap.mining.registry import operator
from rolap.mining.tables import Added, plain, sql_type, with_sql_types
from rolap.progress import Progress

MOST_ROWS = 10_000

_CLUSTER = Column("cluster")


@operator()
def distances(data: pa.Table, *, measuring: Measuring, progress: Progress) -> pa.Table:
    """The `distance` between each pair of rows, `a` and `b`.

    Each pair comes once, with the lesser first. Rows go by their `id`, or else by a column that was left out as an
    identifier, or else by their numbers from 1. The distance is NULL if no column has a value in both rows.

    - `metric` is Euclidean if all features are numbers, and Gower's mixed measure if not. `p` is Minkowski's order.
    - `standardize` divides numbers by their standard deviation (`true`), their mean absolute deviation or their range.
    - `ordinal` columns count by rank: in their own order, or in one given as `{'size': ['S', 'M', 'L']}`.
    - `asymmetric_binary` columns are yes or no, and two rows are no more alike for both saying no.
    - `weights` is by column, as in `{'age': 2}`.

    The limit is 10,000 rows, which make 50 million pairs.
    """
    from rolap.mining.clustering.distances import condensed

    if len(data) > MOST_ROWS:
        raise MiningError(
            f"distances takes {MOST_ROWS:,} rows at most, and this input has {len(data):,}."
            " Filter or sample it, or pair the rows within groups with partition_by."
        )
    cloud = Cloud.of(data, measuring)
    points = np.full((len(data), len(cloud.measure.axes)), np.nan)
    points[cloud.rows_of(np.arange(len(cloud)))] = cloud.points
    ids, order, kind = _names(data, cloud.ids[0] if cloud.ids else None)
    found = condensed(replace(cloud.measure, farthest=np.nan), points[order], progress)
    rows = np.arange(len(data), dtype=np.int16)
    firsts, seconds = rows.repeat(rows[::-1]), np.concatenate([rows[:0], *(rows[row + 1 :] for row in rows)])
    pairs = [pa.DictionaryArray.from_arrays(side, ids) for side in (firsts, seconds)]
    return with_sql_types(pa.table([*pairs, pa.array(found, from_pandas=True)], ["a", "b", "distance"]), a=kind, b=kind)


@operator()
def silhouette(
    data: pa.Table,
    *,
    cluster: Column = _CLUSTER,
    measuring: Measuring,
    sample: Count | None = None,
    seed: Seed = SEED,
    progress: Progress,
) -> Added:
    """The input, plus each row's `silhouette`, from -1 to 1, and `neighbor`, the cluster that is next nearest to it.

    The score is (b - a) / max(a, b), where a is the row's mean distance to the others in its cluster, and b to those
    in the neighbor. It is 0 for a row alone in its cluster, and NULL for a row in none or if there is only one cluster.
    Give the options for `distances` that the clustering had.

    The limit is 100,000 rows. With `sample`, each row is compared with only so many rows of each cluster, and the
    limit is 10 billion comparisons.
    """
    from rolap.mining.clustering.silhouettes import silhouettes

    cluster = column_named(cluster, data.column_names)
    cloud = Cloud.of(data, replace(measuring, exclude=[*(measuring.exclude or ()), cluster]))
    clusters = Feature.of(cluster, data[cluster], as_category=True)
    codes = clusters.encode(data[cluster])[cloud.rows_of(np.arange(len(cloud)))]
    cloud, codes = cloud.take(np.flatnonzero(codes < clusters.null_code)), codes[codes < clusters.null_code]
    _, firsts, labels = np.unique(codes, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        scores, rows = pa.nulls(len(data), pa.float64()), pa.nulls(len(data), pa.int64())
    else:
        found, neighbours = silhouettes(cloud, labels, sample, seed, progress)
        scores, rows = cloud.by_row(found), cloud.by_row(cloud.rows_of(firsts[neighbours]))
    added = pa.table({"silhouette": scores, "neighbor": data[cluster].take(rows)})
    return Added(with_sql_types(added, neighbor=sql_type(data.field(cluster))))


def _names(data: pa.Table, column: str | None) -> tuple[pa.Array, np.ndarray, str | None]:
    """What the rows go by, in order; the rows in that order; and the SQL type."""
    if column is None:
        return pa.array(np.arange(1, len(data) + 1)), np.arange(len(data)), "BIGINT"
    ids = plain(data[column]).combine_chunks()
    if pa.types.is_nested(ids.type) or ids.null_count or len(pc.unique(ids)) < len(ids):
        raise MiningError(f"{column} can't be the id: it must hold a different plain value in each row.")
    order = pc.sort_indices(ids)
    return ids.take(order), order.to_numpy(), sql_type(data.field(column))
