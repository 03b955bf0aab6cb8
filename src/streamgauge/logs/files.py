"""A whole log, in any form that we read -> its sessions, and an account of every line."""

import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from streamgauge._errors import DataError, UsageError
from streamgauge.logs import preparsed
from streamgauge.logs.lists import read_labels
from streamgauge.logs.log import Log, LogAccount
from streamgauge.logs.options import Name, ReadingOptions
from streamgauge.logs.parsing.formats import FORMATS, Format
from streamgauge.logs.parsing.guess import guess_format
from streamgauge.logs.parsing.times import TimeError
from streamgauge.logs.reader import LogReader
from streamgauge.logs.sessions import ANOMALY, UNLABELLED, Sessions
from streamgauge.logs.sessions.by_window import ByWindow
from streamgauge.metrics.labels import as_label
from streamgauge.sources import lines
from streamgauge.sources.benchmarks import elsewhere
from streamgauge.sources.files import TABLE_SUFFIXES, kind, uncompressed
from streamgauge.sources.formats.table import COLUMNAR, Table

Advance = Callable[[int], None]  # Told how many more bytes have been read.

STRUCTURED, SESSIONS = "structured", "sessions"  # The formats that are not raw lines.

_GIVE_UP_AFTER = 10_000  # Lines, if none has fitted.
# As in app.log.2.gz, where a higher number is older, and in app.log-20250102.
_ROTATED = re.compile(
    r"(?P<log>.+?)(?:\.(?P<number>0|[1-9]\d{0,2})|[-.](?P<date>\d{4}-?\d\d-?\d\d[-_\d]*))"
)


class LogFiles:
    """Files that have been opened as one log, oldest first, and the account of their lines."""

    def __init__(self, paths: Name | Iterable[Name], format: str | None, advance: Advance) -> None:
        given = as_paths(paths)
        self.name = ", ".join(map(lines.name, given))
        self.paths = _in_order([file for path in given for file in _files(path)])
        if not self.paths:
            raise UsageError("no log was given")
        self.blocks = [lines.blocks(path, advance) for path in self.paths]
        self._head = b"" if kind(self.paths[0]) in COLUMNAR else next(self.blocks[0], b"")
        if self._head:
            self.blocks[0] = itertools.chain([self._head], self.blocks[0])
        self.format = self._settled(format or "")
        self.is_raw = self.format not in (STRUCTURED, SESSIONS)
        self.account = LogAccount(name=self.name, format=self.format)
        if self.is_raw:
            self.account["guessed"] = not format and self.format not in FORMATS

    def _settled(self, format: str) -> str:
        """The format of raw lines, or else `STRUCTURED` or `SESSIONS`."""
        first, head, named = self.paths[0], self._head, format.casefold()
        if named and named not in (*FORMATS, STRUCTURED, SESSIONS):
            return format
        first_line = head.partition(b"\n")[0]
        is_table = kind(first) in TABLE_SUFFIXES and not preparsed.looks_like_sessions(first_line)
        if is_table and named != "json" and (named or not preparsed.is_json_log(head)):
            return STRUCTURED
        if found := named or _guess(head):
            return found
        if not head.strip():
            raise DataError(f"{lines.name(first)} is empty")
        raise no_format(lines.name(first), head)

    def check_fit(self, counts: Mapping[str, int]) -> None:
        """Refuse a given format that most lines do not fit, those of traces aside."""
        misfits = counts["unfit_lines"] + counts["loose_lines"]
        filled = counts["lines"] - counts["blank_lines"] - counts["continuation_lines"]
        if 2 * misfits > filled and not self.account["guessed"]:
            start = f", from line {counts['first_unfit_line']:,}," if counts["unfit_lines"] else ""
            raise DataError(
                f"{self.name}: {misfits:,} of {filled:,} lines{start} do not fit the format "
                f"{self.format}; {_advice(self._head)}"
            )


def read_log(
    paths: Name | Iterable[Name],
    format: str | ReadingOptions | None = None,
    *,
    labels: Name | Mapping[str, Any] | None = None,
    any_word: bool = False,
    advance: Advance = lambda _: None,
    **keywords: Any,
) -> Log:
    """Read raw lines, a structured table or sessions, from one file or several in turn.

    With no `format`, the first lines decide. `labels` is a file or a mapping, by session key,
    and `any_word` is as for `read_labels`. `advance` is told of the bytes read. The other keywords
    are the fields of `ReadingOptions`.

    >>> _ = Path("app.log").write_text("May  1 10:00:00 web cron[7]: job 1 done\\n" * 4)
    >>> log = read_log("app.log", window=2)
    >>> log.sessions.tolist(), log.data["format"], log.sessions.vocabulary.texts
    ([[0, 0], [0, 0]], 'syslog', ['job <*> done'])
    """
    options = ReadingOptions.of(format, **keywords)
    files = LogFiles(paths, options.format, advance)
    by_key: dict[str, int] = {}
    if isinstance(labels, Mapping):
        by_key = {key: as_label(label, f"the label of {key}") for key, label in labels.items()}
    elif labels is not None:
        by_key = read_labels(Path(labels), any_word=any_word)
    data, given_train = files.account, None
    try:
        if files.format == STRUCTURED:
            parts = _read_table(files, options)
        elif files.format == SESSIONS:
            parts, given_train = _read_sessions(files, options)
        else:
            parts = _read_lines(files, options)
    except TimeError as error:  # It names only the line.
        raise DataError(f"{files.name}, {error}") from None
    if not sum(map(len, parts)):
        lacking = f": no line has the key {data['key']}" if data.get("lines_without_key") else ""
        raise DataError(f"{files.name} holds no session{lacking}")

    sessions = Sessions.concat(parts)
    parts.clear()
    if data.get("idle_ms"):
        sessions = sessions[np.argsort(sessions.lines[:, 0], kind="stable")]
    if labels is not None:
        _attach(sessions, by_key, "a mapping" if isinstance(labels, Mapping) else str(labels), data)
    data["sessions"] = len(sessions)
    data["anomalous_sessions"] = int((sessions.labels == ANOMALY).sum())
    data["unlabelled_sessions"] = int((sessions.labels == UNLABELLED).sum())
    data.setdefault("templates", len(sessions.vocabulary))
    quotable = files.is_raw and all(map(Path.is_file, files.paths))
    return Log(sessions, data, given_train, [path.absolute() for path in files.paths if quotable])


def as_paths(paths: Name | Iterable[Name]) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _in_order(files: list[Path]) -> list[Path]:
    """Training files first, and rotated logs oldest first, which is not how a shell lists them."""
    rotated = [_ROTATED.fullmatch(str(uncompressed(file))) for file in files]
    logs = [name["log"] if name else str(file) for name, file in zip(rotated, files, strict=True)]
    places: dict[str, int] = {}  # Each log stays where the first of its files was named.

    def order(i: int) -> tuple[bool, int, int, int, str]:
        name, place = rotated[i], places.setdefault(logs[i], i)
        number, date = (int(name["number"] or 0), name["date"] or "") if name else (0, "")
        return preparsed.role(files[i]) != "train", place, not name, -number, date

    return [files[i] for i in sorted(range(len(files)), key=order)]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        if path != lines.STANDARD_INPUT and not path.exists():
            elsewhere.refuse(path)
            raise DataError(f"{path} not found")
        return [path]
    if files := sorted(file for file in path.iterdir() if preparsed.role(file)):
        return files
    raise DataError(
        f"{path} is a folder with no *_train, *_test_normal or *_test_abnormal file; "
        "name the log files themselves"
    )


def _guess(head: bytes) -> str | None:
    return SESSIONS if preparsed.looks_like_sessions(head) else guess_format(head)


def no_format(name: str, head: bytes) -> DataError:
    return DataError(f"{name} has no time near the start of its lines; {_advice(head)}")


def _advice(head: bytes) -> str:
    if found := _guess(head):
        return f"try --format {shlex.quote(found)}"
    if b"\0" in head[:100]:
        return "it is not UTF-8 text"
    return "describe its lines with a pattern, such as --format '<Date> <Time> <Level> <Content>'"


def _read_lines(files: LogFiles, options: ReadingOptions) -> list[Sessions]:
    reader, parts = LogReader(replace(options, format=files.format)), []
    for closed in reader.read(itertools.chain(*files.blocks)):
        parts.append(closed)
        counts = reader.counts
        if counts["unfit_lines"] == counts["lines"] - counts["blank_lines"] >= _GIVE_UP_AFTER:
            break
    files.check_fit(reader.counts)
    _describe(reader, files.account)
    return [*parts, reader.close()]


def _read_table(files: LogFiles, options: ReadingOptions) -> list[Sessions]:
    """A format that `options` name gives the sessions and labels of its system."""
    if len(files.paths) > 1:
        raise UsageError("structured tables are read one at a time")
    table, data = Table(files.paths[0], preparsed.COLUMNS), files.account
    if table.find(preparsed.SEQUENCE) is not None:
        data["format"] = SESSIONS
        return list(preparsed.session_rows(table, _event_names(options)))
    rules = FORMATS.get((options.format or "").casefold(), Format(()))
    reader = preparsed.StructuredReader(table, rules, options)
    parts = list(reader.read())
    _describe(reader, data)
    if not reader.mined:
        data["templates"] = len(reader.vocabulary)
    return parts


def _read_sessions(files: LogFiles, options: ReadingOptions) -> tuple[list[Sessions], int | None]:
    """The sessions and, if the files' names give their labels, how many are for training."""
    names, parts, training = _event_names(options), [], 0
    for path, blocks in zip(files.paths, files.blocks, strict=True):
        own = list(preparsed.session_lines(path, blocks, names))
        parts += own
        if preparsed.role(path) == "train":
            training += sum(map(len, own))
    if not any(map(preparsed.role, files.paths)):
        return parts, None
    files.account["labels"] = "file names"
    return parts, training


def _describe(reader: LogReader | preparsed.StructuredReader, data: LogAccount) -> None:
    data.update(cast(LogAccount, reader.counts | reader.templates.counts))
    if zones := reader.clock.ambiguous_zones:
        data["ambiguous_zones"] = zones
    grouper = reader.grouper.rule
    if not isinstance(grouper, ByWindow):
        data["key"], data["idle_ms"] = reader.key, grouper.span
    elif grouper.timed:
        data["window_ms"], data["step_ms"] = grouper.size, grouper.step
    else:
        data["window_lines"], data["step_lines"] = grouper.size, grouper.step
    if level := reader.format.alert_level:
        data["labels"], data["alert_level"] = "level", level
    elif reader.labelled:
        data["labels"] = "label field"


def _event_names(options: ReadingOptions) -> preparsed.EventNames:
    for name in options.grouping:
        raise UsageError(f"this file holds whole sessions, so {name} does not apply")
    return preparsed.EventNames(options.listed_templates())


def _attach(sessions: Sessions, by_key: dict[str, int], source: str, data: LogAccount) -> None:
    keys = sessions.keys.tolist()
    if not any(keys):
        raise UsageError("labels go with session keys, and these sessions have none; give --key")
    sessions.labels[:] = [by_key.get(key, UNLABELLED) for key in keys]
    if (sessions.labels == UNLABELLED).all():
        theirs = f'"{next(iter(by_key))[:60]}"' if by_key else "none"
        raise DataError(
            f'{source} labels no session: the first key in the log is "{sessions.name(0)[:60]}", '
            f"and the first one there is {theirs}"
        )
    data.pop("alert_level", None)
    data["labels"], data["labels_without_session"] = source, len(by_key.keys() - keys)
