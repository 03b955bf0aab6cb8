"""The novelty detector with growing lists and full scans. It covers series that need no restart."""

import math

import numpy as np

from streamgauge.detectors import evidence as tuned
from tests.naive.rhythm import Rhythm


def clip(x, limit):
    return min(max(x, -limit), limit)


class Range:
    def __init__(self, x):
        self.low = self.high = x

    def breach(self, x, unit, widen):
        beyond = max(self.low - x, x - self.high, 0)
        share = beyond / (self.high - self.low + beyond + unit / 100)
        self.low += (x - self.low) * (widen if x < self.low else tuned._NARROW_RATE)
        self.high += (x - self.high) * (widen if x > self.high else tuned._NARROW_RATE)
        return share**2


class Novelty:
    def __init__(self, first, hold):
        self.values, self.ranks, self.known = [first], [0.5], {first: 0}
        self.misfits, self.period = np.zeros(1024, np.float32), 1
        self.level = self.fast = self.slow = first
        self.slow_range, self.swing_range = Range(first), Range(0)
        self.noise = self.peak = self.drift = self.gaps = self.stray = self.strays = 0
        self.hold, self.held_until, self.incident, self.incidents = hold, 0, 0, 0
        self.jolted, self.move = False, 0
        self.rhythms = [Rhythm(1, 256), Rhythm(4, 512), Rhythm(32, 1024)]
        self.marks, self.strongest, self.familiar = [], 0, 0

    def unit(self):
        least = 1e-13 * abs(self.level) + 1e-140
        return math.sqrt(self.noise + tuned._PEAK_WEIGHT * self.peak**2 + least**2)

    def rate(self, rate):
        return max(rate, 1 / self.age)

    def gap(self, x, unit):
        nearest = min(sorted(self.known), key=lambda value: abs(x - value))
        square, rate = (x - nearest) ** 2, self.rate(tuned._GAP_RATE)
        usual = self.gaps + tuned._GAP_FLOOR * unit**2
        learnt = min(square, tuned._GAP_REACH**2 * usual) if self.gaps else square
        self.gaps += rate * (learnt - self.gaps)
        long = self.rhythms[-1]
        least = max(
            tuned._GAP_MOVE * self.move, tuned._GAP_SWING * long.swing * (long.period >= 32)
        )
        self.move += tuned._MOVE_RATE * (abs(x - self.values[-1]) - self.move)
        return nearest, square / max(usual + rate * square, least**2)

    def remember(self, x, nearest):
        grain = tuned._GRAIN**2 * max(self.gaps, tuned._GAP_FLOOR * self.unit() ** 2 / 4)
        self.known[x if (x - nearest) ** 2 > grain else nearest] = self.age
        if len(self.known) == 512:
            self.thin()
        if (self.age + 1) % 256 == 0:
            self.forget(self.age - 8192)

    def thin(self):
        lowest, *rest = sorted(self.known)
        near = (rest[-1] - lowest) / len(rest)
        while len(rest) > 1:
            low = rest.pop(0)
            if rest[0] - low <= near:
                high = rest.pop(0)
                self.known[high] = max(self.known[high], self.known.pop(low))

    def offbeat(self, x, unit):
        low, high = self.slow_range.low, self.slow_range.high
        room = high - low + tuned._LEVEL_REACH * unit
        nested = [r.period * r.events if r.nested else 0 for r in self.rhythms]
        found = [r.step(min(max(x, low - room), high + room)) for r in self.rhythms]
        return max(
            found[k] * (max(nested[k + 1 :], default=0) <= r.lags * r.events)
            for k, r in enumerate(self.rhythms)
        )

    def damping(self, evidence):
        """How much less evidence counts, given what earlier long cycles had near this place."""
        damping = 1 / max(tuned._FAMILIAR_WEIGHT * (self.familiar - tuned._FAMILIAR), 1)
        reach = tuned._FAMILIAR_REACH * max(self.familiar, 1)
        self.strongest = max(self.strongest, min(evidence, reach))
        if self.age % 32 == 0:
            period = self.rhythms[-1].period
            earlier = self.marks[-period:][:3] if period >= 32 else [0]
            self.marks.append(max(self.strongest, 0.9 * earlier[0]))
            self.strongest, self.familiar = 0, max(earlier)
        return damping

    def forget(self, before):
        self.known = {value: age for value, age in self.known.items() if age >= before}

    def season(self, x, unit):
        recent = np.array([*self.values[-128:], x])
        rank = ((recent < x).sum() + (recent == x).sum() / 2) / len(recent)
        self.stray += tuned._STRAY_RATE * (rank - float(self.ranks[-self.period]) - self.stray)
        self.strays += self.rate(tuned._STRAYS_RATE) * (self.stray**2 - self.strays)

        past = np.array(self.ranks[::-1][:1024], np.float32)
        misfits = self.misfits[: len(past)]
        rate = min(
            tuned._CALM_RATE + tuned._EDGE_RATE * ((x - self.level) / unit) ** 2, tuned._TOP_RATE
        )
        misfits += np.float32(rate) * (abs(past - np.float32(rank)) + np.float32(1e-6) - misfits)
        if self.age % 16 == 0:
            self.misfits[self.age : self.age + 16] = misfits.mean(dtype=float)
            self.period = 8 + misfits[7:].argmin()
        self.ranks.append(np.float32(rank))
        return self.stray**2 / (self.strays + 1e-4)

    def trend(self, x, unit):
        x = self.level + clip(x - self.level, tuned._TREND_REACH * unit)
        self.fast += self.rate(tuned._FAST_RATE) * (x - self.fast)
        self.slow += self.rate(tuned._SLOW_RATE) * (x - self.slow)
        widen = tuned._WIDEN_RATE if self.age >= 24 else 1
        total = tuned._SLOW_WEIGHT * self.slow_range.breach(self.slow, unit, widen)
        total += tuned._SWING_WEIGHT * self.swing_range.breach(self.fast - self.slow, unit, widen)
        return total * self.age / (self.age + tuned._TREND_AGE)

    def jolt(self, x, before, unit):
        error = min(abs(x - self.level), abs(x - before - self.drift))
        reach = tuned._NOISE_REACH * math.sqrt(self.noise) if self.noise else math.inf
        peak = min(error, max(reach, tuned._NOISE_REACH * self.peak))
        self.peak = max(self.peak * (1 - tuned._PEAK_RATE), peak)
        self.noise += self.rate(tuned._NOISE_RATE) * (min(error, reach) ** 2 - self.noise)
        reach = tuned._LEVEL_REACH * self.unit()
        self.level += clip(x - self.level, reach)
        self.drift += tuned._DRIFT_RATE * clip(x - before - self.drift, reach)
        return (error / unit) ** 2 * self.age / (self.age + tuned._JOLT_AGE)

    def step(self, x):
        self.age, unit, before = len(self.values), self.unit(), self.values[-self.period]
        nearest, unseen = self.gap(x, unit)
        offbeat = self.offbeat(x, unit)
        novelty = tuned._GAP_WEIGHT * unseen + tuned._SEASON_WEIGHT * self.season(x, unit)
        novelty += self.trend(x, unit)
        jolt = tuned._JOLT_WEIGHT * self.jolt(x, before, unit)
        novelty, jolt = novelty + tuned._JOLT_SHARE * jolt, jolt + tuned._JOLT_GAP_WEIGHT * unseen
        damping = self.damping(max(novelty, jolt))
        self.incidents *= 1 - tuned._HABIT_RATE
        novelty = max(novelty * damping, offbeat) / (1 + tuned._HABIT * max(self.incidents - 1, 0))
        jolt *= damping * (tuned._JOLT_RUN if self.jolted else 1)
        self.jolted = jolt >= 1
        self.remember(x, nearest)
        self.values.append(x)
        if self.age < 24:
            return 0
        free = self.age > self.held_until or novelty > tuned._ESCALATION * self.incident
        if novelty >= 1 and free:
            self.held_until, self.incident = self.age + self.hold, novelty
            self.incidents += 1
            return 1 - 1 / (4 * novelty)
        return 0.75 - 1 / (4 * jolt) if jolt >= 1 else max(jolt, novelty / (1 + novelty)) / 2


def scores(values, hold):
    values = np.array(values, float)
    low, high = np.sort(values[:24])[[2, -3]]
    if low < high:
        values[:24] = values[:24].clip(low - 2 * (high - low), high + 2 * (high - low))
    first, *rest = values.tolist()
    detector = Novelty(first, hold)
    return [0, *map(detector.step, rest)]
