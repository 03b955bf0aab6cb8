"""Running the jobs, and keeping what is finished until the rest is."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from streamgauge._arrays import Ints
from streamgauge._files import digest, replacing
from streamgauge.engine.jobs import Progress, as_finished
from streamgauge.experiments.cases.builtin import Answer

Answers = list[list[Answer]]  # By method, then by case.


class Cell(NamedTuple):
    """A job that answers some cases by some methods, both given by position."""

    methods: list[int]
    cases: Ints
    job: Callable[[], Answers]
    key: Any  # Plain data: all that decides the answers. None if that cannot be known.


def run(
    cells: Sequence[Cell], executor: Executor | None, progress: Progress | None, keep: Path | None
) -> tuple[list[Answers], int]:
    """The cells' answers, and how many of them an unfinished run had left in the folder `keep`.

    A run that ends removes its files, so that no later run is answered by code since changed.
    """
    paths = {i: keep / _name(cell) for i, cell in enumerate(cells) if keep and cell.key}
    done: dict[int, Answers] = {}
    for i, path in paths.items():
        with suppress(FileNotFoundError, ValueError):
            done[i] = json.loads(path.read_bytes())
    resumed, jobs = len(done), {i: cell.job for i, cell in enumerate(cells) if i not in done}
    if progress:
        progress(resumed, len(cells), 0)
    with closing(as_finished(jobs, executor)) as finished:
        for i, answers in finished:
            done[i] = answers
            if i in paths:
                paths[i].parent.mkdir(parents=True, exist_ok=True)
                with replacing(paths[i]) as file:
                    file.write(json.dumps(answers).encode())
            if progress:
                progress(len(done), len(cells), 0)
    for path in paths.values():
        path.unlink(missing_ok=True)
    if keep:
        with suppress(OSError):
            keep.rmdir()
    return [done[i] for i in range(len(cells))], resumed


def _name(cell: Cell) -> str:
    return f"{digest([cell.key, cell.cases.tolist()])}.json"
