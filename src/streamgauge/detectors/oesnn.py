"""OeSNN-UAD, an online evolving spiking neural network for unsupervised anomaly detection.

The input neurons fire in order of their distance from the value, and that order depends only on
which half-cell of the window's range the value falls in. So the spike trains are a table, and what
each one does to the output layer is remembered until a weight changes.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._jit import inline, kernel
from streamgauge.detectors import draws, moments
from streamgauge.detectors.base import MAX_WINDOW, Detector
from streamgauge.detectors.moments import Moments

_SEEN, _NEURONS = 0, 1  # In `counters`.
_VALUE, _TIME, _MERGED = 0, 1, 2  # Columns of `outputs`.
_FIRES, _TWIN = 0, 1  # Columns of `memo`.
_NONE, _UNKNOWN = -1, -2


class _State(NamedTuple):
    counters: Ints  # (2,)
    first: Floats  # (window,), the values that filled the window
    past: Floats  # a ring of the last window - 1 values
    errors: Floats  # a ring of their errors, less those of anomalies
    weights: Floats  # (output neurons, input neurons)
    outputs: Floats  # (output neurons, 3)


@functools.lru_cache(maxsize=8)
def _spike_trains(inputs: int, modulation: float) -> tuple[Ints, Floats]:
    """For each half-cell: the input neurons in firing order, and each one's modulation ** rank."""
    middles = (np.arange(2 * (inputs - 2)) + 0.5) / 2
    order = np.argsort(np.abs(middles[:, None] - (np.arange(inputs) - 1.5)), axis=1)
    return order, modulation ** np.argsort(order, axis=1).astype(np.float64)


@inline
def _half_cell(x: float, window: Moments, cells: int) -> int:
    """A value on a border takes the higher cell, and a flat window the middle one."""
    if window.high == window.low:
        return cells // 2
    return min(int((x - window.low) * cells / (window.high - window.low)), cells - 1)


@inline
def _draw(window: Moments, seed: int, time: int) -> float:
    return moments.mean(window) + moments.deviation(window) * draws.normal(seed, time)


@kernel
def _first_to_fire(weights: Floats, order: Ints, spikes: Floats, threshold: float) -> int:
    potentials = np.zeros(len(weights))
    for j in order:
        winner, highest = _NONE, threshold
        for neuron in range(len(weights)):
            potentials[neuron] += weights[neuron, j] * spikes[j]
            if potentials[neuron] > highest:
                winner, highest = neuron, potentials[neuron]
        if winner != _NONE:
            return winner
    return _NONE


@kernel
def _nearest(weights: Floats, spikes: Floats, similarity: float) -> tuple[int, bool]:
    """The neuron to merge a candidate into, if any, and whether their weights are the same."""
    nearest, least = _NONE, math.inf
    for neuron in range(len(weights)):
        squares = 0.0
        for j in range(len(spikes)):
            squares += (weights[neuron, j] - spikes[j]) ** 2
        if squares < least:
            nearest, least = neuron, squares
    return (nearest if math.sqrt(least) <= similarity else _NONE), least == 0


@kernel
def _rewire(
    counters: Ints, weights: Floats, outputs: Floats, spikes: Floats, similarity: float
) -> tuple[int, bool]:
    """Merge or add a candidate's weights. Gives its neuron, and whether no weight changed."""
    neuron, same = _nearest(weights[: counters[_NEURONS]], spikes, similarity)
    if neuron == _NONE:
        if counters[_NEURONS] < len(weights):
            neuron = counters[_NEURONS]
            counters[_NEURONS] += 1
        else:
            neuron = int(np.argmin(outputs[:, _TIME]))
        weights[neuron], outputs[neuron] = 0.0, 0.0
    for j in range(len(spikes)):
        weights[neuron, j] += (spikes[j] - weights[neuron, j]) / (outputs[neuron, _MERGED] + 1)
    return neuron, same


@kernel
def _start(first: Floats, window: Moments, errors: Floats, seed: int) -> None:
    for time in range(len(first)):
        error = abs(first[time] - _draw(window, seed, time))
        moments.push(errors, time % (len(first) - 1), moments.only(error))


@kernel
def _scan(
    state: tuple[Ints, Floats, Floats, Floats, Floats, Floats],
    tables: tuple[Ints, Floats, Ints],
    settings: tuple[float, float, float, float, int],
    values: Floats,
    scores: Floats,
    alarms: Bools,
    learn: bool,
) -> None:
    counters, first, past, errors, weights, outputs = state
    orders, spikes, memo = tables
    epsilon, threshold, similarity, correction, seed = settings
    slot = counters[_SEEN] % (len(first) - 1)
    for i in range(len(values)):
        scores[i], alarms[i] = 0.0, False
        if not math.isfinite(values[i]):
            continue
        x, time = moments.clamp(values[i]), counters[_SEEN]
        window = moments.join(moments.current(past, slot), moments.only(x))

        if time < len(first):
            if learn:
                first[time] = x
                slot = moments.push(past, slot, moments.only(x))
                counters[_SEEN] += 1
                if time == len(first) - 1:
                    _start(first, window, errors, seed)
            continue

        cell = _half_cell(x, window, len(spikes))
        fired = memo[cell, _FIRES]
        if fired == _UNKNOWN:
            layer = weights[: counters[_NEURONS]]
            fired = _first_to_fire(layer, orders[cell], spikes[cell], threshold)
        error = moments.nothing()
        if fired != _NONE:
            miss, usual = abs(x - outputs[fired, _VALUE]), moments.current(errors, slot)
            if usual.size:
                scores[i], alarms[i] = moments.judge(miss, usual, epsilon, False)
            if not alarms[i]:
                error = moments.only(miss)
        elif counters[_NEURONS]:
            scores[i], alarms[i] = 1.0, True
        if not learn:
            continue

        memo[cell, _FIRES] = fired
        neuron = memo[cell, _TWIN]
        if neuron == _UNKNOWN:
            neuron, same = _rewire(counters, weights, outputs, spikes[cell], similarity)
            if same:
                memo[cell, _TWIN] = neuron
            else:
                memo[:] = _UNKNOWN
        value = _draw(window, seed, time)
        if not alarms[i]:
            value += correction * (x - value)
        outputs[neuron, _MERGED] += 1
        share = 1 / outputs[neuron, _MERGED]
        outputs[neuron, _VALUE] += (value - outputs[neuron, _VALUE]) * share
        outputs[neuron, _TIME] += (time - outputs[neuron, _TIME]) * share
        moments.push(errors, slot, error)
        slot = moments.push(past, slot, moments.only(x))
        counters[_SEEN] += 1


@dataclass(eq=False)
class OeSNN(Detector):
    """OeSNN-UAD (Maciąg, Kryszkiewicz, Bembenik, Lobo and Del Ser; arXiv 1912.08785).

    A spiking network predicts each value from its place in the window's range. The value is an
    anomaly if no output neuron fires, or if the error is more than `epsilon` standard deviations
    above the window's usual one. Scores lie in [0, 1], and an alarm's is above 0.5.

    Parameters
    ----------
    window
        Values that the range and the usual error are taken from. The first ones raise no alarm.
    epsilon
        The anomaly factor.
    input_neurons, output_neurons
        The size of the input layer, and the most that the output layer grows to.
    modulation
        Each spike counts this many times as much as the one before.
    firing_fraction
        The share of the highest possible potential at which an output neuron fires.
    similarity
        A candidate neuron within this distance of an old one is merged into it.
    correction
        How far a candidate's output value moves towards a normal input.

    >>> values = np.sin(np.arange(1000) / 10)
    >>> values[700] = 5
    >>> bool(OeSNN(window=100, epsilon=5).run(values).alarms[700])
    True
    """

    window: int = 200
    epsilon: float = 3.0
    input_neurons: int = 10
    output_neurons: int = 50
    modulation: float = 0.6
    firing_fraction: float = 0.6
    similarity: float = 0.17
    correction: float = 0.9
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("window", 2, MAX_WINDOW)
        self._real("epsilon", 0.01, 1e6)
        self._whole("input_neurons", 3, 1000)
        self._whole("output_neurons", 1, 10_000)
        for name in ("modulation", "firing_fraction", "correction"):
            self._real(name, 0, 1)
        self._real("similarity", 0)
        self._whole("seed", 0)
        self._state: _State = _State(
            counters=np.zeros(2, np.int64),
            first=np.zeros(self.window),
            past=moments.new_ring(self.window - 1),
            errors=moments.new_ring(self.window - 1),
            weights=np.zeros((self.output_neurons, self.input_neurons)),
            outputs=np.zeros((self.output_neurons, 3)),
        )
        orders, spikes = _spike_trains(self.input_neurons, self.modulation)
        self._tables = orders, spikes, np.full((len(orders), 2), _UNKNOWN)
        highest = sum(self.modulation ** (2 * k) for k in range(self.input_neurons))
        threshold = self.firing_fraction * highest
        self._settings = self.epsilon, threshold, self.similarity, self.correction, self.seed

    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        # Numba takes a plain tuple faster than a named one.
        _scan(self._state[:], self._tables, self._settings, values, scores, alarms, learn)
