"""Shows predictions and alarms as registers that an HMI can poll, and that nobody can write."""

import math
import re
import struct
import time
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Meta, Struct

from tuyere import quality
from tuyere.alarms import Alarm, State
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
STALLED = 10.0  # seconds without an update, after which the loop no longer vouches for the registers
NEVER = 0xFFFF
LARGEST_FLOAT32 = 3.4e38

# An HMI that has lost us often shows zeros, so 0 is "unknown" in both codes.
UNKNOWN, NORMAL = 0, 1
QUALITIES = {
    quality.GOOD: 1, quality.OUTSIDE_TRAINING_RANGE: 2, quality.PARTIAL: 3,
    quality.WARMING_UP: 4, quality.NOT_RUNNING: 5,
}  # fmt: skip
JUDGED = (quality.GOOD, quality.OUTSIDE_TRAINING_RANGE, quality.PARTIAL, quality.NOT_RUNNING)
STATES = {State.SUPPRESSED: 2, State.SHELVED: 2, State.CLEARED: 3, State.ACKNOWLEDGED: 4, State.ACTIVE: 5}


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


class ModbusSink(Sink):
    Settings = ModbusSinkSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        self._points: list[Point] = settings.points
        self._values: dict[tuple[str, str], Value | None] = {(p.model, p.device): None for p in self._points}
        self._heard: dict[tuple[str, str], tuple[int, float]] = {}  # its count of steps, and since when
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
        monitor = self.context.monitors[point.model]
        device = monitor.index.get(point.device)
        age = math.inf
        grade = quality.MISSING
        numbers = [None, None, None]
        if device is not None and (steps := int(monitor.history.written[device])):
            key = point.model, point.device
            if key not in self._heard or self._heard[key][0] != steps:
                self._heard[key] = steps, now
            age = now - self._heard[key][1]
            if age <= self._stale_after(monitor, device):
                grade = int(monitor.history.quality[device])
                numbers = self._numbers(point, monitor, device)
        states = [
            STATES[self.context.book.standing[key].state]
            for key in self.context.book.of_device(point.device)
            if point.alarm is None or (key.model, key.name) == (point.model, point.alarm)
        ]
        state = max(states, default=NORMAL if grade in JUDGED else UNKNOWN)
        floats = b"".join(_float32(number, self.settings.order) for number in numbers)
        return POINT.pack(QUALITIES.get(grade, UNKNOWN), state, floats, int(min(age, NEVER)), self._heartbeat)

    def _stale_after(self, monitor: Monitor, device: int) -> float:
        if self.settings.stale_after is not None:
            return float(self.settings.stale_after)
        return USUAL_STALE_AFTER if monitor.model.timing.silence is None else monitor.silence.patience(device)

    def _numbers(self, point: Point, monitor: Monitor, device: int) -> list[Any]:
        if value := self._values[point.model, point.device]:
            return [value.value, value.low, value.high]
        _, [latest] = monitor.history.recent(device, 1)
        return [float(latest[-1]) if monitor.history.output else None, None, None]


def _float32(number: float | None, order: Order) -> bytes:
    shown = number if number is not None and abs(number) < LARGEST_FLOAT32 else math.nan
    return reordered(LAYOUTS["float32"].pack(shown), order)
