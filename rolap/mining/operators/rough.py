"""Rough sets."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError
from rolap.mining import rough
from rolap.mining.features import Encoder, Selection, as_text
from rolap.mining.options import Column
from rolap.mining.registry import operator
from rolap.mining.tables import Added, collated, collation, plain
from rolap.progress import Progress

_NAMES = pa.list_(pa.string())
_REDUCTS = pa.schema({"reduct": _NAMES, "size": pa.int32(), "core": _NAMES, "dependency": pa.float64()})


@operator()
def rough_set(
    data: pa.Table, *, target: Column, members: list[Any] | None = None, columns: Selection, progress: Progress
) -> Added:
    """The input, plus each row's `equivalence_class`, and its `region` and `membership` in a set of rows.

    The set is the rows whose `target` is among `members` or, for a boolean, is true. Rows that are equal in all
    features share a class, numbered from 0. NULL equals NULL, and numbers are compared exactly, so bin measurements
    with `discretize` first.

    `membership` is the share of the row's class that is in the set. `region` is 'lower' if that is all of it, 'outside'
    if none, and else 'boundary'. The upper approximation is 'lower' and 'boundary' together.

    With no `members` and a target that is not boolean, each row is judged against the set of rows with its own target.
    'lower' is then the positive region: the rows whose features settle their target.
    """
    classes = rough.equivalence_classes(list(_features(data, columns, target, progress).values()))
    decisions = rough.codes_of(target, data[target])
    if members is None and not pa.types.is_boolean(data[target].type):
        membership = rough.agreement(classes, decisions)
    else:
        is_member = _is_among(data, target, [True] if members is None else members)
        membership = (np.bincount(classes, is_member) / np.bincount(classes))[classes]
    region = pa.array(["outside", "boundary", "lower"]).take((membership > 0).astype(int) + (membership == 1))
    return Added(pa.table({"equivalence_class": classes, "region": region, "membership": membership}))


@operator()
def reducts(
    data: pa.Table,
    *,
    target: Column | None = None,
    method: Literal["all", "greedy"] = "all",
    columns: Selection,
    progress: Progress,
) -> pa.Table:
    """The least sets of features that tell as much as all of them: a row for each `reduct`, smallest `size` first.

    With a `target`, a reduct settles the target of every row that all the features settle, and `dependency` is the
    share of those rows. With none, it tells apart all the rows that they do, and `dependency` is 1. `core` lists the
    features that are in every reduct. Values are compared as in `rough_set`.

    There can be exponentially many reducts, so 'all' takes at most 64 features, holds at most 10,000 candidates, and
    checks at most 500 million rows (candidates times distinct rows). 'greedy' has no limit. It finds one reduct, which
    is small but not always the smallest, and the exact core.
    """
    features = _features(data, columns, target, progress)
    if method == "all" and len(features) > rough.MOST_FEATURES:
        raise MiningError(
            f"All reducts can be found for {rough.MOST_FEATURES} features at most, not {len(features):,}."
            " Name fewer, or find one reduct with method := 'greedy'."
        )
    if not len(data):
        return _REDUCTS.empty_table()
    table = rough.Discerning.of(list(features.values()), rough.codes_of(target, data[target]) if target else None)
    core = table.core(progress)
    found = table.all_reducts(core, progress) if method == "all" else [table.greedy_reduct(core, progress)]
    names = list(features)
    shared = {"core": [names[at] for at in core], "dependency": table.dependency}
    rows = [{"reduct": [names[at] for at in reduct], "size": len(reduct), **shared} for reduct in found]
    return pa.Table.from_pylist(rows, _REDUCTS)


def _features(data: pa.Table, columns: Selection, target: str | None, progress: Progress) -> dict[str, np.ndarray]:
    names, codes = Encoder.fit(data, columns, without=[target or ""]).names, {}
    for done, name in enumerate(names):
        progress(f"Reading {name}", done / len(names))
        codes[name] = rough.codes_of(name, data[name])
    return codes


def _is_among(data: pa.Table, target: str, members: list[Any]) -> np.ndarray:
    column, rule = plain(data[target]), collation(data.field(target))
    try:
        wanted = pa.array(members)
        wanted = wanted if wanted.type == column.type else as_text(wanted).cast(column.type)
        return np.asarray(pc.is_in(collated(column, rule), value_set=collated(wanted, rule)))
    except pa.ArrowException as error:
        raise MiningError("members takes a list of the target's values.") from error
