"""A Numba type for `LANES` floats that stay in vector registers across a loop.

Numba vectorises loops over memory, but keeps no array in registers. LLVM splits this type into
whatever registers the processor has. Arrays are addressed flat, with no bounds check.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 64
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes{count}")
        self.vector = ir.VectorType(ir.FloatType(), count)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


_lanes = _Lanes(LANES)
intrinsic: Any = extending.intrinsic  # its type hints keep the first parameter, which calls omit


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _in_each_lane(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def _add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    kind, name = (
        ir.FunctionType(total.type, [total.type] * 3),
        f"llvm.fmuladd.v{total.type.count}f32",
    )
    fused = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(fused, [first, second, total])


def _beats(builder: Any, value: Any, best: Any) -> Any:
    is_nan = builder.fcmp_unordered("uno", value, value)
    return builder.or_(builder.fcmp_ordered(">", value, best), is_nan)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR), align=4)

    return _lanes(array, types.int64), emit


@intrinsic
def load_like(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """As many lanes as `like` has."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, like.vector), align=4)

    return like(array, types.int64, like), emit


@intrinsic
def load_spaced(_: Any, array: Any, offset: Any, stride: Any, like: Any) -> Any:
    """As `load_like`, from values that lie `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, lanes = _address(context, builder, signature, args, ir.FloatType()), args[3]
        for lane in range(like.vector.count):
            lanes = builder.insert_element(lanes, builder.load(address), _INT(lane))
            address = builder.gep(address, [args[2]])
        return lanes

    return like(array, types.int64, types.int64, like), emit


@intrinsic
def value_at(_: Any, array: Any, offset: Any) -> Any:
    """One float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, ir.FloatType()))

    return types.float32(array, types.int64), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    """Any constant number of lanes."""
    kind = _Lanes(count.literal_value)
    return kind(count), lambda *_: kind.vector(None)


@intrinsic
def lanes_of(_: Any, value: Any) -> Any:
    return types.int64(value), lambda *_: ir.IntType(64)(value.vector.count)


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _in_each_lane(builder, args[1], like.vector.count)

    return like(like, types.float32), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """Ask for the cache lines that `load_like` will read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in [*range(0, 4 * like.vector.count - 4, 64), 4 * like.vector.count - 4]:
            flags = map(_INT, (0, 3, 1))  # to read, for all caches, data
            builder.call(fetch, [builder.gep(start, [_INT(byte)]), *flags])

    return types.void(array, types.int64, like), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, value.vector), align=4)

    return types.void(array, types.int64, value), emit


@intrinsic
def add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    """`total + first * second`."""
    return total(total, total, total), lambda _, builder, __, args: _add_product(builder, *args)


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, value: Any) -> Any:
    """`total + scale * value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales = _in_each_lane(builder, args[1], total.vector.count)
        return _add_product(builder, args[0], scales, args[2])

    return total(total, types.float32, total), emit


@intrinsic
def plus(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def scaled(_: Any, scale: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(_in_each_lane(builder, args[0], value.vector.count), args[1])

    return value(types.float32, value), emit


@intrinsic
def times(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def over(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fdiv(*args)


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), value.vector])
        name = f"llvm.vector.reduce.fadd.v{value.vector.count}f32"
        add = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add, [ir.FloatType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(value), emit


@intrinsic
def spread(_: Any, value: Any, like: Any) -> Any:
    """Each lane of `value`, repeated over its span of the lanes of `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = like.vector.count
        return _pick(builder, args[0], [k * value.vector.count // count for k in range(count)])

    return like(value, like), emit


@intrinsic
def span_sums(_: Any, value: Any, like: Any) -> Any:
    """For each lane of `like`, the sum of its span of `value`. A span's size is a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, span = args[0], value.vector.count // like.vector.count
        while span := span // 2:
            low = [k for k in range(sums.type.count) if not k & span]
            halves = _pick(builder, sums, low), _pick(builder, sums, [k + span for k in low])
            sums = builder.fadd(*halves)
        return sums

    return like(value, like), emit


@intrinsic
def leaky_slope(_: Any, value: Any, slope: Any) -> Any:
    """One in each lane that is above zero, and `slope` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, above = value.vector.count, builder.fcmp_ordered(">", args[0], value.vector(None))
        return builder.select(
            above, value.vector([1] * count), _in_each_lane(builder, args[1], count)
        )

    return value(value, types.float32), emit


@intrinsic
def at_least(_: Any, value: Any, floor: Any) -> Any:
    """The larger of the two in each lane; NaN stays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), args[1], args[0])

    return value(value, value), emit


@intrinsic
def larger(_: Any, best: Any, value: Any) -> Any:
    """The larger of the two in each lane; a NaN in either stays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_beats(builder, args[1], args[0]), args[1], args[0])

    return best(best, best), emit


@intrinsic
def new_holder(_: Any, holder: Any, best: Any, name: Any, value: Any) -> Any:
    """`holder`, whose lanes are int32, with `name` where `value` wins. The lower wins a tie."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        names = _in_each_lane(builder, args[2], holder.vector.count)
        holders = builder.bitcast(args[0], names.type)
        tied = builder.fcmp_ordered("==", args[3], args[1])
        tied = builder.and_(tied, builder.icmp_signed("<", names, holders))
        wins = builder.or_(_beats(builder, args[3], args[1]), tied)
        return builder.bitcast(builder.select(wins, names, holders), holder.vector)

    return holder(holder, holder, types.int32, holder), emit


@intrinsic
def held_by(_: Any, holder: Any, name: Any, value: Any) -> Any:
    """`value` in the lanes where `holder` is `name`, and zero in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        names = _in_each_lane(builder, args[1], holder.vector.count)
        held = builder.icmp_signed("==", builder.bitcast(args[0], names.type), names)
        return builder.select(held, args[2], holder.vector(None))

    return holder(holder, types.int32, holder), emit


@intrinsic
def nonzero_bits(_: Any, value: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", args[0], _VECTOR(None)), ir.IntType(64))

    return types.int64(_lanes), emit


@intrinsic
def bits_above(_: Any, value: Any, floor: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` is above `floor`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], _in_each_lane(builder, args[1], LANES))
        return builder.bitcast(above, ir.IntType(64))

    return types.int64(_lanes, types.float32), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit set; there must be one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit
