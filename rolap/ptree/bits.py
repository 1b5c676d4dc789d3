"""What every kernel is made of: the way it is compiled, the types of its arrays, and operations on words."""

from collections.abc import Callable
from functools import wraps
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
WORD = ir.IntType(64)

_AHEAD = u64(256)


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


def instruction(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """An operation for kernels, written with LLVM's builder. It gets integers as words, and arrays as addresses."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = (
                target.make_array(kind)(target, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            )
            return emit(builder, *operands)

        @wraps(emit)
        def typed(context: Any, *given: Any) -> Any:
            return returns(*(types.uint64 if isinstance(kind, types.Integer) else kind for kind in given)), generate

        return intrinsic(typed)

    return define


def call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), values)


@instruction(types.uint64)
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@instruction(types.uint64)
def lowest_one(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


@instruction(types.uint64)
def leading_zeros(builder: Any, word: Any) -> Any:
    return builder.ctlz(word, ir.IntType(1)(0))


@instruction(types.uint64)
def word_at(builder: Any, array: Any, offset: Any) -> Any:
    """The eight bytes at any offset in an array."""
    return builder.load(builder.bitcast(_address(builder, array, offset), WORD.as_pointer()), align=1)


@instruction(types.void)
def prefetch(builder: Any, array: Any, offset: Any) -> None:
    """Start to bring the bytes at an offset into the cache. An offset outside the array does no harm."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), _address(builder, array, offset), *map(ir.IntType(32), (0, 3, 1)))


def _address(builder: Any, array: Any, offset: Any) -> Any:
    return builder.gep(builder.bitcast(array, ir.IntType(8).as_pointer()), [offset])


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
