"""Folding an aggregate's pending changes into its table, at a cost that follows the changes."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import duckdb

from rolap.aggregates.aggregate import Aggregate, Contents
from rolap.aggregates.build import measure, store, with_contents, with_longer_bitmaps
from rolap.aggregates.delta import Delta, losses, netted, tally, touched_rows
from rolap.aggregates.design import Design
from rolap.aggregates.grouping import merge_groups, stored_dictionaries
from rolap.aggregates.scan import scan_facts
from rolap.aggregates.state import State
from rolap.query.partials import ROWS
from rolap.query.star import Table
from rolap.store.session import Session

_MOST_UNSORTED_SHARE = 0.25
_MOST_SHARED_FACTS = 500_000  # of all stars together: they are held in memory, outside DuckDB's limit


class SharedJoins:
    """The pending facts joined to their dimensions once for all the aggregates of a star, such as a cube's cuboids."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._room = _MOST_SHARED_FACTS
        self._held: dict[tuple[Table, ...], duckdb.DuckDBPyRelation] = {}

    def lend(self, delta: Delta) -> Delta:
        star = delta.aggregate.design.tables
        # A join that casts text might fail on facts that each aggregate's filters leave out.
        if delta.changed or delta.facts.new_files or any(join.casts_text for join in star):
            return delta
        if star not in self._held:
            readers = self._readers[star]
            if len(readers) < 2 or delta.facts.count > self._room:
                return delta
            joined = delta.moved_sql([attribute for design in readers for attribute in design.attributes])
            self._held[star] = self._state.session.connection.sql(joined).materialize()
            self._room -= delta.facts.count
        return replace(delta, joined=self._held[star].sql_query())

    @cached_property
    def _readers(self) -> dict[tuple[Table, ...], list[Design]]:
        readers = defaultdict(list)
        for aggregate in self._state.aggregates:
            if not self._state.known_to_be_stale(aggregate):  # whose columns may be gone
                readers[aggregate.design.tables].append(aggregate.design)
        return readers


def apply(session: Session, delta: Delta) -> Aggregate:
    """Store the signed rows.

    Rows are always merged when they are read, so a group may have several, and an append simply adds its own. Once
    too many have piled up at the end, the table is merged and sorted again from itself.
    """
    aggregate = _compute(session, delta)
    design, table = aggregate.design, session.catalog.sql(aggregate.table)
    ((added, retracts),) = session.rows(tally(design, "rolap_delta"))
    at_most, unsorted = aggregate.contents.rows + added, aggregate.contents.unsorted + added
    is_untidy = unsorted > _MOST_UNSORTED_SHARE * aggregate.contents.rows
    if is_untidy and not (retracts and losses(design)):
        aggregate = store(session, aggregate, netted(design, table, "rolap_delta"), at_most)
    else:
        change = _replace_groups(session, aggregate) if retracts else _insert(session, aggregate, "FROM rolap_delta")
        aggregate = with_contents(session, aggregate, replace(aggregate.contents.plus(change), unsorted=unsorted))
        if is_untidy:
            aggregate = store(session, aggregate, merge_groups(design, f"FROM {table}"), at_most)
    session.rows("DROP TABLE temp.main.rolap_delta")
    return aggregate


def _compute(session: Session, delta: Delta) -> Aggregate:
    """Extend the dictionaries, and put the signed rows in a temporary table."""
    aggregate, new_files = delta.aggregate, delta.facts.new_files
    if session.spark and new_files and not delta.changed:
        return session.spark.scan(session, aggregate, "rolap_delta", only=new_files)
    for partial, dictionary in stored_dictionaries(aggregate, session.catalog).items():
        session.rows(f"INSERT INTO {dictionary} {delta.new_codes_sql(partial, dictionary)}")
    if new_files:  # a table's aggregate is rebuilt instead, and may then choose lists
        aggregate = with_longer_bitmaps(session, aggregate)
    session.rows(f"CREATE OR REPLACE TEMP TABLE rolap_delta AS {replace(delta, aggregate=aggregate).sql}")
    return aggregate


def _insert(session: Session, aggregate: Aggregate, rows: str) -> Contents:
    return measure(session, aggregate, f"INSERT INTO {session.catalog.sql(aggregate.table)} {rows} RETURNING *")


def _replace_groups(session: Session, aggregate: Aggregate) -> Contents:
    """Net the groups that the signed rows belong to. Returns by how much that changes the table's contents."""
    design, table = aggregate.design, session.catalog.sql(aggregate.table)
    touched, old = touched_rows(design, table, "rolap_delta"), "SELECT * EXCLUDE (rolap_row) FROM rolap_touched"
    session.rows(f"CREATE OR REPLACE TEMP TABLE rolap_touched AS SELECT stored.rowid AS rolap_row, * FROM {touched}")
    session.rows(f"DELETE FROM {table} WHERE rowid IN (SELECT rolap_row FROM rolap_touched)")
    gone = measure(session, aggregate, old)
    if tests := losses(design).values():
        groups = netted(design, f"({old})", "rolap_delta", [f"{' OR '.join(tests)} AS rolap_lost"])
        session.rows(f"CREATE OR REPLACE TEMP TABLE rolap_touched AS {groups}")
        new = _insert(session, aggregate, "SELECT * EXCLUDE (rolap_lost) FROM rolap_touched WHERE NOT rolap_lost")
        lost = "(FROM rolap_touched WHERE rolap_lost)"
        if session.value(f"SELECT count(*) FROM {lost}"):
            new = new.plus(_recompute(session, aggregate, lost))
    else:
        new = _insert(session, aggregate, netted(design, f"({old})", "rolap_delta"))
    session.rows("DROP TABLE temp.main.rolap_touched")
    return new.plus(gone, sign=-1)


def _recompute(session: Session, aggregate: Aggregate, groups: str) -> Contents:
    """Store netted groups, with the partials that can't retract read from the facts again."""
    design, partials = aggregate.design, losses(aggregate.design)
    scan_facts(session, aggregate, "rolap_recomputed", groups, partials)
    halves = (
        f"SELECT * EXCLUDE ({', '.join(map(design.column, partials))}) FROM {groups}"
        f" UNION ALL BY NAME SELECT * EXCLUDE ({design.column(ROWS)}) FROM rolap_recomputed"
    )
    new = _insert(session, aggregate, merge_groups(design, halves))
    session.rows("DROP TABLE temp.main.rolap_recomputed")
    return new
