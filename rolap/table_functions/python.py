"""`db.mine`: the table functions as Python methods. Each writes the call in SQL."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from duckdb import DuckDBPyRelation

from rolap.errors import MiningError, suggestion
from rolap.mining.registry import Operator, operators
from rolap.progress import Progress, silent
from rolap.quoting import quote
from rolap.result import Result
from rolap.table_functions.loans import Loans
from rolap.tokens import QUERY_STARTS, dotted_name, tokenize

if TYPE_CHECKING:
    from rolap.warehouse import Warehouse


class Miner:
    """An input is a table's name, a query, a Result or a data frame. Each method also takes `progress`."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse

    def __dir__(self) -> list[str]:
        return list(operators())

    def __getattr__(self, name: str) -> Callable[..., Result]:
        if name not in operators():
            raise AttributeError(f"There is no operator {name!r}.{suggestion(name, operators())}")
        operator = operators()[name]

        def call(*inputs: Any, progress: Progress = silent, **options: Any) -> Result:
            if len(inputs) > len(operator.inputs):
                wanted = " and ".join(operator.inputs) or "no table"
                raise operator.misuse(f"{name} takes {wanted}, and any other argument as name=value.")
            executor = self._warehouse._executor
            with executor.turn():
                loans = Loans(executor.session)
                named = [options.pop(table) for table in operator.inputs[len(inputs) :] if table in options]
                arguments = [self._input(operator, given, loans) for given in (*inputs, *named)]
                arguments += [f"{quote(option)} := $option{at}" for at, option in enumerate(options)]
                values = {f"option{at}": _plain(value) for at, value in enumerate(options.values())}
                result = self._warehouse.sql(f"FROM {name}({', '.join(arguments)})", values, progress=progress)
            result._borrowed = loans
            return result

        call.__name__, call.__doc__ = name, f"{operator.signature}\n\n{operator.manual}"
        return call

    def _input(self, operator: Operator, given: Any, loans: Loans) -> str:
        if isinstance(given, str):
            return _table_or_query(given)
        if isinstance(given, Result) and given._warehouse is self._warehouse:
            return f"({loans.keep(given._reader.read(DuckDBPyRelation.materialize))})"
        connection = self._warehouse._executor.session.connection
        is_pandas = type(given).__module__.partition(".")[0] == "pandas"  # which DuckDB reads without its index
        try:
            return f"({loans.keep(connection.from_df(given) if is_pandas else connection.from_arrow(pa.table(given)))})"
        except (TypeError, ValueError) as error:
            kind = type(given).__name__
            raise operator.misuse(f"An input is a table's name, a query or a data frame, not {kind}.") from error


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _table_or_query(text: str) -> str:
    tokens = [token for token in tokenize(text) if token.text != ";"]
    if not tokens:
        raise MiningError("An input is a table's name, a query or a data frame, not an empty text.")
    if tokens[1:] and tokens[0].word in QUERY_STARTS:
        return f"({text[: tokens[-1].end]})"
    parts = dotted_name(tokens)
    return quote(*(token.spelling for token in tokens[::2])) if len(tokens) == 2 * len(parts) - 1 else quote(text)
