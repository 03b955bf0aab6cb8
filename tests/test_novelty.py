"""The novelty detector. tests/test_detectors.py holds what it shares with other detectors."""

import numpy as np
import pytest

import streamgauge as sg
from streamgauge.detectors import Novelty, known
from tests.naive import novelty as naive


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def calm(n):
    """Noise with no outlier of its own."""
    return noise(n).clip(-2.5, 2.5)


def alarmed(values, **parameters):
    return np.flatnonzero(Novelty(**parameters).run(values).alarms).tolist()


def days(n):
    return 10 * np.sin(np.arange(n) * np.pi / 24) + noise(n) / 2


def weeks(per_hour, count, missing=None, seed=0):
    """Synthetic requests, busy in office hours but on day `missing`. Gives each row's day too."""
    days, hours = np.divmod(np.arange(per_hour * 168 * count) / per_hour, 24)
    busy = np.sin(np.pi * (hours - 7.5) / 10).clip(0) * (hours < 18) * (hours > 7) * (days % 7 < 5)
    return np.random.default_rng(seed).poisson(2 + 600 * busy * (days != missing)), days


def total(seed=0):
    """A synthetic counter that stalls at row 600, is reset at 900 and triples its rate at 1,200."""
    increments = np.random.default_rng(seed).poisson(100, 1500)
    increments[600:630] = 0
    increments[1200:1230] *= 3
    return np.r_[increments[:900].cumsum(), increments[900:].cumsum()].astype(float)


SERIES = {
    "a week with a day missing": weeks(12, 4, missing=23)[0] + noise(8064) / 3,
    "heavy tails, a wild start": np.r_[0, 500, np.random.default_rng(0).standard_t(2, 2500)],
    "seasonal": days(2500) + 8 * (np.arange(2500) // 20 == 70),
    "a walk, which fills the memory": (noise(3000) + 1).cumsum(),
    "counts, of which one expires": np.random.default_rng(0).poisson(
        np.where(np.isin(np.arange(9000), [100, 8900]), 12, 0.3)
    ),
}


@pytest.mark.parametrize(("name", "hold"), [*((name, 60) for name in SERIES), ("seasonal", 0)])
def test_scores_equal_the_naive_version(name, hold):
    found = Novelty(hold=hold).run(SERIES[name])
    assert found.scores == pytest.approx(naive.scores(SERIES[name], hold), abs=1e-5)
    assert found.alarms.tolist() == (found.scores >= 0.5).tolist()


def test_a_full_memory_merges_close_values_and_keeps_rare_ones():
    memory, count = np.zeros((2, 6)), 0
    for now, x in enumerate([90.0, 1.0, 9.0, 7.0, 2.0, 8.0]):
        count = known.remember(memory, count, x, float(now))
    assert memory[:, :count].tolist() == [[1, 7, 9, 90], [1, 4, 5, 0]]


@pytest.mark.parametrize("per_hour", [1, 4, 12, 60])
def test_a_working_day_at_night_level_is_found_and_weeks_are_learnt(per_hour):
    values, days = weeks(per_hour, 5, missing=30)
    alarmed_days = days[Novelty().run(values).alarms]
    assert 30 in alarmed_days
    assert np.count_nonzero((alarmed_days >= 14) & (alarmed_days != 30)) <= 3


@pytest.mark.parametrize("days", [10, 60])
@pytest.mark.parametrize("seed", range(5))
def test_a_flat_day_among_hourly_values_is_found(days, seed):
    hours = np.arange(24 * days)
    flat = hours // 24 == days - 2
    values = 100 + 30 * np.sin(hours * np.pi / 12) * ~flat + 3 * noise(len(hours), seed)
    assert Novelty().run(values).alarms[flat].any()


def test_a_counter_is_judged_by_its_increments_and_may_be_reset():
    rows = alarmed(total())
    assert {600, 1200} <= set(rows)
    assert [row for row in rows if not (600 <= row <= 630 or 1200 <= row <= 1230)] == []
    increments = np.delete(np.diff(total()), 899)[20:]
    scores = np.delete(Novelty().run(total()).scores, 900)[21:]
    assert scores.tolist() == Novelty().run(increments).scores.tolist()


def test_a_series_that_only_began_by_rising_is_no_counter():
    values = np.r_[np.arange(100.0), 100 + calm(600)]
    values[600:] += 500
    values[650:] -= 520  # A fall, such as would pass for a reset.
    assert {600, 650} <= set(alarmed(values))


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (-3, 0), (1, 1e9)])
def test_scale_and_offset_do_not_matter(scale, offset):
    values = SERIES["seasonal"]
    found, plain = Novelty().run(values * scale + offset), Novelty().run(values)
    assert found.scores == pytest.approx(plain.scores, abs=1e-3)
    assert found.alarms.tolist() == plain.alarms.tolist() != [False] * len(values)


@pytest.mark.parametrize("size", [-15, 15, 1e12])
@pytest.mark.parametrize("row", [40, 250])
def test_a_spike_in_a_short_series_alarms_on_its_own_row_only(row, size):
    values = calm(300)
    values[row] += size
    assert alarmed(values) == [row]


def test_a_level_shift_alarms_at_once_and_is_soon_accepted():
    rows = alarmed(calm(600) + 15 * (np.arange(600) >= 300))
    assert rows[0] == 300
    assert rows[-1] < 320


def test_a_missing_day_is_found_though_every_value_is_familiar():
    values = days(1500)
    values[1200:1248] = values[1200:1248] * -1
    assert 1200 <= next(row for row in alarmed(values) if row > 300) < 1212


@pytest.mark.parametrize(
    "values",
    [
        np.arange(20_000) * 0.1,
        np.arange(20_000) % 100 == 0,
        np.arange(20_000) % 288 < 100,
        np.sin(np.arange(20_000) / 7),
    ],
    ids=["ramp", "timer", "square", "sine"],
)
def test_a_regular_series_stops_alarming(values):
    assert [row for row in alarmed(values) if row > 1000] == []


@pytest.mark.parametrize(
    ("before", "rows"),
    [
        (np.r_[1e12, noise(50)], 100),
        (np.r_[noise(500), 1e12], 300),
        (np.r_[noise(500), [1e300] * 40], 1500),
        (np.r_[np.zeros(100), 1e12], 1500),
        (noise(3000) * 1e6, 1500),
        (noise(3000) * 1e-6, 1500),
        (np.zeros(200_000), 1500),
    ],
    ids=["first", "spike", "plateau", "from flat", "louder", "quieter", "long flat"],
)
def test_no_past_blinds_it_or_leaves_it_jumpy(before, rows):
    after = noise(rows + 1, seed=1)
    after[-1] = 15
    detector = Novelty()
    detector.run(before)
    alarms = detector.run(after).alarms
    assert alarms[-1]
    assert alarms[rows // 2 : -1].mean() < 0.01


@pytest.mark.parametrize(
    "values",
    [np.r_[noise(300) * 1e6, noise(1400)], np.r_[total(), noise(900)]],
    ids=["quieter", "a counter, then none"],
)
def test_a_restart_does_not_depend_on_chunks_or_on_scoring_first(values):
    detector, scores = Novelty(), []
    for x in values.tolist():
        scores.append(detector.score_one(x))
        detector.learn_one(x)
    assert detector.state[3] < 1000  # Its age.
    assert scores == Novelty().run(values).scores.tolist()


def test_a_long_stream_of_noise_stays_quiet_and_alert():
    values = noise(500_000)
    values[-1] = 12
    alarms = Novelty().run(values).alarms
    assert alarms[-1]
    assert alarms.mean() < 0.001


def test_a_higher_threshold_keeps_only_the_start_of_each_incident():
    values = calm(900)
    values[[400, 401, 700, 701]] += 30, 30, -60, -60
    assert alarmed(values) == [400, 401, 700, 701]
    assert alarmed(values, threshold=0.75) == [400, 700]


@pytest.mark.parametrize("place", [3, 4, 5])
def test_a_damaged_count_is_refused_before_it_is_used_as_an_index(place):
    detector = Novelty()
    detector.run(noise(100))
    detector.state[place] = -1e9
    with pytest.raises(sg.DataError, match="damaged"):
        detector.run([1.0])


def test_the_published_nab_score(shared):
    record = sg.evaluate("novelty", shared / "data/nab", metrics="nab_standard")
    assert record["results"][0]["pooled"]["nab_standard"] == pytest.approx(75.90, abs=0.01)
