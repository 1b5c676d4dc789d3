"""Which sources to skip, because their rows are in the table already.

SQL or another program may have replaced the table since the history was written, and DuckDB keeps nothing that tells
a table from an earlier one of its name. So the rows themselves are looked for.
"""

from collections.abc import Callable, Sequence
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

Fate = Literal["kept", "updated or gone", "gone"]

_TOP_ROWS = 100
_TRACED_ROWS = 20  # each is compared with every row of the table


def reasons_to_skip(
    sources: Sequence[tuple[Feed, Identity]], earlier: Sequence[Load], fate_of: Callable[[Feed], Fate]
) -> dict[int, str]:
    """By the source's position. Old rows may be deleted on purpose, so a load that stays vouches for those before."""
    loads = {at: last_load_of(feed.name, identity, earlier) for at, (feed, identity) in enumerate(sources)}
    newest_first = sorted(((earlier.index(load), at) for at, load in loads.items() if load), reverse=True)
    reasons: dict[int, str] = {}
    for position, at in newest_first:
        (feed, identity), load = sources[at], earlier[position]
        fate = "kept" if reasons else fate_of(feed)
        if any(later.mode != "append" for later in earlier[position + 1 :]):  # a correction accounts for much
            fate = "updated or gone" if fate == "gone" else "kept"
        alias = "" if load.identity.source == identity.source else f" from {load.identity.source}"
        loaded = f"was loaded{alias} on {load.when}"
        if fate == "updated or gone":
            raise LoadError(
                f"{feed.name} {loaded}, but the table has none of its rows now. Nothing was loaded. If they were "
                "updated, leave the file out until a newer one is loaded. If they were deleted, or the table was "
                "replaced, load it with --force."
            )
        if fate == "kept":
            reasons[at] = f"Skipped {feed.name}: it {loaded}. --force appends it again."
    return reasons


def find_rows(session: Session, target: Target, batch: Batch, options: Options, earlier: Sequence[Load]) -> Fate:
    """What became of a batch's rows. If none is there whole, the table's size and its likest rows must agree on why."""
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
    likeness, keeps_a_key = _traces(session, target, f"{rows} LIMIT {_TRACED_ROWS}", names)
    if keeps_size:
        return "kept" if likeness > 0.5 else "updated or gone"
    return "updated or gone" if likeness >= 0.5 or keeps_a_key else "gone"


def _traces(session: Session, target: Target, rows: str, names: Sequence[str]) -> tuple[float, bool]:
    """The share of a usual row's values that one stored row has, and whether a column that tells rows apart is kept."""
    shared = " + ".join(f"((stored.{name} = incoming.{name}) IS TRUE)::INTEGER" for name in names)
    filled = " + ".join(f"(incoming.{name} IS NOT NULL)::INTEGER" for name in names)
    kept = ", ".join(f"max(incoming.{name}) FILTER (stored.{name} = incoming.{name}) AS {name}" for name in names)
    is_key = " OR ".join(f"count(DISTINCT {name}) = count(*)" for name in names)
    [(likeness, keeps_a_key)] = session.rows(
        f"SELECT median(rolap_values), {is_key} FROM ("
        f"SELECT max({shared}) / greatest(max({filled}), 1) AS rolap_values, {kept} FROM {target.sql} AS stored,"
        f" (SELECT *, row_number() OVER () AS {LINE} FROM ({rows})) AS incoming GROUP BY {LINE})"
    )
    return likeness or 0, keeps_a_key
