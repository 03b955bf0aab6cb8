"""Arrays of any type and shape, laid end to end in one flat buffer of 8-byte words."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import overload
from numpy.typing import DTypeLike, NDArray

from streamgauge._arrays import Floats
from streamgauge._jit import inline, primitive


def pack(*arrays: NDArray[Any]) -> Floats:
    """One buffer that holds copies of `arrays`, for `take` to find again in the same order."""
    parts = (part for array in arrays for part in (array.tobytes(), bytes(-array.nbytes % 8)))
    return np.frombuffer(bytearray().join(parts))


@inline
def take(buffer: Floats, shape: tuple[int, ...], dtype: DTypeLike) -> tuple[NDArray[Any], Floats]:
    """A view of the array at the start of `buffer`, and the rest of the buffer.

    In a kernel it costs a few instructions, far less than `reshape` and `view`.

    >>> state = pack(np.array([7]), np.ones((2, 3), np.float32))
    >>> seen, rest = take(state, (1,), np.int64)
    >>> ring, rest = take(rest, (2, 3), np.float32)
    >>> seen, float(ring.sum())
    (array([7]), 6.0)
    """
    array = _reinterpret(buffer, shape, dtype)
    words = (array.size * array.itemsize + 7) // 8
    if not 0 <= words <= len(buffer):
        raise ValueError("the buffer is too small for the arrays taken from it")
    return array, buffer[words:]


def _reinterpret(buffer: Floats, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return np.ndarray(shape, dtype, buffer.data)


@overload(_reinterpret, strict=False, jit_options={"forceinline": True})
def _compile_reinterpret(buffer: Any, shape: Any, dtype: Any) -> Any:
    return lambda buffer, shape, dtype: _view(buffer, shape, dtype)


@primitive
def _view(_: Any, buffer: Any, shape: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(buffer)(context, builder, args[0])
        array = emit_array(context, builder, kind, source.data, args[1], source.meminfo)
        context.nrt.incref(builder, kind, array)
        return array

    return kind(buffer, types.UniTuple(types.intp, len(shape)), dtype), emit


def emit_array(context: Any, builder: Any, kind: Any, data: Any, shape: Any, owner: Any) -> Any:
    """LLVM code for a contiguous array of that Numba type, at `data`."""
    array = context.make_array(kind)(context, builder)
    sizes = cgutils.unpack_tuple(builder, shape)
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in sizes[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    fields = {"shape": sizes, "strides": strides, "itemsize": strides[-1], "meminfo": owner}
    context.populate_array(array, data=builder.bitcast(data, array.data.type), **fields)
    return array._getvalue()
