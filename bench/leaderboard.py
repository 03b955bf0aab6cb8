"""Prints the tables of docs/leaderboard.md: `python bench/leaderboard.py [NAB root]`."""

import sys
from pathlib import Path

from river import anomaly

import streamgauge as sg
from streamgauge.report.export import as_markdown
from streamgauge.report.table import Table, figure, rate, title
from streamgauge.sources.benchmarks import nab

METRICS = ["nab_standard", "f1", "event_f1", "vus_pr"]
OURS = ["novelty", "hst", "oesnn", "gaussian"]
SLOW, SUBSET = "LocalOutlierFactor", "realAdExchange"


def table(name, record):
    rows = []
    for result in sorted(record["results"], key=lambda r: -r["pooled"]["nab_standard"]):
        figures = (figure(result["pooled"] | result["mean"], metric) for metric in METRICS)
        rows.append([result["name"], *figures, rate(result["events_per_second"])])
    heading = f"{name}: {record['data']['streams']} series, {record['data']['events']:,} events"
    return Table(heading, ["Detector", *map(title, METRICS), "Events/s"], rows)


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else nab.download()
    rivers = [f"river:{name}" for name in anomaly.__all__ if name != SLOW]
    whole = sg.evaluate(OURS + rivers, root, metrics=METRICS)
    part = sg.evaluate(
        [*OURS, f"river:{SLOW}"], root / "data" / SUBSET, labels=root / nab.WINDOWS, metrics=METRICS
    )
    print(as_markdown([table("All of NAB", whole), table(f"{SUBSET} only", part)], []))
