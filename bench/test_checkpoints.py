"""What a checkpoint costs `watch` at its default limits, as a producer on a pipe sees it."""

import fcntl
import json
import signal
import subprocess
import sys
import termios
import time
from itertools import count, islice

import pytest

import streamgauge as sg

BATCH = 100  # Lines, sent every 10 ms.


def values(keys):
    for i in count():
        yield {"host": f"host-{i % keys}", "value": i * 7919 % 1000 / 1000, "label": 0}


def predictions(_):
    for i in count():
        yield {"id": f"event-{i:012}", "alarm": i % 100 == 0}


LOADS = {
    "10,000 keys of `novelty`": (values, 10_000, ["--key", "host", "-d", "novelty"]),
    "a million waiting ids": (predictions, 1_000_000, ["--id", "id"]),
}


def send(pipe, events):
    """The seconds until `watch` has taken them all from the pipe."""
    text = "".join(json.dumps(event) + "\n" for event in events).encode()
    began = time.perf_counter()
    pipe.write(text)
    pipe.flush()
    while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
        assert time.perf_counter() < began + 300
        time.sleep(0.001)
    return time.perf_counter() - began


@pytest.mark.skipif(sys.platform != "linux", reason="asks a pipe's writing end what it holds")
@pytest.mark.parametrize("load", LOADS)
def test_checkpoints(figure, size, timed, tmp_path, load):
    """From the start of one save at full size to the start of the next, at 10,000 events a second.

    A save is under way for as long as its draft exists.
    """
    make, limit, options = LOADS[load]
    events, state = make(size(limit)), tmp_path / "state.sg"
    command = [sys.executable, "-m", "streamgauge", "watch", *options, "--checkpoint", state]
    command += [] if timed else ["--checkpoint-every", "0.1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as watch:
        try:
            for _ in range(2):
                send(watch.stdin, islice(events, size(limit)))
            starts, saving, waits, was_saving = [], 0.0, [], True
            while len(starts) < 2:
                began, is_saving = time.perf_counter(), any(tmp_path.glob(".*.tmp"))
                if is_saving and not was_saving:
                    starts.append(began)
                wait = send(watch.stdin, islice(events, size(BATCH)))
                time.sleep(max(0.01 - wait, 0) if timed else 0)
                if len(starts) == 1 and is_saving:
                    saving += time.perf_counter() - began
                waits.append(wait)
                was_saving = is_saving
        finally:
            watch.send_signal(signal.SIGTERM)
    assert watch.returncode == 0
    assert sg.load(state)
    work = f"`watch --checkpoint`, {load} ({state.stat().st_size / 1e6:,.0f} MB)"
    state.unlink()
    for what, ours, most, unit in (
        ("time spent saving", 100 * saving / (starts[1] - starts[0]), 5, "%"),
        ("longest wait of an event", max(waits) * 1e9, 0.25e9, "ns"),
    ):
        figure(f"{work}: {what}", ours, unit)
        figure(f"{work}: {what}", most, unit, baseline="The most allowed", target=1)
