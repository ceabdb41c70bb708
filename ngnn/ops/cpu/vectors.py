# mypy: ignore-errors
"""A SIMD vector as a Numba type, so that a kernel can keep its sums in registers.

A vector holds `lanes(matrix)` consecutive columns of a row, or fewer at the end of the row. It can
be added, subtracted, and multiplied by a vector or a number.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from ngnn.ops.cpu.process import processor_has

BYTES = 128 if processor_has("avx512f") else 64
"""The size of a vector, which fills two registers."""
_INT = cgutils.int32_t
intrinsic: Any = extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype):
        self.dtype, self.lanes = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, kind):
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.lanes))


def _repeated(builder, value, count):
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _place(context, builder, kind, matrix, row, column):
    """Return a vector's pointer, a flag for all lanes lying inside the row, and the lane mask."""
    matrix, vector = context.make_array(kind)(context, builder, matrix), Vector(kind.dtype)
    width = builder.extract_value(matrix.shape, 1)
    pointer = builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])
    left = builder.trunc(builder.sub(width, column), _INT)
    every = ir.VectorType(_INT, vector.lanes)(list(range(vector.lanes)))
    return (
        builder.bitcast(pointer, context.get_value_type(vector).as_pointer()),
        builder.icmp_signed(">=", left, _INT(vector.lanes)),
        builder.icmp_signed("<", every, _repeated(builder, left, vector.lanes)),
    )


def _masked(builder, action, vector, result, *arguments):
    name = f"llvm.masked.{action}.v{vector.lanes}f{vector.dtype.bitwidth}.p0"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def lanes(typing, matrix):
    """Return the number of columns of `matrix` that one vector holds."""
    return types.int64(matrix), lambda *_: cgutils.intp_t(Vector(matrix.dtype).lanes)


@intrinsic
def zeros(typing, matrix):
    vector = Vector(matrix.dtype)
    return vector(matrix), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(typing, matrix, row, column):
    """Load the vector at `matrix[row, column:]` of a C-contiguous matrix, with no bounds check."""
    assert matrix.layout == "C" and matrix.ndim == 2
    vector, size = Vector(matrix.dtype), matrix.dtype.bitwidth // 8

    def generate(context, builder, signature, arguments):
        pointer, whole, mask = _place(context, builder, matrix, *arguments)
        kind = context.get_value_type(vector)
        found = cgutils.alloca_once(builder, kind)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(pointer, align=size), found)
            with some_lanes:
                some = _masked(builder, "load", vector, kind, pointer, _INT(size), mask, kind(None))
                builder.store(some, found)
        return builder.load(found)

    return vector(matrix, types.int64, types.int64), generate


@intrinsic
def store(typing, matrix, row, column, vector):
    assert matrix.layout == "C" and matrix.ndim == 2 and matrix.dtype == vector.dtype
    size = matrix.dtype.bitwidth // 8

    def generate(context, builder, signature, arguments):
        pointer, whole, mask = _place(context, builder, matrix, *arguments[:3])
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(arguments[3], pointer, align=size)
            with some_lanes:
                _masked(
                    builder, "store", vector, ir.VoidType(), arguments[3], pointer, _INT(size), mask
                )

    return types.void(matrix, types.int64, types.int64, vector), generate


@intrinsic
def prefetch(typing, array, line):
    """Start to load the array's 64-byte cache line number `line` into the L2 cache."""

    def generate(context, builder, signature, arguments):
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = builder.mul(arguments[1], cgutils.intp_t(64))
        pointer = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.int64), generate


@intrinsic
def where_at_most(typing, vector, bound, then, otherwise):
    """Return `then` in the lanes where `vector <= bound`, and `otherwise` elsewhere or for NaN."""

    def generate(context, builder, signature, arguments):
        value, limit, *choices = arguments
        at_most = builder.fcmp_ordered("<=", value, _repeated(builder, limit, vector.lanes))
        return builder.select(at_most, *choices)

    return vector(vector, vector.dtype, vector, vector), generate


@intrinsic
def sum_of(typing, vector):
    """Return the sum of a vector's lanes, added pairwise."""

    def generate(context, builder, signature, arguments):
        (value,), count = arguments, vector.lanes
        while count := count // 2:
            halves = (ir.VectorType(_INT, count)(list(range(at, at + count))) for at in (0, count))
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, _INT(0))

    return vector.dtype(vector), generate


def _define(instruction, *operators):
    """Overload Python's `operators` for vectors with an LLVM instruction."""

    @intrinsic
    def apply(typing, first, second):
        def generate(context, builder, signature, arguments):
            left, right = arguments
            right = right if second == first else _repeated(builder, right, first.lanes)
            return getattr(builder, instruction)(left, right, flags=["contract"])

        return first(first, first if second == first else first.dtype), generate

    def for_vectors(first, second):
        return (lambda first, second: apply(first, second)) if isinstance(first, Vector) else None

    for each in operators:
        overload(each, inline="always")(for_vectors)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
