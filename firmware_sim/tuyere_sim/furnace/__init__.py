"""A zinc fuming furnace: heats as an operator runs them, and as the instruments and the lab see them."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_sim.furnace.bath import COAL_PER_HERTZ, WALL_LOSS, Bath
from tuyere_sim.simulation import SimOptions, Simulated, to_recording
from tuyere_trainer.tables.frames import time_column

DEVICE = "furnace"
UNITS = {
    "cold_charge": "t",
    "smelting_time": "min",
    "coal_feed": "Hz",
    "outlet_temperature": "°C",
    "flame_brightness": "%",
}
SIGNALS = "heat", "running", *UNITS  # what the PLC shows
FAULTS = (
    "blocked-feeder",  # the coal feeder turns as usual, but delivers a fifth less
    "jacket-leak",  # water from a cooling jacket chills the bath and the outlet gas
    "dirty-window",  # dust on the flame sensor's window dims its reading
    "stuck-thermocouple",  # the outlet temperature stays at its last reading
)
MAX_HEATS = 2000
CHARGING = 600.0  # seconds in which the cold charge goes in
HEATING_FEED = 29.0  # hertz
FUMING_FEED = 42.0
HOT_ENOUGH = 1170.0  # the operator gives up fuming for heating below this
TAP_AT = 2.0  # per cent of zinc, as the operator judges it by the flame
LONGEST = 4 * 3600.0
ASSAY_EVERY = 1800.0


@dataclass(frozen=True)
class FurnaceOptions(SimOptions):
    heats: int = option(f"how many, up to {MAX_HEATS}", 60, type=int, metavar="N")
    period: float = option("the time between readings", 10.0, type=parse_duration, metavar="D")
    fault: tuple[str, ...] = option(
        f"give a heat a fault, one of {', '.join(FAULTS)}; may be repeated", (), metavar="HEAT:KIND"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.heats <= MAX_HEATS:
            raise TuyereError(f"--heats must be from 1 to {MAX_HEATS:,}")
        if not 1 <= self.period <= 60:  # within which the bath's steps are sound
            raise TuyereError("the furnace gives a row every 1 to 60 s; choose such a period")


def simulate_furnace(options: FurnaceOptions) -> Simulated:
    """Simulate a zinc fuming furnace: heats of about two hours, and lab assays that come late.

    examples:
      tuyere sim furnace --heats 60 --csv heats.csv --lab assays.csv
      tuyere sim furnace --seed 1 --modbus 5020 --speed 60 --fault 2:blocked-feeder
    """
    times = pl.col("time", "reported") + options.first_time
    log = campaign(options).with_columns(times, device=pl.lit(DEVICE))
    recording = replace(to_recording(log.select("time", "device", *SIGNALS)), units=UNITS)
    zinc = log["zinc"].to_numpy().round(3)
    truth = log.select(
        time_column(recording.time, "utc"),
        pl.col("heat").cast(pl.Int64),
        "remaining",
        pl.Series("zinc", zinc, nan_to_null=True),
        pl.col("fault").replace("", None),
    )
    assays = log.drop_nulls("assay").select("reported", "time", "device", zinc="assay")
    return Simulated(recording, truth, assays=assays)


def campaign(options: FurnaceOptions) -> pl.DataFrame:
    """The `SIGNALS`, at a `time` in seconds since the first heat began, and what the PLC does not show.

    The truth is the seconds `remaining`, the per cent of `zinc` in the slag, and the `fault`. A row at which
    the slag was sampled has the lab's `assay`, and the time at which that is `reported`.
    """
    faults = _faults_by_heat(options)
    heats = []
    start = 0.0
    for number in range(1, options.heats + 1):
        # Each heat has its own generator, so that a fault in one leaves the others as they were.
        random = np.random.default_rng([options.seed, number])
        heats.append(_heat(number, start, options.period, faults.get(number, ""), random))
        start = heats[-1]["time"][-1] + options.period
    return pl.concat(heats)


def _faults_by_heat(options: FurnaceOptions) -> dict[int, str]:
    faults = {}
    for text in options.fault:
        heat, _, kind = text.partition(":")
        if not (heat.isdecimal() and 1 <= int(heat) <= options.heats):
            raise TuyereError(
                f"write --fault as a heat from 1 to {options.heats} and a kind, like 1:blocked-feeder"
            )
        if kind not in FAULTS:
            raise TuyereError(f'the furnace has no fault "{kind}"; choose from {", ".join(FAULTS)}')
        if int(heat) in faults:
            raise TuyereError("a heat can have one --fault; give the other to another heat")
        faults[int(heat)] = kind
    return faults


def _heat(number: int, start: float, period: float, fault: str, random: np.random.Generator) -> pl.DataFrame:
    """With the pause that follows it."""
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
    time = start + elapsed
    columns = {
        "time": time,
        "heat": float(number),  # it keeps its number until the next heat starts
        "running": running.astype(float),  # 1 while blowing, 0 while tapping and filling
        "cold_charge": np.r_[charge, idle].round(2),
        "smelting_time": (elapsed / 60 * running).round(2),
        "coal_feed": np.r_[noisy(feed, 0.15), idle].round(1),
        "outlet_temperature": outlet.round(1),
        "flame_brightness": flame.clip(0, 100).round(1),
        "remaining": np.r_[elapsed[blown - 1] - elapsed[:blown], unknown],
        "zinc": np.r_[zinc, unknown],
        "fault": np.where(faulty, fault, ""),
    }
    reported, assay = np.full((2, len(time)), np.nan)
    between = round(ASSAY_EVERY / period)
    for row in [*range(between, blown - between // 3, between), blown - 1]:
        reported[row] = time[row] + round(random.uniform(900, 1800))
        assay[row] = round(float(zinc[row] * random.normal(1, 0.02) + random.normal(0, 0.05)), 2)
    return pl.DataFrame(columns | {"reported": reported, "assay": assay}, nan_to_null=True)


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
