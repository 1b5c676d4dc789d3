"""P-trees: compressed, lossless trees over bit slices, with an algebra that skips their pure parts.

After Ding, Khan, Roy and Perrizo, "The P-tree algebra" (2002). Importing this package loads Numba.

>>> ages = Column.of([17, 17, 18, 20, 23, 26])
>>> adults = ages.between(18, None)
>>> adults.count(), ages.sum(adults & ~ages.equal(20))
(4, 67)
"""

from rolap.ptree.column import Column
from rolap.ptree.order import peano_order, simple_order
from rolap.ptree.slices import BitSlices, Condition, Ranges
from rolap.ptree.tree import PTree

__all__ = ["BitSlices", "Column", "Condition", "PTree", "Ranges", "peano_order", "simple_order"]
