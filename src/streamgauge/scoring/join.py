"""Pairing predictions with the labels that have their ids, in bounded memory.

An id that is remembered has an entry, which is in a hash table and in one of three queues: the
predictions that wait, the labels that wait, and the ids that are done with. The join says which
entries to count and which to correct. Its owner keeps the predictions themselves, by entry.

An id belongs to the first key that used it. Another key's event with that id gets an entry of its
own, which only a line with that key finds.
"""

from datetime import timedelta
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints, grown
from streamgauge._compiled.buffers import lent
from streamgauge._compiled.jit import brief, inline, kernel
from streamgauge._errors import UsageError
from streamgauge._saved import Saved, State
from streamgauge._time import stream_clock as clock
from streamgauge._time.spans import as_span
from streamgauge._time.stream_clock import Record, Records, StreamClock

MAX_PENDING = 1_000_000

# The columns of a line. An id takes two, and a key is 0 if the line has none.
ID, ID_TOO, KEY, PREDICTS, LABEL, TIME = range(6)
COLUMNS = 6

COUNTS = (
    *("matched", "corrected", "expired", "expired_labels"),
    *("too_late", "duplicates", "shared_ids", "ambiguous"),
)

_REACH = 4  # Times `max_pending`: how many predictions back a label still has a place in a run.
_SURE = 64  # Events after a pause, from which a label for one before it is too late.
_GROWTH = 8  # How many times over the entries grow.
_AHEAD = 32  # Lines whose entries are fetched from memory together.
_SCATTER = -0x61C8864680B583EB  # 2^64 over the golden ratio.

# The first entries are the queues' own ends, and a queue's length is its end's `number`.
_PREDICTIONS, _LABELS, _DONE, _FREE, _QUEUES = range(5)
# What an entry is. One that is spent takes no more labels.
_WAITING, _EARLY, _MATCHED, _EXPIRED, _SPENT = range(5)
_SAVED = [
    *[(name, np.int64) for name in ("id", "id_too", "key")],
    ("since", np.int64),  # The elapsed time when its prediction came.
    ("number", np.int64),  # How many predictions came before.
    ("kind", np.int8),
    ("label", np.int8),
    ("scoped", np.int8),  # 1 if the id was another key's first.
    ("shared", np.int8),  # 1 if another key has used the id since.
]
_LINKS = [(name, np.int32) for name in ("older", "newer", "in_bucket")]
_ENTRY = np.dtype((np.record, _SAVED + _LINKS))
_STATE = clock.record_type(
    *COUNTS,
    "predictions",
    "used",  # Entries that have ever been taken.
    "reusable",  # Free entries whose predictions the owner no longer needs.
    "max_pending",
    "wait",  # 0 for no limit.
    "assume_normal",
    "fetched",  # Of no meaning. Storing it keeps the compiler from dropping `_fetch`.
)

Loan = tuple[Records, Records, Any, Records, Records]


class Changes(NamedTuple):
    """What to count, in order."""

    entries: Ints
    labels: Ints
    first: Ints  # 1 to count the event, 0 to correct it from the other label.
    numbers: Ints  # The event's place among the predictions, or -1 if that is out of reach.
    lines: Ints  # The line that brought the change.


@inline
def _bucket(buckets: Any, id: int, scope: int) -> int:
    return int(((id ^ scope * _SCATTER) * _SCATTER >> 32) & (len(buckets) - 1))


@inline
def _find(entries: Records, buckets: Any, id: int, id_too: int, scope: int) -> int:
    at = np.int64(buckets[_bucket(buckets, id, scope)])
    while at:
        entry = entries[at]
        if entry.id == id and entry.id_too == id_too and entry.key * entry.scoped == scope:
            break
        at = np.int64(entry.in_bucket)
    return int(at)


@inline
def _index(entries: Records, buckets: Any, at: int) -> None:
    entry = entries[at]
    bucket = _bucket(buckets, int(entry.id), int(entry.key) if entry.scoped else 0)
    entry.in_bucket, buckets[bucket] = buckets[bucket], at


@inline
def _enqueue(entries: Records, queue: int, at: int) -> None:
    end = entries[queue]
    entries[at].older, entries[at].newer = end.older, queue
    entries[end.older].newer = at
    end.older = at
    end.number += 1


@inline
def _dequeue(entries: Records, queue: int, at: int) -> None:
    entry = entries[at]
    entries[entry.older].newer, entries[entry.newer].older = entry.newer, entry.older
    entries[queue].number -= 1


@kernel
def _forget_oldest(entries: Records, buckets: Any, queue: int) -> None:
    at = entries[queue].newer
    entry = entries[at]
    bucket = _bucket(buckets, int(entry.id), int(entry.key) if entry.scoped else 0)
    before = buckets[bucket]
    if before == at:
        buckets[bucket] = entry.in_bucket
    else:
        while entries[before].in_bucket != at:
            before = entries[before].in_bucket
        entries[before].in_bucket = entry.in_bucket
    entry.in_bucket = -1
    _dequeue(entries, queue, at)
    _enqueue(entries, _FREE, at)


@kernel
def _close(state: Record, entries: Records, buckets: Any, at: int, kind: int) -> None:
    _dequeue(entries, _PREDICTIONS if entries[at].kind == _WAITING else _LABELS, at)
    _enqueue(entries, _DONE, at)
    entries[at].kind = kind
    state.matched += kind == _MATCHED
    state.expired += kind == _EXPIRED
    if entries[_DONE].number > state.max_pending:
        _forget_oldest(entries, buckets, _DONE)


@inline
def _fetch(state: Record, entries: Records, buckets: Any, lines: Ints, start: int) -> None:
    """Read what the next lines will look at. Reads that wait for no branch overlap."""
    for i in range(start, min(start + _AHEAD, len(lines))):
        entry = entries[buckets[_bucket(buckets, int(lines[i, ID]), 0)]]
        state.fetched = entry.id ^ entry.in_bucket ^ state.fetched


@inline
def _entry_for(
    state: Record, entries: Records, buckets: Any, lines: Ints, i: int
) -> tuple[int, bool]:
    """Line `i`'s entry, and whether it is new. A new one is in no queue yet."""
    id, id_too, key = int(lines[i, ID]), int(lines[i, ID_TOO]), int(lines[i, KEY])
    at = _find(entries, buckets, id, id_too, key) if key and state.shared_ids else 0
    if at:
        return at, False
    owner = _find(entries, buckets, id, id_too, 0)
    if owner:
        entry = entries[owner]
        # While no id has been shared, a label fits its id's prediction whatever key it names.
        fits = not state.shared_ids and (entry.kind == _EARLY) == (lines[i, PREDICTS] != 0)
        if fits or not key or not entry.key or entry.key == key:
            return owner, False
        entry.shared = 1
        state.shared_ids += 1
    if state.reusable:
        at = entries[_FREE].newer
        _dequeue(entries, _FREE, at)
        state.reusable -= 1
    else:
        at = state.used
        state.used += 1
    entry = entries[at]
    entry.id, entry.id_too, entry.key, entry.scoped, entry.shared = id, id_too, key, owner > 0, 0
    entry.kind, entry.label, entry.since, entry.number = _EARLY, UNLABELLED, 0, 0
    _index(entries, buckets, at)
    return at, True


@inline
def _first_after_pause(state: Record, time: Record, lead: Record) -> int:
    """The number of the first prediction after a leap that is still in doubt, or 0."""
    return int(state.predictions - (time.events - lead.first)) if time.leaps else 0


@inline
def _note(
    changes: Ints, count: int, state: Record, entry: Record, at: int, first: bool, line: int
) -> int:
    in_reach = state.predictions - entry.number <= _REACH * state.max_pending
    changes[0, count], changes[1, count], changes[2, count] = at, max(entry.label, 0), first
    changes[3, count], changes[4, count] = entry.number if in_reach else -1, line
    return count + 1


@kernel
def offer_lines(
    states: Records,
    entries: Records,
    buckets: Any,
    times: Records,
    candidates: Records,
    lines: Ints,
    taken: Ints,
    changes: Ints,
) -> int:
    """Fill `taken`, and `changes`, of shape (5, 2 * lines). Returns the number of changes."""
    entries, buckets, candidates = lent((entries, buckets, candidates))
    state, time, lead, count = states[0], times[0], candidates[0], 0
    state.reusable = entries[_FREE].number
    for i in range(len(lines)):
        if i % _AHEAD == 0 and len(lines) > 1:
            _fetch(state, entries, buckets, lines, i)
        at, fresh = _entry_for(state, entries, buckets, lines, i)
        entry, label, taken[i] = entries[at], lines[i, LABEL], 0
        if lines[i, PREDICTS] and entry.kind != _EARLY:
            state.duplicates += 1
        elif lines[i, PREDICTS]:
            if state.wait:
                clock.tick(time, lead, candidates, lines[i, TIME])
                oldest = entries[_PREDICTIONS].newer
                while oldest and entries[oldest].since < time.elapsed - state.wait:
                    _close(state, entries, buckets, oldest, _EXPIRED)
                    oldest = entries[_PREDICTIONS].newer
            taken[i], entry.since, entry.number = at, time.elapsed, state.predictions
            entry.key = lines[i, KEY]
            state.predictions += 1
            if state.assume_normal or not fresh:
                count = _note(changes, count, state, entry, at, True, i)
            if fresh:
                entry.kind = _WAITING
                _enqueue(entries, _PREDICTIONS, at)
                if entries[_PREDICTIONS].number > state.max_pending:
                    _close(state, entries, buckets, entries[_PREDICTIONS].newer, _EXPIRED)
            else:
                _close(state, entries, buckets, at, _MATCHED)
        if label == UNLABELLED:
            continue
        if entry.shared and not lines[i, KEY]:
            state.ambiguous += 1
            continue
        overdue = entry.number < _first_after_pause(state, time, lead) and lead.events >= _SURE
        if entry.kind == _WAITING and overdue:
            _close(state, entries, buckets, at, _EXPIRED)
        before, entry.label = entry.label, label
        if entry.kind == _WAITING:
            _close(state, entries, buckets, at, _MATCHED)
            if label or not state.assume_normal:
                count = _note(changes, count, state, entry, at, not state.assume_normal, i)
        elif entry.kind == _EXPIRED:
            entry.kind = _SPENT
            state.too_late += 1
        elif entry.kind == _SPENT or label == before:
            state.duplicates += 1
        elif fresh:
            _enqueue(entries, _LABELS, at)
            if entries[_LABELS].number > state.max_pending:
                _forget_oldest(entries, buckets, _LABELS)
                state.expired_labels += 1
        else:
            state.corrected += 1
            if entry.kind == _MATCHED:
                count = _note(changes, count, state, entry, at, False, i)
    return count


@inline
def _room(state: Record, entries: Records) -> int:
    """How many more entries can be taken."""
    return int(len(entries) - state.used + entries[_FREE].number)


@inline
def look_up(join: Loan, id: int, id_too: int, key: int) -> tuple[int, bool]:
    """The only entry that such a line could count, or 0, and whether a label could correct it."""
    states, entries, buckets = join[:3]
    at = _find(entries, buckets, id, id_too, key) if key and states[0].shared_ids else 0
    at = at or _find(entries, buckets, id, id_too, 0)
    return at, at > 0 and entries[at].kind == _MATCHED


@inline
def has_room(join: Loan, kept: int) -> bool:
    """For another entry, whose owner has room for so many."""
    return bool(_room(join[0][0], join[1]) > 0 and join[0][0].used < kept)


@brief
def knows(join: Loan, id: int, id_too: int) -> bool:
    """Whether a line with that id could be anything but the first."""
    return bool(join[0][0].shared_ids or _find(join[1], join[2], id, id_too, 0))


@kernel
def _expire_all(state: Record, entries: Records, buckets: Any) -> None:
    while entries[_PREDICTIONS].number:
        _close(state, entries, buckets, entries[_PREDICTIONS].newer, _EXPIRED)
    while entries[_LABELS].number:
        _forget_oldest(entries, buckets, _LABELS)
        state.expired_labels += 1


@kernel
def _index_all(entries: Records, buckets: Any, used: int) -> None:
    for at in range(_QUEUES, used):
        if entries[at].in_bucket >= 0:
            _index(entries, buckets, at)


@kernel
def _enqueue_all(entries: Records, used: int) -> None:
    for at in range(_QUEUES, used):
        _enqueue(entries, min(entries[at].kind, _DONE), at)


@kernel
def _walk(entries: Records, queue: int) -> Ints:
    order, at = np.empty(entries[queue].number, np.int64), queue
    for i in range(len(order)):
        at = order[i] = entries[at].newer
    return order


class Join(Saved):
    """Its owner validates the lines, and has done with one `offer`'s entries before the next."""

    def __init__(self, max_pending: int, wait: timedelta | None, assume_normal: bool) -> None:
        if not isinstance(max_pending, (int, Integral)) or max_pending < 1:
            raise UsageError(f"max_pending must be a whole number above 0, not {max_pending!r}")
        self.max_pending, self.wait, self.assume_normal = max_pending, wait, assume_normal
        self._states = np.zeros(1, _STATE)
        state = self._states[0]
        state.max_pending = min(max_pending, 2**40)  # More than any memory, but safe to multiply.
        state.wait = 0 if wait is None else as_span(wait, "wait")
        state.assume_normal = assume_normal
        self._clock = StreamClock(state.wait + 1)
        self._entries: Records
        self._buckets: Any
        self._load(np.zeros(0, _ENTRY))

    @property
    def reach(self) -> int:
        """How many predictions back a change can have a number."""
        return _REACH * int(self._states[0].max_pending)

    @property
    def size(self) -> int:
        """The entries that there is room for."""
        return len(self._entries)

    @property
    def used(self) -> int:
        """Every entry so far is below this."""
        return int(self._states[0].used)

    @property
    def predictions(self) -> int:
        return int(self._states[0].predictions)

    @property
    def strays(self) -> int:
        return self._clock.strays

    def offer(self, lines: Ints) -> tuple[Ints, Changes]:
        """Take lines, each with a prediction, a label or both.

        Returns the entry of each line's prediction, or 0 for none or a repeat, and the changes.
        """
        self.reserve(len(lines))
        if self.wait and not self._clock.candidates[0].events and lines[:, PREDICTS].any():
            # Predictions that were saved with no wait begin theirs now.
            self._entries["since"][: self.used] = lines[lines[:, PREDICTS].argmax(), TIME]
        taken, changes = np.empty(len(lines), np.int64), np.empty((5, 2 * len(lines)), np.int64)
        count = offer_lines(*self.loan, lines, taken, changes)
        return taken, Changes._make(changes[:, :count])

    @property
    def loan(self) -> Loan:
        """The first arguments of `offer_lines`."""
        own = self._states, self._entries, self._buckets
        return *own, self._clock.states, self._clock.candidates

    def add_counts(self, other: "Join") -> None:
        for name in COUNTS:
            self._states[name] += other._states[name]

    def expire_all(self) -> None:
        _expire_all(self._states[0], self._entries, self._buckets)

    def counts(self) -> dict[str, int]:
        """What became of the predictions and labels so far."""
        state, sizes = self._states[0], self._entries["number"]
        counts = {"pending": int(sizes[_PREDICTIONS]), "pending_labels": int(sizes[_LABELS])}
        counts |= dict(zip(COUNTS, state.item(), strict=False))
        if first := _first_after_pause(state, self._clock.states[0], self._clock.candidates[0]):
            # They have expired if the pause is real, but are kept in case it is not.
            overdue = int(np.searchsorted(sizes[_walk(self._entries, _PREDICTIONS)], first))
            counts["pending"] -= overdue
            counts["expired"] += overdue
        return counts

    def held(self) -> Ints:
        """The entries in use, in the order in which they are saved."""
        return np.concatenate([_walk(self._entries, q) for q in (_PREDICTIONS, _LABELS, _DONE)])

    def names(self) -> Ints:
        """The `KEY` of every entry in use, and its `ID` if that takes one column."""
        held = self._entries[self.held()]
        return np.concatenate([held["id"][held["id_too"] == 0], held["key"]])

    def reserve(self, more: int) -> None:
        if (room := _room(self._states[0], self._entries)) < 2 * more:
            # Spare entries take no memory until they are used, and each move costs much.
            needed, most = self.size - room + 2 * more, 3 * self.max_pending + 4 * more + _QUEUES
            size = max(min(_GROWTH * needed, most), needed, self.used)
            self._adopt(grown(self._entries[: self.used], size))

    def _adopt(self, entries: Records) -> None:
        buckets = np.zeros(2 ** len(entries).bit_length(), np.int32)
        if self.used > _QUEUES:  # Or a first start would compile one more kernel.
            _index_all(entries, buckets, self.used)
        self._entries, self._buckets = entries, buckets

    def _load(self, entries: Records) -> None:
        self._entries = np.concatenate([np.zeros(_QUEUES, _ENTRY), entries], dtype=_ENTRY)
        self._entries["older"][:_QUEUES] = self._entries["newer"][:_QUEUES] = range(_QUEUES)
        self._states[0].used = len(self._entries)
        if len(entries):
            _enqueue_all(self._entries, len(self._entries))
        self._adopt(self._entries)

    def to_saved(self) -> dict[str, Any]:
        entries, state = self._entries[self.held()], self._states[0]
        return {
            "counts": {name: int(state[name]) for name in (*COUNTS, "predictions")},
            "entries": {name: entries[name] for name, _ in _SAVED},
            "clock": self._clock.to_saved(),
        }

    def restore(self, saved: State) -> None:
        """The entries of `held` then stand for those that it gave when this was saved."""
        for name in (*COUNTS, "predictions"):
            self._states[0][name] = saved["counts"][name]
        if self.wait:
            self._clock.restore(saved["clock"])
        entries = np.zeros(len(saved["entries"]["kind"]), _ENTRY)
        for name, _ in _SAVED:
            entries[name] = saved["entries"][name]
        if ((entries["kind"] < 0) | (entries["kind"] > _SPENT) | (entries["scoped"] > 1)).any():
            raise ValueError("an id is of no known kind")
        self._load(entries)


def first_release_ids(saved: dict[str, Any]) -> list[Any]:
    """The ids of a join that the first release saved, in the order of `from_first_release`."""
    return [*saved["ids"], *saved["labels"][0], *saved["closed"][0]]


def from_first_release(saved: dict[str, Any], ids: Ints, wait: timedelta | None) -> dict[str, Any]:
    """Such a join as `to_saved` gives it now. `ids`, of shape (n, 2), has the predictions first.

    That release kept nothing of an event once it was scored, so those cannot be corrected.
    """
    waiting, early, labelled = len(saved["ids"]), saved["labels"][1], saved["closed"][1]
    entries = np.zeros(len(ids), _ENTRY)
    entries["id"], entries["id_too"] = ids.T
    entries["kind"][waiting:] = [_EARLY] * len(early) + [
        _SPENT if x else _EXPIRED for x in labelled
    ]
    entries["label"] = [UNLABELLED] * waiting + early + [UNLABELLED] * len(labelled)
    entries["number"][:waiting] = range(waiting)
    entries["since"][:waiting] = [since or 0 for since in saved["since"]]
    times = [] if saved["now"] is None else [*saved["since"], saved["now"]]
    span = 1 + (0 if wait is None else as_span(wait, "wait"))
    return {
        "counts": dict.fromkeys(COUNTS, 0) | saved["counts"] | {"predictions": waiting},
        "entries": {name: entries[name] for name, _ in _SAVED},
        "clock": StreamClock.after(span, np.array(times, np.int64)).to_saved(),
    }
