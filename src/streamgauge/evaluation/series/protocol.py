"""The protocol of `run` and `score`: detectors and baselines over a data set, to one record."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamgauge._errors import DataError, UsageError
from streamgauge.alerts.incidents import MAX_LISTED
from streamgauge.alerts.pages import Page
from streamgauge.alerts.rule import Alerting
from streamgauge.alerts.tickets import Ticket
from streamgauge.detectors import specs
from streamgauge.detectors.specs import Spec
from streamgauge.evaluation.jobs import Progress
from streamgauge.evaluation.series import notes, ranks, sensitivity, summary, tuning, verdicts
from streamgauge.evaluation.series.job import DetectorRun, Job, Reading
from streamgauge.evaluation.series.resume import Resumer
from streamgauge.evaluation.series.shares import gather_split
from streamgauge.evaluation.series.summary import Entry
from streamgauge.experiments.record import COLUMNS, Data, Protocol, Record, Result, record
from streamgauge.metrics.formulas import CELLS
from streamgauge.monitor.measures import NAB, PAGE_F1, Measures
from streamgauge.monitor.settings import Settings
from streamgauge.monitor.sinks import event_files
from streamgauge.sources.datasets import Dataset
from streamgauge.sources.source import sizes

_ALL = 2**62  # Pages to list, when they go to a file.
_OTHER_BUDGETS = (0.25, 0.5, 2, 4)  # Times the run's own.
# Random alarms do far better on these when they are rare.
_KIND_TO_FEW_ALARMS = ("pa_f1", "delay_f1", "range_f1", "affiliation_f1")


@dataclass(frozen=True)
class SeriesPlan:
    """How to score. Unless `settings` name metrics, the table has six, and the NAB score on NAB."""

    settings: Settings = field(default_factory=Settings)
    seeds: int = 1
    tune_for: str | None = None
    alerts: Callable[[list[Page]], None] | None = None  # Takes all the pages, at the end.
    events: Path | None = None  # A folder for each event's score and alarm.
    events_as_nab: bool = False
    traces: bool = False
    inject: bool = False  # Whether to try synthetic faults too.
    keep: Path | None = None  # A folder for finished work, to go on from.
    on_jobs: Callable[[list[Job]], None] | None = None  # Takes what was run, so as to time it.

    def __post_init__(self) -> None:
        specs.check_seeds(self.seeds)
        Measures([self.tune_for or "f1"])

    @property
    def needs_times(self) -> bool:
        return bool(self.settings.alerting and self.settings.alerting.needs_times)


class Contender(NamedTuple):
    """A detector and its data. Outside tools each have their own files of the same streams."""

    spec: Spec
    dataset: Dataset
    grid: tuning.Grid
    oracle: bool = False  # Also show each stream's best setting, chosen on its own labels.


def score_series(
    command: str,
    contenders: Sequence[Contender],
    plan: SeriesPlan,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Record:
    """Tune where there is a grid, then run every detector and both baselines over every stream."""
    dataset = contenders[0].dataset
    _check(contenders)
    tuned = any(contender.grid for contender in contenders)
    if dataset.from_tickets and tuned and not plan.tune_for:
        plan = replace(plan, tune_for=PAGE_F1)
    columns, compared = _metrics(plan, dataset)
    measures = replace(plan.settings.measures, names=list(dict.fromkeys([*columns, *compared])))
    # The record has only the name of a user's metric, and not its function.
    columns, compared = list(map(str, columns)), list(map(str, compared))
    if dataset.from_tickets or not dataset.labelled or PAGE_F1 in measures.names:
        alerting = plan.settings.alerting or Alerting()
        plan = replace(plan, settings=replace(plan.settings, alerting=alerting))
    run: Any = partial(gather_split, executor=executor, progress=progress)
    if plan.keep:
        run = Resumer(plan.keep, run)
    split = _split(jobs_of(dataset, plan, measures)) if tuned else 0

    entries = [entry for one in contenders for entry in _entries(one, plan, split, run)]
    for name in ("always", "random") if dataset.labelled else ():
        entries.append(_baseline(name, dataset, plan))
    readings = _run(entries, plan, measures, split, run)
    if dataset.labelled and set(measures.names) & set(_KIND_TO_FEW_ALARMS):
        entries += (matched := _at_their_rates(entries, plan))
        if matched:
            _run(matched, replace(plan, events=None), measures, split, run)
    data = _data(dataset, readings)
    if dataset.incidents is not None and (
        catches := summary.totals_of(entries[0], entries[0].runs[0]).catches
    ):
        data["empty_windows"] = catches.runs().empty
    results = [
        summary.result_of(entry, measures, plan.settings.alerting, plan.settings.seed)
        for entry in entries
    ]
    summary.align(results)
    if plan.inject:
        jobs = _first_seeds(entries, plan, split)
        sensitivity.add(results, jobs, readings, plan.settings.seed, run)
    if plan.traces and command == "run" and "incidents" in results[0]:
        _add_budgets(results, entries, _first_seeds(entries, plan, split), run)
    if plan.on_jobs:
        plan.on_jobs(_first_seeds(entries, plan, split))
    if plan.alerts:
        plan.alerts([alert for entry in entries for part in entry.runs[0] for alert in part.listed])

    protocol: Protocol = {
        "name": "fixed",
        "seed": plan.settings.seed,
        "seeds": plan.seeds,
        "leading_metric": compared[0],
        "buffer": plan.settings.buffer,
        "pa_k": plan.settings.pa_k,
    }
    if tuned:
        protocol["name"] = "best-per-file" if any(c.oracle for c in contenders) else "held-out"
        protocol |= {"tuned_for": plan.tune_for or "f1", "scored_from": split}
    judged = results if dataset.labelled else []
    comparisons = verdicts.comparisons(judged, compared, plan.settings.seed)
    ranking = ranks.friedman(judged, compared[0])
    sentences = [
        *notes.about_reading(dataset, readings, plan.settings.train),
        *notes.about_data(data, results[0]),
        *notes.about_protocol(results, protocol, columns),
        *notes.about_alarms(entries, results, plan.settings.alerting),
        *verdicts.notes(comparisons),
        *([ranks.in_words(ranking)] if ranking else ()),
        *(run.finish() if plan.keep else ()),
    ]
    more: dict[str, Any] = {"traces": summary.traces(entries)} if plan.traces else {}
    return record(
        command,
        results,
        data=data,
        protocol=protocol,
        columns=columns,
        notes=sentences,
        comparisons=comparisons,
        ranks=ranking,
        **more,
    )


def _first_seeds(entries: Sequence[Entry], plan: SeriesPlan, split: int) -> list[Job]:
    """A job for each source, with each detector as it was scored on its first seed."""
    own, alerting = [entry for entry in entries if not entry.baseline], plan.settings.alerting
    return [
        replace(job, runs=[DetectorRun(e.seeded[0], e.settings(0, i), alerting) for e in own])
        for i, job in enumerate(jobs_of(own[0].dataset, plan, Measures(), split))
    ]


def _add_budgets(
    results: Sequence[Result], entries: Sequence[Entry], jobs: Sequence[Job], run: Any
) -> None:
    """Each other budget takes another pass over the data, so only compiled detectors get them."""
    lanes = [i for i, own in enumerate(jobs[0].runs) if own.spec.compiled]
    if not (lanes and (alerting := jobs[0].alerting) and alerting.budget):
        return
    for times in _OTHER_BUDGETS:
        other = alerting._replace(budget=(budget := alerting.budget * times))
        readings = run(
            [replace(j, runs=[j.runs[i]._replace(alerting=other) for i in lanes]) for j in jobs]
        )
        for place, i in enumerate(lanes):
            totals = summary.totals_of(entries[i], [own.lanes[place] for own in readings])
            found = totals._replace(high_scores=()).about_incidents(other, low=False)
            rate = found["false_alerts_per_key_day"]
            results[i].setdefault("budgets", []).append(
                {"budget": budget, "caught": found["caught"], "false_alerts_per_key_day": rate}
            )


def _at_their_rates(entries: Sequence[Entry], plan: SeriesPlan) -> list[Entry]:
    """A random baseline for each detector, which raises as many alarms."""
    names: dict[str, None] = {}
    for entry in (entry for entry in entries if not entry.baseline):
        rows = [row for outcome in entry.runs[0] for row in outcome.rows]
        tp, fp, fn, tn = (sum(row[cell] for row in rows) for cell in CELLS)
        names[f"random:rate={(tp + fp) / max(tp + fp + fn + tn, 1):.2g}"] = None
    return [_baseline(n, entries[0].dataset, plan) for n in names if n != "random:rate=0.5"]


def _baseline(name: str, dataset: Dataset, plan: SeriesPlan) -> Entry:
    return Entry(name, dataset, _seeded(specs.like(name, plan.settings.seed), plan.seeds), True)


def _check(contenders: Sequence[Contender]) -> None:
    for contender in contenders:
        if contender.oracle and not contender.grid:
            raise UsageError("best-per-file chooses from a grid; give one with --grid")
        if contender.grid and not contender.dataset.labelled:
            raise DataError(f"{contender.dataset.name} has no labels to tune on; see --truth")
        for key in contender.grid:
            if key == "seed" or not any(key in other.spec.accepts for other in contenders):
                why = (
                    "use --seeds" if key == "seed" else "no detector here leaves that setting open"
                )
                raise UsageError(f"cannot tune {key!r}: {why}")


def _metrics(plan: SeriesPlan, dataset: Dataset) -> tuple[Sequence[str], Sequence[str]]:
    """The table's columns, and the metrics that get a verdict, with the leading one first."""
    if plan.settings.metrics:
        return plan.settings.metrics, plan.settings.metrics
    # Nobody wants an alarm on every row of an incident, so there F1 is the wrong question.
    compared = ["f1", "event_f1"] if dataset.incidents is None else ["event_f1", "f1"]
    nab = NAB[:1] if dataset.incidents is not None and not dataset.from_tickets else ()
    return [*COLUMNS, *nab], list(dict.fromkeys([plan.tune_for or compared[0], *compared, *nab]))


def jobs_of(dataset: Dataset, plan: SeriesPlan, measures: Measures, start: int = 0) -> list[Job]:
    """One for each source, with no runs yet."""
    jobs, alone = [], len(dataset.sources) == 1
    for source in dataset.sources:
        spans = dataset.incidents_of.get(source.name)
        tickets = None if spans is None else {id: Ticket(*span) for id, span in spans.items()}
        jobs.append(Job(source, [], tickets, measures, plan.settings.train, start, alone=alone))
    return jobs


def _split(jobs: Sequence[Job]) -> int:
    """Where a lone stream is cut into a part to tune on and a part to score; 0 for several."""
    if len(jobs) > 1 or len(streams := sizes(jobs[0].source)) > 1:
        return 0
    ((key, events),) = streams.items()
    training = jobs[0].span().training_of(key)
    if events - training < 2:
        raise DataError(f"{jobs[0].source.name} is too short to tune on")
    return training + math.floor((events - training) * tuning.TUNING_SHARE)


def _seeded(spec: Spec, seeds: int) -> list[Spec]:
    if "seed" not in spec.accepts:
        return [spec]
    return [spec.but(seed=(spec.parameters.get("seed") or 0) + i) for i in range(seeds)]


def _entries(contender: Contender, plan: SeriesPlan, split: int, run: Any) -> list[Entry]:
    """A detector's row in the table and, if it was asked for, its oracle's."""
    spec, dataset, grid, oracle = contender
    seeded = _seeded(spec, plan.seeds)
    if not any(key in spec.accepts for key in grid):
        return [Entry(spec.name, dataset, seeded)]
    metric = plan.tune_for or "f1"
    jobs = jobs_of(dataset, plan, Measures([metric], plan.settings.buffer, plan.settings.pa_k))
    alerting = plan.settings.alerting
    if not (alerting and (alerting.budget or metric == PAGE_F1)):  # It would change no figure.
        alerting = None
    tuned = tuning.tune([DetectorRun(s, alerting=alerting) for s in seeded], grid, jobs, split, run)
    entries = [Entry(spec.name, dataset, seeded, tuned=tuned)]
    if oracle:
        entries.append(Entry(f"{spec.name} (oracle)", dataset, seeded, oracle=True, tuned=tuned))
    return entries


def _run(
    entries: Sequence[Entry], plan: SeriesPlan, measures: Measures, split: int, run: Any
) -> list[Reading]:
    """Read each data set once, and fill in its entries. Gives the first one's readings."""
    for dataset in {id(entry.dataset): entry.dataset for entry in entries}.values():
        own = [entry for entry in entries if entry.dataset is dataset]
        names = [entry.name for entry in own if not entry.baseline]
        sources = [source.name for source in dataset.sources]
        files = (
            event_files.event_files(plan.events, names, sources, plan.events_as_nab)
            if plan.events
            else []
        )
        jobs = jobs_of(dataset, plan, measures, split)
        readings: list[Reading] = run(
            [replace(job, runs=_detector_runs(own, i, plan, files)) for i, job in enumerate(jobs)]
        )
        lanes = zip(*(reading.lanes for reading in readings), strict=True)
        for entry in own:
            entry.readings, entry.runs = readings, [next(lanes) for _ in entry.seeded]
        for entry, paths in zip(own, files, strict=False):
            if plan.events_as_nab and any(outcome.unbounded for outcome in entry.runs[0]):
                for path in paths:
                    event_files.bound_scores(path)
    return list(entries[0].readings)


def _detector_runs(
    entries: Sequence[Entry], source: int, plan: SeriesPlan, files: Sequence[Sequence[Path]]
) -> list[DetectorRun]:
    """One for each entry and seed. Only a first seed's events and alerts are kept."""
    runs, paged = [], PAGE_F1 in (plan.tune_for, *(plan.settings.metrics or ()))
    for i, entry in enumerate(entries):
        for seed, spec in enumerate(entry.seeded):
            run = DetectorRun(spec, entry.settings(seed, source))
            if (alerting := plan.settings.alerting) and entry.baseline:
                run = run._replace(alerting=alerting._replace(budget=None) if paged else None)
            else:
                run = run._replace(alerting=alerting)
            if not entry.baseline and seed == 0:
                listed = _ALL if plan.alerts else MAX_LISTED if plan.settings.alerting else 0
                events = files[i][source] if files else None
                run = run._replace(listed=listed, events=events, traced=plan.traces)
            runs.append(run)
    return runs


def _data(dataset: Dataset, readings: Sequence[Reading]) -> Data:
    counts: Counter[str] = Counter()
    for reading in readings:
        counts.update(reading.counts)
    layouts = [reading.layout for reading in readings]
    inputs = list(dict.fromkeys(name for layout in layouts for name in layout.inputs))
    if dataset.labelled and counts["unlabelled"] == counts["events"]:
        why = "" if dataset.incidents is None else ", as none has a time"
        raise DataError(f"{dataset.name} has no labelled event{why}")
    if counts["missing"] == counts["events"]:
        read = ", ".join(inputs[:20])
        raise DataError(f"every event of {dataset.name} lacks a value; columns read: {read}")
    data: Data = {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "labelled": dataset.labelled,
        "streams": sum(len(reading.keys) for reading in readings),
        "events": counts["events"],
        "anomalies": counts["anomalies"],
        "missing": counts["missing"],
        "unlabelled": counts["unlabelled"],
        "malformed": counts["malformed"],
        "strays": counts["strays"],
        "keys": list(dict.fromkeys(key for layout in layouts for key in layout.columns.key)),
        "inputs": inputs,
        "skipped_files": list(dataset.skipped),
    }
    return data
