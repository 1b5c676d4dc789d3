"""Mining from SQL and from Python. DuckDB has no Python table functions, so each call is replaced by its rows."""
