"""A metric's value after every event."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._arrays import check_lengths
from streamgauge._errors import UsageError
from streamgauge._jit import kernel
from streamgauge._times import as_span, as_times
from streamgauge.scoring import formulas
from streamgauge.scoring.labels import as_pair
from streamgauge.scoring.recent import Recent
from streamgauge.scoring.windows import as_decay, as_size, cells_of, check_one_way, faded


@functools.cache
def _cumulative(metric: int) -> Callable[..., None]:
    """One kernel a metric: choosing the formula inside the loop would double its cost."""

    @kernel
    def fill(truth: NDArray[np.bool_], alarms: NDArray[np.bool_], out: NDArray[np.float64]) -> None:
        tp = anomalies = raised = 0
        for i in range(len(truth)):
            tp += truth[i] & alarms[i]
            anomalies += truth[i]
            raised += alarms[i]
            fp, fn = raised - tp, anomalies - tp
            counts = formulas.Counts(float(tp), float(fp), float(fn), float(i + 1 - raised - fn))
            out[i] = formulas.by_position(metric, counts)

    return fill


@functools.cache
def _windowed(metric: int) -> Callable[..., None]:
    @kernel
    def fill(
        truth: NDArray[np.bool_], alarms: NDArray[np.bool_], window: int, out: NDArray[np.float64]
    ) -> None:
        tp = anomalies = raised = 0
        for i in range(len(truth)):
            tp, anomalies, raised = (
                tp + (truth[i] & alarms[i]),
                anomalies + truth[i],
                raised + alarms[i],
            )
            if i >= window:
                t, p = truth[np.uint64(i - window)], alarms[np.uint64(i - window)]
                tp, anomalies, raised = tp - (t & p), anomalies - t, raised - p
            fp, fn = raised - tp, anomalies - tp
            tn = min(i + 1, window) - raised - fn
            counts = formulas.Counts(float(tp), float(fp), float(fn), float(tn))
            out[i] = formulas.by_position(metric, counts)

    return fill


@kernel
def _fading(cells: NDArray[np.uint8], decay: float, metric: int, out: NDArray[np.float64]) -> None:
    counts = formulas.Counts(0.0, 0.0, 0.0, 0.0)
    for i in range(len(cells)):
        counts = formulas.Counts(*faded(counts, decay, cells[i], 1.0))
        out[i] = formulas.by_position(metric, counts)


def curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    metric: str = "f1",
    *,
    window: int | timedelta | None = None,
    half_life: float | None = None,
    t: Any = None,
    out: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]:
    """What a `Scorer` would read for `metric` after each event, written into `out` if given.

    >>> curve([1, 0, 1, 1], [1, 1, 0, 1], "recall").round(2)
    array([1.  , 1.  , 0.5 , 0.67])
    >>> curve([1, 0, 1, 1], [1, 1, 0, 1], "recall", window=2)
    array([1. , 1. , 0. , 0.5])
    """
    check_one_way(window, half_life)
    position = formulas.position(metric)
    truth, alarms = as_pair(y_true, y_pred)
    if out is None:
        out = np.empty(len(truth))
    elif out.shape != truth.shape or out.dtype != np.float64 or not out.flags.writeable:
        raise UsageError(f"out must be a writable float64 array of shape {truth.shape}")
    if isinstance(window, timedelta):
        recent, (times, _) = Recent(as_span(window, "window")), as_times(t)
        check_lengths(y_true=len(truth), t=len(times))
        recent.extend(cells_of(truth, alarms), times, metric=position, out=out)
    elif window is not None:
        _windowed(position)(truth, alarms, as_size(window), out)
    elif half_life is not None:
        _fading(cells_of(truth, alarms), as_decay(half_life), position, out)
    else:
        _cumulative(position)(truth, alarms, out)
    return out
