"""`tuyere sim play`: any table, as if its device were sending it."""

import time
from dataclasses import dataclass, fields, replace
from pathlib import Path

from tuyere.options import option
from tuyere_sim.outlets.outlet import elapsed
from tuyere_sim.simulation import Simulated
from tuyere_trainer.tables import Roles, TableOptions, announce, read_tables


@dataclass(frozen=True)
class PlayOptions(TableOptions):
    model: Path | None = option("read the tables as this model's were read", None, type=Path, metavar="MODEL")
    batch: str | None = option("a column within whose every value time is in order", None, metavar="COL")
    now: bool = option("move the times so that the first is now", False)


def read_recording(files: list[Path], options: PlayOptions) -> Simulated:
    """Play a recording with its own times, so that an agent sees what `tuyere replay` sees.

    examples:
      tuyere sim play last-week.csv --broker mqtt://localhost --speed 60
      tuyere sim play last-week.csv --serial pty --link /tmp/mote --speed max
    """
    flags = {field.name: getattr(options, field.name) for field in fields(TableOptions)}
    given = {name: value for name, value in flags.items() if value}
    if options.model:
        from tuyere.engine import load_model
        from tuyere_trainer.training import read_for

        recording = read_for(load_model(options.model), files, **given)
    else:
        recording = read_tables(files, TableOptions(**given), Roles(batch=options.batch))
    announce(recording)
    if options.now:
        recording = replace(recording, time=int(time.time()) + elapsed(recording.time), clock="utc")
    return Simulated(recording)
