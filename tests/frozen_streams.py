"""The synthetic streams behind data/checkpoints_1, and the options that each was watched with.

A checkpoint there was written by the first release after `BEFORE` events, and expected.json holds
that release's last snapshot after `AFTER`. Never change these streams or write those files again.
"""

import json

BEFORE, AFTER = 400, 480

# Name -> the stream's form and the options.
KINDS = {
    "alarms": ("json", ""),
    "pipe": ("json", "--key host"),
    "threshold": ("csv", "--key host --threshold 6 --window 2m --auc-window 100"),
    "fading": ("json", "--key host --half-life 30"),
    "unnamed": ("values", "--key host --window 50"),
    "oesnn": ("csv", "--key host -d oesnn:window=20"),
    "hst": ("json", "--value value --value score -d hst:window=30,trees=3,height=4"),
    "random": ("json", "--key host -d random --seed 3"),
    "waiting": ("late", "--key host --id id --wait 25s --max-pending 40"),
    "assumed": (
        "sparse",
        "--key host --id id --assume-normal --max-pending 50 -d gaussian:window=9",
    ),
}


def event(i):
    return {
        "id": i,
        "time": 1_700_000_000 + i - 9 * (i % 4 == 0),
        "host": "abc"[i % 3],
        "value": (i * 37 % 101) / 10 + 25 * (i % 53 == 0),
        "score": (i * 29 % 97) / 10,
        "alarm": i % 5 < 2,
        "label": i % 21 < 6,
    }


def stream(form, events):
    """The text of the first so many events. A shorter stream is the start of a longer one."""
    rows = []
    for i in range(events):
        row = event(i)
        if form == "values":
            del row["alarm"], row["score"]
        if form in ("late", "sparse"):
            del row["label"]
        rows.append(row)
        earlier = i - 20 + 30 * (i % 11 == 0)  # Some labels come first, and some never.
        if form == "late" or (form == "sparse" and event(earlier)["label"]):
            rows += [{"id": earlier, "label": event(earlier)["label"]}] * (earlier >= 0)
    if form != "csv":
        return "".join(json.dumps(row) + "\n" for row in rows)
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(";".join(map(str, line)).replace(".", ",") + "\n" for line in lines)
