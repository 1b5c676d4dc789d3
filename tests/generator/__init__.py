"""Seeded random stars, views, queries and writes, for finding any difference between rolap and DuckDB.

Run a long campaign with `python -m tests.generator --queries 100000 --seed 1`.
"""
