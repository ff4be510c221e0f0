"""Shows predictions and alarms as registers that an HMI can poll, and that nobody can write."""

import math
import re
import struct
import time
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from tuyere import quality
from tuyere.alarms import Alarm, State
from tuyere.block import Floats
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STALE
from tuyere.errors import TuyereError
from tuyere.modbus.server import TcpServer
from tuyere.modbus.values import ADDRESSES, LAYOUTS, Order, reordered
from tuyere.registry import either
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings, Value
from tuyere.times import Duration

POINT = struct.Struct(">HH12sHH")  # quality, alarm state; value, low and high; age, heartbeat
POINT_REGISTERS = POINT.size // 2
MAX_POINTS = 1000
USUAL_STALE_AFTER = 60.0  # seconds, for a model that has no limit on silence
PACED_STEPS = 3  # fewer do not show how often a device reports
STALLED = 10.0  # seconds without an update, after which the loop no longer vouches for the registers
NEVER = 0xFFFF
LARGEST_FLOAT32 = 3.4e38

# An HMI that has lost us often shows zeros, so 0 is "unknown" in both codes.
UNKNOWN, NORMAL, SUPPRESSED = range(3)
QUALITIES = {
    quality.GOOD: 1, quality.OUTSIDE_TRAINING_RANGE: 2, quality.PARTIAL: 3,
    quality.WARMING_UP: 4, quality.NOT_RUNNING: 5, quality.UNRELIABLE: 6,
}  # fmt: skip
JUDGED = (quality.GOOD, quality.OUTSIDE_TRAINING_RANGE, quality.PARTIAL)
STATES = {
    State.SUPPRESSED: SUPPRESSED, State.SHELVED: SUPPRESSED,
    State.CLEARED: 3, State.ACKNOWLEDGED: 4, State.ACTIVE: 5,
}  # fmt: skip


class Point(Struct, kw_only=True, forbid_unknown_fields=True):
    address: Annotated[int, Meta(ge=0, le=ADDRESSES - POINT_REGISTERS)]
    model: str
    device: str
    alarm: str | None = None  # one of the model's; else any alarm of the device counts


class ModbusSinkSettings(SinkSettings, kw_only=True):
    points: Annotated[list[Point], Meta(min_length=1, max_length=MAX_POINTS)]
    listen: str = "127.0.0.1:5020"
    order: Order = "ABCD"
    stale_after: Duration | None = None

    def __post_init__(self) -> None:
        host, _, port = self.listen.rpartition(":")
        if not (re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII) and port.isdecimal() and int(port) < 65_536):
            raise ValueError("listen: write HOST:PORT, like 127.0.0.1:5020")
        for one, following in pairwise(sorted(point.address for point in self.points)):
            if following < one + POINT_REGISTERS:
                raise ValueError(
                    f"points: {one} and {following} overlap; each has {POINT_REGISTERS} registers"
                )


class Arrivals:
    """When one device's readings last reached one model, by the steady clock."""

    def __init__(self, monitor: Monitor, device: int) -> None:
        self.monitor = monitor
        self.device = device
        self.steps = 0
        self.heard_at = -math.inf
        self.grade = quality.MISSING  # of its latest step
        self._valid_at: Floats = np.full(len(monitor.model.inputs), -math.inf)  # for each input

    def follow(self, now: float) -> None:
        history = self.monitor.history
        steps = int(history.written[self.device])
        if steps and steps != self.steps:
            _, rows = history.recent(self.device, max(steps - self.steps, 1))
            valid = np.isfinite(rows[:, : len(self._valid_at)])
            self._valid_at[valid.any(axis=0)] = self.heard_at = now
            self.grade = int(history.quality[self.device])
            if self.grade == quality.GOOD and not valid[-1].any():  # as where every input is optional
                self.grade = quality.MISSING
        self.steps = steps

    def judges(self, alarm: str | None, since: float) -> bool:
        """Whether this alarm, or else the model, has had all the readings that it needs since then."""
        model = self.monitor.model
        limits = not model.outputs  # unlike a trained model, they cannot do without a signal
        if self.grade not in JUDGED or (limits and self.grade != quality.GOOD):
            return False
        lacking = self._valid_at < since
        if alarm is None:  # a device need not have the signal of every limit
            return not (limits and np.isfinite(self._valid_at[lacking]).any())
        if alarm == STALE:
            return True
        expected = partial(self.monitor.pipeline.expects, self.device)
        names = {model.inputs[j].name for j in filter(expected, np.flatnonzero(lacking).tolist())}
        return any(rule.name == alarm and names.isdisjoint(rule.signals) for rule in model.alarms)


class ModbusSink(Sink):
    Settings = ModbusSinkSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        self._points: list[Point] = settings.points
        self._values: dict[tuple[str, str], Value | None] = {(p.model, p.device): None for p in self._points}
        self._arrivals: dict[tuple[str, str], Arrivals] = {}
        self._heartbeat = 0
        self._changed: set[str] = set()  # devices
        self._unknown = bytearray(b"\xff\xff" * (max(p.address for p in self._points) + POINT_REGISTERS))
        for point in self._points:
            self._unknown[2 * point.address : 2 * point.address + 4] = bytes(4)
        self._shown = bytes(self._unknown), -math.inf  # one assignment, since the server's threads read it

    def start(self) -> None:
        where = f"sinks.{self.name}.points"
        for point in self._points:
            if not (monitor := self.context.monitors.get(point.model)):
                raise TuyereError(f"{where}: there is no [models.{point.model}]")
            names = {STALE, *(rule.name for rule in monitor.model.alarms)}
            if point.alarm and point.alarm not in names:
                raise TuyereError(
                    f'{where}: {point.model} has no alarm "{point.alarm}"; choose {either(names)}'
                )
        host, _, port = self.settings.listen.rpartition(":")
        self._server = TcpServer(host.strip("[]"), int(port), self._registers)

    def stop(self) -> None:
        self._server.close()

    def _registers(self, unit: int, address: int) -> bytes:
        shown, at = self._shown
        return shown if time.monotonic() < at + STALLED else bytes(self._unknown)

    def hear_alarm(self, alarm: Alarm) -> None:
        self._changed.add(alarm.key.device)

    def hear_values(self, values: list[Value]) -> None:
        for value in values:
            if (value.model, value.device) in self._values:
                self._values[value.model, value.device] = value

    def send(self) -> None:
        if self._changed:
            self._show([point for point in self._points if point.device in self._changed])

    def tick(self) -> None:
        self._heartbeat = (self._heartbeat + 1) % NEVER
        self._show(self._points)

    def _show(self, points: list[Point]) -> None:
        self._changed.clear()
        now = time.monotonic()
        registers = bytearray(self._shown[0])
        for point in points:
            registers[2 * point.address : 2 * (point.address + POINT_REGISTERS)] = self._block(point, now)
        self._shown = bytes(registers), now

    def _block(self, point: Point, now: float) -> bytes:
        book = self.context.book
        age = math.inf
        grade = quality.MISSING
        numbers = [None, None, None]
        calm = UNKNOWN  # what to show if no alarm stands
        if arrivals := self._follow(point, now):
            age = now - arrivals.heard_at
            stale_after = self._stale_after(arrivals.monitor, arrivals.device)
            if age <= stale_after and not book.reports_silent(point.device):
                grade = arrivals.grade
                numbers = self._numbers(point, arrivals.monitor, arrivals.device)
                if grade == quality.NOT_RUNNING:
                    calm = SUPPRESSED
                elif arrivals.judges(point.alarm, now - stale_after):
                    calm = NORMAL
        owners = point.model, point.model.partition("/")[0]  # all plans of limits raise alarms as one model
        states = [
            STATES[book.standing[key].state]
            for key in book.of_device(point.device)
            if (key.name == point.alarm and key.model in owners)
            or (point.alarm is None and not book.standing[key].advisory)
        ]
        floats = b"".join(_float32(number, self.settings.order) for number in numbers)
        state = max(states, default=calm)
        return POINT.pack(QUALITIES.get(grade, UNKNOWN), state, floats, int(min(age, NEVER)), self._heartbeat)

    def _follow(self, point: Point, now: float) -> Arrivals | None:
        """None until the model has had a reading of the point's device."""
        monitor = self.context.monitors[point.model]
        device = monitor.index.get(point.device)
        if device is None:
            return None
        arrivals = self._arrivals.get((point.model, point.device))
        if not arrivals or (arrivals.monitor, arrivals.device) != (monitor, device):  # as after a push
            arrivals = self._arrivals[point.model, point.device] = Arrivals(monitor, device)
        arrivals.follow(now)
        return arrivals if arrivals.steps else None

    def _stale_after(self, monitor: Monitor, device: int) -> float:
        if self.settings.stale_after is not None:
            return float(self.settings.stale_after)
        if (silence := monitor.model.timing.silence) is None:
            return USUAL_STALE_AFTER
        return monitor.silence.patience(device) if monitor.history.written[device] >= PACED_STEPS else silence

    def _numbers(self, point: Point, monitor: Monitor, device: int) -> list[Any]:
        if value := self._values[point.model, point.device]:
            return [value.value, value.low, value.high]
        _, [latest] = monitor.history.recent(device, 1)
        return [float(latest[-1]) if monitor.history.output else None, None, None]


def _float32(number: float | None, order: Order) -> bytes:
    shown = number if number is not None and abs(number) < LARGEST_FLOAT32 else math.nan
    return reordered(LAYOUTS["float32"].pack(shown), order)
