"""`warm_up`, and caches that cannot be written. .ci/bounds runs this first, on an empty cache."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module

from numba import types
from numba.core.dispatcher import Dispatcher

import streamgauge as sg
from streamgauge._compiled.methods import _DeferredMethod

# Root may write anywhere, so the refusal is staged.
READ_ONLY = """
import sys
from numba.core import caching, event
def refuse(*_):
    raise PermissionError
if sys.argv[1] == "read-only":
    caching._CacheLocator.ensure_cache_path = caching.IndexDataCacheFile.save = refuse
import streamgauge as sg
with event.install_recorder("numba:compile") as compiled:
    sg.Scorer(half_life=2).update_many([0] * 999, [0] * 999)
print(bool(compiled.buffer))
"""


def test_nothing_is_left_to_compile(capfd, caplog):
    sg.warm_up()
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    left = set()
    for found in pkgutil.walk_packages(sg.__path__, "streamgauge."):
        if found.name.endswith(("__main__", "spark", "networks")):
            continue
        for name, value in vars(import_module(found.name)).items():
            if isinstance(value, Dispatcher):
                if not (value.overloads or value._cache._cache_file._load_index()):
                    left.add(f"{value.__module__}.{name}")
            elif isinstance(value, type):
                methods = vars(value).items()
                left |= {f"{name}.{n}" for n, m in methods if isinstance(m, _DeferredMethod)}
    assert not left, sorted(left)


def test_no_kernel_returns_what_ctrl_c_could_leave_half_made():
    sg.warm_up()
    returned = {
        f"{name}.{kernel.__name__}": signature.return_type
        for name, module in list(sys.modules.items())
        for kernel in (vars(module).values() if name.startswith("streamgauge.") else ())
        if isinstance(kernel, Dispatcher)
        for signature in kernel.nopython_signatures
    }
    assert len(returned) > 50
    for name, kind in returned.items():
        parts = kind.types if isinstance(kind, types.BaseTuple) else ()
        assert sum(isinstance(part, types.Array) for part in parts) < 2, name
        assert not isinstance(kind, types.BaseNamedTuple), name


def test_a_read_only_cache_is_used_and_the_lack_of_one_is_said_once(tmp_path):
    def start(mode):
        """Whether it compiled, and how often it complained."""
        # For this processor, the package's own cache has nothing.
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
        command = [sys.executable, "-c", READ_ONLY, mode]
        ran = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
        return ran.stdout.strip(), ran.stderr.count("streamgauge compile")

    assert start("read-only") == ("True", 1)
    assert start("writable") == ("True", 0)
    assert start("read-only") == ("False", 0)
