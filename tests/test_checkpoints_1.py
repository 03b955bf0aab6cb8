"""Checkpoints of the first release's `watch`. Every later release must go on from them."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frozen_streams import AFTER, BEFORE, KINDS, stream

DATA = Path(__file__).parent / "data/checkpoints_1"
EXPECTED = json.loads((DATA / "expected.json").read_text())


def moved(name, folder):
    """A copy of the checkpoint that watches a file in `folder`, and is otherwise as frozen."""
    first, _, body = (DATA / f"{name}.sg").read_bytes().split(b"\n", 2)
    body = body.replace(b'"/events"', json.dumps(str(folder / "events")).encode(), 1)
    checksum = hashlib.sha256(body).hexdigest().encode()
    (folder / "state").write_bytes(b"\n".join([first, checksum, body]))
    return folder / "state"


@pytest.mark.parametrize("name", KINDS)
def test_the_counts_go_on(name, tmp_path):
    form, options = KINDS[name]
    read, whole = stream(form, BEFORE), stream(form, AFTER)
    (tmp_path / "events").write_text(whole)
    arguments = [*options.split(), "--no-follow", "--checkpoint", moved(name, tmp_path.resolve())]
    arguments += [] if name == "pipe" else [tmp_path / "events"]
    command = [sys.executable, "-m", "streamgauge", "watch", *arguments]
    out = subprocess.check_output(command, input=whole[len(read) :], text=True)
    first, *_, last = map(json.loads, out.splitlines())
    assert first["events"] == BEFORE
    for figure in ("events", "total", "pooled", "late"):
        assert last[figure] == EXPECTED[name][figure]
    leeway = 0.01 if name in ("hst", "unnamed") else 0  # Those detectors have improved since.
    assert last["roc_auc"] == pytest.approx(EXPECTED[name]["roc_auc"], rel=0, abs=leeway)
