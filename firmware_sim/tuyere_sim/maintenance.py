"""Two maintenance logs of the same motes: many routine rounds, and few repairs.

Each mote's place has one hidden trouble. It shows in what is done on the rounds, and decides which repairs
work. Only the motes link the two logs: no job is in both.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere_sim.simulation import SimOptions, Simulated, to_recording

TROUBLES = {  # the jobs that suit each, on the rounds and as repairs
    "damp": (
        ("dry the enclosure", "change the desiccant", "clear the drain hole"),
        ("reseal the enclosure", "coat the board", "replace the humidity sensor"),
    ),
    "heat": (
        ("clean the vents", "check the shade", "note the case temperature"),
        ("fit a radiation shield", "fit a high-temperature cell", "move it off the hot wall"),
    ),
    "vibration": (
        ("tighten the bracket", "reseat the connectors", "check the cable ties"),
        ("fit damping mounts", "resolder the header", "fit a locking battery holder"),
    ),
    "interference": (
        ("survey the channels", "aim the antenna", "count the retries"),
        ("change the radio channel", "fit an external antenna", "add a repeater"),
    ),
    "dust": (
        ("wipe the window", "blow out the filter", "brush the contacts"),
        ("fit a sintered filter", "replace the light sensor", "fit a dust hood"),
    ),
    "weak supply": (
        ("measure the battery", "clean the solar panel", "check the sleep current"),
        ("replace the regulator", "fit a larger battery", "lengthen the reporting period"),
    ),
}
LOGS = {"rounds": 30.0, "repairs": 2.5}  # rows a mote, on average
APT = 0.6  # the share of jobs that are chosen to suit the trouble; the others are guesses
NOTES = ("no change", "came back within days", "a little better", "much better", "cured")
YEAR = 365 * 86_400
MAX_MOTES = 10_000


@dataclass(frozen=True)
class MaintenanceOptions(SimOptions):
    log: str = option("which of the two logs to write", "repairs", choices=tuple(LOGS))
    motes: int = option(f"how many, up to {MAX_MOTES}", 300, type=int, metavar="N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.motes <= MAX_MOTES:
            raise TuyereError(f"--motes must be from 1 to {MAX_MOTES:,}")


def simulate_maintenance(options: MaintenanceOptions) -> Simulated:
    """Simulate a year of maintenance on motes, for a recommender. A rating runs from 0, no help, to 4.

    examples:
      tuyere sim maintenance --log rounds --csv rounds.csv
      tuyere sim maintenance --log repairs --csv repairs.csv --truth troubles.csv
    """
    which = list(LOGS).index(options.log)
    jobs = np.array([each[which] for each in TROUBLES.values()])
    trouble = np.random.default_rng([options.seed, 0]).integers(len(TROUBLES), size=options.motes)
    random = np.random.default_rng([options.seed, 1 + which])
    count = round(LOGS[options.log] * options.motes)
    mote = random.integers(options.motes, size=count)
    treats = np.where(random.random(count) < APT, trouble[mote], random.integers(len(TROUBLES), size=count))
    rating = np.where(treats == trouble[mote], random.integers(2, 5, count), random.integers(0, 2, count))
    names = np.array([f"mote-{number + 1:02}" for number in range(options.motes)])
    item = jobs[treats, random.choice(3, count, p=(0.5, 0.3, 0.2))]
    time = options.first_time + np.sort(random.uniform(0, YEAR, count).round())
    log = pl.DataFrame({"user": names[mote], "item": item, "rating": rating, "text": np.array(NOTES)[rating]})
    truth = pl.DataFrame({"user": names, "trouble": np.array(list(TROUBLES))[trouble]})
    return Simulated(to_recording(log.with_columns(time=time, device=pl.lit(""))), truth)
