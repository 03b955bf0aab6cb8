"""The three built-in methods: a forest over features and, for a log, a linear model as well."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgauge._arrays import Floats, Ints
from streamgauge.experiments.cases import features, linear
from streamgauge.experiments.cases.forest import vote
from streamgauge.sources.benchmarks.cases import Case, is_anomalous

INPUTS = {"metrics": "metrics", "logs": "logs", "joint": "both"}

_FLOOR = 0.01  # Of a class's share of the cases: the forest alone never rules a class out.

Answer = tuple[bool, str | None]  # Whether a case is anomalous, and its scenario.


class Described(NamedTuple):
    """What can be worked out once for all folds, because nothing in it is fitted."""

    metrics: Floats | None
    logs: features.Counted | None


def describe(cases: Sequence[Case], names: Sequence[str]) -> Described:
    inputs, metrics, logs = {INPUTS[name] for name in names}, None, None
    if inputs - {"logs"}:
        metrics = np.array([features.metric_features(case.metrics) for case in cases])
    if inputs - {"metrics"}:
        logs = features.count_shapes([case.logs for case in cases])
    return Described(metrics, logs)


def answer_fold(
    names: Sequence[str],
    described: Described,
    train: Ints,
    scenarios: Sequence[str],
    test: Ints,
    seed: int,
) -> list[list[Answer]]:
    """Each method's answers for the cases in `test`. `scenarios` are those of `train`.

    The methods share a job so that they share the mining of templates.
    """
    classes = sorted(set(scenarios))
    labels = np.searchsorted(classes, scenarios)
    anomalous = np.array(list(map(is_anomalous, classes)))
    metrics = [] if described.metrics is None else [described.metrics]
    summary, by_terms = [], np.zeros(len(classes))
    if described.logs:
        found, terms = features.log_features(described.logs, train, train[~anomalous[labels]])
        summary, by_terms = [found], linear.scores(terms[train], labels, terms[test])
    answers: list[list[Answer]] = []
    for name in names:
        rows = np.hstack(metrics * (name != "logs") + summary * (name != "metrics"))
        votes = vote(rows[train], labels, rows[test], seed)
        votes += _FLOOR * np.bincount(labels) / len(labels)
        if name != "metrics":
            votes = linear.blend(votes, by_terms, labels)
        votes = votes[len(train) :]
        # The decision comes first: the likeliest scenario may be on the less likely side.
        alarms = votes[:, anomalous].sum(axis=1) > votes[:, ~anomalous].sum(axis=1)
        picked = np.where(anomalous == alarms[:, None], votes, -1).argmax(axis=1)
        answers.append([(is_anomalous(classes[c]), classes[c]) for c in picked])
    return answers
