"""Scoring a stream for as long as it runs, with snapshots and checkpoints on the way."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from streamgauge._errors import DataError, UsageError
from streamgauge._saved import State
from streamgauge.alerts.pages import Page, PageFile
from streamgauge.monitor import measures, resuming, settling, upgrades
from streamgauge.monitor.checkpoints import Checkpoint, Deferred
from streamgauge.monitor.engine import Engine
from streamgauge.monitor.findings import Sink
from streamgauge.monitor.monitor import Monitor
from streamgauge.monitor.settings import Settings
from streamgauge.monitor.sinks.series import SeriesSink
from streamgauge.monitor.snapshot import Snapshot, SnapshotBuilder
from streamgauge.monitor.streams import Span
from streamgauge.saving import upgraded
from streamgauge.sources.batch import KEY_SEPARATOR, Batch
from streamgauge.sources.formats.table import has_no_lines
from streamgauge.sources.inputs.follow import Lines
from streamgauge.sources.inputs.named import LiveInput
from streamgauge.sources.inputs.reader import LineReader, Preview, Reader, Wanted
from streamgauge.sources.lines import Block
from streamgauge.sources.source import training_in
from streamgauge.sources.survey import Arrangement, UnclearKeys
from streamgauge.sources.table_source import TableSource

if TYPE_CHECKING:
    from streamgauge.monitor.followed_log import FollowedLog

_POLL = 0.02  # Seconds between looks at a silent source.
_BUSY = 0.25  # Seconds for a batch. Batches shrink to fit, so that a slow detector delays nothing.
_SMALLEST, _FIRST, _LARGEST = 1 << 12, 1 << 19, 1 << 21  # Bytes a batch.
_PIPE = 1 << 16  # Bytes that a pipe holds.
_NO_QUERY = f"{KEY_SEPARATOR}$"  # The end of a key whose last field is empty.
_BURST = 10  # Malformed lines reported at once; after that, one a second.

LabelsOf = Callable[[Mapping[str, str]], Mapping[str, str]]  # As `Lines.labels_of`.


@dataclass(frozen=True)
class WatchOutput:
    """Where the results go. None of the functions may wait for a reader."""

    show: Callable[[Snapshot, Engine, LabelsOf], None]
    warn: Callable[[str], None]
    interval: float = 1.0
    alerts: Path | Callable[[Sequence[Page]], None] | None = None
    checkpoint: Path | None = None
    checkpoint_every: float = 5.0
    alertmanager: str | None = None
    sinks: Sequence[Sink] = ()


class _Unsorted(Exception):
    """The file's rows are far from the order of their times, so it must be read whole."""


class Watch:
    """Feeds one input to a monitor. It goes on from the checkpoint, if that exists.

    Lines are JSON or CSV, unless they are a `log`.
    """

    def __init__(
        self,
        input: LiveInput,
        settings: Settings,
        output: WatchOutput,
        log: "FollowedLog | None" = None,
    ) -> None:
        if output.checkpoint and (loose := [s.name for s in settings.detectors if not s.compiled]):
            raise UsageError(
                f"--checkpoint cannot store {loose[0]}, since only pickle can store a detector "
                "that is not compiled, and loading a pickle runs code"
            )
        if settings.wait and not (settings.columns.id or settings.labels):
            raise UsageError("--wait needs --id or --labels")
        settings.check_live()
        self._keeps_series = not (input.follow or output.checkpoint or settings.columns.id)
        if not self._keeps_series:
            measures.check_live(settings.metrics or ())
        elif settings.measures.whole_series:
            settings = replace(settings, max_keys=0)
        self._input, self._output, self._given, self._log = input, output, settings, log
        self._waiting: str | None = None  # Why the input's server is being waited for, if it is.
        self._quiet_until, self._next_show, self._unshown = 0.0, 0.0, True
        self._page_file: PageFile | None = None
        self._fed_at, self._undelivered = monotonic(), 0
        self._labels_of: LabelsOf = dict

    def run(self, stopped: Callable[[], bool]) -> None:
        """Read until the input ends or `stopped()`. Show the first, the last and each change."""
        output, file = self._output, self._input.file
        with ExitStack() as stack:
            path = output.checkpoint
            checkpoint = Checkpoint(path, output.checkpoint_every) if path else None
            saved = self._resume(stack.enter_context(checkpoint)) if checkpoint else None
            if saved is None:
                settings = self._keyed(self._given)
                if settings.columns.value:
                    settings = settling.with_default(settings, output.warn)
                self._begin(settings)
            if output.alertmanager:
                self._monitor.deliver_to(output.alertmanager, saved and saved["delivery"])
            if isinstance(output.alerts, Path):
                replayed = saved["alerts"] if saved and saved["position"] is not None else None
                self._page_file = PageFile(output.alerts, replayed)
            if self._can_read_whole and file and has_no_lines(file):
                self._read_whole(file, stopped)
            else:
                try:
                    self._follow(saved, checkpoint, stopped)
                except _Unsorted:
                    self._read_whole(Path(self._input.name), stopped)
        if self._monitor.delivery:
            self._monitor.delivery.close()
        self._show(final=True)

    @property
    def _can_read_whole(self) -> bool:
        return not (self._input.follow or self._output.checkpoint or self._log)

    @property
    def _settings(self) -> Settings:
        return self._monitor.engine.settings

    def _keyed(self, settings: Settings, earlier: Sequence[str] = ()) -> Settings:
        self._input, columns = self._input.keyed(settings.columns, earlier)
        return replace(settings, columns=columns)

    def _begin(self, settings: Settings, training: dict[str, int] | None = None) -> None:
        """`training` has each key's share of rows, if an earlier start has counted them."""
        span = Span(training) if training else None
        if not (span or isinstance(settings.train, int)):
            if (file := self._input.file) is None:
                raise UsageError(
                    "only a file has a length to take a share of; give --train a number"
                )
            table = TableSource(file.name, file, settings.columns, ("time",))
            span = Span(training_in(table, settings.train))
            if isinstance(span.training, int):
                settings = replace(settings, train=span.training)
        engine = Engine(settings, self._log.lanes(settings) if self._log else (), span)
        if self._keeps_series and settings.measures.whole_series:
            engine.series = SeriesSink()
        engine.sinks = self._output.sinks
        self._monitor = Monitor.of(engine, Path(self._input.name), self._output.warn)

    def _follow(
        self, saved: State | None, checkpoint: Checkpoint | None, stopped: Callable[[], bool]
    ) -> None:
        input, warn, new = self._input, self._output.warn, saved is None
        reader = self._log or Reader(input.name, self._settings.wanted, self._settle, warn)
        if saved:
            reader.restore(saved["reader"])
        lines = input.open(saved and saved["position"], warn)
        self._labels_of = lines.labels_of
        if self._monitor.delivery:
            self._monitor.delivery.labels_of = lines.labels_of

        def state() -> State:
            return self._state(lines, reader)

        with closing(lines):
            if checkpoint and (new or self._page_file):  # So that every page has one behind it.
                checkpoint.save(state())
            if not self._log:
                self._warm_up()
            size, unsaved = _FIRST if new else _SMALLEST, False
            try:
                while not (lines.ended or stopped()):
                    refiled = self._monitor.refile()
                    self._unshown |= refiled or lines.waiting != self._waiting
                    self._waiting, unsaved = lines.waiting, unsaved or refiled
                    self._show()
                    if checkpoint and unsaved:
                        unsaved = not checkpoint.save_if_due(state)
                    if (block := lines.read(size, _POLL)).lines:
                        began, unsaved = monotonic(), True
                        self._take(reader, block)
                        quick = monotonic() - began < _BUSY
                        size = min(2 * size, _LARGEST) if quick else max(size // 4, _SMALLEST)
                    elif self._log and (batch := reader.read(block)[0]):
                        self._feed(batch)  # Silence has closed a log's sessions.
                        unsaved = True
                    elif input.follow and not lines.waiting:
                        unsaved |= self._wait()
                    for why in lines.faults():
                        self._monitor.engine.set_aside(1, why)
                        self._unshown = unsaved = True
            except OutputClosed:
                if checkpoint:
                    with suppress(OSError):
                        checkpoint.save(state())
                raise
            # What is in a pipe will not come again.
            if not lines.ended and lines.position() is None:
                self._take(reader, lines.read(_PIPE, 0))
            # A file may yet grow, so its unfinished line and the end of waiting are not saved.
            if lines.ended and lines.position() is None:
                self._take(reader, lines.rest())
            if checkpoint:
                checkpoint.save(state())
            if lines.ended:
                self._take(reader, lines.rest(), last=True)
                self._monitor.engine.labeller.finish()

    def _read_whole(self, file: Path, stopped: Callable[[], bool]) -> None:
        """As `run` reads it: a file that has no lines, or needs sorting."""
        table = TableSource(file.name, file, self._given.columns, ("time",))
        self._monitor.settle(table.open(), table.layout.columns.key)
        columns, roles, needs_times, *_ = self._settings.wanted
        source = TableSource(file.name, file, columns, tuple({*roles, "time"}), needs_times)
        if source.layout.arrangement.needs_sorting:
            why = "as they were not in its order"
            self._output.warn(f"{file}: its rows were sorted by time, {why}")
        for batch in source.batches():
            self._show()
            self._feed(batch)
            if stopped():
                return
        self._monitor.engine.labeller.finish()

    def _settle(self, preview: Preview) -> Wanted:
        input, found = self._input, Arrangement(self._input.keys)
        try:
            if not input.keys:
                columns = self._given.columns.with_time(preview)
                found = settling.arrangement(columns, preview, input.file)
        except UnclearKeys as error:
            if not input.follow:
                raise
            self._output.warn(str(error))
        if found.needs_sorting and self._can_read_whole and input.file:
            raise _Unsorted
        if found.needs_sorting:
            self._output.warn(
                f"{input.name}: its rows are not in the order of their times; `score` sorts them"
            )
        preview = settling.with_later_cells(preview, self._given.columns, input.file)
        self._monitor.settle(preview, found.keys, implied=bool(input.keys))
        return self._settings.wanted._replace(day_first=found.day_first)

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that the first event does not wait for them."""
        wanted, engine = self._settings.wanted, Engine(self._settings)
        line = json.dumps({f.names[0]: 1 for f in wanted.columns.fields(wanted.roles)}).encode()
        reader = Reader("", wanted, lambda _: wanted, lambda _: None)
        batch, _ = reader.read(Block(line + b"\n", 1, 1))
        if batch and all(spec.compiled for spec in self._settings.detectors):
            engine.feed(batch)
        SnapshotBuilder().of(engine, brief=False)

    def _take(self, reader: LineReader, block: Block, last: bool = False) -> None:
        batch, faults = reader.read(block, last)
        if batch:
            self._feed(batch)
        now = monotonic()
        for line in sorted(faults):
            self._monitor.engine.set_aside(1, why := f"line {line}: {faults[line]}")
            if self._quiet_until < now + _BURST - 1:
                self._quiet_until = max(self._quiet_until, now) + 1
                self._output.warn(f"{self._input.name}, {why}")
        self._unshown = True

    def _wait(self) -> bool:
        """While no event comes, time passes as on our own clock. Says whether that paged."""
        silence = self._monitor.engine.silence
        pages = self._monitor.tick(silence.latest + monotonic() - self._fed_at) if silence else []
        self._write(pages)
        self._unshown |= bool(pages)
        return bool(pages)

    def _write(self, pages: Sequence[Page]) -> None:
        write: Any = self._page_file.write if self._page_file else self._output.alerts
        if write and pages:
            write(pages)

    def _feed(self, batch: Batch) -> None:
        if self._input.query.tagged:  # The query that began alone has no name in its keys.
            batch = replace(batch, keys=pc.replace_substring_regex(batch.keys, _NO_QUERY, ""))
        pages = self._monitor.feed(batch, paging=self._output.alerts is not None)
        self._write([page for _, page in pages])
        self._unshown, self._fed_at = True, monotonic()

    def _show(self, final: bool = False) -> None:
        if (delivery := self._monitor.delivery) and delivery.waiting != self._undelivered:
            self._undelivered, self._unshown = delivery.waiting, True
        if final or (self._unshown and monotonic() >= self._next_show):
            self._next_show, self._unshown = monotonic() + self._output.interval, False
            snapshot = self._monitor.snapshot(brief=not final)
            snapshot["final"], snapshot["waiting"] = final, self._waiting
            self._output.show(snapshot, self._monitor.engine, self._labels_of)

    def _state(self, lines: Lines, reader: LineReader) -> State:
        engine, by_share = self._monitor.engine, isinstance(self._settings.train, float)
        state = {
            "source": self._input.identity,
            "position": lines.position(),
            "reader": Deferred(reader.to_saved),
            "engine": Deferred(engine.to_saved),
            "training": engine.streams.span.training if by_share else None,
            "delivery": self._monitor.delivery and self._monitor.delivery.to_saved(),
            "alerts": self._page_file and self._page_file.position(),
        }
        return {"watch": state, "version": len(upgrades.STEPS) + 1}

    def _resume(self, checkpoint: Checkpoint) -> State | None:
        if (saved := checkpoint.load()) is None:
            return None
        if not (isinstance(saved, dict) and "watch" in saved):
            raise DataError(f"{checkpoint.path} was saved by streamgauge, but not by watch")
        version = saved.get("version", 1)
        try:
            state: State = upgraded(saved["watch"], version, upgrades.STEPS, "state")
        except DataError as error:
            raise DataError(f"{checkpoint.path}: {error}") from None
        settings = resuming.with_what_was_found(self._given, state["engine"])
        settings = resuming.with_what_was_followed(settings, state["engine"])
        earlier = state["engine"]["settings"]
        settings = self._keyed(settings, earlier["key"])
        if self._input.query.tagged and settings.columns.key[:-1] == tuple(earlier["key"]):
            earlier["key"] = settings.to_saved()["key"]  # One more query is no other key.
        self._begin(settings, state["training"] if isinstance(settings.train, float) else None)
        obstacle = resuming.obstacle(self._settings, self._monitor.engine.lanes, state["engine"])
        if not self._input.continues(state["source"]):
            then, now = (name or "a pipe" for name in (state["source"], self._input.identity))
            obstacle = f"the input was {then} and is now {now}"
        if obstacle:
            raise UsageError(
                f"{checkpoint.path} was made with other settings: {obstacle}; "
                "use the same ones, or a new checkpoint"
            )
        for name in resuming.left_out(self._monitor.engine.lanes, state["engine"]):
            self._output.warn(
                f"{name} is no longer run, so the checkpoint will forget what it had learnt"
            )
        if settings.labels != self._given.labels:
            self._output.warn(f"going on with the checkpoint's tickets, from {settings.labels}")
        elif earlier["labels"] and not settings.labels:
            self._output.warn(f"{earlier['labels']} is no longer used; its incidents are forgotten")
        self._monitor.engine.restore(state["engine"])
        return state


class OutputClosed(OSError):
    """Whoever read the output has gone, or its disk is full."""
