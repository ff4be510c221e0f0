"""What a live outlet is, and a row as a message."""

import math
import threading
from abc import abstractmethod
from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere_trainer.tables import Recording

WALL_CLOCK_EPOCH = datetime(1970, 1, 1)
UNNAMED = "recording"  # the device of a table that names none


def usual_gap(gaps: Floats) -> float:
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


class Outlet(ExitStack):
    """Open from when it is made until it is closed. It loses nothing: `send` waits for the far end."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        if "time" in recording.names or "device" in recording.names:
            name = "time" if "time" in recording.names else "device"
            raise TuyereError(f'an agent would take the column "{name}" for the {name}; add --ignore {name}')
        self.recording = recording
        self.devices = [name or UNNAMED for name in recording.devices]
        self.stopping = threading.Event()  # another thread may set this, to end any wait
        self._spellings = [recording.words.get(name, {}) for name in recording.names]

    def source_settings(self) -> str:
        """The table by which an agent reads this outlet, where flags cannot say it."""
        return ""

    def begin(self) -> None:
        """Wait until the far end can hear."""

    @abstractmethod
    def send(self, row: int) -> None: ...

    def reboot(self) -> None:
        """The device that sends the next row has just started."""

    def finish(self) -> None:
        """Wait until the far end has everything."""

    def message(self, row: int) -> dict[str, float | str | None]:
        """What replay sees in this row: an absent reading is left out, and a bad one is None."""
        recording = self.recording
        time = float(recording.time[row])
        fields: dict[str, float | str | None] = {"time": time}
        if recording.clock == "local":  # still without an offset, so that it stays a wall-clock time
            fields["time"] = (WALL_CLOCK_EPOCH + timedelta(seconds=time)).isoformat()
        values = recording.values[row].tolist()
        for name, spelling, value in zip(recording.names, self._spellings, values, strict=True):
            if value in spelling and value != math.inf:
                fields[name] = spelling[value]
            elif math.isfinite(value):
                fields[name] = int(value) if value.is_integer() and abs(value) < 2**52 else value
            elif math.isinf(value):
                fields[name] = None
        return fields
