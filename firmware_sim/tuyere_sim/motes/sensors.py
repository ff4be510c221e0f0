"""What a healthy mote measures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask
from tuyere_sim.simulation import smooth_noise

HOUR = 3600.0
DAY = 86_400.0


class SensorModel(NamedTuple):
    unit: str
    step: float  # of its converter
    low: float
    high: float
    swing: float  # a change that someone would care about, by which faults are sized


SENSORS = {
    "temperature": SensorModel("°C", 0.0625, -40, 125, 2.0),
    "humidity": SensorModel("%", 0.1, 0, 100, 6.0),
    "light": SensorModel("lx", 1, 0, 4095, 200.0),
    "battery": SensorModel("V", 0.005, 0, 3.6, 0.1),
    "rssi": SensorModel("dBm", 1, -100, -20, 6.0),
}


@dataclass
class Trace:
    """One mote's run, which faults change in place."""

    time: Floats
    readings: dict[str, Floats]
    clock_error: Floats
    heard: Mask
    rebooted: Mask


def healthy_trace(
    time: Floats, weather: Floats, place: np.random.Generator, random: np.random.Generator
) -> Trace:
    """`place` draws what stays the same from run to run: where the mote hangs. `random` draws the rest."""

    def noise(size: float) -> Floats:
        return random.normal(0, size, len(time))

    def daily(peak_hour: float) -> Floats:
        return np.cos(2 * np.pi * (time - peak_hour * HOUR) / DAY)

    warmth = place.uniform(1, 3) * daily(place.uniform(14, 16.5))
    warmth += 0.3 * weather + 0.1 * smooth_noise(random, time, HOUR)
    damp = place.uniform(38, 52) - 2 * warmth + 0.6 * smooth_noise(random, time, 2 * HOUR)
    sun = (
        place.uniform(200, 900) * np.maximum(daily(12), 0) * (1 + 0.04 * smooth_noise(random, time, HOUR / 2))
    )
    readings = {
        "temperature": place.normal(21, 1.2) + warmth + noise(0.05),
        "humidity": damp + noise(0.2),
        "light": place.uniform(15, 40) + sun + noise(2),
        "battery": place.uniform(2.85, 3.05) + 0.003 * warmth + noise(0.003),
        "rssi": place.uniform(-78, -50) + 0.4 * smooth_noise(random, time, HOUR / 6) + noise(0.8),
    }
    return Trace(time, readings, np.zeros(len(time)), np.ones(len(time), bool), np.zeros(len(time), bool))


def quantised(trace: Trace) -> Floats:
    columns = [
        np.clip(np.round(trace.readings[name] / sensor.step) * sensor.step, sensor.low, sensor.high)
        for name, sensor in SENSORS.items()
    ]
    return np.column_stack(columns).round(4) + 0.0  # no negative zero
