"""A live log as a source for `watch`: models learn from its first lines, and judge the rest."""

import codecs
import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamgauge._arrays import Ints
from streamgauge._errors import UsageError
from streamgauge._saved import Saved, State
from streamgauge.logs import LogReader, ReadingOptions, Sessions
from streamgauge.logs.files import no_format
from streamgauge.logs.parsing.formats import FORMATS
from streamgauge.logs.parsing.guess import SAMPLE, guess_format
from streamgauge.logs.parsing.zones import about_ambiguous
from streamgauge.monitor.lanes import Lane
from streamgauge.monitor.log_lanes import SessionLane, SessionModel, as_batch
from streamgauge.monitor.settings import Settings
from streamgauge.sources import lines
from streamgauge.sources.batch import Batch
from streamgauge.sources.convert import Faults
from streamgauge.sources.lines import Block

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


class FollowedLog(Saved):
    """Turns blocks of lines into batches of sessions. `say` is told how far it has come.

    `train` is as for `training_lines`. A session that ends within those lines is learnt, and is no
    event. A model that is added later learns from as many lines, from then on.
    """

    SAVED = ("_reader", "_lines", "_starts", "_asked", "_head")

    def __init__(
        self,
        options: ReadingOptions,
        train: int | float | None,
        file: Path | None,
        say: Callable[[str], None],
    ) -> None:
        self._options, self._say = replace(options, timed=True), say
        self._asked = {
            **{name: getattr(options, name) for name in ("format", "similarity")},
            "templates": list(options.listed_templates().values()),
            **options.grouping,
        }
        self._train = training_lines(train, file)
        self._fewest = _FEWEST_SESSIONS if train is None else 1
        self._models: list[SessionModel] = []
        self._reader = self._open(options.format) if options.format else None
        self._head = b""  # The first lines, until they show the format.
        self._lines, self._starts = 0, [0]  # Those so far, and those before each file.
        self._looked = 0.0  # When the reader was last fed.

    def lanes(self, settings: Settings) -> list[Lane]:
        """One for each of the models in `settings`, which this will then train."""
        self._models = list(map(SessionModel, settings.detectors))
        pairs = zip(settings.detectors, self._models, strict=True)
        return [SessionLane(spec, model, settings) for spec, model in pairs]

    def read(self, block: Block, last: bool = False) -> tuple[Batch | None, Faults]:
        """With no lines, the sessions that silence has closed."""
        if block.first == 1 and block.lines and self._lines:
            self._starts = [*self._starts[-_FILES:], self._lines]
        if block.lines and (new := [model for model in self._models if model.train is None]):
            which = "next" if self._lines else "first"
            self._say(f"Learning from the {which} {self._train:,} lines.")
            for model in new:
                model.train, model.fewest = self._lines + self._train, self._fewest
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
        said, closed = len(reader.clock.ambiguous_zones), reader.feed(text)
        if last:
            closed = Sessions.concat([closed, reader.close()])
        for zone in reader.clock.ambiguous_zones[said:]:
            self._say(about_ambiguous(zone))
        unfit = self._in_file(np.array(reader.unfit)).tolist() if reader.unfit else []
        reader.unfit.clear()
        batch = self._unlearnt(closed)
        if last and not any(model.judging for model in self._models):
            self._say(f"The log ended at line {self._lines:,}, with nothing judged; see --train.")
        return batch, dict.fromkeys(unfit, "it does not fit the format")

    def _guess(self) -> str:
        if not (format := guess_format(self._head)):
            raise no_format("the log", self._head)
        if format not in FORMATS:
            self._say(f"Took the layout from the first lines: --format {shlex.quote(format)}")
        return format

    def _open(self, format: str) -> LogReader:
        reader = LogReader(replace(self._options, format=format))
        if reader.key and not reader.grouper.timed:
            raise UsageError("in a log that never ends, sessions by key need --idle to close them")
        return reader

    def _unlearnt(self, closed: Sessions) -> Batch | None:
        """Train the models, and give the sessions that any is to judge, in the order they ended."""
        if not len(closed):
            return None
        closed, learnt = closed[np.argsort(closed.lines[:, 1], kind="stable")], []
        for model in self._models:
            judging = model.judging
            learnt.append(model.learn(closed))
            if model.judging and not judging:
                self._say(f"Learnt from {model.learnt:,} sessions. Those after them are judged.")
        for model, count in zip(self._models, learnt, strict=True):
            model.unjudged = count - min(learnt)
        if not len(sessions := closed[min(learnt) :]):
            return None
        if (reader := self._reader) and getattr(reader.grouper.rule, "by_line", False):
            numbers = sessions.lines[:, 0]
            for model in self._models:
                model.quote = lambda place: reader.quote(numbers[place])
        sessions = replace(sessions, lines=self._in_file(sessions.lines))
        if self._reader and not self._reader.layout.timed:  # Lines then count as of their arrival.
            sessions = replace(sessions, times=np.full(len(sessions), int(time.time() * 1000)))
        return as_batch(sessions)

    def _in_file(self, numbers: Ints) -> Ints:
        """Those lines' numbers within their own files."""
        starts = np.array(self._starts, np.int64)
        return numbers - starts[np.maximum(starts.searchsorted(numbers) - 1, 0)]

    def restore(self, saved: State) -> None:
        if "asked" not in saved:
            raise UsageError("the checkpoint was made by watch, not by logs; use a new one")
        for name in {**self._asked, **saved["asked"]}:
            if self._asked.get(name) != saved["asked"].get(name):
                raise UsageError(
                    f"the checkpoint was made with another --{name.replace('_', '-')}; "
                    "use the same one, or a new checkpoint"
                )
        super().restore(saved)
