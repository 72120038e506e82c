"""Short vectors as Numba values: LLVM's portable vector operations, one function each.

Indices count elements from an array's first one, whatever its shape, and are not checked.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .target import (
    CROSS_DATA,
    CROSS_FACTORS,
    HAS_AVX2,
    HAS_AVX512,
    LANES,
    REGISTER_BYTES,
    TILE_ROWS,
    VECTOR_BYTES,
)

I16, I32 = ir.IntType(16), ir.IntType(32)
TRANSPOSE_SIDE = 8


class Vector(types.Type):
    """So many bytes of one numeric type."""

    def __init__(self, dtype: Any, size: int = VECTOR_BYTES) -> None:
        self.dtype = getattr(dtype, "dtype", dtype)
        self.lanes = size * 8 // self.dtype.bitwidth
        super().__init__(f"Vector({self.dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    data = context.make_array(array)(context, builder, value).data
    if isinstance(array.dtype, types.Record):
        data = builder.bitcast(data, ir.IntType(8 * array.dtype.size).as_pointer())
    return builder.gep(data, [index])


def _read(builder: Any, address: Any, lanes: int) -> Any:
    vector = ir.VectorType(address.type.pointee, lanes)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(order))


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _below(builder: Any, count: Any, lanes: int) -> Any:
    limit = _repeat(builder, count, lanes)
    return builder.icmp_signed("<", limit.type(list(range(lanes))), limit)


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _float_call(builder: Any, name: str, arguments: Any) -> Any:
    vector = arguments[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    return _call(builder, f"llvm.{name}.{suffix}", vector, list(arguments))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    lanes, result = target.lanes, context.get_value_type(target)
    if isinstance(source, types.Record):  # For types that Numba lacks, a field's name says which.
        if "bool" in source.fields:  # Any byte but zero is true.
            return builder.uitofp(builder.icmp_unsigned("!=", value, value.type(None)), result)
        singles = ir.VectorType(ir.FloatType(), lanes)
        if "float16" in source.fields:
            halves = builder.bitcast(value, ir.VectorType(ir.HalfType(), lanes))
            value = builder.fpext(halves, singles)
        else:
            words = builder.zext(value, ir.VectorType(I32, lanes))
            value = builder.bitcast(builder.shl(words, words.type([16] * lanes)), singles)
        source = types.float32
    if source == target.dtype:
        return value
    if isinstance(source, types.Integer):
        return (builder.sitofp if source.signed else builder.uitofp)(value, result)
    if isinstance(target.dtype, types.Integer):
        return builder.fptosi(value, result)
    widening = source.bitwidth < target.dtype.bitwidth
    return (builder.fpext if widening else builder.fptrunc)(value, result)


@intrinsic
def lanes_of(_: Any, dtype: Any) -> Any:
    """The number of `dtype` values in a vector, as a constant."""
    return types.intp(dtype), lambda context, *_: context.get_constant(
        types.intp, Vector(dtype).lanes
    )


@intrinsic
def load(_: Any, array: Any, index: Any, dtype: Any) -> Any:
    """Consecutive elements, converted to `dtype`."""
    vector = Vector(dtype)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        raw = _read(builder, _address(context, builder, array, *values[:2]), vector.lanes)
        return _convert(context, builder, raw, array.dtype, vector)

    return vector(array, types.intp, dtype), build


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any, dtype: Any) -> Any:
    """`count` consecutive elements, converted to `dtype`, then zeros. Reads nothing past them."""
    vector = Vector(dtype)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = _address(context, builder, array, *values[:2])
        raw = ir.VectorType(start.type.pointee, vector.lanes)
        arguments = [
            builder.bitcast(start, raw.as_pointer()),
            I32(1),
            _below(builder, values[2], vector.lanes),
            raw(None),
        ]
        name = f"llvm.masked.load.v{vector.lanes}{raw.element.intrinsic_name}.p0"
        return _convert(context, builder, _call(builder, name, raw, arguments), array.dtype, vector)

    return vector(array, types.intp, types.int32, dtype), build


@intrinsic
def gather(_: Any, array: Any, index: Any, step: Any, count: Any, dtype: Any) -> Any:
    """Elements `step` apart, converted to `dtype`. Lanes past `count` repeat the last one."""
    vector = Vector(dtype)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = _address(context, builder, array, *values[:2])
        step, count = values[2:4]
        last = builder.sub(count, count.type(1))
        raw = ir.VectorType(start.type.pointee, vector.lanes)(ir.Undefined)
        for lane in map(count.type, range(vector.lanes)):
            place = builder.select(builder.icmp_signed("<", lane, count), lane, last)
            element = builder.load(builder.gep(start, [builder.mul(place, step)]), align=1)
            raw = builder.insert_element(raw, element, lane)
        return _convert(context, builder, raw, array.dtype, vector)

    return vector(array, types.intp, types.intp, types.intp, dtype), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to consecutive elements of an array of its own type."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        _write(builder, _address(context, builder, array, *values[:2]), values[2])

    return (types.void(array, types.intp, vector), build) if array.dtype == vector.dtype else None


@intrinsic
def add_widened(_: Any, totals: Any, index: Any, vector: Any) -> Any:
    """Add a float vector to consecutive elements that are at least as precise."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        target = _address(context, builder, totals, *values[:2])
        old = _read(builder, target, vector.lanes)
        new = values[2] if vector.dtype == totals.dtype else builder.fpext(values[2], old.type)
        _write(builder, target, builder.fadd(old, new))

    return types.void(totals, types.intp, vector), build


@intrinsic
def splat(_: Any, scalar: Any, dtype: Any) -> Any:
    """One value in every lane."""
    vector = Vector(dtype)
    return vector(vector.dtype, dtype), lambda _, builder, __, values: _repeat(
        builder, values[0], vector.lanes
    )


@intrinsic
def truncate(_: Any, vector: Any) -> Any:
    """float32 lanes as int32, rounded towards zero."""
    result = Vector(types.int32)
    return result(vector), lambda context, builder, _, values: _convert(
        context, builder, values[0], vector.dtype, result
    )


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return a(a, a, a), lambda _, builder, __, values: _float_call(builder, "fmuladd", values)


@intrinsic
def peak(_: Any, so_far: Any, vector: Any) -> Any:
    """max(so_far, |vector|) in each lane."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        size = _float_call(builder, "fabs", values[1:])
        return builder.select(builder.fcmp_ordered(">", values[0], size), values[0], size)

    return vector(vector, vector), build


@intrinsic
def weigh(_: Any, vector: Any, weights: Any) -> Any:
    """vector * weights, but zero where the weight is, even under a NaN."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        zero = values[0].type(None)
        masked = builder.fcmp_ordered("==", values[1], zero)
        return builder.select(masked, zero, builder.fmul(*values))

    return vector(vector, vector), build


@intrinsic
def keep(_: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, and zero in the others."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        inside = _below(builder, values[1], vector.lanes)
        return builder.select(inside, values[0], values[0].type(None))

    return vector(vector, types.int32), build


@intrinsic
def high_halves(_: Any, first: Any, second: Any) -> Any:
    """In each int32 lane, the top 16 bits of `first` and of `second`, side by side."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        words = values[0].type
        low = builder.lshr(values[0], words([16] * LANES))
        return builder.or_(low, builder.and_(values[1], words([-65536] * LANES)))

    return first(first, first), build


def _pair_dot(builder: Any, a: Any, b: Any) -> Any:
    """Each int32 lane holds two int16; multiply them pairwise and add the two products."""
    shorts = [builder.bitcast(value, ir.VectorType(I16, 2 * LANES)) for value in (a, b)]
    if not HAS_AVX2:
        wide = [builder.sext(value, ir.VectorType(I32, 2 * LANES)) for value in shorts]
        terms = builder.mul(*wide)
        return builder.add(
            *(_shuffle(builder, terms, terms, range(odd, 2 * LANES, 2)) for odd in (0, 1))
        )
    if HAS_AVX512:
        return _call(builder, "llvm.x86.avx512.pmaddw.d.512", a.type, shorts)
    low, high = (
        _call(
            builder,
            "llvm.x86.avx2.pmadd.wd",
            ir.VectorType(I32, LANES // 2),
            [_shuffle(builder, value, value, range(at, at + LANES)) for value in shorts],
        )
        for at in (0, LANES)
    )
    return _shuffle(builder, low, high, range(LANES))


@intrinsic
def empty_tile(_: Any, dtype: Any) -> Any:
    """Vectors of zeros: `TILE_ROWS` of them, or as many as make a square."""
    tile = types.UniTuple(Vector(dtype), min(TILE_ROWS, Vector(dtype).lanes))
    return tile(dtype), lambda context, *_: context.get_constant_null(tile)


@intrinsic
def add_outer(_: Any, tile: Any, array: Any, index: Any, step: Any, vector: Any) -> Any:
    """tile[i] + array[index + i * step] * vector. An int32 is taken as a pair of int16."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start, rows = _address(context, builder, array, *values[1:3]), []
        for row in cgutils.unpack_tuple(builder, values[0]):
            factor = _repeat(builder, builder.load(start), vector.lanes)
            start = builder.gep(start, [values[3]])
            if vector.dtype == types.int32:
                rows.append(builder.add(row, _pair_dot(builder, values[4], factor)))
            else:
                rows.append(_float_call(builder, "fmuladd", [values[4], factor, row]))
        return context.make_tuple(builder, tile, rows)

    return tile(tile, array, types.intp, types.intp, vector), build


@intrinsic
def empty_cross(_: Any, dtype: Any) -> Any:
    """`CROSS_FACTORS` times `CROSS_DATA` registers of zeros."""
    tile = types.UniTuple(Vector(dtype, REGISTER_BYTES), CROSS_FACTORS * CROSS_DATA)
    return tile(dtype), lambda context, *_: context.get_constant_null(tile)


def _loader(count: int) -> Any:
    @intrinsic
    def load_registers(_: Any, array: Any, index: Any, step: Any, dtype: Any) -> Any:
        """Registers that start `step` apart, converted to `dtype`."""
        vector = Vector(dtype, REGISTER_BYTES)
        several = types.UniTuple(vector, count)

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            start, vectors = _address(context, builder, array, *values[:2]), []
            for _ in range(count):
                raw = _read(builder, start, vector.lanes)
                vectors.append(_convert(context, builder, raw, array.dtype, vector))
                start = builder.gep(start, [values[2]])
            return context.make_tuple(builder, several, vectors)

        return several(array, types.intp, types.intp, dtype), build

    return load_registers


load_data, load_factors = _loader(CROSS_DATA), _loader(CROSS_FACTORS)


@intrinsic
def splat_factors(_: Any, array: Any, index: Any) -> Any:
    """`CROSS_FACTORS` consecutive elements, each in every lane of a register."""
    several = types.UniTuple(Vector(array.dtype, REGISTER_BYTES), CROSS_FACTORS)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = _address(context, builder, array, *values)
        scalars = (builder.load(builder.gep(start, [I32(i)])) for i in range(CROSS_FACTORS))
        vectors = [_repeat(builder, scalar, several.dtype.lanes) for scalar in scalars]
        return context.make_tuple(builder, several, vectors)

    return several(array, types.intp), build


@intrinsic
def add_cross(_: Any, tile: Any, factors: Any, data: Any) -> Any:
    """tile[j * CROSS_DATA + i] + factors[j] * data[i]."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, *factors = (cgutils.unpack_tuple(builder, value) for value in values)
        pairs = zip(itertools.product(*factors), sums, strict=True)
        sums = [_float_call(builder, "fmuladd", [*pair, old]) for pair, old in pairs]
        return context.make_tuple(builder, tile, sums)

    return tile(tile, factors, data), build


@intrinsic
def add_cross_to(_: Any, out: Any, at: Any, pitch: Any, tile: Any) -> Any:
    """Add each factor's registers to consecutive elements, in rows that start `pitch` apart."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        row, lanes = _address(context, builder, out, *values[:2]), tile.dtype.lanes
        for registers in itertools.batched(cgutils.unpack_tuple(builder, values[3]), CROSS_DATA):
            for i, register in enumerate(registers):
                target = builder.gep(row, [I32(i * lanes)])
                _write(builder, target, builder.fadd(_read(builder, target, lanes), register))
            row = builder.gep(row, [values[2]])

    return types.void(out, types.intp, types.intp, tile), build


@intrinsic
def cross_sums(_: Any, tile: Any) -> Any:
    """For each register of data, a vector of its tile entries' sums over their lanes."""
    vector = Vector(tile.dtype.dtype, CROSS_FACTORS * tile.dtype.dtype.bitwidth // 8)
    several = types.UniTuple(vector, CROSS_DATA)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def fold(first: Any, second: Any, size: int) -> Any:
            """Adds neighbouring runs of `size` lanes, and alternates the two vectors' sums."""
            lanes = first.type.count
            order = [lanes + i - size if i & size else i for i in range(lanes)]
            halves = order, [i + size for i in order]
            return builder.fadd(*(_shuffle(builder, first, second, half) for half in halves))

        registers, sums = cgutils.unpack_tuple(builder, values[0]), []
        for a, b, c, d in (registers[i::CROSS_DATA] for i in range(CROSS_DATA)):
            sums.append(_halved(builder, fold(fold(a, b, 1), fold(c, d, 1), 2), CROSS_FACTORS))
        return context.make_tuple(builder, several, sums)

    return several(tile), build


def _halved(builder: Any, value: Any, lanes: int) -> Any:
    """Its halves added together until so many lanes are left."""
    while (half := value.type.count // 2) >= lanes:
        halves = (_shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
        value = builder.fadd(*halves)
    return value


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(_halved(builder, values[0], 1), I32(0))

    return vector.dtype(vector), build


@intrinsic
def add_scaled(
    _: Any, out: Any, at: Any, pitch: Any, tile: Any, down: Any, i: Any, across: Any, j: Any
) -> Any:
    """out[at + r * pitch + c] += tile[r][c] * down[i + r] * across[j + c], all in float64."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        target = _address(context, builder, out, *values[:2])
        row_scales = _address(context, builder, down, *values[4:6])
        scales = _read(builder, _address(context, builder, across, *values[6:]), LANES)
        for r, row in enumerate(cgutils.unpack_tuple(builder, values[3])):
            terms = [
                builder.fmul(builder.sitofp(row, scales.type), scales),
                _repeat(builder, builder.load(builder.gep(row_scales, [I32(r)])), LANES),
                _read(builder, target, LANES),
            ]
            _write(builder, target, _float_call(builder, "fmuladd", terms))
            target = builder.gep(target, [values[2]])

    index = types.intp
    return types.void(out, index, index, tile, down, index, across, index), build


@intrinsic
def transpose(_: Any, source: Any, at: Any, pitch: Any, out: Any, to: Any, out_pitch: Any) -> Any:
    """Transpose one square of `TRANSPOSE_SIDE` from `source` into `out`."""
    side, half = TRANSPOSE_SIDE, TRANSPOSE_SIDE // 2

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        def addresses(array: Any, value: Any, index: Any, step: Any) -> list[Any]:
            start = _address(context, builder, array, value, index)
            return [builder.gep(start, [builder.mul(step, step.type(i))]) for i in range(side)]

        rows = [_read(builder, address, side) for address in addresses(source, *values[:3])]
        for stride in (1, 2, half):  # Swap the off-diagonal corners of ever larger squares.
            upper = [side + i - stride if i & stride else i for i in range(side)]
            lower = [side + i if i & stride else i + stride for i in range(side)]
            for i in (i for i in range(side) if not i & stride):
                pair = rows[i], rows[i + stride]
                rows[i] = _shuffle(builder, *pair, upper)
                rows[i + stride] = _shuffle(builder, *pair, lower)
        for address, row in zip(addresses(out, *values[3:]), rows, strict=True):
            _write(builder, address, row)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an element's cache line ahead of use. Any index is safe."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(2), I32(1)])

    return types.void(array, types.intp), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        name = f"f{instruction}" if isinstance(a.dtype, types.Float) else instruction
        return a(a, a), lambda _, builder, __, values: getattr(builder, name)(*values)

    @overload(operation)
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba wants it to match the lambda exactly.
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


_define(operator.add, "add")
_define(operator.iadd, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
