"""What every kernel is made of: the way it is compiled, the types of its arrays, and operations on words."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Rows = NDArray[np.uint32]
Integers = NDArray[np.int64]

FAN_OUT = 64
"""The rows in a leaf, and the leaves under a node."""
NODE_ROWS = FAN_OUT * FAN_OUT

# Numba takes a mix of signed and unsigned 64-bit integers for floating point, so kernels spell out their constants.
u64 = np.uint64
ZERO, ONE, ALL = u64(0), u64(1), u64(2**64 - 1)


def reads(kind: str, dimensions: int = 1) -> Any:
    """The type of an array that a kernel only reads, so that it may be a mapped file."""
    return types.Array(getattr(types, kind), dimensions, "C", readonly=True)


def writes(kind: str, dimensions: int = 1) -> Any:
    return types.Array(getattr(types, kind), dimensions, "C")


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile for these types now, or load what was compiled before. The kernel runs without the GIL."""
    signature = tuple(getattr(types, kind) if isinstance(kind, str) else kind for kind in arguments)

    def compile_now(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit([signature], nogil=True, cache=True)(function)
        except (RuntimeError, OSError):  # there is nowhere to keep the cache
            return numba.njit([signature], nogil=True)(function)

    return compile_now


def inlined(function: Callable[..., Any]) -> Any:
    """A part of other kernels."""
    return numba.njit(inline="always")(function)


def _count_ones(context: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, signature, values: builder.ctpop(values[0])


def _lowest_one(context: Any, word: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], target.get_constant(types.boolean, False))

    return types.uint64(types.uint64), generate


count_ones: Any = intrinsic(_count_ones)
lowest_one: Any = intrinsic(_lowest_one)


@inlined
def unpack(packed: Words, width: np.uint64, row: np.uint64) -> Any:
    """One of the values that lie end to end in `packed`, which has a word to spare."""
    start = u64(row) * width
    word, shift = start >> u64(6), start & u64(63)
    joined = (packed[word] >> shift) | ((packed[word + ONE] << ONE) << (u64(63) - shift))
    return joined & (ALL >> (u64(64) - width))
