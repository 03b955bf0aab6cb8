"""The mahalanobis detector. tests/test_detectors.py holds what it shares with other detectors."""

import numpy as np
import pytest
from scipy.signal import lfilter

import streamgauge as sg
from streamgauge.detectors import Mahalanobis
from tests.naive import mahalanobis as naive

either = pytest.mark.parametrize("train", [0, 400])


def plant(rows, width=5, seed=0):
    """Synthetic sensors that all follow one slowly changing load."""
    rng = np.random.default_rng(seed)
    load = lfilter([0.4], [1, -0.9], rng.normal(size=rows))
    return load[:, None] * rng.uniform(0.8, 1.2, width) + rng.normal(0, 0.1, (rows, width))


@pytest.mark.parametrize("smoothing", [1, 10])
def test_scores_equal_the_naive_version(smoothing):
    table = plant(900)
    table[:, 3], table[:, 4] = table[:, 3].round(), table[:, 0] - table[:, 1]
    table[500:700, 1] += 2
    found = Mahalanobis(train=300, smoothing=smoothing).run(table)
    assert found.scores == pytest.approx(naive.scores(table, 300, smoothing), abs=1e-6)
    assert found.alarms.tolist() == (found.scores > 0.5).tolist()


@either
@pytest.mark.parametrize("fault", ["shifted", "stuck", "unrelated"])
def test_a_lasting_fault_is_not_learnt_and_its_column_is_named(train, fault):
    table = plant(2500)
    table[1000:2000, 2] = {
        "shifted": table[1000:2000, 2] + 1,
        "stuck": 2.0,
        "unrelated": plant(1000, seed=1)[:, 2] * 1.5,
    }[fault]
    found = Mahalanobis(train=train).explain(table)
    assert found.alarms[1000:2000].mean() > 0.9
    assert not found.alarms[:1000].any()
    assert not found.alarms[2030:].any()
    assert np.mean(found.causes[found.alarms, 0] == 2) > 0.95


@either
def test_a_new_regime_is_accepted_after_its_patience_and_then_watched(train):
    table = plant(4000)
    table[1000:, 0] += 50
    table[3500:, 1] += 1
    alarms = Mahalanobis(train=train, patience=800).run(table).alarms
    assert np.flatnonzero(alarms[:3500]).tolist() == list(range(1000, 1800))
    assert alarms[3520:].all()


def test_only_the_training_rows_are_learnt():
    table = plant(12_000)
    table[400:, 0] += np.linspace(0, 0.8, 11_600)  # Slow enough to pass for normal.
    assert Mahalanobis(train=400, patience=10**6).run(table).alarms[-100:].all()
    assert not Mahalanobis().run(table).alarms.any()


@either
def test_constant_copied_and_flickering_columns_change_little(train):
    table = plant(1500)
    table[800:1200, 2] += 1
    flickers = np.isin(np.arange(1500), [500, 650, 1400])
    wider = np.c_[table, np.zeros(1500), np.full(1500, 0.1), 3 * table[:, 0], flickers]
    plain, found = (Mahalanobis(train=train).run(values).alarms for values in (table, wider))
    assert np.mean(plain != found) < 0.01
    assert found[820:1200].all()


@either
def test_a_constant_column_that_moves_and_stays_is_a_fault(train):
    table = np.c_[plant(1000), np.arange(1000) >= 700]
    found = Mahalanobis(train=train).explain(table)
    assert 700 <= np.argmax(found.alarms) < 730
    assert found.causes[-1].tolist() == [5, -1, -1]


@pytest.mark.parametrize("size", [30, 1e300])
def test_the_alarm_for_a_spike_soon_ends(size):
    table = plant(1000)
    table[700, 1] += size
    rows = np.flatnonzero(Mahalanobis().run(table).alarms)
    assert rows[0] == 700
    assert rows[-1] < 730


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (-3, 0), (1, 1e6)])
def test_scale_and_offset_do_not_matter(scale, offset):
    table = plant(800, 2)
    moved = table * [1, scale] + [0, offset]
    assert Mahalanobis().run(moved).scores == pytest.approx(
        Mahalanobis().run(table).scores, abs=1e-4
    )


def test_more_columns_than_training_rows():
    table = plant(500, 80)
    table[300:, 7] += 3
    found = Mahalanobis(train=60).explain(table)
    assert found.scores[320:].min() > found.scores[:300].max()
    assert found.causes[-1, 0] == 7


def test_too_many_columns_are_refused():
    with pytest.raises(sg.DataError, match="up to 1,000 columns, not 1,001"):
        Mahalanobis().run(np.zeros((1, 1001)))
