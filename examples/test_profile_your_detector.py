"""Check and profile your own detector: `pytest examples --benchmark-cprofile=cumtime`."""

import numpy as np
import pytest

import streamgauge as sg
from streamgauge.testing import check_detector


class Jumps:
    """Stands for your detector: it raises an alarm when a value jumps."""

    def __init__(self):
        self.last = 0.0

    def step(self, x):
        jump, self.last = abs(x - self.last), x
        return jump > 7


@pytest.fixture
def events():
    """Synthetic noise, with a spike at every hundredth event."""
    labels = np.arange(10_000) % 100 == 99
    values = np.random.default_rng(0).uniform(-1, 1, len(labels)) + 10 * labels
    return list(zip(values.tolist(), labels.tolist(), strict=True))


def test_jumps_keeps_the_contract():
    check_detector(Jumps)  # It is causal and repeatable, and any chunking gives the same result.


def test_jumps_is_better_than_the_baselines(events):
    jumps, *baselines = sg.evaluate(Jumps, events)["results"]
    assert all(jumps["pooled"]["f1"] > baseline["pooled"]["f1"] for baseline in baselines)


def test_jumps(benchmark, events):
    def run():
        detector, scorer = Jumps(), sg.Scorer()  # Fresh each round, or it would go on learning.
        for value, label in events:
            scorer.update(label, detector.step(value))
        return scorer

    scorer = benchmark.pedantic(run, rounds=10, warmup_rounds=1)  # The warm-up compiles kernels.
    benchmark.extra_info.update(scorer.to_dict())  # Saved beside the times by --benchmark-save.
    assert scorer.recall == 1  # A faster detector that misses anomalies is no gain.
