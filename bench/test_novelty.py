"""`novelty` and `shape` against River's half-space trees and STUMPY, on one synthetic series."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from river import anomaly

from bench.loops import one_at_a_time
from streamgauge.detectors import Novelty, Shape

BATCH = "`novelty`, a batch"
ONE = "`novelty`, one event from Python: score, learn"
SHAPE = "`shape`, a batch of one column"
SHAPE_ONE = "`shape`, one event from Python: score, learn"
OUR_BATCH = "Another algorithm; our batch against their single events"


@pytest.fixture(scope="module")
def values(size):
    """A noisy daily cycle, within [0, 1] so that River needs no scaler."""
    rows = np.arange(size(40_000))
    return (
        0.5 + np.sin(rows * np.pi / 144) / 4 + np.random.default_rng(0).normal(0, 0.04, len(rows))
    )


@pytest.mark.parametrize(("work", "make"), [(BATCH, Novelty), (SHAPE, Shape)])
def test_batch(measure, values, work, make):
    measure(work, lambda: make().run(values), events=len(values))


@pytest.mark.parametrize(("work", "make"), [(ONE, Novelty), (SHAPE_ONE, Shape)])
def test_one_event(measure, values, work, make):
    events = values.tolist()
    measure(work, lambda: one_at_a_time(make(), events), events=len(events))


@pytest.mark.parametrize(("work", "target"), [(BATCH, 50), (ONE, 30), (SHAPE, 10), (SHAPE_ONE, 10)])
def test_river(measure, values, work, target):
    events = [{"value": x} for x in values.tolist()]
    measure(
        work,
        lambda: one_at_a_time(anomaly.HalfSpaceTrees(seed=0), events),
        events=len(events),
        peer="River `HalfSpaceTrees`",
        target=target,
        differs=OUR_BATCH if work in (BATCH, SHAPE) else "Another algorithm; floats against dicts",
    )


def test_stumpy(measure, need, size, values):
    """One matrix profile over as many rows as the finest of our twelve looks back."""
    need(find_spec("stumpy"), "needs: pip install --no-deps -r bench/peers.txt")
    history = min(Shape().history, len(values) // 2)
    stream = import_module("stumpy").stumpi(values[:history], m=16)
    events = values[history:][: size(3000)].tolist()
    measure(
        SHAPE,
        lambda: [stream.update(x) for x in events],
        events=len(events),
        peer="STUMPY `stumpi`, the same history",
        target=100,
        differs=OUR_BATCH,
    )
