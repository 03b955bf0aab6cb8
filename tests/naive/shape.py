"""The shape detector over whole arrays, in double precision. It covers series with no restart."""

import numpy as np
from scipy.signal import lfilter

from streamgauge.detectors import profile, shape


def running_means(values):
    means = [0.0]
    for count, x in enumerate(values, 1):
        means.append(means[-1] + max(profile.SLOW_RATE, 1 / count) * (x - means[-1]))
    return np.array(means[1:])


def distances(signal, sizes, history):
    """For each step, the fading root mean square difference from the best match in the past."""
    best = np.full(len(signal), np.inf)
    for lag in range(33, min(history + 1, len(signal))):
        untried = 8 * (profile._UNTRIED * sizes[lag - 1]) ** 2
        squares = (signal[lag:] - signal[:-lag]) ** 2
        sums, _ = lfilter([1], [1, -7 / 8], squares, zi=[7 / 8 * untried])
        best[lag:] = np.minimum(best[lag:], sums)
    return np.sqrt(best / 8)


def z_scores(signal, history):
    sizes, z = running_means(abs(signal)), np.zeros(len(signal))
    found = distances(signal, sizes, history)
    for count, i in enumerate(range(64, len(signal)), 1):
        if count == 1:
            usual, variance = found[i], 0
            continue
        spread = variance**0.5 + profile._LEAST_SPREAD * usual
        spread += profile._GRAIN * (found[i] + sizes[i])
        z[i] = max(found[i] - usual, 0) / spread * count / (count + profile._HALF_TRUST)
        excess = min(found[i] - usual, profile._REACH * spread)
        rate = max(profile.SLOW_RATE, 1 / count)
        usual, variance = usual + rate * excess, variance + rate * (excess**2 - variance)
    return z


def strangeness(column, history):
    values, rows = column - column[0], np.arange(len(column))
    changes = np.diff(values, prepend=0)
    usual = np.r_[1, running_means(abs(changes[changes != 0]))][np.cumsum(changes != 0)]
    roughness = np.log(shape._SMOOTH + abs(np.diff(changes, prepend=0)) / usual)
    squares = np.zeros(len(column))
    for step in (1, 4, 16, 64):
        level = lfilter([shape._LEVEL_RATE], [1, shape._LEVEL_RATE - 1], values)
        for signal in (np.diff(values, prepend=0), values - level, roughness):
            squares += np.r_[0, z_scores(signal, history)][(rows + 1) // step] ** 2
        values, roughness = (
            np.median(part[: len(part) // 4 * 4].reshape(-1, 4), axis=1)
            for part in (values, roughness)
        )
    return np.sqrt(squares / 12)


def scores(table, history):
    strange = np.column_stack([strangeness(column, history) for column in table.T])
    peaks, seen, usual, found = np.zeros(table.shape[1]), [set() for _ in table.T], 0, []
    for count, (row, now) in enumerate(zip(table, strange, strict=True), 1):
        peaks = np.maximum(peaks * (1 - shape._PEAK_RATE), now).clip(1)
        evidence = np.log2(1 + (now / shape._STRANGE) ** 4)
        for j, x in enumerate(row):
            seen[j].add(x)
            if len(seen[j]) < 3:
                evidence[j] *= 2 / (1 + evidence[j]) / len(row) ** 2
        total, bar = evidence.sum(), 1 + shape._HABIT * usual
        alarm = evidence[now >= shape._OVER * peaks].sum() >= bar
        found.append((alarm + total / (total + bar)) / 2)
        usual += max(profile.SLOW_RATE, 1 / count) * (evidence.clip(max=1).sum() - usual)
    return found
