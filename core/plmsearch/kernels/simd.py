"""This module gives numba kernels the use of vector registers.

numba does not vectorise dynamic programming or integer matrix products from plain loops. The intrinsics
here expose LLVM's vector types, which compile for any processor. Vectors support `+`, `-`, `*` and `&`.
An offset counts elements from the start of a C-contiguous array, and is not checked. A number of lanes
must be a named constant, not an expression.

Each intrinsic runs while a kernel is being compiled. It receives the numba *types* of its arguments, and
returns its signature and an `emit` function, which writes the LLVM instructions for the *values*. Its
docstring says what it does in a kernel, where it is called without the first parameter.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]  # from NUMBA_CPU_NAME or NUMBA_CPU_FEATURES
FEATURES = frozenset((codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES).split(","))
REGISTER_LANES = 16 if "+avx512bw" in FEATURES else 8  # of 32 bits each
REGISTER_BITS = 32 * REGISTER_LANES
HAS_BYTE_PRODUCTS = ("+avx512vnni" if REGISTER_LANES == 16 else "+avxvnni") in FEATURES
CACHE_LINE_BYTES = 64

# These x86 instructions are listed by the bits of their input elements.
_X86_ADD_DOT = {8: f"avx512.vpdpbusd.{REGISTER_BITS}", 16: f"avx512.vpdpwssd.{REGISTER_BITS}"}
_AVX512_DOT_PAIRS = {8: "avx512.pmaddubs.w.512", 16: "avx512.pmaddw.d.512"}
_AVX2_DOT_PAIRS = {8: "avx2.pmadd.ub.sw", 16: "avx2.pmadd.wd"}
_X86_DOT_PAIRS = _AVX512_DOT_PAIRS if REGISTER_LANES == 16 else _AVX2_DOT_PAIRS

_INT32 = ir.IntType(32)
_MANTISSA_BITS = 23  # of a float32
_MIN_EXPONENT = -60.0  # products with any lower power of two turn denormal
_EXP2_POLYNOMIAL = (0.00957010, 0.05591786, 0.24024744, 0.69312181, 0.99999926)  # highest power first

# numba's compiler has no annotations for these objects.
Context = Any
NumbaType = Any
Values = Sequence[ir.Value]
Intrinsic = tuple[NumbaType, Callable[[Context, ir.IRBuilder, NumbaType, Values], ir.Value]]


class Vector(types.Type):
    """The numba type of `lanes` numbers that are held in registers."""

    def __init__(self, dtype: NumbaType, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """This tells numba to represent a `Vector` as an LLVM vector."""

    def __init__(self, manager: Context, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))  # type: ignore[no-untyped-call]


@njit(inline="always")
def aligned(rows: int, columns: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Return an empty matrix that starts on a cache line, as a register that straddles two is slow to load."""
    buffer = np.empty(rows * columns + CACHE_LINE_BYTES, dtype)
    start = np.intp(-np.intp(buffer.ctypes.data) % CACHE_LINE_BYTES // buffer.itemsize)
    return buffer[start : start + rows * columns].reshape(rows, columns)


def _instruction(define: Callable[..., Intrinsic | None]) -> Callable[..., Any]:
    """Make an intrinsic that sees constant arguments, such as a number of lanes, as literals."""
    instruction: Callable[..., Any] = intrinsic(prefer_literal=True)(define)
    return instruction


@_instruction
def load(_: Context, array: NumbaType, offset: NumbaType, lanes: NumbaType) -> Intrinsic:
    """Return `array[offset : offset + lanes]` as a vector."""
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> ir.Value:
        pointer = _pointer(context, builder, array, args, context.get_value_type(result))
        return builder.load(pointer, align=1)

    return result(array, types.intp, lanes), emit


@_instruction
def store(_: Context, array: NumbaType, offset: NumbaType, vector: NumbaType) -> Intrinsic | None:
    """Write a vector to `array[offset : offset + lanes]`. The two must have the same element type."""
    if array.dtype != vector.dtype:
        return None

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> None:
        pointer = _pointer(context, builder, array, args, args[2].type)
        builder.store(args[2], pointer, align=1)

    return types.void(array, types.intp, vector), emit


@_instruction
def peek(_: Context, address: NumbaType, dtype: NumbaType) -> Intrinsic:
    """Return the number that lies at an address, such as one from `Spans`."""

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> ir.Value:
        pointer_type = context.get_value_type(dtype.instance_type).as_pointer()
        return builder.load(builder.inttoptr(args[0], pointer_type), align=1)

    return dtype.instance_type(types.int64, dtype), emit


@_instruction
def poke(_: Context, array: NumbaType, offset: NumbaType, value: NumbaType) -> Intrinsic:
    """Write one number to `array[offset]`. LLVM never merges such writes into a scatter, which is slower."""

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> None:
        pointer = _pointer(context, builder, array, args, args[2].type)
        builder.store_atomic(args[2], pointer, "unordered", array.dtype.bitwidth // 8)

    return types.void(array, types.intp, array.dtype), emit


@_instruction
def repeat(_: Context, value: NumbaType, lanes: NumbaType) -> Intrinsic:
    """Return a vector that has the same number in every lane."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        return _broadcast(builder, args[0], lanes.literal_value)

    return Vector(value, lanes.literal_value)(value, lanes), emit


@_instruction
def repeat_word(_: Context, array: NumbaType, offset: NumbaType, lanes: NumbaType) -> Intrinsic:
    """Return a vector that repeats the four bytes at `array[offset]` until its lanes are full."""
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> ir.Value:
        word = builder.load(_pointer(context, builder, array, args, _INT32), align=1)
        words = _broadcast(builder, word, result.lanes * array.dtype.bitwidth // 32)
        return builder.bitcast(words, context.get_value_type(result))

    return result(array, types.intp, lanes), emit


@_instruction
def convert(_: Context, vector: NumbaType, dtype: NumbaType) -> Intrinsic:
    """Convert signed integers to wider integers or to floats, or truncate floats to integers."""
    result = Vector(dtype.instance_type, vector.lanes)

    def emit(context: Context, builder: ir.IRBuilder, _: NumbaType, args: Values) -> ir.Value:
        result_type = context.get_value_type(result)
        if isinstance(result.dtype, types.Float):
            return builder.sitofp(args[0], result_type)
        if isinstance(vector.dtype, types.Float):
            return builder.fptosi(args[0], result_type)
        return builder.sext(args[0], result_type)

    return result(vector, dtype), emit


@_instruction
def maximum(_: Context, a: NumbaType, b: NumbaType) -> Intrinsic:
    """Return the larger of the two numbers in each lane."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        compare = builder.fcmp_ordered if isinstance(a.dtype, types.Float) else builder.icmp_signed
        return builder.select(compare(">", *args), *args)

    return a(a, a), emit


@_instruction
def largest(_: Context, vector: NumbaType) -> Intrinsic:
    """Return the largest number in a vector of signed integers."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        name = f"llvm.vector.reduce.smax.v{vector.lanes}i{vector.dtype.bitwidth}"
        return _call(builder, name, args[0].type.element, args)

    return vector.dtype(vector), emit


@_instruction
def greater(_: Context, a: NumbaType, b: NumbaType) -> Intrinsic:
    """Return `a > b` for signed integers, as one number that has a bit for each lane."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        return builder.bitcast(builder.icmp_signed(">", *args), ir.IntType(a.lanes))

    return types.Integer.from_bitwidth(a.lanes, signed=False)(a, a), emit


@_instruction
def exp2(_: Context, x: NumbaType) -> Intrinsic:
    """Return 2^x for float32 x under 127, to within 4e-6.

    A polynomial gives the power of the fraction, and the whole part is added to the result's exponent.
    """

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        floats = args[0].type
        integers = ir.VectorType(_INT32, x.lanes)
        lowest = floats([_MIN_EXPONENT] * x.lanes)
        clipped = builder.select(builder.fcmp_ordered(">", args[0], lowest), args[0], lowest)

        # A sum with `rounder` has no bits left for a fraction. With a flag of its own, it is safe from fastmath.
        rounder = floats([1.5 * 2**_MANTISSA_BITS] * x.lanes)
        whole = builder.fadd(clipped, rounder, flags=["nsz"])
        fraction = builder.fsub(clipped, builder.fsub(whole, rounder, flags=["nsz"]), flags=["nsz"])

        power = floats([_EXP2_POLYNOMIAL[0]] * x.lanes)
        for coefficient in _EXP2_POLYNOMIAL[1:]:
            power = _multiply_add(builder, power, fraction, floats([coefficient] * x.lanes))
        exponent = builder.shl(builder.bitcast(whole, integers), integers([_MANTISSA_BITS] * x.lanes))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return x(x), emit


@_instruction
def hadamard(_: Context, x: NumbaType) -> Intrinsic:
    """Return the Walsh-Hadamard transform of floats. It multiplies a dot product by the number of lanes."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        value = args[0]
        lanes = range(x.lanes)
        for stage in range(x.lanes.bit_length() - 1):
            bit = 2**stage
            signs = value.type([-1.0 if lane & bit else 1.0 for lane in lanes])
            partners = _shuffle(builder, value, [lane ^ bit for lane in lanes])
            value = _multiply_add(builder, value, signs, partners)
        return value

    return x(x), emit


@_instruction
def complex_product(_: Context, a: NumbaType, b: NumbaType) -> Intrinsic:
    """Multiply two vectors of complex numbers, whose lanes hold real and imaginary parts in turn."""

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        lanes = range(a.lanes)
        b_real = _shuffle(builder, args[1], [lane & ~1 for lane in lanes])
        b_imaginary = _shuffle(builder, args[1], [lane | 1 for lane in lanes])
        a_swapped = _shuffle(builder, args[0], [lane ^ 1 for lane in lanes])
        a_times_i = builder.fmul(a_swapped, args[0].type([-1.0, 1.0] * (a.lanes // 2)))
        return _multiply_add(builder, a_times_i, b_imaginary, builder.fmul(args[0], b_real))

    return a(a, a), emit


@_instruction
def add_dot_bytes(_: Context, sums: NumbaType, a: NumbaType, b: NumbaType) -> Intrinsic:
    """Add to each lane of `sums` the dot product of the uint8 of `a` and the int8 of `b` that lie within it.

    Lanes of int32 need HAS_BYTE_PRODUCTS. With lanes of int16, the sum of each pair of products must fit.
    """

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        if sums.dtype.bitwidth == 16:
            return builder.add(args[0], _dot_pairs(builder, args[1], args[2]))
        words = [builder.bitcast(arg, args[0].type) for arg in args]
        return _apply_by_register(builder, _X86_ADD_DOT[8], 32, words)

    return sums(sums, a, b), emit


@_instruction
def add_dot_words(_: Context, sums: NumbaType, a: NumbaType, b: NumbaType, like: NumbaType) -> Intrinsic:
    """Add to each lane of `sums` the dot product of that int32 lane of `a` with that of `b`.

    A lane is read as two int16. If the array `like` holds bytes, it is read as four uint8 in `a` and four int8 in `b`.
    """
    bits = like.dtype.bitwidth

    def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
        if HAS_BYTE_PRODUCTS:
            return _apply_by_register(builder, _X86_ADD_DOT[bits], 32, args[:3])
        elements = ir.VectorType(ir.IntType(bits), a.lanes * 32 // bits)
        left = builder.bitcast(args[1], elements)
        right = builder.bitcast(args[2], elements)
        if bits == 16:
            return builder.add(args[0], _dot_pairs(builder, left, right))
        widened = ir.VectorType(ir.IntType(16), 4 * a.lanes)
        pair_sums = _dot_pairs(builder, builder.zext(left, widened), builder.sext(right, widened))
        return builder.add(args[0], _add_pairs(builder, pair_sums))

    return sums(sums, a, b, like), emit


def _pointer(context: Context, builder: ir.IRBuilder, array: NumbaType, args: Values, pointee: ir.Type) -> ir.Value:
    """Return a pointer into the array `args[0]`, at the offset `args[1]`."""
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _shuffle(builder: ir.IRBuilder, first: ir.Value, lanes: Sequence[int], second: ir.Value = None) -> ir.Value:
    """Return the given lanes of `first`. Higher lane numbers carry on into `second`."""
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT32(0))
    return _shuffle(builder, single, [0] * lanes)


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _dot_pairs(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Multiply lane by lane, and add neighbours into lanes twice as wide. Bytes in `a` are unsigned."""
    bits = a.type.element.width
    if "+avx2" in FEATURES:
        return _apply_by_register(builder, _X86_DOT_PAIRS[bits], 2 * bits, [a, b])
    widened = ir.VectorType(ir.IntType(2 * bits), a.type.count)
    widen_a = builder.sext if bits == 16 else builder.zext
    return _add_pairs(builder, builder.mul(widen_a(a, widened), builder.sext(b, widened)))


def _add_pairs(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    even = _shuffle(builder, vector, range(0, vector.type.count, 2))
    odd = _shuffle(builder, vector, range(1, vector.type.count, 2))
    return builder.add(even, odd)


def _call(builder: ir.IRBuilder, name: str, result_type: ir.Type, args: Values) -> ir.Value:
    """Call one of LLVM's own intrinsics."""
    signature = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _apply_by_register(builder: ir.IRBuilder, name: str, result_bits: int, args: Values) -> ir.Value:
    """Apply an x86 instruction to vectors that fill one register, or two, or any other power of two."""
    lanes = REGISTER_BITS // args[0].type.element.width
    result_type = ir.VectorType(ir.IntType(result_bits), REGISTER_BITS // result_bits)
    parts = []
    for start in range(0, args[0].type.count, lanes):
        registers = [_shuffle(builder, arg, range(start, start + lanes)) for arg in args]
        parts.append(_call(builder, f"llvm.x86.{name}", result_type, registers))
    while len(parts) > 1:
        neighbours = zip(parts[::2], parts[1::2], strict=True)
        parts = [_shuffle(builder, low, range(2 * low.type.count), high) for low, high in neighbours]
    return parts[0]


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Make a Python operator work on vectors. `instruction` is LLVM's name for it on integers."""

    @_instruction
    def apply(_: Context, a: NumbaType, b: NumbaType) -> Intrinsic:
        def emit(_: Context, builder: ir.IRBuilder, __: NumbaType, args: Values) -> ir.Value:
            if isinstance(a.dtype, types.Float):
                # "contract" lets a product and a sum fuse into one instruction.
                return getattr(builder, f"f{instruction}")(*args, flags=["contract"])
            return getattr(builder, instruction)(*args)

        return a(a, a), emit

    def select(a, b):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None

    overload(operation)(select)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.and_, "and_")
