"""`run` and `score`, from their options to their record. The commands and `evaluate` call these."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Bools, Floats
from streamgauge._errors import UsageError
from streamgauge.alerts.pages import Page
from streamgauge.detectors import specs
from streamgauge.evaluation.jobs import Progress
from streamgauge.evaluation.series import outputs, resume, sensitivity, tuning
from streamgauge.evaluation.series.in_memory import in_memory
from streamgauge.evaluation.series.job import stream_name
from streamgauge.evaluation.series.protocol import Contender, SeriesPlan, jobs_of, score_series
from streamgauge.evaluation.series.shares import can_split
from streamgauge.evaluation.workers import workers
from streamgauge.experiments.record import Record
from streamgauge.monitor.measures import Measures
from streamgauge.monitor.settings import LIVE_OPTIONS, Settings
from streamgauge.report.notebook import Evaluation
from streamgauge.report.output import Output, warn
from streamgauge.sources.batch import key_name
from streamgauge.sources.datasets import Dataset, open_dataset, queried
from streamgauge.sources.inputs.named import QUERY_OPTIONS, LiveInput

Names = str | Sequence[str]
_Path = str | os.PathLike[str]
_EVENT_FOLDERS = {"parquet": "events", "nab": "results", "none": None}  # Within --out.
_PER_TOOL = ("alarm", "score", "threshold", "alarm_value", "score_order")
_PLAN_FIELDS = ("seeds", "tune_for", "traces", "inject", "on_jobs")
_WORKERS = ("jobs", "scheduler", "executor", "progress", "may_spawn")
_MANY_FILES = 1000  # They take longer to open than to run, and opening holds the GIL.


def evaluate(
    detector: Any,
    stream: Any,
    *,
    out: _Path | None = None,
    table: _Path | None = None,
    report: _Path | None = None,
    alerts: _Path | Callable[[list[Page]], None] | None = None,
    events: _Path | None = None,
    traces: bool = False,
    jobs: int | None = 1,
    **options: Any,
) -> Evaluation:
    """Score a detector on labelled data, beside the baselines, and return the result record.

    Parameters
    ----------
    detector
        One of ours, your own, any River detector, filter or pipeline, a name such as
        "oesnn:window=300", or a list of those, or a dict of them by name. It is a pattern: each
        stream gets a fresh copy, and it is left as it is. None is the command's default.
    stream
        A path, "demo", "nab" or "shuttle"; a pandas, Polars or Arrow table; a tuple
        `(values, labels)`, or a list or dict of such tuples; or pairs `(x, y)`, as River's data
        sets give them.
    out, table, report, alerts
        Files to write, as the command's options. `alerts` may also be a function, which is called
        once with all the pages.
    value, truth, time, key, no_key, labels, truth_value, time_unit, encoding
        For a path or a table, as the command's options of those names.
    ticket_start, ticket_end, ticket_key, ticket_encoding
        The same for the file of tickets that `labels` names.
    query, start, end, step, source_settings
        The same for the URL of a Prometheus server.
    train
        Each stream's first rows, or a share such as "20%", that are learnt and not scored.
    metrics, buffer, pa_k
        The metrics by name, or "all", and their settings. The first metric leads the verdicts.
        One may be a function of `(labels, alarms)` or `(labels, scores)`; a dict names those.
    grid, tune_for, protocol, oracle
        Values to try for each parameter, or a preset's name. They are chosen on other streams.
        With `oracle`, or the protocol "best-per-file", a second result shows the best on each
        stream's own labels.
    seed, seeds
        The first seed, for a detector that does not name its own, and how many to average over.
    cooldown, budget
        As `--cooldown` and `--budget`.
    inject
        Whether to plant synthetic faults, and say which of them each detector pages on.
    events
        A folder for each event's score and alarm, as Parquet. With `out`, as `--events`.
    traces
        Whether the record holds what a report needs to draw each stream.
    jobs, scheduler, executor
        Cores to use, a Dask scheduler, or any `concurrent.futures` executor, to share out the
        streams. By default they run here, one after the other.

    >>> record = evaluate("gaussian:window=3", ([1, 2, 1, 2, 9, 1], [0, 0, 0, 0, 1, 0]))
    >>> [(result["name"], result["pooled"]["precision"]) for result in record["results"][:2]]
    [('gaussian:window=3', 1.0), ('always', 0.166...)]
    """
    if isinstance(detector, dict):
        seed = options.get("seed") or 0
        detector = [replace(specs.like(one, seed), name=str(n)) for n, one in detector.items()]
    if detector == []:
        raise UsageError("the list of detectors is empty")
    detectors = [] if detector is None else detector if type(detector) is list else [detector]
    folder, sheet, page = (Path(path) if path else None for path in (out, table, report))
    pages = None if alerts is None or callable(alerts) else os.fspath(alerts)
    output = Output(False, folder, sheet, page, pages)
    if callable(alerts):
        options["on_pages"] = alerts
    if events:
        options["events" if out and events in _EVENT_FOLDERS else "event_folder"] = events
    output.write(record := run(stream, detectors, output, traces=traces, jobs=jobs, **options))
    if not traces:
        record.pop("traces", None)
    return Evaluation(record)


def load_dataset(data: Any, **options: Any) -> dict[str, tuple[Floats, Bools | None]]:
    """Each stream's values and labels, by its name. `data` and the options are as in `evaluate`.

    Values have shape (n,), or (n, d) for several columns. Labels are None where there are none,
    and a masked array where only some events have one.

    >>> values, labels = load_dataset("shuttle")["shuttle.csv.gz"]
    >>> values.shape, int(labels.sum())
    ((49097, 9), 3511)
    """
    query = _popped(options, QUERY_OPTIONS)
    plan, found = _plan((), Output(), **options), {}
    for job in jobs_of(_dataset(data, plan, query), plan, Measures()):
        for key, events in job.streams().items():
            values = events.values if events.columns[1:] else events.values[:, 0]
            labels, unknown = events.truth == 1, events.truth == UNLABELLED
            if unknown.any():
                labels = None if unknown.all() else np.ma.array(labels, mask=unknown)
            found[stream_name(job.source.name, key_name(key), job.alone)] = values, labels
    return found


def run(
    data: Any,
    detectors: Sequence[Any],
    output: Output,
    *,
    events: str = "parquet",
    event_folder: _Path | None = None,
    grid: Names | tuning.Grid | None = None,
    protocol: str = "held-out",
    oracle: bool = False,
    **options: Any,
) -> Record:
    """Run `detectors` over `data`. Of `output`, it writes only the pages and the events."""
    if events == "nab" and not output.out:
        raise UsageError("--events nab needs --out")
    query, cores = _popped(options, QUERY_OPTIONS), _popped(options, _WORKERS)
    plan, axes = _plan(detectors, output, **options), _plain_grid(grid or {})
    settings, oracle = plan.settings, _shows_oracle(protocol) or oracle
    with output.staged(_EVENT_FOLDERS[events]) as draft:
        folder = Path(event_folder) if event_folder else draft
        keep = output.out and output.out / resume.FOLDER
        plan = replace(plan, events=folder, events_as_nab=events == "nab", keep=keep)
        rereads = cores["executor"] or cores["scheduler"] or axes or keep or plan.on_jobs
        dataset = _dataset(data, plan, query, not (rereads or isinstance(settings.train, float)))
        named = settings.detectors or [
            specs.default_detector(len(dataset.sources[0].layout.inputs), settings.seed)
        ]
        contenders = [Contender(spec, dataset, axes, oracle) for spec in named]
        return _record("run", contenders, plan, output, **cores)


def score(
    paths: Sequence[str], output: Output, *, grid: Names | None, protocol: str, **options: Any
) -> Record:
    """Score the outputs of other tools, each given as `[TOOL=]PATH`."""
    per_tool, cores = _popped(options, _PER_TOOL), _popped(options, _WORKERS)
    plan, axes = _plan((), output, **options), _plain_grid(grid or {})
    contenders, notes = outputs.contenders(paths, per_tool, axes, _shows_oracle(protocol), plan)
    record = _record("score", contenders, plan, output, **cores)
    record["notes"] += notes
    for result in record["results"]:
        result["events_per_second"] = None  # No detector ran.
    return record


def _popped(options: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: options.pop(name, None) for name in names}


def _plan(detectors: Sequence[Any], output: Output, **options: Any) -> SeriesPlan:
    if live := options.keys() & {*LIVE_OPTIONS, *_PER_TOOL}:
        raise UsageError(f"{min(live)} is no option of `run`; a Monitor takes it")
    own = {name: options.pop(name) for name in _PLAN_FIELDS if name in options}
    pages = options.pop("on_pages", output.write_pages if output.alerts else None)
    own["traces"] = own.get("traces") or bool(output.report)
    settings = Settings.of(detectors, bool(pages), **options)
    if own.get("inject") and options.get("budget") is None:
        budgeted = Settings.of(**options | {"budget": sensitivity.BUDGET})
        settings = replace(settings, alerting=budgeted.alerting)
    return SeriesPlan(settings, alerts=pages, **own)


def _dataset(data: Any, plan: SeriesPlan, query: dict[str, Any], read_once: bool = True) -> Dataset:
    named, columns, labels = plan.settings.detectors, plan.settings.columns, plan.settings.labels
    if any(query.values()) or (isinstance(data, str) and "://" in data):
        return queried(LiveInput.of(data, follow=False, **query), columns, labels, warn)
    if isinstance(data, str | os.PathLike):
        return open_dataset(data, columns, labels, needs_times=plan.needs_times)
    for_river = bool(named) and not any(spec.compiled for spec in named)
    return in_memory(data, columns, labels, plan.needs_times, for_river, read_once)


def _record(
    command: str,
    contenders: Sequence[Contender],
    plan: SeriesPlan,
    output: Output,
    jobs: int | None,
    scheduler: str | None,
    executor: Executor | None,
    progress: Progress | None,
    may_spawn: bool | None,
) -> Record:
    """Score the contenders on the `executor`, or else on workers that suit them.

    A script that names only compiled detectors need not be safe to import, so it gets threads.
    """
    sources = [source for contender in contenders for source in contender.dataset.sources]
    output.spare(plan.settings.labels, *(getattr(source, "path", None) for source in sources))
    lone = len(contenders[0].dataset.sources) == 1 and not any(one.grid for one in contenders)
    if lone and (plan.events or plan.keep or not can_split(sources[0])):
        jobs = 1
    # A metric's function may be one that cannot be sent to another process, such as a lambda.
    threads = bool(plan.settings.measures.functions) or all(c.spec.compiled for c in contenders)
    threads &= not (may_spawn and len(sources) >= _MANY_FILES)
    with nullcontext(executor) if executor else workers(jobs, scheduler, threads) as pool:
        return score_series(command, contenders, plan, pool, progress)


def _shows_oracle(protocol: str) -> bool:
    if protocol not in ("held-out", "best-per-file"):
        raise UsageError(f"the protocol is held-out or best-per-file, not {protocol!r}")
    return protocol == "best-per-file"


def _plain_grid(grid: Names | tuning.Grid) -> tuning.Grid:
    if not isinstance(grid, Mapping):
        return tuning.parse_grid([grid] if isinstance(grid, str) else grid)
    if not all(isinstance(axis, Iterable) for axis in grid.values()):
        raise UsageError("a grid needs a list of values for each parameter")
    return {
        key: [value.item() if isinstance(value, np.generic) else value for value in axis]
        for key, axis in grid.items()
    }
