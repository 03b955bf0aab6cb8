"""A rhythm of `novelty` that keeps every step, and works each misfit out afresh from them."""

import numpy as np

from streamgauge.detectors import rhythm as tuned


class Rhythm:
    def __init__(self, events, lags):
        self.events, self.lags, self.waiting, self.steps = events, lags, [], []
        self.period = self.shortest = self.swing = self.stray = self.peak = self.worst = 0
        self.nested = False

    def step(self, x):
        self.waiting.append(x)
        if len(self.waiting) < self.events:
            return 0
        step, self.waiting = np.mean(self.waiting), []
        evidence = self.judge(step) if self.period else 0
        self.steps.append(step)
        if len(self.steps) % (16 if len(self.steps) < 2 * self.lags else 128) == 0:
            self.choose()
        return evidence

    def judge(self, step):
        expected = np.median([step, self.steps[-self.period], self.steps[-2 * self.period]])
        self.stray += tuned._STRAY_RATE * (step - expected - self.stray)
        size = abs(self.stray) / self.misfit
        self.peak *= 1 - tuned._OVER / self.period
        over = min(self.peak, tuned._WORST_REACH) if size < tuned._OVER * self.peak else 0
        self.worst = max(self.worst * tuned._KEEP, over, 1)
        rising, self.peak = size > self.peak, max(size, self.peak)
        bar = tuned._MARGIN * self.worst * self.misfit + tuned._SWING_SHARE * self.swing
        ripe = len(self.steps) >= tuned._RIPE * self.shortest
        return (self.stray / bar) ** 2 if rising and ripe else 0

    def choose(self):
        steps = np.array(self.steps[::-1])
        weights = tuned._KEEP ** np.arange(len(steps))
        longest = min(len(steps) // 2, self.lags - 2)
        misfits = np.zeros(longest + 2)
        for lag in range(1, longest + 2):
            squares = (steps[lag:] - steps[:-lag]) ** 2
            misfits[lag] = squares @ weights[:-lag] / weights[:-lag].sum()
        means = misfits.cumsum() / np.arange(len(misfits)).clip(1)
        periods = []
        for lag in range(8, longest + 1):
            dips = misfits[lag - 1] > misfits[lag] <= misfits[lag + 1]
            better = not periods or misfits[lag] < tuned._BETTER * misfits[periods[-1]]
            if dips and better and misfits[lag] < tuned._DIP * means[lag]:
                periods.append(lag)
        self.nested = periods and misfits[periods[-1]] < tuned._NESTED * misfits[periods[0]]
        if periods:
            self.shortest, self.period = periods[0], periods[-1]
            self.misfit, self.swing = np.sqrt([misfits[self.period], means[self.period]])
        else:
            self.period = self.stray = self.swing = 0
