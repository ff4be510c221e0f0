"""Made-up records with known faults. Each is an array with a row for each reading."""

import numpy as np
from scipy.signal import lfilter

from tuyere_trainer.tables import Recording

START = 1_767_571_200.0  # a Monday, at midnight
PLANT_FAULTS = 8


def recorded(values, period=1.0, label=None):
    names = [f"s{j}" for j in range(values.shape[1])]
    if label is not None:
        values, names = np.column_stack([values, label]), [*names, "fault"]
    rows = np.arange(len(values))
    return Recording(names, values, START + period * rows, np.zeros(len(rows), np.int32), [""], rows, "utc")


def wander(chance, rows, memory):
    """Autoregressive noise of deviation 1, with a column for each memory."""
    noise = chance.normal(size=(len(memory), rows + 1000))
    return np.array(
        [lfilter([(1 - m**2) ** 0.5], [1, -m], row) for m, row in zip(memory, noise, strict=True)]
    ).T[1000:]


def shared_load(chance, rows, width):
    load = wander(chance, rows, [0.9])
    return load + 0.2 * chance.normal(size=(rows, width)), load[:, 0]


def sensor_faults(chance, signal, load):
    rows = len(signal)
    return {
        "step": signal + 4,
        "drift": signal + np.linspace(0, 4, rows),
        "stuck": np.full(rows, signal[0]),
        "noisy": signal + chance.normal(size=rows),
        "broken relation": signal - load + wander(chance, rows, [0.9])[:, 0],
    }


class Plant:
    """52 signals that 14 slow disturbances drive, after the manner of the Tennessee Eastman process."""

    def __init__(self, seed, width=52, causes=14):
        self.chance = chance = np.random.default_rng(seed)
        self.memory = chance.choice([0.5, 0.8, 0.9, 0.9, 0.95, 0.98], causes)
        coupled = chance.random((causes, width)) < (0.15 if seed % 2 else 0.5)
        self.effects = chance.normal(size=coupled.shape) * coupled
        self.noise = chance.choice([0.05, 0.2, 0.5, 1, 2], width)
        self.noise_memory = chance.choice([0, 0, 0, 0, 0.5, 0.5, 0.8, 0.9], width)

    def normal(self, rows):
        chance = self.chance
        return (
            wander(chance, rows, self.memory) @ self.effects
            + wander(chance, rows, self.noise_memory) * self.noise
        )

    def fault(self, rows, kind):
        """What one of the faults adds: to a disturbance, to three signals, or to every signal's noise."""
        chance, width = self.chance, len(self.noise)
        cause, deviation = chance.choice(self.effects), np.sqrt((self.effects**2).sum(axis=0) + self.noise**2)
        three = (chance.permutation(width) < 3) * chance.choice([-1, 1], width) * deviation
        return [
            np.tile(6 * cause, (rows, 1)),
            5 * cause * wander(chance, rows, [0.95]),
            np.tile(2 * three, (rows, 1)),
            np.tile(0.7 * three, (rows, 1)),
            2 * three * wander(chance, rows, [0.97]),
            three * np.linspace(0, 4, rows)[:, None],
            three * chance.normal(size=(rows, 1)),
            1.2 * self.noise * chance.normal(size=(rows, width)),
        ][kind]


def office(seed, days=14):
    """A reading a minute of temperature, humidity, light and CO2, and whether anyone is in."""
    chance, minute = np.random.default_rng(seed), np.arange(days * 1440)
    hour, day = minute % 1440 / 60, minute // 1440
    at_work = (
        (hour > chance.normal(8, 0.4, days)[day]) & (hour < chance.normal(18, 0.5, days)[day]) & (day % 7 < 5)
    )
    inside = at_work & (wander(chance, len(minute), [0.97])[:, 0] < 1.3)
    weather = wander(chance, len(minute), [0.9997, 0.9998, 0.999, 0.995])
    sun = np.maximum(np.sin((hour - 7) / 11 * np.pi), 0) * (hour > 7) * np.exp(0.5 * weather[:, 2])
    lamp = inside | at_work & (weather[:, 3] > 0.5)  # it is sometimes left on
    warmth, breath = (lfilter([share], [1, share - 1], inside) for share in (1 / 120, 1 / 60))
    values = np.column_stack([
        20 + weather[:, 0] + 1.5 * warmth + 0.5 * sun,
        25 + 5 * weather[:, 1] + 2 * breath,
        420 * lamp + 110 * sun,
        450 + 600 * breath * np.exp(0.3 * weather[:, 0]),
    ])  # fmt: skip
    values += chance.normal(size=values.shape) * [0.02, 0.05, 4, 6] * (values > 0)
    return values.round(2), inside
