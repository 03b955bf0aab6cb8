import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from streamgauge.logs.models.tied_votes import TiedNeighbours


@pytest.mark.parametrize(
    "settings",
    [
        {"n_neighbors": 1},
        {"n_neighbors": 5, "weights": "distance"},
        {"n_neighbors": 5, "weights": lambda distances: np.exp(-distances)},
        {"n_neighbors": 4, "p": 1},
        {"n_neighbors": 3, "p": 3},
        {"n_neighbors": 3, "metric": "cosine"},
    ],
)
def test_with_no_ties_it_equals_scikit_learn(settings):
    rng = np.random.default_rng(0)
    train, labels, test = (
        rng.normal(size=(80, 4)),
        rng.integers(2, size=80),
        rng.normal(size=(30, 4)),
    )
    ours, theirs = (
        k(**settings).fit(train, labels) for k in (TiedNeighbours, KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(test), theirs.predict_proba(test))
    assert ours.predict(test).tolist() == theirs.predict(test).tolist()


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_tie_is_the_mean_over_every_way_to_break_it(k, form):
    rng = np.random.default_rng(0)
    train, test = rng.integers(3, size=(2, 40, 3)).astype(np.float32)
    labels = rng.integers(2, size=40)
    distances = ((test[:, None] - train) ** 2).sum(axis=2)
    broken = (distances + rng.random((4000, 1, 40)) / 2).argsort()[..., :k]
    shares = TiedNeighbours(k).fit(form(train), labels).predict_proba(form(test))
    np.testing.assert_allclose(shares[:, 1], labels[broken].mean(axis=(0, 2)), atol=0.03)
    backwards = TiedNeighbours(k).fit(form(train[::-1]), labels[::-1])
    assert backwards.predict(form(test)).tolist() == shares.argmax(axis=1).tolist()
