"""Which sources to skip, because their rows are in the table already.

SQL or another program may have replaced the table since the history was written, and DuckDB keeps nothing that tells
a table from an earlier one of its name. So the rows themselves are looked for.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from rolap.errors import LoadError
from rolap.ingest.batch import Batch
from rolap.ingest.feed import Feed
from rolap.ingest.history import Identity, Load, last_load_of
from rolap.ingest.names import name_key
from rolap.ingest.options import Options
from rolap.ingest.target import Target
from rolap.quoting import quote
from rolap.store.session import Session

Fate = Literal["kept", "gone", "updated or gone"]

_TOP_ROWS = 100


def reasons_to_skip(
    sources: Sequence[tuple[Feed, Identity]], earlier: Sequence[Load], fate_of: Callable[[Feed], Fate]
) -> dict[int, str]:
    """By the source's position. Old rows may be deleted on purpose, so a load that stays vouches for those before."""
    loads = {at: last_load_of(feed.name, identity, earlier) for at, (feed, identity) in enumerate(sources)}
    newest_first = sorted(((earlier.index(load), at) for at, load in loads.items() if load), reverse=True)
    reasons: dict[int, str] = {}
    for position, at in newest_first:
        (feed, identity), load = sources[at], earlier[position]
        fate = "kept" if reasons or any(later.mode != "append" for later in earlier[position + 1 :]) else fate_of(feed)
        alias = "" if load.identity.source == identity.source else f" from {load.identity.source}"
        loaded = f"was loaded{alias} on {load.when}"
        if fate == "kept":
            reasons[at] = f"Skipped {feed.name}: it {loaded}. --force appends it again."
        elif fate == "updated or gone":
            doubt = (
                f"{loaded}, but the table has none of its rows now. If they were updated, leave the file out. "
                "If they were deleted, or the table was replaced, load it with --force."
            )
            if len(sources) == 1:  # among others, it would hold up every night's new files
                raise LoadError(f"{feed.name} {doubt}")
            reasons[at] = f"Skipped {feed.name}: it {doubt}"
    return reasons


def find_rows(session: Session, target: Target, batch: Batch, options: Options, earlier: Sequence[Load]) -> Fate:
    """What became of a batch's rows. To load them twice is the worse mistake, so "gone" takes the lack of any trace."""
    computed = {name_key(name) for name in options.set}  # such as now()
    names = [quote(name) for name in batch.columns if name_key(name) not in computed]
    if not names:
        return "kept"
    rows = f"SELECT {', '.join(names)} FROM {batch.rows}"
    top = f"{rows} LIMIT {_TOP_ROWS}"
    same = " AND ".join(f"stored.{name} IS NOT DISTINCT FROM incoming.{name}" for name in names)
    for some in top, rows:
        if session.rows(f"SELECT 1 FROM {target.sql} AS stored SEMI JOIN ({some}) AS incoming ON {same} LIMIT 1"):
            return "kept"
    # An UPDATE keeps the number of rows, and the values of the other columns.
    keeps_size = session.value(f"SELECT count(*) FROM {target.sql}") == sum(load.rows for load in earlier)
    keeps_values = any(
        session.rows(f"SELECT 1 FROM {target.sql} AS stored SEMI JOIN ({top}) AS incoming USING ({name}) LIMIT 1")
        for name in names
    )
    return "updated or gone" if keeps_size != keeps_values else "kept" if keeps_size else "gone"
