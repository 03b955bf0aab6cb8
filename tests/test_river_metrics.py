"""Our metrics, driven as River's own source drives a metric."""

import pickle

import numpy as np
import pytest
from river import anomaly, datasets, evaluate, forest, linear_model, metrics, preprocessing, utils
from sklearn.metrics import f1_score

import streamgauge as sg
from streamgauge import river as sgr

SHUTTLE = list(datasets.Shuttle().take(600))
PHISHING = list(datasets.Phishing().take(150))


def trees():
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(2, window_size=50, seed=0)


def filtered():
    return anomaly.QuantileFilter(trees(), q=0.9)


def classifier():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


@pytest.mark.parametrize(
    ("data", "model", "parts"),
    [
        (SHUTTLE, trees, [sgr.F1(threshold=0.8), metrics.ROCAUC()]),
        (SHUTTLE, trees, [metrics.ROCAUC(), sgr.F1(threshold=0.8)]),
        (SHUTTLE, filtered, [sgr.F1(), metrics.ROCAUC(), sgr.FPR(threshold=0.5)]),
        (PHISHING, classifier, [sgr.F1(), sgr.F1(threshold=0.8), metrics.LogLoss(), metrics.F1()]),
        (PHISHING, classifier, [metrics.F1(), sgr.F1(threshold=0.8), sgr.MCC()]),
    ],
)
def test_joined_metrics_equal_each_alone(data, model, parts):
    joined = sum((part.clone() for part in parts[1:]), parts[0].clone())
    together = evaluate.progressive_val_score(data, model(), joined).get()
    alone = [evaluate.progressive_val_score(data, model(), part.clone()).get() for part in parts]
    assert together == pytest.approx(alone, abs=0.01)  # A tie at 0.5 may fall either way.
    assert all(alone)


def test_joined_metrics_revert():
    joined = sgr.F1() + sgr.Recall(threshold=0.9)
    joined.update(True, {False: 0.3, True: 0.7})
    assert joined.get() == [1, 0]
    joined.revert(True, {False: 0.3, True: 0.7})
    assert not any(metric.scorer.tp + metric.scorer.fn for metric in joined)


def test_a_threshold_applies_to_a_classifiers_probability():
    model, alarms = classifier(), []
    for x, y in PHISHING:
        alarms.append(model.predict_proba_one(x)[True] >= 0.6)
        model.learn_one(x, y)
    found = evaluate.progressive_val_score(PHISHING, classifier(), sgr.F1(threshold=0.6))
    assert found.get() == pytest.approx(f1_score([y for _, y in PHISHING], alarms))


def test_a_forest_weighs_its_trees_by_our_metric_as_by_rivers():
    def probabilities(metric):
        model = forest.ARFClassifier(n_models=3, metric=metric, seed=0)
        assert evaluate.progressive_val_score(PHISHING, model, sgr.Accuracy()).get() > 0.6
        return [model.predict_proba_one(x)[True] for x, _ in PHISHING[:20]]

    assert probabilities(sgr.F1()) == pytest.approx(probabilities(metrics.F1()))
    assert probabilities(sgr.Accuracy())


@pytest.mark.parametrize(
    "model",
    [
        anomaly.GaussianScorer(),
        anomaly.ThresholdFilter(anomaly.GaussianScorer(), 0.9),
        preprocessing.StandardScaler() | anomaly.QuantileFilter(anomaly.GaussianScorer(), 0.9),
        linear_model.LinearRegression(),
    ],
    ids=["supervised", "in a filter", "in a pipeline", "regressor"],
)
def test_a_model_that_rivers_evaluator_cannot_score_is_refused_at_once(model):
    with pytest.raises(ValueError, match="not compatible"):
        evaluate.progressive_val_score(SHUTTLE, model, sgr.F1(threshold=0.5))


@pytest.mark.parametrize("threshold", [2, 2.0, np.float32(2)])
def test_a_score_from_the_threshold_up_is_an_alarm_and_an_alarm_stays_one(threshold):
    metric = utils.Rolling(sgr.Recall, window_size=1, threshold=threshold)
    for y_pred in [2.0, 2, np.float64(3), np.float32(3), np.inf, True, {True: 2.0}]:
        metric.update(y_true=1, y_pred=y_pred)
        assert metric.get() == 1
    for y_pred in [1.9, 1.0, 1, np.nan, False, None, {}]:
        metric.update(y_true=1, y_pred=y_pred)
        assert metric.get() == 0


def test_copies_keep_the_threshold_and_count_by_themselves():
    metric = sgr.Recall(threshold=0.5)
    metric.update(1, 0.9)
    for twin in (metric.clone(include_attributes=True), pickle.loads(pickle.dumps(metric))):
        twin.update(1, 0.1)
        assert (metric.get(), twin.get()) == (1, 0.5)
    with pytest.raises(sg.DataError, match="y_true is 2"):
        metric.update(2, 0.9)
    with pytest.raises(AttributeError):
        sgr.F1.__new__(sgr.F1).update(1, 1)
