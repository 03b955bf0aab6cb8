"""`sg.Monitor`, and its agreement with `run` and `watch`. The fleets are synthetic."""

import asyncio
import copy
import json
import multiprocessing
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from river import anomaly

import streamgauge as sg
from streamgauge.detectors import Gaussian, Keyed
from streamgauge.metrics.formulas import CELLS
from streamgauge.monitor.engine import Engine
from tests.commands import record_of, watched

DETECTOR = "gaussian:window=10,threshold=2"


def detector_for(options):
    return DETECTOR.partition(",")[0] if "budget" in options else DETECTOR


START, YEAR_2099, DAY = 1_700_000_040, 4_070_908_800, 86_400


def fleet(seed=0, hosts=3, rows=200, strays=0, jitter=0.0):
    """A row for each host and minute."""
    rng, size = np.random.default_rng(seed), hosts * rows
    label = np.repeat(rng.random((rows // 4, hosts)) < 0.1, 4, axis=0).ravel()
    time = START + 60.0 * np.repeat(np.arange(rows), hosts)
    for i in np.flatnonzero(rng.random(size - hosts) < jitter):
        time[[i, i + hosts]] = time[[i + hosts, i]]
    wrong = rng.choice(size, strays, replace=False)
    time[wrong] = rng.choice([YEAR_2099, START + 3 * DAY, START - DAY, 1e8], strays)
    value = (rng.normal(size=size) + 4 * label * rng.random(size)).round(3)
    value[rng.random(size) < 0.01] = np.nan
    host = np.tile([f"web-{i}" for i in range(hosts)], rows)
    return pd.DataFrame({"time": time, "host": host, "value": value, "label": label})


def tickets_for(frame, seed=0):
    rng = np.random.default_rng(seed)
    starts = START + 60 * rng.integers(len(frame) // frame["host"].nunique(), size=6)
    hosts = [*rng.choice(frame["host"].unique(), 5), None]
    return pd.DataFrame({"host": hosts, "start": starts, "end": starts + 420}).drop_duplicates()


def one_by_one(monitor, frame, key="host", time="time"):
    labels = frame["label"] if "label" in frame else [None] * len(frame)
    rows = zip(frame["value"].tolist(), frame[key], frame[time], labels, strict=True)
    return [p for x, k, t, y in rows for p in monitor.update(x, key=k, t=t, label=y)]


def in_chunks(monitor, frame, cuts):
    cuts = sorted({0, len(frame), *(cut % len(frame) for cut in cuts)})
    return [page for a, b in pairwise(cuts) for page in monitor.update_many(frame[a:b])]


def cells(row):
    return [row[cell] for cell in CELLS]


def figures(monitor):
    return {name: v for name, v in monitor.snapshot().items() if name not in ("time", "final")}


class InBatches(sg.Monitor):
    """A subclass takes even a short table as a batch."""


def assert_all_agree(folder, path, frame, detector, options, cuts, key="host", time="time"):
    arguments = ["-d", detector, *(f"--{name}={value}" for name, value in options.items())]
    written = [folder / name for name in ("run.jsonl", "watch.jsonl")]
    result = record_of("run", path, *arguments, "--alerts", written[0])["results"][0]
    last, _ = watched(path, *arguments, "--alerts", written[1])
    pages, live_pages = (list(map(json.loads, p.read_text().splitlines())) for p in written)
    assert live_pages == pages
    assert (cells(last["total"]), last["incidents"]) == (
        cells(result["pooled"]),
        result["incidents"],
    )
    options = {name.replace("-", "_"): value for name, value in options.items()}
    single, *batched = (kind(detector, **options) for kind in (sg.Monitor, sg.Monitor, InBatches))
    assert [in_chunks(monitor, frame, cuts) for monitor in batched] == [pages, pages]
    assert one_by_one(single, frame, key, time) == pages
    assert [figures(monitor) | {"final": True} for monitor in (single, *batched)] == [last] * 3
    return last


@settings(max_examples=40, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    hosts=st.integers(1, 4),
    strays=st.sampled_from([0, 1, 3]),
    jitter=st.sampled_from([0, 0.06]),
    ticketed=st.booleans(),
    budget=st.sampled_from([{}, {"budget": "1/1h"}]),
    cooldown=st.sampled_from(["10m", "3", "0"]),
    train=st.sampled_from([0, 30]),
    cuts=st.lists(st.integers(0, 999), max_size=8),
    form=st.sampled_from(["a.csv", "a.parquet"]),
)
def test_run_watch_batches_and_single_events_agree(
    tmp_path_factory, seed, hosts, strays, jitter, ticketed, budget, cooldown, train, cuts, form
):
    folder, frame = tmp_path_factory.mktemp("fleet"), fleet(seed, hosts, 200, strays, jitter)
    options = {"key": "host", "cooldown": cooldown, "train": train, **budget}
    if ticketed:
        tickets_for(frame, seed).to_csv(folder / "tickets.csv", index=False)
        options["labels"], frame = folder / "tickets.csv", frame.drop(columns="label")
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_parquet(folder / "a.parquet")
    assert_all_agree(folder, folder / form, frame, detector_for(options), options, cuts)


def reloaded(monitor, folder):
    sg.save(monitor, folder / "monitor.sg")
    return sg.load(folder / "monitor.sg")


@settings(max_examples=30, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    detectors=st.lists(st.sampled_from(["mahalanobis", "random"]), min_size=1, unique=True),
    columns=st.sampled_from([["cpu"], ["cpu", "memory"]]),
    options=st.fixed_dictionaries(
        {"key": st.just("host")},
        optional={
            "for": st.just("3m"),
            "silent_after": st.just("5m"),
            "budget": st.just("1/1h"),
            "max_keys": st.just(2),
            "window": st.sampled_from([20, "15m"]),
        },
    ),
    cuts=st.lists(st.integers(1, 499), max_size=6),
)
def test_a_monitor_that_changes_its_calls_and_restarts_agrees_with_watch(
    tmp_path_factory, seed, detectors, columns, options, cuts
):
    folder, frame = tmp_path_factory.mktemp("fleet"), fleet(seed, strays=3)
    frame = frame[(frame["host"] != "web-1") | (frame.index // 100 != 2)]
    frame = frame.assign(cpu=frame["value"], memory=frame.index % 7 * 1.5)
    frame = frame[["time", "host", *columns, "label"]]
    frame.to_csv(folder / "a.csv", index=False)
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
    named = (f"-d{name}" for name in detectors)
    last, _ = watched(folder / "a.csv", *named, *flags, "--alerts", folder / "pages")
    monitor, pages = sg.Monitor(*detectors, **options), []
    for i, (start, stop) in enumerate(pairwise(sorted({0, len(frame), *cuts}))):
        if (i + seed) % 2:
            pages += monitor.update_many(frame[start:stop])
        else:
            for row in frame[start:stop].to_dict("records"):
                values = {name: row[name] for name in columns}
                pages += monitor.update(values, key=row["host"], t=row["time"], label=row["label"])
        monitor = reloaded(monitor, folder) if i == 2 else pickle.loads(pickle.dumps(monitor))
    assert pages == list(map(json.loads, (folder / "pages").read_text().splitlines()))
    assert figures(monitor) | {"final": True} == last


@pytest.mark.parametrize(("name", "budget"), [("kpi", {"budget": "1/day"}), ("wsd", {})])
def test_they_agree_on_real_services(shared, tmp_path, name, budget):
    path = shared / f"data/services/{name}.parquet"
    frame = pd.read_parquet(path)
    frame["time"] = (frame["time"] - pd.Timestamp(0, tz=frame["time"].dt.tz)).dt.total_seconds()
    options = {"key": "key", "labels": path.with_name(f"{name}_tickets.csv"), **budget}
    last = assert_all_agree(tmp_path, path, frame, "gaussian", options, [7, 100_000], "key")
    assert 100 < last["incidents"]["caught"] < last["incidents"]["count"]


@pytest.mark.parametrize("name", ["always", "random"])
def test_a_baseline_takes_single_events_of_several_columns(name):
    frame = fleet().rename(columns={"value": "cpu"}).assign(memory=1.0)
    whole, mixed = InBatches(name, key="host"), sg.Monitor(name, key="host")
    whole.update_many(frame)
    for row in frame[:300].to_dict("records"):
        values = {column: row[column] for column in ("cpu", "memory")}
        mixed.update(values, key=row["host"], t=row["time"], label=row["label"])
    mixed.update_many(frame[300:])
    assert figures(mixed) == figures(whole)
    assert whole.snapshot()["total"]["fp"] > 200


@pytest.mark.parametrize("at", range(6, 13))
def test_a_silence_soon_after_a_stray_time_is_paged_for_single_events_too(at):
    times = [*range(0, 1000, 60), 2000]
    times[at] = 3 * DAY
    frame = pd.DataFrame({"time": START + np.array(times), "host": "db", "value": 1.0})
    single, whole = (InBatches(DETECTOR, key="host", silent_after="5m") for _ in range(2))
    pages = whole.update_many(frame)
    assert one_by_one(single, frame) == pages
    assert pages[-1]["since"] == "2023-11-14T22:30:00Z"


def test_a_row_with_a_label_and_a_missing_value_is_only_a_label():
    rows = [("a", 1.0, None), ("b", np.nan, 1), ("b", 2.0, None), ("a", np.nan, 0)]
    single, whole = sg.Monitor("always", id="id"), sg.Monitor("always", id="id")
    for id, value, label in rows:
        single.update(value, id=id, label=label)
    whole.update_many(pd.DataFrame(rows, columns=["id", "value", "label"]))
    assert figures(single) == figures(whole)
    assert cells(figures(single)["total"]) == [1, 1, 0, 0]


def test_a_missing_first_value_leaves_the_default_detector_open():
    frame, (monitor, clean) = fleet(hosts=1)[["time", "value"]], (sg.Monitor(), sg.Monitor())
    monitor.update(None, t=START - 60)
    for one in (monitor, clean):
        one.update_many(frame)
    assert figures(monitor)["detector"] == figures(clean)["detector"] == "forecast"
    assert figures(monitor)["events"] == len(frame) + 1


def test_run_writes_resolved_lines_with_no_other_option(tmp_path):
    frame, options = fleet(), {"key": "host"}
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    expected = sg.Monitor(DETECTOR, send_resolved=True, **options).update_many(frame)
    sg.evaluate(DETECTOR, path, alerts=(pages := []).extend, send_resolved=True, **options)
    assert pages == expected
    assert {"firing", "resolved"} <= {page["status"] for page in pages}


def test_tickets_filed_amended_and_withdrawn_one_by_one_equal_their_final_state():
    frame, rng = fleet().drop(columns="label"), np.random.default_rng(0)
    stepwise, at_once, final = *(sg.Monitor(DETECTOR, train=30) for _ in range(2)), {}
    stepwise.update_many(frame)
    for id in rng.integers(25, size=200).tolist():
        start, host = START + 60 * int(rng.integers(200)), [None, "web-0", "web-1"][id % 3]
        final[id] = start, start + 120, "web-2" if rng.random() < 0.3 else host
        stepwise.file(*final[id], id=id)
        if rng.random() < 0.2:
            stepwise.withdraw(id)
            del final[id]
    for id, ticket in final.items():
        at_once.file(*ticket, id=id)
    at_once.update_many(frame)
    assert figures(stepwise) == figures(at_once)
    assert figures(at_once)["incidents"]["caught"] > 0


def test_a_ticket_that_is_moved_out_of_the_training_time_counts():
    monitor = sg.Monitor(DETECTOR, train=30)
    monitor.update_many(fleet().drop(columns="label"))
    counts = []
    for start in (START, START + DAY):
        monitor.file(start, start + 60, "web-0", id=1)
        counts.append(monitor.snapshot()["incidents"]["count"])
    assert counts == [0, 1]


@pytest.mark.parametrize("stray", [YEAR_2099, 1e8, START - 5 * DAY, START + 400 * DAY])
def test_one_stray_time_changes_no_figure_and_is_reported(tmp_path, stray):
    frame = fleet(hosts=1, rows=600).drop(columns="host")
    alarms = Gaussian(window=10, threshold=2).run(frame["value"]).alarms
    records = []
    for time in (None, stray):
        if time:
            frame.loc[np.flatnonzero(frame["label"] & ~alarms)[5], "time"] = time
        frame.to_csv(tmp_path / "a.csv", index=False)
        records.append(record_of("run", tmp_path / "a.csv", "-d", DETECTOR, "--cooldown", "10m"))
    clean, found = (record["results"][0]["incidents"] for record in records)
    for name in ("count", "caught", "false_alerts", "false_alerts_per_key_day"):
        assert found[name] == pytest.approx(clean[name], rel=0.005)
    assert clean["false_alerts"] > 3
    assert [record["data"]["strays"] for record in records] == [0, 1]
    assert any("stray" in note for note in records[1]["notes"])


@pytest.mark.parametrize("forgets", [{"window": 1000}, {"half_life": 100}])
def test_pods_that_have_retired_leave_the_figures(forgets):
    keys = [f"old-{i % 20}" for i in range(20_000)] + [f"new-{i % 5}" for i in range(25_000)]
    truth = np.arange(len(keys)) % 7 == 0
    alarms = truth & (np.arange(len(keys)) >= 20_000)
    monitor, scorer = sg.Monitor(**forgets), sg.KeyedScorer(**forgets)
    for part, f1 in (slice(21_000), pytest.approx(0.1, abs=0.3)), (slice(21_000, None), 1.0):
        monitor.update_many({"key": keys[part], "label": truth[part], "alarm": alarms[part]})
        scorer.update_many(keys[part], truth[part], alarms[part])
        last = monitor.snapshot()
        assert last["pooled"]["f1"] == scorer.pooled.f1 == f1
        assert last["mean"]["f1"] == scorer.mean["f1"] == f1
    assert scorer["old-0"].fn > 0


def test_an_empty_key_is_set_aside_everywhere(tmp_path, caplog):
    frame = fleet()
    frame.loc[[5, 77], "host"] = None
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    record = record_of("run", path, "--key", "host", "-d", DETECTOR)
    monitors = [sg.Monitor(DETECTOR, key="host") for _ in range(2)]
    monitors[0].update_many(frame), one_by_one(monitors[1], frame)
    for last in (watched(path, "--key", "host", "-d", DETECTOR)[0], *map(figures, monitors)):
        assert (last["events"], last["malformed"]) == (598, 2)
        assert cells(last["total"]) == cells(record["results"][0]["pooled"])
    assert any("empty key" in note for note in record["notes"])
    assert "set aside" in caplog.text


@pytest.mark.parametrize("table", [pa.table, pl.DataFrame, lambda frame: frame.to_dict("list")])
def test_any_kind_of_table(table):
    frame, monitors = fleet(), [sg.Monitor(DETECTOR, key="host") for _ in range(2)]
    assert monitors[0].update_many(table(frame)) == monitors[1].update_many(frame) != []
    assert figures(monitors[0]) == figures(monitors[1])


class Jumps:
    def __init__(self):
        self.last = 0.0

    def step(self, x):
        jump, self.last = abs(x - self.last), x
        return jump, jump > 3


@pytest.mark.parametrize("detector", [Jumps, Jumps(), anomaly.HalfSpaceTrees(seed=1), Gaussian(9)])
def test_any_kind_of_detector(detector):
    frame = fleet(rows=400)
    monitors = [sg.Monitor(detector, key="host", cooldown=0) for _ in range(2)]
    pages = monitors[0].update_many(frame)
    assert pages == one_by_one(monitors[1], frame) != []
    expected = sg.evaluate(detector, frame, key="host")["results"][0]["pooled"]
    assert cells(figures(monitors[0])["total"]) == cells(expected)
    batched, single = Keyed(detector), Keyed(detector)
    alarms = batched.run(frame["host"], frame["value"]).alarms
    assert alarms.sum() == len(pages)
    assert [single.step(*row)[1] for row in frame[["host", "value"]].to_numpy()] == list(alarms)


def test_several_columns_as_dicts_name_what_raised_the_alert():
    values = np.random.default_rng(0).normal(size=(900, 3))
    values[800:, 1] += 30
    frame, monitors = pd.DataFrame(values, columns=["a", "b", "c"]), [sg.Monitor() for _ in "ab"]
    pages = [page for row in frame.to_dict("records") for page in monitors[0].update(row)]
    assert pages == monitors[1].update_many(frame)
    assert (pages[-1]["detector"], pages[-1]["columns"][0]) == ("shape", "b")


def test_an_outside_tool_alone_and_beside_a_detector():
    alone, beside, cut = sg.Monitor(), sg.Monitor("always"), sg.Monitor(threshold=0.5)
    for t, (alarm, label) in enumerate([(1, 1), (0, 1), (1, 0), (0, 0), (0, 0)]):
        alone.update(alarm=alarm, label=label, t=t)
        beside.update(1.0, alarm=alarm, label=label, t=t)
        cut.update(score=0.2 + alarm / 2, label=label, t=t)
    lanes = [figures(alone), figures(cut), *figures(beside)["detectors"]]
    assert [cells(lane["total"]) for lane in lanes] == [[1, 1, 1, 2]] * 2 + [
        [2, 3, 0, 0],
        [1, 1, 1, 2],
    ]


@pytest.mark.parametrize("options", [{}, {"assume_normal": True, "window": 50}, {"max_keys": 2}])
def test_late_labels_by_id_equal_those_that_watch_reads(tmp_path, options):
    lines, frame, monitor = [], fleet().fillna(0), sg.Monitor(DETECTOR, key="host", **options)
    for i, row in enumerate(frame.itertuples()):
        for _ in range(1 + (i % 50 == 0)):  # Some come twice.
            lines.append({"id": i, "host": row.host, "time": row.time, "value": row.value})
            monitor.update(row.value, key=row.host, t=row.time, id=i)
        if (other := i - 20 + 30 * (i % 11 == 0)) in frame.index:  # Some labels come first.
            lines.append({"id": other, "label": bool(frame["label"][other])})
            monitor.label(other, frame["label"][other])
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    flags = [
        f"--{k.replace('_', '-')}" + ("" if v is True else f"={v}") for k, v in options.items()
    ]
    last, _ = watched(path, "-d", DETECTOR, "--key", "host", "--id", "id", "--cooldown=1h", *flags)
    found = figures(monitor)
    for name in ("events", "total", "pooled", "event_wise", "roc_auc", "worst"):
        assert found[name] == last[name]
    assert found["labels"]["duplicates"] == last["labels"]["duplicates"] > 10


def test_tickets_may_come_before_or_after_their_events(tmp_path):
    frame = fleet().drop(columns="label")
    (tickets := tickets_for(frame)).to_csv(tmp_path / "t.csv", index=False)
    early, late = (sg.Monitor(DETECTOR, key="host") for _ in range(2))
    late.update_many(frame)
    assert (figures(late)["unlabelled"], cells(figures(late)["total"])) == (600, [0] * 4)
    for host, start, end in tickets.itertuples(index=False):
        for monitor in (early, late):
            monitor.file(datetime.fromtimestamp(start, UTC), end, host)
    one_by_one(early, frame)
    filed = sg.Monitor(DETECTOR, labels=tmp_path / "t.csv")
    filed.update_many(frame)
    assert figures(early) == figures(late) == figures(filed)
    assert figures(late)["incidents"]["count"] == len(tickets)


def test_labels_may_begin_after_the_first_events():
    frame = fleet().astype({"label": object})
    frame.loc[:299, "label"] = None
    monitors = [sg.Monitor(DETECTOR, key="host") for _ in range(3)]
    (
        monitors[0].update_many(frame),
        in_chunks(monitors[1], frame, [100]),
        one_by_one(monitors[2], frame),
    )
    assert figures(monitors[0]) == figures(monitors[1]) == figures(monitors[2])
    assert figures(monitors[0])["unlabelled"] == 300


KINDS = [{}, {"window": 30}, {"half_life": 20}, {"window": "30m"}, {"budget": "1/1h", "train": 9}]


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("way", ["save", "pickle", "copy"])
def test_it_goes_on_as_if_it_had_never_stopped(tmp_path, options, way):
    frame, monitor = (
        fleet(strays=2),
        sg.Monitor(detector_for(options), "random", key="host", **options),
    )
    one_by_one(monitor, frame[:301])
    if way == "save":
        sg.save(monitor, tmp_path / "a.sg")
    twin = {
        "save": lambda _: sg.load(tmp_path / "a.sg"),
        "pickle": lambda _: pickle.loads(pickle.dumps(monitor)),
        "copy": copy.copy,
    }[way](monitor)
    assert one_by_one(twin, frame[301:]) == monitor.update_many(frame[301:])
    assert figures(twin) == figures(monitor)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("ticketed", [False, True])
def test_monitors_of_other_keys_merge_and_go_on(options, ticketed):
    frame = fleet(hosts=4).drop(columns=["label"] * ticketed)
    tickets = list(tickets_for(frame).itertuples(index=False)) * ticketed
    whole, ours, theirs, blank = (
        sg.Monitor(detector_for(options), key="host", **options) for _ in range(4)
    )
    first, mine = frame[:600], frame[:600]["host"] < "web-2"
    whole.update_many(first), ours.update_many(first[mine]), one_by_one(theirs, first[~mine])
    for host, start, end in tickets[:2]:
        whole.file(start, end, host), theirs.file(start, end, host)
    before = figures(theirs)
    blank.merge(ours), blank.merge(theirs)
    assert figures(theirs) == before
    for host, start, end in tickets[2:]:
        whole.file(start, end, host), blank.file(start, end, host)
    assert blank.update_many(frame[600:]) == whole.update_many(frame[600:])
    found, expected = figures(blank), figures(whole)
    for last in (found, expected):
        last["incidents"]["missed"].sort(key=str)
    assert cells(found.pop("pooled")) == pytest.approx(cells(expected.pop("pooled")))
    assert found == expected


def test_monitors_that_differ_or_share_a_key_do_not_merge():
    ours, theirs, other = sg.Monitor("gaussian"), sg.Monitor("gaussian"), sg.Monitor("random")
    ours.update(1.0, key="db"), theirs.update(1.0, key="db"), other.update(1.0, key="web")
    before = figures(ours)
    for monitor, cause in (theirs, 'the key "db"'), (other, "differ in detector"):
        with pytest.raises(sg.UsageError, match=cause):
            ours.merge(monitor)
    assert figures(ours) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.update("high", key="web-0", t=START),
        lambda m: m.update([1, 2], key="web-0", t=START),
        lambda m: m.update(1.0, key="web-0", t=START, label=2),
        lambda m: m.update(1.0, key="web-0", t=START * 1000.0),
        lambda m: m.update(1.0, key="web-0"),
        lambda m: m.update(1.0, key=["web-0"], t=START),
        lambda m: m.update_many(fleet().assign(label=[0] * 599 + [2])),
        lambda m: m.update_many(fleet().drop(columns="time")),
        lambda m: m.update_many(fleet().drop(columns="host")),
        lambda m: m.update_many([1, 2]),
        lambda m: m.file(5, 4),
    ],
)
def test_bad_input_raises_and_changes_nothing(call):
    monitor = sg.Monitor(DETECTOR, key="host", window=timedelta(minutes=5))
    one_by_one(monitor, fleet()[:50])
    twin = copy.copy(monitor)
    with pytest.raises(sg.DataError):
        call(monitor)
    assert monitor.update_many(fleet()[50:]) == twin.update_many(fleet()[50:])
    assert figures(monitor) == figures(twin)


@pytest.mark.parametrize(
    "options",
    [{"windw": 5}, {"train": "20%"}, {"metrics": "vus_pr"}, {"window": 5, "half_life": 5}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(sg.UsageError):
        sg.Monitor("gaussian", **options)


def test_threads_of_an_asyncio_service_lose_no_event():
    frame, monitor, whole = fleet(hosts=4), *(sg.Monitor(DETECTOR, key="host") for _ in range(2))

    async def serve():
        jobs = (asyncio.to_thread(one_by_one, monitor, own) for _, own in frame.groupby("host"))
        return await asyncio.gather(*jobs, asyncio.to_thread(monitor.snapshot))

    *pages, _ = asyncio.run(serve())
    assert sum(map(len, pages)) == len(whole.update_many(frame))
    assert figures(monitor)["total"] == figures(whole)["total"]


def test_it_travels_to_a_worker_process():
    frame, monitor = fleet(), sg.Monitor(DETECTOR, key="host")
    one_by_one(monitor, frame[:100])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pages = pool.submit(sg.Monitor.update_many, monitor, frame[100:]).result()
    assert pages == monitor.update_many(frame[100:]) != []


@pytest.mark.parametrize("more", [{"key": "db"}, {"id": 3}, {"label": True}, {"alarm": True}])
def test_a_refused_event_decides_nothing(more):
    monitor, twin = sg.Monitor(), sg.Monitor()
    with pytest.raises(sg.DataError):
        monitor.update([1, "high"], t=0)
    monitor.update(1.0, t=0), twin.update(1.0, t=0)
    with pytest.raises(sg.DataError):
        monitor.update("high", t=1, **more)
    for each in (monitor, twin):
        each.update(2.0, t=2), each.file(1, 3)
    assert figures(monitor) == figures(twin)


@pytest.mark.parametrize(("detectors", "width"), [((), 1), ((), 2), (("mahalanobis",), 2)])
def test_the_first_values_may_be_missing(detectors, width):
    values, monitor = np.random.default_rng(0).normal(size=(900, width)), sg.Monitor(*detectors)
    values[800] += 100
    monitor.update(None), monitor.update(None)
    assert 803 in [page["event"] for row in values for page in monitor.update(row)]
    assert figures(monitor)["missing"] == 2


def test_a_later_table_may_bring_keys_and_alarms():
    frame, monitor = fleet(), sg.Monitor(DETECTOR)
    monitor.update_many(frame[:1])
    monitor.update_many(frame[1:].assign(alarm=frame["label"], score=0.5))
    last = figures(monitor)
    assert (last["keys"], last["detectors"][1]["total"]["f1"]) == (["host"], 1.0)


def test_a_label_for_events_that_had_no_ids_is_refused():
    (monitor := sg.Monitor(DETECTOR)).update_many({"id": [1, 2], "value": [1.0, 2.0]})
    with pytest.raises(sg.UsageError, match='id="id"'):
        monitor.label(1, True)


@pytest.mark.parametrize("key", [True, b"db", 7.0, datetime(2025, 1, 1), "m\xfcnchen"])
def test_a_key_is_the_same_alone_and_in_a_table(key):
    (monitor := sg.Monitor("always")).update(1.0, key=key, label=True)
    monitor.update_many({"key": [key], "value": [1.0], "label": [True]})
    assert figures(monitor)["mean"]["keys"] == 1


def test_values_go_by_their_names_and_times_by_their_unit():
    monitor = sg.Monitor("always", cooldown=0, time_unit="ms")
    monitor.update({"cpu": Decimal(1), 0: 2}, t=START * 1000, label=pd.NA)
    (page,) = monitor.update(pd.Series({0: 4, "cpu": 3}), t=START * 1000 + 1000)
    assert (page["value"], page["time"]) == ({"cpu": 3, "0": 4}, "2023-11-14T22:14:01Z")


@pytest.mark.parametrize("forgets", [{"window": 1000}, {"half_life": 100}])
def test_a_table_sorted_by_key_retires_no_key(tmp_path, forgets):
    keys, time = np.repeat(np.arange(10), 3000), np.tile(START + np.arange(3000), 10)
    frame = pd.DataFrame({"time": time, "key": keys, "label": True, "alarm": keys >= 5})
    (monitor := sg.Monitor(**forgets)).update_many(frame)
    (scorer := sg.KeyedScorer(**forgets)).update_many(keys, frame["label"], frame["alarm"])
    assert figures(monitor)["pooled"]["recall"] == scorer.pooled.recall == pytest.approx(0.5)

    frame.assign(time=START + frame.index).to_csv(path := tmp_path / "a.csv", index=False)
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in forgets.items())
    assert watched(path, "--key", "key", *flags)[0]["pooled"]["recall"] == 1.0  # Now in turn.


@pytest.mark.parametrize("days", [5, -5])
@pytest.mark.parametrize("strays", [1, 2, 5])
def test_strays_in_a_row_add_no_days(days, strays):
    time = START + 60.0 * np.arange(1441)
    time[500 : 500 + strays] += days * DAY
    (monitor := sg.Monitor(cooldown=0)).update_many(
        {"time": time, "alarm": np.arange(1441) % 100 == 99, "label": [False] * 1441}
    )
    last = figures(monitor)
    assert (last["incidents"]["false_alerts_per_key_day"], last["strays"]) == (14, strays)


@pytest.mark.parametrize("train", [0, 1441])
def test_false_alerts_are_counted_over_the_days_that_could_have_them(train):
    minutes, monitor = np.arange(2881), sg.Monitor(cooldown=0, train=train)
    labels = [False if train or minute > 1440 else None for minute in minutes]
    monitor.update_many({"time": START + 60 * minutes, "alarm": minutes % 60 == 1, "label": labels})
    last = figures(monitor)
    assert last["incidents"]["false_alerts_per_key_day"] == last["alerts"]["per_key_day"] == 24


@pytest.mark.parametrize("late", [False, True])
def test_a_ticket_in_training_is_left_out_whenever_it_comes(late):
    monitor = sg.Monitor(train=10)
    steps = [
        lambda: monitor.file(2, 4),
        lambda: monitor.update_many({"time": range(20), "alarm": [0] * 20}),
    ]
    for step in steps[:: -1 if late else 1]:
        step()
    assert figures(monitor)["incidents"]["count"] == 0


def test_a_delay_counts_events_as_they_came():
    (monitor := sg.Monitor()).file(100, 200)
    monitor.update_many({"time": [160, 150], "alarm": [1, 0]})
    assert figures(monitor)["event_wise"]["delay"] == 0


def test_monitors_that_disagree_on_a_ticket_do_not_merge():
    ours, theirs = sg.Monitor(), sg.Monitor()
    ours.file(0, 5, id="disk"), theirs.file(0, id="disk")
    with pytest.raises(sg.UsageError, match="different tickets"):
        ours.merge(theirs)


def test_it_loads_while_its_file_of_tickets_is_away(tmp_path):
    (tickets := tmp_path / "t.csv").write_text("start,end\n0,5\n")
    (monitor := sg.Monitor(labels=tickets)).update(alarm=True, t=1)
    sg.save(monitor, tmp_path / "a.sg")
    tickets.unlink()
    assert figures(sg.load(tmp_path / "a.sg"))["incidents"]["caught"] == 1


def test_ctrl_c_loses_no_event_that_was_taken(monkeypatch):
    monitor, count = sg.Monitor(), Engine.count
    for _ in range(9):
        monitor.update(alarm=False, label=False)
    monkeypatch.setattr(Engine, "count", lambda *a: (signal.raise_signal(signal.SIGINT), count(*a)))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        monitor.snapshot()
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert figures(monitor)["total"]["tn"] == 9
