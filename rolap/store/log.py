"""The change log: a plain DELETE or UPDATE of a fact table also records its rows, in the same transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from rolap.catalog import Catalog
from rolap.store.database import Effects
from rolap.store.effects import target_of
from rolap.store.seals import Changes, find_changes, hides_row_ids, read_seals
from rolap.store.session import Session
from rolap.tokens import Token, find, outermost

_LEAST_LIMIT = 100_000
_LIMIT_SHARE = 0.1
_CHANCY_WORDS = frozenset(["limit", "fetch", "sample", "tablesample", "over"])
_STEADY_AGGREGATES = frozenset(["min", "max", "count", "count_star"])


@dataclass(frozen=True)
class Logged:
    """What a logged statement returned, and whether the log has now outgrown its limit."""

    relation: duckdb.DuckDBPyRelation
    is_full: bool


def is_loggable(tokens: Sequence[Token], catalog: Catalog) -> bool:
    """Whether a statement is a DELETE or an UPDATE whose rows can be read exactly."""
    verb = tokens[0].word
    if verb not in ("delete", "update") or catalog.has_triggers or find(tokens, "returning") is not None:
        return False
    if sum(token.word in ("insert", "update", "delete", "merge") for token in tokens) > 1:
        return False
    if verb == "delete":
        return True
    joins = any(token.word == "from" and tokens[at - 1].word != "distinct" for at, token in outermost(tokens))
    return not joins and _is_repeatable(tokens[find(tokens, "where") or len(tokens) :], catalog)


def run_logged(session: Session, text: str, tokens: Sequence[Token], parameters: Mapping[str, Any]) -> Logged | None:
    """Run a loggable statement, inside a transaction. None, and nothing is run, if its table needs no log."""
    catalog = session.catalog
    table = catalog.table_name(catalog.resolve(target_of(tokens)))
    seal = read_seals(session).get(table) if table else None
    changes = find_changes(session, seal) if seal and seal.has_log else None
    # After a change to every row of a large table, a rebuild is cheaper than the log.
    if changes is None or (find(tokens, "where") is None and changes.rows > _limit(changes)):
        return None
    if hides_row_ids(changes.seal.table, catalog) or not session.start_logging():
        return None
    seal, log = changes.seal, catalog.sql(changes.seal.log)
    with session.writing(Effects()):
        if changes.appended:  # the tail is only the tail until one of its rows goes
            session.rows(f"INSERT INTO {log} {changes.tail_sql(catalog)}")
        if tokens[0].word == "delete":
            gone = f"WITH rolap_gone AS ({text} RETURNING {seal.column_list})"
            relation = session.relation(f"{gone} INSERT INTO {log} SELECT -1, * FROM rolap_gone", parameters or None)
        else:
            relation = _update(session, changes, text, tokens, parameters)
        session.vouch_for(seal.table)
    return Logged(relation, session.value(f"SELECT count(*) FROM {log}") > _limit(changes))


def _update(
    session: Session, changes: Changes, text: str, tokens: Sequence[Token], parameters: Mapping[str, Any]
) -> duckdb.DuckDBPyRelation:
    """RETURNING would turn the update into a delete and an insert, which a foreign key can forbid. Row ids do not."""
    catalog, seal = session.catalog, changes.seal
    log, columns = catalog.sql(seal.log), seal.column_list
    rows, needed = _rows_to_update(text, tokens, parameters)
    count = session.value(f"CREATE TEMP TABLE rolap_before AS SELECT rowid AS rolap_row, {columns} FROM {rows}", needed)
    relation = session.relation(text, parameters or None)
    session.rows(f"INSERT INTO {log} SELECT -1, {columns} FROM rolap_before")
    updated = f"{catalog.sql(seal.table)} WHERE rowid IN (SELECT rolap_row FROM rolap_before)"
    # Rows whose indexed or nested columns are set do not stay in place, but move to the end.
    if moved := count - session.value(f"INSERT INTO {log} SELECT 1, {columns} FROM {updated}"):
        session.rows(f"INSERT INTO {log} {replace(changes, appended=moved).tail_sql(catalog)}")
    session.rows("DROP TABLE temp.main.rolap_before")
    return relation


def _limit(changes: Changes) -> float:
    return max(_LEAST_LIMIT, _LIMIT_SHARE * changes.seal.rows)


def _is_repeatable(condition: Sequence[Token], catalog: Catalog) -> bool:
    """An UPDATE's old rows are read first, so its condition must pick the same rows twice."""
    reach, functions = catalog.reach(condition), catalog.functions
    if reach.calls & functions.volatile:
        return False
    if not reach.words & {"select", "from"}:
        return True
    reads_frames = any(entry.database == "temp" and entry.is_view for w in reach.words for entry in catalog.named(w))
    chancy = reach.words & _CHANCY_WORDS or {"distinct", "on"} <= reach.words
    return not (reads_frames or chancy or reach.calls & functions.aggregates - _STEADY_AGGREGATES)


def _rows_to_update(text: str, tokens: Sequence[Token], parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """`UPDATE t SET ... WHERE c` as `t WHERE c`, with the parameters that c takes."""
    table = text[tokens[1].start : tokens[find(tokens, "set") or 0].start]
    start = find(tokens, "where") or len(tokens)
    marks = sum(token.text == "?" for token in tokens[:start])
    pieces, needed = [], {}
    for at, token in enumerate(tokens[start:], start):
        marks += token.text == "?"
        name = str(marks) if token.text == "?" else token.name if tokens[at - 1].text == "$" else None
        if name and name in parameters:
            needed[name] = parameters[name]
        end = tokens[at + 1].start if at + 1 < len(tokens) else token.end
        pieces.append(f"${marks} " if token.text == "?" else text[token.start : end])
    return table + "".join(pieces), needed
