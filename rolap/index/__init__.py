"""The index: a Peano-ordered, bit-sliced copy of a fact table, and the star join over it.

`description`, `files`, `freshness`, `upkeep`, `choose` and `cost` are light. The rest load Numba, so they are imported
only once an index is really used.
"""
