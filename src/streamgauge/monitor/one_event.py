"""One event's way through the clock and the lanes, in compiled code.

It works on the loan of `SingleEvents`, and leaves the event in that one's next free place.
"""

import math
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED
from streamgauge._compiled.buffers import array_at
from streamgauge._compiled.fingerprints import fingerprint_at
from streamgauge._compiled.jit import brief, inline
from streamgauge._compiled.loans import borrowed, is_lent, kind_of, words_of
from streamgauge._compiled.methods import (
    Ref,
    call_method,
    done,
    flag,
    is_bool,
    is_float,
    is_none,
    kept,
    list_item,
    list_size,
    new,
    number,
    read_features,
    read_numbers,
    release,
    text_of,
    value_under,
)
from streamgauge._keys import KeyTable, touch_one
from streamgauge._time import clock
from streamgauge._time.spans import read_time
from streamgauge.alerts import budget, episodes, silence
from streamgauge.detectors.bank import NO_LOAN
from streamgauge.detectors.one_event import answer_at
from streamgauge.scoring import join
from streamgauge.sources.batch import NO_ALARM
from streamgauge.sources.cells import PADDING

# The rows of the waiting events' floats, whole numbers and bytes, and of a lane's floats and bytes.
STAMP, TIME, NOW, WATCHED = range(4)
ROW, ORDINAL = range(2)
JUDGED, TRUTH, MISSING = range(3)
SCORE, SINCE, SECONDS = range(3)
ALARM, FLAGS = range(2)

IN_PYTHON, COMPILED, OUTSIDE = range(3)  # Where a lane's scores come from.
# Events that are `DUE` must be counted to find their pages. One `STAMPED` has yet to be judged.
UNTAKEN, QUIET, PAGED, DUE, STAMPED = range(-1, 4)
# Where labels come by id, the loan's list goes on with these. A line is four items of `_LINES`.
_LINES, _IDS, _KEYS = range(2, 5)
MOST_ITEMS = 4 * 60_000
ADD = "append", "setdefault"
_PADDING = tuple(PADDING.encode())

NO_ROWS = np.zeros((0, 0)), np.zeros(0)
_COLUMNS = np.zeros((0, 0)), np.zeros((0, 0), np.int64), np.zeros((0, 0), np.int8)
NO_JOIN = join.Join(1, None, False).loan
_LANE = kind_of(
    (
        (IN_PYTHON, NO_LOAN, 0.0, 0),  # The last two are an outside tool's threshold and order.
        (NO_ROWS[0], 0.0, 0.0),  # The budget.
        (*NO_ROWS, (0.0, 0.0, 0.0)),  # The alerter.
        _COLUMNS[::2],
    )
)
_LOAN = kind_of(
    (
        (*_COLUMNS, np.zeros(1, np.int64)),  # The events that wait, and how many they are.
        (np.zeros(0), 0, np.zeros(0, np.int64)),  # The values, and how to find them in a dict.
        # Rows; the `form`s; whether times are needed; training; paging flags; lanes `IN_PYTHON`.
        (0, 0, 0, 0, 0, 0),
        (0.0, 0.0),  # The origin of times that are numbers, and their unit or 0.
        KeyTable().loan,
        NO_ROWS,  # The clock.
        NO_ROWS,  # The silence.
        _COLUMNS[1],  # The lanes, laid out.
        NO_JOIN,
    )
)


@inline
def form(has_value: bool, labelled: bool, carries: bool) -> int:
    """A bit for each kind of event that a monitor is set up for apart."""
    return 1 << 4 * has_value + 2 * labelled + carries


@brief
def stamp(words: Any, row: int, time: float, truth: int, missing: bool) -> None:
    (floats, ints, bytes_, size), _, rules, _, _, keys, _, _, _ = borrowed(words, _LOAN)
    i = size[0]
    ordinal, floats[TIME, i], floats[NOW, i], floats[WATCHED, i] = clock.tick(
        keys[0], keys[1], row, time
    )
    floats[STAMP, i], ints[ROW, i], ints[ORDINAL, i] = time, row, ordinal
    bytes_[JUDGED, i], bytes_[TRUTH, i], bytes_[MISSING, i] = ordinal >= rules[3], truth, missing


@brief
def judge(words: Any, outside_alarm: int, outside_score: float) -> int:
    """As `Lane.detect` in each lane, after `stamp`. One `IN_PYTHON` has written its findings."""
    waiting, (values, _, _), rules, _, _, _, heard, lanes, _ = borrowed(words, _LOAN)
    floats, ints, bytes_, size = waiting
    i, outcome = size[0], QUIET
    row, ordinal, time, now = ints[ROW, i], ints[ORDINAL, i], floats[TIME, i], floats[NOW, i]
    for lane in range(len(lanes)):
        source, (slots, length, share), alerter, (scores, alarms) = borrowed(lanes[lane], _LANE)
        kind, (call_buffer, states), threshold, order = source
        alerts, totals, rule = alerter
        score, alarm = scores[SCORE, i], int(alarms[ALARM, i])
        if kind == COMPILED:
            _, score, raised = answer_at(
                call_buffer, states[row], values, time if time == time else 0.0
            )
            alarm = int(raised)
        elif kind == OUTSIDE:
            score = outside_score * order if order else abs(outside_score)
            alarm = outside_alarm if math.isnan(threshold) else int(score >= threshold)
        if len(slots):
            rank = -math.inf if bytes_[MISSING, i] else score
            alarm = int(budget.is_alarm(slots, length, share, row, now, rank, alarm != 0))
        flags, since, seconds, raised = 0, 0.0, 0.0, alarm == 1 and bytes_[JUDGED, i] != 0
        if raised or not episodes.is_idle(alerts, row):
            event = row, now, ordinal, score, raised
            flags, since, seconds = episodes.follow(alerts, totals, rule, *event)
        scores[SCORE, i], scores[SINCE, i], scores[SECONDS, i] = score, since, seconds
        alarms[ALARM, i], alarms[FLAGS, i] = alarm, flags
        outcome |= flags & rules[4] != 0
    size[0] = i + 1
    if not len(heard[0]):
        return outcome
    before = floats[NOW, i - 1] if i else math.nan
    return DUE if silence.is_due(heard[0], heard[1], row, now, before) else outcome


@inline
def as_carried(alarm: int, score: float) -> int:
    """An outside tool's alarm as a batch holds it. Below 0, it gave none."""
    return NO_ALARM if alarm < 0 and score == score else max(alarm, 0)


@inline
def take(loan: Ref, row: int, value: Ref, t: Ref, label: Ref, alarm: Ref, score: Ref) -> int:
    """For a compiled method: the outcome of an event, with the arguments of `Monitor.update`."""
    words = words_of(loan)
    if not is_lent(words, _LOAN):
        return UNTAKEN
    waiting, (values, names, order), rules, (origin, unit), keys = borrowed(words, _LOAN)[:5]
    rows, forms, timed, _, _, in_python = rules
    microseconds, absolute = read_time(t)
    time = math.nan if absolute < 0 else number(t) if is_float(t) else microseconds / 1e6
    if unit and not is_bool(t) and abs(number(t)) < math.inf:
        time = (number(t) - origin) * unit
    truth, raised, rank = flag(label), flag(alarm), number(score)
    fits = (
        0 <= row < rows
        and waiting[3][0] < waiting[0].shape[1]
        and forms & form(not is_none(value), truth >= 0, raised >= 0 or rank == rank) != 0
        and (time == time or (is_none(t) and not timed))
        and not (in_python and (raised >= 0 or rank == rank))
        and (truth >= 0 or is_none(label))
        and (raised >= 0 or is_none(alarm))
        and (abs(rank) < math.inf or is_none(score))
    )
    missing = raised < 0 and rank != rank
    if fits and len(values):
        held = kept(list_item(loan, 1))  # A dict's keys may run Python code, which ends the loan.
        fits = read_numbers(value, values) or read_features(value, names, order, values)
        missing = not abs(values[0]) < math.inf
        for j in range(len(values) if len(values) > 1 else 0):
            fits &= abs(values[j]) < math.inf  # The plain method tells of gaps.
        fits &= held == list_item(loan, 1)
        release(held)
    if not fits or (missing and truth >= 0 and list_size(loan) > _LINES):  # It may be a lone label.
        return UNTAKEN
    touch_one(keys, row)
    stamp(words, row, time, truth if truth >= 0 else UNLABELLED, missing)
    return STAMPED if in_python else judge(words, as_carried(raised, rank), rank)


@inline
def is_plain_id(loan: Ref, id: Ref) -> bool:
    """Whether labels come by id, there is room for a line, and the id needs no respelling."""
    address, size = text_of(id)
    text = array_at(address, (size,), np.uint8)
    plain = size > 0 and text[0] not in _PADDING and text[-1] not in _PADDING
    for byte in text:
        plain &= byte < 128
    return plain and list_size(loan) > _KEYS and list_size(list_item(loan, _LINES)) < MOST_ITEMS


@inline
def is_new_id(loan: Ref, id: Ref) -> bool:
    """Whether the `id` has surely not come before. Where labels need none, None is new."""
    if is_none(id):
        return list_size(loan) <= _LINES
    if not (is_plain_id(loan, id) and is_lent(words_of(loan), _LOAN)):
        return False
    (text, size), table = text_of(id), borrowed(words_of(loan), _LOAN)[-1]
    first, second = fingerprint_at(text, text + size)
    return not (value_under(list_item(loan, _IDS), id) or join.knows(table, first, second))


@inline
def add_line(loan: Ref, add: tuple[Ref, Ref], id: Ref, row: int, truth: int, predicts: bool) -> Ref:
    """For the key of that `row`, or below 0 for none. `add` is `ADD`. No Python code runs."""
    own = new(truth), new(predicts)
    for item in (id, list_item(list_item(loan, _KEYS), row), *own):
        release(call_method(list_item(loan, _LINES), add[0], (item,)))
    return done(call_method(list_item(loan, _IDS), add[1], (id,)), own)
