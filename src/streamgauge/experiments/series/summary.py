"""From what each stream's job sent back to the results, comparisons and notes of a record."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from streamgauge.engine.specs import Spec
from streamgauge.experiments import intervals
from streamgauge.experiments.record import Row, mean, result
from streamgauge.experiments.series.loop import Outcome, Reading
from streamgauge.experiments.series.measures import FROM_LABELS, NAB, Measures
from streamgauge.experiments.series.tuning import Tuned
from streamgauge.scoring.nab import PROFILES, nab_score
from streamgauge.sources.datasets import Dataset

Result = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """One row of the leaderboard, before it is run."""

    name: str
    specs: Sequence[Sequence[Spec]]  # By seed and stream.
    baseline: bool = False
    oracle: bool = False
    tuned: Tuned | None = None


def results(
    entries: Sequence[Entry],
    dataset: Dataset,
    readings: Sequence[Reading],
    measures: Measures,
    seed: int,
) -> list[Result]:
    names = [stream.name for stream in dataset.streams]
    events = sum(reading.counts["events"] for reading in readings)
    lanes = zip(*(reading.outcomes for reading in readings), strict=True)
    found = []
    for entry in entries:
        runs = [next(lanes) for _ in entry.specs]  # By seed and stream.
        rows = [_over_seeds([o.row for o in outcomes]) for outcomes in zip(*runs, strict=True)]
        seconds = sum(outcome.seconds for run in runs for outcome in run)
        one = result(
            entry.name,
            dict(zip(names, rows, strict=True)),
            baseline=entry.baseline,
            oracle=entry.oracle,
            **_settings(entry, names),
            events_per_second=events * len(runs) / seconds if seconds else None,
            from_labels=[name for name in FROM_LABELS if name in _computed(measures)],
            intervals=_intervals(rows, [*measures.names, "f1"], seed),
        )
        if len(runs) > 1:
            one["spread"] = _spread([mean([outcome.row for outcome in run]) for run in runs])
        if measures.nab:
            one["pooled"] |= _nab(runs)
        found.append(one)
    return found


def _computed(measures: Measures) -> list[str]:
    return [*measures.names, *NAB * measures.nab]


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


def _settings(entry: Entry, streams: Sequence[str]) -> dict[str, Any]:
    about = entry.specs[0][0].describe()
    if entry.tuned is None:
        return about
    axes = entry.tuned.grid["axes"]
    about["parameters"] = {k: v for k, v in about["parameters"].items() if k not in axes}
    about["chosen"] = {
        stream: [{key: by_stream[i].parameters[key] for key in axes} for by_stream in entry.specs]
        for i, stream in enumerate(streams)
    }
    if not entry.oracle:
        about |= {"grid": entry.tuned.grid, "chosen_blind": entry.tuned.blind}
    return about


def _intervals(rows: Sequence[Row], names: Sequence[str], seed: int) -> dict[str, list[float]]:
    columns = {name: [row[name] for row in rows if row.get(name) is not None] for name in names}
    return {name: intervals.interval(v, seed) for name, v in columns.items() if len(v) > 1}


def _spread(means: Sequence[Row]) -> dict[str, dict[str, float]]:
    """How each mean over streams varies from seed to seed."""
    names = [name for name in means[0] if all(isinstance(m.get(name), float) for m in means)]
    columns = {name: [mean[name] for mean in means] for name in names}
    return {name: {"sd": stdev(v), "min": min(v), "max": max(v)} for name, v in columns.items()}


def _nab(runs: Sequence[Sequence[Outcome]]) -> dict[str, Any]:
    pooled: dict[str, Any] = {"nab_thresholds": {}}
    for profile in PROFILES:
        best = [nab_score((o.steps for o in run if o.steps), profile) for run in runs]
        pooled[f"nab_{profile}"] = fmean(found.score for found in best)
        # None where never alarming is best: JSON has no infinity.
        pooled["nab_thresholds"][profile] = [b.threshold if b.score else None for b in best]
    return pooled


def notes(
    results: Sequence[Result],
    data: Mapping[str, Any],
    protocol: Mapping[str, Any],
    columns: Sequence[str],
) -> list[str]:
    return [
        *_data_notes(data, results[0]["mean"]["streams_without_anomaly"]),
        *_protocol_notes(results, protocol, columns),
        *dict.fromkeys(f"{r['name']}: {r['rule']}." for r in results if "rule" in r),
    ]


def _data_notes(data: Mapping[str, Any], without_anomaly: int) -> Iterator[str]:
    if data["inputs"] != ["value"]:
        yield f"Columns read: {_some(data['inputs'], 20)}."
    if without_anomaly:
        yield f"Streams with no anomaly, whose F1 is 0: {without_anomaly} of {data['streams']}."
    if data["missing"] and data["inputs"] == ["score", "alarm"]:
        yield f"Events with an empty score or alarm (which is none): {data['missing']:,}."
    elif data["missing"]:
        yield f"Events with a missing value, which raise no alarm: {data['missing']:,}."
    if data["unlabelled"]:
        yield f"Events with no label, which are not scored: {data['unlabelled']:,}."
    if data.get("empty_windows"):
        yield f"Anomaly windows that hold no event, counted as missed: {data['empty_windows']:,}."
    if skipped := data["skipped_files"]:
        yield f"Files skipped: {len(skipped):,} ({_some(skipped, 3)})."


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join([*names[:most], *["..."] * (len(names) > most)])


def _protocol_notes(
    results: Sequence[Result], protocol: Mapping[str, Any], columns: Sequence[str]
) -> Iterator[str]:
    if metric := protocol.get("tuned_for"):
        if split := protocol["scored_from"]:
            yield f"Tuned for {metric} on the first {split:,} events; every figure is for the rest."
        else:
            yield f"Each stream's settings were chosen for {metric} on the other streams."
    for name in (r["name"] for r in results if r.get("chosen_blind")):
        yield f"{name}: no setting found an anomaly where it was tuned, so the quietest was taken."
    if any(r["oracle"] for r in results):
        yield "An oracle's settings were chosen on the labels it is scored on: an upper bound."
    if protocol["seeds"] > 1:
        yield f"Figures are means over {protocol['seeds']} seeds."
    if any(name in FROM_LABELS for name in columns):
        yield "† The threshold was chosen from the labels (an oracle)."
    ranked = {"roc_auc", "average_precision", "vus_roc", "vus_pr"}.intersection(columns)
    if ranked and results[0]["mean"]["streams_without_anomaly"]:
        yield "A stream with no anomaly also counts as 0 in ROC AUC, average precision and VUS."
    if any(name.startswith("vus") for name in columns):
        yield f"VUS buffer: {protocol['buffer']} rows."
    if "pa_f1" in columns:
        yield f"Point adjustment at K = {protocol['pa_k']:g}%."
