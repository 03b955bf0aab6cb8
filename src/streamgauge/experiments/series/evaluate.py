"""`streamgauge run`, from Python."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import UsageError
from streamgauge.engine import specs
from streamgauge.engine.jobs import Progress
from streamgauge.engine.lanes import Alerting
from streamgauge.engine.sinks.alerts import Alert
from streamgauge.experiments.record import Record
from streamgauge.experiments.series import measures, tuning
from streamgauge.experiments.series.in_memory import in_memory
from streamgauge.experiments.series.protocol import (
    Contender,
    SeriesPlan,
    score_series,
    training_rows,
)
from streamgauge.sources.datasets import open_dataset
from streamgauge.sources.roles import Columns

Names = str | Sequence[str]
_Path = str | os.PathLike[str]


def evaluate(
    detector: Any,
    stream: Any,
    *,
    value: Names = (),
    truth: str | None = None,
    time: Names = (),
    key: Names | bool = (),
    labels: _Path | None = None,
    truth_value: Any = None,
    time_unit: str | None = None,
    train: int | float | str | None = None,
    metrics: Names | None = None,
    buffer: int | str = 100,
    pa_k: float = 20,
    grid: Names | tuning.Grid | None = None,
    tune_for: str | None = None,
    oracle: bool = False,
    seed: int = 0,
    seeds: int = 1,
    cooldown: str | int | timedelta | None = None,
    budget: str | float | None = None,
    alerts: Callable[[list[Alert]], None] | None = None,
    events: _Path | None = None,
    traces: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Record:
    """Score a detector on labelled data, beside the baselines, and return the result record.

    Parameters
    ----------
    detector
        One of ours, your own, any River detector, filter or pipeline, a name such as
        "oesnn:window=300", or a list of those. It is a pattern: each stream gets a fresh copy, and
        it is left as it is. None is the command's default.
    stream
        A path, "demo", "nab" or "shuttle"; a pandas, Polars or Arrow table; a tuple
        `(values, labels)`, or a list or dict of such tuples; or pairs `(x, y)`, as River's data
        sets give them.
    value, truth, time, key, labels, truth_value, time_unit
        For a path or a table, as the command's options of those names. `key=False` is `--no-key`.
    train
        Each stream's first rows, or a share such as "20%", that are learnt and not scored.
    metrics, buffer, pa_k
        The metrics by name, or "all", and their settings. The first metric leads the verdicts.
    grid, tune_for, oracle
        Values to try for each parameter, or a preset's name. They are chosen on other streams.
        With `oracle`, a second result shows the best on each stream's own labels.
    seed, seeds
        The first seed, for a detector that does not name its own, and how many to average over.
    cooldown, budget, alerts
        As `--cooldown` and `--budget`. `alerts` is called once, with all of them.
    events
        A folder for each event's score and alarm, as Parquet.
    traces
        Whether the record holds what a report needs to draw each stream.
    executor
        Any `concurrent.futures` executor, to share out the streams.

    >>> record = evaluate("gaussian:window=3", ([1, 2, 1, 2, 9, 1], [0, 0, 0, 0, 1, 0]))
    >>> [(result["name"], result["pooled"]["precision"]) for result in record["results"][:2]]
    [('gaussian:window=3', 1.0), ('always', 0.166...)]
    """
    if detector == []:
        raise UsageError("the list of detectors is empty")
    given = [] if detector is None else detector if type(detector) is list else [detector]
    detectors, axes = (
        specs.named_apart([specs.like(one, seed) for one in given]),
        _plain_grid(grid or {}),
    )
    alerting = None if cooldown is None and budget is None else Alerting.of(cooldown, budget)
    plan = SeriesPlan(
        metrics=measures.named(metrics) if metrics else None,
        buffer=buffer,
        pa_k=pa_k,
        seed=seed,
        seeds=seeds,
        tune_for=tune_for,
        train=training_rows(train),
        alerting=alerting,
        alerts=alerts,
        events=Path(events) if events else None,
        traces=traces,
    )
    columns = Columns(
        value=_names(value),
        truth=truth,
        time=_names(time),
        key=() if isinstance(key, bool) else _names(key),
        no_key=key is False,
        truth_value=None if truth_value is None else str(truth_value),
        time_unit=time_unit,
    )
    file, timed = Path(labels) if labels else None, plan.needs_times
    if isinstance(stream, (str, os.PathLike)):
        dataset = open_dataset(stream, columns, file, needs_times=timed)
    else:
        for_river = bool(detectors) and not any(spec.compiled for spec in detectors)
        once = executor is None and not axes and not isinstance(plan.train, float)
        dataset = in_memory(stream, columns, file, timed, for_river, once)
    width = len(dataset.sources[0].layout.inputs)
    detectors = detectors or [specs.default_detector(width, seed)]
    contenders = [Contender(spec, dataset, axes, oracle) for spec in detectors]
    return score_series("run", contenders, plan, executor, progress)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _plain_grid(grid: Names | tuning.Grid) -> tuning.Grid:
    if not isinstance(grid, Mapping):
        return tuning.parse_grid(_names(grid))
    if not all(isinstance(axis, Iterable) for axis in grid.values()):
        raise UsageError("a grid needs a list of values for each parameter")
    return {
        key: [value.item() if isinstance(value, np.generic) else value for value in axis]
        for key, axis in grid.items()
    }
