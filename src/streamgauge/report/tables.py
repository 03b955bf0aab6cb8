"""Which tables a result record shows."""

from collections.abc import Callable, Iterator
from typing import Any

from streamgauge.experiments.record import Record
from streamgauge.report.augment import augment_tables
from streamgauge.report.cases import case_tables
from streamgauge.report.logs import alarm_tables
from streamgauge.report.table import Table, difference, figure, rate, span, title

# Commands whose tables take the place of the usual ones.
_OWN: dict[str, Callable[[Record], list[Table]]] = {
    "augment": augment_tables,
    "cases": case_tables,
}
# The further tables of each command that has any.
_MORE: dict[str, Callable[[Record], list[Table]]] = {
    "logs": alarm_tables,
}


def tables(record: Record) -> list[Table]:
    """The main table first."""
    if record["command"] in _OWN:
        return [table for table in _OWN[record["command"]](record) if table.rows]
    more = _MORE[record["command"]](record) if record["command"] in _MORE else []
    found = [details(record), leaderboard(record), comparisons(record), *more]
    return [table for table in found if table.rows]


def heading(record: Record) -> str:
    data = record["data"]
    sizes = [
        f"{data[key]:,} {one if data[key] == 1 else many}"
        for key, one, many in (
            ("streams", "stream", "streams"),
            ("events", "event", "events"),
            ("cases", "case", "cases"),
            ("anomalies", "anomalous", "anomalous"),
        )
        if key in data
    ]
    return f"{data['name']}: {', '.join(sizes)}" if sizes else str(data["name"])


def _per_stream(record: Record) -> list[str]:
    """The NAB score has one threshold for the corpus, so it has no mean and no groups."""
    return [name for name in record["columns"] if not name.startswith("nab_")]


def _views(result: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for group, row in result["groups"].items():
        yield f"{group} ({row['streams']})", row
    yield f"mean ({len(result['streams'])})", result["mean"]
    yield "pooled", result["pooled"]


def details(record: Record) -> Table:
    """Each detector by group, as a mean and pooled; for a lone stream, one row each."""
    results = record["results"]
    if all(len(result["streams"]) == 1 for result in results):
        columns = record["columns"]
        timed = any(result.get("events_per_second") for result in results)
        rows = [
            [
                result["name"],
                *(figure(result["pooled"] | result["mean"], name) for name in columns),
                *[rate(result.get("events_per_second"))] * timed,
            ]
            for result in results
        ]
        return Table(
            heading(record), ["Detector", *map(title, columns), *["Events/s"] * timed], rows
        )
    columns = _per_stream(record) or ["f1"]
    rows = [
        [result["name"], view, *(figure(row, name) for name in columns)]
        for result in results
        for view, row in _views(result)
        if any(name in row for name in columns)
    ]
    header = ["Detector", "Streams", *map(title, columns)]
    return Table(heading(record), header, rows, labels=2, sectioned=True)


def leaderboard(record: Record) -> Table:
    """The main metric with its uncertainty, the corpus-wide scores and the speed."""
    results = [result for result in record["results"] if result.get("intervals")]
    columns = _per_stream(record)
    main = "f1" if "f1" in columns or not columns else columns[0]
    corpus = [name for name in record["columns"] if name not in columns]
    # A detector that marks only the start of each long anomaly has a poor F1 and a good event F1.
    by_event = ["event_f1"] * (main == "f1" and all("event_f1" in r["mean"] for r in results))
    seeded = any("spread" in result for result in results)
    timed = record["command"] != "score"

    rows = []
    for result in results:
        spread = result.get("spread", {}).get(main)
        rows.append(
            [
                result["name"],
                figure(result["mean"], main),
                span(result["intervals"].get(main), main),
                *[span(spread and (spread["min"], spread["max"]), main)] * seeded,
                *(figure(result["mean"], name) for name in by_event),
                *(figure(result["pooled"], name) for name in corpus),
                *[rate(result.get("events_per_second"))] * timed,
            ]
        )
    header = ["Detector", f"Mean {title(main)}", "95% interval", *["Over seeds"] * seeded]
    return Table("Summary", [*header, *map(title, by_event + corpus), *["Events/s"] * timed], rows)


def comparisons(record: Record) -> Table:
    pairs = [pair for pair in record.get("comparisons", []) if pair["interval"]]
    rows = [[f"{pair['first']} vs {pair['second']}", *difference(pair)] for pair in pairs]
    metric = title(pairs[0]["metric"]) if pairs else ""
    return Table(
        "Paired by stream", ["Detectors", f"Mean {metric}", "95% interval", "Verdict"], rows
    )
