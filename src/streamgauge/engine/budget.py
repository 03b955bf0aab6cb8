"""A threshold for each key from its own recent scores, so that it raises so many alerts a day.

Time is cut into slots, twelve for each alert allowed, and each slot keeps its highest score. If
nothing is wrong, a new slot is as likely to take any rank among the past ones as any other. So the
score that one slot in twelve has passed is passed as often as the budget says, whatever the scale.
"""

import math
import re
from typing import Any

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints, grown
from streamgauge._errors import UsageError
from streamgauge._jit import inline, kernel
from streamgauge._times import DAY, milliseconds

_SLOTS_AN_ALERT = 12
_SLOTS = 180  # Remembered: the time in which 15 alerts are allowed.
_LEAST_AWAKE = 0.25  # The share of time that is taken to lie outside cooldowns, at the least.
_LONGEST_STEP = 2 * _SLOTS_AN_ALERT  # Slots that a pause, or a stray time, may push out.

# A key's row, and after these its slots' highest scores in a ring.
_STARTED, _SLOT, _PASSED, _PEAK, _THRESHOLD, _RING = range(6)


def alerts_a_day(text: str) -> float:
    """From a rate such as 2/day, 1/week or 3/12h.

    >>> alerts_a_day("2/day"), alerts_a_day("1/6h")
    (2.0, 4.0)
    """
    parts = re.fullmatch(r"(\d*\.?\d+) ?/ ?([\d.]*) ?([a-z]+)", str(text).strip().lower())
    if not parts or not float(parts[1]):
        raise UsageError(f"--budget must be a rate such as 2/day or 1/week, not {text!r}")
    period = milliseconds((parts[2] or "1") + parts[3], "the period of --budget") / 1000
    return float(parts[1]) * DAY / period


@inline
def _close(row: Floats, slots: int, share: float) -> None:
    """End the present slot and any empty ones after it, and find the new threshold."""
    for _ in range(slots):
        row[_RING + int(row[_PASSED]) % _SLOTS] = row[_PEAK]
        row[_PASSED], row[_PEAK] = row[_PASSED] + 1, -math.inf
    held = min(int(row[_PASSED]), _SLOTS)
    peaks = row[_RING : _RING + held]
    wanted = max(round((held + 1) * share), 1)
    threshold, above = math.inf, 0
    while above < wanted:
        lower, ties = -math.inf, 0
        for peak in peaks:
            if lower <= peak < threshold:
                lower, ties = peak, 1 + ties * (peak == lower)
        if lower == -math.inf:
            break
        threshold, above = lower, above + ties
    row[_THRESHOLD] = threshold if above else -math.inf


@kernel
def _ration(
    state: Floats,
    length: float,
    share: float,
    rows: Ints,
    times: Floats,
    scores: Floats,
    own: Bools,
) -> Bools:
    alarms = np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        if not (math.isfinite(times[i]) and scores[i] > -math.inf):
            continue
        row, slot = state[rows[i]], np.floor(times[i] / length)
        if not row[_STARTED]:
            row[_STARTED], row[_SLOT], row[_PEAK], row[_THRESHOLD] = 1.0, slot, -math.inf, -math.inf
        if slot > row[_SLOT]:
            _close(row, int(min(slot - row[_SLOT], _LONGEST_STEP)), share)
        if slot > row[_SLOT] or slot < row[_SLOT] - _LONGEST_STEP:
            row[_SLOT] = slot
        row[_PEAK] = max(row[_PEAK], scores[i])
        # Too few slots to rank by, or a tie: then the detector's own alarm has to agree.
        sure = row[_PASSED] >= _SLOTS_AN_ALERT - 1 and scores[i] > row[_THRESHOLD]
        alarms[i] = sure or (own[i] and scores[i] >= row[_THRESHOLD])
    return alarms


class Budget:
    """Turns the scores of keys that have dense rows into alarms, about `per_day` for each."""

    def __init__(self, per_day: float, cooldown: float = 0.0) -> None:
        self.per_day = per_day
        # In the `cooldown` seconds after an alert there is no other, so the rest must make up for
        # it.
        self._share = 1 / _SLOTS_AN_ALERT / max(1 - per_day * cooldown / DAY, _LEAST_AWAKE)
        self._state: Floats = np.zeros((0, _RING + _SLOTS))

    def alarms(self, rows: Ints, times: Floats, scores: Floats, own: Bools) -> Bools:
        """`own` are the detector's alarms. A score of minus infinity is none."""
        self._state = grown(self._state, rows.max(initial=-1) + 1)
        return _ration(
            self._state, DAY / self.per_day / _SLOTS_AN_ALERT, self._share, rows, times, scores, own
        )

    def clear(self, rows: Ints) -> None:
        self._state[rows[rows < len(self._state)]] = 0.0

    def to_saved(self) -> dict[str, Any]:
        return {"per_day": self.per_day, "rows": self._state}

    def resume(self, saved: dict[str, Any]) -> None:
        """Slots of another length say nothing of these, so another budget starts afresh."""
        rows = np.array(saved["rows"], np.float64).reshape(-1, _RING + _SLOTS)
        if not (rows[:, _PASSED] >= 0).all():
            raise ValueError("a budget has seen fewer than no slots")
        if saved["per_day"] == self.per_day:
            self._state = rows
