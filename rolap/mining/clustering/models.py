"""What a model keeps of a clustering."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.clustering.centre_table import centre_table, to_bytes
from rolap.mining.clustering.cloud import NOISE, Anchors, Clustered
from rolap.mining.clustering.means import centres_of
from rolap.mining.features import Feature
from rolap.mining.model import Model
from rolap.mining.training import MOST_CLASSES
from rolap.progress import Progress


def model_of(algorithm: str, options: Mapping[str, Any], found: Clustered, progress: Progress) -> pa.Table:
    cloud, measure, count = found.cloud, found.cloud.measure, int(found.numbers.max(initial=NOISE)) + 1
    if not count:
        raise MiningError(f"{algorithm} found no cluster to make a model of." if len(cloud) else "There are no rows.")
    if count > MOST_CLASSES:
        raise MiningError(f"{algorithm} found {count:,} clusters, and a model may have {MOST_CLASSES:,} at most.")
    if found.medoids is not None:
        centres = cloud.points[found.medoids]
    elif found.centres is not None:
        centres = measure.points(found.centres)
    else:
        centres = centres_of(measure, cloud.points, found.labels, len(found.numbers), progress)
    anchors = found.anchors or Anchors(centres, np.arange(len(centres)))
    kept = np.isin(anchors.labels, [NOISE, *np.flatnonzero(found.numbers != NOISE)])
    state = {
        **found.state,
        **measure.state,
        "numbers": found.numbers,
        "anchors": anchors.points[kept],
        "anchor_labels": anchors.labels[kept].astype(np.int32),
        "reach": np.array(anchors.reach, float),
        "centres": to_bytes(centre_table(found, found.centres or measure.columns(centres))),
    }
    left_out = found.columns["cluster"].null_count
    notes = (f"Rows in no cluster: {left_out:,}.",) * bool(left_out)
    target = Feature("", "category", tuple(map(str, range(count))))
    options = json.loads(json.dumps(options, default=str))
    return Model(algorithm, measure.encoder, target, "INTEGER", options, state, notes).to_table()
