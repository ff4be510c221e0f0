"""Signs that what a device learnt while it warmed up is a fault.

The yardstick is the trained devices. Their sums and the newcomer's are compared in the signal's unit.
"""

import math
from typing import Any

import numpy as np

# A fleet's range of levels understates that of its kind, and the more so the smaller the fleet.
RANGES = 4.0  # over the root of the number of devices: how many such ranges beyond it a newcomer may lie
LEAST_RANGES = 0.5
WIDER = 4.0  # times the deviation, or noise, of the trained device that has most
UNSTEADY = 2.5  # times their greatest ratio of deviation to noise, which a step or a trend raises
SHIFTED = "shifted while it warmed up"


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def _spread(baseline: Any) -> tuple[float, float]:
    """Its deviation and noise."""
    return math.sqrt(baseline.squares / baseline.seen), math.sqrt(baseline.changes / baseline.seen)


def far_off(sensor: Any, baseline: Any, sensors: Any, charts: Any) -> str:
    """`sensors` and `charts` are those of one signal's level, for each trained device that has it."""
    mean = sensor.centre + sensor.scale * baseline.offset
    low, high = sensors.centre.min(), sensors.centre.max()
    gains = (np.maximum(charts.ewma[side], charts.median[side]) for side in ("rise", "fall"))
    lasting_shift = np.median(sensors.scale / np.minimum(*gains))  # that would alarm
    margin = lasting_shift + (high - low) * max(RANGES / math.sqrt(len(sensors)), LEAST_RANGES)
    if not max(mean - high, low - mean) > margin:
        return ""
    usual = " to ".join(dict.fromkeys(map(_rounded, (low, high))))
    return f"{_rounded(mean)}, where trained devices have {usual}"


def restless(sensor: Any, baseline: Any, sensors: Any, charts: Any) -> str:
    """Its limits are as much wider, so it is nearly blind."""
    most = [np.max(sensors.scale * spread) for spread in (charts.spread.deviation, charts.noise)]
    times = np.max(sensor.scale * np.divide(_spread(baseline), most))
    return f"varies {times:.0f} times as much as in any trained device" if times > WIDER else ""


def unsteadiness(spread: Any, baseline: Any, charts: Any) -> float:
    """Of a level or a residual, whatever its scale. Above 1, it has SHIFTED."""
    if not (baseline.gain and baseline.seen):
        return 0.0
    deviation, noise = _spread(baseline)
    usual = max(spread.deviation, noise * np.max(charts.spread.deviation * charts.spread.per_noise))
    return float(deviation / (UNSTEADY * usual))
