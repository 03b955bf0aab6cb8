"""Which incidents were caught, how soon, and at the price of how many false alerts.

A ticket may come before its events or after them. For those that come after, recent events are
kept, and a ticket that is filed, amended or withdrawn corrects all that it touches.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._keys import Keys
from streamgauge.scoring import sweep
from streamgauge.scoring.event_log import EventLog
from streamgauge.scoring.tickets import Key, Ticket, Tickets

MAX_REMEMBERED = 25_000_000  # Events: a week of 2,400 keys at one a minute.

_CLOCK_EVENTS = 1001  # The present is their median time, which stray times do not move.
_SPARE_KEYS = 100_000  # Keys with no event left in memory that may pile up before they go.


class Judged(NamedTuple):
    """Events with what each lane made of them. Event i has the key `keys[places[i]]`."""

    keys: Sequence[Key]
    places: Ints
    times: Floats
    ordinals: Ints  # How many events its key had before each.
    alarms: Bools  # (events, lanes), as are the next two
    alerts: Bools
    scores: Floats


class Catch(NamedTuple):
    """The first alarm in an incident."""

    time: float
    delay: int  # Events of its key in the incident before it.


class _Visit(NamedTuple):
    """One key's time in one incident."""

    ordinal: int  # Of its first event there.
    alarms: list[tuple[float, int] | None]  # Each lane's first alarm: its time and its ordinal.


class Tracker:
    """Follows `lanes` detectors through the incidents. It remembers `wait` seconds of events."""

    def __init__(self, lanes: int, wait: float = 0.0) -> None:
        self.tickets: dict[Any, Ticket] = {}
        self.index = Tickets({})
        self.false_alerts: Ints = np.zeros(lanes, np.int64)
        self.too_late = 0  # Tickets that came after some of their events had been forgotten.
        self.wait = wait
        self._forgotten = -math.inf  # Events up to this time may be gone.
        self._visits: dict[Any, dict[Key, _Visit]] = {}
        self._keys = Keys()
        self._recent, self._tidied = EventLog(), (0, 0)  # Its size and the keys' when last tidied.
        self._highest, self._floors = [EventLog() for _ in range(lanes)], [-math.inf] * lanes

    def add(self, events: Judged, pairs: tuple[Ints, Ints], **more: Any) -> None:
        """Take events and their `index.pairs`. Columns of `more` come back in corrections."""
        truth = np.zeros(len(events.times), np.bool_)
        truth[pairs[0]] = True
        self.false_alerts += events.alerts[~truth].sum(axis=0)
        self._visit(self.index.ids, pairs, events)
        keys = self._keys.ids(events.keys).astype(np.int32)[events.places]
        where: dict[str, Any] = {"key": keys, "time": events.times, "ordinal": events.ordinals}
        for lane, log in enumerate(self._highest):
            high = events.scores[:, lane] > self._floors[lane]
            log.append(**{n: c[high] for n, c in where.items()}, score=events.scores[high, lane])
            if len(log) > 2 * sweep.KEPT:
                self._floors[lane] = float(np.partition(log["score"], -sweep.KEPT)[-sweep.KEPT])
                log.keep(log["score"] > self._floors[lane])
        if self.wait:
            self._recent.append(
                **where, truth=truth, alarm=events.alarms, alert=events.alerts, **more
            )
            self._tidy()

    def file(self, changes: Mapping[Any, Ticket | None]) -> dict[str, Any]:
        """Add, amend or, with None, withdraw tickets. Gives the events whose truth has changed."""
        old = {id: self.tickets[id] for id in changes if id in self.tickets}
        new = {id: ticket for id, ticket in changes.items() if ticket}
        for id, ticket in changes.items():
            self._replace(id, ticket)
        self.index = Tickets(self.tickets)
        if not len(log := self._recent):
            return {}
        keys, filed = self._keys.names, Tickets(new)
        events = Judged(keys, log["key"], log["time"], log["ordinal"], log["alarm"], *[_NONE] * 2)
        self._visit(filed.ids, pairs := filed.pairs(*events[:3]), events)
        touched = np.zeros(len(log), np.bool_)
        touched[pairs[0]] = touched[Tickets(old).pairs(*events[:3])[0]] = True
        rows = np.flatnonzero(touched)
        truth = np.zeros(len(rows), np.bool_)
        truth[self.index.pairs(keys, log["key"][rows], log["time"][rows])[0]] = True
        changed = rows[truth != log["truth"][rows]]
        log["truth"][changed] ^= True
        self.false_alerts += np.where(log["truth"][changed], -1, 1) @ log["alert"][changed]
        return {name: column[changed] for name, column in log.columns().items()}

    def is_settled(self, id: Any) -> bool:
        """Whether some of a ticket's events may have been forgotten."""
        return self.tickets[id].start <= self._forgotten

    def visited(self, id: Any, key: Key | None = None) -> bool:
        """Whether an event lay in that incident: one of `key`, or of any key."""
        visits = self._visits.get(id, {})
        return bool(visits) if key is None else key in visits

    def catch(self, id: Any, lane: int, key: Key | None = None) -> Catch | None:
        """A lane's first alarm in an incident: on `key`, or on any key."""
        visits = self._visits.get(id, {})
        chosen = visits.values() if key is None else [visits[key]] if key in visits else []
        alarms = ((visit.alarms[lane], visit.ordinal) for visit in chosen)
        return min((Catch(a[0], a[1] - first) for a, first in alarms if a), default=None)

    def high_scores(self, lane: int) -> sweep.HighScores:
        log = self._highest[lane]
        if not len(log):
            none = np.empty(0, np.int64)
            return sweep.HighScores(none, _NONE, none, _NONE, none > 0, {}, self._floors[lane])
        keys, times, scores = log["key"].astype(np.int64), log["time"], log["score"]
        events, places = self.index.pairs(self._keys.names, keys, times)
        inside, peaks = np.zeros(len(log), np.bool_), np.full(len(self.tickets), -np.inf)
        inside[events] = True
        np.maximum.at(peaks, places, scores[events])
        by_id = dict(zip(self.index.ids, peaks.tolist(), strict=True))
        return sweep.HighScores(
            keys, times, log["ordinal"], scores, inside, by_id, self._floors[lane]
        )

    def _replace(self, id: Any, new: Ticket | None) -> None:
        old, visits = self.tickets.get(id), self._visits.pop(id, {})
        if new is None:
            self.tickets.pop(id, None)
            return
        self.tickets[id] = new
        # A long incident's first alarm may be older than memory: a new end must not lose it.
        if old and old[:2] == new[:2] and (new.end >= old.end or self.is_settled(id)):
            for _, alarms in visits.values():
                alarms[:] = [alarm if alarm and alarm[0] <= new.end else None for alarm in alarms]
            self._visits[id] = visits
        elif self.is_settled(id):
            self.too_late += 1

    def _visit(self, ids: Sequence[Any], pairs: tuple[Ints, Ints], events: Judged) -> None:
        rows, lanes = pairs[0], events.alarms.shape[1]
        visits = pairs[1] * len(events.keys) + events.places[rows]

        def firsts(chosen: Any) -> Iterable[tuple[dict[Key, _Visit], Key, int]]:
            codes, at = np.unique(visits[chosen], return_index=True)  # Pairs run in order of time.
            for code, row in zip(codes.tolist(), rows[chosen][at].tolist(), strict=True):
                ticket, key = divmod(code, len(events.keys))
                yield self._visits.setdefault(ids[ticket], {}), events.keys[key], row

        for by_key, key, row in firsts(slice(None)):
            by_key.setdefault(key, _Visit(int(events.ordinals[row]), [None] * lanes))
        for lane in range(lanes):
            for by_key, key, row in firsts(events.alarms[rows, lane]):
                alarms, first = (
                    by_key[key].alarms,
                    (float(events.times[row]), int(events.ordinals[row])),
                )
                alarms[lane] = min(first, alarms[lane] or first)

    def _tidy(self) -> None:
        """Forget what is too old, each time that a tenth more has come."""
        log, (size, keys) = self._recent, self._tidied
        if len(log) < 1.1 * size + _CLOCK_EVENTS:
            return
        kept = log["time"] >= np.median(log["time"][-_CLOCK_EVENTS:]) - self.wait
        kept[:-MAX_REMEMBERED] = False
        if not kept.all():
            self._forgotten = max(self._forgotten, median(log["time"][~kept][-3:].tolist()))
            log.keep(kept)
        if len(self._keys) > 2 * keys + _SPARE_KEYS:
            logs = [each for each in (log, *self._highest) if len(each)]
            used = np.unique(np.concatenate([each["key"] for each in logs]))
            self._keys, keys = Keys(self._keys.names[key] for key in used.tolist()), len(used)
            for each in logs:
                each["key"][:] = np.searchsorted(used, each["key"])
        self._tidied = len(log), keys

    def to_saved(self) -> dict[str, Any]:
        visits = self._visits.items()
        return {
            "tickets": [[id, *ticket] for id, ticket in self.tickets.items()],
            "visits": [[id, key, *visit] for id, by_key in visits for key, visit in by_key.items()],
            "false_alerts": self.false_alerts,
            "too_late": self.too_late,
            "forgotten": self._forgotten,
            "keys": self._keys.names,
            "recent": self._recent.columns(),
            "highest": [log.columns() for log in self._highest],
            "floors": self._floors,
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self.tickets = {id: Ticket(*ticket) for id, *ticket in saved["tickets"]}
        self.index = Tickets(self.tickets)
        for id, key, *visit in saved["visits"]:
            self._visits.setdefault(id, {})[key] = _Visit(*visit)
        self.false_alerts, self.too_late = saved["false_alerts"], saved["too_late"]
        self._forgotten, self._keys = saved["forgotten"], Keys(saved["keys"])
        self._recent, self._floors = EventLog(**saved["recent"]), saved["floors"]
        self._highest = [EventLog(**columns) for columns in saved["highest"]]


_NONE: Any = np.empty(0)
