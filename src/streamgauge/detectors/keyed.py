"""A detector for each of many keys."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import check_lengths, few_of
from streamgauge._compiled.loans import borrowed, is_lent, kind_of, lend, words_of
from streamgauge._compiled.methods import DECLINED, Ref, compiled, new
from streamgauge._guarded import Guarded, exclusive
from streamgauge._keys import KeyTable, as_key, row_under, touch_one
from streamgauge._saved import Saved, State
from streamgauge._time.spans import as_time, respelt
from streamgauge.detectors import base, one_event
from streamgauge.detectors.bank import NO_LOAN, Bank, ObjectBank, bank_of
from streamgauge.detectors.base import Detection, Detector, Explanation
from streamgauge.detectors.calling import MAX_CAUSES, Causes

_LOAN = kind_of((KeyTable().loan, NO_LOAN))


def _step(loan: Ref, rows: Ref, key: Ref, x: Ref, t: Ref) -> Ref:
    row, words = row_under(rows, key), words_of(loan)
    if not is_lent(words, _LOAN):
        return DECLINED
    keys, (call_buffer, states) = borrowed(words, _LOAN)
    event, time = one_event.read_event(call_buffer, x), one_event.seconds(t)
    if not (0 <= row < len(states) and len(event)) or math.isnan(time):
        return DECLINED
    touch_one(keys, row)
    return new(one_event.answer_at(call_buffer, states[row], event, time)[1:])


class Keyed(Guarded, Saved):
    """A detector for each key, such as a host, with the parameters of `detector`.

    That is one of ours, River's, a plain class or a name: whatever `sg.evaluate` takes.

    Past `max_keys`, a new key takes the place of the one that has been idle longest. If that one
    comes back, it starts afresh.

    >>> from streamgauge.detectors import Gaussian
    >>> hosts = Keyed(Gaussian(window=2))
    >>> hosts.run(["a", "b", "a", "b"], [1, 50, 2, 51]).alarms
    array([False, False, False, False])
    >>> hosts.step("a", 50)[1], hosts.step("b", 50)[1]
    (True, False)
    """

    __slots__ = ("__dict__", "__weakref__", "_rows")
    SETTINGS, SAVED = (), ("_bank", "_keys")

    @exclusive
    def __init__(self, detector: Any, max_keys: int | None = 100_000) -> None:
        from streamgauge.detectors import specs  # It needs the names of all our detectors.

        ours = isinstance(detector, Detector)
        self._bank = Bank(detector) if ours else bank_of(specs.like(detector).build)
        self._keys = KeyTable(max_keys)
        self._rows = self._keys.rows

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._keys

    @property
    def dropped(self) -> int:
        """How many keys have had to make room."""
        return self._keys.dropped

    def run(
        self, keys: Any, values: ArrayLike, causes: Causes | None = None, t: Any = None
    ) -> Detection:
        """As `Detector.run`, where event i goes to the detector of `keys[i]`."""
        # A subclass may have a `step` of its own.
        is_plain = type(self) is Keyed and causes is None and t is None
        is_short = is_plain and isinstance(self._bank, Bank) and self._keys.knows_few(keys)
        if is_short and (short := few_of({float}, values, len(keys))):
            scores, alarms = zip(*map(self.step, keys, short), strict=True)
            return Detection(np.array(scores), np.array(alarms))
        return self._run_batch(keys, values, causes, t)

    @exclusive
    def _run_batch(self, keys: Any, values: ArrayLike, causes: Causes | None, t: Any) -> Detection:
        events = self._bank.as_events(values)
        base.check_causes(causes, len(events))
        times = np.zeros(len(events)) if t is None else base.kernel_times(t)
        check_lengths(values=len(events), t=len(times))
        names, places = self._keys.distinct(keys)
        check_lengths(keys=len(places), values=len(events))
        scores, alarms = found = base.nothing_found(len(events))
        for part, rows, cleared in self._keys.admit(names, places):
            self._bank.reset(cleared)
            named = None if causes is None else causes[part]
            scores[part], alarms[part] = self._bank.run(rows, events[part], named, t=times[part])
        return found

    def explain(self, keys: Any, values: ArrayLike, t: Any = None) -> Explanation:
        """As `run`, with the columns that raised each alarm, if the detector names them."""
        events = self._bank.as_events(values)
        causes = np.empty((len(events), MAX_CAUSES), np.int32)
        return Explanation(*self.run(keys, events, causes, t), causes)

    @compiled(_step, "_loan", "_rows")
    def step(self, key: Hashable, x: Any, t: Any = None) -> tuple[float, bool]:
        """The score and alarm of one event, which that key's detector then learns from."""
        if (plain := respelt(t)) is not t:  # Try the compiled method again.
            return Keyed.step(self, key, x, plain)
        return self._take_event(key, x, t)

    @exclusive
    def _take_event(self, key: Hashable, x: Any, t: Any) -> tuple[float, bool]:
        bank, names = self._bank, []
        if isinstance(bank, ObjectBank) and isinstance(x, Mapping):  # As River's are.
            names, x = list(x), list(x.values())
        is_plain = type(x) is float and isinstance(bank, ObjectBank)
        event = [x] if is_plain else bank.as_events(base.one_row(x))[0].tolist()
        time = 0.0 if t is None else as_time(t)[0] / 1e6
        row, reused = self._keys.admit_one(as_key(key, "key"))
        if reused:
            bank.reset([row])
        if isinstance(bank, ObjectBank):
            return bank[row].step(event, names)
        score, alarm = bank.run([row], [event], t=np.array([time]))
        if bank.width and (own := bank.loan(len(self), bank.width)):
            lend(self._loan, (self._keys.loan, own))
        return score.item(), alarm.item()

    @classmethod
    def from_saved(cls, saved: State) -> "Keyed":
        self = cls(saved["bank"].detector, saved["keys"]["limit"])
        self.restore(saved)
        return self
