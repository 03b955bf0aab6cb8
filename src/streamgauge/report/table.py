"""A table of text, ready for any medium, and the way figures are written in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamgauge.experiments.glossary import title as title

# Control characters, marks that reverse text, and the stand-ins for a file name's stray bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are text and the rest figures.

    In a `sectioned` table, rows that share their first cell belong together under it.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    sectioned: bool = False


def figure(row: Mapping[str, Any], metric: str) -> str:
    """A metric as tables show it, or a dash if the row does not have it."""
    value = row.get(metric)
    if value is None:
        return "-"
    digits = 2 if metric.startswith("nab_") else 1 if metric == "delay" else 3
    return f"{value:z.{digits}f}"


def span(ends: Sequence[float] | None, metric: str) -> str:
    """An interval of a metric, or a dash if there is none."""
    return " to ".join(figure({metric: end}, metric) for end in ends or ()) or "-"


def difference(paired: Mapping[str, Any]) -> tuple[str, str, str]:
    """A paired difference, its interval and the verdict."""
    way = "better" if paired["difference"] > 0 else "worse"
    interval = " to ".join(f"{end:+z.3f}" for end in paired["interval"])
    verdict = "within noise" if paired["within_noise"] else way
    return f"{paired['difference']:+z.3f}", interval, verdict


def rate(per_second: float | None) -> str:
    """
    >>> rate(23_456_789), rate(38_120), rate(96.4)
    ('23.5M', '38.1k', '96')
    """
    if per_second is None:
        return "-"
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if per_second >= size:
            return f"{per_second / size:.1f}{unit}"
    return f"{per_second:.0f}"


def printable(text: str) -> str:
    """Users' text with anything that could steer a terminal spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
