"""Labels that are incidents: an event is anomalous if it lies in a ticket about its key.

A ticket may come before its events or after them. For those that come after, recent events are
kept, and a ticket that is filed, amended or withdrawn corrects all that it touches.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamgauge._arrays import UNLABELLED, Bools, Floats, Ints, where
from streamgauge._errors import UsageError
from streamgauge._saved import State
from streamgauge.alerts.catches import Inside
from streamgauge.alerts.incidents import EMPTY, JUDGED, UNJUDGED, Catches
from streamgauge.alerts.tickets import Ticket, Tickets
from streamgauge.metrics._events import RunCounts
from streamgauge.monitor.findings import Findings, KeyedBatch
from streamgauge.monitor.labellers import NEW, Boards, Renewals, count, relaned, relaned_receipts
from streamgauge.monitor.labellers.incidents import IncidentLabeller
from streamgauge.monitor.scoreboard import Scoreboard
from streamgauge.scoring.event_log import KeyedLog
from streamgauge.sources.batch import NO_ALARM

MAX_REMEMBERED = 25_000_000  # Events: a week of 2,400 keys at one a minute.
_PRESENT = 1001  # The present is the median time of so many events, which no one key moves.
_MISSED = math.inf, 0

# One key's time in one incident: the ordinal of its first event there, and for each lane the time
# and the ordinal of its first alarm, if any.
Visit = tuple[int, list[tuple[float, int] | None]]


class ByTickets(IncidentLabeller):
    """A ticket may be filed up to `wait` seconds after its events."""

    KIND = "tickets"
    SAVED = (
        *IncidentLabeller.SAVED,
        "too_late",
        "_forgotten",
        "_since",
        "_recent",
        "_passed",
        "_visits",
    )

    def __init__(self, wait: float) -> None:
        super().__init__()
        self.too_late = 0  # Tickets that came after some of their events had been forgotten.
        self._wait, self._index = wait, Tickets({})
        self._forgotten = -math.inf  # Events up to this time may be gone.
        self._since: list[float] = []  # When each lane began.
        self._visits: dict[Any, dict[str, Visit]] = {}
        self._unjudged: dict[Any, set[str]] = {}  # The keys that were in training in an incident.
        self._recent, self._tidied = KeyedLog(), 0  # Its size when it was last tidied.
        self._passed = KeyedLog()  # The times of recent events that were not judged.

    @property
    def tickets(self) -> Mapping[Any, Ticket]:
        return self._index.by_id

    def score(self, events: KeyedBatch, findings: Sequence[Findings], boards: Boards) -> KeyedBatch:
        inside, tickets = self._index.pairs(events.keys, events.rows, events.times)
        incidents = np.full(len(events.rows), -1)
        incidents[inside] = tickets
        truth = np.where(np.isnan(events.times), UNLABELLED, incidents >= 0).astype(np.int8)
        events = replace(events, batch=replace(events.batch, truth=truth, incidents=incidents))
        receipts = count(events, findings, boards, in_order=False)

        if any(map(math.isnan, self._since)):
            first = float(next(iter(events.times[~np.isnan(events.times)]), math.nan))
            self._since = [first if math.isnan(since) else since for since in self._since]
        judged = events.scored[inside]
        self._pass(self._index.ids, tickets[~judged], events.keys, events.rows[inside[~judged]])
        verdicts = np.column_stack([found.alarms for found in findings])
        columns: Any = events.keys, events.rows, events.times, events.ordinals, verdicts
        self._visit(self._index.ids, inside[judged], tickets[judged], *columns)
        self._follow_alerts(events, findings, time=events.times)
        if self._wait:
            rows, *rest = where(events.scored, *columns[1:], truth == 1)
            kept = dict(zip(("time", "ordinal", "verdict", "truth"), rest, strict=True))
            receipt = np.stack(receipts, axis=1)
            self._recent.add(events.keys, rows, row=rows.astype(np.int32), receipt=receipt, **kept)
            if len(passed := np.flatnonzero(~events.judged)):
                self._passed.add(events.keys, events.rows[passed], time=events.times[passed])
            self._tidy()
        return events

    def file(self, changes: Mapping[Any, Ticket | None], boards: Boards) -> None:
        """Add, amend or, with None, withdraw tickets."""
        old = {id: self.tickets[id] for id in changes if id in self.tickets}
        if None in changes.values():
            self._index = Tickets({id: t for id, t in self.tickets.items() if changes.get(id, t)})
        for id, ticket in changes.items():
            self._replace(id, old.get(id), ticket)
        filed = Tickets({id: ticket for id, ticket in changes.items() if ticket})
        if len(log := self._passed):
            inside, tickets = filed.pairs(log.keys.names, log["key"], log["time"])
            self._pass(filed.ids, tickets, log.keys.names, log["key"][inside])
        if not len(log := self._recent):
            return
        keys, places, times = log.keys.names, log["key"], log["time"]
        inside, tickets = filed.pairs(keys, places, times)
        self._visit(filed.ids, inside, tickets, keys, places, times, log["ordinal"], log["verdict"])
        touched = np.union1d(inside, Tickets(old).pairs(keys, places, times)[0])
        truth = np.zeros(len(touched), np.bool_)
        truth[self._index.pairs(keys, places[touched], times[touched])[0]] = True
        changed, truth = where(truth != log["truth"][touched], touched, truth)
        log["truth"][changed] = truth
        rows, verdicts, receipts = (log[name][changed] for name in ("row", "verdict", "receipt"))
        for lane, board in enumerate(boards):
            board.relabel(rows.astype(np.int64), truth, verdicts[:, lane], receipts[:, lane])

    def refile(self, tickets: Mapping[str, Ticket], boards: Boards) -> bool:
        """Take a file's tickets as they now stand, and say whether any has changed."""
        # An export may hold only recent tickets, so one that is too old to correct stays.
        gone = [id for id in self.tickets.keys() - tickets.keys() if isinstance(id, str)]
        staying = {self.tickets[id] for id in gone if self._is_settled(id)}  # Under any new id.
        changes: dict[str, Ticket | None] = {
            id: t for id, t in tickets.items() if t != self.tickets.get(id) and t not in staying
        }
        changes |= {id: None for id in gone if not self._is_settled(id)}
        if changes:
            self.file(changes, boards)
        return bool(changes)

    def counts(self) -> dict[str, int]:
        return {"too_late": self.too_late}

    def runs(self, board: Scoreboard, lane: int, row: int | None, key: str | None) -> RunCounts:
        return self._catches(lane, None, key).runs()

    def _inside(self, log: KeyedLog) -> Inside:
        columns = (log["key"], log["time"]) if len(log) else (np.zeros(0, int), np.zeros(0))
        return Inside(*self._index.pairs(log.keys.names, *columns), self._index.ids)

    def _catches(self, lane: int, first_pages: Floats | None, key: str | None = None) -> Catches:
        """The tickets about `key`, or all, less those that ended before the lane began."""
        rows = []
        for i, id in enumerate(self.tickets if key is None else self._index.of(key)):
            ticket = self.tickets[id]
            visits = self._visits.get(id, {})
            passed = self._unjudged.get(id)
            own = list(visits.values()) if key is None else [visits[key]] if key in visits else []
            alarms = ((alarms[lane], first) for first, alarms in own)
            alarm = min(((at[0], at[1] - first) for at, first in alarms if at), default=_MISSED)
            page = math.inf if first_pages is None else first_pages[i]
            held = (
                JUDGED if own else UNJUDGED if passed and (key is None or key in passed) else EMPTY
            )
            if ticket.end > self._since[lane] or alarm != _MISSED:
                held = held if page == math.inf else JUDGED
                rows.append((ticket.name, ticket.start, ticket.end, *alarm, page, held, id))
        return Catches.of_tickets(rows)

    def _is_settled(self, id: Any) -> bool:
        """Whether some of a ticket's events may have been forgotten."""
        return self.tickets[id].start <= self._forgotten

    def _replace(self, id: Any, old: Ticket | None, new: Ticket | None) -> None:
        visits, passed = self._visits.pop(id, {}), self._unjudged.pop(id, set())
        if new is None:
            return
        self._index.put(id, new)
        # A long incident's first alarm may be older than memory: a new end must not lose it.
        if old and old[:2] == new[:2] and (new.end >= old.end or self._is_settled(id)):
            for _, alarms in visits.values():
                alarms[:] = [alarm if alarm and alarm[0] <= new.end else None for alarm in alarms]
            self._visits[id], self._unjudged[id] = visits, passed
        elif self._is_settled(id):
            self.too_late += 1

    def _pass(self, ids: Sequence[Any], tickets: Ints, keys: Sequence[str], places: Ints) -> None:
        """An event of the key `keys[places[i]]` lay in the ticket `ids[tickets[i]]`, unjudged."""
        for ticket, place in set(zip(tickets.tolist(), places.tolist(), strict=True)):
            self._unjudged.setdefault(ids[ticket], set()).add(keys[place])

    def _visit(
        self,
        ids: Sequence[Any],
        events: Ints,
        tickets: Ints,
        keys: Sequence[str],
        places: Ints,
        times: Floats,
        ordinals: Ints,
        verdicts: Any,
    ) -> None:
        """Event `events[i]` lies in the ticket `ids[tickets[i]]`. They are in time order."""
        visits, lanes = tickets * len(keys) + places[events], verdicts.shape[1]

        def firsts(chosen: Ints | Bools) -> Iterable[tuple[dict[str, Visit], str, int]]:
            codes, at = np.unique(visits[chosen], return_index=True)
            for code, event in zip(codes.tolist(), events[chosen][at].tolist(), strict=True):
                ticket, key = divmod(code, len(keys))
                yield self._visits.setdefault(ids[ticket], {}), keys[key], event

        for by_key, key, event in firsts(np.argsort(events)):  # By arrival, as ordinals are.
            by_key.setdefault(key, (int(ordinals[event]), [None] * lanes))
        for lane in range(lanes if len(events) else 0):
            for by_key, key, event in firsts(verdicts[events, lane] == 1):
                alarms, first = by_key[key][1], (float(times[event]), int(ordinals[event]))
                alarms[lane] = min(first, alarms[lane] or first)

    def _tidy(self) -> None:
        """Forget what is too old, each time that a tenth more has come."""
        log = self._recent
        if len(log) < 1.1 * self._tidied + _PRESENT:
            return
        kept = log["time"] >= np.median(log["time"][-_PRESENT:]) - self._wait
        kept[:-MAX_REMEMBERED] = False
        if not kept.all():
            self._forgotten = max(self._forgotten, float(np.median(log["time"][~kept][-3:])))
            log.keep(kept)
            if len(self._passed):
                self._passed.keep(self._passed["time"] > self._forgotten)
        self._tidied = len(log)

    def begin(
        self, boards: Boards, earlier: Sequence[int], void: Sequence[list[int]], now: float
    ) -> None:
        super().begin(boards, earlier, void, now)
        self._since = [now if lane == NEW else self._since[lane] for lane in earlier]
        for _, alarms in (visit for by_key in self._visits.values() for visit in by_key.values()):
            alarms[:] = [None if lane == NEW else alarms[lane] for lane in earlier]
        if (log := self._recent).columns():
            log["verdict"] = relaned(log["verdict"], earlier, NO_ALARM)
            log["receipt"] = relaned_receipts(log["receipt"], earlier, void)
            for board in boards:
                board.reserve(log["row"].max(initial=0) + 1)

    def check_merge(self, other: Self) -> None:
        for id, ticket in other.tickets.items():
            if self.tickets.get(id, ticket) != ticket:
                raise UsageError(f"the monitors have different tickets under the id {id!r}")

    def meet(self, other: Self, boards: Boards) -> None:
        self.file({id: t for id, t in other.tickets.items() if id not in self.tickets}, boards)

    def merge(self, other: Self, first: int, renewals: Renewals) -> None:
        super().merge(other, first, renewals)
        if len(log := other._recent):
            log["row"][:] += first
            for lane, renewed in enumerate(renewals):
                log["receipt"][:, lane] = renewed(log["receipt"][:, lane])
            self._recent.merge(log)
        self._passed.merge(other._passed)
        for id, by_key in other._visits.items():
            self._visits.setdefault(id, {}).update(by_key)
        for id, keys in other._unjudged.items():
            self._unjudged.setdefault(id, set()).update(keys)
        self.too_late = max(self.too_late, other.too_late)
        self._forgotten = max(self._forgotten, other._forgotten)

    def to_saved(self) -> State:
        tickets = [[id, *ticket] for id, ticket in self.tickets.items()]
        unjudged = {id: list(keys) for id, keys in self._unjudged.items()}
        return super().to_saved() | {"tickets": tickets, "unjudged": unjudged}

    def restore(self, saved: State) -> None:
        super().restore(saved)
        self._index = Tickets({id: Ticket(*ticket) for id, *ticket in saved["tickets"]})
        self._unjudged = {id: set(keys) for id, keys in saved["unjudged"].items()}
