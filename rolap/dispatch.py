"""Which part runs a statement: mining, rolap's own commands, or the executor."""

from collections.abc import Mapping
from typing import Any

from rolap import inspection
from rolap.commands import run_command
from rolap.errors import QueryError
from rolap.executor import Executor
from rolap.plan import Plan, Route
from rolap.progress import Progress
from rolap.request import Text
from rolap.result import Reader
from rolap.scalars import Scalars


class Dispatcher:
    def __init__(self, executor: Executor, scalars: Scalars) -> None:
        self._executor, self._scalars = executor, scalars

    def run(self, text: Text, parameters: Mapping[str, Any], route: Route, progress: Progress) -> Reader:
        executor = self._executor
        if text.starts_with("explain", "rewrite"):
            if len(text.tokens) == 2:
                raise QueryError("EXPLAIN REWRITE needs a query after it.")
            plan = self.explain(text.part(2), parameters, route)
            return executor.table("SELECT unnest(?) AS plan", str(plan).splitlines())
        self._provide_names(text)
        if text.foreign_calls(executor.session.catalog):
            from rolap.table_functions.running import run_mining

            if reader := run_mining(executor, text, parameters, route, progress):
                return reader
        return run_command(executor, text) or executor.run(text, parameters, route)

    def explain(self, text: Text, parameters: Mapping[str, Any], route: Route) -> Plan:
        self._provide_names(text)
        if text.foreign_calls(self._executor.session.catalog):
            from rolap.table_functions.running import plan_mining

            if plan := plan_mining(self._executor, text, parameters, route):
                return plan
        return self._executor.explain(text, parameters, route)

    def _provide_names(self, text: Text) -> None:
        """Make those of rolap's functions and views that the statement may use."""
        self._scalars.provide_for(text)
        if inspection.mentions_metadata(text.sql):
            inspection.create_metadata_views(self._executor.planner.state, {token.name for token in text.tokens})
