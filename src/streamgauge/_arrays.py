"""The kinds of array that pass between layers, and how they are checked and grown."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._errors import DataError

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Labels = NDArray[np.int8]  # 0 for normal, 1 for an anomaly, or `UNLABELLED`.

UNLABELLED = -1


def _decoded(values: Any) -> Any:
    """An Arrow column with its encodings undone: on the way to NumPy, they can lose their nulls."""
    pa = sys.modules.get("pyarrow")  # Whoever holds an Arrow array has imported it.
    if pa is None:
        return values
    if hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):  # One held by pandas.
        values = pa.chunked_array(values)
    while isinstance(values, pa.Array | pa.ChunkedArray):
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        elif pa.types.is_run_end_encoded(values.type):
            values = import_module("pyarrow.compute").run_end_decode(values)
        else:
            break
    return values


def as_array(values: Any) -> NDArray[Any]:
    """`values` in NumPy, not copied if it need not be. What is missing becomes NaN, NaT or None.

    >>> as_array(np.ma.array([1.5, 9.0], mask=[False, True]))
    array([1.5, nan])
    """
    if type(values) is np.ndarray and values.dtype.kind not in "US":
        return values
    values = list(values) if isinstance(values, Iterator) else _decoded(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        if values.dtype.kind == "f":
            return np.asarray(values.filled(np.nan))
        return np.array(values.tolist(), dtype=object)
    array = np.asarray(values)
    # NumPy turns [0, "1"] into two strings, and hides the culprit.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def as_vector(values: ArrayLike, name: str) -> NDArray[Any]:
    """`as_array`, of one dimension."""
    array = as_array(values)
    if array.ndim != 1:
        raise DataError(f"{name} has shape {array.shape}; it must have one dimension")
    return array


def check_lengths(**lengths: int) -> None:
    if len(set(lengths.values())) > 1:
        sizes = " and ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise DataError(f"lengths differ: {sizes}")


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array`, or a longer copy padded with zeros, so that it has at least that many rows."""
    if rows <= len(array):
        return array
    longer = np.zeros((max(rows, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
