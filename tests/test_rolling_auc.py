import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import streamgauge as sg
from streamgauge.scoring import rolling_auc

scores = st.sampled_from([-math.inf, -0.0, 0.0, 0.5, math.inf]) | st.floats(allow_nan=False)
streams = st.lists(st.tuples(st.booleans(), scores), min_size=30, max_size=120)


def naive(events):
    pairs = [(a > b) + (a == b) / 2 for y, a in events for z, b in events if y and not z]
    return sum(pairs) / len(pairs) if pairs else 0.0


@given(streams, st.integers(1, 25))
def test_each_event_equals_a_count_of_pairs(events, window):
    auc = sg.RollingAUC(window)
    for i, event in enumerate(events, 1):
        auc.update(*event)
        held = events[:i][-window:]
        assert (auc.value, auc.defined) == (naive(held), len({y for y, _ in held}) == 2)


@given(events=streams, window=st.integers(1, 40), cut=st.integers(0, 120))
def test_batches_and_a_stop_equal_the_whole(tmp_path_factory, events, window, cut):
    auc, path = sg.RollingAUC(window), tmp_path_factory.getbasetemp() / "auc.sg"
    for part in (events[:cut], events[cut:]):
        auc.update_many([y for y, _ in part], [score for _, score in part])
        sg.save(auc, path)
        auc = pickle.loads(pickle.dumps(sg.load(path)))
    assert auc.value == naive(events[-window:])


@pytest.mark.parametrize("decimals", [1, 3, 15])
def test_agrees_with_sklearn(decimals):
    rng = np.random.default_rng(0)
    truth = rng.random(30_000) < 0.1
    values = (rng.normal(size=30_000) + truth).round(decimals)
    auc = sg.RollingAUC(window=10_000)
    for start in range(0, 30_000, 3000):
        auc.update_many(truth[start : start + 3000], values[start : start + 3000])
    assert auc.value == pytest.approx(roc_auc_score(truth[-10_000:], values[-10_000:]), rel=1e-12)


def test_rising_scores_leave_the_tree_shallow():
    auc = sg.RollingAUC(window=4096)
    for start in range(0, 20_000, 1000):
        auc.update_many(np.arange(1000) % 2, np.arange(start, start + 1000))
    nodes, depth = np.arange(rolling_auc._FIRST, len(auc._tree)), 0
    while len(nodes := nodes[nodes != rolling_auc._TOP]):
        nodes, depth = auc._tree[nodes, rolling_auc._PARENT], depth + 1
    assert depth < 3 * 12


@pytest.mark.parametrize(
    ("truth", "values", "expected"),
    [([0, 0, 1, 1], [0.91, 0.92, 0.98, 0.99], 1.0), ([0, 1], [0.5, 0.5], 0.5)],
)
def test_close_and_tied_scores(truth, values, expected):
    auc = sg.RollingAUC()
    auc.update_many(truth, values)
    assert auc.value == expected


@pytest.mark.parametrize(("y", "score"), [(2, 0.5), (1, math.nan), (1, None), (1, "0.5")])
def test_a_bad_event_changes_nothing(y, score):
    auc = sg.RollingAUC(3)
    before = pickle.dumps(auc)
    with pytest.raises(sg.DataError):
        auc.update(y, score)
    with pytest.raises(sg.DataError, match=r"\[1\] is"):
        auc.update_many([0, y], [0.1, score])
    assert pickle.dumps(auc) == before


@given(streams, st.integers(1, 25), st.lists(st.tuples(st.integers(0, 29), st.booleans())))
def test_relabelled_events_count_and_leave_as_if_they_had_been_right(events, window, changes):
    auc = sg.RollingAUC(window)
    auc.update_many(*zip(*events, strict=True))
    auc.relabel_many([age for age, _ in changes], [y for _, y in changes])
    for age, y in changes:
        events[-1 - age] = y, events[-1 - age][1]
    for event in events[:window]:
        assert auc.value == naive(events[-window:])
        auc.update(*event)
        events.append(event)


@pytest.mark.parametrize("ages", [[-1], [0.5], [None], [0, 1]])
def test_a_bad_age_is_refused(ages):
    with pytest.raises(sg.DataError, match="ages"):
        sg.RollingAUC(3).relabel_many(ages, [True])
