"""The tag map, and the way to the devices."""

import math
from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tuyere.modbus import values
from tuyere.modbus.client import Route, address_of
from tuyere.modbus.values import ADDRESSES, BIT_TABLES, MOST_REGISTERS, Order, Table, Type
from tuyere.sources.source import SourceSettings
from tuyere.times import Duration

MAX_TAGS = 100_000  # counted over all devices
MAX_WAIT = 86_400
TIME = "time"

UnitId = Annotated[int, Meta(ge=0, le=255)]


class Tag(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    address: Annotated[int, Meta(ge=0)]
    table: Table = "holding"
    type: Type | Literal["text"] | None = None  # a guess between int16 and uint16 would show only below zero
    registers: Annotated[int, Meta(ge=1, le=MOST_REGISTERS)] | None = None  # of text
    order: Order | None = None
    bit: Annotated[int, Meta(ge=0)] | None = None
    scale: float = 1.0
    offset: float = 0.0
    invalid: list[int | float] = []  # raw values by which the device says that it has no reading
    unit: UnitId | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        if (self.type == "text") != bool(self.registers):
            raise ValueError(f'the tag "{self.name}" needs both type = "text" and its registers, or neither')
        if self.table in BIT_TABLES:
            if self.type or self.bit is not None:
                raise ValueError(f'the tag "{self.name}" is a single bit; leave out its type and bit')
        elif self.type == "text":
            if self.bit is not None or self.invalid or (self.scale, self.offset) != (1, 0):
                raise ValueError(f'the tag "{self.name}" is text; leave out bit, scale, offset and invalid')
        elif self.bit is not None:
            self.type = self.type or "uint16"
            if "float" in self.type or self.bit >= 16 * self.length:
                raise ValueError(f'the tag "{self.name}" is a {self.type}, which has no bit {self.bit}')
        elif not self.type:
            raise ValueError(f'the tag "{self.name}" needs a type, such as int16, uint16 or float32')
        if self.end > ADDRESSES:
            raise ValueError(f'the tag "{self.name}" lies past 65535; register 400001 is holding address 0')
        if not (self.scale and math.isfinite(self.scale + self.offset)):
            raise ValueError(f'the tag "{self.name}" needs a finite scale and offset, and a scale besides 0')
        if self.invalid and self.type and self.type != "text":
            try:
                self.invalid = [values.as_read(number, self.type) for number in self.invalid]
            except (OverflowError, ValueError):
                raise ValueError(
                    f'the tag "{self.name}" is a {self.type}, which cannot hold one of its invalid values;'
                    " give them as they are before scaling"
                ) from None

    @property
    def length(self) -> int:
        return values.registers_in(self.type) if self.type and self.type != "text" else self.registers or 1

    @property
    def end(self) -> int:
        return self.address + self.length

    def value(self, reply: bytes, first: int) -> float | str | None:
        """From a reply that begins at address `first`. None is a bad reading."""
        at = self.address - first
        raw: float
        if self.type:
            data = reply[2 * at : 2 * (at + self.length)]
            order = self.order or "ABCD"
            if self.type == "text":
                return values.decode_text(data, order) or None
            raw = values.decode(data, self.type, order)
        else:
            raw = reply[at // 8] >> at % 8 & 1
        if raw in self.invalid or not math.isfinite(raw):
            return None
        if self.bit is not None:
            raw = int(raw) >> self.bit & 1
        if self.scale == 1 and not self.offset:
            return raw
        return float(f"{raw * self.scale + self.offset:.15g}")  # 0.3 rather than 0.30000000000000004


class ModbusSettings(SourceSettings, kw_only=True):
    tags: Annotated[list[Tag], Meta(min_length=1)]
    url: str | None = None
    port: str | None = None
    baud: Annotated[int, Meta(gt=0, le=50_000_000)] = 9600
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: Literal[1, 2] = 1
    unit: UnitId = 1
    devices: dict[str, UnitId] = {}  # each has every tag that names no device
    order: Order = "ABCD"
    every: Duration = Duration(1)
    timeout: Duration = Duration(0.5)
    gap: Annotated[int, Meta(ge=0)] = 0  # unused addresses that one request may span

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.url) == bool(self.port) or "://" in (self.port or ""):
            raise ValueError('give either url = "tcp://HOST:502" or a serial port = "/dev/ttyUSB0"')
        if self.url:
            address_of(self.url)
        if not (0.001 <= self.every <= MAX_WAIT and 0.001 <= self.timeout <= MAX_WAIT):
            raise ValueError("every and timeout must be from 1ms to 24h")
        if sum(1 if tag.device else len(self.devices) or 1 for tag in self.tags) > MAX_TAGS:
            raise ValueError(f"a source reads at most {MAX_TAGS:,} tags")
        for tag in self.tags:
            if self.devices and tag.device and tag.device not in self.devices:
                raise ValueError(f'the tag "{tag.name}" is of "{tag.device}", which is not among the devices')
        tags = self.placed_tags()
        self.check_device_names()
        [((_, name), times)] = Counter((tag.device, tag.name) for tag in tags).most_common(1)
        if times > 1:
            raise ValueError(f'a device has the tag "{name}" twice; rename one, or give each its device')
        if self.route.rtu and any(tag.unit == 0 for tag in tags):
            raise ValueError("on RTU, unit 0 is a broadcast that nobody answers; give the device's own unit")

    @property
    def route(self) -> Route:
        return Route(self.url or self.port or "", self.baud, self.parity, self.stop_bits)

    @property
    def signals(self) -> list[str] | None:
        return None if self.gather else [tag.name for tag in self.tags]

    def expected_devices(self, source: str) -> list[str]:
        return list(dict.fromkeys(self.row_name(tag.device, source) for tag in self.placed_tags()))

    def placed_tags(self) -> list[Tag]:
        """One for each device that has it, with its unit and order filled in."""
        everyone: list[str | None] = [*self.devices] or [self.device]
        return [
            replace(
                tag,
                device=device,
                unit=self.devices.get(device or "", self.unit) if tag.unit is None else tag.unit,
                order=tag.order or self.order,
            )
            for tag in self.tags
            for device in ([tag.device] if tag.device else everyone)
        ]
