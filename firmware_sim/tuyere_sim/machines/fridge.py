"""A cold room, whose thermostat starts the compressor at the top of a band and stops it at the bottom.

Heat leaks in from the kitchen, and the running compressor takes it out at a fixed rate, so the temperature
always relaxes towards one of two levels. The moments at which it meets the band are solved for, and so the
cycle does not depend on the period of the readings. No fault takes a signal out of its usual range.
"""

import math
from dataclasses import dataclass

import numpy as np

from tuyere.block import Floats
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_sim.machines.run import DAY, HOUR, Instrument, MachineOptions, Run
from tuyere_sim.simulation import Simulated

INSTRUMENTS = {"temperature": Instrument("°C", 0.04, 2), "current": Instrument("A", 0.03, 2)}
SET_POINT = 4.0  # °C
BAND = 1.0  # to either side of it
TIME_CONSTANT = 4 * HOUR
COOLING = 45.0  # °C below the kitchen, at which the room would settle if the compressor ran on
FAN_CURRENT = 0.4  # A
COMPRESSOR_CURRENT = 5.6


@dataclass(frozen=True)
class FridgeOptions(MachineOptions):
    FAULTS = dict.fromkeys(("short-cycles", "weak-cooling", "never-stops"), "current")

    duration: float = option("how long it runs, like 3days", 7 * DAY, type=parse_duration, metavar="D")
    period: float = option("the time between readings", 60.0, type=parse_duration, metavar="D")
    fault: tuple[str, ...] = option(
        f"a fault, timed from the start, one of {', '.join(FAULTS)}; may be repeated",
        (),
        metavar="FROM[..TO]:KIND",
    )


def simulate_fridge(options: FridgeOptions) -> Simulated:
    """Simulate a cold room whose compressor cycles. Its faults change only how long the cycles take.

    examples:
      tuyere sim fridge --csv normal.csv
      tuyere sim fridge --seed 1 --duration 2days --fault 20h..30h:short-cycles --csv faulty.csv
    """
    run = Run("fridge", options)
    kitchen = 21 + np.cos(2 * np.pi * (run.time - 15 * HOUR) / DAY) + run.wander(HOUR)
    cooling = np.where(run.during("weak-cooling"), 0.6 * COOLING, COOLING)
    # With so little refrigerant left, it only just holds the set point.
    coldest = np.where(run.during("never-stops"), SET_POINT, kitchen - cooling)
    band = np.where(run.during("short-cycles"), 0.35 * BAND, BAND)
    temperature, running = _thermostat(kitchen, coldest, band, options.period)
    current = FAN_CURRENT + COMPRESSOR_CURRENT * running
    return run.measured(INSTRUMENTS, {"temperature": temperature, "current": current})


def _thermostat(warmest: Floats, coldest: Floats, bands: Floats, period: float) -> tuple[Floats, Floats]:
    """The temperature at each row, and whether the compressor runs."""
    states = np.empty((len(bands), 2))
    temperature = SET_POINT
    running = False
    for row, band in enumerate(bands.tolist()):
        states[row] = temperature, running
        left = period
        while left > 0:
            towards = float(coldest[row] if running else warmest[row])
            seconds = _seconds_to_switch(temperature, towards, -band if running else band)
            temperature = towards + (temperature - towards) * math.exp(-min(seconds, left) / TIME_CONSTANT)
            running ^= seconds <= left
            left -= seconds
    return states[:, 0], states[:, 1]


def _seconds_to_switch(temperature: float, towards: float, offset: float) -> float:
    """Until the temperature is `offset` from the set point."""
    edge = SET_POINT + offset
    if (temperature - edge) * offset >= 0:
        return 0.0
    if (towards - edge) * offset <= 0:
        return math.inf
    return TIME_CONSTANT * math.log((towards - temperature) / (towards - edge))
