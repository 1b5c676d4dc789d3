"""A node's 64 leaves as one value inside a kernel, which the compiler works on with vector instructions.

Numba does not vectorize such short loops by itself. `&`, `|` and `~` work on lanes as they do on words.
"""

# mypy: allow-untyped-calls

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from rolap.ptree.bits import FAN_OUT, WORD, call, instruction

_VECTOR, _MASK = ir.VectorType(WORD, FAN_OUT), ir.VectorType(ir.IntType(1), FAN_OUT)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")

register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
type_callable(operator.invert)(lambda _: lambda lanes: _LANES if lanes == _LANES else None)
for _operator in (operator.and_, operator.or_):
    type_callable(_operator)(lambda _: lambda left, right: _LANES if left == right == _LANES else None)
lower_builtin(operator.invert, _Lanes)(lambda _, builder, signature, values: builder.not_(*values))
lower_builtin(operator.and_, _Lanes, _Lanes)(lambda _, builder, signature, values: builder.and_(*values))
lower_builtin(operator.or_, _Lanes, _Lanes)(lambda _, builder, signature, values: builder.or_(*values))


@instruction(_LANES)
def full(builder: Any, mask: Any) -> Any:
    """All ones in the lanes that a word's bits name, and zeros in the others."""
    return builder.sext(builder.bitcast(mask, _MASK), _VECTOR)


@instruction(types.uint64)
def occupied(builder: Any, lanes: Any) -> Any:
    """A bit for each lane that is not zero."""
    return builder.bitcast(builder.icmp_unsigned("!=", lanes, _VECTOR(None)), WORD)


@instruction(types.uint64)
def count_rows(builder: Any, lanes: Any) -> Any:
    return call(builder, "llvm.vector.reduce.add.v64i64", WORD, call(builder, "llvm.ctpop.v64i64", _VECTOR, lanes))


@instruction(_LANES)
def load(builder: Any, words: Any, at: Any) -> Any:
    """A row of an array that is 64 words wide."""
    return builder.load(_row(builder, words, at), align=8)


@instruction(types.void)
def store(builder: Any, words: Any, at: Any, lanes: Any) -> None:
    builder.store(lanes, _row(builder, words, at), align=8)


@instruction(_LANES)
def scatter(builder: Any, words: Any, start: Any, mask: Any, others: Any) -> Any:
    """The words from `start` on, one in each lane that the mask names. The other lanes are those of `others`."""
    first = builder.gep(words, [start])
    return call(builder, "llvm.masked.expandload.v64i64", _VECTOR, first, builder.bitcast(mask, _MASK), others)


def _row(builder: Any, words: Any, at: Any) -> Any:
    return builder.gep(builder.bitcast(words, _VECTOR.as_pointer()), [at])
