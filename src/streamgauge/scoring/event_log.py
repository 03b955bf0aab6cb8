"""Past events in columns that grow."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bools, Ints, widened
from streamgauge._keys import Keys
from streamgauge._saved import Saved, State

_SPARE_KEYS = 100_000  # Keys with no event left that may pile up before they go.


class EventLog:
    """Named arrays with an item an event. The first `append` gives their types.

    >>> log = EventLog()
    >>> log.append(time=np.array([1.0, 2.0]), alarm=np.array([False, True]))
    >>> log.keep(log["alarm"])
    >>> log["time"]
    array([2.])
    """

    def __init__(self, **columns: NDArray[Any]) -> None:
        self._columns: dict[str, NDArray[Any]] = {}
        self._size = 0
        if columns:
            self.append(**columns)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Not a copy."""
        return self._columns[name][: self._size]

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: self[name] for name in self._columns}

    def __setitem__(self, name: str, column: NDArray[Any]) -> None:
        self._columns[name] = column

    def append(self, **columns: NDArray[Any]) -> None:
        (more,) = {len(column) for column in columns.values()}
        for name, column in columns.items():
            held = widened(self._columns.get(name, column[:0]), self._size + more)
            self._columns[name] = held
            held[self._size : self._size + more] = column
        self._size += more

    def keep(self, kept: Bools) -> None:
        self._columns = {name: column[kept] for name, column in self.columns().items()}
        self._size = int(np.count_nonzero(kept))


class KeyedLog(EventLog, Saved):
    """Its column "key" has places in `keys.names`, which stay true when a key loses its row."""

    def __init__(self) -> None:
        super().__init__()
        self.keys, self._used = Keys(), 0

    def add(self, names: Sequence[str], rows: Ints, **columns: NDArray[Any]) -> None:
        """Event i has the key `names[rows[i]]`."""
        places = np.bincount(rows).astype(np.int32)
        present = np.flatnonzero(places)
        places[present] = self.keys.ids(map(names.__getitem__, present.tolist()))
        self.append(key=places[rows], **columns)

    def keep(self, kept: Bools) -> None:
        super().keep(kept)
        if len(self.keys) > 2 * self._used + _SPARE_KEYS:
            used, self["key"][:] = np.unique(self["key"], return_inverse=True)
            self.keys, self._used = Keys(self.keys.names[key] for key in used.tolist()), len(used)

    def merge(self, other: Self) -> None:
        if len(other):
            columns = other.columns()
            self.add(other.keys.names, columns.pop("key"), **columns)

    def to_saved(self) -> State:
        return super().to_saved() | {"keys": self.keys.names, "columns": self.columns()}

    def restore(self, saved: State) -> None:
        super().restore(saved)
        self.keys = Keys(saved["keys"])
        if saved["columns"]:
            self.append(**saved["columns"])
