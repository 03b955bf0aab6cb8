import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import streamgauge as sg
from tests.naive import windows as naive

WAYS = [{}, {"window": 1}, {"window": 4}, {"window": timedelta(seconds=9)}, {"half_life": 3}]
event = st.tuples(st.sampled_from(["a", "b", "é", 7]), st.booleans(), st.booleans())
streams = st.lists(st.tuples(event, st.integers(-12, 0)), min_size=20, max_size=80)
COLUMNS = [
    list,
    iter,
    np.array,
    pa.array,
    pd.Series,
    pl.Series,
    lambda keys: np.array(keys, object),
    lambda keys: pd.Series(keys, dtype="category"),
    lambda keys: pa.chunked_array([pa.array(keys * 2)[len(keys) : -1], keys[-1:]]),
]


def cells(scorer):
    return scorer.tp, scorer.fp, scorer.fn, scorer.tn


@pytest.mark.parametrize("way", WAYS, ids=str)
@given(stream=streams, cut=st.integers(0, 80))
def test_each_key_equals_a_recount(tmp_path_factory, way, stream, cut):
    events = [(*event, i + back) for i, (event, back) in enumerate(stream)]
    single, batched = sg.KeyedScorer(**way), sg.KeyedScorer(**way)
    for key, y, p, t in events:
        single.update(key, y, p, t=t)
    path = tmp_path_factory.getbasetemp() / "keyed.sg"
    for part in (events[:cut], events[cut:]):
        *columns, t = ([event[i] for event in part] for i in range(4))
        batched.update_many(*columns, t=t)
        sg.save(batched, path)
        batched = pickle.loads(pickle.dumps(sg.load(path)))
    assert list(single) == list(batched) == list(dict.fromkeys(key for key, *_ in events))
    assert single.late == batched.late
    now = max(t for *_, t in events)
    for key in single:
        own = [(y, p, 1, t) for k, y, p, t in events if k == key]
        expected = pytest.approx(naive.cells(own, now=now, **way))
        assert cells(single[key]) == expected
        assert cells(batched[key]) == expected


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("keys", [["x", "y", "x"], [5, 3, 5]])
def test_any_column_of_keys(column, keys):
    scorer = sg.KeyedScorer()
    scorer.update(keys[1], 0, 0)
    scorer.update_many(column(keys), [1, 1, 0], [1, 0, 1])
    assert [cells(scorer[key]) for key in keys[:2]] == [(1, 1, 0, 0), (0, 0, 1, 1)]
    assert {type(key) for key in scorer} == {type(keys[0])}


@pytest.mark.parametrize(
    "keys",
    [["a", None], pa.array(["a", None]), pd.Series(["a", None]), np.array([1, np.nan]), ["a", []]],
)
def test_a_missing_key_is_named_and_changes_nothing(keys):
    for scorer, more in [(sg.KeyedScorer(), [[1, 1]]), (sg.MulticlassScorer(), [])]:
        before = pickle.dumps(scorer)
        with pytest.raises(sg.DataError, match=r"\[1\] is"):
            scorer.update_many(keys, [1, 1], *more)
        assert pickle.dumps(scorer) == before


@pytest.mark.parametrize("batch", [(["a"], [2], [1]), (["a", "b"], [1], [1]), ("a", [1], [1])])
def test_a_bad_batch_adds_no_key(batch):
    scorer = sg.KeyedScorer()
    with pytest.raises(sg.DataError):
        scorer.update_many(*batch)
    assert len(scorer) == 0


@pytest.fixture
def hosts():
    scorer = sg.KeyedScorer()
    keys = ["quiet", "good", "good", "bad", "worse", "worse"]
    scorer.update_many(keys, [0, 1, 0, 1, 1, 0], [0, 1, 0, 0, 0, 1])
    return scorer


def test_views(hosts):
    assert cells(hosts.pooled) == (1, 1, 2, 2)
    assert [hosts.mean[name] for name in ("f1", "keys", "keys_without_anomaly")] == [1 / 3, 4, 1]
    assert hosts.worst() == [("worse", 0), ("bad", 0), ("good", 1)]
    assert hosts.worst(1, "fpr") == [("worse", 1)]
    for row in hosts.to_arrow().to_pylist():
        assert hosts[row.pop("key")].to_dict().items() >= row.items()
    with pytest.raises(KeyError):
        hosts["absent"]
    assert "absent" not in hosts


def test_views_of_nothing():
    scorer = sg.KeyedScorer()
    assert (scorer.pooled.f1, scorer.mean["f1"], scorer.worst()) == (0, 0, [])
    assert scorer.to_arrow().num_rows == 0


def test_means_cover_the_keys_whose_metric_is_defined():
    pods = sg.KeyedScorer(window=timedelta(seconds=30))
    pods.update("quiet", False, False, t=0)
    assert {"f1", "precision", "recall"} <= set(pods.mean["undefined"])
    pods.update_many(np.arange(3000), np.ones(3000), np.ones(3000), t=np.arange(3000))
    assert (pods.mean["f1"], pods.mean["defined"]["f1"]) == (1, 30)


def test_the_worst_key_is_the_one_that_does_most_harm():
    hosts = sg.KeyedScorer()
    hosts.update_many(np.arange(200), np.zeros(200), np.ones(200))
    hosts.update_many(["noisy"] * 501, [1] + [0] * 500, [1] * 501)
    hosts.update_many(["deaf"] * 4, [1] * 4, [1, 0, 0, 0])
    assert [key for key, _ in hosts.worst(3)] == ["noisy", "deaf", 0]
    assert hosts.worst(1, "recall") == [("deaf", 0.25)]


@pytest.mark.parametrize(("window", "f1"), [(None, 0.8), (timedelta(minutes=5), 0)])
def test_pods_that_come_and_go_are_all_counted(window, f1):
    pods, number = sg.KeyedScorer(window=window, max_keys=1000), np.arange(150_000)
    pods.update_many(number, np.ones(150_000), number < 100_000, t=number)
    assert (pods.pooled.f1, len(pods), pods.dropped) == (f1, 1000, 149_000)


@pytest.mark.parametrize("way", WAYS, ids=str)
@given(stream=streams, flips=st.lists(st.tuples(st.integers(0, 19), st.integers(0, 30))))
def test_dropped_keys_and_corrections_equal_a_recount(way, stream, flips):
    scorer, batched = (sg.KeyedScorer(**way, max_keys=2) for _ in range(2))
    held, events, receipts = {}, [], []  # Key -> its row and first event, idlest first.
    for t, ((key, y, p), _) in enumerate(stream):
        if key not in held:
            held[key] = held.pop(next(iter(held)))[0] if len(held) == 2 else len(held), t
        held[key] = held.pop(key)
        events.append([y, p, 1, t, held[key][0]])
        receipts.append(scorer.enter(key, y, p, t=t))
        for i in (i for i, delay in flips if i + delay == t):
            scorer = sg.KeyedScorer.from_saved(scorer.to_saved())
            events[i][0] = not events[i][0]
            scorer.relabel(receipts[i], *events[i][:2])
    y, p, _, t, _ = zip(*events, strict=True)
    batched.update_many([key for (key, *_), _ in stream], y, p, t=t)

    def recount(row, first=0):
        return naive.cells([e[:4] for e in events[first:] if e[4] == row], now=t[-1], **way)

    for found in scorer, batched:
        assert cells(found.pooled) == pytest.approx(np.add(recount(0), recount(1)))
        for key in held:
            assert cells(found[key]) == pytest.approx(recount(*held[key]))


def test_merge(hosts):
    other = sg.KeyedScorer()
    other.update_many([("eu", 1), "bad"], [1, 1], [1, 1])
    hosts.merge(other)
    assert (cells(hosts["bad"]), hosts["eu", 1].tp) == ((1, 0, 1, 0), 1)
    few = sg.KeyedScorer(max_keys=2)
    few.merge(hosts)
    other.merge(few)
    assert (cells(few.pooled), cells(other.pooled)) == ((3, 1, 2, 2), (5, 1, 2, 2))
    with pytest.raises(sg.UsageError):
        hosts.merge(sg.KeyedScorer(window=5))


@given(st.lists(st.tuples(*[st.sampled_from("abcde")] * 2), min_size=2), st.integers(0, 10))
def test_multiclass_agrees_with_sklearn(tmp_path_factory, pairs, cut):
    path = tmp_path_factory.getbasetemp() / "classes.sg"
    scorer, other = sg.MulticlassScorer(), sg.MulticlassScorer()
    for pair in pairs[:cut]:
        scorer.update(*pair)
    truth, predicted = (np.array(column) for column in zip(*pairs, strict=True))
    other.update_many(truth[cut:], predicted[cut:])
    sg.save(scorer, path)
    scorer = sg.load(path)
    scorer.merge(pickle.loads(pickle.dumps(other)))
    expected = sk.classification_report(truth, predicted, output_dict=True, zero_division=0)
    found = scorer.to_dict()
    assert found["accuracy"] == pytest.approx(expected["accuracy"])
    assert scorer.classes == sorted({*truth, *predicted})
    for ours, theirs in [("precision",) * 2, ("recall",) * 2, ("f1", "f1-score")]:
        assert getattr(scorer, f"macro_{ours}") == pytest.approx(expected["macro avg"][theirs])
        for name in scorer.classes:
            assert getattr(scorer[name], ours) == pytest.approx(expected[name][theirs])
            assert found["classes"][name][ours] == pytest.approx(expected[name][theirs])
