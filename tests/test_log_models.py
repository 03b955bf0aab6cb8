"""Encodings and session models."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import streamgauge as sg
from streamgauge.logs import (
    BY_NAME,
    Encoder,
    NextLog,
    Novel,
    Sessions,
    next_events,
    sequences,
    tfidf,
)
from streamgauge.logs.models import estimators, next_log, novel
from tests.naive import logs as naive

labelled = st.lists(
    st.tuples(st.text("aabcd", max_size=5), st.sampled_from([0, 0, 0, 1, None])),
    min_size=1,
    max_size=25,
)
ONLINE = [
    (Novel, naive.novel, {"rate": 0.0}),
    (Novel, naive.novel, {"rate": 0.3}),
    (NextLog, naive.next_log, {"window": 1, "top": 2}),
    (NextLog, naive.next_log, {"window": 3, "top": 1}),
]


@pytest.mark.parametrize(("cls", "slow", "settings"), ONLINE)
@given(labelled)
def test_kernel_equals_naive(cls, slow, settings, rows):
    sessions = Sessions.of(*zip(*rows, strict=True))
    found, normal = cls(**settings).run(sessions), []
    for i, events in enumerate(sessions.tolist()):
        score, alarm = slow(normal, events, **settings)
        assert (found.scores[i], found.alarms[i]) == (pytest.approx(score), alarm)
        normal += [events] * int(sessions.labels[i] != 1)


@pytest.mark.parametrize("cls", [Novel, NextLog])
@given(labelled, st.integers(0, 25))
def test_chunking_saving_and_looking_change_nothing(tmp_path_factory, cls, rows, cut):
    sessions = Sessions.of(*zip(*rows, strict=True))
    expected = np.array(cls().run(sessions))
    single = cls()
    for i in range(len(sessions)):
        single.detect(sessions), single.explain(sessions, i)
        assert np.array_equal(np.ravel(single.run(sessions[i])), expected[:, i])

    first, path = cls(), tmp_path_factory.getbasetemp() / "model.sg"
    first.fit(sessions[:cut])
    sg.save(first, path)
    assert np.array_equal(sg.load(path).run(sessions[cut:]), expected[:, cut:])


@pytest.mark.parametrize(("cls", "name"), [(Novel, "ids"), (Novel, "edges"), (NextLog, "links")])
def test_saved_state_that_points_outside_is_refused(cls, name):
    model = cls()
    model.fit(Sessions.of(["ab", "c"]))
    state = model.to_saved()
    state[name][-1] = 99
    with pytest.raises(ValueError, match="do not line up"):
        cls.from_saved(state)


def test_memory_is_bounded_and_the_common_is_kept(monkeypatch):
    monkeypatch.setattr(novel, "MAX_VECTORS", 8)
    monkeypatch.setattr(next_log, "MAX_ENTRIES", 30)
    # The kernels hold the real limits, so their Python source is run here.
    for module in (novel, next_log):
        monkeypatch.setattr(module, "_scan", getattr(module._scan, "py_func", module._scan))
    sessions = Sessions.of([["usual"]] * 3 + [[i] for i in range(100)])
    for model, most in ((Novel(), 8), (NextLog(top=30), 30)):
        with np.errstate(over="ignore"):
            model.fit(sessions)
            assert not model.detect(sessions[0]).alarms
        assert len(model.to_saved()["keys"]) <= most


def test_reasons_name_the_events():
    sessions = Sessions.of(["abc", "abc", "aaxb", "ab"])
    counts, order = Novel(), NextLog()
    counts.fit(sessions[:2]), order.fit(sessions[:2])
    assert counts.explain(sessions, 2) == [
        (3, "in no normal session"),
        (None, "length 4; normal sessions have 3 to 3"),
        (2, "0 here, 1 in the nearest normal session"),
        (0, "2 here, 1 in the nearest normal session"),
    ]
    assert order.explain(sessions, 2)[0] == (0, "not expected as event 2")
    assert order.explain(sessions, 3) == [(None, "ends where more was expected")]
    assert counts.explain(sessions, 0) == order.explain(sessions, 0) == []


@pytest.mark.parametrize("name", BY_NAME)
def test_every_named_model(name, need):
    deep = name in ("lstm", "transformer", "cnn")
    need(not deep or find_spec("torch"), 'needs PyTorch: pip install ".[deep]"')
    rows = ["abc", "abbc", "axx"] * 70
    sessions = Sessions.of(rows, labels=["x" in row for row in rows])
    model = BY_NAME[name](**{"steps": 30} if deep else {})
    model.fit(sessions[:-3] if model.supervised else sessions[sessions.labels == 0])
    scores, alarms = model.detect(sessions[-3:])
    assert alarms.tolist() == [False, False, True]
    assert scores.argmax() == 2
    with pytest.raises(sg.DataError, match="number their events differently"):
        model.detect(Sessions.of(["cba"]))


@pytest.mark.parametrize(
    "encoding", ["counts", "semantic", lambda texts: [[len(t)] for t in texts]]
)
@pytest.mark.parametrize("cells", [8, 1 << 20])
def test_estimators_take_each_encoding_dense_or_sparse(monkeypatch, encoding, cells):
    monkeypatch.setattr(estimators, "_DENSE_CELLS", cells)
    sessions = Sessions.of([["disk ok"], ["disk failed"]] * 5, labels=[0, 1] * 5)
    model = estimators.tree(encoding)
    model.fit(sessions[:8])
    assert model.detect(sessions[8:]).alarms.tolist() == [False, True]


@given(st.lists(st.text("abcd", max_size=6), min_size=1), st.integers(1, 4))
def test_encodings_equal_lists(rows, size):
    sessions = Sessions.of(rows)
    lists = sessions.tolist()
    assert sequences(sessions, size).tolist() == [(row + [-1] * size)[:size] for row in lists]

    contexts, targets, owners = next_events(sessions, size)
    assert list(zip(contexts.tolist(), targets, owners, strict=True)) == [
        (([-1] * size + row[:j])[-size:], [*row, -1][j], i)
        for i, row in enumerate(lists)
        for j in range(len(row) + 1)
    ]

    known = sorted(set(lists[0]))
    counts = [[*map(row.count, known), sum(e not in known for e in row)] for row in lists]
    assert Encoder(sessions[0]).counts(sessions).toarray().tolist() == counts
    assert sessions.tolist() == lists


def test_tfidf_equals_scikit_learn():
    train, test = ["disk <*> is full", "disk is ok ok", "link down"], ["disk down", "unheard of"]
    expected = TfidfVectorizer().fit(train).transform(train + test).toarray()
    assert tfidf(train)(train + test) == pytest.approx(expected)


def test_semantic_vectors_know_only_the_training_templates():
    alone = Sessions.of([["disk ok", "link ok"]])
    more = Sessions.of([["disk ok", "link ok"], ["disk on fire", "disk gone"]])
    vectors = Encoder(more[0]).semantic(more).toarray()
    assert np.array_equal(vectors[:1], Encoder(alone).semantic(alone).toarray())
    assert vectors[1].tolist() == [2, 0, 0]


def test_a_reason_names_no_unrelated_event():
    sessions, model = Sessions.of("abx"), Novel()
    model.fit(sessions[:2])
    assert model.explain(sessions, 2) == [(2, "in no normal session")]


@pytest.mark.parametrize(
    ("event", "every", "alarms"),
    [
        ("cache warmed", 2, 5),
        ("cache warmed", 40, 20),
        ("disk failed", 2, 20),
        ("got [503]", 2, 20),
    ],
)
@pytest.mark.parametrize("cut", [0, 7, 11])
def test_only_a_common_and_harmless_event_becomes_routine(tmp_path, event, every, alarms, cut):
    sessions = Sessions.of([["fine"]] + ([[event]] + [["fine"]] * (every - 1)) * 20)
    model = Novel(patience=4)
    model.fit(sessions[0])
    first = model.watch(sessions[1 : 1 + cut]).alarms
    sg.save(model, tmp_path / "model.sg")
    rest = sg.load(tmp_path / "model.sg").watch(sessions[1 + cut :]).alarms
    assert np.flatnonzero([*first, *rest]).tolist() == list(range(0, every * alarms, every))


def test_among_many_vectors_a_near_one_is_still_found():
    rng = np.random.default_rng(0)
    rows = rng.integers(60, size=(3000, 20))
    near = np.column_stack([rows[::30, 1:], rng.integers(60, size=100)])
    sessions, model = Sessions.of([*rows, *near]), Novel()
    model.fit(sessions[:3000])
    exact = [naive.distance(a.tolist(), b.tolist()) for a, b in zip(rows[::30], near, strict=True)]
    assert np.isclose(model.detect(sessions[3000:]).scores, exact).mean() >= 0.98
