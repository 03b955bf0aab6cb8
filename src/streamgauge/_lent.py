"""Arrays that kernels can pass on for nothing.

Numba counts a reference, atomically, each time that a loop hands an array to a helper. In a short
loop that is most of the work.
"""

from typing import Any, TypeVar

from numba.extending import overload

from streamgauge._jit import primitive

A = TypeVar("A")


@primitive
def _disowned(typing_context: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder, arguments[0])
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return kind(kind), emit


def lent(array: A) -> A:
    """The same array, with no count of references. Only for one that Python gave the kernel."""
    return array


overload(lent)(lambda array: lambda array: _disowned(array))
