"""A live log as a source for `watch`: it learns from the first lines, and judges the rest."""

import codecs
import shlex
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import DataError, UsageError
from streamgauge.engine.specs import Spec
from streamgauge.experiments.logs.alerts import as_batch, explained
from streamgauge.experiments.logs.protocol import judged, parameters
from streamgauge.logs import LogReader, ReadingOptions, Sessions
from streamgauge.logs.models.online import OnlineModel
from streamgauge.logs.parsing.formats import FORMATS
from streamgauge.logs.parsing.guess import SAMPLE, guess_format
from streamgauge.logs.sessions import ANOMALY
from streamgauge.sources import lines
from streamgauge.sources.batch import Batch
from streamgauge.sources.convert import Faults
from streamgauge.sources.live.follow import Block

TRAINING_LINES = 1_000  # Unless the user says otherwise, or the file holds a history already.

_SHORTEST_HISTORY = 200  # Lines.
_FEWEST_SESSIONS = 20  # To learn from, unless the user says how many lines.
_REST = 0.25  # Seconds between looks at the sessions of a silent log.
_FILES = 1_000  # Rotations that are remembered, to give lines their numbers in their own files.


def training_lines(train: int | float | None, file: Path | None) -> int:
    """From a number of lines, or a share of those that `file` holds now. The default is half."""
    if isinstance(train, int):
        return train
    held = sum(block.count(b"\n") for block in lines.blocks(file)) if file else 0
    if train is None:
        return held // 2 if held >= _SHORTEST_HISTORY else TRAINING_LINES
    if not held:
        raise UsageError("there are no lines yet to take a share of; give --train a number")
    return int(train * held)


class FollowedLog:
    """Turns blocks of lines into batches of judged sessions. `say` is told how far it has come.

    `train` is as for `training_lines`. A session that ends within those lines is learnt.
    """

    def __init__(
        self,
        options: ReadingOptions,
        spec: Spec,
        train: int | float | None,
        file: Path | None,
        say: Callable[[str], None],
    ) -> None:
        self._model = spec.build()
        if not isinstance(self._model, OnlineModel):
            raise UsageError(f"{spec.name} cannot follow a log; use novel or next-log")
        self._options, self._say = replace(options, timed=True), say
        self._asked = {
            "model": [type(self._model).__name__, parameters(spec, self._model)],
            **{name: getattr(options, name) for name in ("format", "similarity")},
            "templates": list(options.listed_templates().values()),
            **options.grouping,
        }
        self._train = training_lines(train, file)
        self._fewest = _FEWEST_SESSIONS if train is None else 1
        self._reader = self._open(options.format) if options.format else None
        self._head = b""  # The first lines, until they show the format.
        self._learnt, self._judging = 0, False
        self._lines, self._starts = 0, [0]  # Those so far, and those before each file.
        self._looked = 0.0  # When the reader was last fed.

    def read(self, block: Block, last: bool = False) -> tuple[Batch | None, Faults]:
        """With no lines, the sessions that silence has closed."""
        if block.first == 1 and block.lines and self._lines:
            self._starts = [*self._starts[-_FILES:], self._lines]
        if block.lines and not self._lines:
            self._say(f"Learning from the first {self._train:,} lines.")
        self._lines += block.lines
        text = block.data.removeprefix(codecs.BOM_UTF8) if block.first == 1 else block.data
        if self._reader is None:
            self._head += text
            if not self._head.strip() or (self._lines < min(self._train, SAMPLE) and not last):
                return None, {}
            self._reader, text, self._head = self._open(self._guess()), self._head, b""
        if not (text or last) and time.monotonic() < self._looked + _REST:
            return None, {}
        reader, self._looked = self._reader, time.monotonic()
        closed = reader.feed(text)
        if last:
            closed = Sessions.concat([closed, reader.close()])
        faults = {self._in_file(line): "it does not fit the format" for line in reader.unfit}
        reader.unfit.clear()
        batch = self._judge(self._learn(closed))
        if last and not self._judging:
            self._say(f"The log ended at line {self._lines:,}, with nothing judged; see --train.")
        return batch, faults

    def _guess(self) -> str:
        if not (format := guess_format(self._head)):
            raise DataError(
                "the log has no time near the start of its lines; describe them with a pattern, "
                "such as --format '<Level> <Content>'"
            )
        if format not in FORMATS:
            self._say(f"Took the layout from the first lines: --format {shlex.quote(format)}")
        return format

    def _open(self, format: str) -> LogReader:
        reader = LogReader(replace(self._options, format=format))
        if reader.key and not reader.grouper.timed:
            raise UsageError("in a log that never ends, sessions by key need --idle to close them")
        return reader

    def _learn(self, closed: Sessions) -> Sessions:
        """Learn from those that are for training, and return the others in the order they ended."""
        if not len(closed):
            return closed
        closed = closed[np.argsort(closed.lines[:, 1], kind="stable")]
        early = int(closed.lines[:, 1].searchsorted(self._train, "right"))
        first = closed[: max(early, self._fewest - self._learnt)]
        self._model.fit(first)
        self._learnt += int((first.labels != ANOMALY).sum())
        if len(first) < len(closed) and not self._judging:
            self._judging = True
            self._say(f"Learnt from {self._learnt:,} sessions. Those after them are judged.")
        return closed[len(first) :]

    def _judge(self, sessions: Sessions) -> Batch | None:
        if not len(sessions):
            return None
        # An event may become routine among these sessions, and would then explain no alarm.
        suspects = np.flatnonzero(self._model.detect(sessions).alarms).tolist()
        reasons = explained(self._model, sessions, suspects)
        found = judged(self._model, sessions)
        others = [i for i in np.flatnonzero(found.alarms).tolist() if i not in reasons]
        reasons |= explained(self._model, sessions, others)
        starts = np.array(self._starts)
        before = starts[np.maximum(starts.searchsorted(sessions.lines) - 1, 0)]
        sessions = replace(sessions, lines=sessions.lines - before)
        if self._reader and not self._reader.layout.timed:  # Lines then count as of their arrival.
            sessions = replace(sessions, times=np.full(len(sessions), int(time.time() * 1000)))
        return as_batch(sessions, found, reasons)

    def _in_file(self, line: int) -> int:
        return line - self._starts[max(bisect_left(self._starts, line) - 1, 0)]

    def to_saved(self) -> dict[str, Any]:
        return {
            "asked": self._asked,
            "reader": self._reader,
            "model": self._model,
            "head": self._head.decode("latin-1"),
            "train": self._train,
            "fewest": self._fewest,
            "learnt": self._learnt,
            "judging": self._judging,
            "lines": self._lines,
            "starts": self._starts,
        }

    def resume(self, saved: dict[str, Any]) -> None:
        if "asked" not in saved:
            raise UsageError("the checkpoint was made by watch, not by logs; use a new one")
        for name in {**self._asked, **saved["asked"]}:
            if self._asked.get(name) != saved["asked"].get(name):
                raise UsageError(
                    f"the checkpoint was made with another --{name.replace('_', '-')}; "
                    "use the same one, or a new checkpoint"
                )
        self._reader, self._model = saved["reader"], saved["model"]
        self._head, self._train = saved["head"].encode("latin-1"), saved["train"]
        self._fewest, self._learnt, self._judging = (
            saved["fewest"],
            saved["learnt"],
            saved["judging"],
        )
        self._lines, self._starts = saved["lines"], saved["starts"]
