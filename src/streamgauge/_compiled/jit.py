"""All Numba policy.

Kernels release the GIL, keep IEEE semantics (`fastmath` would make `isnan` false) and check no
bounds, so their callers validate. Ctrl-C waits for a kernel: give one call a bounded job.
"""

import functools
import hashlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler, event
from numba.core.ccallback import CFunc
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_CONFIG: Any = numba.config
THREADS: int = _CONFIG.NUMBA_NUM_THREADS
COMPILING: bool = not _CONFIG.DISABLE_JIT


_ROOT = Path(__file__).parents[1]
# The other folders whose code a folder's kernels call, besides the private ones.
_CALLS = {"scoring": ["metrics"], "river": ["detectors", "scoring", "metrics"]}
_CALLS["monitor"] = ["alerts", *_CALLS["river"]]
_COMPILES = b"streamgauge._compiled"  # Only a file that imports from there can.


@functools.cache
def _own_digest(folder: str) -> bytes:
    paths = (_ROOT / folder).rglob("*.py") if folder else _ROOT.glob("*.py")
    sources = (path.read_bytes() for path in sorted(paths, key=str))
    return hashlib.sha256(b"".join(source for source in sources if _COMPILES in source)).digest()


def _digest(folder: str) -> bytes:
    """Of all the source that a kernel in `folder` can call."""
    folders = "", "_compiled", "_time", folder, *_CALLS.get(folder, ())
    # Numba's own key leaves out whether bounds are checked.
    return b"".join(map(_own_digest, folders)) + bytes([bool(_CONFIG.BOUNDSCHECK)])


class _Unwritable(caching.InTreeCacheLocator):
    """The last resort. Numba would have no cache at all, though this one can still be read."""

    def ensure_cache_path(self) -> None:
        pass


class _Places(caching.CompileResultCacheImpl):
    _locator_classes = (*getattr(caching.CacheImpl, "_locator_classes", ()), _Unwritable)  # type: ignore[assignment]


class _Cache(caching.FunctionCache):
    """Numba's, but it also reads from places where it cannot write, as in a container image.

    It does not get ready to compile before it loads, which takes 0.3 s: machine code needs only
    Numba's runtime, unless it hashes text, which no kernel here does.
    A cache only saves time, so whatever goes wrong with it, the kernel is compiled afresh.
    """

    _impl_class = _Places

    def load_overload(self: Any, sig: Any, target_context: Any) -> Any:
        try:
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context) or self._borrow(sig, target_context)
        except Exception:
            with suppress(Exception):
                self.flush()
            return None

    def _borrow(self: Any, sig: Any, target_context: Any) -> Any:
        function, own = self._py_func, self._impl
        places: Any = caching.InTreeCacheLocator, caching.UserWideCacheLocator
        for place in (caching.UserProvidedCacheLocator,) if _CONFIG.CACHE_DIR else places:
            folder = place(function, function.__code__.co_filename).get_cache_path()
            stamp = own.locator.get_source_stamp()
            file = caching.IndexDataCacheFile(folder, own.filename_base, stamp)
            if found := file.load(self._index_key(sig, target_context.codegen())):
                return own.rebuild(target_context, found)
        return None

    def save_overload(self: Any, sig: Any, data: Any) -> None:
        try:
            self._save_overload(sig, data)
        except Exception:
            _say_that_nothing_is_kept()


@functools.cache
def _say_that_nothing_is_kept() -> None:
    logging.getLogger("streamgauge").warning(
        "streamgauge cannot store the code that it compiles, so every start will be slow. Run "
        "`streamgauge compile` when you install it, or set NUMBA_CACHE_DIR to a writable folder"
    )


class _Compiling(event.Listener, threading.local):
    """The processor time that each thread has spent compiling, or loading from the cache."""

    depth, seconds = 0, 0.0

    def on_start(self, _: Any) -> None:
        self.seconds = self.seconds - time.thread_time() * (not self.depth)
        self.depth = self.depth + 1

    def on_end(self, _: Any) -> None:
        self.seconds = self.seconds + time.thread_time() * (self.depth == 1)
        self.depth = self.depth - 1


event.register("numba:compiler_lock", _compiling := _Compiling())


def working_time() -> float:
    """As `time.thread_time`, less all compiling."""
    return time.thread_time() - _compiling.seconds


class _Unbuilt(codegen.JITCodeLibrary):
    """The LLVM code of a function that only kernels call.

    Numba would optimise it and make machine code of it, and then do both again in each caller.
    """

    def _optimize_functions(self: Any, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes, builder = self._codegen._function_pass_manager()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


class _PartCompiler(compiler.Compiler):
    def compile_extra(self: Any, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = cast(Any, _Unbuilt)(generator, function.__qualname__)
        return super().compile_extra(function)  # type: ignore[no-untyped-call]


# Numba's options for such a function. The short cut leans on private parts of the release tested.
PART: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
if numba.__version__.startswith("0.68."):
    PART["pipeline_class"] = _PartCompiler


def _keep_on_disk(compiler: Any, function: Any, module: str) -> None:
    """Let `compiler` keep the machine code of `function` until `module`'s folder changes."""
    # Numba checks only a kernel's own file for changes. With the digest in the cached name, a
    # change to a callee in another file is noticed too.
    # Closures get a file each, so that two processes that compile at once cannot mix them up.
    constants = repr([cell.cell_contents for cell in function.__closure__ or ()]).encode()
    folder = module.removeprefix("streamgauge.").partition(".")[0]
    function.__qualname__ += "_" + hashlib.sha256(_digest(folder) + constants).hexdigest()[:12]
    with suppress(Exception):  # Numba has changed.
        compiler._cache = _Cache(function)  # type: ignore[no-untyped-call]


def kernel(function: F, nogil: bool = True) -> F:
    """Compile `function` on first call, and keep the machine code on disk.

    It may close over numbers, which are then compiled in. It may return one array at most, and no
    named tuple: Numba runs Python code to hand each back, and if Ctrl-C comes there it can crash.
    """
    if not COMPILING:
        return function
    options: Any = {"nogil": nogil, "no_cfunc_wrapper": True}  # No kernel is passed as a value.
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    _keep_on_disk(dispatcher, function, function.__module__)
    return cast(F, dispatcher)


def callback(function: Callable[..., Any], signature: Any, module: str) -> Any:
    """Compile `function` now, as a C function with an `address`. It calls code from `module`."""
    kinds = signature.args, signature.return_type
    code = cast(Any, CFunc)(function, kinds, locals={}, options={"error_model": "numpy"})
    if module.startswith("streamgauge."):  # No digest would notice a change elsewhere.
        _keep_on_disk(code, function, module)
    code.compile()
    return code


def brief(function: F) -> F:
    """A kernel that keeps the GIL: it ends very soon, or no other thread may see it half done."""
    return kernel(function, nogil=False)


def inner(function: F) -> F:
    """A part of a kernel that is too large to inline. From Python, it stays plain Python."""
    register_jitable(**PART)(function)
    return function


def inline(function: F) -> F:
    """Let kernels call `function` at no cost. Called from Python, it stays plain Python."""
    register_jitable(**PART, forceinline=True)(function)
    return function


def primitive(function: Callable[..., Any]) -> Any:
    """An operation for kernels. `function` takes types, and gives a signature and LLVM code."""
    return intrinsic(prefer_literal=True)(function)
