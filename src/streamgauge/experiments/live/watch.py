"""Scoring a stream for as long as it runs, with snapshots and checkpoints on the way."""

import json
import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic
from typing import Any

from streamgauge._errors import DataError, UsageError
from streamgauge.engine import specs
from streamgauge.experiments.live.monitor import Monitor, Settings, Snapshot
from streamgauge.saving import load, save
from streamgauge.sources.live.follow import Block, Followed, Lines, Pipe
from streamgauge.sources.live.reader import Reader, only_values

UNNAMED = "no detector was named, so {} runs on the values; choose with -d"

_POLL = 0.02  # Seconds between looks at a silent source.
_BUSY = 0.25  # Seconds for a batch. Batches shrink to fit, so that a slow detector delays nothing.
_SMALLEST, _LARGEST = 1 << 12, 1 << 21  # Bytes a batch.
_BURST = 10  # Malformed lines reported at once; after that, one a second.


class Watch:
    """One stream: `file`, or standard input. It goes on from `checkpoint` if that exists.

    Events that prove to carry only a value get the default detector, with `seed`.
    """

    def __init__(
        self,
        file: Path | None,
        settings: Settings,
        warn: Callable[[str], None],
        checkpoint: Path | None = None,
        seed: int = 0,
    ) -> None:
        if checkpoint and settings.detector and not settings.detector.compiled:
            raise UsageError(
                "--checkpoint cannot store a river: detector, since only pickle can, "
                "and loading a pickle runs code"
            )
        self._file, self._settings, self._warn, self._checkpoint = file, settings, warn, checkpoint
        self.name, self._seed = str(file or "standard input"), seed
        self._reader = Reader(settings.fields(), self.name, warn)
        self._monitor = Monitor(settings, warn)
        self._position: dict[str, Any] | None = None
        self._last_fault: str | None = None
        self._quiet_until = 0.0
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)

    def run(
        self,
        show: Callable[[Snapshot], None],
        stopped: Callable[[], bool],
        *,
        keys: int = 10,
        interval: float = 1.0,
        save_every: float = 5.0,
        follow: bool = True,
    ) -> None:
        """Read until the input ends or `stopped()`. Show the first, the last and each change."""
        with closing(self._open(follow)) as lines:
            self._save(lines)  # A checkpoint that cannot be written is found out at once.
            self._warm_up()
            size, next_show, next_save = _SMALLEST, 0.0, monotonic() + save_every
            unshown, unsaved = True, False
            while not (lines.ended or stopped()):
                if unshown and monotonic() >= next_show:
                    next_show, unshown = monotonic() + interval, False
                    self._show(show, keys, lines)
                if unsaved and monotonic() >= next_save:
                    self._save(lines)
                    next_save, unsaved = monotonic() + save_every, False
                block = lines.read(size, _POLL)
                if block.lines:
                    began = monotonic()
                    self._take(block)
                    quick = monotonic() - began < _BUSY
                    size = min(2 * size, _LARGEST) if quick else max(size // 4, _SMALLEST)
                    unshown = unsaved = True
            self._end(lines)
            show(self._snapshot(keys, final=True))

    def _open(self, follow: bool) -> Lines:
        if self._file is None:
            return Pipe(os.dup(0))
        if self._file.is_dir():
            raise UsageError(f"{self._file} is a folder; give a file")
        if self._file.exists() and not self._file.is_file():
            return Pipe(os.open(self._file, os.O_RDONLY | os.O_NONBLOCK))
        return Followed(self._file, self._position, follow=follow, lost=self._warn)

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that the first event does not wait for them."""
        fields = self._settings.fields()
        line = json.dumps({names[0]: 1 for names in fields.values()}).encode() + b"\n"
        monitor = Monitor(self._settings, self._warn)
        monitor.update(Reader(fields, self.name, self._warn).read(Block(line, 1, 1))[0])
        monitor.snapshot(1)

    def _detect(self) -> None:
        """Go on with the default detector, keeping any labels that came before the first value."""
        self._settings = replace(self._settings, detector=specs.parse("novelty", self._seed))
        read, counted = self._reader.dump(), self._monitor.dump()
        self._reader = Reader(self._settings.fields(), self.name, self._warn)
        self._monitor = Monitor(self._settings, self._warn)
        self._reader.restore(read)
        self._monitor.restore(counted)
        self._warn(UNNAMED.format("novelty"))

    def _take(self, block: Block) -> None:
        if self._settings.open_ended and not self._monitor.counts["events"] and only_values(block):
            self._detect()
        events, faults = self._reader.read(block)
        self._monitor.update(events)
        self._monitor.counts["malformed"] += len(faults)
        now = monotonic()
        for line in sorted(faults):
            self._last_fault = f"line {line}: {faults[line]}"
            if self._quiet_until < now + _BURST - 1:
                self._quiet_until = max(self._quiet_until, now) + 1
                self._warn(f"{self.name}, {self._last_fault}")

    def _end(self, lines: Lines) -> None:
        # A file may yet grow, so its unfinished line and the end of waiting stay out of the save.
        if lines.ended and lines.position() is None:
            self._take(lines.rest())
        self._save(lines)
        if lines.ended:
            self._take(lines.rest())
            self._reader.check_started()
            self._monitor.finish()

    def _snapshot(self, keys: int, final: bool = False) -> Snapshot:
        return {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "final": final,
            **self._monitor.snapshot(keys),
            "last_malformed": self._last_fault,
        }

    def _show(self, show: Callable[[Snapshot], None], keys: int, lines: Lines) -> None:
        try:
            show(self._snapshot(keys))
        except OSError:  # Whoever read the output has gone, or its disk is full.
            with suppress(OSError):
                self._save(lines)
            raise

    def _identity(self) -> dict[str, Any]:
        regular = self._file and (self._file.is_file() or not self._file.exists())
        file = (
            str(self._file.parent.resolve() / self._file.name) if self._file and regular else None
        )
        return {"file": file, **self._settings.plain()}

    def _save(self, lines: Lines) -> None:
        if self._checkpoint:
            state = {
                "settings": self._identity(),
                "position": lines.position(),
                "reader": self._reader.dump(),
                "monitor": self._monitor.dump(),
                "last_malformed": self._last_fault,
            }
            save({"watch": state}, self._checkpoint)

    def _resume(self, checkpoint: Path) -> None:
        saved = load(checkpoint)
        if not (isinstance(saved, dict) and "watch" in saved):
            raise DataError(f"{checkpoint} was saved by streamgauge, but not by watch")
        state = saved["watch"]
        detector = state["settings"]["detector"]
        if self._settings.open_ended and detector and detector["name"] == "Novelty":
            self._detect()
        now = self._identity()
        for name, then in state["settings"].items():
            if then != now.get(name):
                option = "the file" if name == "file" else "--" + name.replace("_", "-")
                raise UsageError(
                    f"{checkpoint} was made with other settings: {option} was {_spelt(then)} and "
                    f"is now {_spelt(now.get(name))}; use the same ones, or a new checkpoint"
                )
        self._position, self._last_fault = state["position"], state["last_malformed"]
        self._reader.restore(state["reader"])
        self._monitor.restore(state["monitor"])


def _spelt(setting: Any) -> str:
    return "not given" if setting is None or setting == () else str(setting)
