"""Relational OLAP over DuckDB: the same answer, never stale, many times sooner."""

from importlib import import_module
from typing import TYPE_CHECKING

from rolap.errors import Error, LoadError, MaterializeError, MiningError, ModelError, OpenError, QueryError
from rolap.plan import Plan, Source

if TYPE_CHECKING:
    from rolap.result import Result
    from rolap.warehouse import Warehouse, connect
else:

    def __getattr__(name):
        """The engine is imported at first use, so that the command line can start before it."""
        if name in ("Result", "Warehouse", "connect"):
            return getattr(import_module("rolap.warehouse"), name)
        if name == "dbapi":
            return import_module("rolap.dbapi")
        raise AttributeError(f"module 'rolap' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "Error",
    "LoadError",
    "MaterializeError",
    "MiningError",
    "ModelError",
    "OpenError",
    "Plan",
    "QueryError",
    "Result",
    "Source",
    "Warehouse",
    "connect",
]
