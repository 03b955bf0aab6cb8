"""Kernels that check lines of JSON and note where some fields lie.

They accept only what the standard library's parser reads in the same way, and are unsure of the
rest: bad JSON, deep nesting, and a wanted field that is repeated, escaped, not ASCII or no plain
value.

Most lines are not parsed, as they have the shape of one that was. A shape is a line that has been
checked, with a hole where each plain value stood. A line with the same bytes between the holes, and
a plain value in each, is valid too and has the same fields.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bools, Bytes, Ints
from streamgauge._compiled.buffers import as_words, find_byte, lent
from streamgauge._compiled.jit import inline, inner, kernel

# A shape has a row for each stretch of fixed text: its length, the field in the hole after it or
# -1, and where it lies in the block. `_END` in place of a field ends the line.
_LENGTH, _FIELD, _START = range(3)
_END = -2
_SHAPES = 4  # So many are kept, for streams in which kinds of line take turns.
_STRETCHES = 64  # A line with more has no shape.
# A name's row has its length, the field or the object that it leads to or -1, the object that it
# stands in, and then its bytes.
_OBJECT, _WITHIN, _TEXT = range(2, 5)
_DEEPEST = 60  # Open objects and lists.

_QUOTE, _BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO, _E, _N, _U = b'"\\-+.0enu'
_BRACE, _END_BRACE, _BRACKET, _END_BRACKET, _COMMA, _COLON, _SPACE, _LF = b"{}[],: \n"
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_IS_BLANK, _IS_ESCAPE, _IS_HEX = (
    np.isin(np.arange(256), list(letters))
    for letters in (b" \t\r", b'"\\/bfnrt', b"0123456789abcdefABCDEF")
)


@inline
def _past_blanks(data: Bytes, at: int) -> int:
    while _IS_BLANK[data[np.uint64(at)]]:
        at += 1
    return at


@inline
def _past_digits(data: Bytes, at: int) -> int:
    """Past one digit or more, or -1."""
    start = at
    while _ZERO <= data[np.uint64(at)] <= _ZERO + 9:
        at += 1
    return at if at > start else -1


@inline
def _past_number(data: Bytes, at: int) -> int:
    at += int(data[np.uint64(at)] == _MINUS)
    at = at + 1 if data[np.uint64(at)] == _ZERO else _past_digits(data, at)
    if at > 0 and data[np.uint64(at)] == _POINT:
        at = _past_digits(data, at + 1)
    if at > 0 and data[np.uint64(at)] | 32 == _E:
        sign = data[np.uint64(at + 1)]
        at = _past_digits(data, at + 2 if sign in (_MINUS, _PLUS) else at + 1)
    return at


@inner
def _is_escape(data: Bytes, at: int) -> bool:
    """Whether what starts at `at` may follow a backslash."""
    digits = 0
    while data[at] == _U and digits < 4 and _IS_HEX[data[at + 1 + digits]]:
        digits += 1
    return digits == 4 or bool(_IS_ESCAPE[data[at]])


@inline
def _past_text(data: Bytes, at: int, wanted: bool) -> int:
    """Past the text whose quote opens at `at`, or -1. If `wanted`, it must be unescaped ASCII."""
    highest = 127 if wanted else 255
    while True:
        at += 1
        byte = data[np.uint64(at)]
        while 32 <= byte <= highest and byte != _QUOTE and byte != _BACKSLASH:
            at += 1
            byte = data[np.uint64(at)]
        if byte != _BACKSLASH or wanted:
            return at + 1 if byte == _QUOTE else -1
        at += 1
        if not _is_escape(data, at):
            return -1


@inline
def _past_value(data: Bytes, word: int, at: int, spans: Any, field: int, line: int) -> int:
    """Past a number, a constant or a text, or -1. `word` holds its first five bytes or more.

    If it is a `field`, its span is noted: without the quotes, and empty for null.
    """
    quoted = int(word & 255 == _QUOTE)
    if quoted:
        end = _past_text(data, at, field >= 0)
    else:
        four = (word & 0xFFFFFFFF == _TRUE) | (word & 0xFFFFFFFF == _NULL)
        five = word & 0xFFFFFFFFFF == _FALSE
        end = at + 4 + int(five) if four | five else _past_number(data, at)
    if end >= 0 and field >= 0:
        spans[np.uint64(field), np.uint64(line), 0] = at + quoted
        spans[np.uint64(field), np.uint64(line), 1] = at if word & 255 == _N else end - quoted
    return end


@inline
def _fit(data: Bytes, words: Any, shapes: Ints, shape: int, at: int, spans: Any, line: int) -> int:
    """Where the line at `at` ends if it has that shape, or -1. Its spans are written either way."""
    u = np.uint64
    for row in range(u(shape * _STRETCHES), u((shape + 1) * _STRETCHES)):
        model, length, field = shapes[row, _START], shapes[row, _LENGTH], shapes[row, _FIELD]
        if not length or at + length >= len(words):
            return -1
        differences, done = 0, 0
        while length - done > 8:
            differences |= words[u(at + done)] ^ words[u(model + done)]
            done += 8
        last = words[u(at + done)] ^ words[u(model + done)]
        if differences | last << 8 * (8 - (length - done)):
            return -1
        at += length
        if field == _END:
            return int(at - 1)
        at = _past_value(data, words[u(at)], at, spans, field, line)
        if at < 0:
            return -1
    return -1


@inline
def _note(shape: Ints, row: int, start: int, end: int, field: int) -> None:
    if row < _STRETCHES:
        shape[row, _START], shape[row, _LENGTH], shape[row, _FIELD] = start, end - start, field
    else:
        shape[0, _LENGTH] = 0


def name_table(fields: Iterable[Sequence[bytes]]) -> Ints:
    """A row for each name that an object may have on the way to a field, shortest first.

    Objects are numbered by their paths, with 0 for the line itself. A path can be spelt in
    several ways, since a name may hold a dot.
    """
    wanted: dict[bytes, int] = {}
    for field, names in enumerate(fields):
        wanted = dict.fromkeys(names, field) | wanted
    paths = [tuple(name.split(b".")) for name in wanted]
    above = dict.fromkeys(path[:depth] for path in paths for depth in range(len(path)))
    objects = {path: number for number, path in enumerate(above)}
    rows = []
    for path in {*paths, *objects}:
        leads_to = wanted.get(b".".join(path), -1), objects.get(path, -1)
        for depth in range(len(path)):
            name = b".".join(path[depth:])
            rows.append([len(name), *leads_to, objects[path[:depth]], *name])
    rows.sort()
    return np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])


@inline
def _look_up(data: Bytes, start: int, end: int, names: Ints, within: int) -> int:
    """The row of `names` for the name at `start`, whatever its case, or -1."""
    for row in range(len(names)):
        if names[row, _LENGTH] == end - start and names[row, _WITHIN] == within:
            i = start
            while i < end and data[i] + 32 * (65 <= data[i] <= 90) == names[row, _TEXT + i - start]:
                i += 1
            if i == end:
                return row
    return -1


@kernel
def _parse(
    data: Bytes, words: Any, names: Ints, at: int, spans: Any, line: int, shape: Ints, work: Any
) -> int:
    """Where the line at `at` ends, or -1 if unsure. It writes the line's `shape`.

    `work` has by depth the byte that closes each open object or list, and its number or -1; and by
    number the last line that had each object.
    """
    data, words, names, spans, shape = lent((data, words, names, spans, shape))
    closers, objects, last_lines = lent(work)
    fixed, stretches = at, 0  # The start of the present stretch of fixed text, and those before it.
    depth, field, child = 0, -1, 0
    at = _past_blanks(data, at)
    if data[at] != _BRACE or not len(words):
        return -1
    while True:  # A value starts at `at`.
        opens = data[at] in (_BRACE, _BRACKET)
        if opens and (field >= 0 or depth == _DEEPEST - 1):
            return -1
        if opens:
            depth += 1
            closers[depth] = _END_BRACE if data[at] == _BRACE else _END_BRACKET
            objects[depth], at = child, _past_blanks(data, at + 1)
        else:
            within = min(at, len(words) - 1)  # The last bytes of the block have no word.
            word = words[np.uint64(within)] >> 8 * (at - within)
            _note(shape, stretches, fixed, at, field)
            fixed, stretches = _past_value(data, word, at, spans, field, line), stretches + 1
            if fixed < 0:
                return -1
            at = _past_blanks(data, fixed)
        while data[at] == closers[depth]:
            at, depth, opens = _past_blanks(data, at + 1), depth - 1, False
            if not depth:
                _note(shape, stretches, fixed, at + 1, _END)
                return at if data[at] == _LF else -1
        if not opens:
            if data[at] != _COMMA:
                return -1
            at = _past_blanks(data, at + 1)
        field = child = -1
        if closers[depth] == _END_BRACKET:
            continue
        matters = objects[depth] >= 0  # Whether the name that comes now may lead to a field.
        end = _past_text(data, at, matters) if data[at] == _QUOTE else -1
        if end < 0 or (matters and _SPACE in (data[at + 1], data[end - 2])):
            return -1
        row = _look_up(data, at + 1, end - 1, names, objects[depth]) if matters else -1
        if row >= 0:
            field, child = names[row, _FIELD], names[row, _OBJECT]
            if (field >= 0 and spans[field, line, 0]) or (child >= 0 and last_lines[child] == line):
                return -1  # It is repeated.
            last_lines[child] = line  # For -1, a spare item.
        at = _past_blanks(data, end)
        if data[at] != _COLON:
            return -1
        at = _past_blanks(data, at + 1)


def scan(data: Bytes, lines: int, names: Ints, fields: int) -> tuple[Any, Ints, Bools]:
    """The spans of the fields, shape (fields, lines, 2); each line's end; and which lines are sure.

    An absent field's span is (0, 0). `data` ends with its last line's newline.
    """
    spans = np.zeros((fields, lines, 2), np.int32)
    shapes = np.zeros((_SHAPES * _STRETCHES, 3), np.int64)
    work = np.full((3, _DEEPEST + len(names)), -1)
    ends = np.empty(lines, np.int64)
    return spans, ends, _scan(data, as_words(data), names, shapes, spans, tuple(work), ends)


@kernel
def _scan(
    data: Bytes, words: Any, names: Ints, shapes: Ints, spans: Any, work: Any, ends: Ints
) -> Bools:
    data, words, names, shapes, spans, work = lent((data, words, names, shapes, spans, work))
    sure = np.empty(len(ends), np.bool_)
    follows = np.zeros(_SHAPES, np.int64)  # The shape that came after each, the last time.
    at = last = oldest = 0
    for line in range(len(ends)):
        end = -1
        for attempt in range(_SHAPES):
            shape = (follows[last] + attempt) % _SHAPES
            end = _fit(data, words, shapes, shape, at, spans, line)
            if end >= 0:
                break
            for field in range(len(spans)):
                spans[field, line, 0] = spans[field, line, 1] = 0
        if end < 0:
            shape = oldest
            end = _parse(data, words, names, at, spans, line, shapes[shape * _STRETCHES :], work)
            if end < 0:
                shapes[shape * _STRETCHES, _LENGTH] = 0
            oldest = (oldest + (end >= 0)) % _SHAPES
        sure[line], follows[last] = end >= 0, shape
        ends[line] = end if end >= 0 else find_byte(data, _LF, at)
        at, last = ends[line] + 1, shape
    return sure


def gather(data: Bytes, spans: Any) -> tuple[NDArray[np.int32], Bytes]:
    """The offsets and bytes of an Arrow column of text."""
    offsets = _offsets(spans)
    text = np.empty(offsets[-1] + 8, np.uint8)
    _gather(data, as_words(data), spans, offsets, text, as_words(text))
    return offsets, text[:-8]


@kernel
def _offsets(spans: Any) -> NDArray[np.int32]:
    offsets = np.zeros(len(spans) + 1, np.int32)
    for i in range(len(spans)):
        offsets[i + 1] = offsets[i] + spans[i, 1] - spans[i, 0]
    return offsets


@kernel
def _gather(data: Bytes, words: Any, spans: Any, offsets: Any, text: Bytes, out: Any) -> None:
    """Copy the spans end to end into `text`, which has 8 bytes to spare. `out` is its words."""
    for i in range(len(spans)):
        start, size, to = spans[i, 0], spans[i, 1] - spans[i, 0], offsets[i]
        if start + size < len(words):
            out[np.uint64(to)] = words[np.uint64(start)]
            for j in range(8, size, 8):
                out[np.uint64(to + j)] = words[np.uint64(start + j)]
        else:
            for j in range(size):
                text[to + j] = data[start + j]
