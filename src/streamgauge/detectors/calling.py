"""Calling any detector's kernel from compiled code, by its address.

Numba cannot cache a loop that takes a function as an argument. An address is only a number, so
the loops over batches, keys and lone events are compiled once and serve every detector.
"""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from streamgauge._arrays import Bools, Floats
from streamgauge._jit import inline, kernel

Causes = NDArray[np.int32]  # (n, MAX_CAUSES): column numbers, the strongest first, and then -1.
Handle = tuple[Any, Any, Floats]  # The addresses of a kernel and of its parameters; its tables.

MAX_CAUSES = 3

# The values of a kernel's `learn`.
PEEK = 0  # Score one event, and leave the state as it is.
STEP = 1  # Score each event, then learn from it.
CONFIRM = 2  # Learn the event of the last call, a PEEK, whose score and alarm are still in place.

_VECTOR = types.float64[::1]
_ARRAYS = (
    _VECTOR,  # tables
    _VECTOR,  # state
    types.float64[:, ::1],  # values
    _VECTOR,  # scores
    types.boolean[::1],  # alarms
    types.int32[:, ::1],  # causes
)


class Program:
    """A kernel, compiled and given its parameters and tables. `handle` is valid while it lives."""

    def __init__(
        self, function: Callable[..., None], parameters: Mapping[str, float], tables: Floats
    ) -> None:
        fields = [(name, type(value)) for name, value in parameters.items()] or [("none", bool)]
        self._record = np.zeros(1, np.dtype((np.record, fields), align=True))
        for name, value in parameters.items():
            self._record[name] = value
        self.handle: Handle = function, self._record[0], tables
        if hasattr(function, "overloads"):  # With NUMBA_DISABLE_JIT it is plain Python.
            self.handle = _address(function, self._record.dtype), self._record.ctypes.data, tables


def _address(dispatcher: Any, parameters: np.dtype[Any]) -> int:
    arguments = (numba.from_dtype(parameters), *_ARRAYS, types.int64)
    if arguments not in dispatcher.overloads:
        dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    if compiled.signature.return_type != types.none:
        raise TypeError("a detector's kernel fills in `scores` and `alarms`, and returns nothing")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def call(code: Any, parameters: Any, arrays: tuple[NDArray[Any], ...], learn: int) -> None:
    """Call the kernel at the address `code`. What it raises is passed on."""
    code(parameters, *arrays, learn)


@overload(call, jit_options={"forceinline": True})
def _compile_call(code, parameters, arrays, learn):  # type: ignore[no-untyped-def]
    return lambda code, parameters, arrays, learn: _call(code, parameters, arrays, learn)


@intrinsic
def _call(_, code, parameters, arrays, learn):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, args):  # type: ignore[no-untyped-def]
        kinds = (types.voidptr, *_ARRAYS, types.int64)  # Numba passes a record as a pointer.
        given = [builder.inttoptr(args[1], cgutils.voidptr_t)]
        for kind, value in zip(_ARRAYS, cgutils.unpack_tuple(builder, args[2]), strict=True):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)  # Lent, so threads share no reference count.
            given.append(array._getvalue())
        function = context.call_conv.get_function_type(types.none, kinds)
        callee = builder.inttoptr(args[0], function.as_pointer())
        status, _ = context.call_conv.call_function(
            builder, callee, types.none, kinds, [*given, args[3]]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp, arrays, types.int64), emit


def floats_at(address: int, size: int) -> Floats:
    """The buffer at `address`, which the caller keeps alive."""
    return np.frombuffer((ctypes.c_double * size).from_address(int(address)))


@overload(floats_at, jit_options={"forceinline": True})
def _compile_floats_at(address, size):  # type: ignore[no-untyped-def]
    return lambda address, size: numba.carray(_pointer(address), size)


@intrinsic
def _pointer(_, address):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, args):  # type: ignore[no-untyped-def]
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.intp), emit


@inline
def present(values: Floats, i: int) -> bool:
    """Whether every column of event `i` is finite."""
    finite = True
    for j in range(values.shape[1]):
        finite &= abs(values[i, j]) < np.inf
    return finite


@kernel
def drive(
    handle: Handle,
    state: Floats,
    values: Floats,
    scores: Floats,
    alarms: Bools,
    causes: Causes,
    learn: int,
) -> None:
    """Give the kernel each stretch of events with no missing value."""
    code, parameters, tables = handle
    start = 0
    for stop in range(len(values) + 1):
        if stop == len(values) or not present(values, stop):
            if start < stop:
                rows = slice(start, stop)
                arrays = tables, state, values[rows], scores[rows], alarms[rows], causes[rows]
                call(code, parameters, arrays, learn)
            start = stop + 1
