"""Thinning against the rows that it stands for."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamgauge as sg
from streamgauge import metrics
from streamgauge.engine.sinks.trace import BUCKETS, FEATURES, RECALLS, Trace


def stream(rows):
    rng = np.random.default_rng(rows)
    truth = rng.random(rows) < 0.1
    scores = rng.normal(size=rows) + 2 * truth
    return rng.normal(size=rows), truth, scores, scores > 2


def thin(*columns):
    trace = Trace()
    trace.add(*columns)
    return trace.to_dict()


def exact_precision(truth, scores):
    curve = metrics.precision_recall_curve(truth, scores)
    return curve.precision[np.searchsorted(curve.recall, RECALLS - 1e-12)]


@pytest.mark.parametrize("rows", [1, BUCKETS, BUCKETS + 1, 30_001])
def test_a_bucket_holds_the_extremes_and_counts_of_its_rows(rows):
    values, truth, scores, alarms = stream(rows)
    trace = thin(values, truth, scores, alarms)
    buckets = [slice(start, start + trace["width"]) for start in range(0, rows, trace["width"])]
    assert min(rows, BUCKETS // 2) <= len(buckets) <= BUCKETS
    for thinned, column in ((trace["values"][0], values), (trace["scores"], scores)):
        assert thinned["low"] == [column[bucket].min() for bucket in buckets]
        assert thinned["high"] == [column[bucket].max() for bucket in buckets]
    for cell, marked in {
        "tp": truth & alarms,
        "fp": ~truth & alarms,
        "fn": truth & ~alarms,
    }.items():
        assert trace[cell] == [marked[bucket].sum() for bucket in buckets]
    running = sg.curve(truth, alarms, "f1")
    assert trace["f1"] == pytest.approx([running[bucket][-1] for bucket in buckets])


@given(st.sampled_from([0, 700, 20_000]), st.lists(st.integers(0, 20_000), max_size=5))
def test_any_chunking_equals_the_whole(rows, cuts):
    columns, trace = stream(rows), Trace()
    for chunk in zip(*(np.split(column, sorted(cuts)) for column in columns), strict=True):
        trace.add(*chunk)
    assert trace.to_dict() == thin(*columns)


@pytest.mark.parametrize(("rows", "tolerance"), [(3_000, 1e-12), (300_000, 0.01)])
@pytest.mark.parametrize("offset", [0, -50, 1e9])
def test_the_curve_follows_the_exact_one(rows, tolerance, offset):
    _, truth, scores, alarms = stream(rows)
    precision = thin(None, truth, scores + offset, alarms)["precision"]
    assert precision == pytest.approx(exact_precision(truth, scores + offset), abs=tolerance)


def test_rare_anomalies_that_crowd_below_one_keep_their_curve():
    scores = np.random.default_rng(0).random(300_000)
    scores[:60] = 1 - np.arange(60) * 1e-12
    truth = np.arange(len(scores)) < 40
    assert thin(None, truth, scores, truth)["precision"] == [1.0] * 100


def test_missing_values_and_unscored_rows_hide_nothing():
    values, scores = np.array([1, np.nan, np.inf, 2]), np.array([np.inf, -np.inf, 0.5, 0.7])
    truth, alarms, scored = np.array([[1, 1, 0, 1], [1, 0, 0, 1], [1, 1, 1, 0]], bool)
    trace = json.loads(json.dumps(thin(values, truth, scores, alarms, scored), allow_nan=False))
    assert trace["values"][0]["high"] == [1, None, None, 2]
    assert trace["scores"]["high"] == [np.finfo(float).max, None, 0.5, 0.7]
    assert (trace["tp"], trace["fn"]) == ([1, 0, 0, 0], [0, 1, 0, 0])
    assert trace["unscored_alarms"] == trace["unscored_anomalies"] == [0, 0, 0, 1]
    assert trace["precision"] == [1.0] * 50 + [0.0] * 50


def test_a_wide_table_keeps_its_first_columns():
    truth = np.zeros(2, bool)
    trace = thin(np.arange(20.0).reshape(2, 10), truth, None, truth)
    assert [feature["low"] for feature in trace["values"]] == [[i, 10 + i] for i in range(FEATURES)]
    assert (trace["features"], trace["scores"], trace["precision"]) == (10, None, None)
