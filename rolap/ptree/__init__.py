"""P-trees: compressed, lossless trees over bit slices, with an algebra that skips their pure parts.

After Ding, Khan, Roy and Perrizo, "The P-tree algebra" (2002). Importing a name from it loads Numba.

>>> from rolap.ptree import Column
>>> ages = Column.of([17, 17, 18, 20, 23, 26])
>>> adults = ages.between(18, None)
>>> adults.count(), ages.sum(adults & ~ages.equal(20))
(4, 67)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rolap.ptree.column import Column
    from rolap.ptree.order import peano_order, simple_order
    from rolap.ptree.slices import BitSlices, Condition, Ranges
    from rolap.ptree.tree import PTree

__all__ = ["BitSlices", "Column", "Condition", "PTree", "Ranges", "peano_order", "simple_order"]


def __getattr__(name: str) -> object:
    """The trees' kernels are loaded on first use, so that other kernels can be made with `bits` alone."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in ("order", "column", "slices"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
