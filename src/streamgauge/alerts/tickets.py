"""Incidents as people file them: a key, a start and an end."""

import math
from bisect import insort
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Floats, Ints, grown
from streamgauge._keys import Keys
from streamgauge.sources.batch import KEY_SEPARATOR

Key = tuple[str | None, ...]  # A stream's key, field by field.


class Ticket(NamedTuple):
    """A span of epoch seconds, both ends included. A field of `key` that is None fits any value."""

    key: Key
    start: float
    end: float = math.inf

    @property
    def fields(self) -> tuple[int, ...]:
        return tuple(i for i, value in enumerate(self.key) if value is not None)

    @property
    def name(self) -> str | None:
        """Its key, as people are shown it."""
        return (
            "/".join("*" if field is None else field for field in self.key) if self.fields else None
        )


def _part(key: Key | str, fields: Sequence[int]) -> Key:
    values = key.split(KEY_SEPARATOR) if isinstance(key, str) else key
    return tuple(values[i] if i < len(values) else None for i in fields)


class Tickets:
    """Tickets by id, set up to find the events that lie in each.

    >>> tickets = Tickets({"disk": Ticket(("db",), 10, 20), "power": Ticket((), 20)})
    >>> events, places = tickets.pairs(["db", "web"], np.array([0, 1]), np.array([20.0, 15]))
    >>> events.tolist(), [tickets.ids[place] for place in places]
    ([0, 0], ['disk', 'power'])
    """

    def __init__(self, tickets: Mapping[Any, Ticket]) -> None:
        self.by_id: dict[Any, Ticket] = {}
        self._places = Keys()
        self.ids = self._places.names
        self._spans = np.zeros((len(tickets), 2))  # By place, with rows to spare.
        # For each set of fields that tickets name: those fields' values -> the tickets' places.
        self._by_key: dict[tuple[int, ...], dict[Key, list[int]]] = {}
        for id, ticket in tickets.items():
            self.put(id, ticket)

    def put(self, id: Any, ticket: Ticket) -> None:
        """Add a ticket, or replace the one with that id."""
        place = self._places[id]
        if old := self.by_id.get(id):
            self._alike(old).remove(place)
        insort(self._alike(ticket), place)
        self._spans = grown(self._spans, place + 1)
        self._spans[place], self.by_id[id] = ticket[1:], ticket

    def _alike(self, ticket: Ticket) -> list[int]:
        by_key = self._by_key.setdefault(fields := ticket.fields, {})
        return by_key.setdefault(_part(ticket.key, fields), [])

    def of(self, key: str) -> list[Any]:
        """The ids of the tickets that are about `key`."""
        found = (by_key.get(_part(key, fields), ()) for fields, by_key in self._by_key.items())
        return [self.ids[place] for places in found for place in places]

    def pairs(self, keys: Sequence[str], places: Ints, times: Floats) -> tuple[Ints, Ints]:
        """Each event that lies in a ticket, and that ticket's place in `ids`: once for each.

        Event i has the key `keys[places[i]]`.
        """
        events, tickets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        first, last = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
        starts, ends = self._spans[: len(self.ids)].T
        if (near := (starts <= last) & (ends >= first)).any():
            during = np.flatnonzero((times >= starts[near].min()) & (times <= ends[near].max()))
            places, times = places[during], times[during]
            present = np.flatnonzero(np.bincount(places))
            for fields, by_key in self._by_key.items():
                groups: dict[Key, int] = {}
                parts = (_part(keys[i], fields) for i in present.tolist())
                of_key = np.full(len(keys), -1)
                of_key[present] = [
                    groups.setdefault(p, len(groups)) if p in by_key else -1 for p in parts
                ]
                event_groups = of_key[places]
                chosen = np.flatnonzero(event_groups >= 0)
                filed = [(i, g) for part, g in groups.items() for i in by_key[part] if near[i]]
                own, own_groups = np.array(filed, np.int64).reshape(-1, 2).T
                spans = _spots(own_groups, starts[own]), _spots(own_groups, ends[own])
                within, span = _within(_spots(event_groups[chosen], times[chosen]), *spans)
                events.append(during[chosen[within]])
                tickets.append(own[span])
        return np.concatenate(events), np.concatenate(tickets)


def _spots(groups: Ints, times: Floats) -> Any:
    """As complex numbers, which NumPy orders by group and then by time."""
    return np.column_stack([groups, times]).view(np.complex128).ravel()


def _within(spots: Any, starts: Any, ends: Any) -> tuple[Ints, Ints]:
    """Every spot and span such that the span holds the spot, by their positions."""
    order = np.argsort(spots, kind="stable")
    spots = spots[order]
    firsts = np.searchsorted(spots, starts)
    sizes = np.searchsorted(spots, ends, "right") - firsts
    shifts = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
    return order[np.arange(len(shifts)) + shifts], np.repeat(np.arange(len(sizes)), sizes)
