"""Vector registers for numba kernels.

numba does not vectorise dynamic programming or integer matrix products from plain loops. These
intrinsics expose LLVM's vector types, which compile for any processor. Vectors support `+`, `-`,
`*` and `&`. An offset counts elements from the start of a C-contiguous array and is not checked. A
number of lanes must be a named constant, not an expression.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

_INT32 = ir.IntType(32)

_OVERRIDE = config.CPU_FEATURES  # type: ignore[attr-defined]  # from NUMBA_CPU_NAME or NUMBA_CPU_FEATURES
FEATURES = frozenset((codegen.get_host_cpu_features() if _OVERRIDE is None else _OVERRIDE).split(","))
REGISTER_LANES = 16 if "+avx512bw" in FEATURES else 8  # of 32 bits
HAS_BYTE_PRODUCTS = ("+avx512vnni" if REGISTER_LANES == 16 else "+avxvnni") in FEATURES

# Instructions by their inputs' bits. The second table is first by REGISTER_LANES.
_X86_ADD_DOT = {8: f"avx512.vpdpbusd.{32 * REGISTER_LANES}", 16: f"avx512.vpdpwssd.{32 * REGISTER_LANES}"}
_X86_DOT_PAIRS = {
    16: {8: "avx512.pmaddubs.w.512", 16: "avx512.pmaddw.d.512"},
    8: {8: "avx2.pmadd.ub.sw", 16: "avx2.pmadd.wd"},
}


class Vector(types.Type):
    """The numba type of `lanes` numbers held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))  # type: ignore[no-untyped-call]


@njit(inline="always")
def aligned(rows: int, columns: int, dtype: Any) -> NDArray[Any]:
    """An empty matrix that starts on a cache line, as a register that straddles two is slow to load."""
    room = np.empty(rows * columns + 64, dtype)
    start = np.intp(-np.intp(room.ctypes.data) % 64 // room.itemsize)
    return room[start : start + rows * columns].reshape(rows, columns)


def _instruction(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _pointer(context: Any, builder: Any, array_type: Any, args: Any, to: Any) -> Any:
    array, offset = args[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def _pick(builder: Any, first: Any, lanes: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT32(0))
    return _pick(builder, single, [0] * lanes)


@_instruction
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array[offset : offset + lanes]`."""
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, array, args, context.get_value_type(result))
        return builder.load(pointer, align=1)

    return result(array, types.intp, lanes), emit


@_instruction
def peek(_: Any, address: Any, dtype: Any) -> Any:
    """The number that lies at an address from `Spans`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            builder.inttoptr(args[0], context.get_value_type(dtype.instance_type).as_pointer()), align=1
        )

    return dtype.instance_type(types.int64, dtype), emit


@_instruction
def poke(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """`array[offset] = value`. It is never merged with others into a scatter, which is slower."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(
            args[2], _pointer(context, builder, array, args, args[2].type), "unordered", array.dtype.bitwidth // 8
        )

    return types.void(array, types.intp, array.dtype), emit


@_instruction
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array[offset : offset + lanes] = vector`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args, args[2].type), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@_instruction
def repeat(_: Any, value: Any, lanes: Any) -> Any:
    """One number in every lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _repeat(builder, args[0], lanes.literal_value)

    return Vector(value, lanes.literal_value)(value, lanes), emit


@_instruction
def repeat_word(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The four bytes at `array[offset]`, over and over until `lanes` lanes are full."""
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.load(_pointer(context, builder, array, args, _INT32), align=1)
        words = _repeat(builder, word, result.lanes * array.dtype.bitwidth // 32)
        return builder.bitcast(words, context.get_value_type(result))

    return result(array, types.intp, lanes), emit


@_instruction
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Signed integers as wider integers or as floats, or floats as integers by truncation."""
    result = Vector(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        to_integer = builder.fptosi if isinstance(vector.dtype, types.Float) else builder.sext
        cast = builder.sitofp if isinstance(result.dtype, types.Float) else to_integer
        return cast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@_instruction
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger number in each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(a.dtype, types.Float) else builder.icmp_signed
        return builder.select(compare(">", *args), *args)

    return a(a, a), emit


@_instruction
def greater(_: Any, a: Any, b: Any) -> Any:
    """`a > b` for signed integers, as one number with a bit for each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(builder.icmp_signed(">", *args), ir.IntType(a.lanes))

    return types.Integer.from_bitwidth(a.lanes, signed=False)(a, a), emit


@_instruction
def exp2(_: Any, x: Any) -> Any:
    """2^x for float32 x under 127, to 4e-6: a polynomial for the fraction, and the whole part added to the exponent."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        floats, integers = args[0].type, ir.VectorType(_INT32, x.lanes)
        least = floats([-60.0] * x.lanes)  # any lower, and products with it turn denormal
        clipped = builder.select(builder.fcmp_ordered(">", args[0], least), args[0], least)
        rounder = floats([1.5 * 2**23] * x.lanes)  # a sum with this has no bits left for a fraction
        whole = builder.fadd(clipped, rounder, flags=["nsz"])  # with a flag of its own, it is safe from fastmath
        fraction = builder.fsub(clipped, builder.fsub(whole, rounder, flags=["nsz"]), flags=["nsz"])
        power = floats([0.00957010] * x.lanes)
        for coefficient in (0.05591786, 0.24024744, 0.69312181, 0.99999926):
            power = _multiply_add(builder, power, fraction, floats([coefficient] * x.lanes))
        exponent = builder.shl(builder.bitcast(whole, integers), integers([23] * x.lanes))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return x(x), emit


@_instruction
def hadamard(_: Any, x: Any) -> Any:
    """The Walsh-Hadamard transform of floats. It multiplies a dot product by the number of lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        (value,), lanes = args, range(x.lanes)
        for bit in (2**n for n in range(x.lanes.bit_length() - 1)):
            signs = value.type([-1.0 if lane & bit else 1.0 for lane in lanes])
            value = _multiply_add(builder, value, signs, _pick(builder, value, [lane ^ bit for lane in lanes]))
        return value

    return x(x), emit


@_instruction
def complex_product(_: Any, a: Any, b: Any) -> Any:
    """Of floats that are real and imaginary parts in turn."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = range(a.lanes)
        real, imaginary = (_pick(builder, args[1], [lane & ~1 | part for lane in lanes]) for part in (0, 1))
        swapped = _pick(builder, args[0], [lane ^ 1 for lane in lanes])
        turned = builder.fmul(swapped, args[0].type([-1.0, 1.0] * (a.lanes // 2)))
        return _multiply_add(builder, turned, imaginary, builder.fmul(args[0], real))

    return a(a, a), emit


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@_instruction
def add_dot_bytes(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """`sums` plus the dot product of the uint8 of `a` with the int8 of `b` that lie within each of its lanes.

    Lanes of int32 need HAS_BYTE_PRODUCTS. For lanes of int16, each pair's sum must fit.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if sums.dtype.bitwidth == 16:
            return builder.add(args[0], _dot_pairs(builder, *args[1:]))
        return _in_registers(builder, _X86_ADD_DOT[8], 32, *(builder.bitcast(arg, args[0].type) for arg in args))

    return sums(sums, a, b), emit


@_instruction
def largest(_: Any, vector: Any) -> Any:
    """Of all the lanes, which hold signed integers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type.element, [args[0].type])
        name = f"llvm.vector.reduce.smax.v{vector.lanes}i{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return vector.dtype(vector), emit


@_instruction
def add_dot_words(_: Any, sums: Any, a: Any, b: Any, like: Any) -> Any:
    """`sums` plus the dot product of each int32 lane of `a` with that of `b`.

    A lane is read as two int16 or, if the array `like` holds bytes, as four uint8 in `a` and four int8 in `b`.
    """
    bits = like.dtype.bitwidth

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if HAS_BYTE_PRODUCTS:
            return _in_registers(builder, _X86_ADD_DOT[bits], 32, *args[:3])
        x, y = (builder.bitcast(arg, ir.VectorType(ir.IntType(bits), a.lanes * 32 // bits)) for arg in args[1:3])
        if bits == 16:
            return builder.add(args[0], _dot_pairs(builder, x, y))
        wide = ir.VectorType(ir.IntType(16), 4 * a.lanes)
        return builder.add(
            args[0], _add_pairs(builder, _dot_pairs(builder, builder.zext(x, wide), builder.sext(y, wide)))
        )

    return sums(sums, a, b, like), emit


def _dot_pairs(builder: Any, a: Any, b: Any) -> Any:
    bits = a.type.element.width
    if "+avx2" in FEATURES:
        return _in_registers(builder, _X86_DOT_PAIRS[REGISTER_LANES][bits], 2 * bits, a, b)
    wide, widen = ir.VectorType(ir.IntType(2 * bits), a.type.count), builder.sext if bits == 16 else builder.zext
    return _add_pairs(builder, builder.mul(widen(a, wide), builder.sext(b, wide)))


def _add_pairs(builder: Any, vector: Any) -> Any:
    return builder.add(*(_pick(builder, vector, range(first, vector.type.count, 2)) for first in (0, 1)))


def _in_registers(builder: Any, name: str, result_bits: int, *args: Any) -> Any:
    """Apply an x86 instruction to vectors of a power of two of registers."""
    lanes = 32 * REGISTER_LANES // args[0].type.element.width
    result, parts = ir.VectorType(ir.IntType(result_bits), 32 * REGISTER_LANES // result_bits), []
    for start in range(0, args[0].type.count, lanes):
        registers = [_pick(builder, arg, range(start, start + lanes)) for arg in args]
        signature = ir.FunctionType(result, [register.type for register in registers])
        parts.append(
            builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}"), registers)
        )
    while len(parts) > 1:
        parts = [_pick(builder, a, range(2 * a.type.count), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _define_operator(operation: Any, integer_name: str) -> None:
    @_instruction
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" lets a product and a sum fuse into one instruction.
        name, flags = (f"f{integer_name}", ["contract"]) if isinstance(a.dtype, types.Float) else (integer_name, [])
        return a(a, a), lambda _, builder, __, args: getattr(builder, name)(*args, flags=flags)

    def select(a, b):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None

    overload(operation)(select)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.and_, "and_")
