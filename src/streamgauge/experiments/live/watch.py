"""Scoring a stream for as long as it runs, with snapshots and checkpoints on the way."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

from streamgauge._errors import DataError, UsageError
from streamgauge.engine.checkpoints import Checkpoint, Deferred
from streamgauge.engine.core import Engine
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.labellers.by_incident import ByIncident
from streamgauge.engine.sinks.alerts import Alert, AlertFile, AlertSink
from streamgauge.experiments.live import settling, upgrades
from streamgauge.experiments.live.settings import WatchSettings
from streamgauge.experiments.live.snapshot import Camera, Snapshot, Trouble
from streamgauge.experiments.live.tickets import FollowedTickets
from streamgauge.saving import upgraded
from streamgauge.sources.batch import Batch
from streamgauge.sources.live.follow import Block, Lines
from streamgauge.sources.live.named import LiveInput
from streamgauge.sources.live.reader import LineReader, Preview, Reader, Wanted
from streamgauge.sources.roles import Header
from streamgauge.sources.survey import Arrangement, UnclearKeys
from streamgauge.sources.tables.source import TableSource
from streamgauge.sources.tables.table import has_no_lines

_POLL = 0.02  # Seconds between looks at a silent source.
_BUSY = 0.25  # Seconds for a batch. Batches shrink to fit, so that a slow detector delays nothing.
_SMALLEST, _FIRST, _LARGEST = 1 << 12, 1 << 19, 1 << 21  # Bytes a batch.
_BURST = 10  # Trouble lines reported at once; after that, one a second.
# What to say, once, when a count of the join leaves 0.
_PLAIN_IDS = {
    "duplicates": "an id came again and was ignored; if each host counts its own ids, give --key"
}
_KEYED_IDS = {
    "shared_ids": "keys share ids, so each label must name its key",
    "ambiguous": "a label with no key was not scored, as several keys have used its id",
}


@dataclass(frozen=True)
class WatchOutput:
    """Where the results go. None of the functions may wait for a reader."""

    show: Callable[[Snapshot, Engine], None]
    warn: Callable[[str], None]
    worst: int = 10  # Keys in a snapshot.
    interval: float = 1.0
    alerts: Path | Callable[[Sequence[Alert]], None] | None = None
    checkpoint: Path | None = None
    checkpoint_every: float = 5.0


class _Unsorted(Exception):
    """The file's rows are far from the order of their times, so it must be read whole."""


class Watch:
    """One stream. It goes on from the checkpoint, if that exists.

    Lines are JSON or CSV, unless another `reader` is given.
    """

    def __init__(
        self,
        input: LiveInput,
        settings: WatchSettings,
        output: WatchOutput,
        reader: LineReader | None = None,
    ) -> None:
        if output.checkpoint and (loose := [s.name for s in settings.detectors if not s.compiled]):
            raise UsageError(
                f"--checkpoint cannot store {loose[0]}, since only pickle can store a detector "
                "that is not compiled, and loading a pickle runs code"
            )
        self._input, self._output, self._given, self._own_reader = input, output, settings, reader
        self._camera, self._trouble, self._quiet_until = Camera(output.worst), Trouble(), 0.0
        self._next_show, self._unshown = 0.0, True
        self._alert_file: AlertFile | None = None
        self._doubts = dict(_KEYED_IDS if settings.columns.key else _PLAIN_IDS)
        self._tickets = settings.labels and FollowedTickets(
            settings.labels, Path(input.name), settings.columns.time_unit, output.warn
        )
        self._begin(settings)

    def run(self, stopped: Callable[[], bool]) -> None:
        """Read until the input ends or `stopped()`. Show the first, the last and each change."""
        output, file = self._output, self._input.file
        if self._tickets:
            self._tickets.check(self._settings.columns.key)
        with ExitStack() as stack:
            path = output.checkpoint
            checkpoint = Checkpoint(path, output.checkpoint_every) if path else None
            saved = self._resume(stack.enter_context(checkpoint)) if checkpoint else None
            if saved is None and self._settings.columns.value:
                self._begin(settling.with_default(self._settings, output.warn))
            if isinstance(output.alerts, Path):
                replays = saved and saved["position"] is not None
                self._alert_file = AlertFile(
                    output.alerts, saved["alerts"] if saved and replays else None
                )
            if self._can_read_whole and file and (has_no_lines(file)):
                self._read_whole(file, stopped)
            else:
                try:
                    self._follow(saved and saved["position"], checkpoint, saved is None, stopped)
                except _Unsorted:
                    self._read_whole(Path(self._input.name), stopped)
        self._refile(at_once=True)
        self._show(final=True)

    @property
    def _can_read_whole(self) -> bool:
        return not (self._input.follow or self._output.checkpoint or self._own_reader)

    def _begin(self, settings: WatchSettings, labeller: Labeller | None = None) -> None:
        self._settings, self._engine = settings, settings.engine(labeller)
        if self._output.alerts:
            names = [lane.name for lane in self._engine.lanes]
            self._engine.sinks = [AlertSink(names, settings.columns.key, self._emit)]

    def _follow(
        self, position: Any, checkpoint: Checkpoint | None, new: bool, stopped: Callable[[], bool]
    ) -> None:
        input, warn = self._input, self._output.warn
        reader = self._own_reader or Reader(input.name, self._settings.wanted, self._settle, warn)
        if not new:
            reader.resume(self._saved_reader)
        lines = input.open(position, warn)

        def state() -> dict[str, Any]:
            return self._state(lines, reader)

        with closing(lines):
            if checkpoint and (new or self._alert_file):  # So that every alert has one behind it.
                checkpoint.save(state())
            self._warm_up()
            size, unsaved = _FIRST if new else _SMALLEST, False
            try:
                while not (lines.ended or stopped()):
                    unsaved |= self._refile()
                    self._unshown |= lines.waiting != self._trouble.waiting
                    self._trouble = self._trouble._replace(waiting=lines.waiting)
                    self._show()
                    if checkpoint and unsaved:
                        unsaved = not checkpoint.save_if_due(state)
                    if (block := lines.read(size, _POLL)).lines:
                        began, unsaved = monotonic(), True
                        self._take(reader, block)
                        quick = monotonic() - began < _BUSY
                        size = min(2 * size, _LARGEST) if quick else max(size // 4, _SMALLEST)
                    elif self._own_reader and (batch := reader.read(block)[0]):
                        self._feed(batch)  # Silence has closed a log's sessions.
                        unsaved = True
            except OutputClosed:
                if checkpoint:
                    with suppress(OSError):
                        checkpoint.save(state())
                raise
            # A file may yet grow, so its unfinished line and the end of waiting stay out of the
            # save.
            if lines.ended and lines.position() is None:
                self._take(reader, lines.rest())
            if checkpoint:
                checkpoint.save(state())
            if lines.ended:
                self._take(reader, lines.rest(), last=True)
                self._engine.finish()

    def _read_whole(self, file: Path, stopped: Callable[[], bool]) -> None:
        """As `run` reads it: a file that has no lines, or needs sorting."""
        table = TableSource(file.name, file, self._given.columns, ("time",))
        self._use(table.layout.columns.key, table.open())
        columns, roles, needs_times, *_ = self._settings.wanted
        source = TableSource(file.name, file, columns, tuple({*roles, "time"}), needs_times)
        if source.layout.arrangement.needs_sorting:
            self._output.warn(
                f"{file}: its rows were sorted by time, as they were not in its order"
            )
        for batch in source.batches():
            self._show()
            self._feed(batch)
            if stopped():
                return
        self._engine.finish()

    def _settle(self, preview: Preview) -> Wanted:
        columns, warn = self._given.columns.with_time(preview), self._output.warn
        try:
            found = (
                Arrangement()
                if self._input.keys
                else settling.arrangement(columns, preview, self._input.file)
            )
        except UnclearKeys as error:
            if not self._input.follow:
                raise
            found = Arrangement()
            warn(str(error))
        if found.jumbled and self._can_read_whole and self._input.file:
            raise _Unsorted
        if found.jumbled:
            warn(
                f"{self._input.name}: its rows are not in the order of their times; "
                "`score` sorts them"
            )
        self._use(self._input.keys or found.keys, preview)
        return self._settings.wanted._replace(day_first=found.day_first)

    def _use(self, keys: Sequence[str], header: Header) -> None:
        """Begin again with what the first events show. Labels that came before them are kept."""
        given, warn = self._given.columns, self._output.warn
        keys = given.key or (() if given.no_key else keys)
        if self._tickets and not (given.key or given.no_key):
            shared = self._tickets.shared_with([header.names[i] for i in given.spare(header)])
            keys = list(dict.fromkeys([*keys, *shared]))
        if tuple(keys) not in (self._settings.columns.key, self._input.keys, ()):
            warn(f"scoring each {' and '.join(keys)} apart; --key or --no-key overrules that")
        columns = replace(given, key=tuple(keys)).with_time(header)
        settings = settling.with_detectors(replace(self._settings, columns=columns), header, warn)
        if settings != self._settings:
            self._begin(settings, self._engine.labeller if given.id else None)
        self._refile(at_once=True, anew=True)

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that the first event does not wait for them."""
        wanted, engine = self._settings.wanted, self._settings.engine()
        line = json.dumps({f.names[0]: 1 for f in wanted.columns.fields(wanted.roles)}).encode()
        batch, _ = Reader("", wanted, lambda _: wanted, lambda _: None).read(
            Block(line + b"\n", 1, 1)
        )
        if batch and all(spec.compiled for spec in self._settings.detectors):
            engine.feed(batch)
        Camera(1).snapshot(engine, self._settings, Trouble(), final=True)

    def _take(self, reader: LineReader, block: Block, last: bool = False) -> None:
        batch, faults = reader.read(block, last)
        if batch:
            self._feed(batch)
        now = monotonic()
        for line in sorted(faults):
            self._trouble = Trouble(self._trouble.malformed + 1, f"line {line}: {faults[line]}")
            if self._quiet_until < now + _BURST - 1:
                self._quiet_until = max(self._quiet_until, now) + 1
                self._output.warn(f"{self._input.name}, {self._trouble.last_malformed}")
        self._unshown = True

    def _feed(self, batch: Batch) -> None:
        dropped = self._engine.keys.dropped
        self._engine.feed(batch)
        if self._engine.keys.dropped and not dropped:
            limit = self._settings.key_limit
            self._output.warn(
                f"more than {limit:,} keys: the idlest make room for new ones (--max-keys)"
            )
        counts = self._engine.labeller.counts() if batch.ids is not None and self._doubts else {}
        for name in [name for name in self._doubts if counts.get(name)]:
            self._output.warn(self._doubts.pop(name))
        self._unshown = True

    def _emit(self, alerts: list[tuple[int, Alert]]) -> None:
        write: Any = self._alert_file.write if self._alert_file else self._output.alerts
        write([alert for _, alert in alerts])

    def _refile(self, at_once: bool = False, anew: bool = False) -> bool:
        """Take in any change to the tickets, and say whether there was one."""
        engine, keys = self._engine, self._settings.columns.key
        if not (self._tickets and isinstance(engine.labeller, ByIncident)):
            return False
        if not (keys or anew or engine.counts.events):  # The first events may yet show the keys.
            return False
        tickets = self._tickets.changed(keys, at_once, anew)
        changed = tickets is not None and engine.labeller.refile(
            tickets, [lane.board for lane in engine.lanes]
        )
        self._unshown |= changed
        return changed

    def _show(self, final: bool = False) -> None:
        if final or (self._unshown and monotonic() >= self._next_show):
            self._next_show, self._unshown = monotonic() + self._output.interval, False
            snapshot = self._camera.snapshot(self._engine, self._settings, self._trouble, final)
            self._output.show(snapshot, self._engine)

    def _state(self, lines: Lines, reader: LineReader) -> dict[str, Any]:
        state = {
            "source": self._input.identity,
            "settings": self._settings.plain(),
            "position": lines.position(),
            "reader": Deferred(reader.to_saved),
            "engine": Deferred(self._engine.to_saved),
            "malformed": list(self._trouble[:2]),
            "alerts": self._alert_file and self._alert_file.position(),
        }
        return {"watch": state, "version": len(upgrades.STEPS) + 1}

    def _resume(self, checkpoint: Checkpoint) -> dict[str, Any] | None:
        if (saved := checkpoint.load()) is None:
            return None
        if not (isinstance(saved, dict) and "watch" in saved):
            raise DataError(f"{checkpoint.path} was saved by streamgauge, but not by watch")
        try:
            state: dict[str, Any] = upgraded(
                saved["watch"], saved.get("version", 1), upgrades.STEPS, "state"
            )
        except DataError as error:
            raise DataError(f"{checkpoint.path}: {error}") from None
        settings = self._given.resuming(state["settings"])
        difference = settings.difference(state["settings"])
        if (source := self._input.identity) != state["source"]:
            difference = (
                f"the input was {state['source'] or 'a pipe'} and is now {source or 'a pipe'}"
            )
        if difference:
            raise UsageError(
                f"{checkpoint.path} was made with other settings: {difference}; "
                "use the same ones, or a new checkpoint"
            )
        self._begin(settings)
        self._engine.resume(state["engine"])
        self._trouble, self._saved_reader = Trouble(*state["malformed"]), state["reader"]
        return state


class OutputClosed(OSError):
    """Whoever read the output has gone, or its disk is full."""
