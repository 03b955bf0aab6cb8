"""A text file or a pipe, compressed or not -> blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamgauge._errors import DataError
from streamgauge.sources.files import MAX_LINE

STANDARD_INPUT = Path("-")

# By first bytes, as a pipe has no name to go by.
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    rb"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}


class LongLine(DataError):
    """The line after the last block is past the limit."""


def name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def unpacker(head: bytes) -> Callable[[Any], Any] | None:
    """What opens a file that starts with `head`, if it is compressed."""
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, head)), None)


def blocks(path: Path, advance: Callable[[int], None] = lambda _: None) -> Iterator[bytes]:
    """The text of `path` ("-" for standard input), cut after line feeds, a megabyte at a time.

    `advance` is told how many more bytes of the file have been read.

    >>> _ = Path("a.log.gz").write_bytes(gzip.compress(b"one\\ntwo"))
    >>> list(blocks(Path("a.log.gz")))
    [b'one\\n', b'two']
    """
    source: Any
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as source:
        if not hasattr(source, "peek"):
            source = io.BufferedReader(source)
        unpack = unpacker(source.peek(8))
        text, rest, position = unpack(source) if unpack else source, b"", 0
        try:
            block = text.read(MAX_LINE).removeprefix(codecs.BOM_UTF8)
            while block:
                block = block if b"\n" in block else block.replace(b"\r", b"\n")
                end = block.rfind(b"\n") + 1
                if len(rest) + (block.find(b"\n") if end else len(block)) > MAX_LINE:
                    raise LongLine(f"{name(path)} has a line of more than {MAX_LINE:,} bytes")
                if end:
                    yield b"".join([rest, memoryview(block)[:end]])
                rest = block[end:] if end else rest + block
                if source.seekable():
                    advance(source.tell() - position)
                    position = source.tell()
                block = text.read(MAX_LINE)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"{name(path)} cannot be read to its end: {error}") from None
        if rest:
            yield rest
