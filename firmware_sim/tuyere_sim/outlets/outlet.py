"""The flags that say where readings go, and what every live outlet does: it sends each row at its time."""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import format_duration
from tuyere_sim.simulation import Simulated
from tuyere_trainer.modelling.groups import usual_gap
from tuyere_trainer.outputs import check_writable

log = logging.getLogger(__name__)

WALL_CLOCK_EPOCH = datetime(1970, 1, 1)
UNNAMED = "recording"  # the device of a table that names none
PROGRESS_EVERY = 10.0  # seconds

Cue = tuple[float, Callable[[], None]]  # what to do once the readings have reached this time


def parse_speed(text: str) -> float:
    try:
        return math.inf if text == "max" else float(text.removesuffix("x"))
    except ValueError:
        raise TuyereError(f'"{text}" is not a speed; write a number, or max') from None


@dataclass(frozen=True)
class OutletOptions:
    csv: Path | None = option(
        "write a table here (default: standard output)", None, type=Path, metavar="FILE"
    )
    broker: str | None = option("publish to this MQTT broker, like mqtt://localhost", None, metavar="URL")
    topic: str = option("the topic, in which + stands for the device", "sim/+/state")
    serial: str | None = option("write lines to this port; `pty` makes one", None, metavar="PORT")
    lines: str = option("what a serial line looks like", "json", choices=("json", "csv", "name:value"))
    modbus: str | None = option(
        "be a PLC: TCP on [HOST:]NUMBER, or RTU on a serial port or `pty`",
        None,
        nargs="?",
        const="5020",
        metavar="WHERE",
    )
    link: Path | None = option("a fixed path that leads to the `pty`", None, type=Path, metavar="PATH")
    baud: int = option("of a serial port", 115_200, type=int, metavar="N")
    speed: float | None = option(
        "times faster than life, or max (default: 1)", None, type=parse_speed, metavar="X"
    )
    truth: Path | None = option("write the ground truth here", None, type=Path, metavar="FILE")
    lab: Path | None = option("furnace: write the lab's assays here", None, type=Path, metavar="FILE")
    gateway: str | None = option(
        "furnace: send assays, late, to the agent of this name", None, metavar="NAME"
    )
    lab_broker: str | None = option(
        "furnace: the broker for --gateway (default: --broker)", None, metavar="URL"
    )

    def __post_init__(self) -> None:
        if sum(map(bool, (self.csv, self.broker, self.serial, self.modbus))) > 1:
            raise TuyereError("choose one of --csv, --broker, --serial and --modbus")
        if not (self.pace >= 1e-6 and self.baud > 0):
            raise TuyereError("--speed and --baud must be above 0")
        if "#" in self.topic or not self.topic or self.topic.count("+") > 1:
            raise TuyereError("write --topic with one + for the device, like sim/+/state")
        if self.link and "pty" not in (self.serial, self.modbus):
            raise TuyereError("--link goes with --serial pty or --modbus pty")
        if self.gateway and not (self.live and (self.lab_broker or self.broker)):
            raise TuyereError("--gateway goes with --broker, or with another live outlet and --lab-broker")
        if len({path.resolve() for path in self.files}) < len(self.files):
            raise TuyereError("--csv, --truth and --lab each need a file of their own")
        for path in self.files:
            if not path.exists() or path.is_dir():  # else it may be a pipe, which is welcome
                check_writable(path, ())

    @property
    def pace(self) -> float:
        if self.speed is None:
            return 1.0 if self.live else math.inf
        return self.speed

    @property
    def live(self) -> bool:
        return bool(self.broker or self.serial or self.modbus)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.csv, self.truth, self.lab) if path]


def elapsed(times: Floats) -> Floats:
    """Seconds since the first row. Where time steps back, as at a new batch, one usual gap passes."""
    gaps = np.diff(times, prepend=times[:1])
    if (gaps >= 0).all():
        since: Floats = times - times[:1]
        return since
    return np.where(gaps < 0, usual_gap(gaps), gaps).cumsum()


class Outlet(ExitStack):
    """Open from when it is made until it is closed. It loses nothing: `send` waits for the far end."""

    def __init__(self, simulated: Simulated, options: OutletOptions) -> None:
        super().__init__()
        self.simulated = simulated
        self.options = options
        self.recording = recording = simulated.recording
        if simulated.labels:
            names = [name for name in recording.names if name not in simulated.labels]
            self.recording = replace(recording, names=names, values=recording.columns(names))
        for name in ("time", "device"):
            if name in recording.names:
                raise TuyereError(
                    f'an agent would take the column "{name}" for the {name}; add --ignore {name}'
                )
        self.devices = [name or UNNAMED for name in recording.devices]
        self.stopping = threading.Event()  # another thread may set this, to end any wait
        self.source_settings = ""  # the table by which an agent reads this outlet, where flags cannot say it
        self._spellings = [recording.words.get(name, {}) for name in self.recording.names]

    def play(self, cues: Iterable[Cue] = (), progress: bool = True) -> None:
        """Returns when the far end has every row, or when `stopping` is set. `cues` are in order."""
        times = self.recording.time
        due = elapsed(times if self.simulated.sent is None else self.simulated.sent) / self.options.pace
        coming = deque(cues)
        self.begin()
        start = time.monotonic()
        told = 0.0
        for row in range(len(due)):
            now = time.monotonic() - start
            if self.stopping.is_set() or (due[row] > now and self.stopping.wait(due[row] - now)):
                return
            self.send(row)
            while coming and (coming[0][0] <= times[row] or row == len(due) - 1):
                _, act = coming.popleft()
                act()
            if progress and now > told + PROGRESS_EVERY:
                told = now
                left = format_duration(max(due[-1] - now, now * (len(due) / (row + 1) - 1)))
                log.info("Sent %s of %s rows; %s left.", f"{row + 1:,}", f"{len(due):,}", left)
        self.finish()

    def begin(self) -> None:
        """Wait until the far end can hear."""

    @abstractmethod
    def send(self, row: int) -> None: ...

    def finish(self) -> None:
        """Wait until the far end has everything."""

    def message(self, row: int) -> dict[str, float | str | None]:
        """What replay sees in this row: an absent reading is left out, and a bad one is None."""
        recording = self.recording
        seconds = float(recording.time[row])
        fields: dict[str, float | str | None] = {"time": seconds}
        if recording.clock == "local":  # still without an offset, so that it stays a wall-clock time
            fields["time"] = (WALL_CLOCK_EPOCH + timedelta(seconds=seconds)).isoformat()
        values = recording.values[row].tolist()
        for name, spelling, value in zip(recording.names, self._spellings, values, strict=True):
            if value in spelling and value != math.inf:
                fields[name] = spelling[value]
            elif math.isfinite(value):
                fields[name] = int(value) if value.is_integer() and abs(value) < 2**52 else value
            elif math.isinf(value):
                fields[name] = None
        return fields
