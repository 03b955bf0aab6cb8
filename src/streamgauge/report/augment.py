"""The table of `augment`: each model at each ratio, and what the synthetic data changed."""

from typing import Any

from streamgauge.experiments.record import Record
from streamgauge.report.table import Table, difference, figure

_COLUMNS = {"precision": "Prec.", "recall": "Recall", "f1": "F1"}  # Short, to fit 80 columns.


def augment_tables(record: Record) -> list[Table]:
    rows = [
        [*_cell(result), *(figure(result["mean"], name) for name in _COLUMNS), *_change(result)]
        for result in record["results"]
    ]
    header = ["Model", "Ratio", "Added", *_COLUMNS.values(), "Change", "95% interval"]
    return [Table(record["data"]["name"], [*header, "Verdict"], rows, labels=2, sectioned=True)]


def _cell(result: dict[str, Any]) -> list[str]:
    if result["baseline"]:
        return ["baselines", result["name"], "-"]
    model = ", ".join(filter(None, (result["model"], result["encoding"])))
    return [model, f"{result['ratio']:g}", f"{result['synthetic']:,}"]


def _change(result: dict[str, Any]) -> list[str]:
    ceiling = ["at ceiling"] * result.get("at_ceiling", False)
    if not (change := result.get("change")):
        return ["-", "-", *(ceiling or ["-"])]
    size, interval, verdict = difference(change)
    return [size, interval, ", ".join([verdict, *ceiling])]
