"""Heats as an operator runs them, and as the instruments and the lab see them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere_sim.furnace.bath import COAL_PER_HERTZ, WALL_LOSS, Bath

UNITS = {
    "heat": "",  # keeps its number until the next heat starts
    "running": "",  # 1 while blowing, 0 while tapping and filling
    "cold_charge": "t",
    "smelting_time": "min",
    "coal_feed": "Hz",
    "outlet_temperature": "°C",
    "flame_brightness": "%",
}
FAULTS = {
    "blocked-feeder": "the coal feeder turns as usual, but delivers a fifth less",
    "jacket-leak": "water from a cooling jacket chills the bath and the outlet gas",
    "dirty-window": "dust on the flame sensor's window dims its reading",
    "stuck-thermocouple": "the outlet temperature stays at its last reading",
}
PERIODS = 1.0, 60.0  # seconds between rows, within which the bath's steps are sound
CHARGING = 600.0  # seconds in which the cold charge goes in
HEATING_FEED = 29.0  # hertz
FUMING_FEED = 42.0
HOT_ENOUGH = 1170.0  # the operator gives up fuming for heating below this
TAP_AT = 2.0  # per cent of zinc, as the operator judges it by the flame
LONGEST = 4 * 3600.0
ASSAY_EVERY = 1800.0


class Assay(NamedTuple):
    heat: int
    sampled: float
    reported: float  # when the result comes back from the lab
    zinc: float  # per cent in the slag


@dataclass(frozen=True)
class Log:
    """Rows of one heat and the pause after it, or of many. Time is in seconds since the first heat began."""

    time: Floats
    signals: dict[str, Floats]  # what the PLC shows: the keys of UNITS
    remaining: Floats  # this and the rest are the truth; seconds, NaN between heats
    zinc: Floats  # per cent in the slag, NaN between heats
    fault: NDArray[np.str_]  # a key of FAULTS, or ""
    assays: list[Assay]  # in the order sampled; the last of a heat is taken at its end


def heats(seed: int = 0, period: float = 10.0, faults: Mapping[int, str] | None = None) -> Iterator[Log]:
    """Heats 1, 2, 3 and on without end. `faults` gives some of them a fault, from 30 to 60 minutes in."""
    faults = faults or {}
    if unknown := set(faults.values()) - set(FAULTS):
        raise TuyereError(f'the furnace has no fault "{unknown.pop()}"; choose from {", ".join(FAULTS)}')
    if not PERIODS[0] <= period <= PERIODS[1]:
        least, most = PERIODS
        raise TuyereError(f"the furnace gives a row every {least:g} to {most:g} s; choose such a period")
    return _heats(seed, period, faults)


def campaign(
    length: int, seed: int = 0, period: float = 10.0, faults: Mapping[int, str] | None = None
) -> Log:
    """The first `length` heats in one log."""
    logs = list(islice(heats(seed, period, faults), length))
    return Log(
        np.concatenate([log.time for log in logs]),
        {name: np.concatenate([log.signals[name] for log in logs]) for name in UNITS},
        np.concatenate([log.remaining for log in logs]),
        np.concatenate([log.zinc for log in logs]),
        np.concatenate([log.fault for log in logs]),
        [assay for log in logs for assay in log.assays],
    )


def _heats(seed: int, period: float, faults: Mapping[int, str]) -> Iterator[Log]:
    start = 0.0
    for number in count(1):
        # Each heat has its own generator, so that a fault in one leaves the others as they were.
        log = _heat(number, start, period, faults.get(number, ""), np.random.default_rng([seed, number]))
        yield log
        start = log.time[-1] + period


def _heat(number: int, start: float, period: float, fault: str, random: np.random.Generator) -> Log:
    onset = random.uniform(1800, 3600)
    pause = math.ceil(random.uniform(900, 1500) / period)
    charge, feed, outlet, flame, zinc = _blow(period, fault, onset, random)
    blown = len(zinc)
    elapsed = period * np.arange(blown + pause)
    running = np.arange(blown + pause) < blown
    cooling = np.exp(-period * np.arange(1, pause + 1) / 400)
    faulty = running & (elapsed >= onset) & bool(fault)

    def noisy(values: Floats, size: float) -> Floats:
        return values + random.normal(0, size, len(values))

    outlet = noisy(np.r_[outlet, 700 + (outlet[-1] - 700) * cooling], 4.0)
    flame = noisy(np.r_[flame * noisy(np.ones(blown), 0.03), 3 + flame[-1] * cooling**4], 0.5)
    if fault == "dirty-window":
        flame[faulty] *= 0.5 + 0.5 * np.exp(-(elapsed[faulty] - onset) / 300)
    if fault == "stuck-thermocouple":
        outlet[faulty] = outlet[faulty.argmax()]
    idle = np.zeros(pause)
    unknown = np.full(pause, np.nan)
    signals = {
        "heat": np.full(blown + pause, float(number)),
        "running": running.astype(float),
        "cold_charge": np.r_[charge, idle].round(2),
        "smelting_time": (elapsed / 60 * running).round(2),
        "coal_feed": np.r_[noisy(feed, 0.15), idle].round(1),
        "outlet_temperature": outlet.round(1),
        "flame_brightness": flame.clip(0, 100).round(1),
    }
    time = start + elapsed
    between = round(ASSAY_EVERY / period)
    assays = [
        Assay(
            number,
            float(time[row]),
            float(time[row] + round(random.uniform(900, 1800))),
            round(float(zinc[row] * random.normal(1, 0.02) + random.normal(0, 0.05)), 2),
        )
        for row in [*range(between, blown - between // 3, between), blown - 1]
    ]
    remaining = np.r_[elapsed[blown - 1] - elapsed[:blown], unknown]
    return Log(time, signals, remaining, np.r_[zinc, unknown], np.where(faulty, fault, ""), assays)


def _blow(period: float, fault: str, onset: float, random: np.random.Generator) -> Floats:
    """The true cold charge, coal feed, outlet temperature, flame and zinc, from first blast to tapping."""
    cold = random.uniform(3, 7)
    cold_zinc = random.normal(17, 1.5)
    slag = random.normal(34, 1.5)
    slag_zinc = random.normal(13, 1.0)
    bath = Bath(slag, 0.0, slag * slag_zinc / 100, random.normal(1190, 20), random.lognormal(0, 0.1))
    fuming_feed = random.normal(FUMING_FEED, 1.5)
    tap_at = random.normal(TAP_AT, 0.07)
    window = random.normal(1, 0.03)  # how this and the next sensor err in this heat
    thermocouple = random.normal(0, 6)
    feed = HEATING_FEED
    outlet = 750.0
    charged = chill = 0.0
    rows = []
    for elapsed in np.arange(0, LONGEST, period).tolist():
        delivery = 0.8 if elapsed >= onset and fault == "blocked-feeder" else 1.0
        if elapsed >= onset and fault == "jacket-leak":
            bath.wall_loss = 1.6 * WALL_LOSS
            chill = 70.0
        # The operator feeds more coal as the bath gets hotter, and the feeder follows within a few minutes.
        reluctance = 1 + math.exp((HOT_ENOUGH - bath.temperature) / 12)
        wanted = HEATING_FEED + (fuming_feed - HEATING_FEED) / reluctance
        feed += (wanted - feed) * -math.expm1(-period / 120)
        added = cold * min(elapsed / CHARGING, 1.0) - charged
        bath.charge(added, cold_zinc)
        charged += added
        bath.blow(COAL_PER_HERTZ * feed * delivery, period)
        gas = bath.temperature - 190 + 60 * bath.reducing + 90_000 * bath.fuming - chill
        outlet += (gas - outlet) * -math.expm1(-period / 90)
        flame = 8 + 6 * bath.reducing + 85 * -math.expm1(-bath.fuming / 1.1e-3)
        rows.append((charged, feed, outlet + thermocouple, flame * window, bath.zinc_percent))
        if bath.zinc_percent <= tap_at:
            break
    return np.array(rows).T
