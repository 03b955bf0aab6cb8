"""Dense ids for keys and classes, so that their counts can live in one array."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Ints
from streamgauge._errors import DataError


def as_key(key: Any, name: str) -> Hashable:
    """`key` as a plain Python value, if it can be found again."""
    if type(key) is str or type(key) is int:
        return key
    plain: Hashable = key.item() if isinstance(key, np.generic) else key
    try:
        hash(plain)
        if plain is not None and plain == plain:
            return plain
    except TypeError:  # Unhashable, or pandas' NA, which has no truth value.
        pass
    raise DataError(f"{name} is {key!r}; it must be hashable and not missing")


def distinct(keys: Any, name: str) -> tuple[list[Any], NDArray[Any]]:
    """The distinct keys of a batch in order of appearance, and each event's place among them."""
    if isinstance(keys, (str, bytes)) or not isinstance(keys, Iterable):
        raise DataError(f"{name} is {keys!r}; it must be a list or a column")
    if not isinstance(keys, (list, tuple)) and (found := _in_arrow(keys)):
        return found
    values = keys.to_pylist() if hasattr(keys, "to_pylist") else list(keys)
    if not {str, int}.issuperset(map(type, values)):
        values = [as_key(key, f"{name}[{i}]") for i, key in enumerate(values)]
    seen = Keys()
    return seen.names, np.fromiter(map(seen.__getitem__, values), np.int64, len(values))


def _in_arrow(keys: Any) -> tuple[list[Any], NDArray[Any]] | None:
    """`distinct` for a whole column of text or whole numbers, with no Python object an event."""
    import pyarrow as pa

    try:
        column = pa.chunked_array(keys if hasattr(keys, "__arrow_c_stream__") else [keys])
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        encoded = column.combine_chunks().dictionary_encode()
    except (pa.ArrowException, TypeError, OverflowError):  # Mixed types, for one.
        return None
    plain = pa.types.is_integer(column.type) or str(column.type).endswith(("string", "string_view"))
    if encoded.null_count or not plain:
        return None
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


class Keys(dict[Hashable, int]):
    """Key -> id. Looking up a new key gives it the next id; `names` is the way back."""

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.names: list[Any] = []
        self.ids(names)

    def __missing__(self, key: Hashable) -> int:
        new = self[key] = len(self.names)
        self.names.append(key)
        return new

    def ids(self, keys: Iterable[Hashable]) -> Ints:
        return np.fromiter(map(self.__getitem__, keys), np.int64)
