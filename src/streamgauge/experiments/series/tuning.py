"""Choosing a detector's settings from a grid, without looking at the labels it is scored on."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Floats
from streamgauge._errors import UsageError
from streamgauge.engine.specs import Spec, literal
from streamgauge.experiments.series.loop import Job, Lane
from streamgauge.sources.streams import Stream

Grid = Mapping[str, Sequence[Any]]

MAX_CELLS = 10_000
TUNING_SHARE = 0.5  # Of a lone stream, from its start.
PRESETS = {  # The grids of the OeSNN-UAD paper.
    "nab": ["window=100:600:100", "epsilon=2:7"],
    "yahoo": ["window=20:500:20", "epsilon=2:17", "firing_fraction=0.8"],
}
_LANES = 64  # Settings a job: enough to share the reading, few enough to share out the work.


def parse_grid(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Axes from `key=first:last[:step]`, `key=a,b,c` or a preset's name.

    >>> parse_grid(["window=100:300:100", "epsilon=2.5,4"])
    {'window': [100, 200, 300], 'epsilon': [2.5, 4]}
    """
    grid = {}
    for axis in (axis for text in texts for axis in PRESETS.get(text.casefold(), [text])):
        key, _, values = axis.partition("=")
        try:
            spelt = _steps(*map(Decimal, values.split(":"))) if ":" in values else values.split(",")
        except (InvalidOperation, TypeError, ValueError, ArithmeticError):
            spelt = []
        if not spelt or not all(spelt):
            raise UsageError(
                f"cannot read the grid {axis!r}; give key=first:last[:step] or key=a,b,c, with up "
                f"to {MAX_CELLS:,} values, or one of {', '.join(PRESETS)}"
            )
        grid[key.strip()] = [literal(value) for value in spelt]
    return grid


def _steps(first: Decimal, last: Decimal, step: Decimal = Decimal(1)) -> list[str]:
    count = math.floor((last - first) / step) + 1
    return [str(first + i * step) for i in range(count)] if count <= MAX_CELLS else []


class Tuned(NamedTuple):
    """Positions in `settings`, by seed and stream."""

    settings: list[dict[str, Any]]
    held_out: list[list[int]]
    oracle: list[list[int]]
    blind: int  # Streams whose choice had no hit to go on.
    grid: dict[str, Any]  # Each setting's mean F1, for the record.


def tune(
    seeded: Sequence[Spec],
    grid: Grid,
    metric: str,
    streams: Sequence[Stream],
    split: int,
    run: Callable[[Sequence[Callable[..., Floats]]], list[Floats]],
) -> Tuned:
    """Try one detector, given once for each seed, on every setting and stream.

    A stream's held-out setting has the best mean on the other streams or, for a lone stream, on
    its events before `split`. Its oracle setting is the best on the very events that are scored.
    """
    axes = {key: list(values) for key, values in grid.items() if key in seeded[0].accepts}
    if not 0 < math.prod(map(len, axes.values())) <= MAX_CELLS:
        raise UsageError(f"a grid must have from 1 to {MAX_CELLS:,} settings")
    settings = [
        dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
    ]
    lanes = [Lane(spec.but(**setting)) for spec in seeded for setting in settings]
    batches = [lanes[i : i + _LANES] for i in range(0, len(lanes), _LANES)]

    def figures(start: int, stop: int | None) -> tuple[Floats, Floats]:
        """The metric and the false-positive rate, each by seed, stream and setting."""
        jobs = [Job(s, batch, start=start, stop=stop) for s in streams for batch in batches]
        table = np.hstack(run([partial(_try, job, metric) for job in jobs]))
        quality, noise = table.reshape(2, len(streams), len(seeded), -1).swapaxes(1, 2)
        return quality, noise

    quality, noise = figures(split, None)
    elsewhere = figures(0, split) if split else (_of_the_others(quality), _of_the_others(noise))
    means = quality.mean(axis=(0, 1)).tolist()
    cells = [{"setting": s, "value": mean} for s, mean in zip(settings, means, strict=True)]
    return Tuned(
        settings,
        held_out=_best(*elsewhere),
        oracle=_best(quality, noise),
        blind=int((elsewhere[0] <= 0).all(axis=2).any(axis=0).sum()),
        grid={"axes": axes, "metric": metric, "cells": cells},
    )


def _try(job: Job, metric: str, *tick: Callable[[int], None]) -> Floats:
    """Two figures a setting: whole rows would fill the memory on a large grid."""
    outcomes = job(*tick).outcomes
    return np.array([[outcome.row[name] for outcome in outcomes] for name in (metric, "fpr")])


def _of_the_others(figures: Floats) -> Floats:
    """Sums over the other streams. The total less one's own would let its rounding break ties."""
    none = np.zeros_like(figures[:, :1])
    before = np.concatenate([none, figures[:, :-1]], axis=1).cumsum(axis=1)
    after = np.concatenate([none, figures[:, :0:-1]], axis=1).cumsum(axis=1)[:, ::-1]
    return np.asarray(before + after)


def _best(quality: Floats, noise: Floats) -> list[list[int]]:
    """Ties go to the setting with the fewest false alarms, then to the first."""
    best: list[list[int]] = np.lexsort((noise, -quality))[..., 0].tolist()
    return best
