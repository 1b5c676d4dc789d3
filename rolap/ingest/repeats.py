"""Which sources to skip, because their rows are in the table already.

SQL or another program may have replaced the table since the history was written, and DuckDB keeps nothing that tells
a table from an earlier one of its name. So the rows themselves are looked for.
"""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Literal

from rolap.errors import LoadError
from rolap.ingest.batch import Batch
from rolap.ingest.feed import LINE, Feed
from rolap.ingest.history import Identity, Load, last_load_of
from rolap.ingest.names import name_key
from rolap.ingest.options import Options
from rolap.ingest.target import Target
from rolap.quoting import quote
from rolap.store.session import Session

Fate = Literal["kept", "likely updated", "unclear", "gone"]

_TOP_ROWS = 100
_TRACED_ROWS = 20  # each is compared with every row of the table
_DOUBT = (
    "but the table has none of its rows now. If they were updated, leave the file out. "
    "If they were deleted, or the table was replaced, load it with --force."
)


def reasons_to_skip(
    sources: Sequence[tuple[Feed, Identity]], earlier: Sequence[Load], fate_of: Callable[[Feed], Fate]
) -> dict[int, str]:
    """By the source's position.

    Rows are updated and deleted on purpose, which must neither bring them back nor hold up every night's new files.
    So one load whose rows are still there shows that the table was not replaced, and vouches for the others.
    """
    loads = {at: load for at, (feed, new) in enumerate(sources) if (load := last_load_of(feed.name, new, earlier))}
    reasons: dict[int, str] = {}
    doubts: list[str] = []
    is_vouched_for = False
    for at, load in sorted(loads.items(), key=lambda item: earlier.index(item[1]), reverse=True):
        feed, identity = sources[at]
        fate = "kept" if is_vouched_for else fate_of(feed)
        is_corrected = any(later.mode != "append" for later in earlier[earlier.index(load) + 1 :])
        if fate == "gone" and not (doubts or is_corrected):
            continue
        alias = "" if load.identity.source == identity.source else f" from {load.identity.source}"
        loaded = f"was loaded{alias} on {load.when}"
        is_vouched_for = fate == "kept" or (fate == "likely updated" and (is_corrected or len(sources) > 1))
        if fate == "kept":
            reasons[at] = f"Skipped {feed.name}: it {loaded}. --force appends it again."
        else:
            doubts.append(f"{feed.name} {loaded}, {_DOUBT}")
            reasons[at] = f"Skipped {feed.name}: it {loaded}, {_DOUBT}"
    if doubts and not is_vouched_for:
        raise LoadError(f"{doubts[0]} Nothing was loaded.")
    return reasons


def find_rows(session: Session, target: Target, batch: Batch, options: Options, earlier: Sequence[Load]) -> Fate:
    """What became of a batch's rows. To load them twice is the worse mistake, so "gone" takes the lack of any trace."""
    computed = {name_key(name) for name in options.set}  # such as now()
    names = [quote(name) for name in batch.columns if name_key(name) not in computed]
    if not names:
        return "kept"
    rows = f"SELECT {', '.join(names)} FROM {batch.rows}"
    same = " AND ".join(f"stored.{name} IS NOT DISTINCT FROM incoming.{name}" for name in names)
    for some in f"{rows} LIMIT {_TOP_ROWS}", rows:
        if session.rows(f"SELECT 1 FROM {target.sql} AS stored SEMI JOIN ({some}) AS incoming ON {same} LIMIT 1"):
            return "kept"
    # An UPDATE keeps the number of rows, and each row's values in the other columns.
    keeps_size = session.value(f"SELECT count(*) FROM {target.sql}") == sum(load.rows for load in earlier)
    least, usual, most = _likeness(session, target, f"{rows} LIMIT {_TRACED_ROWS}", names)
    if keeps_size and usual > 0.5:
        return "kept"
    if usual >= 0.5 or (keeps_size and least):
        return "likely updated"
    return "unclear" if keeps_size or most else "gone"


def _likeness(session: Session, target: Target, rows: str, names: Sequence[str]) -> tuple[float, float, float]:
    """The share of a row's values that one stored row has: the least, the median and the most."""
    shared = " + ".join(f"((stored.{name} = incoming.{name}) IS TRUE)::INTEGER" for name in names)
    filled = " + ".join(f"(incoming.{name} IS NOT NULL)::INTEGER" for name in names)
    shares = session.rows(
        f"SELECT max({shared}) / greatest(max({filled}), 1) FROM {target.sql} AS stored,"
        f" (SELECT *, row_number() OVER () AS {LINE} FROM ({rows})) AS incoming GROUP BY {LINE}"
    )
    found = [share for (share,) in shares] or [0]
    return min(found), median(found), max(found)
