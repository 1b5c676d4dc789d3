"""Choosing aggregates for the user: from a cube's lattice, or to fit a workload."""
