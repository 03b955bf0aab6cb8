"""`streamgauge run`, from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._arrays import check_lengths
from streamgauge._errors import DataError, UsageError
from streamgauge.engine import specs
from streamgauge.experiments.record import Record
from streamgauge.experiments.series import measures, tuning
from streamgauge.experiments.series.protocol import Plan, score_series
from streamgauge.scoring.labels import as_label, as_labels
from streamgauge.sources.datasets import Dataset, open_dataset
from streamgauge.sources.streams import ArrayStream, Columns, PairStream, Stream


def evaluate(
    detector: Any,
    stream: Any,
    *,
    value: str | Sequence[str] = (),
    truth: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    grid: str | Sequence[str] | tuning.Grid | None = None,
    oracle: bool = False,
    seed: int = 0,
    seeds: int = 1,
    executor: Executor | None = None,
) -> Record:
    """Score a detector on labelled data, beside the baselines, and return the result record.

    Parameters
    ----------
    detector
        One of ours, any River detector, filter or pipeline, a name such as "oesnn:window=300", or
        a list of those. It is a pattern: each stream gets a fresh copy, and it is left as it is.
    stream
        A path, "demo", "nab" or "shuttle"; a tuple `(values, labels)`; or pairs `(x, y)`, as
        River's data sets give them.
    value, truth, labels
        For a path: the value columns, the label column, or a file of anomaly windows.
    metrics
        Further metrics, by name, or "all".
    grid, oracle
        Values to try for each parameter, or a preset's name. They are chosen on other streams.
        With `oracle`, a second result shows the best on each stream's own labels.
    seed, seeds
        The first seed, for a detector that does not name its own, and how many to average over.
    executor
        Any `concurrent.futures` executor, to share out the streams.

    >>> record = evaluate("gaussian:window=3", ([1, 2, 1, 2, 9, 1], [0, 0, 0, 0, 1, 0]))
    >>> [(result["name"], result["pooled"]["precision"]) for result in record["results"][:2]]
    [('gaussian:window=3', 1.0), ('always', 0.166...)]
    """
    detectors = [specs.like(d, seed) for d in (detector if type(detector) is list else [detector])]
    if not detectors:
        raise UsageError("the list of detectors is empty")
    plan = Plan(
        metrics=measures.named(metrics) if metrics else None,
        seed=seed,
        seeds=seeds,
        grid=_plain_grid(grid or {}),
        oracle=oracle,
    )
    if isinstance(stream, (str, os.PathLike)):
        columns = Columns((value,) if isinstance(value, str) else tuple(value), truth)
        dataset = open_dataset(stream, columns, Path(labels) if labels else None)
    elif value or truth or labels:
        raise UsageError("value, truth and labels apply to files only")
    else:
        for_river = not any(spec.compiled for spec in detectors)
        once = executor is None and not plan.grid
        dataset = Dataset(type(stream).__name__, [_in_memory(stream, for_river, once)])
    return score_series("run", dataset, detectors, plan, executor)


def _plain_grid(grid: str | Sequence[str] | tuning.Grid) -> tuning.Grid:
    if not isinstance(grid, Mapping):
        return tuning.parse_grid([grid] if isinstance(grid, str) else grid)
    if not all(isinstance(axis, Iterable) for axis in grid.values()):
        raise UsageError("a grid needs a list of values for each parameter")
    return {
        key: [value.item() if isinstance(value, np.generic) else value for value in axis]
        for key, axis in grid.items()
    }


def _in_memory(stream: Any, for_river: bool, read_once: bool) -> Stream:
    if isinstance(stream, tuple) and len(stream) == 2 and not _is_event(stream[0]):
        try:
            values = np.column_stack([np.asarray(stream[0], np.float64)])
        except (TypeError, ValueError) as error:
            raise DataError(f"values must be numbers: {error}") from None
        truth = as_labels(stream[1], "labels").astype(np.int8)
        check_lengths(values=len(values), labels=len(truth))
        numbered = (
            [f"value_{i}" for i in range(values.shape[1])] if values.shape[1] > 1 else ["value"]
        )
        names = getattr(stream[0], "column_names", getattr(stream[0], "columns", numbered))
        return ArrayStream("stream", values, truth, list(map(str, names)))
    return PairStream(
        "stream", _checked(stream) if read_once else list(_checked(stream)), for_river
    )


def _is_event(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Mapping)


def _checked(pairs: Iterable[Any]) -> Iterator[tuple[Mapping[Any, Any], bool | None]]:
    for i, pair in enumerate(pairs):
        try:
            x, y = pair
        except (TypeError, ValueError):
            raise DataError(
                f"event {i} is no pair (x, y); for arrays, give (values, labels)"
            ) from None
        if isinstance(x, (list, tuple, np.ndarray)):
            x = {f"value_{column}": value for column, value in enumerate(x)}
        features = x if isinstance(x, Mapping) else {"value": x}
        yield features, None if y is None else as_label(y, f"the label of event {i}")
