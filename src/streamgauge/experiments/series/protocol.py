"""The protocol of `run` and `score`: detectors and baselines over a data set, to one record."""

import itertools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from streamgauge._errors import DataError, UsageError
from streamgauge.engine import specs
from streamgauge.engine.jobs import Progress, gather
from streamgauge.engine.sinks.event_files import event_files
from streamgauge.engine.specs import Spec
from streamgauge.experiments.record import COLUMNS, Record, record
from streamgauge.experiments.series import summary, tuning, verdicts
from streamgauge.experiments.series.loop import Job, Lane
from streamgauge.experiments.series.measures import NAB, Measures
from streamgauge.experiments.series.summary import Entry
from streamgauge.sources.datasets import Dataset

TUNE_FOR = ("f1", "event_f1", "mcc", "balanced_accuracy")


@dataclass(frozen=True)
class Plan:
    """How to score. `metrics` are the table's columns; by default six, and the NAB score on NAB."""

    metrics: Sequence[str] | None = None
    buffer: int = 100
    pa_k: float = 20
    seed: int = 0
    seeds: int = 1
    grid: tuning.Grid = field(default_factory=dict)
    tune_for: str = "f1"
    oracle: bool = False  # Also show each stream's best setting, chosen on its own labels.
    events: Path | None = None  # A folder for each event's score and alarm.
    events_as_nab: bool = False
    traces: bool = False

    def __post_init__(self) -> None:
        specs.check_seeds(self.seeds)
        if self.tune_for not in TUNE_FOR:
            raise UsageError(
                f"cannot tune for {self.tune_for!r}; choose from {', '.join(TUNE_FOR)}"
            )
        if self.oracle and not self.grid:
            raise UsageError("best-per-file chooses from a grid; give one with --grid")


def score_series(
    command: str,
    dataset: Dataset,
    detectors: Sequence[Spec],
    plan: Plan,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Record:
    """Tune if there is a grid, then run every detector and both baselines over every stream."""
    streams = dataset.streams
    for key in plan.grid:
        if key == "seed" or not any(key in spec.accepts for spec in detectors):
            advice = "use --seeds" if key == "seed" else "no detector here leaves that setting open"
            raise UsageError(f"cannot tune {key!r}: {advice}")
    columns = plan.metrics or [*COLUMNS, *NAB[:1] * (streams[0].windows is not None)]
    measures = Measures(columns, plan.buffer, plan.pa_k)
    run = partial(gather, executor=executor, progress=progress)
    split = _split(dataset) if plan.grid and len(streams) == 1 else 0

    entries = [entry for spec in detectors for entry in _entries(spec, plan, dataset, split, run)]
    for name in ("always", "random"):
        seeded = _seeded(specs.parse(name, plan.seed), plan.seeds)
        entries.append(Entry(name, [[spec] * len(streams) for spec in seeded], baseline=True))

    lanes = _lanes(entries, plan, [stream.name for stream in streams])
    readings = run([Job(s, lanes[i], measures, split) for i, s in enumerate(streams)])
    counts: Counter[str] = Counter()
    for reading in readings:
        counts.update(reading.counts)
    if counts["unlabelled"] == counts["events"]:
        raise DataError(f"{dataset.name} has no labelled event")
    if counts["missing"] == counts["events"]:
        read = ", ".join(readings[0].columns[:20])
        raise DataError(f"every event of {dataset.name} lacks a value; columns read: {read}")

    results = summary.results(entries, dataset, readings, measures, plan.seed)
    data = {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "streams": len(streams),
        **counts,
        "inputs": list(dict.fromkeys(name for reading in readings for name in reading.columns)),
        "skipped_files": list(dataset.skipped),
    }
    protocol: dict[str, Any] = {
        "name": "best-per-file" if plan.oracle else "held-out" if plan.grid else "fixed",
        "seed": plan.seed,
        "seeds": plan.seeds,
        "buffer": plan.buffer,
        "pa_k": plan.pa_k,
    }
    if plan.grid:
        protocol |= {"tuned_for": plan.tune_for, "scored_from": split}
    traces = {
        stream.name: [outcome.trace for outcome in reading.outcomes if outcome.trace]
        for stream, reading in zip(streams, readings, strict=True)
    }
    comparisons = verdicts.comparisons(results, [plan.tune_for], plan.seed)
    return record(
        command,
        results,
        data=data,
        protocol=protocol,
        columns=columns,
        notes=[*summary.notes(results, data, protocol, columns), *verdicts.notes(comparisons)],
        comparisons=comparisons,
        **({"traces": traces} if plan.traces else {}),
    )


def _split(dataset: Dataset) -> int:
    events = sum(len(chunk.truth) for chunk in dataset.streams[0].chunks())
    if events < 2:
        raise DataError(f"{dataset.name} is too short to tune on")
    return int(events * tuning.TUNING_SHARE)


def _seeded(spec: Spec, seeds: int) -> list[Spec]:
    if "seed" not in spec.accepts:
        return [spec]
    return [spec.but(seed=(spec.parameters.get("seed") or 0) + i) for i in range(seeds)]


def _entries(spec: Spec, plan: Plan, dataset: Dataset, split: int, run: Any) -> list[Entry]:
    """A detector's row in the table and, if it was asked for, its oracle's."""
    seeded = _seeded(spec, plan.seeds)
    if not any(key in spec.accepts for key in plan.grid):
        return [Entry(spec.name, [[one] * len(dataset.streams) for one in seeded])]
    tuned = tuning.tune(seeded, plan.grid, plan.tune_for, dataset.streams, split, run)

    def chosen(choices: list[list[int]]) -> list[list[Spec]]:
        pairs = zip(seeded, choices, strict=True)
        return [[one.but(**tuned.settings[i]) for i in choice] for one, choice in pairs]

    entries = [Entry(spec.name, chosen(tuned.held_out), tuned=tuned)]
    if plan.oracle:
        entries.append(
            Entry(f"{spec.name} (oracle)", chosen(tuned.oracle), oracle=True, tuned=tuned)
        )
    return entries


def _lanes(entries: Sequence[Entry], plan: Plan, streams: Sequence[str]) -> list[list[Lane]]:
    """For each stream, a lane for each entry and seed. Only a first seed's events are kept."""
    own = [entry.name for entry in entries if not entry.baseline]
    files = event_files(plan.events, own, streams, plan.events_as_nab) if plan.events else []
    lanes: list[list[Lane]] = [[] for _ in streams]
    for entry, targets in itertools.zip_longest(entries, files):
        for seed, by_stream in enumerate(entry.specs):
            keep = seed == 0 and not entry.baseline
            for i, spec in enumerate(by_stream):
                events = targets[i] if targets and keep else None
                lanes[i].append(Lane(spec, events, plan.traces and keep))
    return lanes
