"""Nearest neighbours whose answer does not depend on which of several equally near is taken."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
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
        # Most sessions repeat another, so each different row is measured once.
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
        _, firsts, copies = np.unique(_numbered(X), return_index=True, return_inverse=True)
        self.rows_ = X[firsts]
        self.members_ = np.array([np.bincount(copies, np.equal(y, c)) for c in self.classes_])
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
        sizes = self.members_.sum(axis=0)
        last = _kth_least(distances, sizes, self.n_neighbors)
        margin = _ROUNDING * (1 + last)
        rows, voters = np.nonzero(distances <= (last + margin)[:, None])
        near = distances[rows, voters]
        tied = near >= (last - margin)[rows]
        places_left = self.n_neighbors - np.bincount(rows, sizes[voters] * ~tied)
        weights = np.where(tied, (places_left / np.bincount(rows, sizes[voters] * tied))[rows], 1.0)
        if self.weights == "distance":
            weights /= np.maximum(near, _ROUNDING)
        elif callable(self.weights):
            weights *= self.weights(near)
        votes = np.column_stack([np.bincount(rows, weights * of[voters]) for of in self.members_])
        # Rounded, so that the order of a sum cannot tip an even vote.
        return np.asarray(votes / votes.sum(axis=1, keepdims=True)).round(12)


def _kth_least(distances: Floats, sizes: Floats, k: int) -> Floats:
    """Of each row, where a column stands for `sizes` equal ones."""
    least = distances.argpartition(min(k, len(sizes)) - 1)[:, :k]
    least = np.take_along_axis(least, np.take_along_axis(distances, least, 1).argsort(), 1)
    rows = np.arange(len(distances))
    kth: Floats = distances[rows, least[rows, (sizes[least].cumsum(axis=1) >= k).argmax(axis=1)]]
    return kth


def _numbered(matrix: Any) -> list[int]:
    """A number for each row, the same for equal rows."""
    if sparse.issparse(matrix):
        spans = (slice(*ends) for ends in pairwise(matrix.indptr.tolist()))
        keys = (matrix.indices[span].tobytes() + matrix.data[span].tobytes() for span in spans)
    else:
        keys = (row.tobytes() for row in matrix)
    numbers: dict[bytes, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
