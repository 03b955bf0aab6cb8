"""The tables of `logs`: each model's alarmed sessions, with the events that made them unusual."""

from streamgauge.experiments.record import AlarmReason, Record, SessionAlarms
from streamgauge.report.table import TextTable

_WIDTH = 60  # Of a template, on a terminal.
_VERDICTS = {None: "", 0: "normal", 1: "anomaly"}


def alarm_tables(record: Record, narrow: bool = False) -> list[TextTable]:
    """If `narrow`, templates are cut short and reasons are not repeated."""
    labelled = record["protocol"]["labelled"]
    return [_table(alarms, labelled, narrow) for alarms in record["alarms"]]


def _table(alarms: SessionAlarms, labelled: bool, narrow: bool) -> TextTable:
    rows, before = [], None
    for alarm in alarms["sessions"]:
        about = [alarm["session"], f"{alarm['score']:.3f}"]
        if labelled:
            about.insert(1, _VERDICTS[alarm["label"]])
        reasons = [_reason(reason, narrow) for reason in alarm["reasons"]]
        if narrow and alarm["reasons"] == before:
            reasons = ["the same"]
        before = alarm["reasons"]
        for reason in reasons or ["its event counts also occur in a normal session"]:
            rows.append([*about, reason])
            about = [""] * len(about)
    listed, count = len(alarms["sessions"]), alarms["count"]
    share = f"{count:,}" if listed == count else f"the {listed:,} highest of {count:,}"
    header = ["Session", "Score", "What is unusual"]
    if labelled:
        header.insert(1, "Label")
    return TextTable(f"Alarms of {alarms['name']}: {share}", header, rows, labels=len(header))


def _reason(reason: AlarmReason, narrow: bool) -> str:
    if (template := reason["template"]) is None:
        return str(reason["why"])
    if narrow and len(template) > _WIDTH:
        template = template[: _WIDTH - 3] + "..."
    return f'{reason["why"]}: "{template}"'
