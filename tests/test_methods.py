"""Compiled methods behave as the plain ones, and no misuse of them crashes or leaks.

This file imports little, so that it is quick to run on every version of Python.
"""

import copy
import gc
import inspect
import itertools
import json
import math
import os
import pickle
import pydoc
import subprocess
import sys
import threading
import weakref
from datetime import timedelta
from fractions import Fraction
from itertools import permutations, product
from types import MethodDescriptorType

import numpy as np
import pytest

import streamgauge as sg
from streamgauge._compiled import methods as _methods
from streamgauge._compiled.jit import COMPILING
from streamgauge._compiled.methods import DECLINED, call_method, floats, new, read_numbers
from streamgauge.metrics.formulas import CELLS, METRICS

compiling = pytest.mark.skipif(not COMPILING, reason="NUMBA_DISABLE_JIT leaves the plain methods")

WAYS = [{}, {"window": 3}, {"half_life": 2.5}, {"window": timedelta(seconds=3)}]
ODD = [True, False, 0, 1, 2, -1, 0.0, -0.0, 1.0, 0.5, 2**70, 10**400, math.nan, math.inf, None, "1"]
ODD += [np.True_, np.False_, np.int8(1), np.uint8(0), np.int64(1), np.int32(3), np.uint64(1)]
ODD += [np.float32(1), np.float64(0.25), np.float64("nan"), Fraction(1), 1j, [1], np.array(1)]


def figures(scorer):
    return [getattr(scorer, name) for name in CELLS + METRICS]


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (TypeError, sg.DataError, sg.UsageError) as error:
        return type(error), str(error)


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_one_event_of_any_type_counts_as_in_a_batch_or_is_refused_as_there(way):
    for place, value in itertools.product(range(3), ODD):
        event = [True, False, 1.0]
        event[place] = value
        one, batch = sg.Scorer(**way), sg.Scorer(**way)
        columns = np.empty((3, 1), object)
        for column, item in zip(columns, event, strict=True):
            column[0] = item
        refused = outcome(one.update, *event, 0), outcome(batch.update_many, *columns, [0])
        assert (refused[0] is None) == (refused[1] is None), event
        assert figures(one) == figures(batch), event
        assert one.metrics() == tuple(one.to_dict()[name] for name in METRICS)


def test_arguments_go_by_position_or_by_name():
    scorer = sg.Scorer()
    scorer.update(1, y_pred=0)
    scorer.update(w=2, y_pred=1, y_true=0, t=None)
    scorer.update(**{"".join(["y_", "true"]): 1, "y_pred": 1, "w": 4})  # A name not interned.
    scorer.update(0, 0, 9.0, "ignored")
    scorer.revert(y_pred=0, y_true=0)
    assert figures(scorer)[:4] == [4, 2, 1, 8]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "missing 2"),
        ((1,), {"w": 1}, "missing 1"),
        ((1,) * 500, {}, "501 were given"),
        ((1, 1), {"y_true": 1}, "multiple values"),
        ((1, 1), {"weight": 1}, "unexpected keyword"),
    ],
)
def test_a_call_that_does_not_fit_gets_pythons_own_error(args, kwargs, message):
    scorer = sg.Scorer()
    with pytest.raises(TypeError, match=message):
        scorer.update(*args, **kwargs)
    assert not any(figures(scorer))


@compiling
def test_help_and_signatures_survive():
    parameters = inspect.signature(sg.Scorer().update).parameters
    assert isinstance(sg.Scorer.update, MethodDescriptorType)
    assert (list(parameters), parameters["w"].default) == (["y_true", "y_pred", "w", "t"], 1.0)
    text = pydoc.plain(pydoc.render_doc(sg.Scorer))
    assert "Count one event, with weight" in text
    assert "the harmonic mean of precision and recall" in text


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_copy_goes_on_by_itself(twin, way):
    first, whole = sg.Scorer(**way), sg.Scorer(**way)
    first.update(1, 1, t=0)
    second = twin(first)
    second.update(0, 1, t=1)
    second.update_many([1], [0], t=[2])
    whole.update_many([1, 0, 1], [1, 1, 0], t=[0, 1, 2])
    assert figures(first)[:4] == [1, 0, 0, 0]
    del first
    assert figures(second) == figures(whole)


class Audited(sg.Scorer):
    def __init__(self, name, **way):
        super().__init__(**way)
        self.name, self.calls = name, 0

    def update(self, y_true, y_pred, w=1.0, t=None):
        self.calls += 1
        super().update(y_true, y_pred, w, t)

    def reset(self):
        self.tp = self.fp = self.fn = self.tn = 0.0

    @property
    def f2(self):
        return 5 * self.precision * self.recall / (4 * self.precision + self.recall)


def test_a_subclass_may_override_add_and_assign():
    scorer = Audited("mine")
    scorer.update(1, 1)
    scorer.update(1, 0)
    for twin in (copy.copy(scorer), pickle.loads(pickle.dumps(scorer))):
        assert (twin.name, twin.calls, twin.f2) == ("mine", 2, pytest.approx(5 / 9))
    scorer.reset()
    assert not any(figures(scorer))
    recent = Audited("recent", window=1)
    recent.update(1, 1)
    recent.update(1, 0)
    assert recent.recall == 0
    for refused in (lambda: setattr(scorer, "f1", 1.0), lambda: delattr(scorer, "tp")):
        with pytest.raises(AttributeError):
            refused()


@pytest.mark.parametrize(("cls", "figure"), [(sg.Scorer, "f1"), (sg.RollingAUC, "value")])
def test_an_unmade_or_wrong_object_raises(cls, figure):
    cls().update(1, 1)
    careless = type("Careless", (cls,), {"__init__": lambda self: None})
    for unmade in (cls.__new__(cls), careless()):
        with pytest.raises(AttributeError):
            unmade.update(1, 1)
        with pytest.raises(AttributeError):
            getattr(unmade, figure)
    for wrong in (None, 1, object(), sg.MulticlassScorer(), cls):
        with pytest.raises((TypeError, AttributeError)):
            cls.update(wrong, 1, 1)
        with pytest.raises((TypeError, AttributeError)):
            vars(cls)[figure].__get__(wrong or 0)


def test_init_may_run_again():
    scorer = sg.Scorer(window=10**6)
    update = scorer.update
    scorer.__init__(window=1)
    update(1, 1)
    update(1, 0)
    assert figures(scorer)[:4] == [0, 0, 1, 0]


def at_once(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@compiling
@pytest.mark.usefixtures("hasty_threads")
def test_two_threads_on_one_object():
    rng = np.random.default_rng(0)
    truth, scores = rng.random(500) < 0.5, rng.random(500)
    plain, recent, auc = sg.Scorer(), sg.Scorer(window=300), sg.RollingAUC(300)

    def singly():
        for y, score in list(zip(truth.tolist(), scores.tolist(), strict=True)) * 100:
            plain.update(y, y)
            recent.update(y, y)
            auc.update(y, score)

    def in_batches():
        for _ in range(300):
            recent.update_many(truth, truth)
            auc.update_many(truth, scores)

    at_once(singly, singly, in_batches, in_batches)
    assert plain.tp + plain.tn == 100_000
    alone = sg.RollingAUC(300)
    for each in (auc, alone):
        each.update_many(truth, scores)
    assert auc.value == alone.value


def test_a_keys_event_of_any_type_counts_as_in_a_batch_or_is_refused_as_there():
    for key, label in product(["a", 1, 1.0, True, np.str_("a"), ("a",), None, math.nan], ODD):
        one, batch = sg.KeyedScorer(), sg.KeyedScorer()
        one.update_many(["a", 1], [0, 0], [0, 0])
        batch.merge(one)
        labels = np.empty(1, object)
        labels[0] = label
        refused = outcome(one.update, key, label, 1), outcome(batch.update_many, [key], labels, [1])
        assert (refused[0] is None) == (refused[1] is None), (key, label)
        assert {k: figures(one[k]) for k in one} == {k: figures(batch[k]) for k in batch}


def test_a_keyword_only_parameter_stays_so():
    hosts = sg.KeyedScorer()
    hosts.update("a", 1, 1, t=5)
    with pytest.raises(TypeError, match="5 were given"):
        hosts.update("a", 1, 1, 5)
    assert inspect.signature(hosts.update).parameters["t"].kind is inspect.Parameter.KEYWORD_ONLY
    for twin in copy.deepcopy(hosts), pickle.loads(pickle.dumps(hosts)):
        twin.update("a", 1, 1), twin.update("b", 1, 1), twin.update("b", 1, 1)
        assert (twin["a"].tp, twin["b"].tp, hosts.pooled.tp) == (2, 2, 1)


def blocks_in_use():
    """Less the names that CPython's cache of attributes keeps, which may be hundreds."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()
    return sys.getallocatedblocks()


def assert_no_leak(work, calls, watched):
    work(100)
    blocks, references = blocks_in_use(), [sys.getrefcount(each) for each in watched]
    work(calls)
    assert blocks_in_use() - blocks < 500
    after = [sys.getrefcount(each) for each in watched]
    assert after == pytest.approx(references, abs=500)


@compiling
def test_ten_million_calls_leak_nothing():
    scorer, auc, metric, weight = sg.Scorer(), sg.RollingAUC(8), sg.river.F1(0.5), 1.5

    def work(calls):
        for _ in range(calls // 10):
            scorer.update(True, np.False_)
            scorer.update(1, y_pred=1.0, w=weight)
            scorer.revert(1, 1, weight)
            auc.update(False, weight)
            metric.update(y_true=True, y_pred=weight)
            scorer.f1, scorer.tp, scorer.metrics(), auc.value, metric.get()

    watched = [None, True, False, np.False_, weight, scorer, auc, scorer._cells, auc._tree]
    assert_no_leak(work, 10_000_000, [*watched, metric.scorer, metric.threshold])


@compiling
def test_time_windows_keys_and_late_labels_leak_nothing():
    recent, hosts = sg.Scorer(window=timedelta(seconds=9)), sg.KeyedScorer()
    late, weight, key, ticks = sg.LateLabels(max_pending=9), 1.5, "db", itertools.count()

    def work(calls):
        for tick in itertools.islice(ticks, calls):
            recent.update(1, 0, weight, t=tick)
            outcome(recent.update, 1, 0, weight, t=key)
            hosts.update(key, 1, 0)
            late.predict(tick, 1)

    watched = [None, weight, key, 2, recent._cells, recent._scored, hosts._rows, hosts._tally]
    assert_no_leak(work, 100_000, watched)


@compiling
def test_a_later_process_loads_machine_code_without_getting_ready_to_compile():
    script = """
import sys
import streamgauge as sg
detector = sg.detectors.Gaussian()
sg.Scorer().update(1, 1), detector.run([1.0, 2.0]), detector.step(1.0), detector.step(1.0)
print("numba.np.arraymath" in sys.modules)
"""
    run(script)
    assert run(script) == ["False"]


def test_calls_that_python_takes_leak_nothing():
    scorer, unmade, odd = sg.Scorer(), sg.Scorer.__new__(sg.Scorer), Fraction(1)

    def work(calls):
        for _ in range(calls):
            scorer.update(odd, y_pred=odd)
            outcome(scorer.update, 2, odd)
            outcome(scorer.update, odd)
            scorer.tp = odd
            assert not hasattr(unmade, "f1")

    assert_no_leak(work, 3000, [None, odd, scorer, unmade, scorer._cells])


@compiling
def test_batches_and_reads_compile_no_method():
    script = """
import streamgauge as sg
scorer = sg.Scorer()
scorer.update_many([1] * 999, [1] * 999)
print(scorer.f1, *(type(vars(sg.Scorer)[name]).__name__ for name in ("update", "f1")))
"""
    assert run(script) == ["1.0", "_DeferredMethod", "_DeferredProperty"]


def test_with_no_compiler_the_methods_are_plain():
    script = """
import streamgauge as sg
scorer, auc = sg.Scorer(window=2), sg.RollingAUC()
for y, score in [(1, 0.1), (0, 0.2), (1, 0.9)]:
    scorer.update(y, score > 0.5)
    auc.update(y, score)
print(scorer.f1, auc.value, type(sg.Scorer.update).__name__)
"""
    assert run(script, NUMBA_DISABLE_JIT="1") == ["1.0", "0.5", "function"]


def test_keys_and_logs_work_with_the_jit_off():
    script = (
        "import streamgauge as sg; monitor = sg.Monitor('gaussian', key='key')\n"
        "monitor.update_many({'key': ['a', 'b', 'a'], 'value': [1.0, 2.0, 3.0]})\n"
        "print(monitor.snapshot()['events'], len(sg.logs.LogReader('syslog', window=3).close()))"
    )
    assert run(script, NUMBA_DISABLE_JIT="1") == ["3", "0"]


def _sum(room, x):
    values = floats(room)
    if not len(values) or not read_numbers(x, values):
        return DECLINED
    if values[0] < 0:
        raise ValueError("below zero")
    return new((values[0] + values[len(values) - 1], True))


def _features(room, keys, order, x):
    read = _methods.read_features(x, keys, _methods.own_array(order, np.int64, ()), floats(room))
    return new(True) if read else DECLINED


def _ask(other, keys, order, room, name, x):
    if not _methods.read_features(x, keys, _methods.own_array(order, np.int64, ()), floats(room)):
        return DECLINED
    return call_method(other, name, (room,))


def _peek(other, slot):
    return new(len(floats(_methods.slot_of(other, slot))))


def column(*places):
    return np.array(places, np.int64)


class Box:
    __slots__ = ("lid", "things")


class Probe:
    """Its plain methods answer "plain", to show which way a call went."""

    __slots__ = ("__dict__", "keys", "order", "other", "room")

    def __init__(self, width=2):
        self.order = column(*range(width))

    @_methods.compiled(_peek, "other", constants=(Box.things,))
    def peek(self):
        return "plain"

    @_methods.compiled(_sum, "room")
    def sum(self, x):
        return "plain"

    @_methods.compiled(_ask, "other", "keys", "order", "room", constants=("hear",))
    def ask(self, x):
        return "plain"

    @_methods.compiled(_features, "room", "keys", "order")
    def features(self, x):
        return "plain"

    def hear(self, event):
        return event


def read_only(array):
    array.flags.writeable = False
    return array


@compiling
def test_only_arrays_that_can_be_used_in_place_are():
    probe, pair = Probe(), np.array([1.0, 2.0])
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    odd = [pair.astype(">f8"), pair.astype("f4"), pair.astype(int), pair.astype(object), unaligned]
    odd += [np.ones(4)[::2], np.ones((2, 1)), np.array(1.0), np.ma.array(pair), None, "12", b"12"]
    probe.room = pickle.loads(pickle.dumps(pair))
    for x in [(1, 2.0), [True, np.float32(2)], pair, read_only(pair.copy())]:
        assert probe.sum(x) == (3, True)
    for x in [*odd, 1.0, (), (1,), [1, 2, 3], (1, None), [[1], [2]], np.ones(3), np.ones(0)]:
        assert probe.sum(x) == "plain"
    for probe.room in [*odd, read_only(pair.copy())]:
        assert probe.sum((1, 2)) == "plain"
    probe.room = np.zeros(1)
    assert probe.sum(4) == (8, True)
    assert math.isnan(probe.sum(math.nan)[0])
    with pytest.raises(ValueError, match="below zero"):
        probe.sum(-1)


@compiling
def test_a_dicts_numbers_are_read_into_an_array():
    probe = Probe()
    probe.room, probe.keys = np.zeros(2), ("b", "a")
    assert probe.features({"a": 1, "b": math.nan, "c": None}) is True
    assert probe.room.tolist() == pytest.approx([math.nan, 1], nan_ok=True)
    for x in [{}, {"b": 2}, {"a": "1", "b": 2}, [1, 2]]:
        assert probe.features(x) == "plain"
    for probe.keys in [None, ("a",), ["b", "a"], ("a", [])]:
        assert probe.features({"a": 1, "b": 2}) == "plain"
    probe.room, probe.keys, probe.order = np.zeros(1), None, column(0)
    assert probe.features({}) == probe.features({"a": 1, "b": 2}) == "plain"
    assert (probe.features({"any": 7}), probe.room[0]) == (True, 7)


@compiling
def test_a_guess_at_a_dicts_order_changes_no_value():
    probe = Probe()
    probe.room, probe.keys = np.zeros(3), ("one", "two", "three")
    items = {"one": 1, "two": 2, "three": 3, "other": 4}.items()
    for order, listed in product(permutations(range(3)), permutations(items)):
        for x in dict(listed), json.loads(json.dumps(dict(listed))):  # The same keys; equal ones.
            probe.order, probe.room[:] = column(*order), 0
            assert (probe.features(x), probe.room.tolist()) == (True, [1, 2, 3])
    unfit = [np.arange(3, dtype=kind) for kind in (np.int32, object)] + [np.arange(3)[:, None]]
    for probe.order in [column(0, 1, 3), column(0, -1, 2), column(0, 1), None, *unfit]:
        assert probe.features(dict(items)) == "plain"


@compiling
def test_a_slot_is_read_only_from_an_object_that_has_it():
    probe, full = Probe(), type("Crate", (Box,), {})()
    probe.other, full.things = full, np.zeros(5)
    assert probe.peek() == 5
    for probe.other in [Box(), Probe(), None, 1.5, Box]:
        assert probe.peek() == 0


@compiling
def test_a_dict_is_read_by_its_keys_and_passed_on():
    probe, value = Probe(), 1.5
    probe.other, probe.keys, probe.room = Probe(), ("b", "a"), np.zeros(2)
    assert probe.ask(x={"a": 1, "b": 2, "c": 3}).tolist() == [2, 1]
    assert probe.ask({"b": 2}) == probe.ask([1, 2]) == "plain"

    def work(calls):
        for _ in range(calls):
            assert probe.ask({"a": value, "b": value}) is probe.room
            assert probe.ask({"b": value}) == "plain"

    assert_no_leak(work, 10_000, [value, probe.other, probe.room])
    probe.other = 5
    with pytest.raises(AttributeError, match="hear"):
        probe.ask({"a": 1, "b": 2})


@compiling
def test_a_slots_value_outlives_a_call_that_drops_it():
    class Other:
        def hear(self, event):
            return event

    class Key:
        def __hash__(self):
            if hasattr(probe, "other"):
                del probe.other, probe.keys
                alive.append(other() is not None)
            return 0

    probe, key, alive = Probe(width=1), Key(), []
    x = {"first": 0, key: 1}
    probe.other, probe.keys = Other(), (key,)
    probe.room = np.zeros(1)
    other = weakref.ref(probe.other)
    assert probe.ask(x).tolist() == [1]
    assert (alive, other()) == ([True], None)
