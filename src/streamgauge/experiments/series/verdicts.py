"""Which detector is better, by which metric, and how sure that is."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from streamgauge.experiments import intervals

Result = dict[str, Any]


def comparisons(
    results: Sequence[Result], metrics: Sequence[str], seed: int
) -> list[dict[str, Any]]:
    """Each detector against each other one and against the better baseline, stream by stream."""
    if len(results[0]["streams"]) < 2:
        return []
    metric = metrics[0]
    fair = [r for r in results if not r["baseline"] and not r["oracle"]]
    baseline = max((r for r in results if r["baseline"]), key=lambda r: r["mean"][metric])
    found = []
    for first, second in itertools.combinations([*fair, baseline], 2):
        a, b = ([row[metric] for row in r["streams"].values()] for r in (first, second))
        names = {"first": first["name"], "second": second["name"], "metric": metric}
        found.append(names | intervals.compare(a, b, seed))
    return found


def notes(comparisons: Sequence[dict[str, Any]]) -> Iterator[str]:
    if any(c["within_noise"] and math.prod(c["interval"]) > 0 for c in comparisons):
        yield "A difference is also within noise if it fails a sign-flip test."
