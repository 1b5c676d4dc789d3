"""The indexes' part in the one transaction that maintains everything derived from the tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from rolap.aggregates.state import State
from rolap.cubes import CubeStar
from rolap.errors import ModelError
from rolap.index import files
from rolap.index.freshness import pending_changes
from rolap.model import Level
from rolap.names import Column
from rolap.progress import Progress
from rolap.query.meaning import check_builtins
from rolap.query.refusal import Refusal
from rolap.query.star import Attribute
from rolap.store.indexes import Index, Order, erase_index, read_indexes, write_index
from rolap.store.session import Session

Rankings = dict[tuple[Column, ...], list[Attribute]]
"""Each foreign key of a fact table, with the levels of the hierarchies that it leads to, coarsest first."""


def caught_up(index: Index, state: State) -> Index:
    """The index with its pending changes folded in; itself, if there are none. Raises Refusal."""
    if not pending_changes(index, state).count:
        return index
    from rolap.index.build import fold_in

    try:
        index = fold_in(index, state)
    except OSError as error:
        raise Refusal(f"it is stale, because its files could not be written ({error.strerror}); refresh it") from error
    write_index(state.session, index)
    return index


def built(cube: str, order: Order, state: State, progress: Progress) -> Index:
    """A new index, in the place of the cube's old one. Raises Refusal."""
    check_builtins(state.session.catalog)
    try:
        star = star_of(cube, state)
    except ModelError as error:
        raise Refusal(str(error)) from error
    progress("Loading the kernels, which are compiled the first time", 0)
    from rolap.index.build import build

    try:
        index = build(state, star, rankings_of(star), order, progress)
    except OSError as error:
        raise Refusal(f"its files can't be written ({error})") from error
    for old in state.indexes:
        if old.name == cube:
            erase_index(state.session, old)
    write_index(state.session, index)
    return index


def star_of(cube: str | None, state: State) -> CubeStar:
    if state.model is None:
        raise ModelError("The warehouse has no model. Define one first, with `rolap define` or db.define().")
    return CubeStar(state.model, state.model.cube(cube), state)


def rankings_of(star: CubeStar) -> Rankings:
    rankings: Rankings = {}
    for role, table in star.tables.items():
        if role:
            key = tuple(dict.fromkeys(theirs for theirs, _ in table.path[0].on))
            ranking = rankings.setdefault(key, [])
            if table in star.joins and not any(step.casts_text for step in table.path):
                for column in next(iter(role.dimension.hierarchies.values()), ()):
                    ranking += star.term(Level(role, column)).attributes
    return rankings


@contextmanager
def tidy_files(session: Session) -> Iterator[None]:
    """Around a maintaining transaction: remove the files that it made if it fails, and the unused ones if it commits.

    Two such transactions conflict, so after a commit no other can be holding files that are not listed yet.
    """
    database = session.database
    with database.maintenance:
        before = files.listing(files.folder_of(database)) if files.has_folder(database) else set()
        try:
            yield
        except BaseException:
            if files.has_folder(database) and not session.read_only:
                files.sweep(files.folder_of(database), before)
            raise
        if files.has_folder(database) and not session.in_transaction:
            files.sweep(files.folder_of(database), {file.id for index in read_indexes(session) for file in index.files})
