"""Calling a compiled kernel by its address, so that the code around it compiles apart from it.

Inside a `prange`, or called from one by name, Numba would optimise a kernel four times over, and
each `prange` takes half a second more. Those would treble the wait of a first run.
"""

from typing import Any

import numba
import xxhash
from numba import types
from numba.core import cgutils

from pyg_gnn.ops.cpu.simd import intrinsic

TASK = (types.int64,) * 3  # the arguments of a task: its frame, the part, the number of parts


def key(kinds: tuple[Any, ...]) -> int:
    return xxhash.xxh3_64_intdigest(" ".join(map(str, kinds)).encode()) >> 1


def address_of(kernel: Any, kinds: tuple[Any, ...]) -> int:
    """Compiles it for arguments of those types, or loads it."""
    kernel.compile(kinds)
    overload = kernel.overloads[kinds]
    return overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name)


@intrinsic
def key_of(_: Any, args: Any) -> Any:
    """`key` of the types of `args`, as a constant."""
    value = key(tuple(map(numba.types.unliteral, args.types)))
    return types.int64(args), lambda context, *_: context.get_constant(types.int64, value)


@intrinsic
def call_at(_: Any, address: Any, args: Any) -> Any:
    """Call the Numba function at `address`, which takes `args` and returns nothing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call(context, builder, values[0], args.types, cgutils.unpack_tuple(builder, values[1]))

    return types.none(address, args), emit


@intrinsic
def as_task(_: Any, address: Any, args: Any) -> Any:
    """The addresses of a task that calls `address` with `(*args, part, parts)`, and of its frame.

    The frame is on the caller's stack. Its arrays have no owner, or else the threads would all
    count their references in one place, and wait for each other.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = [values[0]]
        for kind, value in zip(args.types, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                array.meminfo = array.meminfo.type(None)
                value = array._getvalue()
            fields.append(value)
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        task = _define_task(context, builder, frame.type, args.types)
        places = [builder.ptrtoint(pointer, values[0].type) for pointer in (task, frame)]
        return context.make_tuple(builder, signature.return_type, places)

    return types.UniTuple(types.int64, 2)(address, args), emit


def _define_task(context: Any, caller: Any, frame_type: Any, kinds: tuple[Any, ...]) -> Any:
    convention, module = context.call_conv, caller.module
    form = convention.get_function_type(types.none, TASK)
    task = cgutils.get_or_insert_function(module, form, module.get_unique_name("task"))
    task.linkage, builder = "internal", type(caller)(task.append_basic_block())
    frame, *share = convention.get_arguments(task)
    address, *args = cgutils.unpack_tuple(
        builder, builder.load(builder.inttoptr(frame, frame_type))
    )
    _call(context, builder, address, (*kinds, *TASK[1:]), [*args, *share])
    convention.return_native_none(builder)
    return task


def _call(context: Any, builder: Any, address: Any, kinds: Any, values: list[Any]) -> None:
    convention = context.call_conv
    form = convention.get_function_type(types.none, kinds)
    function = builder.inttoptr(address, form.as_pointer())
    status, _ = convention.call_function(builder, function, types.none, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
