"""A whole log, in any form that we read -> its sessions, and an account of every line."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import DataError, UsageError
from streamgauge.logs.grouping.by_window import ByWindow
from streamgauge.logs.lists import read_labels, read_templates
from streamgauge.logs.parsing import parsed
from streamgauge.logs.parsing.formats import FORMATS, Format, format_of, guess_format
from streamgauge.logs.parsing.spans import Spans
from streamgauge.logs.parsing.templates import Templates
from streamgauge.logs.reader import Length, LogReader
from streamgauge.logs.sessions import ANOMALY, UNLABELLED, Sessions
from streamgauge.scoring.labels import as_label
from streamgauge.sources import lines
from streamgauge.sources.files import TABLE_SUFFIXES, kind
from streamgauge.sources.tables.table import Table

Name = str | os.PathLike[str]

_GIVE_UP_AFTER = 10_000  # Lines, if none has fitted.


@dataclass(frozen=True)
class Log:
    """`sessions` are in the order of their first lines. `data` says what was read, and how."""

    sessions: Sessions
    data: dict[str, Any] = field(default_factory=lambda: {"name": "sessions"})
    # DeepLog's files are sorted by label, not time. This many sessions came from `*_train`.
    given_train: int | None = None


def read_log(
    paths: Name | Iterable[Name],
    format: str | None = None,
    *,
    labels: Name | Mapping[str, Any] | None = None,
    key: str | None = None,
    window: Length | None = None,
    step: Length | None = None,
    idle: float | str | timedelta | None = None,
    time_format: str | None = None,
    templates: Templates | Name | None = None,
    similarity: float | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> Log:
    """Read raw lines, a structured table or sessions, from one file or several in turn.

    With no `format`, the first lines decide. `labels` is a file or a mapping, by session key.
    `templates` is a list of them in a file, or a miner to go on with. `advance` is told of the
    bytes read. The other settings are `LogReader`'s and `Templates`'.

    >>> _ = Path("app.log").write_text("May  1 10:00:00 web cron[7]: job 1 done\\n" * 4)
    >>> log = read_log("app.log", window=2)
    >>> log.sessions.tolist(), log.data["format"], log.sessions.vocabulary.texts
    ([[0, 0], [0, 0]], 'syslog', ['job <*> done'])
    """
    given = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    files = _in_order([file for path in given for file in _files(path)])
    if not files:
        raise UsageError("no log was given")
    by_key = _labels(labels)
    listed = read_templates(Path(templates)) if isinstance(templates, str | os.PathLike) else {}
    if not isinstance(templates, Templates):
        options: dict[str, Any] = {} if similarity is None else {"similarity": similarity}
        templates = Templates(listed.values(), **options)
    settings: dict[str, Any] = {
        "key": key,
        "window": window,
        "step": step,
        "idle": idle,
        "time_format": time_format,
    }

    sources = [lines.blocks(file, advance) for file in files]
    head = b"" if kind(files[0]) in (".parquet", ".arrow", ".feather") else next(sources[0], b"")
    sources[0] = itertools.chain([head] if head else [], sources[0])
    form = _form(files[0], head, format)
    data: dict[str, Any] = {"name": ", ".join(map(lines.name, given)), "format": form}
    given_train = None
    if form == "structured":
        if len(files) > 1:
            raise UsageError("structured tables are read one at a time")
        parts = _read_table(files[0], format, parsed.Named(listed), templates, settings, data)
    elif form == "sessions":
        _refuse_grouping(settings)
        named = parsed.Named(listed)
        by_file = [
            list(parsed.session_lines(f, s, named)) for f, s in zip(files, sources, strict=True)
        ]
        parts = [part for group in by_file for part in group]
        if any(map(parsed.role, files)):
            data["labels"] = "file names"
            trains = (g for f, g in zip(files, by_file, strict=True) if parsed.role(f) == "train")
            given_train = sum(len(part) for group in trains for part in group)
    else:
        reader = LogReader(form, templates=templates, **settings)
        parts = _read_lines(reader, itertools.chain(*sources), head, data)
    if not sum(map(len, parts)):
        lacking = f": no line has the key {data['key']}" if data.get("lines_without_key") else ""
        raise DataError(f"{data['name']} holds no session{lacking}")

    sessions = Sessions.concat(parts)
    parts.clear()
    if data.get("idle_ms"):
        sessions = sessions[np.argsort(sessions.lines[:, 0], kind="stable")]
    if by_key is not None:
        _attach(sessions, by_key, "a mapping" if isinstance(labels, Mapping) else str(labels), data)
    data |= {
        "sessions": len(sessions),
        "anomalous_sessions": int((sessions.labels == ANOMALY).sum()),
        "unlabelled_sessions": int((sessions.labels == UNLABELLED).sum()),
        "templates": len(sessions.vocabulary),
        "unlisted_lines": templates.unlisted,
        "overflow_lines": templates.overflow,
    }
    return Log(sessions, data, given_train)


def _in_order(files: list[Path]) -> list[Path]:
    """Training files first, and rotated logs oldest first, which is not how a shell lists them."""
    current = set(map(str, files))

    def age(file: Path) -> int:
        rotated = re.fullmatch(r"(.+)\.(\d{1,4})(\.[a-z]\w+)?", str(file))
        return int(rotated[2]) + 1 if rotated and rotated[1] in current else 0

    return sorted(files, key=lambda file: (parsed.role(file) != "train", -age(file)))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        if path != lines.STANDARD_INPUT and not path.exists():
            raise DataError(f"{path} not found")
        return [path]
    if files := sorted(file for file in path.iterdir() if parsed.role(file)):
        return files
    raise DataError(
        f"{path} is a folder with no *_train, *_test_normal or *_test_abnormal file; "
        "name the log files themselves"
    )


def _form(path: Path, head: bytes, format: str | None) -> str:
    """The format of raw lines, or else "structured" or "sessions"."""
    named = (format or "").casefold()
    if format and named not in (*FORMATS, "structured", "sessions"):
        return format
    if kind(path) in TABLE_SUFFIXES and not parsed.looks_like_sessions(head.partition(b"\n")[0]):
        return "structured"
    if not format and parsed.looks_like_sessions(head):
        return "sessions"
    if found := named or guess_format(Spans.of_lines(head)):
        return found
    if not head.strip():
        raise DataError(f"{lines.name(path)} is empty")
    raise DataError(f"{lines.name(path)} is in no format that has a name; {_advice(head)}")


def _advice(head: bytes) -> str:
    if (
        found := "sessions"
        if parsed.looks_like_sessions(head)
        else guess_format(Spans.of_lines(head))
    ):
        return f"try --format {found}"
    if b"\0" in head[:100]:
        return "it is not UTF-8 text"
    return "describe its lines with a pattern, such as --format '<Date> <Time> <Level> <Content>'"


def _read_lines(
    reader: LogReader, blocks: Iterable[bytes], head: bytes, data: dict[str, Any]
) -> list[Sessions]:
    parts, counts, filled = [], reader.counts, 0
    with _naming(data["name"]):
        for closed in reader.read(blocks):
            parts.append(closed)
            counts = reader.counts
            filled = counts["lines"] - counts["blank_lines"]
            if counts["unfit_lines"] == filled >= _GIVE_UP_AFTER:
                break
    if 2 * counts["unfit_lines"] > filled:
        raise DataError(
            f"{data['name']}: {counts['unfit_lines']:,} of {filled:,} lines, from line "
            f"{counts['first_unfit_line']:,}, do not fit the format {data['format']}; "
            + _advice(head)
        )
    data |= _describe(reader, reader.layout.labelled)
    return [*parts, reader.close()]


def _read_table(
    path: Path,
    format: str | None,
    named: parsed.Named,
    templates: Templates,
    settings: dict[str, Any],
    data: dict[str, Any],
) -> list[Sessions]:
    table = Table(path, parsed.COLUMNS)
    if table.find(parsed.SEQUENCE) is not None:
        _refuse_grouping(settings)
        data["format"] = "sessions"
        return list(parsed.session_rows(table, named))
    rules = format_of(format) if format and format.casefold() in FORMATS else Format(())
    reader = parsed.Structured(table, rules, templates, **settings)
    with _naming(str(path)):
        parts = list(reader.read())
    data |= _describe(reader, reader.labelled)
    return parts


def _describe(reader: LogReader | parsed.Structured, labelled: bool) -> dict[str, Any]:
    grouper, about = reader.grouper, dict[str, Any](reader.counts)
    if isinstance(grouper, ByWindow):
        unit = "ms" if grouper.timed else "lines"
        about |= {f"window_{unit}": grouper.size, f"step_{unit}": grouper.step}
    else:
        about |= {"key": reader.key, "idle_ms": grouper.idle}
    if level := reader.format.alert_level:
        return about | {"labels": "level", "alert_level": level}
    return about | ({"labels": "label field"} if labelled else {})


def _refuse_grouping(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if value is not None:
            raise UsageError(f"this file holds whole sessions, so {name} does not apply")


def _labels(labels: Name | Mapping[str, Any] | None) -> dict[str, int] | None:
    if isinstance(labels, Mapping):
        return {key: as_label(label, f"the label of {key}") for key, label in labels.items()}
    return None if labels is None else read_labels(Path(labels))


def _attach(sessions: Sessions, labels: dict[str, int], source: str, data: dict[str, Any]) -> None:
    keys = sessions.keys.tolist()
    if not any(keys):
        raise UsageError("labels go with session keys, and these sessions have none; give --key")
    sessions.labels[:] = [labels.get(key, UNLABELLED) for key in keys]
    if (sessions.labels == UNLABELLED).all():
        theirs = f'"{next(iter(labels))[:60]}"' if labels else "none"
        raise DataError(
            f'{source} labels no session: the first key in the log is "{sessions.name(0)[:60]}", '
            f"and the first one there is {theirs}"
        )
    data.pop("alert_level", None)
    data |= {"labels": source, "labels_without_session": len(labels.keys() - keys)}


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Put the file's name in front of an error that lacks it."""
    try:
        yield
    except DataError as error:
        if str(error).startswith(tuple(name.split(", "))):
            raise
        raise DataError(f"{name}, {error}") from None
