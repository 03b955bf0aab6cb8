"""Reading whole logs, label files and template lists, as people save them."""

import bz2
import gzip
import lzma

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import streamgauge as sg
from streamgauge.logs import Templates, read_labels, read_log, read_templates
from streamgauge.sources import lines

HDFS = (
    b"081109 203530 1 INFO dfs.Node: Receiving block blk_1\n"
    b"081109 203531 1 INFO dfs.Node: Receiving block blk_-2\n"
    b"081109 203532 1 WARN dfs.Node: Lost blk_-2 in /data/blk_-2 and blk_1\n"
)


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="a.log"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return to_file


@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda text: pa.compress(text, "zstd", asbytes=True),
        lambda text: pa.compress(text, "lz4", asbytes=True),
        lambda text: gzip.compress(text[:70]) + gzip.compress(text[70:]),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\n \n"),
        lambda text: text.replace(b" ", b" \t"),
        lambda text: text.replace(b"Lost", b"L\xff\xfest"),
        lambda text: text.replace(b"\n", b"\r"),
        bytes.rstrip,
    ],
)
@pytest.mark.parametrize("block", [100, 1 << 20])
def test_every_line_is_read_however_saved(write, monkeypatch, saved, block):
    monkeypatch.setattr(lines, "MAX_LINE", block)
    log = read_log(write(saved(HDFS)))
    assert log.sessions.keys.tolist() == ["blk_1", "blk_-2"]
    assert log.sessions.tolist() == [[0, 1], [0, 1]]
    assert (log.data["format"], log.data["unfit_lines"]) == ("hdfs", 0)


def test_lines_left_out_are_counted(write):
    text = HDFS + b"\tat a.b.C(C.java:1)\n\n081109 203533 1 INFO dfs.Node: idle\nstray words\n"
    data = read_log(write(text), "hdfs", labels={"blk_1": 1, "blk_9": 0, "blk_8": 0}).data
    assert (data["lines"], data["blank_lines"], data["lines_without_key"]) == (7, 1, 1)
    assert (data["continuation_lines"], data["unfit_lines"], data["first_unfit_line"]) == (1, 1, 7)
    assert (data["unlabelled_sessions"], data["labels_without_session"]) == (1, 2)


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (HDFS, "bgl", "3 of 3 lines, from line 1, do not fit the format bgl; try --format hdfs"),
        (b"5 5 22\n", "hdfs", "try --format sessions"),
        (b"hello there\n", None, "describe its lines with a pattern"),
        (HDFS.decode().encode("utf-16"), "hdfs", "not UTF-8"),
        (b"\n", None, "is empty"),
        (b"", "<Content>", "holds no session"),
        (HDFS.replace(b"blk", b"k"), "hdfs", "no line has the key"),
        (gzip.compress(HDFS)[:-12], "hdfs", "cannot be read to its end"),
        (b"a,b,5 5\n", "sessions", "line 1: a session is"),
        (b"Export 2024\n5 5\n5 22\n", None, 'line 1: a session is .* not "Export 2024"'),
    ],
)
def test_bad_logs(write, content, format, message):
    with pytest.raises(sg.DataError, match=message):
        read_log(write(content), format)


def test_a_line_at_the_limit_is_read_and_one_past_it_refused(write):
    assert len(read_log(write(b"a\n" + b"x" * 2**20 + b"\n"), "<Content>").sessions) == 2
    with pytest.raises(sg.DataError, match="more than 1,048,576 bytes"):
        read_log(write(b"a\n" + b"x" * (2**20 + 1) + b"\n"), "<Content>")


def test_the_label_field_never_reaches_the_template(write):
    rest = (
        " 1117838570 2005.06.03 R02 2005-06-03-15.42.50.675872 R02 RAS KERNEL INFO parity error\n"
    )
    log = read_log(write("".join(label + rest for label in ("-", "-", "KERNDTLB"))), "bgl")
    assert log.sessions.labels.tolist() == [0, 0, 1]
    assert log.sessions.vocabulary.texts == ["parity error"]


def test_many_small_syslog_files_share_a_miner(write):
    miner = Templates()
    heads = [
        "Aug 19 09:00:01 web app[1]:",
        "Aug  9 09:00:01 app[1]:",
        "2024-08-19T09:00:01.5+02:00 web app:",
    ]
    for i, head in enumerate(heads):
        log = read_log(
            write(f"{head} error: job {i} lost\n"), "syslog", window="1m", templates=miner
        )
        assert log.sessions.tolist() == [[0]]
    assert miner.texts == ["error: job <*> lost"]


def test_several_files_are_one_log(write):
    log = read_log([write(HDFS.rstrip()), write(gzip.compress(HDFS), "b.gz")])
    assert log.sessions.tolist() == [[0, 1, 0, 1]] * 2


@pytest.mark.parametrize(
    "text",
    [
        "BlockId,Label\nblk_1,Normal\nblk_-2,Anomaly\n",
        "\ufeffblockid;LABEL\r\nblk_1;normal\r\n;\r\nblk_-2;ANOMALY\r\n",
        'Exported labels\n\n"Label"\t"Block"\n"0"\t"blk_1"\n"1"\t"blk_-2"',
        "BlockId, Label\n blk_1 , false\nblk_-2, true\nblk_-2, true\nblk_3,\n",
        ",BlockId,Label,Note\n0,blk_1,0.0,\n1,blk_-2,1.0,seen\n",
    ],
)
def test_label_files_as_people_save_them(write, text):
    assert read_labels(write(text, "labels.csv")) == {"blk_1": 0, "blk_-2": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("BlockId,Label\nblk_1,0\nblk_-2,maybe\n", 'line 3: column "Label" holds "maybe"'),
        ("BlockId,Label\nblk_1,0\nblk_1,1\n", '"blk_1" is labelled both'),
        ("BlockId,Label\n1,0\n", 'labels no session: .* "blk_1", .* "1"'),
        ("blk_1,Normal\n", 'no column "label"'),
    ],
)
def test_bad_label_files(write, text, message):
    with pytest.raises(sg.DataError, match=message):
        read_log(write(HDFS), labels=write(text, "labels.csv"))


def test_given_templates_name_the_events(write):
    listed = write("EventId;EventTemplate\nE7;<*>Lost<*>\nE5;Receiving block [*]\n", "t.csv")
    assert read_templates(listed) == {"E7": "<*>Lost<*>", "E5": "Receiving block <*>"}
    assert read_log(write(HDFS), templates=listed).sessions.tolist() == [[1, 0], [1, 0]]
    assert read_log(write("a,5 E7 9\n"), templates=listed).sessions.tolist() == [[1, 0, 2]]


def test_a_structured_table_in_any_file_type(write, tmp_path):
    table = write("Label,Timestamp,Content\n-,0,job 1\nOOM,5,no memory\n-,70,job 2\n", "a.csv")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(table), tmp_path / "a.parquet")
    for path in (table, tmp_path / "a.parquet"):
        sessions = read_log(path, window="1m").sessions
        assert (sessions.tolist(), sessions.labels.tolist()) == ([[0, 1], [0]], [1, 0])


@pytest.mark.parametrize("header", ["", "BlockId,Sequence\n"])
def test_sessions_in_a_csv_need_no_header(write, header):
    assert read_log(write(header + "a,5 22\nb,22\n", "a.csv")).sessions.tolist() == [[0, 1], [1]]


def test_a_row_of_totals_is_no_session(write):
    with pytest.raises(sg.DataError, match=r"line 3: .* at least one event"):
        read_log(write("BlockId,Label,Sequence\na,1,5 22\nTotal,1,\n", "a.csv"))


@pytest.mark.parametrize("line", ["{},{}", "{};{};", "{}\t{}", '"{}","{}"', " {} , {} \r"])
def test_session_lines_as_people_save_them(write, line):
    rows = [("a", "5 5 22 5 5 22 5 5 22 5 5"), ("7", "22 5"), ("", ""), ("c", "22")]
    sessions = read_log(write("\n".join(line.format(*row) for row in rows))).sessions
    assert (sessions.keys.tolist(), sessions.tolist()[1:]) == (["a", "7", "c"], [[1, 0], [1]])


def test_deeplog_files_are_labelled_by_name(write, tmp_path):
    for name in ("x_test_abnormal", "x_test_normal", "x_train"):
        write("5 22 \n" * 2, name)
    log = read_log(tmp_path)
    assert (log.sessions.labels.tolist(), log.given_train) == ([0, 0, 1, 1, 0, 0], 2)


@pytest.mark.parametrize(
    ("file", "labels", "expected"),
    [
        ("logs/hdfs/HDFS_2pct.log.gz", "logs/hdfs/anomaly_label.csv", (222_579, 11_501, 350)),
        ("logs/bgl/BGL_sample.log.gz", None, (106_946, 106_946, 7_983)),
        ("logs/thunderbird/Thunderbird_19k.log.gz", None, (19_350, 19_350, 715)),
        ("logs/zookeeper/Zookeeper_sample.log.gz", None, (38_338, 19_165, 543)),
        ("logs/hdfs/sessions.csv", None, (None, 11_501, 350)),
        ("logs/hdfs/deeplog_layout/hdfs_test_abnormal", None, (None, 16_838, 16_838)),
        ("logs/hdfs/keyed_layout/hdfs_test_abnormal", None, (None, 16_838, 16_838)),
    ],
)
def test_published_counts(shared, file, labels, expected):
    data = read_log(shared / "data" / file, labels=labels and shared / "data" / labels).data
    assert (data.get("lines"), data["sessions"], data["anomalous_sessions"]) == expected
    assert not data.get("unfit_lines")


@pytest.mark.parametrize(
    ("system", "expected"), [("hdfs", (4_342, 1_768)), ("zookeeper", (142, 81))]
)
def test_anomalygen_pools(shared, system, expected):
    stem = f"{shared}/data/anomalygen/{system}/{system}"
    labels = read_labels(f"{stem}_block_labels.csv", any_word=True)
    data = read_log(f"{stem}_combined_parsed_logs.csv", labels=labels).data
    assert (data["sessions"], data["anomalous_sessions"]) == expected


def test_raw_hdfs_gives_the_published_sequences(shared):
    folder = shared / "data/logs/hdfs"
    listed = folder / "HDFS_templates.csv"
    raw, parsed = (
        read_log(folder / name, templates=listed).sessions
        for name in ("HDFS_2pct.log.gz", "sessions.csv")
    )
    assert dict(zip(raw.keys, raw.tolist(), strict=True)) == dict(
        zip(parsed.keys, parsed.tolist(), strict=True)
    )


@pytest.mark.parametrize("system", ["HDFS", "BGL", "Thunderbird", "Zookeeper"])
@pytest.mark.parametrize("window", [None, "10m"])
def test_raw_and_structured_give_the_same_sessions(shared, system, window):
    stem = f"{shared}/data/logs/loghub_2k/{system}_2k.log"
    raw, table = (
        read_log(path, system, window=window).sessions for path in (stem, f"{stem}_structured.csv")
    )
    for name in ("offsets", "labels", "keys", "lines"):
        assert getattr(raw, name).tolist() == getattr(table, name).tolist()


@pytest.mark.parametrize("header", ["Content,Label", "message,is_anomaly"])
def test_a_structured_row_with_no_label_is_no_anomaly(write, header):
    path = write(f"{header}\na,-\nb,0.00\nc,KERNDTLB\nd,NaN\ne,null\nf,\n", "a.csv")
    assert read_log(path).sessions.labels.tolist() == [0, 0, 1, -1, -1, -1]


@pytest.mark.parametrize("name", ["k8s.pod", "Pod name", "@pod-id"])
def test_any_column_of_a_structured_table_can_be_the_key(write, name):
    path = write(f"Content,{name}\nopen,a\nopen,b\nclose,a\n", "a.csv")
    assert read_log(path, key=f"<{name}>").sessions.keys.tolist() == ["a", "b"]


def test_labels_with_no_header_are_refused_and_not_cut_short(write):
    with pytest.raises(sg.DataError, match="has no header"):
        read_labels(write("blk_1,Normal\nblk_2,Anomaly\nblk_3,Normal\n", "a.csv"))


@pytest.mark.parametrize("seconds", ["", "00"])
def test_a_date_without_separators_is_no_epoch(write, seconds):
    path = write("".join(f"20240131{time}{seconds} a\n" for time in ("0900", "0959", "1000")))
    assert read_log(path, "<Timestamp> <Content>", window="1h").sessions.tolist() == [[0, 0], [0]]
