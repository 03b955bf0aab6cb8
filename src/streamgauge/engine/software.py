"""Which code is running, so that figures from different code are never mixed."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import streamgauge

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "river", "torch")  # Those that fit the models.


@cache
def build() -> str:
    """Our version and a digest of our source, as a checkout changes without a new number.

    The source is read as text, so that a checkout with Windows' line ends is the same build.
    """
    package = Path(streamgauge.__file__).parent
    texts = sorted(path.read_text("utf-8") for path in package.rglob("[!.]*.py"))
    source = hashlib.sha256("".join(texts).encode()).hexdigest()
    return f"{streamgauge.__version__} (source {source[:12]})"


def versions() -> dict[str, str]:
    """Our build, and the version of each library that has a say in a model's answers."""
    found = {"streamgauge": build()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
