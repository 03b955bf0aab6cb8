"""From what each source's job sent back to the results of a record."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from streamgauge._errors import DataError
from streamgauge.engine.lanes import Alerting
from streamgauge.engine.specs import Spec
from streamgauge.experiments import intervals
from streamgauge.experiments.record import Result, Row, Setting, Spread, counted_value, mean, result
from streamgauge.experiments.series.job import LaneOutcome, Reading, stream_name
from streamgauge.experiments.series.measures import FROM_LABELS, NAB, Measures, RunCounts
from streamgauge.experiments.series.tuning import Tuned
from streamgauge.scoring import incidents, sweep
from streamgauge.scoring.formulas import CELLS, Counts, summary
from streamgauge.scoring.nab import PROFILES, nab_score
from streamgauge.scoring.tickets import Ticket
from streamgauge.scoring.tracking import Catch
from streamgauge.sources.batch import KEY_SEPARATOR
from streamgauge.sources.datasets import Dataset

Run = Sequence[LaneOutcome]  # One detector with one seed, by source.


@dataclass
class Entry:
    """One row of the leaderboard. Running it fills in the last two fields."""

    name: str
    dataset: Dataset
    seeded: Sequence[Spec]
    baseline: bool = False
    oracle: bool = False
    tuned: Tuned | None = None
    readings: Sequence[Reading] = ()
    runs: Sequence[Run] = ()  # By seed.

    def settings(self, seed: int, source: int) -> Mapping[str, Setting]:
        """The tuned setting of each key of a source."""
        if self.tuned is None:
            return {}
        return (self.tuned.oracle if self.oracle else self.tuned.held_out)[seed][source]

    def streams(self) -> list[tuple[int, str, str]]:
        """Each stream's source, key and name."""
        sources = self.dataset.sources
        return [
            (i, key, stream_name(sources[i].name, key, len(sources) == 1))
            for i, reading in enumerate(self.readings)
            for key in reading.keys
        ]


def result_of(entry: Entry, measures: Measures, alerting: Alerting | None, seed: int) -> Result:
    streams, sources = entry.streams(), entry.dataset.sources
    by_seed = [[row for outcome in run for row in outcome.rows] for run in entry.runs]
    rows = [_over_seeds(seeds) for seeds in zip(*by_seed, strict=True)]
    events = sum(reading.counts["events"] for reading in entry.readings) * len(entry.runs)
    seconds = sum(outcome.seconds for run in entry.runs for outcome in run)
    computed = [*measures.names, *(NAB if measures.nab else ())]
    # A benchmark's files all count. Most keys of a fleet have nothing to find.
    keyed = any(reading.layout.columns.key for reading in entry.readings)
    defined_only = keyed or entry.dataset.from_tickets
    one = result(
        entry.name,
        {name: row for (_, _, name), row in zip(streams, rows, strict=True)},
        baseline=entry.baseline,
        groups={name: sources[i].name.rpartition("/")[0] for i, _, name in streams},
        defined_only=defined_only,
        oracle=entry.oracle,
        **_settings(entry),
        events_per_second=events / seconds if seconds else None,
        from_labels=[name for name in FROM_LABELS if name in computed],
        intervals=_intervals(rows, [*measures.names, "f1"], defined_only, seed),
    )
    one["pooled"] |= _over_seeds([_event_wise(entry, run) for run in entry.runs])
    if len(entry.runs) > 1:
        one["spread"] = _spread([mean(rows, defined_only) for rows in by_seed])
    if measures.nab:
        _add_nab(one, entry.runs)
    if alerting and not entry.baseline:
        _add_alerts(one, entry, alerting)
    return one


def align(results: Sequence[Result]) -> None:
    """Put every result's streams in one order. Outside tools must have scored the same events."""

    def truth(row: Row) -> tuple[int, int]:
        return round(row["tp"] + row["fn"]), round(row["fp"] + row["tn"])

    first = results[0]
    for other in results[1:]:
        for name in first["streams"] | other["streams"]:
            rows = [one["streams"].get(name) for one in (first, other)]
            if not (rows[0] and rows[1] and truth(rows[0]) == truth(rows[1])):
                raise DataError(
                    f"{first['name']} and {other['name']} differ in the events or the "
                    f'labels of "{name}"; '
                    "to be compared, they must cover the same ones"
                )
        places = {name: i for i, name in enumerate(other["streams"])}
        for parts in other.get("parts", {}).values():
            parts[:] = [parts[places[name]] for name in first["streams"]]
        other["streams"] = {name: other["streams"][name] for name in first["streams"]}


def traces(entries: Sequence[Entry]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for entry in (entry for entry in entries if not entry.baseline):
        own = (trace for outcome in entry.runs[0] for trace in outcome.traces)
        for (_, _, name), trace in zip(entry.streams(), own, strict=True):
            found.setdefault(name, []).append(trace)
    return found


def _over_seeds(rows: Sequence[Row]) -> Row:
    if len(rows) == 1:
        return rows[0]
    merged: Row = {}
    for name in rows[0]:
        values = [row[name] for row in rows if row[name] is not None]
        if name == "undefined":
            merged[name] = list(dict.fromkeys(itertools.chain(*values)))
        else:
            merged[name] = fmean(values) if values else None
    return merged


def _settings(entry: Entry) -> dict[str, Any]:
    spec, train = entry.seeded[0], entry.runs[0][0].train
    about = (spec.but(train=train) if train else spec).describe()
    if entry.tuned is None:
        return about
    axes, seeds = entry.tuned.grid["axes"], range(len(entry.seeded))
    about["parameters"] = {k: v for k, v in about["parameters"].items() if k not in axes}
    about["chosen"] = {
        name: [entry.settings(seed, i)[key] for seed in seeds] for i, key, name in entry.streams()
    }
    if not entry.oracle:
        about |= {"grid": entry.tuned.grid, "chosen_blind": entry.tuned.blind}
    return about


def _intervals(
    rows: Sequence[Row], names: Sequence[str], defined_only: bool, seed: int
) -> dict[str, list[float]]:
    columns = {
        name: [v for row in rows if (v := counted_value(row, name, defined_only)) is not None]
        for name in names
    }
    return {name: intervals.interval(v, seed) for name, v in columns.items() if len(v) > 1}


def _spread(means: Sequence[Row]) -> dict[str, Spread]:
    names = [name for name in means[0] if all(isinstance(m.get(name), float) for m in means)]
    columns = {name: [mean[name] for mean in means] for name in names}
    return {name: {"sd": stdev(v), "min": min(v), "max": max(v)} for name, v in columns.items()}


def _event_wise(entry: Entry, run: Run) -> Row:
    """Over all incidents. One that is about several keys counts once."""
    if entry.dataset.incidents is None:
        parts = (counts for outcome in run for counts in outcome.runs)
        runs = RunCounts(*map(sum, zip(*parts, strict=True)))
    else:
        runs = RunCounts.of_catches(catch for _, catch in _catches(entry, run))
    rows = [row for outcome in run for row in outcome.rows]
    return runs.metrics(summary(Counts(*(sum(row[cell] for row in rows) for cell in CELLS))))


def _catches(entry: Entry, run: Run) -> Iterable[tuple[Ticket, Catch | None]]:
    """Each incident with its first alarm, less those that lie wholly in what was not judged."""
    dataset, readings = entry.dataset, entry.readings
    tickets = {id: Ticket(*span) for id, span in (dataset.incidents or {}).items()}
    for source, reading in zip(dataset.sources, readings, strict=True):
        for id, ticket in () if dataset.from_tickets else reading.incidents.items():
            key = KEY_SEPARATOR.join(map(str, ticket.key))
            alone = len(readings) == 1
            tickets[id] = (
                ticket if alone else ticket._replace(key=(stream_name(source.name, key, alone),))
            )
    passed = set().union(*(r.unjudged for r in readings)) - set().union(
        *(r.visited for r in readings)
    )
    first: dict[str, Catch] = {}
    for outcome in run:
        first |= {id: min(catch, first.get(id, catch)) for id, catch in outcome.catches.items()}
    return [(ticket, first.get(id)) for id, ticket in tickets.items() if id not in passed]


def _add_alerts(one: Result, entry: Entry, alerting: Alerting) -> None:
    """Those of the first seed."""
    run = entry.runs[0]
    count, key_days = sum(part.alerts for part in run), sum(part.key_days for part in run)
    listed = (alert for part in run for alert in part.listed)
    one["alerts"] = {
        "alarms": sum(part.alarms for part in run),
        "count": count,
        "per_key_day": count / key_days if key_days else None,
        "listed": list(itertools.islice(listed, incidents.MAX_LISTED)),
    }
    if entry.dataset.labelled and (high := [p.high_scores for p in run if p.high_scores]):
        false_alerts = sum(part.false_alerts for part in run)
        sign = -1 if entry.seeded[0].parameters.get("score_order") == "low" else 1
        outcomes = (
            o._replace(threshold=sign * o.threshold) for o in sweep.sweep(high, alerting.cooldown)
        )
        one["incidents"] = incidents.figures(_catches(entry, run), false_alerts, key_days, outcomes)


def _add_nab(one: Result, runs: Sequence[Run]) -> None:
    by_seed = [[steps for outcome in run for steps in outcome.steps] for run in runs]
    windows = max(sum(steps.windows for steps in by_seed[0]), 1)
    one["pooled"]["nab_thresholds"], one["parts"] = {}, {}
    for profile, (tp, _, fn) in PROFILES.items():
        best = [nab_score(streams, profile) for streams in by_seed]
        one["pooled"][f"nab_{profile}"] = fmean(found.score for found in best)
        # None where never alarming is best: JSON has no infinity.
        one["pooled"]["nab_thresholds"][profile] = [b.threshold if b.score else None for b in best]
        gains = [
            [nab_score([s], profile, found.threshold).raw + fn * s.windows for s in streams]
            for found, streams in zip(best, by_seed, strict=True)
        ]
        scale = 100 / ((tp + fn) * windows)
        one["parts"][f"nab_{profile}"] = [scale * fmean(g) for g in zip(*gains, strict=True)]
