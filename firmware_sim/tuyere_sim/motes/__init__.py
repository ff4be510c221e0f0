"""A building full of battery-powered radio motes, and what goes wrong with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tuyere.block import MAX_DEVICES, Floats, code_of
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_sim.motes.faults import FAULTS, Event, draw_events
from tuyere_sim.motes.sensors import DAY, HOUR, SENSORS, healthy_trace, quantised
from tuyere_sim.simulation import MAX_ROWS, SimOptions, Simulated, smooth_noise
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.frames import time_column

MAX_DAYS = 3650
MAX_FAULTS = 100_000
LABEL = "fault"


@dataclass(frozen=True)
class MoteOptions(SimOptions):
    motes: int = option(f"how many, up to {MAX_DEVICES:,}", 10, type=int, metavar="N")
    duration: float = option("how long they run, like 3days", DAY, type=parse_duration, metavar="D")
    period: float = option("the time between a mote's readings", 60.0, type=parse_duration, metavar="D")
    faults: float = option("faults a day for each mote; 0 for normal running", 1.0, type=float, metavar="N")
    only: tuple[str, ...] = option("a kind of fault to keep; may be repeated", (), choices=tuple(FAULTS))
    settle: float = option("no fault starts before this much time", 0.0, type=parse_duration, metavar="D")
    loss: float = option("the share of packets that are lost", 0.01, type=float, metavar="P")
    label: bool = option(f'add a column "{LABEL}" to a CSV file, for `--label {LABEL}`', False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.motes <= MAX_DEVICES:
            raise TuyereError(f"--motes must be from 1 to {MAX_DEVICES:,}")
        if not 0.001 <= self.period <= self.duration <= MAX_DAYS * DAY:
            raise TuyereError(f"--period must be from 1ms to --duration, and that at most {MAX_DAYS}days")
        if self.motes * self.duration / self.period > MAX_ROWS:
            raise TuyereError(f"that is over {MAX_ROWS:,} readings; lower --motes or --duration")
        if not 0 <= self.faults * self.motes * self.duration / DAY <= MAX_FAULTS:
            raise TuyereError(f"--faults must be 0 or more, and give at most {MAX_FAULTS:,} faults in all")
        if not 0 <= self.loss < 1:
            raise TuyereError("--loss must be at least 0 and below 1")


def simulate_motes(options: MoteOptions, events: Sequence[Event] | None = None) -> Simulated:
    """Simulate motes that report temperature, humidity, light, battery voltage and radio strength.

    examples:
      tuyere sim motes --duration 7days --faults 0 --csv normal.csv
      tuyere sim motes --broker mqtt://localhost --speed 60 --truth faults.csv
    """
    rows = int(options.duration / options.period + 1e-6)
    start = options.first_time
    run = [options.seed, int(start)]  # another start gives the same motes another day
    ticks = start + options.period * np.arange(rows)
    weather = smooth_noise(np.random.default_rng([*run, 1]), ticks, 6 * HOUR)
    if events is None:
        events = _random_events(options, rows, np.random.default_rng([*run, 2]))
    own_events = defaultdict(list)
    for event in events:
        own_events[event.mote].append(event)

    names = [*SENSORS, LABEL] if options.label else [*SENSORS]
    phases = np.empty(options.motes)
    parts = []
    for mote in range(options.motes):
        place = np.random.default_rng([options.seed, 3, mote])
        random = np.random.default_rng([*run, 4, mote])
        phases[mote] = place.integers(round(1000 * options.period)) / 1000
        trace = healthy_trace((ticks + phases[mote]).round(3), weather, place, random)
        trace.heard &= random.random(rows) >= options.loss
        label = np.full(rows, code_of("normal"))
        for event in own_events[mote]:
            span = slice(event.row, min(event.row + event.rows, rows))
            FAULTS[event.kind].apply(trace, event.signal or "", span, random)
            label[span] = code_of(event.kind)
        values = np.column_stack([quantised(trace), label])[:, : len(names)]
        columns = trace.time, trace.clock_error, np.full(rows, mote, np.int32), trace.rebooted, values
        parts.append([column[trace.heard] for column in columns])

    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
    sent, error, device, rebooted, values = (np.concatenate(c)[order] for c in zip(*parts, strict=True))
    devices = [f"mote-{mote + 1:02}" for mote in range(options.motes)]
    recording = Recording(
        names,
        values,
        (sent + error).round(3),
        device,
        devices,
        np.arange(len(sent)),
        "utc",
        words={LABEL: {code_of(kind): kind for kind in ["normal", *FAULTS]}} if options.label else {},
        units={name: sensor.unit for name, sensor in SENSORS.items()},
    )
    truth = _truth(events, devices, ticks, phases)
    reboots = frozenset(np.flatnonzero(rebooted).tolist())
    return Simulated(recording, truth, tuple(names[len(SENSORS) :]), sent, reboots)


def _random_events(options: MoteOptions, rows: int, random: np.random.Generator) -> list[Event]:
    open_rows = range(int(np.ceil(options.settle / options.period)), rows)
    count = random.poisson(options.faults * options.motes * len(open_rows) * options.period / DAY)
    return draw_events(count, options.only or tuple(FAULTS), options.motes, open_rows, random)


def _truth(events: Sequence[Event], devices: list[str], ticks: Floats, phases: Floats) -> pl.DataFrame:
    """`start` and `end` are the true times of a fault's first and last readings."""
    first = np.array([ticks[event.row] + phases[event.mote] for event in events])
    last = np.array([ticks[: event.row + event.rows][-1] + phases[event.mote] for event in events])
    return pl.DataFrame(
        [
            pl.Series("device", [devices[event.mote] for event in events], pl.String),
            pl.Series("signal", [event.signal for event in events], pl.String),
            pl.Series("kind", [event.kind for event in events], pl.String),
            time_column(first.round(3), "utc").alias("start"),
            time_column(last.round(3), "utc").alias("end"),
        ]
    ).sort("start", "device")
