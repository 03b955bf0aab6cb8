"""The mahalanobis detector with `train`, over whole arrays. It covers series with no restart."""

import numpy as np

from streamgauge.detectors import mahalanobis as tuned


def smoothed(table, memory):
    means = [table[0]]
    for count, row in enumerate(table[1:], 2):
        means.append(means[-1] + (row - means[-1]) / min(count, memory))
    return np.array(means)


class Fit:
    def __init__(self, learnt, seen, smoothing):
        means = smoothed(learnt, len(learnt))
        jumps, smooth, drift = (
            part.T @ part / len(learnt)
            for part in (
                np.diff(learnt, axis=0, prepend=learnt[:1]),
                smoothed(learnt, smoothing) - means,
                smoothed(learnt, tuned._DRIFT_MEMORY * smoothing) - means,
            )
        )
        moves, self.white = abs(np.diff(seen, axis=0)), 1 / (4 * smoothing - 2)
        floor = np.diag((tuned._GRAIN * np.where(moves, moves, np.inf).min(axis=0)) ** 2)
        scale = np.diag(np.diag(self.white * jumps + floor) ** -0.5)
        self.axes = scale @ np.linalg.eigh(scale @ (smooth + floor) @ scale).eigenvectors
        noise = self.along(self.white * jumps)
        wander = (self.along(drift) - tuned._CHANCE_DRIFT * noise).clip(0)
        self.smooth = self.along(smooth + floor) + noise + wander * tuned._DRIFT_ROWS / len(learnt)
        self.jumpy = tuned._JUMP_ROOM * (noise + self.along(floor))

    def along(self, covariance):
        return np.diag(self.axes.T @ covariance @ self.axes)

    def distance(self, deviation, variances):
        squares, kept = (deviation @ self.axes) ** 2, variances > tuned._RESIDUAL
        t2, q = (squares[kept] / variances[kept]).sum(), squares[~kept].sum()
        return t2 + q / tuned._RESIDUAL

    def limit(self, distances):
        k, spreads = (self.smooth > tuned._RESIDUAL).sum(), tuned._SPREADS
        learnt = np.mean(distances) + spreads * np.std(distances) if distances else 0
        return max(learnt, k + spreads * (2 * k) ** 0.5 + 2 * spreads)


def scores(table, train, smoothing):
    found, distances, held, smooth = np.zeros(len(table)), [], 0, table[0]
    for i, row in enumerate(table):
        smooth = smooth + (row - smooth) / min(i + 1, smoothing)
        if i < train // 2:
            continue
        learnt = table[: min(i, train)]
        if (i - train // 2) % (tuned._REFIT + 2 * len(row)) == 0 or i == train:
            fit = Fit(learnt, table[: i + 1], smoothing)
        mean, limit = learnt.mean(axis=0), fit.limit(distances)
        distance = fit.distance(smooth - mean, fit.smooth)
        if i < train:
            distances.append(min(distance, tuned._ECHO * limit))
            continue
        held = max(distance / limit, min(held, tuned._ECHO) * (1 - 1 / smoothing))
        ratio = max(held, fit.white * fit.distance(row - table[i - 1], fit.jumpy) / limit)
        found[i] = ratio**0.5 / (1 + ratio**0.5)
        smooth = mean + (smooth - mean) * min(tuned._ECHO * limit / distance, 1) ** 0.5
    return found
