"""Synthetic labels, and the loops in which scorers, ours or a peer's, are timed."""

import numpy as np


def labels(n):
    """A tenth of the events are anomalies, and a tenth are judged wrongly."""
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=n, dtype=np.uint8) == 0
    return truth, truth ^ (rng.integers(10, size=n, dtype=np.uint8) == 0)


def rows(*columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def update_and_read_f1(scorer, events):
    for y_true, y_pred in events:
        scorer.update(y_true, y_pred)
        value = scorer.f1
    return value


def update_and_get(metric, events):
    for y_true, y_pred in events:
        metric.update(y_true, y_pred)
        value = metric.get()
    return value


def count_with_numpy(truth, alarms):
    return np.count_nonzero(truth & alarms), np.count_nonzero(truth), np.count_nonzero(alarms)
