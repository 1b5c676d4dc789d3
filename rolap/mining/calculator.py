"""An empty database, for work that DuckDB does best and that no macro or setting of a user's may change."""

from functools import cache

import duckdb


def calculator() -> duckdb.DuckDBPyConnection:
    """A connection for one thread. Close it after use."""
    return _database().cursor()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect()
