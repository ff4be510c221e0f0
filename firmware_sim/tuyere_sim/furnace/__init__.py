"""A zinc fuming furnace: heats of about two hours, their instrument readings, lab assays and the truth."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_sim.furnace.heats import FAULTS, UNITS, campaign, heats
from tuyere_sim.simulation import Assays, SimOptions, Simulated, to_recording
from tuyere_trainer.tables.frames import time_column

__all__ = ["FAULTS", "FurnaceOptions", "campaign", "heats", "simulate_furnace"]

MAX_HEATS = 2000
DEVICE = "furnace"


@dataclass(frozen=True)
class FurnaceOptions(SimOptions):
    heats: int = option(f"how many, up to {MAX_HEATS}", 60, type=int, metavar="N")
    period: float = option("the time between readings", 10.0, type=parse_duration, metavar="D")
    fault: tuple[str, ...] = option(
        f"give a heat a fault, one of {', '.join(FAULTS)}; may be repeated", (), metavar="HEAT:KIND"
    )


def simulate_furnace(options: FurnaceOptions) -> Simulated:
    """Simulate a zinc fuming furnace: heats of about two hours, and lab assays that come late.

    examples:
      tuyere sim furnace --heats 60 --csv heats.csv --lab assays.csv
      tuyere sim furnace --seed 1 --modbus 5020 --speed 60 --fault 2:blocked-feeder
    """
    if not 1 <= options.heats <= MAX_HEATS:
        raise TuyereError(f"--heats must be from 1 to {MAX_HEATS:,}")
    faults = dict(_parse_fault(text, options.heats) for text in options.fault)
    if len(faults) < len(options.fault):
        raise TuyereError("a heat can have one --fault; give the other to another heat")
    log = campaign(options.heats, options.seed, options.period, faults)
    start = options.first_time
    time = start + log.time
    recording = to_recording(pl.DataFrame(log.signals).with_columns(time=time, device=pl.lit(DEVICE)))
    recording = replace(recording, units={name: unit for name, unit in UNITS.items() if unit})
    truth = pl.DataFrame(
        [
            time_column(time, "utc"),
            pl.Series("heat", log.signals["heat"]).cast(pl.Int64),
            pl.Series("remaining", log.remaining, nan_to_null=True),
            pl.Series("zinc", log.zinc.round(3), nan_to_null=True),
            pl.Series("fault", log.fault).replace("", None),
        ]
    )
    reported, sampled, zinc = np.array(sorted((a.reported, a.sampled, a.zinc) for a in log.assays)).T
    assays = Assays("zinc", np.zeros(len(zinc), np.int32), start + sampled, start + reported, zinc)
    return Simulated(recording, truth, assays=assays)


def _parse_fault(text: str, heats: int) -> tuple[int, str]:
    heat, _, kind = text.partition(":")
    if not (heat.isdecimal() and 1 <= int(heat) <= heats):
        raise TuyereError(f"write --fault as a heat from 1 to {heats} and a kind, like 1:blocked-feeder")
    return int(heat), kind
