"""Relational OLAP over DuckDB: the same answer, never stale, many times sooner."""

from rolap.errors import Error, MaterializeError, ModelError, OpenError, QueryError
from rolap.plan import Plan, Source
from rolap.result import Result
from rolap.warehouse import Warehouse, connect

__all__ = [
    "Error",
    "MaterializeError",
    "ModelError",
    "OpenError",
    "Plan",
    "QueryError",
    "Result",
    "Source",
    "Warehouse",
    "connect",
]
