"""Keys that have stopped reporting, by the time that the other keys' events show."""

import math

import numpy as np

from streamgauge._arrays import Floats, Ints
from streamgauge._compiled.jit import inline, kernel
from streamgauge._saved import RowState

_HEARD, _STATE = range(2)  # A key's row.
_UNHEARD, _REPORTING, _SILENT = range(3)
_LATEST, _DUE = range(2)  # The totals: the last event's time; and no key is silent before this.

Change = tuple[int, int, float, bool]  # An event, a row, when it was last heard, and if it is back.


@kernel
def _listen(keys: Floats, totals: Floats, span: float, rows: Ints, times: Floats) -> list[Change]:
    """A row below 0 only moves the time on."""
    changes = [(0, 0, 0.0, False) for _ in range(0)]
    for i in range(len(rows)):
        row, time = rows[i], times[i]
        if math.isnan(time):
            continue
        now = time if row < 0 else min(time, totals[_LATEST])  # One stray time silences nobody.
        if row >= 0:
            heard, state = keys[row, _HEARD], keys[row, _STATE]
            overdue = state == _REPORTING and time - heard > span
            if overdue and time - totals[_LATEST] > span:  # The whole stream paused.
                changes.append((i, row, heard, False))
                state = _SILENT
            if state == _SILENT:
                changes.append((i, row, heard, True))
            # A key whose clock is behind is heard at the others' time.
            heard = max(time, totals[_LATEST]) if state else time
            keys[row, _HEARD], keys[row, _STATE] = heard, _REPORTING
            totals[_LATEST], totals[_DUE] = time, min(totals[_DUE], heard + span)
        if now > totals[_DUE]:
            totals[_DUE] = math.inf
            for other in range(len(keys)):
                if keys[other, _STATE] == _REPORTING and now - keys[other, _HEARD] > span:
                    changes.append((i, other, keys[other, _HEARD], False))
                    keys[other, _STATE] = _SILENT
                elif keys[other, _STATE] == _REPORTING:
                    totals[_DUE] = min(totals[_DUE], keys[other, _HEARD] + span)
    return changes


@inline
def is_due(keys: Floats, totals: Floats, row: int, time: float, before: float) -> bool:
    """Whether an event must be heard now. `before` is the last unheard event's time, or NaN.

    It must if it could change a key's state, or bring forward the time at which one falls silent.
    """
    set_back = max(time, totals[_LATEST] if math.isnan(before) else before) < keys[row, _HEARD]
    return bool(keys[row, _STATE] != _REPORTING or time > totals[_DUE] or set_back)


class Silence(RowState):
    """Follows keys that have dense rows. One is silent after more than `span` seconds unheard."""

    def __init__(self, span: float) -> None:
        super().__init__(2, 2)
        self.span = span

    def listen(self, rows: Ints, times: Floats) -> list[Change]:
        self.reserve(rows.max(initial=0) + 1)
        return _listen(self.rows, self.totals, self.span, rows, times)

    @property
    def latest(self) -> float:
        return float(self.totals[_LATEST])

    @property
    def silent(self) -> int:
        return int(np.count_nonzero(self.rows[:, _STATE] == _SILENT))

    def merge(self, other: "Silence", first: int) -> None:
        latest = max(self.totals[_LATEST], other.totals[_LATEST])
        super().merge(other, first)
        self.totals[:] = latest, 0.0
