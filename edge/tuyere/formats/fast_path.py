"""The fast path for JSON objects, on which no Python runs for a message.

A `Shape` says where one kind of message keeps its inputs, time and device. From it we declare a msgspec
struct that takes no other kind, decode each message straight into that, and pack the structs into an array.
It answers only for messages that are shaped like one that the general path has read, and come from a
device that the general path has named. Every other message is left to that path.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat, starmap
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from tuyere.block import ABSENT, BAD, MAX_NAME_LENGTH, Floats, Indices, code_of
from tuyere.delivery import Delivery
from tuyere.errors import PayloadError
from tuyere.formats.format import Format
from tuyere.formats.nesting import MAX_DEPTH, ONE_OF_PROBES, dig, flatten
from tuyere.formats.objects import MARKS
from tuyere.formats.presets import PRESETS, Preset
from tuyere.formats.timestamps import LATEST, LocalTime, read_stamp
from tuyere.formats.topics import MAX_TOPICS
from tuyere.model import Input
from tuyere.times import unix_scale

LEFT_OUT = -math.inf  # JSON cannot say this, and null becomes NaN
Scalar = float | int | bool | str | None
KeyPath = tuple[str, ...]
Members = dict[KeyPath, tuple[Any, Any]]  # the type and the default of each
NO_LABEL = None, None  # allows only null
NO_READING = tuple[()], ()  # only []
NO_OBJECT = Scalar, None
LONGEST = 50_000  # bytes; a longer message might hold more fields than are allowed
FAILURES = (msgspec.DecodeError, ValueError, RecursionError)


class Shape(NamedTuple):
    dialect: str  # "json", or a preset
    nested: bool  # a slash in a name leads into an object
    time: str | None
    scale: float | None  # the time's units to a second; None for text
    device: tuple[str, ...]

    @classmethod
    def of(cls, document: dict[str, Any], dialect: str, format: Format) -> "Shape":
        preset = _preset(dialect, format)
        nested = bool(preset.readings) or not any("/" in name for name in document)
        times, devices = (
            [name for name in names if (dig(document, name) if nested else document.get(name)) is not None]
            for names in (preset.time, preset.device)
        )
        stamp = dig(document, times[0]) if times else None
        scale = unix_scale(stamp) if isinstance(stamp, float | int) else None
        # A vendor's name for a device has parts. Otherwise the first field that is there names it.
        device = preset.device if dialect in PRESETS else tuple(devices[:1])
        return cls(dialect, nested, next(iter(times), None), scale, device)

    def likeness(self) -> dict[str, Any]:
        """A document whose vendor is recognised as that of every message of this shape."""
        mark = PRESETS[self.dialect].mark if self.dialect in PRESETS else ""
        return {mark: {}} if mark else {}

    def order(self, document: dict[str, Any], format: Format) -> list[int]:
        """The inputs as a message has them. Each key out of turn costs msgspec a search through them all."""
        start = _preset(self.dialect, format).readings
        place = {name.removeprefix(start and f"{start}/"): j for j, name in enumerate(flatten(document))}
        return sorted(range(len(format.inputs)), key=lambda j: place.get(format.inputs[j].name, len(place)))

    def members(self, inputs: Sequence[Input], format: Format) -> Members:
        """The inputs, then the time and the device; then what only turns other messages away."""
        preset = _preset(self.dialect, format)
        if any(ONE_OF_PROBES.search(it.name) for it in inputs):  # the message's ids name these
            raise ValueError("the general path must read these")
        start = f"{preset.readings}/" if preset.readings else ""
        wanted: list[tuple[str, Any, Any]] = [
            (start + it.name, Scalar if it.text else float | bool | None, LEFT_OUT) for it in inputs
        ]
        if self.time and self.scale:
            usual = msgspec.Meta(ge=0 if self.scale == 1 else 2e8 * self.scale, lt=(LATEST - 1) * self.scale)
            wanted.append((self.time, Annotated[float, usual], LEFT_OUT))
        elif self.time:
            wanted.append((self.time, str, ""))
        wanted += [(name, str | int, "") for name in self.device]
        members: Members = {self._path(name): (kind, default) for name, kind, default in wanted}
        if len(members) < len(wanted) or any(len(name) >= MAX_NAME_LENGTH for name, _, _ in wanted):
            raise ValueError("the general path must read these")
        for chosen, names in ((self.time, preset.time), (next(iter(self.device), None), preset.device)):
            for name in names[: names.index(chosen)] if chosen else names:  # these would count first
                members.setdefault(self._path(name), NO_LABEL)
        for path in list(members):  # the same name, spelt with other objects and slashes
            levels = "/".join(path).split("/")
            for first in range(len(levels) if self.nested else 1):
                for last in range(first + 1 + self.nested, len(levels) + self.nested):
                    other = (*levels[:first], "/".join(levels[first:last]))
                    members.setdefault(other, NO_READING if self.nested else NO_OBJECT)
        for mark in sorted(MARKS - {preset.mark}):
            if mark != "values" or not any(path[0] == mark for path in members):  # Kepware's is a list
                members.setdefault((mark,), NO_OBJECT)
        return members

    def _path(self, name: str) -> KeyPath:
        return tuple(name.split("/")) if self.nested else (name,)


def _preset(dialect: str, format: Format) -> Preset:
    if dialect not in PRESETS:
        return Preset(time=format.time_fields, device=format.device_fields)
    preset = PRESETS[dialect]
    if preset.device and (chosen := format.settings.device_field) and chosen not in preset.device:
        preset = preset._replace(device=(chosen, *preset.device))
    return preset if format.settings.time_field is None else preset._replace(time=format.time_fields)


def struct_of(members: Members) -> tuple[Any, dict[KeyPath, str]]:
    """A struct type, and the dotted attribute that each member becomes. Raises ValueError."""
    inner: dict[str, Members] = {}
    for (key, *rest), how in members.items():
        inner.setdefault(key, {})[tuple(rest)] = how
    fields: list[tuple[str, Any, Any]] = []
    attributes: dict[KeyPath, str] = {}
    for number, (key, below) in enumerate(inner.items()):
        slot = f"m{number}"
        if () not in below and max(map(len, below)) < MAX_DEPTH:
            kind, within = struct_of(below)
            fields.append((slot, kind, kind()))
            attributes |= {(key, *path): f"{slot}.{name}" for path, name in within.items()}
        elif list(below) == [()]:
            fields.append((slot, *below[()]))
            attributes[key,] = slot
        else:
            raise ValueError("the general path must read these")
    rename = {f"m{number}": key for number, key in enumerate(inner)}
    return msgspec.defstruct("Row", fields, rename=rename, frozen=True, gc=False), attributes


class Decoded(NamedTuple):
    """One for each message. Those listed in `slow` hold nothing of use."""

    device: Indices
    time: Floats
    values: Floats
    slow: list[int]
    new_devices: dict[int, object]  # of the slow ones, those that would do if we knew the device of this key
    local: list[float]  # every message's time, if any is a `LocalTime`


class FastPath:
    """Raises ValueError for names that msgspec cannot match, such as one with a quote in it."""

    def __init__(self, shape: Shape, format: Format, example: dict[str, Any]) -> None:
        self.shape = shape
        self._zone = format.context.zone
        order = shape.order(example, format)
        inputs = [format.inputs[j] for j in order]
        self._back = np.argsort(order)
        members = shape.members(inputs, format)
        row, attributes = struct_of(members)
        slots = [attributes[path] for path in members]
        self._decode = msgspec.json.Decoder(row).decode
        self._blank = row()
        self._width = len(inputs)
        self._columns = self._width + bool(shape.time)
        self._stamp = attrgetter(slots[self._width]) if shape.time and not shape.scale else None
        parts = slots[self._columns :][: len(shape.device)]
        self._device = attrgetter(*parts) if parts else None
        self._texts = [(j, attrgetter(slots[j])) for j, signal in enumerate(inputs) if signal.text]
        numeric = [not signal.text for signal in inputs] + ([bool(shape.scale)] if shape.time else [])
        self._numeric = [j for j, wanted in enumerate(numeric) if wanted]
        # A row is packed as a double for each input and the time. Other members take a byte, and no notice.
        self._cells: Callable[[Any], tuple[Any, ...]] = astuple
        if any("." in slot for slot in slots):
            slots = [*slots[: self._columns], slots[0]]  # one more, so that it is always a tuple
            self._cells = attrgetter(*slots)
        cells = "".join("d" if wanted else "?7x" for wanted in numeric)
        self._pack = struct.Struct(f"{cells}{len(slots) - len(numeric)}?0d").pack
        self._known: dict[object, int] = {}

    def learn(self, key: object, device: int) -> None:
        if len(self._known) < MAX_TOPICS:
            self._known[key] = device

    def fits(self, payload: bytes) -> bool:
        return bool(self.read(Delivery([b"+"], [payload])).new_devices)

    def read(self, delivery: Delivery) -> Decoded:
        rows = self._parse(delivery.payloads)
        keys: list[Any] = delivery.topics
        if self._device:
            keys = list(zip(keys, map(self._device, rows), strict=True))
        device = np.fromiter(map(self._known.get, keys, repeat(-1)), np.int32, len(rows))
        table = self._table(rows)
        local: list[float] = []
        if self._stamp:
            table[:, -1] = times = list(map(self._time_of, map(self._stamp, rows)))
            local = times if LocalTime in map(type, times) else []
        values = table.take(self._back, axis=1)
        time = table[:, -1] / (self.shape.scale or 1) if self.shape.time else np.full(len(rows), math.nan)
        valid = np.isfinite(table)
        if np.count_nonzero(valid) == valid.size and device[device.argmin()] >= 0:
            return Decoded(device, time, values, [], {}, local)
        fits = valid[:, : self._width].any(axis=1) & valid[:, self._width :].all(axis=1)
        values = np.where(np.isfinite(values), values, np.where(values == LEFT_OUT, ABSENT, BAD))
        new_devices = {i: keys[i] for i in np.flatnonzero(fits & (device < 0)).tolist()}
        if self._device:  # without the field, something else names the device
            new_devices = {i: key for i, key in new_devices.items() if _is_named(key[1])}
        # Local times are placed in the order of their rows, so all take the same path.
        slow = np.flatnonzero(~fits | (device < 0)).tolist()
        return Decoded(
            device, time, values, list(range(len(rows))) if slow and local else slow, new_devices, local
        )

    def _parse(self, payloads: list[bytes]) -> list[Any]:
        if max(map(len, payloads)) > LONGEST:
            payloads = [payload if len(payload) <= LONGEST else b"" for payload in payloads]
        rows: list[Any] = []
        remaining = map(self._decode, payloads)
        while True:
            try:
                rows.extend(remaining)  # keeps what came before a failure, and goes on after it
                return rows
            except FAILURES:
                rows.append(self._blank)

    def _table(self, rows: list[Any]) -> Floats:
        """A column for each input, then one for the time if the shape has any."""
        try:
            packed = bytearray().join(starmap(self._pack, map(self._cells, rows)))
            table = np.frombuffer(packed).reshape(len(rows), -1)[:, : self._columns]
        except struct.error:  # a null, which only NumPy turns into NaN
            table = np.empty((len(rows), self._columns))
            cells = np.array(list(map(itemgetter(*self._numeric), map(self._cells, rows))), float)
            table[:, self._numeric] = cells.reshape(len(rows), -1)
        for column, text_of in self._texts:
            table[:, column] = list(map(_code, map(text_of, rows)))
        return table

    def _time_of(self, stamp: str) -> float:
        try:
            return read_stamp(stamp, self._zone)
        except PayloadError:
            return math.nan


def _is_named(label: object) -> bool:
    """The last part of a vendor's name lies within its mark, so a message that has it is that vendor's."""
    return (label[-1] if type(label) is tuple else label) != ""


@lru_cache(maxsize=256, typed=True)
def _code(value: Scalar) -> float:
    return LEFT_OUT if value == LEFT_OUT else code_of(value)
