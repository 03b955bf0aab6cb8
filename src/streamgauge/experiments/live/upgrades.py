"""Older checkpoints of `watch`, brought up to date. Each step takes one version to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamgauge._keys import KeyTable
from streamgauge.detectors.keyed import Bank
from streamgauge.engine.findings import NO_KEY
from streamgauge.sources.header import find_header
from streamgauge.sources.roles import Columns

State = dict[str, Any]


def _from_version_1(old: State) -> State:
    """It had one lane, one key column, and a detector for each key."""
    settings, monitor = dict(old["settings"]), old["monitor"]
    source, detector = settings.pop("file"), settings["detector"]
    del settings["threshold"]
    settings |= {name: (settings[name],) if settings[name] else () for name in ("key", "time")}
    settings["detector"] = [detector] if detector else []
    counts, keys = monitor["counts"], monitor["keys"] if settings["key"] else [NO_KEY]
    board = {name: monitor[name] for name in ("scorer", "total", "auc", "runs")}
    lane = {
        "bank": Bank.of(monitor["detectors"]) if monitor["detectors"] else None,
        "board": board | {"without_alarm": counts["without_alarm"]},
        "budget": None,
        "alerter": None,
    }
    engine = {
        "counts": {name: counts[name] for name in ("events", "missing", "unlabelled")}
        | {"refused": counts["over_key_limit"]},
        "keys": KeyTable.of(keys, settings["max_keys"]).to_saved(),
        "sizes": np.zeros(len(keys), np.int64),
        "lanes": [lane],
        "labeller": monitor["join"] if settings["id"] else {},
    }
    return {
        "source": source,
        "settings": settings,
        "position": old["position"],
        "reader": _reader_from_version_1(old["reader"], settings, settled=counts["events"] > 0),
        "engine": engine,
        "malformed": [counts["malformed"], old["last_malformed"]],
        "alerts": None,
    }


def _reader_from_version_1(old: State, settings: State, settled: bool) -> State:
    dialect = None
    if old["header"]:
        expected = Columns(**{name: settings[name] for name in ("value", "key")}).expected()
        dialect = list(find_header([old["header"].lstrip("\ufeff")], expected)[1:])
    score, *values = old["marks"].values()
    spellings = {
        "numbers": [(mark, None) for mark in (*values, score)],
        "flags": [[0], [0]] if settled else [[], []],
        "day_first": old["day_first"],
        "whole_days": False if settled else None,
    }
    known = {"json": old["json"], "settled": settled, "dialect": dialect, "spellings": spellings}
    return known | {"held": None, "above": []}


STEPS: tuple[Callable[[State], State], ...] = (_from_version_1,)
