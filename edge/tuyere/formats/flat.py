"""The fast path for flat JSON objects, on which no Python runs for a message.

It answers only for messages that are shaped like one that the general path has read, and come from a
device that the general path has named. Every other message is left to that path.
"""

import math
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tuyere.block import ABSENT, BAD, Floats, Indices, code_of
from tuyere.delivery import Delivery
from tuyere.errors import PayloadError
from tuyere.formats.clock import LATEST, read_time
from tuyere.formats.format import Format
from tuyere.formats.objects import MARKS
from tuyere.formats.topics import MAX_TOPICS
from tuyere.times import unix_scale

LONGEST = 50_000  # bytes; a longer message might hold more fields than are allowed
LEFT_OUT = -math.inf  # JSON cannot say this, and null becomes NaN
FAILURES = (msgspec.DecodeError, ValueError, RecursionError)
Scalar = float | int | bool | str | None


class Shape(NamedTuple):
    time: str | None = None  # the field that holds it
    time_is_text: bool = False
    device: str | None = None

    @classmethod
    def of(cls, payload: bytes, format: Format) -> "Shape | None":
        try:
            members = msgspec.json.decode(payload, type=dict[str, Any])
        except FAILURES:
            return None
        time, device = (
            next((name for name in names if members.get(name) is not None), None)
            for names in (format.time_fields, format.device_fields)
        )
        return cls(time, isinstance(members.get(time or ""), str), device)


class Rows(NamedTuple):
    """One for each message. Those listed in `odd` hold nothing of use."""

    device: Indices
    time: Floats
    values: Floats
    odd: list[int]
    strangers: dict[int, object]  # of the odd ones, those that would do if we knew the device of this key


class FlatJson:
    def __init__(self, shape: Shape, format: Format) -> None:
        self.shape, self._zone, inputs = shape, format.context.zone, format.inputs
        members: dict[str, tuple[Any, Any]] = {}
        if shape.time:
            members[shape.time] = (str, "") if shape.time_is_text else (float, LEFT_OUT)
        for signal in inputs:
            members[signal.name] = (Scalar if signal.text else float | bool | None, LEFT_OUT)
        if shape.device:
            members[shape.device] = (str | int, "")
        # The rest only turn away messages that the general path would read differently.
        for chosen, names in ((shape.time, format.time_fields), (shape.device, format.device_fields)):
            for name in names[: names.index(chosen)] if chosen else names:
                members.setdefault(name, (None, None))
        for name in MARKS | {name[:i] for name in members for i, c in enumerate(name) if c == "/"}:
            members.setdefault(name, (Scalar, None))
        slot = {name: f"m{i}" for i, name in enumerate(members)}
        row = msgspec.defstruct(
            "Row", [(slot[name], *how) for name, how in members.items()],
            rename={short: name for name, short in slot.items()}, gc=False,
        )  # fmt: skip
        self._decode, self._blank = msgspec.json.Decoder(row).decode, row()
        self._time = attrgetter(slot[shape.time]) if shape.time else None
        self._device = attrgetter(slot[shape.device]) if shape.device else None
        self._texts = [(j, attrgetter(slot[it.name])) for j, it in enumerate(inputs) if it.text]
        self._numeric = [j for j, signal in enumerate(inputs) if not signal.text]
        self._numbers = attrgetter(*[slot[inputs[j].name] for j in self._numeric] or ["m0"])
        self._known: dict[object, int] = {}

    def learn(self, key: object, device: int) -> None:
        if len(self._known) < MAX_TOPICS:
            self._known[key] = device

    def read(self, delivery: Delivery, now: float) -> Rows:
        count, rows = len(delivery.payloads), self._parse(delivery.payloads)
        keys: list[Any] = delivery.topics
        if self._device:
            keys = list(zip(keys, map(self._device, rows), strict=True))
        device = np.fromiter(map(self._known.get, keys, repeat(-1)), np.int32, count)
        values, time = self._values(rows), self._times(rows, now)
        valid = np.isfinite(values)
        whole = valid.all()
        if whole and device.min() >= 0 and not (self._time and math.isnan(time.sum())):
            return Rows(device, time, values, [], {})
        if not whole:
            values = np.where(valid, values, np.where(values == LEFT_OUT, ABSENT, BAD))
        fits = valid.any(axis=1) & ~np.isnan(time) if self._time else valid.any(axis=1)
        strangers = {i: keys[i] for i in np.flatnonzero(fits & (device < 0)).tolist()}
        if self._device:  # without the field, something else names the device
            strangers = {i: key for i, key in strangers.items() if key[1] != ""}
        return Rows(device, time, values, np.flatnonzero(~fits | (device < 0)).tolist(), strangers)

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

    def _values(self, rows: list[Any]) -> Floats:
        count, width = len(rows), len(self._numeric)
        cells = map(self._numbers, rows)
        numbers = np.fromiter(chain.from_iterable(cells) if width > 1 else cells, float, count * width)
        if not self._texts:
            return numbers.reshape(count, width)
        values = np.empty((count, width + len(self._texts)))
        values[:, self._numeric] = numbers.reshape(count, width)
        for column, text_of in self._texts:
            values[:, column] = np.fromiter(map(_code, map(text_of, rows)), float, count)
        return values

    def _times(self, rows: list[Any], now: float) -> Floats:
        """NaN where there is none, or none that can be read."""
        if not self._time:
            return np.full(len(rows), math.nan)
        stamps = list(map(self._time, rows))
        if not self.shape.time_is_text:
            least, most = min(stamps), max(stamps)
            scale = unix_scale(most)
            if least >= 0 and most / scale < LATEST and unix_scale(least) == scale:
                time = np.array(stamps)
                return time if scale == 1 else time / scale
        times = dict.fromkeys(stamps, math.nan)
        for stamp in times:
            try:  # noqa: SIM105 - `suppress` would cost as much as the parsing
                times[stamp] = read_time(stamp, self._zone, now)
            except PayloadError:
                pass
        return np.fromiter(map(times.__getitem__, stamps), float, len(rows))


@lru_cache(maxsize=256, typed=True)
def _code(value: Scalar) -> float:
    return LEFT_OUT if value == LEFT_OUT else code_of(value)
