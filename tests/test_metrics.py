"""The whole-series metrics against naive versions, scikit-learn and other tools' figures."""

import csv
import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pyarrow import parquet
from sklearn import metrics as sklearn

import streamgauge as sg
from streamgauge import metrics
from tests.naive import metrics as naive

ALARMED = (metrics.events, metrics.ranges, metrics.affiliation, metrics.pa_k, metrics.delay_f1)
SCORED = (
    metrics.roc_auc,
    metrics.average_precision,
    metrics.best_f1,
    metrics.precision_recall_curve,
    metrics.vus,
    metrics.nab,
    metrics.ucr_accuracy,
)


@st.composite
def labels(draw, rows):
    """Runs of any length, where plain booleans would nearly always be short ones."""
    flips = draw(st.sets(st.integers(0, rows - 1)))
    return (np.cumsum([i in flips for i in range(rows)]) % 2 == 1).tolist()


@st.composite
def alarmed(draw):
    rows = draw(st.integers(1, 40))
    return draw(labels(rows)), draw(labels(rows))


@st.composite
def scored(draw):
    rows = draw(st.integers(2, 40))
    truth = draw(labels(rows))
    assume(0 < sum(truth) < rows)
    score = st.integers(-3, 3).map(float) | st.floats(-9, 9)
    return truth, draw(st.lists(score, min_size=rows, max_size=rows))


def test_reference_values():
    y, p = np.zeros((2, 40), bool)
    y[5:10] = y[20:30] = p[[7, 8, 9, 10, 15, 22, 25, 26]] = True
    s = np.arange(40) * 7 % 40 / 100 + 0.5 * p
    assert metrics.ranges(y, p)[:2] == pytest.approx((0.6875, 0.375))  # prts and aeon
    assert metrics.affiliation(y, p)[:2] == pytest.approx((0.855, 0.943333), abs=1e-6)  # TSB-AD
    assert metrics.vus(y, s, buffer=4) == pytest.approx((0.698086, 0.630763), abs=1e-6)  # TSB-AD
    assert (metrics.pa_k(y, p).f1, metrics.pa_k(y, p, k=30).f1) == pytest.approx(
        (0.9375, 0.64)
    )  # tadpak
    assert metrics.nab(y, p, threshold=1, probation=0).raw == pytest.approx(
        1.723651, abs=1e-6
    )  # NAB


def test_real_files_agree_with_other_tools(shared):
    with (shared / "expected/numenta_metrics.csv").open() as file:
        expected = list(csv.DictReader(file))
    assert len(expected) == 20
    for row in expected:
        group, name = row.pop("file").split("/")
        with (shared / "data/nab/results/numenta" / group / f"numenta_{name}").open() as file:
            y, s = np.array(
                [(line["label"], line["anomaly_score"]) for line in csv.DictReader(file)], float
            ).T
        ours = (
            metrics.pa_k(y, s >= 0.5, k=100).f1,
            metrics.roc_auc(y, s),
            metrics.average_precision(y, s),
            *metrics.ranges(y, s >= 0.5)[:2],
            *metrics.affiliation(y, s >= 0.5)[:2],
            *metrics.vus(y, s),
        )
        assert ours == pytest.approx([float(value) for value in row.values()], abs=1e-9), name


@given(scored())
def test_areas_equal_scikit_learn(series):
    assert metrics.roc_auc(*series) == pytest.approx(sklearn.roc_auc_score(*series))
    assert metrics.average_precision(*series) == pytest.approx(
        sklearn.average_precision_score(*series)
    )


@given(scored())
def test_curve_is_scikit_learns_where_recall_rises(series):
    precision, recall, thresholds = sklearn.precision_recall_curve(*series)
    rises = np.flatnonzero(np.diff(recall))[::-1]
    expected = precision[rises], recall[rises], thresholds[rises]
    np.testing.assert_allclose(metrics.precision_recall_curve(*series), expected)


@given(scored())
def test_best_f1_is_the_best_of_every_threshold(series):
    truth, scores = series
    best = metrics.best_f1(truth, scores)
    assert best[:2] == max((naive.f1(truth, [s >= t for s in scores]), t) for t in scores)
    scorer = sg.Scorer()
    scorer.update_many(truth, np.array(scores) >= best.threshold)
    assert (best.precision, best.recall) == (scorer.precision, scorer.recall)


@given(scored(), st.integers(0, 30))
def test_vus_equals_naive(series, buffer):
    assert metrics.vus(*series, buffer) == pytest.approx(naive.vus(*series, buffer))


def test_vus_equals_naive_with_more_rows_than_thresholds():
    rng = np.random.default_rng(0)
    truth, scores = np.repeat(rng.random(300) < 0.15, 3), rng.random(900).round(3)
    assert metrics.vus(truth, scores, 25) == pytest.approx(naive.vus(truth, scores, 25))


@pytest.mark.parametrize("bias", ["flat", "front", "back", "middle"])
@given(alarmed(), st.sampled_from([0, 0.3, 1]), st.sampled_from(["reciprocal", "one"]))
def test_ranges_equal_naive(bias, series, existence, cardinality):
    truth, alarms = series
    ours = metrics.ranges(truth, alarms, existence=existence, cardinality=cardinality, bias=bias)
    assert ours.precision == pytest.approx(naive.cover(alarms, truth, 0, cardinality, bias))
    assert ours.recall == pytest.approx(naive.cover(truth, alarms, existence, cardinality, bias))


@given(alarmed())
def test_affiliation_equals_naive(series):
    assert metrics.affiliation(*series)[:2] == pytest.approx(naive.affiliation(*series))


@given(alarmed(), st.sampled_from([0, 20, 25, 50, 100]))
def test_pa_k_equals_naive(series, k):
    truth, alarms = series
    expected = naive.f1(truth, naive.adjusted(truth, alarms, k))
    assert metrics.pa_k(truth, alarms, k).f1 == pytest.approx(expected)


@given(alarmed(), st.integers(0, 8))
def test_delay_f1_equals_naive(series, delay):
    truth, alarms = series
    adjusted = list(alarms)
    for start in (i for i, label in enumerate(truth) if label and (i == 0 or not truth[i - 1])):
        stop = [*truth, False].index(False, start)
        adjusted[start:stop] = [any(alarms[start:stop][: delay + 1])] * (stop - start)
    assert metrics.delay_f1(truth, alarms, delay).f1 == pytest.approx(naive.f1(truth, adjusted))


@pytest.mark.parametrize(("first", "last"), [(40, 42), (400, 400), (400, 549)])
def test_ucr_accuracy_follows_the_archives_rule(first, last):
    rows, length = np.arange(800), last - first + 1
    truth = (first <= rows) & (rows <= last)
    right = [min(first - length, first - 100) < p < max(last + length, last + 100) for p in rows]
    assert [metrics.ucr_accuracy(truth, rows == p) for p in rows] == right
    assert metrics.ucr_accuracy(truth, np.ones(800)) == np.mean(right)


@pytest.mark.parametrize("metric", [metrics.ranges, metrics.affiliation])
def test_an_incident_with_no_rows_is_missed(metric):
    assert metric([0, 1, 1, 0], [0, 1, 1, 0], empty_windows=1) == pytest.approx((1, 0.5, 2 / 3))
    assert metric([0, 0], [0, 1], empty_windows=2) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["uni", "multi"])
def test_vus_buffer_is_tsb_ads(shared, kind):
    with (shared / f"expected/tsb_{kind}_vus_pr.csv").open() as file:
        expected = {row["file"]: int(row["buffer"]) for row in csv.DictReader(file)}
    paths = (shared / "data/tsb" / kind).glob("*/*")
    first = {path.stem: parquet.read_table(path)[0].to_numpy() for path in paths}
    assert {name: metrics.vus_buffer(values) for name, values in first.items()} == expected


def test_vus_buffer_of_awkward_series():
    wave = np.sin(np.arange(2000) * 2 * np.pi / 50)
    holed = np.r_[wave[:700], [np.nan] * 130, wave[830:]]
    for values in (wave * 1e300, holed, np.ma.masked_invalid(holed), np.c_[wave, wave**2]):
        assert metrics.vus_buffer(values) == 50
    for values in ([], [1, 2, 1], [0.1] * 999, [np.nan] * 9, np.arange(999) % 5):
        assert metrics.vus_buffer(values) == 125


@given(alarmed())
def test_events_equal_naive(series):
    truth, alarms = series
    delays = naive.delays(truth, alarms)
    recall = naive.mean([delay is not None for delay in delays])
    precision = sklearn.precision_score(truth, alarms, zero_division=0)
    ours = metrics.events(truth, alarms)
    np.testing.assert_array_equal(ours.delays, np.array(delays, float))
    assert ours.recall == pytest.approx(recall)
    assert ours.f1 == pytest.approx(2 * precision * recall / (precision + recall) if recall else 0)
    assert ours.delay == pytest.approx(naive.mean([delay for delay in delays if delay is not None]))


@given(alarmed(), st.lists(st.integers(0, 40)))
def test_event_scorer_is_the_same_however_it_is_fed(series, cuts):
    whole, single, chunked = sg.EventScorer(), sg.EventScorer(), sg.EventScorer()
    whole.update_many(*series)
    for row in zip(*series, strict=True):
        single.update(*row)
    for chunk in np.split(np.array(series), sorted(cuts), axis=1):
        chunked.update_many(*chunk)
        chunked = pickle.loads(pickle.dumps(chunked))
    assert whole.to_dict() == single.to_dict() == chunked.to_dict()


def test_event_scorer_lists_what_is_undefined_and_survives_a_bad_label():
    scorer = sg.EventScorer()
    assert scorer.to_dict()["undefined"] == ["event_recall", "event_f1", "delay"]
    scorer.update(1, 0)
    with pytest.raises(sg.DataError, match=r"y_pred\[1\] is 2"):
        scorer.update_many([1, 1], [1, 2])
    with pytest.raises(sg.DataError, match="y_pred is None"):
        scorer.update(0, None)
    scorer.update(1, 0)
    assert (scorer.events, scorer.detected, scorer.to_dict()["undefined"]) == (1, 0, ["delay"])


def test_inputs_that_other_tools_get_wrong():
    assert metrics.roc_auc([0, 0, 1, 1], [0.91, 0.92, 0.98, 0.99]) == 1.0
    assert metrics.roc_auc([0, 1], [0.5, 0.5]) == 0.5
    assert metrics.average_precision([1, 0, 0, 0], [7, 7, 7, 7]) == 0.25
    assert metrics.events([0, 0, 1, 1], [0, 0, 0, 1]).recall == 1.0
    assert metrics.pa_k([1, 1, 1, 0], [0, 0, 1, 0], k=0).f1 == 1.0
    assert metrics.ranges([0, 1, 1, 0, 1], [1] * 5).recall == 1.0
    assert metrics.affiliation([0, 1, 0], [0, 0, 0]) == (0.0, 0.0, 0.0)


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_no_anomaly_gives_zero(rows):
    truth, ones = [0] * rows, [1] * rows
    assert [metric(truth, ones)[:3] for metric in ALARMED] == [(0, 0, 0)] * len(ALARMED)
    assert metrics.ucr_accuracy(truth, ones) == 0
    assert metrics.roc_auc(truth, ones) == metrics.average_precision(truth, ones) == 0
    assert metrics.best_f1(truth, ones) == (0, math.inf, 0, 0)
    assert metrics.vus(truth, ones) == (0, 0)
    assert metrics.precision_recall_curve(truth, ones).recall.size == 0


def test_no_normal_row_leaves_only_the_roc_undefined():
    series = [1, 1, 1], [0.1, 0.2, 0.3]
    assert metrics.roc_auc(*series) == metrics.vus(*series).roc == 0
    assert metrics.average_precision(*series) == metrics.vus(*series).pr == 1


def test_infinities_are_ordered_and_minus_infinity_never_alarms():
    truth = [1, 1, 1, 0, 0, 1]
    scores, finite = [-math.inf] * 4 + [0, math.inf], [-9] * 4 + [0, 9]
    for metric in (metrics.roc_auc, metrics.average_precision, metrics.vus):
        assert metric(truth, scores) == metric(truth, finite)
    assert metrics.best_f1(truth, finite).threshold == -9
    assert metrics.best_f1(truth, scores) == (0.4, math.inf, 1, 0.25)
    assert metrics.precision_recall_curve(truth, scores).recall.tolist() == [0.25]


@pytest.mark.parametrize("metric", SCORED)
@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([0.1, math.nan, 0.3], r"scores\[1\] is nan"),
        (pa.array([0.1, 0.2, None]), r"scores\[2\] is nan"),
        ([0.1, None, 0.3], r"scores\[1\] is None"),
        ([0.1, 0.2, "0.3"], r"scores\[2\] is '0.3'"),
        ([0.1, 0.2], "lengths differ"),
    ],
)
def test_bad_scores_are_named(metric, scores, message):
    with pytest.raises(sg.DataError, match=message):
        metric([0, 1, 0], scores)


@pytest.mark.parametrize("metric", ALARMED + SCORED)
def test_any_layout_gives_the_same_and_is_left_alone(metric):
    table = np.random.default_rng(0).random((60, 2)) < 0.4
    truth, other = table[:, 0].copy(), table[:, 1].astype(float if metric in SCORED else bool)
    expected = metric(truth, other)
    np.testing.assert_array_equal([truth, other], table.T)
    np.testing.assert_equal(metric(table[:, 0], table[:, 1]), expected)
    np.testing.assert_equal(metric(pa.array(truth), pa.array(other)), expected)
    with pytest.raises(sg.DataError, match=r"y_true\[1\] is 2"):
        metric([0, 2], [0, 1])


@pytest.mark.parametrize(
    ("metric", "name", "value"),
    [
        (metrics.ranges, "existence", 1.5),
        (metrics.ranges, "cardinality", "two"),
        (metrics.ranges, "bias", "left"),
        (metrics.pa_k, "k", math.nan),
        (metrics.vus, "buffer", -1),
        (metrics.vus, "buffer", 2.5),
        (metrics.vus, "buffer", 10**9),
        (metrics.nab, "profile", "strict"),
        (metrics.nab, "threshold", math.nan),
        (metrics.nab, "probation", 0.15),
        (metrics.nab_steps, "empty_windows", -1),
        (metrics.ranges, "empty_windows", 0.5),
        (metrics.affiliation, "empty_windows", -1),
        (metrics.delay_f1, "delay", -1),
    ],
)
def test_bad_settings_are_named(metric, name, value):
    with pytest.raises(sg.UsageError, match=name):
        metric([0, 1], [0, 1], **{name: value})
