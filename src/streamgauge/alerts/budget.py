"""A threshold for each key from its own recent scores, so that it sends so many pages a day.

Time is cut into slots, twelve for each alert allowed, and each slot keeps its highest score. If
nothing is wrong, a new slot is as likely to take any rank among the past ones as any other. So the
score that one slot in twelve has passed is passed as often as the budget says, whatever the scale.
"""

import math
import re

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._compiled.buffers import lent
from streamgauge._compiled.jit import inline, kernel
from streamgauge._errors import UsageError
from streamgauge._saved import RowState, State
from streamgauge._time.spans import DAY, milliseconds

_SLOTS_AN_ALERT = 12
_SLOTS = 180  # Remembered: the time in which 15 alerts are allowed.
_LEAST_AWAKE = 0.25  # The share of time that is taken to lie outside cooldowns, at the least.
_LONGEST_STEP = 2 * _SLOTS_AN_ALERT  # Slots that a pause may push out.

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
def is_alarm(
    rows: Floats, length: float, share: float, row: int, now: float, score: float, own: bool
) -> bool:
    if math.isnan(score):  # An outside tool gave only its alarm.
        return own
    if math.isnan(now) or score == -math.inf:
        return False
    key, slot = rows[row], np.floor(now / length)
    if not key[_STARTED]:
        key[_STARTED], key[_SLOT], key[_PEAK], key[_THRESHOLD] = 1.0, slot, -math.inf, -math.inf
    if slot > key[_SLOT]:
        _close(key, int(min(slot - key[_SLOT], _LONGEST_STEP)), share)
    if slot != key[_SLOT] - 1:  # An event that is a little late stays in the present slot.
        key[_SLOT] = slot
    key[_PEAK] = max(key[_PEAK], score)
    # Too few slots to rank by, or a tie: then the detector's own alarm has to agree.
    sure = key[_PASSED] >= _SLOTS_AN_ALERT - 1 and score > key[_THRESHOLD]
    return bool(sure or (own and score >= key[_THRESHOLD]))


@kernel
def _ration(
    state: tuple[Floats, float, float],
    rows: Ints,
    now: Floats,
    scores: Floats,
    own: Bools,
    thresholds: Floats,
) -> Bools:
    state, alarms = lent(state), np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        alarms[i] = is_alarm(*state, rows[i], now[i], scores[i], own[i])
        settled = state[0][rows[i], _PASSED] >= _SLOTS_AN_ALERT - 1
        thresholds[i] = state[0][rows[i], _THRESHOLD] if settled else math.nan
    return alarms


class Budget(RowState):
    """Turns the scores of keys that have dense rows into alarms, about `per_day` for each."""

    SAVED = ("rows", "per_day")

    def __init__(self, per_day: float, cooldown: float = 0.0) -> None:
        super().__init__(_RING + _SLOTS)
        self.per_day, self._length = per_day, DAY / per_day / _SLOTS_AN_ALERT
        # No alert comes in the `cooldown` seconds after another, so the rest must make up for it.
        self._share = 1 / _SLOTS_AN_ALERT / max(1 - per_day * cooldown / DAY, _LEAST_AWAKE)

    def alarms(self, rows: Ints, now: Floats, scores: Floats, own: Bools) -> tuple[Bools, Floats]:
        """With each event's threshold, or NaN while the detector's `own` alarms still count.

        A score of minus infinity raises none.
        """
        self.reserve(rows.max(initial=-1) + 1)
        thresholds = np.empty(len(rows))
        return _ration(self.loan, rows, now, scores, own, thresholds), thresholds

    @property
    def loan(self) -> tuple[Floats, float, float]:
        """The first arguments of `is_alarm`."""
        return self.rows, self._length, self._share

    def restore(self, saved: State) -> None:
        """Slots of another length say nothing of these, so another budget starts afresh."""
        if saved["per_day"] == self.per_day:
            super().restore(saved)
        if not (self.rows[:, _PASSED] >= 0).all():
            raise ValueError("a budget has seen fewer than no slots")
