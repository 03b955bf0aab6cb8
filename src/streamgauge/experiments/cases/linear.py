"""A linear model for templates and words, of which there are too many for a forest."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from streamgauge._arrays import Floats, Ints

_RIDGE = 1.0
_WEIGHTS = (0, *np.geomspace(1, 128, 15))


def scores(train: Any, labels: Ints, test: Any) -> Floats:
    """Ridge regression on TF-IDF: each class's score for the rows of `train`, then `test`.

    A training row's score is the one that it would get if it were left out.
    """
    cases = (train > 0).sum(axis=0)
    shared = np.flatnonzero(cases > 1)
    rarity = np.log((1 + len(labels)) / cases[shared])
    train, test = (_unit_rows(counts[:, shared].log1p() * rarity) for counts in (train, test))
    members = np.eye(labels.max() + 1)[labels]
    prior = members.mean(axis=0)
    inverse = np.linalg.inv((train @ train.T).toarray() + _RIDGE * np.eye(len(labels)))
    dual = inverse @ (members - prior)
    left_out = members - prior - dual / inverse.diagonal()[:, None]
    return np.vstack([left_out, test @ (train.T @ dual)])


def blend(votes: Floats, scores: Floats, labels: Ints) -> Floats:
    """`votes` tilted by `scores`, as far as that helps on the first rows, which have `labels`."""

    def tilted(weight: float) -> Floats:
        return np.asarray(log_softmax(np.log(votes) + weight * scores, axis=1))

    def fit(weight: float) -> float:
        return round(float(tilted(weight)[np.arange(len(labels)), labels].sum()), 6)

    return np.exp(tilted(max(_WEIGHTS, key=fit)))


def _unit_rows(rows: Any) -> Any:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return sparse.csr_array(rows / np.maximum(lengths, 1e-12)[:, None])
