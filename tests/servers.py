"""Servers for the tests to read from, all on loopback."""

import contextlib
import ctypes
import socket
import subprocess
import time
import urllib.request
from importlib.metadata import files

from confluent_kafka import Producer


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return found


class MockKafka:
    """librdkafka's mock cluster. Its controls have no Python binding."""

    def __init__(self, brokers=1):
        library = next(f for f in files("confluent-kafka") if f.name.startswith("librdkafka"))
        self._c = c = ctypes.CDLL(str(library.locate()))
        c.rd_kafka_new.restype = c.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        c.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        error = ctypes.create_string_buffer(512)
        self._client = ctypes.c_void_p(c.rd_kafka_new(0, None, error, ctypes.c_size_t(512)))
        self._cluster = ctypes.c_void_p(c.rd_kafka_mock_cluster_new(self._client, brokers))
        self.brokers = c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self._producer = Producer({"bootstrap.servers": self.brokers, "log_level": 0})

    def call(self, name, *arguments):
        arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
        getattr(self._c, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def topic(self, name, partitions):
        self.call("topic_create", name, partitions, 1)
        return f"kafka://{self.brokers}/{name}"

    def produce(self, *arguments, **more):
        self._producer.produce(*arguments, **more)

    def send(self, topic, values, partitions=1):
        for i, value in enumerate(values):
            self.produce(topic, value, partition=i % partitions)
        assert self._producer.flush(30) == 0

    def close(self):
        del self._producer
        self._c.rd_kafka_mock_cluster_destroy(self._cluster)
        self._c.rd_kafka_destroy(self._client)


class RealPrometheus:
    """A server on a port of its own, with the `samples` of OpenMetrics text backfilled."""

    def __init__(self, folder, samples, *flags):
        (folder / "samples.txt").write_text("".join(f"{line}\n" for line in [*samples, "# EOF"]))
        backfill = "promtool tsdb create-blocks-from -q --max-block-duration=1000h openmetrics"
        subprocess.run([*backfill.split(), "samples.txt", "data"], cwd=folder, check=True)
        (folder / "prometheus.yml").touch()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url, self._folder = f"http://{self.address}", folder
        self._flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address={self.address}",
            *flags,
        ]
        self.start()

    def start(self):
        command = ["prometheus", *self._flags]
        self._process = subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        until(self._ready)

    def _ready(self):
        assert self._process.poll() is None
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.url}/-/ready"):
            return True

    def close(self):
        self._process.kill()
        self._process.wait()
