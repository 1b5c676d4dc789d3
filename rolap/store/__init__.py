"""The DuckDB file: connections, rolap's own tables in it, and what has changed since they were built."""
