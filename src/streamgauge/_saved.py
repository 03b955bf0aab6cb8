"""How an object becomes plain data and back. `saving.py` puts that data in a file."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Floats, Ints, grown

State = dict[str, Any]


class Saved:
    """Stores the attributes that `SAVED` names, each under its name less any leading underscore.

    An attribute holds plain data, bytes, an array, or a part that is `Saved` too. A class that can
    be saved by itself also names its constructor's arguments in `SETTINGS`. Where less than the
    attributes is worth storing, it extends `to_saved` and `restore`. `restore` must raise
    `ValueError` on anything that would lead a kernel outside an array.

    To change what a class stores, add a function to `UPGRADES`. The first one takes a state of
    version 1 to version 2, and so on.

    >>> class Sum(Saved):
    ...     SETTINGS, SAVED = ("size",), ("_totals",)
    ...     def __init__(self, size):
    ...         self.size, self._totals = size, np.zeros(size)
    >>> Sum.from_saved({"size": 2, "totals": np.ones(2)}).to_saved()
    {'size': 2, 'totals': array([1., 1.])}
    """

    __slots__ = ()
    SETTINGS: ClassVar[tuple[str, ...] | None] = None
    SAVED: ClassVar[tuple[str, ...]] = ()
    UPGRADES: ClassVar[tuple[Callable[[State], State], ...]] = ()

    def to_saved(self) -> State:
        """Arrays are not copied."""
        with getattr(self, "_lock", nullcontext()):
            names = (*(self.SETTINGS or ()), *self.SAVED)
            return {name.lstrip("_"): _stored(getattr(self, name)) for name in names}

    def restore(self, saved: State) -> None:
        """Go on from `to_saved`, in an object that is still as it was made."""
        for name in self.SAVED:
            own, stored = getattr(self, name), saved[name.lstrip("_")]
            if _is_part(own):
                own.restore(stored)
            elif type(own) is bytes:
                setattr(self, name, stored.encode("latin-1"))
            else:
                setattr(self, name, like(own, stored) if type(own) is np.ndarray else stored)

    @classmethod
    def from_saved(cls, saved: State) -> Self:
        self = cls(**{name: saved[name] for name in cls.SETTINGS or ()})
        self.restore(saved)
        return self


def _is_part(value: Any) -> bool:
    return isinstance(value, Saved) and value.SETTINGS is None


def _stored(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.names:  # Our records hold only whole numbers.
        return value.view(np.int64)
    if type(value) is bytes:
        return value.decode("latin-1")
    return value.to_saved() if _is_part(value) else value


def like(own: NDArray[Any], stored: Any) -> NDArray[Any]:
    """`stored`, with the type, layout and shape of `own`. An empty `own` may have grown."""
    if own.dtype.names:
        stored = np.ascontiguousarray(stored, np.int64).view(own.dtype)
    return np.array(stored, own.dtype, order="C").reshape(len(own) or -1, *own.shape[1:])


class RowState(Saved):
    """A row of numbers for each key, which starts as zeros, and some totals over all keys."""

    SAVED = ("rows", "totals")

    def __init__(self, columns: int, totals: int = 0) -> None:
        self.rows: Floats = np.zeros((0, columns))
        self.totals: Floats = np.zeros(totals)

    def reserve(self, rows: int) -> None:
        self.rows = grown(self.rows, rows)

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys."""
        self.rows[rows[rows < len(self.rows)]] = 0.0

    def merge(self, other: Self, first: int) -> None:
        """Add the keys of `other`, from row `first` on."""
        self.rows = np.concatenate([grown(self.rows, first)[:first], other.rows])
        self.totals += other.totals
