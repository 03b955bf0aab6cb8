"""Running the command in this process, as a shell would."""

import contextlib
import io
import json
import signal
import sys
from typing import NamedTuple
from unittest import mock

from streamgauge import DataError, UsageError
from streamgauge.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["streamgauge", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ended:
            status = ended.code
    return Ran(status, out.getvalue(), err.getvalue())


def record_of(*arguments):
    ran = command(*arguments, "--json")
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def watched(path, *arguments):
    """`watch` on a file as it stands: the last snapshot less its time, and the warnings."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        ran = command("watch", path, "--no-follow", *arguments)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if ran.status:
        raise (UsageError if ran.status == 2 else DataError)(ran.err)
    last = json.loads(ran.out.splitlines()[-1])
    del last["time"]
    return last, ran.err.splitlines()
