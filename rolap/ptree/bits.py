"""What every kernel is made of: the way it is compiled, the types of its arrays, and operations on words."""

# mypy: allow-untyped-calls

import gc
from collections.abc import Callable
from functools import wraps
from typing import Any
from zlib import crc32

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]
Rows = NDArray[np.uint32]
Integers = NDArray[np.int64]

FAN_OUT = 64
"""The rows in a leaf, and the leaves under a node."""
NODE_ROWS = FAN_OUT * FAN_OUT
MOST_ROWS = 2**32 - NODE_ROWS
WIDEST_UNALIGNED = 57
"""The most bits that lie within eight bytes wherever they start. Wider values are given all 64."""

# Numba takes a mix of signed and unsigned 64-bit integers for floating point, so kernels spell out their constants.
u64 = np.uint64
ZERO, ONE, ALL = u64(0), u64(1), u64(2**64 - 1)
WORD = ir.IntType(64)

_AHEAD = u64(256)
_subroutines: dict[int, str] = {}  # the name and the types of each, by its id


def integers(values: ArrayLike) -> Integers:
    """One sequence of 64-bit integers, refusing what would have to be rounded or wrapped."""
    column = np.asarray(values)
    is_whole = column.dtype.kind in "ib" or not column.size or (column.dtype.kind == "u" and column.max() < 2**63)
    if column.ndim != 1 or not is_whole:
        raise ValueError("Bit slices are made of one sequence of integers that fit in 64 signed bits.")
    return np.ascontiguousarray(column, np.int64)


def count_nodes(size: int) -> int:
    if not 0 <= size <= MOST_ROWS:
        raise ValueError(f"A P-tree holds 0 to {MOST_ROWS:,} rows, not {size:,}.")
    return -(-size // NODE_ROWS)


def reads(kind: str, dimensions: int = 1) -> Any:
    """The type of an array that a kernel only reads, so that it may be a mapped file."""
    return types.Array(getattr(types, kind), dimensions, "C", readonly=True)


def writes(kind: str, dimensions: int = 1) -> Any:
    return types.Array(getattr(types, kind), dimensions, "C")


def kernel(*arguments: Any, allocates: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile for these types now, or load what was compiled before. The kernel runs without the GIL.

    One that makes no arrays can do without counting references, which is dear in a short loop.
    """
    signature = tuple(getattr(types, kind) if isinstance(kind, str) else kind for kind in arguments)
    options |= {"nogil": True, "_nrt": allocates, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_now(function: Callable[..., Any]) -> Any:
        # Numba's cache heeds only the kernel's own file, but what it kept is also bound to the subroutines' types.
        called = (_subroutines.get(id(value), "") for value in function.__globals__.values())
        function.__qualname__ += f"_{crc32(''.join(called).encode())}"
        if collects := gc.isenabled():
            gc.disable()  # Numba makes so many objects that collecting them meanwhile takes an eighth of the time
        try:
            return numba.njit([signature], cache=True, **options)(function)
        except (RuntimeError, OSError):  # there is nowhere to keep the cache
            return numba.njit([signature], **options)(function)
        finally:
            if collects:
                gc.enable()

    return compile_now


def subroutine(*arguments: Any, allocates: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that only other kernels call. They call it by name, where Numba would compile a copy into each."""

    def define(function: Callable[..., Any]) -> Any:
        (compiled,) = kernel(*arguments, allocates=allocates, no_cpython_wrapper=True)(function).overloads.values()
        name = f"{function.__module__}.{function.__name__}"
        _subroutines[id(function)] = f"{name}{compiled.signature}"
        add_symbol(name, compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))

        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds, convention = (signature.return_type, signature.args), target.call_conv
            callee = builder.module.declare_intrinsic(name, fnty=convention.get_function_type(*kinds))
            status, result = convention.call_function(builder, callee, *kinds, values)
            if allocates:  # it may have run out of memory; the others raise nothing
                with builder.if_then(status.is_error, likely=False):
                    convention.return_status_propagate(builder, status)
            return result

        type_callable(function)(lambda _: wraps(function)(lambda *_: compiled.signature))
        lower_builtin(function, *compiled.signature.args)(generate)
        return function

    return define


def inlined(function: Callable[..., Any]) -> Any:
    """A short part of other kernels."""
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
def sort_by(keys: Any, places: Any) -> None:
    """Order places by their keys, and then by number, with Shell's sort. Numba's sorts take seconds to compile."""
    gap = len(places)
    while gap > 1:
        gap = gap // 3 | 1
        for at in range(gap, len(places)):
            place = places[at]
            while at >= gap and (keys[places[at - gap]], places[at - gap]) > (keys[place], place):
                places[at], at = places[at - gap], at - gap
            places[at] = place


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
