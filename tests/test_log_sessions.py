"""Grouping lines into sessions, in a file or live."""

import pickle
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamgauge as sg
from streamgauge.logs import LogReader, Sessions, Templates, reader
from streamgauge.logs.parsing.formats import FORMATS
from streamgauge.logs.sessions import by_key as keyed
from streamgauge.saving import upgraded
from tests.naive import logs as naive

LAYOUT = "<Timestamp> <Content>"
EVENTS = ["open", "read", "close"]
cuts = st.lists(st.integers(0, 40), max_size=5)


@pytest.fixture(scope="module")
def in_parts(tmp_path_factory):
    """Feeds lines in parts, saving and loading the reader between them."""
    path = tmp_path_factory.mktemp("logs") / "reader.sg"

    def feed(lines, cuts, **settings):
        log = LogReader(LAYOUT, templates=Templates([f"{e} <*>" for e in EVENTS]), **settings)
        edges, parts = [0, *sorted(cuts), len(lines)], []
        for start, end in pairwise(edges):
            if lines[start:end]:
                parts.append(log.feed(lines[start:end]))
            sg.save(log, path)
            log = sg.load(path)
        assert log.counts["lines"] == len(lines)
        return Sessions.concat([*parts, log.close()])

    return feed


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 1, 2, 4, 9]),
            st.lists(st.sampled_from(["k1", "k2", "k3"]), max_size=3),
            st.integers(0, 2),
        ),
        max_size=40,
    ),
    st.sampled_from([None, 3]),
    st.sampled_from([r"k\d+", r" (k[0-9])"]),
    cuts,
)
def test_keyed_sessions_equal_naive(in_parts, rows, idle, key, cuts):
    times = accumulate(step for step, _, _ in rows)
    rows = [(100 + time, keys, event) for time, (_, keys, event) in zip(times, rows, strict=True)]
    lines = [f"{time} {EVENTS[event]} {' '.join(keys)}" for time, keys, event in rows]
    found = in_parts(lines, cuts, key=key, idle=idle)
    assert sorted(zip(found.keys, found.tolist(), strict=True)) == naive.by_key(
        rows, idle or np.inf
    )


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 2, 15]), st.integers(0, 2)), min_size=1, max_size=40),
    st.integers(1, 4),
    st.integers(0, 5),
    st.booleans(),
    cuts,
)
def test_windows_equal_naive(in_parts, rows, step, overlap, timed, cuts):
    times, events = list(accumulate(gap for gap, _ in rows)), [event for _, event in rows]
    lines = [f"{time} {EVENTS[event]}" for time, event in zip(times, events, strict=True)]
    unit = "s" * timed
    found = in_parts(lines, cuts, window=f"{step + overlap}{unit}", step=f"{step}{unit}")
    positions = times if timed else range(len(lines))
    assert found.tolist() == naive.by_window(positions, events, step + overlap, step)


@given(
    st.lists(
        st.binary(max_size=20)
        | st.sampled_from(
            [b"081109 203530 1 INFO a: blk_1", b"- 1 2 a 3 b c d e ", b"May 1 10:00 ", b"\n"]
        )
    )
)
def test_any_bytes_are_accounted_for(pieces):
    text = b"".join(pieces)
    for format in FORMATS:
        log = LogReader(format, window=1)
        read = len(log.feed(text))
        others = (log.counts[f"{kind}_lines"] for kind in ("unfit", "blank", "continuation"))
        assert read + sum(others) == log.counts["lines"]
    assert log.counts["lines"] == text.count(b"\n") + (text[-1:] not in b"\n")


def everything(log, lines):
    return Sessions.concat([log.feed(lines), log.close()])


@pytest.mark.parametrize(
    "settings", [{"key": r"k\d+", "idle": "30s"}, {"window": "30s", "step": "10s"}]
)
@pytest.mark.parametrize(
    "wrong", [[50], [50, 51, 52], range(2, 199, 4)], ids=["one", "few", "host"]
)
@pytest.mark.parametrize("error", [2_400_000_000, 3600, -3600, -1_700_000_000])
@pytest.mark.parametrize("cuts", [[], [50, 51, 53, 60]])
def test_stray_times_change_no_session(in_parts, settings, wrong, error, cuts):
    def sessions(error):
        # Four lines a second, and a real pause of a day.
        times = [1_700_000_000 + i // 4 * 2 + 86_400 * (i >= 120) for i in range(200)]
        times[48:53] = [times[47]] * 5
        lines = [
            f"{t + error * (i in wrong)} {EVENTS[i % 3]} k{i % 7}" for i, t in enumerate(times)
        ]
        found = in_parts(lines, cuts, **settings)
        return sorted(zip(found.lines.tolist(), found.tolist(), strict=True))

    assert sessions(error) == sessions(0)
    assert not any(first <= 120 < last for (first, last), _ in sessions(error))


def test_a_stray_time_is_counted_and_closes_nothing():
    log = LogReader(LAYOUT, key=r"k\d+", idle="30s")
    lines = [f"{time} open k{i % 2}" for i, time in enumerate([1, 2, 3, 4_000_000_000, 4, 5])]
    assert [len(log.feed([line])) for line in lines] == [0] * 6
    assert (len(log.feed(["40 open k2"])), log.counts["stray_times"]) == (2, 1)


def test_long_bursts_from_a_wrong_clock_close_no_other_session():
    ahead = [i % 100 >= 70 for i in range(1000)]
    lines = [f"{i // 10 + 3600 * off} open k{int(off)}" for i, off in enumerate(ahead)]
    found = everything(LogReader(LAYOUT, key=r"k\d+", idle="30s"), lines)
    assert found.lengths.tolist() == [700, 300]


@pytest.mark.parametrize(
    ("settings", "held", "counts"),
    [
        (
            {"window": "10s"},
            {
                "latest": 5000,
                "shift": -100_000,
                "next": 0,
                "ids": np.zeros(2, np.int32),
                "numbers": np.array([1, 2]),
                "labels": np.full(2, -1, np.int8),
                "times": np.array([0, 5000]),
            },
            {"time_restarts": 0},
        ),
        (
            {"key": "k1", "idle": "5s"},
            {
                "now": 105_000,
                "keys": ["k1"],
                "rows": np.array([[1, 2, -1, 105_000, 2]]),
                "events": np.zeros(2, np.int32),
            },
            {"lines_without_key": 0, "closed_early": 0},
        ),
    ],
)
def test_open_sessions_of_version_1_go_on(settings, held, counts):
    """As the first release stored a reader that had taken lines at 100 and 105."""
    counts |= {"lines": 2, "blank_lines": 0, "unfit_lines": 0, "first_unfit_line": 0}
    state = {"format": LAYOUT, **settings, "templates": Templates(["open <*>"])}
    state |= {"counts": counts, "undated": None, "open": held}
    log = LogReader.from_saved(upgraded(state, 1, LogReader.UPGRADES, "reader"))
    assert everything(log, ["108 open k1", "115 open k1"]).lines.tolist() == [[1, 3], [4, 4]]


def test_a_clock_that_starts_again_starts_new_windows():
    log = LogReader(LAYOUT, window=timedelta(seconds=10))
    found = everything(log, [f"{time} x" for time in (100, 105, 103, 111, 0, 5, 12)])
    assert (found.lengths.tolist(), log.counts["time_restarts"]) == ([3, 1, 2, 1], 1)


@pytest.mark.parametrize(
    "stamps",
    [
        ("Dec 31 23:59:30", "Jan  1 00:00:10", "Jan  1 00:00:40"),
        ("2024-02-29 10:00:00,500", "2024/02/29 10:00:40", "2024-02-29T11:01:10+01:00"),
        ("1700000000000", "1700000040000", "1700000070000"),
        ("10/Oct/2000:13:55:00 -0700", "10/Oct/2000:13:55:40 -0700", "10/Oct/2000:13:56:10 -0700"),
    ],
)
def test_times_as_logs_spell_them(stamps):
    log = LogReader(r"\[<Time>\] <Content>", window="1m")
    parts = [log.feed(f"[{stamp}] x") for stamp in stamps]
    assert Sessions.concat([*parts, log.close()]).lengths.tolist() == [2, 1]


def test_an_ambiguous_date_needs_its_format():
    lines = ["01/02/2024 a", "02/02/2024 b"]
    log = LogReader("<Date> <Content>", window="2d")
    with pytest.raises(sg.DataError, match=r"line 1: .*'01/02/2024'.*--time-format"):
        log.feed(lines)
    assert (log.counts["lines"], log.templates.texts) == (0, [])
    assert (
        len(everything(LogReader("<Date> <Content>", window="2d", time_format="%d/%m/%Y"), lines))
        == 1
    )


@pytest.mark.parametrize("settings", [{"key": r"k\d+", "idle": "10s"}, {"window": "10s"}])
def test_a_quiet_log_closes_its_sessions(monkeypatch, settings):
    now = [0.0]
    monkeypatch.setattr(reader.time, "monotonic", lambda: now[0])
    log = LogReader(LAYOUT, **settings)
    log.feed(["5 open k1"])
    now[0] = 9
    assert not log.feed([])
    now[0] = 11
    assert log.feed([]).tolist() == [[0]]
    assert everything(log, ["6 late k1"]).tolist() == [[1]]


def test_the_cap_on_open_sessions(monkeypatch):
    assert keyed.MAX_OPEN > 5 * 575_000
    monkeypatch.setattr(keyed, "MAX_OPEN", 2)
    lines = ["0 a k1", "0 a k2", "0 a k1", "0 a k3"]
    with pytest.raises(sg.DataError, match="more than 2 sessions are open"):
        LogReader(LAYOUT, key=r"k\d+").feed(lines)
    live = LogReader(LAYOUT, key=r"k\d+", idle="1h")
    assert (live.feed(lines).keys.tolist(), live.counts["closed_early"]) == (["k2"], 1)


@pytest.mark.parametrize(
    ("format", "settings", "message"),
    [
        ("hdsf", {}, "unknown format"),
        ("(?P<content>.*)", {}, "not a regular expression"),
        ("<A><Content>", {}, "needs some text"),
        ("<A:int> <Content>", {}, "unknown kind"),
        ("bgl", {"key": "<Label>"}, "cannot be the key"),
        ("bgl", {"key": "("}, "no regular expression"),
        ("bgl", {"key": "a", "window": 5}, "either by key"),
        ("bgl", {"window": 5, "step": 6}, "at most the window"),
        ("bgl", {"window": 0}, "must be positive"),
        ("bgl", {"window": 10**6, "step": 1}, "at least 1/"),
        ("bgl", {"window": "5m", "step": 6}, "both be lines"),
        ("bgl", {"window": "5 fortnights"}, "length of time"),
        ("hdfs", {"step": 2}, "needs a window"),
        ("<Content>", {"window": "5m"}, "need a <Timestamp>"),
    ],
)
def test_wrong_settings(format, settings, message):
    with pytest.raises(sg.UsageError, match=message):
        LogReader(format, **settings)


@given(st.lists(st.text("abc", max_size=4), min_size=1), st.data())
def test_subsets_and_joins_equal_lists(rows, data):
    sessions = Sessions.of(rows, keys=map(str, range(len(rows))))
    picks = data.draw(st.lists(st.integers(-len(rows), len(rows) - 1)))
    joined = Sessions.concat([sessions[picks], sessions[1::2], Sessions.of(["dca"])])
    spelt = ["".join(joined.vocabulary.texts[e] for e in events) for events in joined.tolist()]
    assert spelt == [rows[i] for i in picks] + rows[1::2] + ["dca"]
    assert joined.keys[: len(picks)].tolist() == [str(i % len(rows)) for i in picks]
    assert "d" not in sessions.vocabulary.texts


def test_vocabularies_meet_by_wording():
    ours, theirs = (
        Sessions.of([["Deleting block <*> file <*>"]]),
        Sessions.of([["new", "Deleting block blk_<*> file /<*>"]]),
    )
    assert Sessions.concat([ours, theirs]).tolist() == [[0], [1, 0]]


@pytest.mark.parametrize(
    ("stamps", "sessions"),
    [
        (["Feb 28 23:59:59", "Mar  1 00:00:01", "Feb 28 23:59:58", "Mar  1 00:00:02"], 1),
        (["Feb 28 23:59:59", "Feb 29 00:00:01", "Mar  1 00:00:01"], 2),
        (["Dec 31 23:59:59", "Jan  1 00:00:01"], 1),
    ],
)
def test_times_with_no_year_gain_no_day(stamps, sessions):
    log = LogReader("syslog", key="job", idle="1m")
    closed = [log.feed([f"{stamp} host cron[1]: job done"]) for stamp in stamps]
    assert sum(map(len, [*closed, log.close()])) == sessions


def test_an_empty_label_field_is_no_anomaly():
    lines = ["NaN a", "- a", "KERNDTLB a"]
    assert LogReader("<Label> <Content>").feed(lines).labels.tolist() == [-1, 0, 1]


def test_rotated_logs_are_read_oldest_first(tmp_path):
    for name, word in {"a.log": "new", "a.log.1": "older", "a.log.10": "oldest"}.items():
        (tmp_path / name).write_text(f"{word}\n")
    log = sg.logs.read_log(sorted(tmp_path.iterdir()), "<Content>")
    assert log.sessions.vocabulary.texts == ["oldest", "older", "new"]


PIECES = [
    *("{t} INFO job_{k} wrote {n} bytes", "{t} WARN job_{k} ended with code {k}", "{t} INFO idle"),
    *("{t} ERROR job_{k} IOError: gone", "{t} INFO panic: job_{k}", "{t} INFO \x1b[1mjob_{k} é\r"),
    *("{t} CET job_{k} moved", "{t} loose", "\tat a.b.C.run(C.java:10)", "", "2025-13-45 0 X y"),
    "{t} INFO \tat a.b.C.run(C.java:10)",
]
JSON_PIECES = [
    f'{{{{"time": "{{t}}", {rest}}}}}'
    for rest in (
        *('"level": "I", "msg": "job_{k} wrote {n}"', '"log": "job_{k} is up\\n", "status": 50{k}'),
        *('"level": "W", "fields": {{"message": "job_{k} é "}}', '"msg": "", "job": "job_{k}"'),
        *('"msg": "job_{k} died", "stack": "a.IOError: x"', '"log": "\\tat a.b.C.run(C.java:10)"'),
        *('"msg": "panic: job_{k}"', '"msg": "\\u001b[1mjob_{k}"', '"msg": "job_{k}\\nKeyError"'),
        *('"msg": "job_{k}", "@timestamp": "never"', '"msg": "job_{k} \\ud800"', '"msg": cut'),
        '"msg": "job_{k} failed: IOError: gone"',
    )
]
STEPS = st.sampled_from([0, 0, 0.25, 1, 7, 40, -3, 4000, -4000])


@pytest.mark.parametrize(
    "settings",
    [
        *({"window": window} for window in (1, 3, "10s")),
        *({"key": key, "idle": idle} for key in (r"job_(\d)", "<Level>") for idle in (None, "10s")),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("format", "pieces"),
    [("<Date> <Time> <Level> <Content>", PIECES), ('{"level": <Level>}', JSON_PIECES)],
    ids=["text", "json"],
)
@given(data=st.data())
def test_a_lone_line_s_short_way_closes_what_the_long_way_does(settings, format, pieces, data):
    def seen(closed):
        return closed.tolist(), closed.keys.tolist(), closed.lines.tolist(), closed.times.tolist()

    row = st.tuples(st.integers(-25, len(pieces) - 1), st.integers(0, 3), STEPS)
    rows = data.draw(st.lists(row, max_size=60))
    short, long = (LogReader(format, **settings) for _ in range(2))
    long._cutter, now = None, datetime(2025, 6, 16, 9)
    for n, (piece, key, step) in enumerate([(0, 0, 0), *rows]):
        now += timedelta(seconds=step)
        line = pieces[piece if piece >= 0 else piece % 3].format(t=now, k=key, n=n)
        if n % 7 == 6:
            short = LogReader.from_saved(short.to_saved()) if n % 2 else deepcopy(short)
        assert seen(short.feed([line])) == seen(long.feed([line]))
        assert short.counts == long.counts
    assert seen(short.close()) == seen(long.close())
    assert short.templates.texts == long.templates.texts


@pytest.mark.parametrize("name", ["HDFS", "BGL", "Thunderbird", "Zookeeper"])
def test_real_lines_one_at_a_time_equal_a_block(shared, name):
    lines = (shared / f"data/logs/loghub_2k/{name}_2k.log").read_text().splitlines()
    singly, whole = (LogReader(name, timed=True) for _ in range(2))
    first = list(map(singly.feed, lines[:1000]))
    first, singly = pickle.loads(pickle.dumps((first, singly)))
    ours = Sessions.concat([*first, *map(singly.feed, lines[1000:]), singly.close()])
    theirs = Sessions.concat([whole.feed(lines), whole.close()])
    assert ours.vocabulary.texts == theirs.vocabulary.texts
    for column in ("events", "offsets", "labels", "keys", "lines", "times"):
        assert getattr(ours, column).tolist() == getattr(theirs, column).tolist()


def test_statuses_one_at_a_time_equal_a_block():
    request = '10.0.0.1 - - [16/Jun/2025:09:00:00 +0000] "GET /a HTTP/1.1" {} 5'
    lines = [request.format(status) for status in (200, 200, 200, 500, 200, 500, 404, 500)]
    singly = Sessions.concat(list(map(LogReader("access").feed, lines)))
    assert singly.tolist() == LogReader("access").feed(lines).tolist()
    assert len(set(singly.events.tolist())) == 3


def test_a_short_date_is_not_read_as_a_day_later_this_year(monkeypatch):
    class InJanuary(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2027, 1, 2, tzinfo=zone)

    monkeypatch.setattr("streamgauge.logs.parsing.times.datetime", InJanuary)
    found = LogReader("<Date> <Time> <Content>", timed=True).feed(["27/11/26 00:00:00 job done"])
    assert found.times.tolist() == [1000 * datetime(2026, 11, 27, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize("tomorrow", ["25/03/24", "24/03/25"])
def test_a_date_that_is_alike_from_both_ends_does_not_place_the_year(tomorrow):
    log = LogReader("<Date> <Time> <Content>", key="job", idle="1m")
    stamps = ["24/03/24 23:59:50", f"{tomorrow} 00:00:10"]
    closed = [log.feed([f"{stamp} job done"]) for stamp in stamps]
    assert sum(map(len, [*closed, log.close()])) == 1
