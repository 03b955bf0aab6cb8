"""`run --out` goes on from finished work, and never from work that something has changed."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamgauge as sg
from tests.commands import command, record_of

MINE = """
import os
from helper import LIMIT

class Mine:
    def step(self, x):
        if x >= 1000:  # Each stream starts with its number.
            with open("started", "a") as file:
                print(int(x) - 1000, file=file)
            assert os.environ["FAIL_ON"] != str(int(x) - 1000)
        return x, x > LIMIT
"""


def write(folder, number, shift=0):
    labels = np.arange(300) % 50 == 49
    values = np.random.default_rng(number).normal(shift, 1, 300) + 4 * labels
    values[0] = 1000 + number
    table = pd.DataFrame({"time": 1_700_000_000 + 600 * np.arange(300), "value": values})
    table.assign(label=labels).to_csv(folder / f"{number}.csv", index=False)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "data").mkdir()
    for number in range(4):
        write(folder, number)
    return folder


def figures(record):
    return [result | {"events_per_second": 0} for result in record["results"]]


def kept(record):
    return any("kept from an earlier run" in note for note in record["notes"])


def test_only_what_failed_or_changed_is_run_again(data, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "helper.py").write_text("LIMIT = 3")

    def started(fail_on="", out="out"):
        monkeypatch.setenv("FAIL_ON", fail_on)
        (tmp_path / "started").write_text("")
        words = "run", "data", "-d", "mine:Mine", "--jobs", "1", "--out", out
        ran = subprocess.run([sys.executable, "-m", "streamgauge", *words], capture_output=True)
        assert ran.returncode == bool(fail_on), ran.stderr
        return "".join((tmp_path / "started").read_text().split())

    assert started(fail_on="2") == "012"
    assert started() == "23"
    assert started() == ""
    write(data, 1, shift=1)
    assert started() == "1"
    assert started(out="fresh") == "0123"
    resumed, fresh = (tmp_path / "out", tmp_path / "fresh")
    records = (json.loads((out / "result.json").read_text()) for out in (resumed, fresh))
    assert figures(next(records)) == figures(next(records))
    assert pd.read_parquet(resumed / "events").equals(pd.read_parquet(fresh / "events"))
    (tmp_path / "helper.py").write_text("LIMIT = 2.5")
    assert started() == "0123"


@pytest.mark.parametrize(
    "change",
    [
        "-d gaussian:window=9",
        "-d oesnn --seed 1",
        "--train 100",
        "--metrics vus_pr,nab_standard",
        "--budget 2/day",
        "--cooldown 3",
        "--grid window=10,20 --protocol best-per-file",
        "--inject",
    ],
)
def test_a_changed_setting_gives_what_a_fresh_run_gives(change):
    run = "run", "data", "-d", "gaussian", "--jobs", 1
    record_of(*run, "--out", "out")
    changed, again = (record_of(*run, *change.split(), "--out", "out") for _ in range(2))
    assert figures(changed) == figures(again) == figures(record_of(*run, *change.split()))
    assert kept(again)


def test_a_changed_ticket_is_counted_afresh(tmp_path):
    run = "run", "data/0.csv", "-d", "gaussian", "--labels", "tickets.csv"
    for start in (1_700_089_000, 1_700_100_000):
        (tmp_path / "tickets.csv").write_text(f"start,end\n{start},{start + 1000}\n")
        first, again = (record_of(*run, "--out", "out") for _ in range(2))
        assert (kept(first), kept(again)) == (False, True)
        assert figures(first) == figures(again) == figures(record_of(*run))


def test_a_report_from_kept_work_draws_the_same():
    first, second = (sg.evaluate("forecast", "data", out="out", traces=True) for _ in range(2))
    assert (kept(first), kept(second)) == (False, True)
    assert first["traces"] == second["traces"]


def test_damaged_or_missing_files_are_made_again(tmp_path):
    run = "run", "data", "-d", "gaussian", "--jobs", 1, "--out", "out"
    first, events = record_of(*run), pd.read_parquet("out/events")
    next((tmp_path / "out/events").rglob("*.parquet")).write_text("written over")
    assert figures(record_of(*run)) == figures(first)
    assert pd.read_parquet("out/events").equals(events)
    for path in (tmp_path / "out/.finished").glob("*.json"):
        path.write_bytes(path.read_bytes()[:-9])
    assert not kept(record_of(*run))
    assert command("score", "out").status == 0


def test_an_object_is_never_kept_since_it_may_depend_on_anything():
    limits = [3]

    class Mine:
        def step(self, x):
            return x > limits[0]

    assert sg.evaluate(Mine, "data", out="out")["results"][0]["pooled"]["tp"] > 0
    limits[0] = 5000
    assert sg.evaluate(Mine, "data", out="out")["results"][0]["pooled"]["tp"] == 0


@pytest.mark.parametrize("detectors", ["gaussian novelty", "novelty gaussian", "oesnn novelty"])
def test_a_silence_is_paged_once_whichever_detectors_were_kept(data, detectors):
    pd.read_csv(data / "0.csv").drop(range(100, 120)).to_csv("gap.csv", index=False)
    options = "run", "gap.csv", "--silent-after=1h", "--alerts=pages.jsonl"
    for names in ("gaussian oesnn", detectors):
        record_of(*options, "--out=out", *(f"-d{name}" for name in names.split()))
    pages = pd.read_json("pages.jsonl", lines=True)
    assert (pages["detector"] == "silence").sum() == 1


def test_alarms_in_training_start_no_cooldown_when_the_events_are_scored():
    ran = record_of("run", "data", "-dalways", "--train=20", "--cooldown=1h", "--out=out")
    scored = record_of("score", "out", "--cooldown=1h")
    found = [record["results"][0]["incidents"] for record in (ran, scored)]
    assert found[0]["false_alerts"] == found[1]["false_alerts"] == 4
