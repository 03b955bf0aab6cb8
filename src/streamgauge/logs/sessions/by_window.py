"""Events -> sessions by count or time window, handed back as they close."""

import numpy as np

from streamgauge._arrays import Ints, check_lengths
from streamgauge._compiled.jit import kernel
from streamgauge._errors import UsageError
from streamgauge._saved import Saved, State
from streamgauge.logs.sessions import (
    ANOMALY,
    NORMAL,
    UNLABELLED,
    LineEvents,
    Sessions,
    Vocabulary,
    gather,
    offsets_of,
)
from streamgauge.logs.sessions.by_key import NEVER
from streamgauge.logs.sessions.keys import Mentions

MAX_OVERLAP = 1_000  # Windows that one line may be in.


class ByWindow(Saved):
    """Windows of `size` lines or, if `timed`, milliseconds, one every `step` from the first line.

    A window with no line is no session. At the end, shorter windows take in any lines left over.
    """

    SAVED = ("counts", "_held", "_positions", "_latest", "_shift", "_next")

    def __init__(self, vocabulary: Vocabulary, size: int, step: int, timed: bool) -> None:
        if not (1 <= step <= size <= MAX_OVERLAP * step and size < 2**50):
            raise UsageError(
                f"the step must be positive, at most the window, and at least 1/{MAX_OVERLAP} of it"
            )
        self.vocabulary, self.size, self.step, self.timed = vocabulary, size, step, timed
        self.counts = {"time_restarts": 0}
        self.span, self.by_line = size if timed else None, size == 1 and not timed
        self._held = LineEvents()
        self._positions = np.empty(0, np.int64)  # Of those: lines, or ms, from the first line.
        self._latest, self._shift = -1, 0  # The last position, and a position less its time.
        self._next = 0  # The first window that is still open.

    def add(self, events: LineEvents, mentions: Mentions) -> Sessions:
        if self.by_line:  # The usual case needs none of the work below.
            ids, numbers, labels, times = events.columns
            keys, lines = np.full(len(ids), None), np.column_stack([numbers, numbers])
            offsets = np.arange(len(ids) + 1)
            return Sessions(ids, offsets, labels, keys, lines, self.vocabulary, times)
        if len(events.ids):
            if self.timed:
                positions, self._shift, restarts = _positions(
                    events.times, self._latest, self._shift, self.size, self.step
                )
                self.counts["time_restarts"] += restarts
                if self._next:  # A line whose window was closed by waiting goes into the next.
                    positions = np.maximum(positions, (self._next - 1) * self.step + self.size)
            else:
                positions = np.arange(len(events.ids)) + self._latest + 1
            self._latest = int(positions[-1])
            self._held = self._held.followed_by(events)
            self._positions = np.append(self._positions, positions)
        # More lines may come at the latest time, but not at the latest count.
        return self._up_to((self._latest + (not self.timed) - self.size) // self.step + 1)

    def wait(self, elapsed: int) -> Sessions:
        """Close the windows that are over `elapsed` milliseconds after the latest line."""
        if not self.timed or self._latest < 0:
            return self._up_to(self._next)
        return self._up_to((self._latest + elapsed - self.size) // self.step + 1)

    def slack(self, time: int) -> tuple[int, int]:
        """As `ByKey.slack`."""
        end = self._next * self.step + self.size - 1
        if not self.timed:
            return end - self._latest, 0
        return NEVER, end - max(time + self._shift, self._latest)

    def close(self) -> Sessions:
        sessions = self._up_to(max((self._latest - self.size) // self.step + 1, 0) + 1)
        self._held, self._positions = LineEvents(), self._positions[:0]
        self._latest, self._next = -1, 0
        return sessions

    def _up_to(self, stop: int) -> Sessions:
        """Close the windows before number `stop`."""
        held, stop = self._held, max(stop, self._next)
        starts, ends = _windows(self._positions, self._next, stop, self.size, self.step)
        rest = slice(np.searchsorted(self._positions, stop * self.step), None)
        self._held, self._positions = held.take(rest), self._positions[rest]
        self._next = stop
        labels = np.full(len(starts), UNLABELLED, np.int8)
        for label in (NORMAL, ANOMALY):
            before = offsets_of(held.labels == label)
            labels[before[ends] > before[starts]] = label
        lines = np.column_stack([held.numbers[starts], held.numbers[ends - 1]])
        events, offsets = gather(held.ids, starts, ends)
        keys, times = np.full(len(starts), None), held.times[ends - 1]
        return Sessions(events, offsets, labels, keys, lines, self.vocabulary, times)

    def restore(self, saved: State) -> None:
        super().restore(saved)
        check_lengths(positions=len(self._positions), lines=len(self._held.ids))


@kernel
def _positions(times: Ints, latest: int, shift: int, size: int, step: int) -> tuple[Ints, int, int]:
    """Times made to rise. A step back of more than a window, as where the logs of two machines
    were joined, starts the windows afresh; a smaller one stays in the current window."""
    positions, restarts = np.empty_like(times), 0
    for i in range(len(times)):
        if latest < 0:
            shift = -times[i]
        elif times[i] + shift < latest - size:
            shift = ((latest + size) // step + 1) * step - times[i]
            restarts += 1
        positions[i] = latest = max(latest, times[i] + shift)
    return positions, shift, restarts


@kernel
def _windows(positions: Ints, window: int, stop: int, size: int, step: int) -> Ints:
    """Where each window from number `window` up to `stop` starts and ends, if it holds a line."""
    starts, ends = [0][:0], [0][:0]
    start = end = 0
    while window < stop and start < len(positions):
        if positions[start] < window * step:
            start += 1
        elif positions[start] >= window * step + size:
            window = max(window + 1, (positions[start] - size) // step + 1)
        else:
            end = max(start + 1, end)
            while end < len(positions) and positions[end] < window * step + size:
                end += 1
            starts.append(start)
            ends.append(end)
            window += 1
    return np.array(starts + ends, np.int64).reshape(2, len(starts))
