"""A statement that calls operators: each runs on its inputs, and DuckDB gets the text with their rows in place."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import pyarrow as pa
from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from rolap.errors import MiningError, QueryError
from rolap.executor import Executor
from rolap.mining import cells
from rolap.mining.tables import Rowwise
from rolap.plan import Plan, Route, Source
from rolap.progress import Progress
from rolap.query.binder import Parameters
from rolap.request import Text
from rolap.result import Reader, Row
from rolap.table_functions.calls import Call, calls_in, parameters_of, plain_value, with_numbered_parameters
from rolap.table_functions.inputs import to_arrow
from rolap.table_functions.loans import Loans
from rolap.tokens import find, is_query

T = TypeVar("T")
Choice = Callable[[list[str]], list[str]]  # of some columns among all


def run_mining(
    executor: Executor, text: Text, parameters: Parameters, route: Route, progress: Progress
) -> Reader | None:
    """None if the statement calls no operator."""
    if not (calls := _checked_calls(executor, text)):
        return None
    head = [token.word for token in text.tokens[: find(text.tokens, "as")]]
    is_stored = "create" in head and "table" not in head and {"view", "macro", "function", "trigger"} & {*head}
    if is_stored or text.starts_with("prepare"):
        raise MiningError(
            f"DuckDB could not run {calls[0].operator.name} later, from a view, a macro or a prepared statement."
            " Keep its rows with CREATE TABLE ... AS."
        )
    if text.starts_with("explain") and not {"analyze", "analyse"} & {*head[:3]}:
        return _explain_inputs(executor, text, parameters)
    return _Mined(executor, text, parameters, route, progress)


def plan_mining(executor: Executor, text: Text, parameters: Parameters, route: Route) -> Plan | None:
    """The sources of the inputs that can be planned before any operator has run."""
    if not _checked_calls(executor, text):
        return None
    plans = [executor.explain(query, parameters_of(query, parameters), route) for _, query in _inputs(executor, text)]
    return Plan(text.sql, [source for plan in plans for source in plan.sources])


def _checked_calls(executor: Executor, text: Text) -> list[Call]:
    if find(text.tokens[:4], "materialized") is None:
        executor.session.connection.extract_statements(text.sql)  # a syntax error should not wait for the mining
    return calls_in(text, executor.session.catalog)


def _inputs(executor: Executor, text: Text) -> list[tuple[Call, Text]]:
    catalog = executor.session.catalog
    calls = calls_in(with_numbered_parameters(text), catalog)
    queries = [(call, call.in_scope(f"FROM {call.sql_of(given)}")) for call in calls for given in call.inputs]
    return [(call, query) for call, query in queries if not calls_in(query, catalog)]


def _explain_inputs(executor: Executor, text: Text, parameters: Parameters) -> Reader:
    keys, plans = [], []
    for call, query in _inputs(executor, text):
        ((*_, plan),) = executor.session.rows(f"EXPLAIN {query.sql}", parameters_of(query, parameters) or None)
        keys.append(f"input of {call.operator.name}")
        plans.append(f"{call.operator.name} reads {query.sql}\n{plan}")
    return executor.table("SELECT unnest(?::TEXT[]) AS explain_key, unnest(?::TEXT[]) AS explain_value", keys, plans)


class _Mined:
    """The operators run at the call. For a query they run again before a read, if the data has changed since."""

    def __init__(
        self, executor: Executor, text: Text, parameters: Parameters, route: Route, progress: Progress
    ) -> None:
        self._executor, self._session, self._parameters, self._route = executor, executor.session, parameters, route
        self._text, self._progress = with_numbered_parameters(text), progress
        if unused := parameters.keys() - parameters_of(self._text, parameters):
            raise QueryError(f"The statement has no parameter ${min(unused)}.")
        self._mine()

    @property
    def sources(self) -> list[Source]:
        return self._input_sources + self._reader.sources

    def describe(self) -> tuple[list[str], list[DuckDBPyType]]:
        return self._current(lambda: self._reader.describe())

    def read(self, take: Callable[[DuckDBPyRelation], T]) -> T:
        return self._current(lambda: self._reader.read(take))

    def fetchall(self) -> list[Row]:
        return self._current(lambda: self._reader.fetchall())

    def _current(self, read: Callable[[], T]) -> T:
        with self._executor.turn():
            if self._version != self._session.version and is_query(self._text.tokens):
                self._mine()
            return self._with_own_errors(read)

    def _with_own_errors(self, work: Callable[[], T]) -> T:
        try:
            with self._executor.turn():
                return work()
        except QueryError:
            if self._loans.errors:
                error, self._loans.errors[:] = self._loans.errors[0], []
                raise error from None
            raise

    def _mine(self) -> None:
        self._session.pin_snapshot()
        self._session.is_interrupted = False
        version, self._version = self._session.version, (-1, -1)
        self._loans, self._input_sources = Loans(self._session), list[Source]()
        self._reader = self._with_own_errors(self._replace_calls)
        self._version = version

    def _replace_calls(self) -> Reader:
        text, catalog, drawn = self._text, self._session.catalog, list[str]()
        self._scans = list[str]()  # streams of tables that hold no facts, which need no plan
        while calls := calls_in(text, catalog):
            call = calls[0]
            random = (cte for cte in call.random_ctes(catalog) if not any(q in call.sql_of(cte.tokens) for q in drawn))
            if cte := next(random, None):  # the rest of the statement must see the sample that the operator does
                drawn.append(self._loans.table(self._fetch(call.query_of(cte))))
                text = call.with_cte_replaced(cte, drawn[-1])
            else:
                text = call.replaced_by(self._rows_of(call))
        return self._run(text)

    def _reads_only_loans(self, text: Text) -> bool:
        catalog = self._session.catalog
        if not is_query(text.tokens) or parameters_of(text, self._parameters):
            return False
        rest = reduce(lambda sql, scan: sql.replace(scan, "SELECT 1"), self._scans, text.sql)
        reach = catalog.reach((Text.of(rest) if self._scans else text).tokens, into_views=False)
        return not (any(map(catalog.named, reach.words)) or reach.calls & catalog.functions.volatile)

    def _rows_of(self, call: Call) -> str:
        operator, given = call.operator, self._options(call)
        queries = [call.in_scope(f"FROM {call.sql_of(tokens)}") for tokens in call.inputs]
        options = {} if queries else operator.check(given, [])

        def needed(columns: list[str]) -> list[str]:
            options.update(operator.check(given, columns))
            return operator.reads(options, columns)

        inputs = [*map(self._fetch, queries[:-1]), *(self._fetch(q, needed, operator.streams) for q in queries[-1:])]
        try:
            made = cells.run(operator, inputs, options, self._tell)
        except MemoryError as error:
            raise MiningError(f"{operator.name} ran out of memory. Give it fewer rows or columns.") from error
        if not isinstance(made, Rowwise):
            return self._loans.table(made)
        stream = self._loans.stream(made, call.sql_of(source := call.inputs[-1]), inputs[-1])
        if len(source) == 1 and not self._run(queries[-1]).sources:
            self._scans.append(stream)
        return stream

    def _fetch(self, query: Text, choose: Choice = list, without_rows: bool = False) -> pa.Table:
        """The columns are chosen as the query is read, since to ask for them first would bind it once more."""
        reader, catalog = self._run(query), self._session.catalog
        rows = reader.read(
            lambda found: to_arrow(found.limit(0) if without_rows else found, choose(found.columns), catalog)
        )
        self._input_sources += [] if without_rows else reader.sources
        return rows

    def _options(self, call: Call) -> dict[str, Any]:
        values = {name: plain_value(tokens, self._parameters) for name, tokens in call.options.items()}
        if computed := [name for name, value in values.items() if value is None]:
            query = call.in_scope("SELECT " + ", ".join(call.sql_of(call.options[name]) for name in computed))
            rows = self._session.relation(query.sql, parameters_of(query, self._parameters) or None).limit(2).fetchall()
            if len(rows) != 1 or len(rows[0]) != len(computed):
                raise call.operator.misuse("An option takes one value. For several, give a list.")
            values |= dict(zip(computed, rows[0], strict=True))
        return values

    def _run(self, text: Text) -> Reader:
        if self._reads_only_loans(text):  # planning takes milliseconds, and would gain nothing
            return self._executor.table(text.sql)
        return self._executor.run(text, parameters_of(text, self._parameters), self._route)

    def _tell(self, step: str, done: float) -> None:
        if self._session.is_interrupted:
            raise QueryError("Interrupted.") from KeyboardInterrupt()
        self._progress(step, done)
