"""Events that come one at a time. Lanes see each at once, and they are counted later, together."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from streamgauge._compiled.loans import laid_out
from streamgauge._compiled.methods import AVAILABLE
from streamgauge._errors import DataError
from streamgauge._guarded import interruptions_put_off
from streamgauge._keys import NO_ROW
from streamgauge.alerts.episodes import Episodes
from streamgauge.alerts.pages import Page
from streamgauge.detectors.bank import NO_LOAN, Bank, ObjectBank
from streamgauge.detectors.calling import MAX_CAUSES, RANGE
from streamgauge.detectors.one_event import findings
from streamgauge.monitor import one_event as one
from streamgauge.monitor.engine import Engine
from streamgauge.monitor.findings import Findings, KeyedBatch
from streamgauge.monitor.labellers.by_id import ById
from streamgauge.monitor.lanes import Lane
from streamgauge.monitor.paging import pages_at
from streamgauge.monitor.predictors import Detectors, ExternalAlarms, with_key
from streamgauge.monitor.python_input import as_values
from streamgauge.sources.batch import KEY_SEPARATOR, Batch
from streamgauge.sources.times import ORIGINS, UNITS

_BATCH = 30_000  # Events that wait to be counted.


class SingleEvents:
    """Its owner calls `count` before it uses the engine itself.

    `meet` is given the keys that are new, before their events are counted.
    """

    def __init__(self, engine: Engine, meet: Callable[[list[str]], None]) -> None:
        self._meet, self._new_keys = meet, list[str]()
        settings, self._engine = engine.settings, engine
        self.columns = (settings.columns.value or ("value",)) if settings.detectors else ()
        self.rows: dict[Any, int] = {}  # By key as its caller spells it, for compiled methods.
        self._forms = 0  # Those that the engine is set up for.
        self._needs_times, self._key = settings.needs_times, settings.columns.key
        self._join = engine.labeller if isinstance(engine.labeller, ById) else None
        self._lines: list[Any] = []  # With ids, end to end: id, key, truth, predicts.
        self._ids: dict[str, None] = {}
        self._dropped, self._size = engine.streams.keys.dropped, np.zeros(1, np.int64)
        self._values = np.zeros(len(self.columns))  # The last event's.
        self._room = 0  # The rows for which `_lay_out` has made room. After `count`, none.
        self._waiting: tuple[Any, ...] = ()

    def knows(self, form: int) -> bool:
        return bool(self._forms & form)

    def allow(self, form: int) -> None:
        self._forms, self._room = self._forms | form, 0

    def add(
        self, value: Any, alarm: int, score: float, key: str, time: float, truth: int, id: Any
    ) -> list[tuple[int, Page]]:
        """Gives its pages, as `Engine.feed` does. An `alarm` below 0 is none."""
        engine, join = self._engine, self._join
        if join and not id:
            raise DataError("this monitor joins labels by id, so each event needs its id")
        no_verdict = alarm < 0 and score != score
        missing = self._read(value) if self.columns else no_verdict
        if join and missing and no_verdict and truth >= 0:  # As in a table, it is only a label.
            return self.count() if self.add_label(id, key, truth) else []
        if self._needs_times and time != time:
            raise DataError("this monitor measures spans of time, so each event needs its t")
        alarm = one.as_carried(alarm, score)
        if key and len(self._key) > 1 and key.count(KEY_SEPARATOR) + 1 != len(self._key):
            raise DataError(f"a key must be a tuple of {' and '.join(self._key)}")
        if len(key) < len(self._key):
            engine.set_aside(1, f'no "{self._key[0]}"')
            return []
        if join and (id in self._ids or join.knows(id)):
            self.count()  # A repeat must teach no detector, so the join goes first.
            return engine.feed(self._alone(missing, alarm, score, key, time, truth, id))
        if (row := self._row_of(key)) == NO_ROW:
            engine.refuse([key], 1)
            return []
        if len(self.columns) > 1:
            engine.note_gaps(self._values[None], self.columns)
        one.stamp(self._words, row, time, truth, missing)
        i = self._size.item()
        try:
            outcome = self.judge(alarm, score)
        finally:
            if join and self._size[0] > i:  # With no call, Ctrl-C cannot part it from its event.
                self._lines += id, key, truth, True
                self._ids[id] = None
        return self.pages(outcome)

    def judge(self, alarm: int = 0, score: float = math.nan) -> int:
        """The outcome of the event that was stamped last."""
        events, i = self._events, self._size.item()
        for bank, found, causes, ranges in self._in_python:
            if isinstance(bank, ObjectBank):
                try:
                    answer = bank[events.rows.item(i)].step(self._values.tolist(), self.columns)
                except DataError as error:
                    raise with_key(error, events.keys[events.rows[i]]) from error.__cause__
                found.scores[i], found.alarms[i] = answer
            else:  # One of ours, whose kernel is not compiled.
                own = slice(i, i + 1)
                event = self._values[None], causes, (), None, events.times[own], ranges
                found.scores[own], found.alarms[own] = bank.run(events.rows[own], *event)
        return one.judge(self._words, alarm, score)

    def add_label(self, id: str, key: str, truth: int) -> bool:
        """Says whether to `count`."""
        self._ids[id] = None
        self._lines += id, key, truth, False
        return len(self._lines) >= one.MOST_ITEMS

    def lend(self, loan: list[Any], spelt: Any, key: str) -> None:
        """Let compiled methods take the next events. The last one had that key, spelt so."""
        row = self._engine.streams.keys.rows.get(key)
        # A detector in Python may raise, and must not leave an id with no event.
        if AVAILABLE and self._room and not (self._in_python and self._join) and row is not None:
            if len(self.rows) < 2 * self._room and spelt == spelt and type(spelt) is not bool:
                self.rows[spelt] = row
            by_id = self._lines, self._ids, self._engine.streams.keys.names
            loan[:] = self._words, self._lent, *(by_id if self._join else ())

    def pages(self, outcome: int) -> list[tuple[int, Page]]:
        """Those of the last event, which had that outcome."""
        if outcome != one.PAGED:
            return self.count(paging=True) if outcome == one.DUE else []
        engine, i = self._engine, self._size.item() - 1
        rest = self._key, engine.paging_flags
        return [
            (lane, page)
            for lane, found in enumerate(self._found)
            for page in pages_at(i, self._events, found, engine.lanes[lane].spec.name, *rest)
        ]

    def count(self, paging: bool = False) -> list[tuple[int, Page]]:
        """Count all that waits. With `paging`, give the last event's pages."""
        engine, size, lines, self._room = self._engine, self._size.item(), self._lines, 0
        if not (size or lines):
            return []
        if self._new_keys:
            self._meet(self._new_keys)
            self._new_keys = []
        with interruptions_put_off():  # The calls that brought these events have returned.
            self._size[0], self._lines, self._ids = 0, [], {}
            if not self._waiting:
                self._lay_out(0)
            events, found = self._as_batch(size, copy=True)
            if lines:
                self._join_up(lines, events)
            engine.count(events, found)
        return engine.pages(events, found, start=size - 1) if paging else []

    def _read(self, value: Any) -> bool:
        """Says whether the event is missing."""
        lone = type(value) is float and len(self.columns) == 1
        self._values[:] = numbers = [value] if lone else as_values(value, self.columns)
        return not any(map(math.isfinite, numbers))

    def _row_of(self, key: str) -> int:
        """With all made ready for its event."""
        engine, keys = self._engine, self._engine.streams.keys
        if self._size[0] == _BATCH or (key not in keys and len(keys) == keys.limit):
            self.count()  # The events that wait may be those of the key that must make room.
        self._new_keys += [key] * (key not in keys)
        row, reused = keys.admit_one(key)
        if reused:
            engine.clear(engine.streams.cleared([row]))
        if keys.dropped != self._dropped:
            self.rows.clear()
            self._dropped = keys.dropped
        if row >= self._room:
            self._lay_out(row + 1)
        for lane in engine.lanes if row != NO_ROW else ():
            lane.predictor.admit(row, key)
        return row

    def _lay_out(self, rows: int) -> None:
        engine, streams = self._engine, self._engine.streams
        if not self._waiting:
            kinds = (
                (4, float),
                (2, np.int64),
                (3, np.int8),
                *[(3, float), (2, np.int8)] * len(engine.lanes),
            )
            self._waiting = tuple(np.zeros((columns, _BATCH), kind) for columns, kind in kinds)
        parts = [
            streams.clock,
            engine.silence,
            *(p for e in engine.lanes for p in (e.budget, e.alerter)),
        ]
        for part in filter(None, parts):
            part.reserve(max(rows, 2 * self._room))
        self._explained: list[tuple[Any, Any]] = []
        lanes = [self._lane(i, lane, rows) for i, lane in enumerate(engine.lanes)]
        sizes = [len(part.rows) for part in parts if part] + [len(streams.keys.loan[0])]
        room = min(sizes + [len(own[0][1][1]) for own in lanes if own[0][0] == one.COMPILED])
        training, heard = streams.span.training_of(""), engine.silence
        unit = engine.settings.columns.time_unit
        in_python = sum(own[0][0] == one.IN_PYTHON for own in lanes)
        loan = (
            (*self._waiting[:3], self._size),
            (self._values, id(self.columns), np.arange(len(self.columns))),
            (room, self._forms, int(self._needs_times), training, engine.paging_flags, in_python),
            (ORIGINS[unit], UNITS[unit]) if unit else (0.0, 0.0),
            streams.keys.loan,
            (streams.clock.rows, streams.clock.totals),
            (heard.rows, heard.totals) if heard else one.NO_ROWS,
            laid_out(*lanes),
            self._join.loan if self._join else one.NO_JOIN,
        )
        self._events, self._found = self._as_batch(_BATCH, copy=False)
        self._in_python = [
            (lane.predictor.bank, found, *explained)  # type: ignore[attr-defined]
            for lane, own, found, explained in zip(
                engine.lanes, lanes, self._found, self._explained, strict=True
            )
            if own[0][0] == one.IN_PYTHON
        ]
        lent = loan, lanes, engine, self.columns
        (self._words,), self._lent, self._room = laid_out(loan), lent, room

    def _lane(self, i: int, lane: Lane, rows: int) -> tuple[Any, ...]:
        own, source = lane.predictor, (one.IN_PYTHON, NO_LOAN, 0.0, 0)
        explained: Any = None, None
        if isinstance(own, ExternalAlarms):
            threshold = math.nan if own.threshold is None else float(own.oriented(own.threshold))
            source = one.OUTSIDE, NO_LOAN, threshold, int(own.oriented(1) - own.oriented(-1)) // 2
        elif isinstance(own, Detectors) and isinstance(own.bank, Bank):
            # A baseline's kernel takes one column in place of several, so it needs `Bank.run`.
            width = own.bank.as_events(self._values[None]).shape[1]
            explained = np.full((1, MAX_CAUSES), -1, np.int32), np.full((1, RANGE), np.nan)
            if width == len(self.columns) and (loan := own.bank.loan(rows, width)):
                source, explained = (one.COMPILED, loan, 0.0, 0), findings(loan[0])
        self._explained.append(explained)
        assert lane.alerter
        budget = lane.budget.loan if lane.budget else (one.NO_ROWS[0], 0.0, 0.0)
        return source, budget, lane.alerter.loan, self._waiting[3 + 2 * i : 5 + 2 * i]

    def _alone(
        self, missing: bool, alarm: int, score: float, key: str, time: float, truth: int, id: str
    ) -> Batch:
        truths, alarms = np.array([[truth], [alarm]], np.int8)
        scores, times = np.array([[score], [time]])
        named = {"keys": pa.array([key]), "ids": pa.array([id]), "predicts": np.ones(1, np.bool_)}
        own = truths, self._values[None], self.columns, np.array([missing])
        return Batch(*own, alarms, scores, times, **named)

    def _as_batch(self, size: int, copy: bool) -> tuple[KeyedBatch, list[Findings]]:
        """Only a page shows values, causes or ranges, so every event is given those of the last."""

        def of_all(last: Any) -> Any:
            return (
                None if last is None or not last.size else np.broadcast_to(last, (size, last.size))
            )

        floats, (rows, ordinals), (judged, truth, missing), *lanes = (
            np.array(columns[:, :size], copy=copy) for columns in self._waiting
        )
        values = np.broadcast_to(self._values, (size, len(self.columns)))
        batch = Batch(truth, values, self.columns, missing.view(bool), times=floats[one.STAMP])
        found = [
            Findings(
                alarms,
                scores,
                of_all(causes) if len(self.columns) > 1 else None,
                of_all(ranges),
                Episodes(flags, *episodes),
            )
            for (scores, *episodes), (alarms, flags), (causes, ranges) in zip(
                lanes[::2], lanes[1::2], self._explained, strict=True
            )
        ]
        keys = self._engine.streams.keys.names
        times, now, watched = floats[one.TIME :]
        events = KeyedBatch(batch, rows, keys, ordinals, times, now, watched, judged.view(bool))
        return events, found

    def _join_up(self, lines: list[Any], events: KeyedBatch) -> None:
        """Show the join the events and the lone labels, in the order they came."""
        ids, keys, truth, predicts = (lines[i::4] for i in range(4))
        chosen, rows, times = np.array(predicts), np.zeros(len(ids), np.int64), np.zeros(len(ids))
        rows[chosen], times[chosen] = events.rows, events.batch.times
        texts = {"keys": pa.array(keys, pa.string()), "ids": pa.array(ids)}
        labels, values = np.array(truth, np.int8), np.empty((len(ids), 0))
        batch = Batch.of(values, labels, (), predicts=chosen, times=times, **texts)
        self._engine.labeller.admit(batch, rows)
