"""A trained model, and the one row of a table that stores it.

The module that an operator names as its `learner` puts its models to use. It has `predictor(model) -> Predictor`,
and may have `rules(model)` and `weights(model)`, which return tables.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.features import Encoded, Encoder, Feature
from rolap.mining.registry import operators

FORMAT = 1

_SCHEMA = pa.schema(
    {
        "algorithm": pa.string(),
        "target": pa.string(),
        "features": pa.list_(pa.string()),
        "options": pa.string(),  # JSON
        "notes": pa.list_(pa.string()),
        "format": pa.int32(),
        # NumPy's .npz, of the learner's arrays and under _ENCODING the columns' as JSON, and then a checksum
        "state": pa.binary(),
    }
)
_ENCODING = "_encoding"
_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class Guess:
    """What a model makes of some rows."""

    scores: np.ndarray  # rows by classes, each row adding up to 1 (or to 0, for no class); in regression, the values
    reasons: pa.Array | None = None


Predictor = Callable[[Encoded], Guess]
"""Takes any number of rows, none too, from several threads at once. A row's guess never depends on the other rows."""


@dataclass(frozen=True)
class Model:
    algorithm: str
    encoder: Encoder
    target: Feature  # its categories are the classes. A clustering's has no name.
    target_type: str  # in SQL
    options: Mapping[str, Any]  # what JSON can hold
    state: Mapping[str, np.ndarray]  # of numbers or booleans
    notes: tuple[str, ...] = ()

    @property
    def learner(self) -> Any:
        return import_module(operators()[self.algorithm].learner or "")

    def to_table(self) -> pa.Table:
        columns = [asdict(feature) for feature in (self.target, *self.encoder.features)]
        encoding = json.dumps({"columns": columns, "target_type": self.target_type}).encode()
        arrays: dict[str, Any] = {**self.state, _ENCODING: np.frombuffer(encoding, np.uint8)}
        np.savez(state := io.BytesIO(), allow_pickle=False, **arrays)
        options = json.dumps(self.options)
        state.write(_checksum(self.algorithm, options, state.getvalue()))
        notes = [f"{name} is an identifier, so it is not a feature." for name in self.encoder.identifiers]
        row = (self.algorithm, self.target.name or None, self.encoder.names, options)
        return pa.table([[value] for value in (*row, [*notes, *self.notes], FORMAT, state.getvalue())], schema=_SCHEMA)

    @staticmethod
    def of_table(table: pa.Table) -> "Model":
        if missing := [name for name in ("algorithm", "options", "format", "state") if name not in table.column_names]:
            raise MiningError(
                f"The first table is not a model: it has no column {missing[0]!r}."
                " A model is the row that a trainer returns, such as decision_tree, and it goes before the data."
                " For a model of clusters, call cluster_model(data, algorithm := 'kmeans', ...)."
            )
        if len(table) != 1:
            remedy = " Choose one with WHERE, or give the same partition_by as in training." * bool(len(table))
            raise MiningError(f"A model is one row, and this table has {len(table):,}.{remedy}")
        (row,) = table.to_pylist()
        known = operators().get(str(row["algorithm"]))
        if row["format"] != FORMAT or not (known and known.learner):
            raise MiningError(
                f"This release of rolap knows no {row['algorithm']} model of format {row['format']}. A later one may."
            )
        try:
            stored, checksum = row["state"][:-_CHECKSUM_BYTES], row["state"][-_CHECKSUM_BYTES:]
            if checksum != _checksum(known.name, row["options"], stored):
                raise ValueError("wrong checksum")
            with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
                state = dict(arrays)
            encoding = json.loads(state.pop(_ENCODING).tobytes())
            target, *features = (Feature(**f | {"categories": tuple(f["categories"])}) for f in encoding["columns"])
            options = json.loads(row["options"])
            return Model(known.name, Encoder(tuple(features)), target, encoding["target_type"], options, state)
        except (ValueError, TypeError, KeyError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise MiningError(
                "The model is damaged, or its algorithm, options or state were edited."
                " Keep models in DuckDB or Parquet, or train it again."
            ) from error


def _checksum(algorithm: str, options: str, arrays: bytes) -> bytes:
    """Learners and their kernels trust that these three belong together."""
    return zlib.crc32(arrays, zlib.crc32(f"{algorithm} {options}".encode())).to_bytes(_CHECKSUM_BYTES)
