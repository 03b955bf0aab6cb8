"""Many texts as stretches of one byte array, so that no line becomes a Python string."""

import re
from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamgauge._arrays import Bytes, Ints
from streamgauge._compiled.buffers import find_byte
from streamgauge._compiled.hashing import EMPTY, index, mix, slot
from streamgauge._compiled.hashing import Ids as Ids
from streamgauge._compiled.jit import inline, kernel
from streamgauge._secrets import without_secrets

LINE_FEED = 10
_QUOTED = 300  # Characters.

# Of ECMA-48: colours and moves of the cursor, titles and links, and the short ones.
_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[]P][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9]|[78=>DEMc])"
)


@inline
def at(array: NDArray[Any], i: Any) -> Any:
    """`array[i]`, less Numba's test for a negative index, which doubles the cost of a byte."""
    return array[np.uint64(i)]


def as_bytes(data: Any) -> Bytes:
    """A read-only view. Numba would compile each kernel again for a writable one."""
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


class Spans(NamedTuple):
    """Text i is `data[starts[i]:ends[i]]`."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        encoded = [text.encode(errors="replace") for text in texts]
        edges = np.cumsum([0, *map(len, encoded)])
        return cls(as_bytes(b"".join(encoded)), edges[:-1], edges[1:])

    @classmethod
    def of_arrow(cls, column: Any) -> Self:
        """The cells of an Arrow column as trimmed text; a null is an empty text."""
        texts = pc.ascii_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
        _, offsets, data = texts.buffers()
        edges = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset).copy()
        return cls(as_bytes(data or b""), edges[:-1], edges[1:])

    @classmethod
    def of_lines(cls, text: bytes) -> Self:
        """The lines of `text`, without their line feeds. The last one need not have one."""
        data = as_bytes(text)
        ends = places(data, LINE_FEED)
        if text and text[-1] != LINE_FEED:
            ends = np.append(ends, len(text))
        return cls(data, np.append(0, ends + 1)[:-1], ends)

    def take(self, rows: Any) -> "Spans":
        return Spans(self.data, self.starts[rows], self.ends[rows])

    def text(self, i: int) -> str:
        return decode(self.data[self.starts[i] : self.ends[i]].tobytes())

    def to_arrow(self) -> Any:
        """A column of text, in which bytes that are not UTF-8 are spelt out."""
        packed, edges = pack(*self)
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(packed)]
        column = pa.Array.from_buffers(pa.large_binary(), len(self.starts), buffers)
        try:
            return column.cast(pa.large_string())
        except pa.ArrowInvalid:
            return pa.array(map(self.text, range(len(self.starts))), pa.large_string())

    def distinct(self) -> tuple[Ids, list[bytes]]:
        """The different texts in order of first appearance, and each span's place among them.

        Texts are told apart by a hash of 64 bits.
        """
        codes = np.empty(len(self.starts), np.int32)
        firsts = _distinct(*self, codes)
        return codes, split(*pack(*self.take(firsts)))


def split(packed: Bytes, edges: Ints) -> list[bytes]:
    text = packed.tobytes()
    return [text[start:end] for start, end in pairwise(edges.tolist())]


def quoted(line: str) -> str:
    """A log's line as a page or a report shows it."""
    line = without_secrets(line.strip()[: 4 * _QUOTED])
    return line if len(line) <= _QUOTED else line[: _QUOTED - 3] + "..."


def without_escapes(text: bytes) -> bytes:
    """Less the codes that colour it on a terminal, or move the cursor."""
    return _ESCAPE.sub(b"", text) if b"\x1b" in text else text


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def decode_all(texts: list[bytes]) -> list[str]:
    """`decode` for each, with no call in Python for any."""
    return list(map(bytes.decode, texts, repeat("utf-8"), repeat("backslashreplace")))


@kernel
def places(data: Bytes, byte: int) -> Ints:
    """Where `byte` occurs."""
    # Room for the worst case costs less than counting first: a page is free until it is written.
    found, count, place = np.empty(len(data), np.int64), 0, find_byte(data, byte, 0)
    while place >= 0:
        found[np.uint64(count)] = place
        count, place = count + 1, find_byte(data, byte, place + 1)
    return found[:count].copy()


@inline
def eight(data: Bytes, i: int, end: int) -> np.uint64:
    """The eight bytes from i, or the last eight before `end`. LLVM makes one load of them."""
    word, first = np.uint64(0), np.uint64(min(i, end - 8))
    for k in range(8):
        word |= np.uint64(data[first + np.uint64(k)]) << np.uint64(8 * k)
    return word


@kernel
def _distinct(data: Bytes, starts: Ints, ends: Ints, codes: Ids) -> Ints:
    """Where each different span first is. `codes` takes each span's place among those."""
    firsts, hashes = np.empty(len(starts), np.int64), np.empty(len(starts), np.uint64)
    slots, used = index(hashes, 0), 0
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        key = mix(np.uint64(0), end - start)
        if end - start < 8:
            for i in range(start, end):
                key = mix(key, at(data, i))
        else:
            for i in range(start, end, 8):
                key = mix(key ^ eight(data, i, end), 0)
        place = slot(slots, hashes, key)
        if slots[place] == EMPTY:
            slots[place], hashes[used], firsts[used], used = used, key, row, used + 1
        codes[row] = slots[place]
    return firsts[:used]


def pack(data: Bytes, starts: Ints, ends: Ints) -> tuple[Bytes, Ints]:
    """A copy of the spans end to end, and its edges."""
    edges = np.zeros(len(starts) + 1, np.int64)
    return _pack(data, starts, ends, edges), edges


@kernel
def _pack(data: Bytes, starts: Ints, ends: Ints, edges: Ints) -> Bytes:
    for i in range(len(starts)):
        edges[i + 1] = edges[i] + ends[i] - starts[i]
    packed = np.empty(edges[-1], np.uint8)
    for i in range(len(starts)):
        source, target = data[starts[i] : ends[i]], packed[edges[i] : edges[i + 1]]
        for j in range(len(source)):
            target[j] = source[j]
    return packed
