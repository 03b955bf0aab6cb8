"""A checkpoint that is resumed with other options, and options that `watch` shares with `run`."""

import json
import lzma

import numpy as np
import pytest

import streamgauge as sg
from tests.commands import record_of, watched
from tests.test_monitor import DETECTOR, cells, fleet, tickets_for

USUAL = "--key", "host", "--cooldown", "10m"


@pytest.fixture
def resumed(tmp_path):
    """The last snapshot and the warnings, with the options `after` for the second half."""

    def watch(frame, before, after):
        state = "--checkpoint", tmp_path / "state"
        for rows, options in (len(frame) // 2, before), (len(frame), after):
            frame[:rows].to_csv(tmp_path / "a.csv", index=False)
            found = watched(tmp_path / "a.csv", *USUAL, *state, *options)
        return found

    return watch


def whole(folder, frame, *options):
    frame.to_csv(folder / "whole.csv", index=False)
    return watched(folder / "whole.csv", *USUAL, *options)[0]


def test_one_more_detector_starts_now(resumed, tmp_path):
    frame = fleet()
    last, _ = resumed(frame, ["-d", DETECTOR], ["-d", "random", "-d", DETECTOR])
    new, old = last["detectors"]
    for lane, rows, name in (old, frame, DETECTOR), (new, frame[300:], "random"):
        alone = whole(tmp_path, rows, "-d", name)
        assert (lane["total"], lane["alerts"]["count"]) == (
            alone["total"],
            alone["alerts"]["count"],
        )
        for figure in ("count", "caught", "false_alerts", "false_alerts_per_key_day"):
            assert lane["incidents"][figure] == pytest.approx(alone["incidents"][figure], rel=0.02)


def test_a_detector_may_be_left_out_with_a_warning(resumed, tmp_path):
    last, warnings = resumed(fleet(), ["-d", "random", "-d", DETECTOR], ["-d", DETECTOR])
    assert last == whole(tmp_path, fleet(), "-d", DETECTOR)
    assert "random is no longer run" in warnings[0]


def test_tickets_that_are_added_judge_what_comes_from_now_on(resumed, tmp_path):
    frame = fleet().drop(columns="label")
    (tickets := tickets_for(frame, 3)).to_csv(tmp_path / "t.csv", index=False)
    last, _ = resumed(frame, ["-d", DETECTOR], ["-d", DETECTOR, "--labels", tmp_path / "t.csv"])
    expected = whole(tmp_path, frame, "-d", DETECTOR, "--labels", tmp_path / "t.csv", "--train=100")
    assert (last["total"], last["unlabelled"]) == (expected["total"], 300)
    assert 0 < last["incidents"]["count"] == (tickets["end"] > frame["time"][299]).sum() < 6


@pytest.mark.parametrize("before", [[], ["--cooldown=10m"]])
def test_added_tickets_count_only_the_days_and_incidents_since(tmp_path, before):
    (tmp_path / "t.csv").write_text("start,end\n3600,7200\n900000,900001\n")
    options = "--checkpoint", tmp_path / "state", "--alarm=alarm"
    for days, more in (10, before), (11, ["--cooldown=2h", "--labels", tmp_path / "t.csv"]):
        rows = (f"{600 * i},{int(i % 12 == 0)}\n" for i in range(144 * days))
        (tmp_path / "a.csv").write_text("time,alarm\n" + "".join(rows))
        last, _ = watched(tmp_path / "a.csv", *options, *more)
    assert last["incidents"]["count"] == 1
    assert last["incidents"]["false_alerts_per_key_day"] == pytest.approx(12, abs=1.1)


def test_tickets_that_are_left_out_are_still_followed(resumed, tmp_path):
    frame, labels = fleet().drop(columns="label"), ["--labels", tmp_path / "t.csv"]
    tickets_for(frame, 3).to_csv(tmp_path / "t.csv", index=False)
    last, warnings = resumed(frame, ["-d", DETECTOR, *labels], ["-d", DETECTOR])
    assert last == whole(tmp_path, frame, "-d", DETECTOR, *labels)
    assert "the checkpoint's tickets" in warnings[0]
    (tmp_path / "t.csv").unlink()
    after, warnings = watched(tmp_path / "a.csv", *USUAL, "--checkpoint", tmp_path / "state")
    assert (after["total"], "incidents are forgotten" in warnings[0]) == (last["total"], True)


def test_a_restart_with_no_option_for_alerts_loses_none(tmp_path):
    frame, options = fleet(), ("--key=host", "-d", DETECTOR, "--checkpoint", tmp_path / "state")
    for rows, more in (300, ["--cooldown=10m"]), (600, []):
        frame[:rows].to_csv(tmp_path / "a.csv", index=False)
        last, _ = watched(tmp_path / "a.csv", *options, *more)
    assert last == whole(tmp_path, frame, "-d", DETECTOR)
    assert last["incidents"]["caught"] > 3


@pytest.mark.parametrize("first", [[], ["--wait=1h"]])
def test_a_wait_that_is_added_starts_now_for_what_is_waiting(tmp_path, first):
    def event(id, minute):
        return {"id": id, "time": 1.7e9 + 60 * minute, "alarm": 1}

    later = [event(f"e{minute}", minute) for minute in range(1001, 1070)]
    starts = [
        ([event("x", 0), {"id": "x", "label": 0}], first),
        ([event("a", 999), event("b", 1000)], []),
        (
            [*later[:30], {"id": "a", "label": 1}, *later[30:], {"id": "b", "label": 1}],
            ["--wait=1h"],
        ),
    ]
    for lines, more in starts:
        with (tmp_path / "a").open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
        last, _ = watched(tmp_path / "a", "--id=id", "--checkpoint", tmp_path / "state", *more)
    assert (last["total"]["tp"], last["labels"]["too_late"]) == (1, 1)


def test_a_prediction_with_no_time_stays_out_of_a_new_time_window(tmp_path):
    options, text = ("--id=id", "--checkpoint", tmp_path / "state"), ""
    for line, more in ({"time": 5, "alarm": 1}, []), ({"label": 1}, ["--window=10m"]):
        (tmp_path / "a").write_text(text := text + json.dumps({"id": 1} | line) + "\n")
        last, _ = watched(tmp_path / "a", *options, *more)
    assert (last["total"]["tp"], last["pooled"]["tp"]) == (1, 0)


@pytest.mark.parametrize("before", [[], ["--window=5"], ["--half-life=5"], ["--window=1h"]])
@pytest.mark.parametrize("after", [[], ["--window=30"], ["--window=20m"], ["--auc-window=50"]])
def test_another_window_starts_now_and_the_totals_go_on(resumed, tmp_path, before, after):
    last, _ = resumed(fleet(), ["-d", DETECTOR, *before], ["-d", DETECTOR, *after])
    expected = whole(tmp_path, fleet(), "-d", DETECTOR, *after)
    for name in ("total", "pooled", "incidents", "roc_auc"):
        assert last[name] == expected[name]


@pytest.mark.parametrize("after", [[], ["--window=9"], ["--half-life=9"], ["--window=9s"]])
def test_labels_for_events_from_before_a_change_correct_the_totals(tmp_path, after):
    events = [{"id": i, "time": i, "value": i % 7} for i in range(40)]
    labels = [{"id": i, "label": 1} for i in range(0, 40, 2)]
    options = "--id=id", "--assume-normal", "-dalways", "--checkpoint", tmp_path / "state"
    for lines, more in (events, ["--window=30"]), (events + labels, [*after, "-drandom"]):
        (tmp_path / "a").write_text("".join(json.dumps(line) + "\n" for line in lines))
        last, _ = watched(tmp_path / "a", *options, *more)
    assert cells(last["total"]) == [20, 20, 0, 0]
    assert cells(last["pooled"]) == ([0] * 4 if after else [20, 20, 0, 0])
    assert cells(last["detectors"][1]["total"]) == [0] * 4


def test_room_for_more_keys(resumed):
    last, _ = resumed(fleet(), ["-drandom", "--max-keys=2"], ["-drandom", "--max-keys=3"])
    assert (last["over_key_limit"], last["mean"]["keys"]) == (100, 3)


@pytest.mark.parametrize("detector", [DETECTOR, "mahalanobis"])
def test_a_share_of_training_rows_is_counted_once(resumed, tmp_path, detector):
    frame = fleet(rows=400).drop(range(0, 300, 3))
    last, _ = resumed(frame, *[["-d", detector, "--train=20%"]] * 2)
    frame[: len(frame) // 2].to_csv(tmp_path / "half.csv", index=False)
    half = record_of("run", tmp_path / "half.csv", *USUAL, "-d", detector, "--train=20%")
    assert cells(half["results"][0]["pooled"]) == cells(
        whole(tmp_path, frame[:550], "-d", detector, "--train=20%")["total"]
    )
    assert sum(cells(last["total"])) == sum(cells(half["results"][0]["pooled"])) + 550


def test_watch_gives_the_metrics_of_run(tmp_path):
    options = "-d", DETECTOR, "--metrics", "f1,event_recall,vus_pr,roc_auc,nab_standard"
    found = whole(tmp_path, fleet(), *options)["metrics"]
    result = record_of("run", tmp_path / "whole.csv", *USUAL, *options)["results"][0]
    means = {name: result["mean"][name] for name in ("vus_pr", "roc_auc")}
    assert found == {name: result["pooled"].get(name) for name in found} | means
    with pytest.raises(sg.UsageError, match="vus_pr needs whole series"):
        whole(tmp_path, fleet(), *options, "--checkpoint", tmp_path / "state")


def test_a_counter_whose_neighbouring_rows_are_swapped(tmp_path):
    frame = fleet(hosts=1, rows=1000).assign(value=np.arange(1000.0) * 3)
    order = np.arange(1000)
    for i in range(5, 1000, 33):
        order[[i, i + 1]] = order[[i + 1, i]]
    last = whole(tmp_path, frame.iloc[order], "-d", "forecast")
    result = record_of("run", tmp_path / "whole.csv", *USUAL)["results"][0]
    assert (cells(last["total"]), last["incidents"]) == (
        cells(result["pooled"]),
        result["incidents"],
    )


def test_files_that_were_joined_in_the_wrong_order_are_sorted(tmp_path):
    frame = fleet(hosts=1, rows=1000)
    joined = frame.iloc[[*range(900, 1000), *range(900)]]
    assert whole(tmp_path, joined, "-d", DETECTOR) == whole(tmp_path, frame, "-d", DETECTOR)


def test_any_compressed_file_is_read(tmp_path):
    expected = whole(tmp_path, fleet(), "-d", DETECTOR)
    (tmp_path / "a.csv.xz").write_bytes(lzma.compress((tmp_path / "whole.csv").read_bytes()))
    assert watched(tmp_path / "a.csv.xz", *USUAL, "-d", DETECTOR)[0] == expected


def test_evaluate_takes_the_options_of_run(tmp_path):
    files = {"report": "a.html", "table": "a.md", "alerts": "a.jsonl", "out": "out"}
    options = {"grid": "window=9,20", "protocol": "best-per-file", "jobs": 2, "events": "none"}
    options |= {name: tmp_path / file for name, file in files.items()}
    found = sg.evaluate("gaussian", "demo", **options)
    assert {path.name for path in tmp_path.iterdir()} == set(files.values())
    expected = record_of("run", "-dgaussian", *(f"--{name}={v}" for name, v in options.items()))
    assert [r["pooled"] for r in found["results"]] == [r["pooled"] for r in expected["results"]]
    assert found["results"][1]["oracle"]
