"""A synthetic fleet: each host's load by the minute, and a ticket for each incident."""

import numpy as np
import pyarrow as pa

_HOSTS, _MINUTES, _INCIDENTS = 20, 6 * 1440, 15
_START = np.datetime64("2025-01-06T00:00:00")
_QUIET_START = 2 * 1440  # Minutes with no incident, in which a detector learns.


def tables(seed: int = 0) -> dict[str, pa.Table]:
    """The history and the tickets, by the names of their files."""
    rng, minutes = np.random.default_rng(seed), np.arange(_MINUTES)
    hosts = np.array([f"host-{i + 1:02}" for i in range(_HOSTS)])
    level, noise = rng.uniform(20, 60, _HOSTS), rng.uniform(0.5, 2.5, _HOSTS)
    daily = np.sin(2 * np.pi * (minutes[:, None] / 1440 + rng.uniform(0, 0.2, _HOSTS)))
    load = level * (1 + 0.25 * daily) + noise * rng.standard_t(8, (_MINUTES, _HOSTS))
    starts = np.sort(rng.integers(_QUIET_START, _MINUTES - 60, _INCIDENTS))
    ends, struck = starts + rng.integers(5, 40, _INCIDENTS), rng.integers(_HOSTS, size=_INCIDENTS)
    for start, end, host in zip(starts, ends, struck, strict=True):
        # From too faint to find, to plain for any detector.
        load[start : end + 1, host] += rng.choice([-1, 1]) * noise[host] * 2 ** rng.uniform(1.5, 5)
    stamps = np.datetime_as_string(_START + minutes.astype("m8[m]"), timezone="UTC")
    history = {
        "time": np.repeat(stamps, _HOSTS),
        "host": np.tile(hosts, _MINUTES),
        "value": load.ravel().round(1),
    }
    tickets = {
        "id": [f"INC-{i + 1}" for i in range(_INCIDENTS)],
        "host": hosts[struck],
        "start": stamps[starts],
        "end": stamps[ends],
    }
    return {"history.csv": pa.table(history), "tickets.csv": pa.table(tickets)}
