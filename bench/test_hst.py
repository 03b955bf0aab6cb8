"""Half-space trees against River's, at the same size, on the nine features of Shuttle."""

import numpy as np
import pytest
from river import anomaly, datasets

from bench.loops import one_at_a_time
from streamgauge import river as sgr
from streamgauge.detectors import HalfSpaceTrees

BATCH = "`hst`, a batch"
ONE = "`hst`, one event from Python: score, learn"
DICTS = "`hst` as a River detector, one event: score, learn"


@pytest.fixture(scope="module")
def values(size):
    """Scaled beforehand, so that River's time holds no scaler. Ours scales them again."""
    table = np.array([list(x.values()) for x, _ in datasets.Shuttle().take(size(40_000))], float)
    return (table - table.min(axis=0)) / np.maximum(np.ptp(table, axis=0), 1)


def test_batch(measure, values):
    measure(BATCH, lambda: HalfSpaceTrees().run(values), events=len(values))


def test_one_event(measure, values):
    events = values.tolist()
    measure(ONE, lambda: one_at_a_time(HalfSpaceTrees(), events), events=len(events))


def test_one_dict(measure, values):
    events = [dict(enumerate(row)) for row in values.tolist()]
    measure(DICTS, lambda: one_at_a_time(sgr.HalfSpaceTrees(), events), events=len(events))


@pytest.mark.parametrize(
    ("work", "target", "differs"),
    [
        (BATCH, 100, "Our batch against River's single events"),
        (ONE, None, "Lists against dicts"),
        (DICTS, 35, ""),
    ],
)
def test_river(measure, values, work, target, differs):
    events = [dict(enumerate(row)) for row in values.tolist()]
    measure(
        work,
        lambda: one_at_a_time(anomaly.HalfSpaceTrees(seed=0), events),
        events=len(events),
        peer="River `HalfSpaceTrees`",
        target=target,
        differs=differs,
    )
