"""One cell of the table, a model trained once and tested; and running many of them anywhere."""

import pickle
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from functools import lru_cache, partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from streamgauge._arrays import Ints
from streamgauge.engine.jobs import as_finished
from streamgauge.engine.specs import Spec
from streamgauge.experiments.augment.design import Design
from streamgauge.experiments.logs.protocol import train_and_detect
from streamgauge.logs import Sessions


class Cell(NamedTuple):
    spec: Spec
    synthetic: int  # Sessions to draw.
    seed: int  # Of the draw.


class Outcome(NamedTuple):
    counts: Ints  # From `Design.tally`.
    seconds: float | None = None


def run_cell(design: Design, cell: Cell) -> Outcome:
    model, start = cell.spec.build(), time.perf_counter()
    drawn = design.draw(cell.synthetic, model.supervised, cell.seed)
    # Both are copies, so a model that writes to its input cannot change another's.
    parts = design.real._replace(
        train=Sessions.concat([design.real.train, drawn]), test=design.real.test[:]
    )
    # The cores are shared out by cell, and the order of a threaded sum depends on their number.
    with threadpool_limits(1):
        alarms = train_and_detect(model, parts).alarms
    return Outcome(design.tally(alarms), time.perf_counter() - start)


def run_cells(
    design: Design, cells: Mapping[str, Cell], executor: Executor | None
) -> Iterator[tuple[str, Outcome]]:
    """Each outcome as soon as it is there, so that the caller can keep it."""
    design = design.anonymous()
    if executor is None:
        job = partial(run_cell, design)
    else:  # Every job carries the sessions, which repeat so much that they shrink many times over.
        job = partial(_run_packed, zlib.compress(pickle.dumps(design), 1))
    return as_finished({key: partial(job, cell) for key, cell in cells.items()}, executor)


def _run_packed(packed: bytes, cell: Cell) -> Outcome:
    return run_cell(_unpacked(packed), cell)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Design:
    design: Design = pickle.loads(zlib.decompress(packed))
    return design
