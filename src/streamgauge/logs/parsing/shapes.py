"""The compiled pass over every message: mask what is plainly a value, then hash what is left.

A message is cut into pieces at spaces, brackets, quotes and commas. A piece is a value if it holds
a digit or starts like a path. A name in front of the value (`size=`, `port:`, `mode....`) is kept,
and so is a word after it (`eth0:down`). In a script that has no spaces, such as Chinese, each
character is a piece.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bytes, Ints
from streamgauge._compiled.hashing import EMPTY, index, mix, slot
from streamgauge._compiled.jit import inline, kernel
from streamgauge.logs.parsing.spans import Ids, Spans, at, eight, split

MASK = 0  # One byte, so that a shape is never longer than its message.
MAX_BYTES = 4096  # Of a message. The rest plays no part in its template.

# A code is a value of up to three digits, such as a status. Those of all messages lie end to end,
# one cell for each value, and a zero after each message's last. The very first cell is a zero too.
Codes = NDArray[np.int16]
PLACES = 24  # The values of a message that are noted.
NO_CODE = 1  # In the cell of any other value.
FIRST_CODE = 2  # In the cell of a 0. Other codes count on from it.
_CODE_DIGITS = 3

# The classes of bytes, one bit each. A letter has none.
_BLANK = 1  # Ends a piece. A run of them becomes one space.
_BREAK = 2  # Ends a piece, and is kept.
_NAMES = 4  # Ends the name of a value.
_DIGIT = 8  # Makes its piece a value.
_PATH = 16  # Makes a value of a piece that starts with it.
_DOT = 32  # Two in a row end the name of a value.
_WIDE = 64  # The first of the three bytes of a character in an Asian script.

_SPACE, _DASH, _ZERO, _COLON = b" -0:"
_SHORTEST_WORD = 3  # After a value. Two letters may be the end of a hardware address.

_CLASS_OF = np.zeros(256, np.uint8)
_CLASS_OF[list(b" \t\r\n\v\f")] = _BLANK
_CLASS_OF[list(b",;()[]{}\"'|")] = _BREAK
_CLASS_OF[list(b"=:")] = _NAMES
_CLASS_OF[[MASK, *b"0123456789"]] = _DIGIT
_CLASS_OF[list(b"/\\")] = _PATH
_CLASS_OF[ord(".")] = _DOT
_CLASS_OF[[0xE0, *range(0xE3, 0xEE), 0xEF]] = _WIDE


def shapes(messages: Spans) -> tuple[Ids, list[bytes]]:
    """The different shapes in order of first appearance, and each message's place among them."""
    return shapes_and_codes(messages)[:2]


def shapes_and_codes(messages: Spans) -> tuple[Ids, list[bytes], Codes, Ints]:
    """`shapes`, the codes, and where each message's start."""
    size = len(messages.starts)
    places, edges = np.empty(size, np.int32), np.zeros(size + 1, np.int64)
    codes, firsts = np.empty((PLACES + 1) * size + 1, np.int16), np.empty(size, np.int64)
    packed, used = _distinct_shapes(*messages, places, edges, codes, firsts)
    return places, split(packed, edges[: used + 1]), codes, firsts


@kernel
def _distinct_shapes(
    data: Bytes, starts: Ints, ends: Ints, places: Ids, edges: Ints, codes: Codes, firsts: Ints
) -> tuple[Bytes, int]:
    """Fill in the last four. Gives the different shapes end to end, and how many they are."""
    codes[0] = last = 0
    keys = np.empty(len(starts), np.uint64)
    slots, used = index(keys, 0), 0
    packed = np.empty(np.minimum(ends - starts, MAX_BYTES).sum(), np.uint8)
    words = np.zeros(MAX_BYTES // 8 + 1, np.uint64)
    shape = words.view(np.uint8)
    for line in range(len(starts)):
        end = min(ends[line], starts[line] + MAX_BYTES)
        firsts[line] = last + 1
        size, last = mask(data, starts[line], end, shape, codes, last + 1)
        for i in range(size, size + 8):
            shape[np.uint64(i)] = 0
        key = np.uint64(0)
        for w in range((size + 7) // 8):
            key = (key ^ (key >> np.uint64(29)) ^ words[w]) * np.uint64(0x9E3779B97F4A7C15)
        key = mix(key, size)
        place = slot(slots, keys, key)
        if slots[place] == EMPTY:
            slots[place], keys[used], edges[used + 1] = used, key, edges[used] + size
            for i in range(size):
                packed[edges[used] + i] = shape[i]
            used += 1
        places[line] = slots[place]
    return packed[: edges[used]], used


@inline
def _run_within(word: np.uint64, low: int, high: int) -> int:
    """How many of the first bytes of `word` are from `low` to `high`, which are ASCII.

    A loop over bytes would be slower, as the processor guesses the end of each run wrongly.
    """
    u, each = np.uint64, np.uint64(0x0101010101010101)
    ascii = word & each * u(0x7F)
    below, above = ~(ascii + each * u(0x80 - low)), ascii + each * u(0x7F - high)
    others = (word | below | above) >> u(7) & each
    # The product moves the number of the first such byte to the top (little-endian).
    first = np.multiply(others & np.negative(others), u(0x0001020304050607)) >> u(56)
    return int(np.int64(first)) if others else 8


@inline
def mask(data: Bytes, i: int, end: int, shape: Bytes, codes: Codes, cell: int) -> Any:
    """Write the shape of `data[i:end]`, and its codes from `cell` on. Return where each ends."""
    size = piece = 0  # `piece` is where the current one starts in `shape`.
    full = cell + PLACES
    while i < end:
        byte = at(data, i)
        kind = at(_CLASS_OF, byte)
        shape[np.uint64(size)] = byte
        while not kind and i + 1 < end:  # Letters, which most bytes are.
            i, size = i + 1, size + 1
            shape[np.uint64(size)] = byte = at(data, i)
            kind = at(_CLASS_OF, byte)
        if kind == _BLANK:
            shape[np.uint64(size)] = _SPACE
            piece = size = size + (size > 0 and at(shape, size - 1) != _SPACE)
        elif kind == _DIGIT or (kind == _PATH and size == piece):
            shape[np.uint64(piece)] = MASK
            whole, size, start = size == piece, piece + 1, i
            run = 8
            while run == 8 and i + 8 <= end:
                run = _run_within(eight(data, i, end), _DASH, _COLON)  # Digits, and `-./:`.
                i += run
            while i < end and not at(_CLASS_OF, at(data, i)) & (_BLANK | _BREAK | _WIDE):
                i += 1
            word = i
            while word > start and not at(_CLASS_OF, at(data, word - 1)):
                word -= 1
            if i - word >= _SHORTEST_WORD and at(_CLASS_OF, at(data, word - 1)) == _NAMES:
                i = word - 1
            if cell < full:
                stop = i - (at(_CLASS_OF, at(data, i - 1)) & (_DOT | _NAMES) != 0)
                number = 0 if whole and stop - start <= _CODE_DIGITS else -1
                while number >= 0 and start < stop:
                    digit = int(at(data, start)) - _ZERO
                    number, start = 10 * number + digit if 0 <= digit <= 9 else -1, start + 1
                codes[np.uint64(cell)], cell = FIRST_CODE + number, cell + 1  # Or `NO_CODE`.
            continue
        elif kind == _WIDE and i + 2 < end:
            shape[np.uint64(size + 1)] = at(data, i + 1)
            shape[np.uint64(size + 2)] = at(data, i + 2)
            i, piece, size = i + 2, size + 3, size + 3
        else:
            size += 1
            if kind & (_BREAK | _NAMES) or (
                kind == _DOT and size > 1 and at(shape, size - 2) == byte
            ):
                piece = size
        i += 1
    codes[np.uint64(cell)] = 0
    return size, cell
