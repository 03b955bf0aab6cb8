"""All Numba policy.

Kernels release the GIL, keep IEEE semantics (`fastmath` would make `isnan` false) and check no
bounds, so their callers validate. Ctrl-C waits for a kernel: give one call a bounded job.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


_ROOT = Path(__file__).parent
_SELF_CONTAINED = ("detectors", "scoring", "sources")  # They import from no other folder.


@functools.cache
def _digest(folder: str) -> str:
    """Of all the source that a kernel in `folder` can call."""
    within = _ROOT / folder if folder in _SELF_CONTAINED else _ROOT
    sources = (path.read_bytes() for path in sorted({*_ROOT.glob("*.py"), *within.rglob("*.py")}))
    compiled = b"".join(source for source in sources if b"streamgauge._jit" in source)
    return hashlib.sha256(compiled).hexdigest()[:12]


def kernel(function: F, nogil: bool = True) -> F:
    """Compile `function` on first call, and keep the machine code on disk.

    It may close over numbers, which are then compiled in.
    """
    # Numba checks only a kernel's own file for changes. With the digest in the cached name, a
    # change to a callee in another file is noticed too.
    # Closures get a file each, so that two processes that compile at once cannot mix them up.
    constants = (str(cell.cell_contents) for cell in function.__closure__ or ())
    folder = function.__module__.removeprefix("streamgauge.").partition(".")[0]
    function.__qualname__ += "_".join(["", *constants, _digest(folder)])
    options: dict[str, Any] = {"nogil": nogil, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(**options, cache=True)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(F, numba.njit(**options)(function))


def brief(function: F) -> F:
    """A kernel that ends sooner than the GIL could be released and taken back."""
    return kernel(function, nogil=False)


def inline(function: F) -> F:
    """Let kernels call `function` at no cost. Called from Python, it stays plain Python."""
    register_jitable(error_model="numpy", forceinline=True)(function)
    return function
