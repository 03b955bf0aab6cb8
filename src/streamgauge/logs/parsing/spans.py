"""Many texts as stretches of one byte array, so that no line becomes a Python string."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamgauge._arrays import Bytes, Ints
from streamgauge._jit import inline, kernel

Ids = NDArray[np.int32]

LINE_FEED = 10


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

    def take(self, index: Any) -> "Spans":
        return Spans(self.data, self.starts[index], self.ends[index])

    def text(self, i: int) -> str:
        return decode(self.data[self.starts[i] : self.ends[i]].tobytes())

    def to_arrow(self) -> Any:
        """A column of text, in which bytes that are not UTF-8 are spelt out."""
        try:
            return self._binary().cast(pa.large_string())
        except pa.ArrowInvalid:
            return pa.array(map(self.text, range(len(self.starts))), pa.large_string())

    def _binary(self) -> Any:
        packed, edges = pack(*self)
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(packed)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.starts), buffers)

    def distinct(self) -> tuple[Ids, list[bytes]]:
        """The different texts in order of first appearance, and each span's place among them."""
        coded = self._binary().dictionary_encode()
        # Arrow's own conversion to NumPy imports pandas, if it is installed.
        codes = np.frombuffer(coded.indices.buffers()[1] or b"", np.int32, len(self.starts))
        return codes.copy(), coded.dictionary.to_pylist()


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


@kernel
def places(data: Bytes, byte: int) -> Ints:
    """Where `byte` occurs. Eight bytes are tested at once, for a zero after XOR with it."""
    u, size = np.uint64, 0
    for i in range(len(data)):  # This loop is vectorised.
        size += data[i] == np.uint8(byte)
    found, count, whole = np.empty(size, np.int64), 0, len(data) // 8 * 8
    wanted, low = u(0x0101010101010101) * u(byte), u(0x7F7F7F7F7F7F7F7F)
    words = data[:whole].view(np.uint64)
    for w in range(len(words)):
        word = words[w] ^ wanted
        zeros = ~(((word & low) + low) | word | low) >> u(7)
        while zeros:
            rest = zeros & (zeros - u(1))
            # The product moves the number of the first zero byte to the top (little-endian).
            found[u(count)] = 8 * w + np.int64(((zeros ^ rest) * u(0x0001020304050607)) >> u(56))
            zeros, count = rest, count + 1
    found[count:] = whole + np.flatnonzero(data[whole:] == byte)
    return found


@kernel
def pack(data: Bytes, starts: Ints, ends: Ints) -> tuple[Bytes, Ints]:
    """A copy of the spans end to end, and its edges."""
    edges = np.zeros(len(starts) + 1, np.int64)
    edges[1:] = np.cumsum(ends - starts)
    packed = np.empty(edges[-1], np.uint8)
    for i in range(len(starts)):
        start, edge = starts[i], edges[i]
        for j in range(ends[i] - start):
            packed[np.uint64(edge + j)] = at(data, start + j)
    return packed, edges
