"""Keeping threads apart, on objects whose kernels would write out of bounds if they met."""

import _thread
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Lock(_thread.RLock):  # type: ignore[misc]
    """A lock that its holder may take again, and that a deep copy or a pickle makes anew."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def exclusive(method: F) -> F:
    """Run `method` with its object's `_lock` held."""

    @functools.wraps(method)
    def locked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(F, locked)
