"""A clustering's centres as a table in the columns' own types, which a model keeps in Arrow's stream format."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining.clustering.cloud import Clustered, labels_in_order
from rolap.mining.clustering.measure import Role
from rolap.mining.features import Encoded, Feature
from rolap.mining.tables import plain, side_by_side, sql_type, with_sql_types
from rolap.quoting import fold

_MICROSECONDS = {"timestamp": 86_400e6, "time": 1e6, "interval": 1e6}


def centre_table(found: Clustered, centres: Encoded) -> pa.Table:
    """`centres` is by label. Medoids are taken from the table itself, with whatever identifies them."""
    data, measure, labels = found.cloud.data, found.cloud.measure, labels_in_order(found.numbers)
    if found.medoids is not None:
        table = data.select([*found.cloud.ids, *measure.encoder.names]).take(_medoid_rows(found, found.medoids))
    else:
        columns, types = {}, {}
        for feature, axis, values in zip(measure.encoder.features, measure.axes, centres, strict=True):
            field = data.field(feature.name)
            columns[feature.name] = _typed(feature, values[labels], field.type)
            types[feature.name] = None if (feature.kind, axis.role) == ("number", Role.NUMBER) else sql_type(field)
        table = with_sql_types(pa.table(columns), **types)
    sizes = np.bincount(found.labels + 1, minlength=len(found.numbers) + 1)[labels + 1]
    heads = [_apart(name, table) for name in ("cluster", "size")]
    return side_by_side(pa.table([np.arange(len(labels), dtype=np.int32), sizes], heads), table)


def to_bytes(table: pa.Table) -> np.ndarray:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def of_bytes(stored: np.ndarray) -> pa.Table:
    try:
        table = pa.ipc.open_stream(stored.tobytes()).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise MiningError("The model's centres are damaged. Train it again.") from error
    return table


def _medoid_rows(found: Clustered, medoids: np.ndarray) -> np.ndarray:
    """Each cluster's, in order. Of equal rows the one with the least id is taken, wherever it lies in the table."""
    cloud, equals = found.cloud, np.arange(len(found.cloud))
    for column in cloud.points.T:
        values, wanted = column[equals], column[medoids][found.labels[equals]]
        equals = equals[(values == wanted) | (np.isnan(values) & np.isnan(wanted))]
    rows, clusters = cloud.rows_of(equals), found.numbers[found.labels[equals]]
    ids = [plain(cloud.data[name].take(rows)) for name in cloud.ids if not pa.types.is_nested(cloud.data[name].type)]
    keys = pa.table({str(at): key for at, key in enumerate([clusters, *ids])})
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy()
    firsts: np.ndarray = rows[order[np.unique(clusters[order], return_index=True)[1]]]
    return firsts


def _typed(feature: Feature, values: np.ndarray, kind: pa.DataType) -> pa.Array:
    if not feature.is_number:
        return pa.array(feature.categories, pa.string()).take(pa.array(values, mask=values >= feature.null_code))
    if feature.kind == "number":
        return pa.array(values, from_pandas=True)
    ticks = pa.array(np.rint(values * _MICROSECONDS.get(feature.kind, 1)), from_pandas=True)
    if feature.kind == "date":
        return ticks.cast(pa.int32()).cast(pa.date32())
    units = {"time": pa.time64("us"), "interval": pa.duration("us")}
    return ticks.cast(pa.int64(), safe=False).cast(units.get(feature.kind) or pa.timestamp("us", kind.tz))


def _apart(name: str, table: pa.Table) -> str:
    return _apart(f"cluster_{name}", table) if name in map(fold, table.column_names) else name
