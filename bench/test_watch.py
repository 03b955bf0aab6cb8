"""`watch` on a backlog of synthetic JSON Lines, against a plain loop with River."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

BACKLOG = "`watch --key`, 10M JSON Lines, from process start"
MEMORY = "`watch --key`, peak memory at 10M events"
BY_ID = "`watch --id`, 1M predictions and their labels, a line, start-up apart"
FLEET = "`watch --key -d novelty`, 3M events on 10,000 keys, start-up apart"
PEER = """
import json, sys
from collections import defaultdict
from river import metrics

scorers = defaultdict(metrics.F1)
with open(sys.argv[1]) as lines:
    for line in lines:
        event = json.loads(line)
        scorers[event["host"]].update(event["label"], event["alarm"])
print(sum(scorer.cm.n_samples for scorer in scorers.values()))
"""


@pytest.fixture(scope="module")
def backlog(tmp_path_factory, size):
    """Files of 1M and 10M events on 100 hosts."""
    rng, n = np.random.default_rng(0), size(1_000_000)
    truth = rng.random(n) < 0.1
    columns = rng.integers(100, size=n), truth, truth ^ (rng.random(n) < 0.1)
    events = (
        {"timestamp": 1_700_000_000 + i, "host": f"host-{host}", "label": label, "alarm": alarm}
        for i, (host, label, alarm) in enumerate(zip(*(c.tolist() for c in columns), strict=True))
    )
    text = "".join(json.dumps(event) + "\n" for event in events).encode()
    small, large = (tmp_path_factory.mktemp("backlog") / "events.jsonl" for _ in range(2))
    small.write_bytes(text)
    with large.open("wb") as file:
        file.writelines([text] * 10)
        os.fsync(file)  # Or the first to be timed would share the machine with the writing.
    yield small, large, 10 * n
    small.unlink()
    large.unlink()


def command(path):
    return [sys.executable, "-m", "streamgauge", "watch", path, "--key", "host"]


def test_backlog(measure, backlog):
    _, path, events = backlog
    run = [*command(path), "--no-follow"]
    out = measure(BACKLOG, lambda: subprocess.check_output(run), events=events, rounds=2)
    assert json.loads(out.splitlines()[-1])["events"] == events


def test_backlog_river(measure, backlog):
    _, path, events = backlog
    run, peer = [sys.executable, "-c", PEER, path], "`json.loads` and a dict of River `F1`"
    about = {
        "peer": peer,
        "target": 8,
        "differs": "Our batches against single events",
    }
    out = measure(BACKLOG, lambda: subprocess.check_output(run), events=events, rounds=2, **about)
    assert int(out) == events


@pytest.fixture
def past_start_up(figure, timed, tmp_path):
    """Enter the time a line that `watch` takes on `events`, less its time on their first ten."""

    def seconds(lines, options):
        path, times = tmp_path / "events.jsonl", []
        path.write_text("".join(lines))
        for _ in range(1 + 4 * timed):
            began = time.perf_counter()
            out = subprocess.check_output([*command(path), "--no-follow", *options])
            times.append(time.perf_counter() - began)
        path.unlink()
        return min(times), json.loads(out.splitlines()[-1])

    def run(work, events, *options, **about):
        lines = [json.dumps(event) + "\n" for event in events]
        (start_up, _), (whole, last) = seconds(lines[:10], options), seconds(lines, options)
        figure(work, (whole - start_up) / (len(lines) - 10) * 1e9, "ns", rounds=5, **about)
        return last

    return run


def test_labels_by_id(past_start_up, size):
    """Each label comes a tenth of the stream after its prediction."""
    rng, n = np.random.default_rng(1), size(1_000_000)
    hosts, (truth, alarms) = rng.integers(100, size=n).tolist(), (rng.random((2, n)) < 0.1).tolist()

    def event(i, **more):
        return {"timestamp": 1_700_000_000 + i, "host": f"host-{hosts[i]}", **more}

    def apart():
        for i in range(n + n // 10):
            if i < n:
                yield event(i, id=f"event-{i}", alarm=alarms[i])
            if (early := i - n // 10) >= 0:
                yield event(early, id=f"event-{early}", label=truth[early])

    whole = (event(i % n, label=truth[i % n], alarm=alarms[i % n]) for i in range(2 * n))
    joined = past_start_up(BY_ID, apart(), "--id", "id")
    plain = past_start_up(BY_ID, whole, baseline="As many lines with no ids", target=0.4)
    assert 2 * joined["total"]["tp"] == plain["total"]["tp"] > 0


def test_a_detector_for_each_of_many_keys(past_start_up, size):
    """The keys take turns, as a fleet's hosts do."""
    values = np.random.default_rng(2).normal(size=size(3_000_000)).round(3).tolist()

    def events(keys):
        for i, value in enumerate(values):
            time = 1_700_000_000 + i // keys
            yield {"timestamp": time, "host": f"host-{i % keys:04}", "value": value, "label": 0}

    many = past_start_up(FLEET, events(size(10_000)), "-d", "novelty")
    one = past_start_up(FLEET, events(1), "-d", "novelty", baseline="Ours on one key", target=1 / 3)
    assert many["events"] == one["events"] == len(values)
    assert many["mean"]["keys"] == size(10_000)


def peak_megabytes(path, events):
    """Read from the live process: `getrusage` would count the memory of its parent at the fork."""
    with subprocess.Popen(command(path), stdout=subprocess.PIPE) as child:
        try:
            assert any(json.loads(line)["events"] == events for line in child.stdout)
            status = Path(f"/proc/{child.pid}/status").read_text()
        finally:
            child.kill()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat(figure, backlog):
    small, large, events = backlog
    figure(MEMORY, peak_megabytes(large, events), "MB")
    figure(
        MEMORY, peak_megabytes(small, events // 10), "MB", baseline="Ours at 1M events", target=0.9
    )
