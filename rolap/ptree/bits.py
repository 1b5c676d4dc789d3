"""What every kernel is made of: the way it is compiled, the types of its arrays, and operations on words."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Rows = NDArray[np.uint32]
Integers = NDArray[np.int64]

FAN_OUT = 64
"""The rows in a leaf, and the leaves under a node."""
NODE_ROWS = FAN_OUT * FAN_OUT
WIDEST_UNALIGNED = 57
"""The most bits that lie within eight bytes wherever they start. Wider values are given all 64."""

# Numba takes a mix of signed and unsigned 64-bit integers for floating point, so kernels spell out their constants.
u64 = np.uint64
ZERO, ONE, ALL = u64(0), u64(1), u64(2**64 - 1)

_AHEAD = u64(64)
_WORD = ir.IntType(64)


def reads(kind: str, dimensions: int = 1) -> Any:
    """The type of an array that a kernel only reads, so that it may be a mapped file."""
    return types.Array(getattr(types, kind), dimensions, "C", readonly=True)


def writes(kind: str, dimensions: int = 1) -> Any:
    return types.Array(getattr(types, kind), dimensions, "C")


def kernel(*arguments: Any, allocates: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile for these types now, or load what was compiled before. The kernel runs without the GIL.

    One that makes no arrays can do without counting references, which is dear in a short loop.
    """
    signature = tuple(getattr(types, kind) if isinstance(kind, str) else kind for kind in arguments)
    options: dict[str, Any] = {"nogil": True, "_nrt": allocates}

    def compile_now(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit([signature], cache=True, **options)(function)
        except (RuntimeError, OSError):  # there is nowhere to keep the cache
            return numba.njit([signature], **options)(function)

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


def _leading_zeros(context: Any, word: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctlz(values[0], target.get_constant(types.boolean, False))

    return types.uint64(types.uint64), generate


def _word_at(context: Any, words: Any, offset: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(_address(target, builder, signature, values), _WORD.as_pointer()), align=1)

    return types.uint64(words, types.uint64), generate


def _prefetch(context: Any, words: Any, offset: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        address, flags = _address(target, builder, signature, values), [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *flags])

    return types.void(words, types.uint64), generate


def _address(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = target.make_array(signature.args[0])(target, builder, values[0]).data
    return builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), [values[1]])


count_ones: Any = intrinsic(_count_ones)
lowest_one: Any = intrinsic(_lowest_one)
leading_zeros: Any = intrinsic(_leading_zeros)
word_at: Any = intrinsic(_word_at)
"""The eight bytes at any offset in an array."""
prefetch: Any = intrinsic(_prefetch)
"""Start to bring the bytes at an offset into the cache. An offset outside the array does no harm."""


@inlined
def unpack(packed: Words, width: np.uint64, row: np.uint64) -> Any:
    """One of the values that lie end to end in `packed`, which has a word to spare."""
    start = u64(row) * width
    return (word_at(packed, start >> u64(3)) >> (start & u64(7))) & (ALL >> (u64(64) - width))


@inlined
def unpack_at(packed: Words, width: np.uint64, rows: Rows, at: int) -> Any:
    """The value of one of a list of rows. The rows are scattered, so a later one is sent for meanwhile."""
    prefetch(packed, u64(rows[min(u64(at) + _AHEAD, u64(len(rows) - 1))]) * width >> u64(3))
    return unpack(packed, width, rows[at])
