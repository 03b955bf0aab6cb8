"""Saving scorers and detectors as plain data, which loads without running any code.

A file is three lines of text and then the bytes of its arrays:

    streamgauge 1
    the SHA-256 of all that follows this line, in hex
    JSON, where an array is {"array": [dtype, shape, offset]} and an object {"KIND": state}

To make a class saveable, give it a tag in `_KINDS` and two methods. `to_saved(self)` returns a dict
of numbers, strings, lists, tuples, dicts, NumPy arrays and other saveable objects. The class
method `from_saved(cls, state)` builds an object from that dict, and raises `ValueError` on anything
that would lead a kernel outside an array. Store little, and rebuild the rest.

To change what a class stores, add a function to its tuple `UPGRADES`. The first one takes a state
of version 1 to version 2, and so on. A file says "KIND" for version 1 and "KIND@2" for version 2.
"""

import dataclasses
import hashlib
import json
import math
import os
import pkgutil
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import DataError, UsageError
from streamgauge._files import replacing
from streamgauge._times import MICROSECOND
from streamgauge.detectors import BY_NAME, Detector

FORMAT = 1

# The tag in the file, which never changes, and the class's public name now.
_KINDS = {
    "EventScorer": "streamgauge:EventScorer",
    "KeyedScorer": "streamgauge:KeyedScorer",
    "LateLabels": "streamgauge:LateLabels",
    "LogReader": "streamgauge.logs:LogReader",
    "MulticlassScorer": "streamgauge:MulticlassScorer",
    "NextLog": "streamgauge.logs:NextLog",
    "Novel": "streamgauge.logs:Novel",
    "RollingAUC": "streamgauge:RollingAUC",
    "Scorer": "streamgauge:Scorer",
    "Templates": "streamgauge.logs:Templates",
}
_TAGS = {home.partition(":")[2]: tag for tag, home in _KINDS.items()}
_MAGIC = b"streamgauge "
_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8")
_SCALARS = {str, int, float, bool, type(None)}


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a scorer or a detector, or a list or dict of them, to `path`: all of it or nothing.

    >>> from streamgauge.detectors import Random
    >>> detector = Random(seed=1)
    >>> _ = detector.run([1.0, 2.0])
    >>> save({"detector": detector, "offset": 2}, "state.sg")
    >>> load("state.sg")["detector"].step(3.0) == detector.step(3.0)
    True
    """
    arrays = bytearray()
    text = json.dumps(_encode(obj, arrays), separators=(",", ":")).encode() + b"\n"
    digest = hashlib.sha256(text)
    digest.update(arrays)
    with replacing(path) as file:
        file.writelines([b"%s%d\n%s\n" % (_MAGIC, FORMAT, digest.hexdigest().encode()), text])
        file.write(arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote to `path`. A damaged or newer file raises `DataError`.

    >>> save([1, "two"], "state.sg")
    >>> load("state.sg")
    [1, 'two']
    """
    with Path(path).open("rb") as file:
        first = file.readline(32)
        version = first.removeprefix(_MAGIC).strip()
        if not (first.startswith(_MAGIC) and version.isdigit()):
            raise DataError(f"{path}: not a file saved by streamgauge, or damaged at its start")
        if not 1 <= int(version) <= FORMAT:
            raise DataError(
                f"{path}: saved in format {int(version)}, and this release reads format {FORMAT}; "
                "upgrade streamgauge"
            )
        checksum, text, arrays = file.readline(65), file.readline(), file.read()
    digest = hashlib.sha256(text)
    digest.update(arrays)
    if checksum != digest.hexdigest().encode() + b"\n":
        raise DataError(f"{path}: damaged: its content does not match its checksum")
    try:
        return _decode(json.loads(text), arrays)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise DataError(f"{path}: cannot be loaded: {error!r}") from error
    except ValueError as error:
        raise DataError(f"{path}: cannot be loaded: {error}") from error


def _encode(value: Any, arrays: bytearray) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        return [item if type(item) in _SCALARS else _encode(item, arrays) for item in value]
    if kind is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if kind is dict and all(type(name) is str for name in value):
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if kind is dict:
        return {"pairs": _encode([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, timedelta):
        return {"microseconds": value // MICROSECOND}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return _encode(value.item(), arrays)
    if kind is np.ndarray and (dtype := value.dtype.newbyteorder("<").str) in _DTYPES:
        offset = len(arrays)
        arrays += value.astype(dtype, copy=False).tobytes()
        return {"array": [dtype, value.shape, offset]}
    name, state = _dump(value)
    return {name: _encode(state, arrays)}


def _decode(value: Any, arrays: bytes) -> Any:
    if type(value) is list:
        return [item if type(item) in _SCALARS else _decode(item, arrays) for item in value]
    if type(value) is not dict:
        return value
    ((tag, content),) = value.items()
    if tag == "dict":
        return {name: _decode(item, arrays) for name, item in content.items()}
    if tag == "array":
        dtype, shape, offset = content
        if dtype not in _DTYPES or min(shape, default=0) < 0:
            raise ValueError(f"an array has type {dtype!r} and shape {shape}")
        array = np.frombuffer(arrays, dtype, math.prod(shape), offset).reshape(shape)
        return array.astype(array.dtype.newbyteorder("="))
    content = _decode(content, arrays)
    if tag == "tuple":
        return tuple(content)
    if tag == "pairs":
        return dict(content)
    if tag == "microseconds":
        return content * MICROSECOND
    return _restore(tag, content)


def _dump(obj: Any) -> tuple[str, dict[str, Any]]:
    kind = type(obj)
    for name, detector in BY_NAME.items():
        if kind is detector:
            parameters = {f.name: getattr(obj, f.name) for f in dataclasses.fields(obj) if f.init}
            return "Detector", {"name": name, "parameters": parameters, "state": _learnt(obj)}
    if kind.__module__ == "streamgauge.river.detectors":
        return "RiverDetector", {
            "name": kind.__name__,
            "parameters": obj._get_params(),
            "features": getattr(obj, "_names", []),
            "detector": obj.detector,
        }
    # A user's subclass would come back as its parent, so only our own are taken.
    if kind.__module__.startswith("streamgauge."):
        for parent in kind.__mro__:
            if tag := _TAGS.get(parent.__name__):
                version = len(getattr(parent, "UPGRADES", ())) + 1
                return (tag if version == 1 else f"{tag}@{version}"), obj.to_saved()
    raise UsageError(
        f"cannot save a {kind.__module__}.{kind.__qualname__}: "
        "only streamgauge's own scorers and detectors, and plain data, can be stored without pickle"
    )


def _restore(kind: str, state: dict[str, Any]) -> Any:
    if kind == "Detector" and state["name"] in BY_NAME:
        detector = BY_NAME[state["name"]](**state["parameters"])
        _teach(detector, state["state"])
        return detector
    if kind == "RiverDetector" and state["name"] in (cls.__name__ for cls in BY_NAME.values()):
        model = getattr(import_module("streamgauge.river"), state["name"])(**state["parameters"])
        model.learn_one(dict.fromkeys(state["features"], 0.0))  # This is how it learns their names.
        model.detector = state["detector"]
        return model
    tag, _, version = kind.partition("@")
    if tag not in _KINDS:
        name = state["name"] if kind.endswith("Detector") else tag
        raise ValueError(f"this release does not know {name!r}; upgrade streamgauge")
    cls = pkgutil.resolve_name(_KINDS[tag])
    return cls.from_saved(upgraded(state, int(version or 1), getattr(cls, "UPGRADES", ()), tag))


def upgraded(state: Any, version: int, steps: Sequence[Callable[[Any], Any]], what: str) -> Any:
    """`state` of that `version`, taken through the later of `steps`."""
    if not 1 <= version <= len(steps) + 1:
        raise DataError(f"its {what} is of version {version}, a newer one; upgrade streamgauge")
    for step in steps[version - 1 :]:
        state = step(state)
    return state


def _learnt(detector: Detector) -> dict[str, Any]:
    return detector._state._asdict() if detector._state else {}


def _teach(detector: Detector, saved: dict[str, Any]) -> None:
    """Fill a new detector's own arrays, so that its kernels get no shape they do not expect."""
    # An axis that is empty until the first event gives the number of features.
    features = [
        size
        for name, array in _learnt(detector).items()
        for unset, size in zip(array.shape, saved[name].shape, strict=True)
        if size and not unset
    ]
    if features:
        detector.run(np.zeros((1, min(features))))
    for name, array in _learnt(detector).items():
        if (saved[name].shape, saved[name].dtype) != (array.shape, array.dtype):
            raise ValueError(
                f"{type(detector).__name__}'s {name} must be {array.dtype} of shape {array.shape}"
            )
        array[...] = saved[name]
