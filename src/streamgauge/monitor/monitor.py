"""The public face of the engine: events from Python, and settings that the first ones decide."""

import copy
import logging
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

import numpy as np

from streamgauge._arrays import UNLABELLED
from streamgauge._compiled.methods import (
    DECLINED,
    FAILED,
    Ref,
    call_method,
    compiled,
    flag,
    is_none,
    kept,
    list_item,
    new,
    new_list,
    release,
    set_item,
)
from streamgauge._errors import DataError, UsageError
from streamgauge._guarded import Guarded, attributes_of, exclusive
from streamgauge._keys import NO_ROW, as_key, row_under
from streamgauge._saved import Saved, State
from streamgauge.alerts.episodes import RESOLVED
from streamgauge.alerts.pages import Page
from streamgauge.alerts.tickets import Ticket
from streamgauge.detectors import specs
from streamgauge.metrics.labels import as_label
from streamgauge.monitor import measures, one_event, python_input, settling
from streamgauge.monitor.engine import Engine
from streamgauge.monitor.labellers.by_tickets import ByTickets
from streamgauge.monitor.python_input import as_score, as_seconds, as_text, is_missing
from streamgauge.monitor.scoreboard import Scoreboard
from streamgauge.monitor.settings import Settings
from streamgauge.monitor.short_tables import ShortTables
from streamgauge.monitor.single_events import SingleEvents
from streamgauge.monitor.snapshot import Snapshot, SnapshotBuilder
from streamgauge.sources.batch import NO_KEY, Batch, key_name
from streamgauge.sources.columns import Columns, Header
from streamgauge.sources.convert import Spellings
from streamgauge.sources.followed_tickets import FollowedTickets

if TYPE_CHECKING:
    from streamgauge.alerts.delivery import Alertmanager

# What to say, once, when a count of the join leaves 0. The first is for a stream with no keys.
_DOUBTS = {
    "duplicates": "an id came again and was ignored; if each host counts its own ids, give --key",
    "shared_ids": "keys share ids, so each label must name its key",
    "ambiguous": "a label with no key was not scored, as several keys have used its id",
}
_UNCOPIED = {"_loan", "_lock", "_owed", "_rows", "_short_tables", "_singles"}
_RESPELT = (int, UUID)  # Ids that the compiled methods take as text.
_EVENTS = Path("events")  # The name of a source that has none.


def _log(message: str) -> None:
    logging.getLogger("streamgauge").warning(message)


def _update(
    self: Ref,
    loan: Ref,
    rows: Ref,
    owed: Ref,
    pay: Ref,
    append: Ref,
    setdefault: Ref,
    value: Ref,
    key: Ref,
    t: Ref,
    label: Ref,
    id: Ref,
    alarm: Ref,
    score: Ref,
) -> Ref:
    row = row_under(rows, key)
    if not (one_event.is_new_id(loan, id) and is_none(list_item(owed, 0))):
        return DECLINED
    outcome = one_event.take(loan, row, value, t, label, alarm, score)
    if outcome == one_event.UNTAKEN:
        return DECLINED
    if not is_none(id):
        release(one_event.add_line(loan, (append, setdefault), id, row, flag(label), True))
    pages = new_list()
    if pages and outcome != one_event.QUIET:  # Another thread may come first, and then fills it.
        set_item(owed, 0, kept(pages))
        set_item(owed, 1, new(outcome))
        paid = call_method(self, pay, (loan, pages))
        release(paid or pages)
        return pages if paid else FAILED
    return pages


def _label(
    loan: Ref, rows: Ref, append: Ref, setdefault: Ref, id: Ref, truth: Ref, key: Ref
) -> Ref:
    row = NO_ROW if is_none(key) else row_under(rows, key)
    if (row < 0 and not is_none(key)) or flag(truth) < 0 or not one_event.is_plain_id(loan, id):
        return DECLINED
    return one_event.add_line(loan, (append, setdefault), id, row, flag(truth), False)


def _refile(file: FollowedTickets | None, engine: Engine, at_once: bool, anew: bool) -> bool:
    if not (file and isinstance(engine.labeller, ByTickets)):
        return False
    keys = engine.settings.columns.key
    if not (keys or anew or engine.counts.events):  # The first events may yet show the keys.
        return False
    tickets = file.changed(keys, engine.streams.keys.names, at_once, anew)
    spans = {id: Ticket(*span) for id, span in (tickets or {}).items()}
    return tickets is not None and engine.labeller.refile(spans, engine.boards)


def _meet(file: FollowedTickets | None, engine: Engine, keys: list[str]) -> None:
    """Keys show which column of the tickets holds them, so they go ahead of their events."""
    if file and file.meet(keys):
        _refile(file, engine, at_once=True, anew=not engine.counts.events)


class Monitor(Guarded, Saved):
    """Runs detectors on the events of many keys, raises alerts, and scores them as labels come.

    A detector is a name such as "gaussian:window=50", one of ours, River's, or your own class. With
    none, it scores the alarms or the scores that events carry, or runs the default detector on
    their values. The options are those of `streamgauge watch`, under the same names.

    >>> monitor = Monitor("gaussian:window=4", key="host", cooldown="5m")
    >>> for minute, load in enumerate([1, 2, 1, 2, 9, 30]):
    ...     for page in monitor.update(load, key="db", t=60 * minute):
    ...         print(page["key"], page["time"], page["value"])
    db 240 9.0
    >>> monitor.file(200, 400, "db")
    >>> found = monitor.snapshot()["incidents"]
    >>> found["caught"], found["time_to_detect"], found["false_alerts"]
    (1, 40.0, 0)
    """

    __slots__ = ("__dict__", "__weakref__", "_owed", "_rows")
    SETTINGS, SAVED = (), ("engine", "_spellings")

    @exclusive
    def __init__(self, *detectors: Any, **options: Any) -> None:
        if options.get("assume_normal") and not options.get("id"):
            options["id"] = "id"
        url = options.pop("alertmanager", None)
        settings = Settings.of(detectors, True, **options)
        if not isinstance(settings.train, int):
            raise UsageError(
                "a monitor's streams have no known length, so train is a number of events"
            )
        if not (settings.tickets or settings.columns.id or settings.columns.truth):
            settings = replace(settings, tickets=None)
        settings.check_live()
        measures.check_live(settings.metrics or ())
        self._hold(Engine(settings), _EVENTS, _log)
        self._check_tickets()
        if url:
            self.deliver_to(url)

    @classmethod
    def of(cls, engine: Engine, source: Path = Path(), warn: Callable[[str], None] = _log) -> Self:
        """For the commands, which have a `source` with a name and give its batches to `feed`."""
        self = cls.__new__(cls)
        self._hold(engine, source, warn)
        self._check_tickets()
        return self

    def _hold(self, engine: Engine, source: Path, warn: Callable[[str], None]) -> None:
        labels, self._given = engine.settings.labels, engine.settings.columns
        self._tickets = FollowedTickets(labels, source, self._given, warn) if labels else None
        self._warn, self._warned = warn, set[str]()
        self._spellings: Spellings | None = None
        self.delivery: Alertmanager | None = None
        self._use(engine)

    def _check_tickets(self) -> None:
        if self._tickets:
            self._tickets.check()

    def _use(self, engine: Engine) -> None:
        self._loan.clear()
        meet = partial(_meet, self._tickets, engine)
        self.engine, self._singles = engine, SingleEvents(engine, meet)
        self._short_tables: ShortTables | None = None
        self._snapshots = SnapshotBuilder()
        engine.paging_flags |= RESOLVED * bool(self.delivery)
        self._rows = self._singles.rows
        self._owed: list[Any] = [None, None]  # A list for the last event's pages, and its outcome.

    @compiled(_update, "self", "_loan", "_rows", "_owed", constants=("_pay_now", *one_event.ADD))
    def update(
        self,
        value: Any = None,
        *,
        key: Any = None,
        t: Any = None,
        label: Any = None,
        id: Any = None,
        alarm: Any = None,
        score: Any = None,
    ) -> list[Page]:
        """Take one event, and give its pages. Leave out whatever the event does not have.

        `value` is a number, or for several columns a dict or a sequence. `t` is a datetime, or
        seconds since 1970. `alarm` and `score` are an outside tool's. With an `id`, the `label`
        may come later.
        """
        plain_id = str(id) if type(id) in _RESPELT else id
        seconds = t if t is None or self._given.time_unit else as_seconds(t)
        if plain_id is not id or type(seconds) is not type(t):  # Try the compiled method again.
            event = {"key": key, "t": seconds, "id": plain_id, "alarm": alarm, "score": score}
            return Monitor.update(self, value, label=label, **event)
        return self._take_event(value, key, t, label, id, alarm, score)

    @exclusive
    def _take_event(
        self, value: Any, key: Any, t: Any, label: Any, id: Any, alarm: Any, score: Any
    ) -> list[Page]:
        self._pay()
        spelt, key = key, NO_KEY if self._given.no_key else as_text(key, "key")
        id, t = id if id is None else as_text(id, "id"), as_seconds(t, "t", self._given.time_unit)
        truth = UNLABELLED if label is None or is_missing(label) else as_label(label, "label")
        carries = alarm is not None or score is not None
        if id and truth >= 0 and value is None and not carries:
            self.label(id, truth, key=key)
            return []
        event = value, -1 if alarm is None else as_label(alarm, "alarm"), as_score(score)
        form = one_event.form(value is not None, truth >= 0, carries)
        settled, before = self.engine.settings.columns, self.engine.counts.read
        if (
            self._singles.knows(form)
            and (settled.key or not key)
            and (settled.id or self.engine.settings.tickets or not id)
        ):
            pages = self._singles.add(*event, key, t, truth, id)
        else:
            with self._undone_if_refused():
                self._set_up_for(value, key, truth >= 0, bool(id), carries)
                self._singles.allow(form)
                pages = self._singles.add(*event, key, t, truth, id)
        if self.engine.counts.read != before:
            self._warn_of_losses()
        self._singles.lend(self._loan, spelt, key)
        return [page for _, page in self._sent(pages)]

    def _pay_now(self, loan: list[Any], pages: list[Any]) -> None:
        """Unless events had to be counted, the loan goes on."""
        with self._lock:
            lent, loan[:] = loan[:], ()
            if self._pay() in (one_event.QUIET, one_event.PAGED):
                loan[:] = lent
        if pages and isinstance(pages[0], Exception):
            raise pages.pop()

    def _pay(self) -> int | None:
        """Do what the compiled `update` has left, and find the pages that it owes its caller."""
        (pages, outcome), self._owed[:] = self._owed, (None, None)
        if outcome == one_event.STAMPED:
            try:
                outcome = self._singles.judge()
            except Exception as error:  # It is for the caller, who may be another thread.
                pages.append(error)
                return None
        if outcome:
            pages += (page for _, page in self._sent(self._singles.pages(outcome)))
        return outcome  # type: ignore[no-any-return]

    def update_many(self, table: Any) -> list[Page]:
        """Take the rows of an Arrow, pandas or Polars table, or a dict of columns, in their order.

        Its columns mean what they do in a file. A bad cell raises, and then no row is taken.
        """
        with self._lock:
            # A subclass's `update` may call this method.
            short = self._short_tables if type(self) is Monitor else None
            if not (rows := short and short.rows(table, self.engine.streams.keys.rows)):
                return self._take_table(table)
            pages, update = list[Page](), self.update
            for value, key, t, label, alarm, score in rows:
                pages += update(value, key=key, t=t, label=label, alarm=alarm, score=score)
            return pages

    @exclusive
    def _take_table(self, table: Any) -> list[Page]:
        self._count_pending()
        header = python_input.as_table(table)
        if not header.names or not any(header.batches([0])):
            return []
        settings, columns, counts = self.engine.settings, self._singles.columns, self.engine.counts
        # Events that were all missing have not shown whether there are values to run a detector on.
        if first := counts.events == (0 if settings.detectors else counts.missing):
            known = settings.columns if counts.events else self._given
            settings = self._settled(header, settling.keys_in(header, known))
        elif not settings.columns.key and (keys := settling.keys_in(header, settings.columns)):
            settings = replace(settings, columns=replace(settings.columns, key=keys))
            self._tell_keys(keys)
        if settings.detectors and not settings.beside:
            settings = replace(settings, beside=settling.has_alarms(header, settings.columns))
        batches, spellings, short = python_input.read_table(
            header, settings.wanted, self._spellings
        )
        if not first and len(batches[0].columns) != len(columns):
            raise DataError(f"the table's values are not the earlier ones: {', '.join(columns)}")
        if settings.tickets is None and any((batch.truth != UNLABELLED).any() for batch in batches):
            settings = replace(settings, tickets=False)
        self._change(settings)
        self._spellings, self._short_tables = spellings, short
        self.refile()
        return [page for batch in batches for _, page in self.feed(batch)]

    @compiled(_label, "_loan", "_rows", constants=one_event.ADD)
    def label(self, id: Any, truth: Any, *, key: Any = None) -> None:
        """Give the event `id` its label, or a new one. Where keys share ids, it needs its `key`."""
        if type(id) in _RESPELT:
            return Monitor.label(self, str(id), truth, key=key)
        return self._take_label(id, truth, key)

    @exclusive
    def _take_label(self, id: Any, truth: Any, key: Any) -> None:
        id, key, truth = as_text(id, "id"), as_text(key, "key"), as_label(truth, "truth")
        if not id:
            raise DataError("a label needs the id of its event")
        if not self.engine.settings.columns.id:
            if self.counted().counts.events:
                raise UsageError('no event has had an id; for tables, give the option id="id"')
            self._change(self._with_ids(self.engine.settings))
        if self._singles.add_label(id, NO_KEY if self._given.no_key else key, truth):
            self._count_pending()

    def file(self, start: Any, end: Any = None, key: Any = None, *, id: Any = None) -> None:
        """File a ticket, or amend the one with that id or else with that key and start.

        With no `end` it is still open, and with no `key` it is about all keys. A key of several
        columns is a tuple, in which None fits any value.
        """
        ticket = python_input.as_ticket(start, end, key, self._given.time_unit)
        self._correct({ticket[:2] if id is None else (as_key(id, "id"),): ticket})

    def withdraw(self, id: Any) -> None:
        """Take back the ticket that was filed with that id."""
        if (id,) not in getattr(self.engine.labeller, "tickets", ()):
            raise KeyError(id)
        self._correct({(id,): None})

    @exclusive
    def snapshot(self, brief: bool = False) -> Snapshot:
        """All the figures, as `watch` prints them.

        A `brief` one lists only the latest missed incidents, and may reuse a table of thresholds.
        """
        self._count_pending()
        self.refile(at_once=not brief)
        engine = self.engine
        if engine.settings.tickets is None:  # Events count as normal only in case a ticket comes.
            engine = self._rebuilt(replace(engine.settings, tickets=False))
        snapshot = self._snapshots.of(engine, brief)
        if self.delivery:
            snapshot["undelivered"] = self.delivery.waiting
        return snapshot

    @exclusive
    def tick(self, t: Any = None) -> list[Page]:
        """The pages of keys that are silent by the time `t`, which is the present by default.

        Other keys' events do the same, so this is needed only when all may stop.
        """
        now = time.time() if t is None else as_seconds(t, "t", self._given.time_unit)
        if not (engine := self.counted()).silence:
            return []
        changes = engine.silence.listen(np.array([-1]), times := np.array([now]))
        return [page for _, page in self._sent(engine.silence_pages(changes, times))]

    def merge(self, other: "Monitor") -> None:
        """Add the keys of `other`, which is left as it is. They must be alike and share no key."""
        other = copy.deepcopy(other)
        with self._lock:
            self._loan.clear()
            for monitor in (self, other):
                monitor._count_pending()
                monitor.refile(at_once=True)
            ours, theirs = (
                a._rebuilt(a._fitted_to(b.engine.settings))
                for a, b in ((self, other), (other, self))
            )
            ours.check_merge(theirs)
            ours.merge(theirs)
            self._use(ours)

    # What the commands call besides.

    @exclusive
    def counted(self) -> Engine:
        """The engine, once it has counted every event so far."""
        self._count_pending()
        return self.engine

    @exclusive
    def feed(self, batch: Batch, paging: bool = True) -> list[tuple[int, Page]]:
        """As `Engine.feed`."""
        if self._tickets and self._tickets.awaits_keys and batch.keys is not None:
            _meet(self._tickets, self.engine, batch.keys.unique().to_pylist())
        pages = self.counted().feed(batch, paging or bool(self.delivery))
        self._warn_of_losses()
        return self._sent(pages)

    def deliver_to(self, url: str, saved: State | None = None) -> None:
        """Send the first lane's alerts to that Alertmanager, after any that were `saved`."""
        from streamgauge.alerts.delivery import Alertmanager

        self._count_pending()
        self.delivery = Alertmanager(url, self._warn)
        if saved:
            self.delivery.restore(saved)
        weakref.finalize(self, self.delivery.close)
        self._use(self.engine)
        self._sent([])  # Those that waited must not wait for another event.

    def settle(self, header: Header, keys: Sequence[str], implied: bool = False) -> None:
        """Take the columns that the first events show. `implied` keys go without saying."""
        self._change(self._settled(header, keys, implied))

    def refile(self, at_once: bool = False, anew: bool = False) -> bool:
        """Take in any change to the file of tickets, and say whether there was one."""
        return _refile(self._tickets, self.engine, at_once, anew)

    def _count_pending(self) -> None:
        self._loan.clear()
        self._pay()
        self._singles.count()
        self._warn_of_losses()

    def _sent(self, pages: list[tuple[int, Page]]) -> list[tuple[int, Page]]:
        """Deliver them, and give those that the caller has asked for."""
        if not self.delivery:
            return pages
        self.delivery.take([page for lane, page in pages if not lane], self.engine.last_heard)
        alerting = self.engine.settings.alerting
        wanted = alerting and alerting.send_resolved
        return [one for one in pages if wanted or one[1]["status"] != "resolved"]

    def _warn_of_losses(self) -> None:
        engine, keys = self.engine, self.engine.streams.keys
        counts = engine.labeller.counts() if engine.settings.columns.id else {}
        doubts = list(_DOUBTS)[1:] if engine.settings.columns.key else list(_DOUBTS)[:1]
        messages = [_DOUBTS[name] for name in doubts if counts.get(name)]
        if keys.dropped:
            messages.append(
                f"more than {keys.limit:,} keys: the idlest make room for new ones (--max-keys)"
            )
        if engine.unwatched:
            names = ", ".join(map(key_name, engine.unwatched))
            messages.append(
                f"past {keys.limit:,} keys, some go unwatched, such as {names} (--max-keys)"
            )
        messages += [
            f'some events lack "{name}", and are judged by their other columns'
            for name in engine.gaps
        ]
        if engine.settings.tickets and engine.labeller.counts()["too_late"]:
            messages.append(
                "a ticket came later than --wait, so it corrects only the figures of pages"
            )
        if engine.counts.malformed and self._warn is _log:  # The commands say which lines.
            messages.append("events with no key are set aside, and counted as malformed")
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                self._warn(message)

    # Settings that events decide.

    @contextmanager
    def _undone_if_refused(self) -> Iterator[None]:
        """A call that is refused decides nothing."""
        self._count_pending()
        engine, given = self.engine, self._given
        try:
            yield
        except (DataError, UsageError):
            self._use(engine)
            self._given = given
            raise

    def _set_up_for(
        self, value: Any, key: str, labelled: bool, has_id: bool, carries: bool
    ) -> None:
        """For an event with those parts. One that `carries` an alarm or a score needs a lane."""
        settings = self.engine.settings
        if has_id and not (settings.columns.id or settings.tickets):
            settings = self._with_ids(settings)
        if labelled and settings.tickets is None:
            settings = replace(settings, tickets=False)
        counts = self.engine.counts
        first = counts.events == counts.missing and not (counts.events and settings.columns.value)
        self._change(
            settling.with_event(settings, self._given, value, key, carries, first, self._warn)
        )

    def _with_ids(self, settings: Settings) -> Settings:
        if settings.tickets:
            raise UsageError("this monitor's labels are tickets, so it takes none by id")
        self._given = replace(self._given, id="id")
        return replace(settings, columns=replace(settings.columns, id="id"), tickets=False)

    def _settled(self, header: Header, keys: Sequence[str], implied: bool = False) -> Settings:
        given, found = self._given, tuple(keys)
        if self._tickets and not (given.key or given.no_key):
            shared = self._tickets.shared_with([header.names[i] for i in given.spare(header)])
            keys = tuple(dict.fromkeys([*keys, *shared]))
        settings = settling.with_header(self.engine.settings, given, header, keys, self._warn)
        if settings.columns.key not in (self.engine.settings.columns.key, found if implied else ()):
            self._tell_keys(settings.columns.key)
        return settings

    def _tell_keys(self, keys: tuple[str, ...]) -> None:
        if keys not in (("key",), ()):
            self._warn(f"scoring each {' and '.join(keys)} apart; --key or --no-key overrules that")

    def _fitted_to(self, other: Settings) -> Settings:
        """With what the events of another monitor have decided, and its own have not."""
        settings = self.engine.settings
        if not self.engine.counts.events:
            detectors = settings.detectors or other.detectors
            settings = replace(
                settings, columns=other.columns, detectors=detectors, beside=other.beside
            )
        if settings.tickets is None:
            settings = replace(
                settings,
                columns=replace(settings.columns, id=other.columns.id),
                tickets=other.tickets,
            )
        return settings

    @exclusive
    def _correct(self, changes: dict[Any, Ticket | None]) -> None:
        self._count_pending()
        settings = self.engine.settings
        if settings.tickets is False:
            raise UsageError("this monitor's labels come with its events, so it takes no tickets")
        self._change(replace(settings, tickets=True))
        assert isinstance(self.engine.labeller, ByTickets)
        self.engine.labeller.file(changes, self.engine.boards)

    def _change(self, settings: Settings) -> None:
        self._count_pending()
        if settings != self.engine.settings:
            settings.check_live()
            self._use(self._rebuilt(settings))
        if not self.engine.counts.events:
            self.refile(at_once=True, anew=True)

    def _rebuilt(self, settings: Settings) -> Engine:
        """An engine that goes on from the present one, and shares its detectors."""
        old, new = self.engine, Engine(settings, span=self.engine.streams.span)
        saved, new.series, new.sinks = old.to_saved(), old.series, old.sinks
        if old.settings.tickets is None and settings.tickets is False:  # So no event had a label.
            saved["counts"]["unlabelled"] = old.counts.events
            for lane in saved["lanes"]:
                lane["board"] = Scoreboard(settings.memory).to_saved()
        if old.settings.columns.value != settings.columns.value:  # So no event had a value.
            for lane in saved["lanes"]:
                lane["predictor"] = lane["predictor"] and {"bank": None}
        new.restore(saved)
        return new

    @exclusive
    def __getstate__(self) -> State:
        self._count_pending()
        own = attributes_of(self)
        return copy.deepcopy({name: own[name] for name in own.keys() - _UNCOPIED})

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._use(self.engine)

    @exclusive
    def to_saved(self) -> State:
        self._count_pending()
        delivery = self.delivery and self.delivery.to_saved()
        return super().to_saved() | {"given": asdict(self._given), "delivery": delivery}

    @classmethod
    def from_saved(cls, saved: State) -> Self:
        lanes = [(lane["name"], lane["predictor"].get("bank")) for lane in saved["engine"]["lanes"]]
        detectors = (
            replace(specs.like(bank.detector), name=name)
            for name, bank in lanes
            if bank is not None
        )
        settings = replace(
            Settings.from_saved(saved["engine"]["settings"]), detectors=tuple(detectors)
        )
        self = cls.__new__(cls)
        self._hold(Engine(settings), _EVENTS, _log)
        self.restore(saved)
        self._given = Columns(**saved["given"])
        if saved["delivery"]:
            self.deliver_to(saved["delivery"]["url"], saved["delivery"])
        return self
