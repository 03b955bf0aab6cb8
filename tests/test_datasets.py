import functools
import hashlib
import http.server
import threading

import pytest

from streamgauge import DataError
from streamgauge.sources.benchmarks import demo, nab
from streamgauge.sources.datasets import open_dataset
from tests.commands import command, record_of


def test_nab_has_its_published_size(shared):
    record = record_of("run", shared / "data/nab", "-d", "always")
    sizes = [record["data"][name] for name in ("streams", "events", "anomalies")]
    assert [*sizes, len(open_dataset(shared / "data/nab").incidents)] == [58, 365_558, 33_495, 116]
    assert not any("sorted" in note for note in record["notes"])


def test_the_pinned_checksums_are_those_of_nab(shared):
    pinned = dict(map(str.split, nab.CHECKSUMS.read_text().splitlines()))
    root = shared / "data/nab"
    assert len(pinned) == 59
    assert pinned == {n: hashlib.sha256((root / n).read_bytes()).hexdigest() for n in pinned}


def test_nab_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    files = {
        "data/synthetic/a.csv": b"timestamp,value\n2024-01-01,1\n2024-01-02,9\n",
        nab.WINDOWS: b'{"synthetic/a.csv": [["2024-01-02", "2024-01-03"]]}',
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    checksums = (f"{name} {hashlib.sha256(data).hexdigest()}\n" for name, data in files.items())
    (tmp_path / "checksums").write_text("".join(checksums))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr(nab, "CHECKSUMS", tmp_path / "checksums")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("STREAMGAUGE_NAB_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("STREAMGAUGE_DATA", str(tmp_path / "cache"))
        assert record_of("run", "nab")["data"]["anomalies"] == 1

        (tmp_path / "data/synthetic/a.csv").write_text("changed")
        monkeypatch.setenv("STREAMGAUGE_DATA", str(tmp_path / "other"))
        with pytest.raises(DataError, match="SHA256"):
            nab.download()
        server.shutdown()

    offline = command("run", "nab")
    assert offline.status == 1
    assert "If you are offline" in offline.err
    monkeypatch.setenv("STREAMGAUGE_DATA", str(tmp_path / "cache"))
    assert record_of("run", "nab")["data"]["events"] == 2


def test_a_yahoo_root_in_all_four_layouts(tmp_path):
    wide = "timestamps,value,anomaly,changepoint,trend,noise,seasonality1,seasonality2,seasonality3"
    quoted = ",".join(f'"{name}"' for name in wide.split(","))
    files = {
        "A1Benchmark/real_1.csv": "timestamp,value,is_anomaly\n1,5,0\n2,6,1\n",
        "A2Benchmark/synthetic_1.csv": "timestamp,value,is_anomaly\n3600,5,0\n7200,6,1\n",
        "A3Benchmark/A3Benchmark-TS1.csv": f"{wide}\n1421996400,5,0,1,2,3,4,5,6\n1.422e+09,6,1,0,2,3,4,5,6\n",  # noqa: E501
        "A4Benchmark/A4Benchmark-TS1.csv": f"{quoted}\n1,5,0,1,2,3,4,5,6\n2,6,1,0,2,3,4,5,6\n",
        "A4Benchmark/A4Benchmark_all.csv": "a,b\n1,2\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    dataset = open_dataset(tmp_path)
    chunks = [chunk for stream in dataset.sources for chunk in stream.batches()]
    assert [(c.values.tolist(), c.truth.tolist()) for c in chunks] == [([[5], [6]], [0, 1])] * 4
    assert dataset.skipped == ["A4Benchmark/A4Benchmark_all.csv"]


def test_the_demo_written_out_scores_the_same_and_is_still_called_synthetic(tmp_path):
    assert command("demo", tmp_path / "yahoo").status == 0
    written, built_in = record_of("run", tmp_path / "yahoo"), record_of("run")
    assert written["results"][0]["pooled"] == built_in["results"][0]["pooled"]
    assert all("synthetic" in record["data"]["name"] for record in (written, built_in))
    assert command("demo", tmp_path / "yahoo").status == 2


def test_the_demo_follows_its_seed():
    first, again, other = (demo.streams(seed)[0].values for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


def test_shuttle_is_what_river_reads():
    from river import datasets

    (stream,) = open_dataset("shuttle").sources
    chunk = next(stream.batches())
    rows = list(datasets.Shuttle().take(100))
    assert chunk.values[:100].tolist() == [list(x.values()) for x, _ in rows]
    assert chunk.truth[:100].tolist() == [y for _, y in rows]
