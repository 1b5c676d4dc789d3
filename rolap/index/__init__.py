"""The index: a Peano-ordered, bit-sliced copy of a fact table, and the star join over it.

`choose`, `cost`, `files`, `freshness`, `listing`, `memory` and `upkeep` are light. The rest load NumPy and Numba, so
they are imported only once an index is really used.

A query goes from `choose` to `match`, which plans a `join`. For each statement the join's `arm`s evaluate the filters
on their `levels`, a `selection` finds the rows, and a `scan` adds them up.
"""
