"""The statements that rolap adds to DuckDB's: CREATE, REFRESH and DROP MATERIALIZED VIEW."""

from dataclasses import dataclass

from rolap import materializing
from rolap.aggregates.definition import Definition
from rolap.catalog import Catalog
from rolap.errors import MaterializeError, QueryError
from rolap.executor import Executor
from rolap.names import TableName
from rolap.quoting import fold
from rolap.request import Text
from rolap.result import Reader
from rolap.tokens import QUERY_STARTS, dotted_name

_STATUS = "SELECT ? AS status"


def run_command(executor: Executor, text: Text) -> Reader | None:
    """Run one of rolap's own statements. None if this is not one."""
    if text.tokens[0].word not in ("create", "refresh", "drop"):
        return None
    words = _Words(text)
    if words.take("create", "materialized", "view"):
        return _create(executor, words, replace=False)
    if words.take("create", "or", "replace", "materialized", "view"):
        return _create(executor, words, replace=True)
    if words.take("refresh", "materialized", "view"):
        return _refresh(executor, words)
    if words.take("drop", "materialized", "view"):
        return _drop(executor, words)
    return None


def _create(executor: Executor, words: "_Words", replace: bool) -> Reader:
    state, catalog = executor.planner.state, executor.session.catalog
    may_exist = words.take("if", "not", "exists")
    view = words.view_name(catalog)
    if not words.take("as") or words.next_word not in QUERY_STARTS:
        raise QueryError("Write CREATE MATERIALIZED VIEW name AS SELECT ..., and name the columns in the SELECT.")
    tokens = words.text.tokens
    query = words.text.part(words.at, -2 if [token.word for token in tokens[-2:]] == ["with", "data"] else None)
    if any(token.text in ("?", "$") for token in query.tokens):
        raise MaterializeError(f"Can't materialize {view}: a view takes no parameters; write the values out.")
    executor.session.connection.sql(f"DESCRIBE {query.sql}")  # DuckDB's own error is the clearest

    old, entry = materializing.find(state, str(view)), catalog.entry(view)
    if may_exist and (old or entry):
        return executor.table(_STATUS, f"{view} exists already.")
    if old and not replace:
        raise MaterializeError(f"The materialized view {view} exists already. Use CREATE OR REPLACE.")
    if entry and not (old and entry.definition == old.view_ddl):
        raise MaterializeError(
            f"There is already a {'view' if entry.is_view else 'table'} {view}. Choose another name."
        )
    (built,) = materializing.create(
        state, [Definition(str(view), query.sql, view)], replacing=[old.name] if old else []
    )
    return executor.table(_STATUS, str(built))


def _refresh(executor: Executor, words: "_Words") -> Reader:
    state = executor.planner.state
    aggregate = materializing.require(state, str(words.view_name(executor.session.catalog)))
    words.expect_end()
    report = materializing.refresh(state, [aggregate], [], rebuild=False)
    if not report.ok:
        raise MaterializeError(f"Can't refresh {aggregate.name}: {report.failed[aggregate.name]}.")
    return executor.table(_STATUS, f"{aggregate.name} is up to date.")


def _drop(executor: Executor, words: "_Words") -> Reader:
    state = executor.planner.state
    may_be_missing = words.take("if", "exists")
    name = str(words.view_name(executor.session.catalog))
    words.expect_end()
    gone = [] if may_be_missing and not materializing.find(state, name) else [materializing.require(state, name)]
    return executor.table(_STATUS, str(materializing.remove(state, gone, [])))


@dataclass
class _Words:
    """A cursor over a statement's tokens."""

    text: Text
    at: int = 0

    @property
    def next_word(self) -> str | None:
        return self.text.tokens[self.at].word if self.at < len(self.text.tokens) else None

    def take(self, *words: str) -> bool:
        found = tuple(token.word for token in self.text.tokens[self.at : self.at + len(words)]) == words
        self.at += found * len(words)
        return found

    def view_name(self, catalog: Catalog) -> TableName:
        length = 2 * len(dotted_name(self.text.tokens[self.at :])) - 1
        tokens = self.text.tokens[self.at : self.at + length : 2]
        if not tokens or any(token.kind != "word" for token in tokens) or tokens[0].word == "as":
            raise QueryError("A name must follow MATERIALIZED VIEW.")
        self.at += length
        *qualifiers, name = (token.spelling for token in tokens)
        if (
            qualifiers
            and fold(qualifiers[0]) == fold(catalog.database)
            and not (len(qualifiers) == 1 and catalog.schema(qualifiers[0]))
        ):
            qualifiers = qualifiers[1:] or ["main"]
        elif not qualifiers and catalog.current[0] == catalog.database:
            qualifiers = [catalog.current[1]]
        schema = catalog.schema(qualifiers[0]) if len(qualifiers) == 1 else None
        if schema is None:
            raise MaterializeError(f"A materialized view must be in a schema of the database {catalog.database}.")
        return TableName(schema, name)

    def expect_end(self) -> None:
        if self.next_word is not None:
            raise QueryError(f"Nothing may follow the view's name, but {self.text.tokens[self.at].text} does.")
