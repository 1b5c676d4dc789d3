"""Benchmarks of rolap beside plain DuckDB, and the data they run on."""
