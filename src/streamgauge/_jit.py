"""All Numba policy.

Kernels release the GIL, keep IEEE semantics (`fastmath` would make `isnan` false) and check no
bounds, so their callers validate. Ctrl-C waits for a kernel: give one call a bounded job.
"""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_CONFIG: Any = numba.config
THREADS: int = _CONFIG.NUMBA_NUM_THREADS
COMPILING: bool = not _CONFIG.DISABLE_JIT


_ROOT = Path(__file__).parent
_SELF_CONTAINED = ("detectors", "scoring", "sources")  # They import from no other folder.
_COMPILES = re.compile(rb"streamgauge\._(jit|methods)")  # Only a file that imports these can.


@functools.cache
def _digest(folder: str) -> bytes:
    """Of all the source that a kernel in `folder` can call."""
    within = _ROOT / folder if folder in _SELF_CONTAINED else _ROOT
    sources = (path.read_bytes() for path in sorted({*_ROOT.glob("*.py"), *within.rglob("*.py")}))
    compiled = b"".join(source for source in sources if _COMPILES.search(source))
    # Numba's own key leaves out whether bounds are checked.
    return hashlib.sha256(compiled).digest() + bytes([bool(_CONFIG.BOUNDSCHECK)])


def _cached(compiler: Any, function: Any, module: str) -> Any:
    """`function` through a decorator of Numba's, kept on disk until `module`'s folder changes."""
    # Numba checks only a kernel's own file for changes. With the digest in the cached name, a
    # change to a callee in another file is noticed too.
    # Closures get a file each, so that two processes that compile at once cannot mix them up.
    constants = repr([cell.cell_contents for cell in function.__closure__ or ()]).encode()
    folder = module.removeprefix("streamgauge.").partition(".")[0]
    function.__qualname__ += "_" + hashlib.sha256(_digest(folder) + constants).hexdigest()[:12]
    try:
        return compiler(error_model="numpy", cache=True)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return compiler(error_model="numpy")(function)


def kernel(function: F, nogil: bool = True) -> F:
    """Compile `function` on first call, and keep the machine code on disk.

    It may close over numbers, which are then compiled in.
    """
    return cast(
        F, _cached(functools.partial(numba.njit, nogil=nogil), function, function.__module__)
    )


def callback(function: Callable[..., Any], signature: Any, module: str) -> Any:
    """Compile `function` now, as a C function with an `address`. It calls code from `module`."""
    compiler = functools.partial(numba.cfunc, signature)
    if not module.startswith("streamgauge."):  # No digest would notice a change there.
        return compiler(error_model="numpy")(function)
    return _cached(compiler, function, module)


def brief(function: F) -> F:
    """A kernel that keeps the GIL: it ends very soon, or no other thread may see it half done."""
    return kernel(function, nogil=False)


def inline(function: F) -> F:
    """Let kernels call `function` at no cost. Called from Python, it stays plain Python."""
    register_jitable(error_model="numpy", forceinline=True)(function)
    return function


def primitive(function: Callable[..., Any]) -> Any:
    """An operation for kernels. `function` takes types, and gives a signature and LLVM code."""
    return intrinsic(prefer_literal=True)(function)
