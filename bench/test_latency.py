"""The time that one event takes through a detector and a metric, at the median and the tail."""

import time

import numpy as np
import pytest
from river import anomaly, metrics

from streamgauge import river as sgr

PERCENTILES = {"median": 50, "99th percentile": 99, "99.9th percentile": 99.9}
RIVER = {"peer": "River `HalfSpaceTrees` and `F1`", "differs": "Another algorithm"}


def latencies(model, metric, events):
    """Both sides make the same four calls, on the same dicts. The clock's own cost is included."""
    taken = []
    for x, y in events:
        began = time.perf_counter_ns()
        metric.update(y, model.score_one(x) > 0.9)
        model.learn_one(x)
        metric.get()
        taken.append(time.perf_counter_ns() - began)
    return {name: np.percentile(taken[100:], q) for name, q in PERCENTILES.items()}


@pytest.mark.parametrize("detector", [sgr.Novelty, sgr.OeSNN])
def test_one_event(figure, size, detector):
    rng, n = np.random.default_rng(0), size(100_000)
    values = 0.5 + 0.3 * np.sin(np.arange(n) / 20) + rng.normal(0, 0.03, n)
    events = [({"value": x}, rng.random() < 0.01) for x in values.tolist()]
    sides = (detector(), sgr.F1(), {}), (anomaly.HalfSpaceTrees(seed=0), metrics.F1(), RIVER)
    for model, metric, about in sides:
        for percentile, taken in latencies(model, metric, events).items():
            work = f"`sgr.{detector.__name__}` and `sgr.F1`, one event, {percentile}"
            figure(work, taken, "ns", **about)
