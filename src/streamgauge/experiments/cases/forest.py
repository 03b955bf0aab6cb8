"""Extremely randomised trees (Geurts et al., 2006): they need no scaling and no tuning."""

import numpy as np

from streamgauge._arrays import Floats, Ints
from streamgauge._jit import inline, kernel

_TREES = 200
_BATCH = 20  # Trees a call, as Ctrl-C waits for the kernel.
_DEPTHS = (2, 3, 4, 6, 9, 1 << 30)


def vote(train: Floats, labels: Ints, test: Floats, seed: int) -> Floats:
    """Each class's probability for the rows of `train`, then `test`, by trees not shown them.

    A few noisy cases want shallow trees, and dozens of scenarios deep ones. Each tree leaves out a
    quarter of `train`, and the least depth votes that predicts those rows within a standard error
    of the best.

    >>> train = np.array([[0.0], [1], [2], [7], [8], [9]])
    >>> vote(train, np.array([0, 0, 0, 1, 1, 1]), np.array([[9.5]]), seed=0)[-1]
    array([0., 1.])
    """
    columns = np.ascontiguousarray(np.vstack([train, test]).T)
    votes = np.zeros((len(_DEPTHS), columns.shape[1], labels.max() + 1))
    rng = np.random.default_rng(seed)
    for _ in range(_TREES // _BATCH):
        _grow(columns, labels, votes, rng)
    votes /= np.maximum(votes.sum(axis=2, keepdims=True), 1)
    errors = ((votes[:, : len(train)] - np.eye(votes.shape[2])[labels]) ** 2).sum(axis=2)
    excess = errors - errors[errors.sum(axis=1).argmin()]
    as_good = excess.mean(axis=1) <= excess.std(axis=1) / len(train) ** 0.5
    return np.asarray(votes[as_good.argmax()])


@kernel
def _grow(columns: Floats, labels: Ints, votes: Floats, rng: np.random.Generator) -> None:
    """`columns` is (features, training rows then test rows), and `votes` (depths, rows, classes).

    No tree is kept: the rows that it leaves out follow each cut as it is made, with no say in it.
    """
    size, features = len(labels) - len(labels) // 4, np.arange(len(columns))
    counts, tries = np.zeros(votes.shape[2]), 1 + len(features) // 4
    for _ in range(_BATCH):
        rows = np.arange(columns.shape[1])
        for i in range(size):
            j = i + int(rng.random() * (len(labels) - i))
            rows[i], rows[j] = rows[j], rows[i]
        nodes = [(0, size, size, len(rows), 0, 0)]
        while nodes:
            start, end, first, last, depth, spent = nodes.pop()
            counts[:] = 0
            for row in rows[start:end]:
                counts[labels[row]] += 1
            feature, cut = -1, 0.0
            if counts.max() < end - start:
                feature, cut, spent = _best_cut(
                    columns, labels, rows[start:end], counts, features, spent, tries, rng
                )
            for level, limit in enumerate(_DEPTHS):
                if depth == limit or (feature < 0 and depth < limit):
                    _add(votes[level], rows[first:last], counts, end - start)
            if feature >= 0:
                middle = start + _partition(rows[start:end], columns[feature], cut)
                between = first + _partition(rows[first:last], columns[feature], cut)
                nodes.append((start, middle, first, between, depth + 1, spent))
                nodes.append((middle, end, between, last, depth + 1, spent))


@inline
def _add(votes: Floats, rows: Ints, counts: Floats, size: int) -> None:
    for c in range(len(counts)):
        if counts[c]:
            for row in rows:
                votes[row, c] += counts[c] / size


@inline
def _best_cut(
    columns: Floats,
    labels: Ints,
    rows: Ints,
    counts: Floats,
    features: Ints,
    spent: int,
    tries: int,
    rng: np.random.Generator,
) -> tuple[int, float, int]:
    """The best by Gini impurity of `tries` random cuts, or feature -1 if the rows are alike.

    The first `spent` of `features` are known to be constant here, and so in every node below.
    """
    best, best_feature, best_cut = -1.0, -1, 0.0
    above, untried = np.zeros_like(counts), len(features)
    while spent < untried and len(features) - untried < tries:
        pick = spent + int(rng.random() * (untried - spent))
        feature = features[pick]
        values, low, high = columns[feature], np.inf, -np.inf
        for row in rows:
            low, high = min(low, values[row]), max(high, values[row])
        if low == high:
            features[pick], features[spent] = features[spent], feature
            spent += 1
            continue
        untried -= 1
        features[pick], features[untried] = features[untried], feature
        cut = low + rng.random() * (high - low)
        cut = cut if cut < high else low
        above[:] = 0
        for row in rows:
            if values[row] > cut:
                above[labels[row]] += 1
        purity = _purity(above, counts)
        if purity > best:
            best, best_feature, best_cut = purity, feature, cut
    return best_feature, best_cut, spent


@inline
def _purity(above: Floats, counts: Floats) -> float:
    upper, lower, high, low = 0.0, 0.0, 0.0, 0.0
    for c in range(len(counts)):
        below = counts[c] - above[c]
        upper, high = upper + above[c] * above[c], high + above[c]
        lower, low = lower + below * below, low + below
    return upper / high + lower / low


@inline
def _partition(rows: Ints, values: Floats, cut: float) -> int:
    """Move the rows at or below the cut to the front, and count them."""
    count = 0
    for i in range(len(rows)):
        if values[rows[i]] <= cut:
            rows[i], rows[count] = rows[count], rows[i]
            count += 1
    return count
