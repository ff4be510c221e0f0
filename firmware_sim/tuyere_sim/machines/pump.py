"""A cooling-water pump in an unheated shed.

The plant draws more water in working hours and in warm weather. Pressure falls along the pump's curve as flow
rises, and the motor's current rises. The winding and the bearing settle above the air by what they dissipate,
each with a first-order lag.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import SECONDS, parse_duration
from tuyere_sim.machines.run import DAY, HOUR, Instrument, MachineOptions, Run
from tuyere_sim.simulation import Simulated

INSTRUMENTS = {
    "ambient": Instrument("°C", 0.1, 2),
    "flow": Instrument("m³/h", 0.6, 1),
    "pressure": Instrument("bar", 0.015, 3),
    "current": Instrument("A", 0.15, 2),
    "winding": Instrument("°C", 0.2, 2),
    "bearing": Instrument("°C", 0.15, 2),
    "vibration": Instrument("mm/s", 0.04, 3),
}
RATED_FLOW = 100.0  # m³/h
RATED_CURRENT = 40.0  # A
COLDEST = 20 * DAY  # into the year
MOST_SEASONS = 30.0
WEAR = 0.1  # °C a day


@dataclass(frozen=True)
class PumpOptions(MachineOptions):
    FAULTS = {
        "bearing-wear": "bearing",
        "blocked-fan": "winding",
        "imbalance": "vibration",
        "meter-offset": "flow",
        "burst-pipe": "flow",
    }

    duration: float = option("how long it runs, like 1year", 28 * DAY, type=parse_duration, metavar="D")
    period: float = option("the time between readings", 600.0, type=parse_duration, metavar="D")
    fault: tuple[str, ...] = option(
        f"a fault, timed from the start, one of {', '.join(FAULTS)}; may be repeated",
        (),
        metavar="FROM[..TO]:KIND",
    )
    seasons: float = option("°C by which July is above the year's mean", 10.0, type=float, metavar="N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not abs(self.seasons) <= MOST_SEASONS:
            raise TuyereError(f"--seasons must be from -{MOST_SEASONS:.0f} to {MOST_SEASONS:.0f}")


def simulate_pump(options: PumpOptions) -> Simulated:
    """Simulate a cooling-water pump that follows its load, the week and the seasons.

    examples:
      tuyere sim pump --csv january.csv
      tuyere sim pump --start 2026-02-02T00:00Z --duration 1year --fault 90days:bearing-wear --csv year.csv
    """
    run = Run("pump", options)
    ambient = _ambient(run, options.seasons)
    flow = _demand(run, ambient) + 60 * run.during("burst-pipe")
    load = flow / RATED_FLOW
    current = RATED_CURRENT * (0.45 + 0.55 * load)
    copper_loss = 45 * (current / RATED_CURRENT) ** 2 * (1 + 0.3 * run.during("blocked-fan"))
    friction = 14 + 12 * load + WEAR * run.age_of("bearing-wear") / DAY
    draughts = 0.2 * run.wander(3 * HOUR)
    values = {
        "ambient": ambient,
        "flow": flow + 15 * run.during("meter-offset"),
        "pressure": 6 - 1.5 * load**2,
        "current": current,
        "winding": _lagged(ambient + copper_loss, options.period, HOUR / 2),
        "bearing": _lagged(ambient + friction + draughts, options.period, HOUR / 3),
        "vibration": 1.2 + 0.9 * load + 0.8 * run.during("imbalance"),
    }
    return run.measured(INSTRUMENTS, values)


def _ambient(run: Run, seasons: float) -> Floats:
    year = -np.cos(2 * np.pi * (run.time - COLDEST) / SECONDS["year"])
    day = np.cos(2 * np.pi * (run.time - 15 * HOUR) / DAY)
    weather = 1.5 * run.wander(2 * DAY)
    weather += 0.4 * run.wander(3 * HOUR)
    return np.asarray(15 + seasons * year + 2.5 * day + weather)


def _demand(run: Run, ambient: Floats) -> Floats:
    hour = run.time % DAY / HOUR
    weekday = (run.time // DAY + 3) % 7  # 1970 began on a Thursday
    working = np.interp(hour, [6, 7, 17, 18], [0, 1, 1, 0]) * (weekday < 5)
    orders = 3 * run.wander(HOUR)
    return np.asarray(60 + 25 * working + 0.5 * (ambient - 15) + orders)


def _lagged(target: Floats, period: float, time_constant: float) -> Floats:
    kept = np.exp(-period / time_constant)
    return np.asarray(target[0] + lfilter([1 - kept], [1, -kept], target - target[0]))
