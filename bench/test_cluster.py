"""How a run scales from one worker to two, on Dask."""

import pytest

import streamgauge as sg

WORK = "River's trees on the demo, two Dask workers"


@pytest.mark.parametrize(("workers", "baseline"), [(2, None), (1, "One worker")])
def test_scaling(measure, cluster, workers, baseline):
    executor = cluster.get_executor(workers=list(cluster.nthreads())[:workers], pure=False)
    detectors = ["river:HalfSpaceTrees"] * 3
    measure(
        WORK,
        lambda: sg.evaluate(detectors, "demo", executor=executor),
        events=1,
        baseline=baseline,
        rounds=3,
    )
