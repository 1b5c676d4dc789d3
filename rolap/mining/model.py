"""A trained model, and the one row of a table that stores it.

The module that an operator names as its `learner` puts its models to use. It has `predictor(model) -> Predictor`,
and may have `rules(model)` and `weights(model)`, which return tables.
"""

import io
import json
import zipfile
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
        "state": pa.binary(),  # NumPy's .npz: the learner's arrays, and under _ENCODING the columns' as JSON
    }
)
_ENCODING = "_encoding"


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
        notes = [f"{name} is an identifier, so it is not a feature." for name in self.encoder.identifiers]
        row = (self.algorithm, self.target.name or None, self.encoder.names, json.dumps(self.options))
        return pa.table([[value] for value in (*row, [*notes, *self.notes], FORMAT, state.getvalue())], schema=_SCHEMA)

    @staticmethod
    def of_table(table: pa.Table) -> "Model":
        if missing := [name for name in ("algorithm", "options", "format", "state") if name not in table.column_names]:
            raise MiningError(
                f"The first table is not a model: it has no column {missing[0]!r}."
                " A model is the row that a trainer returns, such as decision_tree or cluster_model."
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
            with np.load(io.BytesIO(row["state"]), allow_pickle=False) as arrays:
                state = dict(arrays)
            encoding = json.loads(state.pop(_ENCODING).tobytes())
            target, *features = (Feature(**f | {"categories": tuple(f["categories"])}) for f in encoding["columns"])
            options = json.loads(row["options"])
            return Model(known.name, Encoder(tuple(features)), target, encoding["target_type"], options, state)
        except (ValueError, TypeError, KeyError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise MiningError(
                "The model's state is damaged. Keep models in DuckDB or Parquet, or train it again."
            ) from error
