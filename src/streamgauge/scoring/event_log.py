"""Past events in columns that grow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bools, grown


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

    def append(self, **columns: NDArray[Any]) -> None:
        (more,) = {len(column) for column in columns.values()}
        for name, column in columns.items():
            held = self._columns[name] = grown(
                self._columns.get(name, column[:0]), self._size + more
            )
            held[self._size : self._size + more] = column
        self._size += more

    def keep(self, kept: Bools) -> None:
        self._columns = {name: column[kept] for name, column in self.columns().items()}
        self._size = int(np.count_nonzero(kept))
