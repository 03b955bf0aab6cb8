"""A state machine that checks lines of JSON and notes where some top-level fields lie.

It accepts only what the standard library's parser reads in the same way, and is unsure of the
rest: bad JSON, deep nesting, and a wanted field that is repeated, nested, escaped or not ASCII.

One loop over a table, because helpers that take the array pay for Numba's reference counts.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bytes, Ints
from streamgauge._jit import kernel

# A move is 256 * the next state + what to do on the way, so that move + byte is a table index.
_NOTHING, _OPEN, _NAME, _NAMED, _VALUE, _COMMA, _CLOSE, _ODD, _LINE, _LINE_SURE = range(10)
_UNSURE, _START, _NEXT_NAME, _NEXT_VALUE, _DONE = range(0, 5 * 256, 256)
_QUOTE, _BRACE, _END_BRACE, _N, _SPACE = b'"{}n '


def _grammar() -> Ints:
    states: dict[str, int] = defaultdict(lambda: len(states))
    states.update(unsure=0, start=1, name=2, value=3, done=4)
    moves = np.zeros((64, 256), np.int64)
    moves[:, ord("\n")] = _START + _LINE

    def on(sources: str, letters: Iterable[int], target: str, action: int = _NOTHING) -> None:
        for source in sources.split():
            moves[states[source], list(letters)] = 256 * states[target] + action

    for state in ("start", "name", "first-name", "colon", "value", "first-value", "after", "done"):
        on(state, b" \t\r", state)
    on("start value first-value", b"{", "first-name", _OPEN)
    on("value first-value", b"[", "first-value", _OPEN)
    on("name first-name", b'"', "in-name", _NAME)
    on("value first-value", b'"', "in-text")
    on("colon", b":", "value", _VALUE)
    on("done", b"\n", "start", _LINE_SURE)

    for inside, then, action in (("in-name", "colon", _NAMED), ("in-text", "after", _NOTHING)):
        on(inside, range(32, 128), inside)
        on(inside, range(128, 256), inside, _ODD)
        on(inside, b'"', then, action)
        on(inside, b"\\", f"{inside}-escape", _ODD)
        on(f"{inside}-escape", b'"\\/bfnrt', inside)
        on(f"{inside}-escape", b"u", inside + "u" * 4)
        for left in range(4):
            on(inside + "u" * (left + 1), b"0123456789abcdefABCDEF", inside + "u" * left)

    for word in ("true", "false", "null"):
        for i, letter in enumerate(word.encode()):
            then = word[: i + 1] if i + 1 < len(word) else "after"
            on(word[:i] or "value first-value", [letter], then)

    digits = b"0123456789"
    on("value first-value", b"-", "minus")
    on("value first-value minus", b"0", "zero")
    on("value first-value minus", digits[1:], "whole")
    on("whole", digits, "whole")
    on("zero whole", b".", "point")
    on("point fraction", digits, "fraction")
    on("zero whole fraction", b"eE", "e")
    on("e", b"+-", "sign")
    on("e sign exponent", digits, "exponent")

    ended = "after zero whole fraction exponent"
    on(ended, b" \t\r", "after")
    on(ended, b",", "value", _COMMA)
    on(f"{ended} first-name", b"}", "after", _CLOSE)
    on(f"{ended} first-value", b"]", "after", _CLOSE)
    return moves.ravel()


MOVES = _grammar()


def name_table(fields: Iterable[Sequence[bytes]]) -> Ints:
    """A row for each name, shortest first: its length, its field, then its bytes."""
    rows = sorted([len(name), field, *name] for field, names in enumerate(fields) for name in names)
    return np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])


@kernel
def scan(
    data: Bytes, moves: Ints, names: Ints, spans: Ints, ends: Ints, sure: NDArray[np.bool_]
) -> None:
    """Fill `spans`, zeros of shape (fields, lines, 2). `data` ends with its last line's newline."""
    state, line, mark, odd, field = _START, 0, 0, False, -1
    stack = 1  # Under a leading 1, a bit for each open object (1) or array (0).
    by_length, at = np.searchsorted(names[:, 0], np.arange(names.shape[1])), -1
    while at + 1 < len(data):
        at += 1
        # While the state stands still, no look-up waits for the one before. A newline ends this.
        while moves[np.uint64(state + int(data[np.uint64(at)]))] == state:
            at += 1
        byte = int(data[np.uint64(at)])
        state = moves[np.uint64(state + byte)]
        action = state & 255
        if action == _NOTHING:
            continue
        state -= action
        if action in (_NAME, _VALUE):
            mark, odd = at + 1, False
        elif action == _NAMED and stack == 3:
            size = at - mark
            rows = (by_length[size], by_length[size + 1]) if size + 1 < len(by_length) else (0, 0)
            for row in range(rows[0], rows[1]):
                for i in range(size):
                    letter = data[np.uint64(mark + i)]
                    if letter + 32 * (65 <= letter <= 90) != names[row, i + 2]:
                        break
                else:
                    field = names[row, 1]
                    break
            if odd or (field >= 0 and spans[field, line, 0]):
                state = _UNSURE
        elif action in (_COMMA, _CLOSE):
            if action == _CLOSE:
                matches, stack = (byte == _END_BRACE) == (stack & 1), stack >> 1
                state = _UNSURE if not matches else _DONE if stack == 1 else state
            elif stack & 1:
                state = _NEXT_NAME
            if field >= 0:
                spans[field, line, 0], spans[field, line, 1], field = mark, at, -1
                state = _UNSURE if odd else state
        elif action == _OPEN:
            stack = 2 * stack + (byte == _BRACE)
            state = _UNSURE if field >= 0 or stack >> 60 else state
        elif action == _ODD:
            odd = True
        elif action >= _LINE:
            ends[line], sure[line] = at, action == _LINE_SURE
            line, stack, field = line + 1, 1, -1


@kernel
def trim(data: Bytes, spans: Ints) -> None:
    """From all between a colon and the next comma to the value's own text; nothing for null."""
    for i in range(len(spans)):
        start, end = spans[i, 0], spans[i, 1]
        if start:
            while data[start] <= _SPACE:
                start += 1
            while data[end - 1] <= _SPACE:
                end -= 1
            quoted = data[start] == _QUOTE
            spans[i, 0], spans[i, 1] = start + quoted, start if data[start] == _N else end - quoted


@kernel
def gather(data: Bytes, spans: Ints) -> tuple[NDArray[np.int32], Bytes]:
    """The offsets and bytes of an Arrow column of text."""
    offsets = np.zeros(len(spans) + 1, np.int32)
    for i in range(len(spans)):
        offsets[i + 1] = offsets[i] + spans[i, 1] - spans[i, 0]
    text = np.empty(offsets[-1], np.uint8)
    for i in range(len(spans)):
        for j in range(spans[i, 1] - spans[i, 0]):
            text[np.uint64(offsets[i] + j)] = data[np.uint64(spans[i, 0] + j)]
    return offsets, text
