"""Which sources to skip, because their rows are in the table already.

SQL or another program may have replaced the table since the history was written, and DuckDB keeps nothing that tells
a table from an earlier one of its name. So the rows themselves are looked for.
"""

from collections.abc import Callable, Sequence

from rolap.errors import LoadError
from rolap.ingest.batch import Batch
from rolap.ingest.feed import Feed
from rolap.ingest.history import Identity, Load, last_load_of
from rolap.ingest.names import name_key
from rolap.ingest.options import Options
from rolap.ingest.target import Target
from rolap.quoting import quote
from rolap.store.session import Session

_TOP_ROWS = 100


def reasons_to_skip(
    sources: Sequence[tuple[Feed, Identity]], earlier: Sequence[Load], has_left: Callable[[Feed, Load], bool]
) -> dict[int, str]:
    """By the source's position. Old rows may be deleted on purpose, so a load that stays vouches for those before."""
    loads = {at: last_load_of(feed.name, identity, earlier) for at, (feed, identity) in enumerate(sources)}
    newest_first = sorted(((earlier.index(load), at) for at, load in loads.items() if load), reverse=True)
    reasons: dict[int, str] = {}
    for position, at in newest_first:
        (feed, identity), load = sources[at], earlier[position]
        is_corrected = any(later.mode != "append" for later in earlier[position + 1 :])
        if reasons or is_corrected or not has_left(feed, load):
            alias = "" if load.identity.source == identity.source else f" from {load.identity.source}"
            reasons[at] = f"Skipped {feed.name}: it was loaded{alias} on {load.when}. --force appends it again."
    return reasons


def rows_have_left(
    session: Session, target: Target, batch: Batch, options: Options, load: Load, earlier: Sequence[Load]
) -> bool:
    """Whether a table has none of a batch's rows, not even updated. Raises if that can't be told."""
    computed = {name_key(name) for name in options.set}  # such as now()
    names = [quote(name) for name in batch.columns if name_key(name) not in computed]
    if not names:
        return False
    rows = f"SELECT {', '.join(names)} FROM {batch.good_rows(skip_bad=True)}"
    top = f"{rows} LIMIT {_TOP_ROWS}"
    same = " AND ".join(f"stored.{name} IS NOT DISTINCT FROM incoming.{name}" for name in names)
    for some in top, rows:
        if session.rows(f"SELECT 1 FROM {target.sql} AS stored SEMI JOIN ({some}) AS incoming ON {same} LIMIT 1"):
            return False
    # An UPDATE keeps the number of rows, and the values of the other columns.
    size = session.value(f"SELECT count(*) FROM {target.sql}")
    keeps_size = size == sum(other.rows for other in earlier)
    kept = ", ".join(f"bool_and({name} IN (SELECT {name} FROM {target.sql}))" for name in names)
    keeps_column = size >= load.rows and any(session.rows(f"SELECT {kept} FROM ({top})")[0])
    if keeps_size != keeps_column:
        raise LoadError(
            f"{batch.feed.name} was loaded on {load.when}, but {target.name} has none of its rows now. If they were "
            "updated, leave the file out. If they were deleted, or the table was replaced, give --force."
        )
    return not keeps_size
