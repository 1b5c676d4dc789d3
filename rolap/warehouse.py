"""The public face of rolap: a connection to a warehouse."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from rolap import indexing, inspection, materializing
from rolap.aggregates.state import State
from rolap.cursor import Cursor
from rolap.dispatch import Dispatcher
from rolap.errors import QueryError, suggestion
from rolap.executor import Executor
from rolap.model import Model
from rolap.plan import Plan, Route
from rolap.progress import Progress, silent
from rolap.reports import Defined, Dropped, Indexed, Materialized, Refreshed, Status, Verified
from rolap.request import Params, named, statements
from rolap.result import Result
from rolap.scalars import Scalars
from rolap.store import schema
from rolap.store.database import Database, Effects, opened
from rolap.store.indexes import Order as RowOrder
from rolap.store.session import Session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from rolap.explore.view import View
    from rolap.ingest.loader import Loaded
    from rolap.ingest.options import Mode
    from rolap.table_functions.python import Miner

_ROUTES = get_args(Route)


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    read_only: bool = False,
    wait: float = 0,
    config: Mapping[str, Any] | None = None,
) -> Warehouse:
    """Open a DuckDB file, creating it if need be; with no path, a warehouse in memory.

    `wait` is how many seconds to wait for a file that someone else holds. `config` holds DuckDB's settings.
    """
    file = None if path in (None, "", ":memory:") else Path(path or "").expanduser().resolve()
    with opened(file, read_only, wait, config or {}) as database:
        return Warehouse(database, read_only)


class Warehouse(Cursor):
    """A connection. Threads that share one take turns; `cursor` gives each its own."""

    def __init__(self, database: Database, read_only: bool) -> None:
        self._executor = Executor(Session(database, read_only))
        self._scalars = Scalars(self._executor.session)
        self._dispatcher = Dispatcher(self._executor, self._scalars)
        self._cursors: weakref.WeakSet[Warehouse] = weakref.WeakSet()
        self._frames: dict[str, object] = {}
        # This also runs at exit, so a script that never calls close() still leaves a stamp.
        self._close = weakref.finalize(self, self._executor.close)
        try:
            with self._executor.turn():
                schema.check_format(self._executor.session)
        except BaseException:
            self.close()
            raise

    def sql(self, sql: str, params: Params = None, *, route: Route = "auto", progress: Progress = silent) -> Result:
        """Run statements, and return the last one's result. `params` are the last one's too.

        `route` names the only kind of source to try, whatever it costs; where none can answer, the base tables do.
        `progress` hears from mining operators.
        """
        _check_route(route)
        texts, parameters = statements(sql), named(params)
        with self._executor.turn():
            for text in texts[:-1]:
                self._dispatcher.run(text, {}, route, progress).fetchall()
            reader = self._dispatcher.run(texts[-1], parameters, route, progress) if texts else self._executor.nothing()
            return Result(reader, self)

    def explain(self, sql: str, params: Params = None, *, route: Route = "auto") -> Plan:
        """Where a statement would get its rows, and why not elsewhere. It is not run."""
        _check_route(route)
        texts = statements(sql)
        if len(texts) != 1:
            raise QueryError(f"explain takes one statement, not {len(texts)}.")
        with self._executor.turn():
            return self._dispatcher.explain(texts[0], named(params), route)

    def load(
        self,
        table: str,
        *sources: Any,
        mode: Mode = "append",
        key: str | Iterable[str] | None = None,
        replace_where: str | None = None,
        **options: Any,
    ) -> Loaded:
        """Load files, patterns, streams, data frames or cursors into a new or an existing table: all or nothing.

        A file that was appended before is skipped. To correct rows, replace them all, those that meet
        `replace_where`, or with "upsert", those with the same `key`. The other options are in docs/loading.md:
        force, rejects, rename, set, ignore, types, encoding, delimiter, quote, header, footer, sheet, date_format,
        decimal, null and progress.
        """
        from rolap.loading import load

        with self._working():
            return load(self._executor, table, sources, mode=mode, key=key, replace_where=replace_where, **options)

    def calendar(self, table: str, start: date | str, end: date | str) -> Loaded:
        """Create a calendar dimension with a row for each day from `start` to `end`, or add the days it lacks."""
        from rolap.loading import calendar

        with self._executor.turn():
            return calendar(self._executor, table, start, end)

    def cube(self, name: str | None = None) -> View:
        """A view of a cube's grand totals, to navigate from."""
        from rolap.explore.view import open_cube

        return open_cube(self, name)

    @property
    def mine(self) -> Miner:
        """The mining operators, as methods: `db.mine.kmeans("students", k=2)`."""
        from rolap.table_functions.python import Miner

        return Miner(self)

    @property
    def model(self) -> Model | None:
        """The stored model, if one was defined."""
        with self._executor.turn():
            return self._executor.planner.state.model

    def define(self, model: str | os.PathLike[str] | None = None) -> Defined:
        """Store the model in a TOML file or, with none, one inferred from the tables."""
        from rolap.modelling import define

        path = None if model is None else Path(model)
        with self._working(_text_of(path)) as state:
            return define(state, path)

    def materialize(
        self,
        cube: str | None = None,
        *,
        by: Iterable[str] | None = None,
        measures: Iterable[str] | None = None,
        name: str | None = None,
        workload: Iterable[str] | str | os.PathLike[str] | None = None,
        budget: str | int | None = None,
        full: bool = False,
        dry_run: bool = False,
        spark: str | SparkSession | None = None,
        progress: Progress = silent,
    ) -> Materialized:
        """Build the aggregate `by` these levels or, with none, those that help most within a budget.

        `workload` is a list of queries, a SQL file or "history". `budget` is a number of rows, or a share of the fact
        rows such as the default "10%". `full` builds every cuboid, of the levels in `by` or of the whole cube.
        `spark` is a master's or Spark Connect's address, or a session, to scan facts that are in Parquet.
        """
        from rolap.choosing import Order, materialize

        order = Order(cube, _listed(by), _listed(measures), name, workload, budget, full, dry_run)
        working = self._working(*order.measures or (), reads_queries=workload is not None)
        with working as state, materializing.scanning_on(spark, state.session):
            return materialize(state, order, progress)

    def index(self, cube: str | None = None, *, order: RowOrder = "peano", progress: Progress = silent) -> Indexed:
        """Index a cube's fact table, or every cube's, for the queries that no aggregate covers.

        `order` is how the index lays out its rows. "sorted" favours the cube's first join, and "load" sorts nothing.
        """
        with self._executor.turn():
            if not self.model:
                self.define()
            return indexing.create(self._executor.planner.state, cube, order, progress)

    def refresh(
        self, *names: str, rebuild: bool = False, spark: str | SparkSession | None = None, progress: Progress = silent
    ) -> Refreshed:
        """Fold pending changes into aggregates and indexes, and rebuild the stale ones: those named, or all.

        With `spark`, as in `materialize`, Parquet files are scanned there.
        """
        with self._working() as state, materializing.scanning_on(spark, state.session):
            aggregates = [materializing.require(state, name) for name in names] or state.aggregates
            return materializing.refresh(state, aggregates, [] if names else state.indexes, rebuild, progress)

    def drop(self, *names: str, index: str | None = None, all: bool = False) -> Dropped:
        """Drop aggregates with the views of materialized ones, or a cube's `index`. No data is lost."""
        with self._executor.turn():
            state = self._executor.planner.state
            indexes = state.indexes if all else [] if index is None else [indexing.require(state, index)]
            aggregates = state.aggregates if all else [materializing.require(state, name) for name in names]
            return materializing.remove(state, list(dict.fromkeys(aggregates)), indexes)

    def status(self) -> Status:
        """The cubes, each aggregate and index with its freshness and use, and the costliest queries that missed."""
        with self._working():
            return self._executor.consistently(inspection.status)

    def verify(self, progress: Progress = silent) -> Verified:
        """Compute every aggregate again from the base tables, read every index back, and compare."""
        with self._working():
            return self._executor.consistently(lambda state: inspection.verify(state, progress))

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commit what the block does, or roll it back if it raises. Inside another, it is a part of that one."""
        with self._executor.turn():
            with self._executor.session.transaction():
                yield self
            self._executor.trim_log()

    def cursor(self) -> Warehouse:
        """Another connection to the same warehouse, with its own transaction. It closes when this one does."""
        with self._executor.turn():
            cursor = Warehouse(self._executor.session.database, self._executor.session.read_only)
            self._cursors.add(cursor)
            for name, frame in self._frames.items():
                cursor.register(name, frame)
            return cursor

    def register(self, name: str, frame: object) -> None:
        """Let this connection, and the cursors that it makes later, read a pandas, polars or Arrow table by a name."""
        with self._executor.turn():
            frame = frame.to_arrow_table() if isinstance(frame, Result) else frame
            self._executor.session.connection.register(name, frame)
            self._frames[name] = frame
            self._executor.session.changed(Effects(reshapes=True))

    def interrupt(self) -> None:
        """Stop the running statement, from another thread."""
        self._executor.session.is_interrupted = True
        self._executor.session.connection.interrupt()

    def close(self) -> None:
        for cursor in list(self._cursors):
            cursor.close()
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _working(self, *texts: str, reads_queries: bool = False) -> Iterator[State]:
        """A turn for work on what is stored. That, the `texts` and any queries may call rolap's scalar functions."""
        with self._executor.turn():
            self._scalars.provide(*texts, anyway=reads_queries)
            yield self._executor.planner.state


def _check_route(route: str) -> None:
    if route not in _ROUTES:
        raise QueryError(f"There is no route {route!r}.{suggestion(str(route), _ROUTES)}")


def _text_of(model: Path | None) -> str:
    with suppress(OSError, ValueError):  # reading the model will say what is wrong
        return model.read_text(errors="replace") if model else ""
    return ""


def _listed(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)
