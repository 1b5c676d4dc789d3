"""Whether an index can be brought up to date, as far as that shows without loading its kernels."""

from rolap.aggregates.state import Damage, State
from rolap.index import files
from rolap.query.meaning import check_builtins
from rolap.query.refusal import Refusal
from rolap.store.indexes import CODE, Field, Index
from rolap.store.seals import Changes, hash_of
from rolap.store.session import Session


def pending_changes(index: Index, state: State) -> Changes:
    """What has happened to the fact table since the index was refreshed. Raises Refusal if it takes a rebuild."""
    session = state.session
    check_builtins(session.catalog)
    if index.stale:
        raise Refusal(index.stale)
    if not set(index.columns) <= set(session.catalog.columns(index.fact)):
        raise Refusal(f"it is stale, because {index.fact} is gone or its columns have changed; refresh it")
    changes = state.changes(index.fact)
    if changes is None or changes.seal.rows != index.rows or not set(index.columns) <= set(changes.seal.columns):
        raise Refusal(state.why_unknown(index.fact))
    if not all(_is_intact(session, field) for field in index.fields):
        raise Damage("one of its own tables was dropped or changed; refresh it")
    folder = files.folder_of(session.database)
    for file in index.files:
        files.check(folder, file)
    return changes


def hash_of_members(session: Session, field: Field) -> str:
    assert field.members
    return str(hash_of(session, session.catalog.sql(field.members), [CODE, *field.columns]))


def _is_intact(session: Session, field: Field) -> bool:
    if not field.members:
        return True
    return (
        session.catalog.columns(field.members) == (CODE, *field.columns)
        and session.value(f"SELECT count(*) FROM {session.catalog.sql(field.members)}") == field.most + 1
        and session.seal_holds(field.members, lambda: hash_of_members(session, field) == field.hash)
    )
