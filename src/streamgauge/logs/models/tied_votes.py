"""Nearest neighbours whose answer does not depend on which of several equally near is taken."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import KNeighborsClassifier

from streamgauge._arrays import Floats

_ROUNDING = 1e-6  # Distances that differ by less, in proportion or outright, are equal.
_CHUNK_MIB = 32  # Of distances in memory at once.


class TiedNeighbours(KNeighborsClassifier):  # type: ignore[misc]
    """Rows that tie for the last places among the `n_neighbors` share those places' votes.

    Counts of events tie all the time. scikit-learn then takes whichever row NumPy's partition
    leaves first, and that differs from one kind of processor to another. An even vote goes to the
    first class.

    >>> model = TiedNeighbours(1).fit([[0], [2], [2], [2], [9]], [0, 1, 1, 1, 0])
    >>> model.predict_proba([[1]])
    array([[0.25, 0.75]])
    """

    def fit(self, X: Any, y: Any) -> "TiedNeighbours":
        super().fit(X, y)
        if self.n_neighbors > len(y):
            raise ValueError(f"n_neighbors is {self.n_neighbors}, and there are {len(y)} sessions")
        self.rows_, self.members_ = X, np.equal.outer(y, self.classes_).astype(float)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        shares = pairwise_distances_chunked(
            X,
            self.rows_,
            reduce_func=lambda distances, start: self._vote(distances),
            metric=self.effective_metric_,
            working_memory=_CHUNK_MIB,
            **self.effective_metric_params_,
        )
        return np.vstack(list(shares))

    def _vote(self, distances: Floats) -> Floats:
        last = np.partition(distances, self.n_neighbors - 1)[:, [self.n_neighbors - 1]]
        margin = _ROUNDING * (1 + last)
        rows, voters = np.nonzero(distances <= last + margin)
        near = distances[rows, voters]
        tied = near >= (last - margin)[rows, 0]
        places_left = self.n_neighbors - np.bincount(rows, ~tied)
        weights = np.where(tied, (places_left / np.bincount(rows, tied))[rows], 1.0)
        if self.weights == "distance":
            weights /= np.maximum(near, _ROUNDING)
        votes = np.column_stack([np.bincount(rows, weights * of[voters]) for of in self.members_.T])
        # Rounded, so that the order of a sum cannot tip an even vote.
        return np.asarray(votes / votes.sum(axis=1, keepdims=True)).round(12)
