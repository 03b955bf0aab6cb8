"""Many detectors of one kind, by row. Compiled ones have their states in a few large arrays."""

import mmap
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Bools, Floats, Ints, by_row, check_lengths, grown
from streamgauge._compiled.buffers import array_at, lent, prefetch, present
from streamgauge._compiled.jit import THREADS, kernel
from streamgauge._errors import DataError, UsageError
from streamgauge._guarded import Guarded, exclusive, interruptions_put_off, owned
from streamgauge._saved import Saved, State
from streamgauge._user_code import stdout_spared
from streamgauge.detectors import base
from streamgauge.detectors.adapters import Adapter, Records
from streamgauge.detectors.base import Detection, Detector
from streamgauge.detectors.calling import (
    MAX_CAUSES,
    RANGE,
    STEP,
    Causes,
    Handle,
    Program,
    call,
)

Names = Sequence[str]

NO_LOAN = np.zeros(0), np.zeros(0, np.int64)
_BLOCK = 1 << 19  # Values a kernel call. The more events a key has in one, the fewer cache misses.
_AHEAD = 8  # Groups between asking for a state's memory and needing it.
_FEW_A_ROW = 32  # Events in a batch. With fewer, a detector in Python takes them one by one.
_THREAD_WORK = 1e-3  # Seconds of work that repay the start of a thread.
_cores = ContextVar("cores", default=THREADS)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Meanwhile, a bank that this thread runs uses no more cores."""
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


@kernel
def _group(
    rows: Ints, values: Floats, least: int, counts: Ints, met: Ints, starts: Ints, order: Ints
) -> int:
    """A counting sort that leaves out missing events. `counts` is all zeros, before and after.

    It fills in the rows `met`, where each one's events start in the `order`, and that order.
    It returns how many rows were met.
    """
    groups = 0
    for i in range(len(rows)):
        if present(values, i, least):
            met[groups] = rows[i]
            groups += counts[rows[i]] == 0
            counts[rows[i]] += 1
    starts[0] = 0
    for group in range(groups):
        starts[group + 1] = starts[group] + counts[met[group]]
        counts[met[group]] = starts[group]
    for i in range(len(rows)):
        if present(values, i, least):
            order[counts[rows[i]]] = i
            counts[rows[i]] += 1
    for group in range(groups):
        counts[met[group]] = 0
    return groups


@kernel
def _run_groups(
    handle: Handle,
    addresses: Ints,
    size: int,
    starts: Ints,
    order: Ints,
    values: Floats,
    written: int,
    outputs: tuple[Floats, Bools, Causes],
    room: tuple[Floats, Floats, Bools, Causes],
) -> None:
    """Run each group's events through the state at its address.

    The kernel fills in the last `written` columns of `values`.
    The `causes` in `outputs` may have no rows. `room` fits the largest group's values and outputs.
    """
    code, parameters, tables, _ = handle
    tables, (scores, alarms, causes) = lent(tables), lent(outputs)
    start = int(np.int64(values.ctypes.data))
    events, found, raised, named = lent(room)
    for group in range(len(addresses)):
        coming = addresses[min(group + _AHEAD, len(addresses) - 1)]
        for offset in (0, 64, 8 * size - 64, 8 * size - 8):  # Running figures tend to lie there.
            prefetch(coming + offset)
        first, count = starts[group], starts[group + 1] - starts[group]
        state, i = array_at(addresses[group], (size,), np.float64), order[first]
        if count == 1 and not len(causes):  # As in a fleet's batches. It needs no copy.
            event = array_at(start + i * values.strides[0], (1, values.shape[1]), np.float64)
            alone = tables, state, event, scores[i : i + 1], alarms[i : i + 1], named[:1]
            call(code, parameters, alone, STEP)
            continue
        for k in range(count):
            found[k], raised[k] = 0.0, False
            for j in range(values.shape[1]):
                events[k, j] = values[order[first + k], j]
            for j in range(MAX_CAUSES):
                named[k, j] = -1
        arrays = tables, state, events[:count], found[:count], raised[:count], named[:count]
        call(code, parameters, arrays, STEP)
        for k in range(count):
            i = order[first + k]
            scores[i], alarms[i] = found[k], raised[k]
            for j in range(values.shape[1] - written, values.shape[1]):
                array_at(start, values.shape, np.float64)[i, j] = events[k, j]
            for j in range(MAX_CAUSES if len(causes) else 0):
                causes[i, j] = named[k, j]


class Bank(Guarded, Saved):
    """Fresh detectors with the parameters of `detector`, numbered from 0 by their rows.

    >>> from streamgauge.detectors import Gaussian
    >>> bank = Bank(Gaussian(window=2))
    >>> bank.run([0, 1, 0, 1, 0, 1], [1, 50, 2, 51, 50, 50]).alarms
    array([False, False, False, False,  True, False])
    """

    SETTINGS, SAVED = ("detector",), ("_width",)

    def __init__(self, detector: Detector) -> None:
        if not isinstance(detector, Detector):
            raise UsageError(f"{detector!r} is no compiled detector; give one such as Gaussian()")
        self.detector = type(detector)(**detector.parameters())
        self._width = 0
        self._fresh = np.zeros(0)
        self._program: Program | None = None
        # Growing adds a block, so no state ever moves. The last block may have rows to spare.
        self._blocks: list[Floats] = []
        self._addresses = np.zeros(0, np.int64)  # Of each row, spare or not.
        self._rows = 0
        self._counts = np.zeros(0, np.int64)  # Scratch for `_group`.
        self._pace = 0.0  # Seconds an event, in the last mixed batch.

    def __len__(self) -> int:
        return self._rows

    @property
    def width(self) -> int:
        """As `Detector.width`."""
        return self._width

    def as_events(self, values: ArrayLike) -> Floats:
        return self.detector.as_events(values, self._width)

    @classmethod
    def of(cls, detectors: Sequence[Detector]) -> Self:
        """A bank whose rows go on from what these detectors, all alike, have learnt."""
        if not detectors:
            raise UsageError("a bank needs at least one detector to take its parameters from")
        self = cls(detectors[0])
        kind = type(self.detector), self.detector.parameters()
        widths = {detector.width for detector in detectors} - {0}
        if len(widths) > 1 or any((type(d), d.parameters()) != kind for d in detectors):
            raise UsageError("the detectors of a bank need the same class, parameters and columns")
        if widths:
            self._start(widths.pop())
            self._add(np.array([d.state if d.width else self._fresh for d in detectors]))
            self._rows = len(detectors)
        return self

    @exclusive
    def run(
        self,
        rows: ArrayLike,
        values: ArrayLike,
        causes: Causes | None = None,
        names: Names = (),
        records: Records | None = None,
        t: Any = None,
        ranges: Floats | None = None,
    ) -> Detection:
        """As `Detector.run`, where event i goes to the detector of `rows[i]`.

        If given, `ranges` has shape (n, 3), and takes what was expected of each event.
        Only an `ObjectBank` has a use for the columns' `names`, or for whole `records`.
        """
        places, events = _as_rows(rows), self.as_events(values)
        check_lengths(rows=len(places), values=len(events))
        base.check_causes(causes, len(events))
        if not len(events) or not (self._width or self.detector.any_present(events)):
            return base.nothing_found(len(events))
        lowest, highest = int(places.min()), int(places.max())
        if lowest < 0:
            raise DataError(f"a row is {lowest}; it must be 0 or more")
        self.reserve(highest + 1, events.shape[1])
        program = self._program = self._program or self.detector.program(self._width)
        events = self.detector.with_room(events, t)
        if lowest == highest:
            found = base.scan(program, self.state(lowest), events, causes, STEP)
        else:
            scores, alarms = found = base.nothing_found(len(events))
            named = np.empty((0, MAX_CAUSES), np.int32) if causes is None else causes
            for block in base.blocks(events, _BLOCK):
                outputs = scores[block], alarms[block], named[block]
                self._run_mixed(program.handle, places[block], events[block], outputs)
        if ranges is not None:
            ranges[:] = self.detector.ranges_in(events)
        return found

    @exclusive
    def loan(self, rows: int, width: int) -> tuple[Floats, Ints] | None:
        """For `one_event.answer_at`: a call buffer, and the addresses of at least so many rows.

        It is good while the bank keeps its detector. None if the kernel is plain Python.
        """
        self.reserve(rows, width)
        program = self._program = self._program or self.detector.program(self._width)
        call_buffer = self.detector.call_buffer(program, self._fresh, self._width)
        return None if call_buffer is None else (call_buffer, self._addresses)

    def reserve(self, rows: int, width: int) -> None:
        if not self._width:
            self._start(width)
        self._grow(rows)

    def _run_mixed(
        self, handle: Handle, rows: Ints, events: Floats, outputs: tuple[Floats, Bools, Causes]
    ) -> None:
        met, starts, order = np.empty((3, len(rows) + 1), np.int64)
        groups = _group(rows, events, handle[3], self._counts, met, starts, order)
        met, starts, order = met[:groups], starts[: groups + 1], order[: starts[groups]]
        addresses, size = self._addresses[met], len(self._fresh)
        written = RANGE * self.detector.gives_range
        most = int(np.diff(starts).max(initial=0))

        def work(first: int, stop: int) -> float:
            began = time.thread_time()
            part = addresses[first:stop], size, starts[first : stop + 1]
            values = np.empty((most, events.shape[1]))
            causes = np.full((most, MAX_CAUSES), -1, np.int32)
            room = values, *base.nothing_found(most), causes
            _run_groups(handle, *part, order, events, written, outputs, room)
            return time.thread_time() - began

        threads = min(_cores.get(), len(met), int(self._pace * len(order) / _THREAD_WORK))
        if threads < 2:
            seconds = work(0, len(met))
        else:
            cuts = np.searchsorted(starts, np.linspace(0, len(order), threads + 1)).tolist()
            own, *others = pairwise(cuts)
            # An error from a signal can leave a new thread waiting for a lock for ever.
            with interruptions_put_off(), ThreadPoolExecutor(len(others)) as pool:
                jobs = [pool.submit(work, *share) for share in others]
                seconds = work(*own) + sum(job.result() for job in jobs)
        self._pace = seconds / max(len(order), 1)

    def state(self, row: int) -> Floats:
        """The buffer of one row, not a copy."""
        for block in self._used_blocks():
            if 0 <= row < len(block):
                return np.asarray(block[row])
            row -= len(block)
        raise IndexError("the bank has no such row")

    def reset(self, rows: ArrayLike) -> None:
        """Make the detectors of these rows start afresh."""
        places = _as_rows(rows)
        with self._lock:
            for block in self._used_blocks() if len(places) else ():
                block[places[(places >= 0) & (places < len(block))]] = self._fresh
                places = places - len(block)

    def merge(self, other: Self, first: int) -> None:
        """Add the detectors of `other`, from row `first` on."""
        for row in range(len(other)):
            self.put(first + row, other.width, other.state(row))

    def put(self, row: int, width: int, state: Floats) -> None:
        self.reserve(row + 1, width)
        self.state(row)[:] = state

    def retuned(self, detector: Detector) -> Self | None:
        """This bank, set to raise alarms as `detector` does. None if more than that differs."""
        if type(detector) is not type(self.detector):
            return None
        old, new = self.detector.parameters(), detector.parameters()
        if any(old[name] != new[name] for name in old if name not in detector.alarm_settings):
            return None
        with self._lock:
            self.detector, self._program = type(detector)(**new), None
        return self

    def _start(self, width: int) -> None:
        self._fresh, self._width = self.detector.fresh_state(width), width

    def _add(self, block: Floats) -> None:
        addresses = block.ctypes.data + np.arange(len(block)) * block[0].nbytes
        addresses = np.concatenate([self._addresses, addresses])
        counts = grown(self._counts, len(addresses))
        self._blocks, self._addresses, self._counts = [*self._blocks, block], addresses, counts

    def _grow(self, rows: int) -> None:
        room = len(self._addresses)
        if rows > room:
            self._add(_untouched(max(rows - room, room // 2), len(self._fresh)))
        if rows > self._rows:
            used = np.flatnonzero(self._fresh.view(np.int64))
            for block, first in self._firsts():
                block[max(self._rows - first, 0) : max(rows - first, 0), used] = self._fresh[used]
            self._rows = rows

    def _firsts(self) -> Iterator[tuple[Floats, int]]:
        """Each block, and the number of its first row."""
        return zip(self._blocks, accumulate(map(len, self._blocks), initial=0), strict=False)

    def _used_blocks(self) -> list[Floats]:
        rows = self._rows
        return [block[: rows - first] for block, first in self._firsts() if first < rows]

    def to_saved(self) -> State:
        learnt = {"version": len(self.detector.UPGRADES) + 1, "blocks": self._used_blocks()}
        return super().to_saved() | learnt

    def restore(self, saved: State) -> None:
        if saved["width"]:
            self._start(saved["width"])
        for block in saved["blocks"]:
            self._add(self.detector.upgraded(owned(block), saved["width"], saved["version"]))
        self._rows = len(self._addresses)

    @exclusive
    def __reduce__(self) -> tuple[Any, ...]:
        blocks = [block.copy() for block in self._used_blocks()]
        return self.from_saved, (self.to_saved() | {"blocks": blocks},)


class ObjectBank:
    """The same for detectors in Python, which `make` gives one at a time."""

    def __init__(self, make: Callable[[], Adapter]) -> None:
        self._make = make
        self._own: dict[int, Adapter] = {}

    def __getitem__(self, row: int) -> Adapter:
        return self._own.get(row) or self._own.setdefault(row, self._make())

    def as_events(self, values: ArrayLike) -> Floats:
        return base.as_events(values)

    def run(
        self,
        rows: ArrayLike,
        values: ArrayLike,
        causes: Causes | None = None,
        names: Names = (),
        records: Records | None = None,
        t: Any = None,
        ranges: Floats | None = None,
    ) -> Detection:
        events = self.as_events(values)
        base.check_causes(causes, len(events))
        scores, alarms = found = base.nothing_found(len(events))
        places, row = _as_rows(rows), 0
        try:
            is_scattered = len(events) < _FEW_A_ROW * len(np.unique(places))
            if is_scattered and not (records or self[places.item(0)].sees_batches):
                with stdout_spared():
                    for i, (row, x) in enumerate(
                        zip(places.tolist(), events.tolist(), strict=True)
                    ):
                        scores[i], alarms[i] = self[row].step(x, names)
                return found
            for row, own in by_row(places):
                whole = records and [records[i] for i in np.arange(len(events))[own].tolist()]
                scores[own], alarms[own] = self[row].run(events[own], names, whole)
        except DataError as error:
            error.row = row
            raise
        return found

    def reset(self, rows: ArrayLike) -> None:
        for row in _as_rows(rows).tolist():
            self._own.pop(row, None)

    def merge(self, other: Self, first: int) -> None:
        self._own |= {first + row: detector for row, detector in other._own.items()}


def bank_of(make: Callable[[], Any]) -> Bank | ObjectBank:
    """For whatever kind of detector `make` gives."""
    return Bank(one) if isinstance(one := make(), Detector) else ObjectBank(make)


def _untouched(rows: int, size: int) -> Floats:
    """Zeros that take memory only where they are written. NumPy would ask for huge pages."""
    if 8 * size <= 2 * mmap.PAGESIZE:
        return np.zeros((rows, size))
    options: Any = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    memory = mmap.mmap(-1, 8 * rows * size, **options)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory).reshape(rows, size)


def _as_rows(rows: ArrayLike) -> Ints:
    array = np.asarray(rows)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise DataError("rows must be whole numbers, in one dimension")
    return np.require(array, np.int64, ["C", "A", "W"])
