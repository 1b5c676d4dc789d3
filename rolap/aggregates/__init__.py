"""Materialized aggregates: design, build, match, refresh and advise."""
