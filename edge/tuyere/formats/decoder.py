"""From a source's deliveries to blocks of the inputs that models want."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tuyere.block import ABSENT, Block, code_of, number_of
from tuyere.delivery import Delivery, Record
from tuyere.errors import PayloadError
from tuyere.formats.flat import FlatJson, Shape
from tuyere.formats.format import Context
from tuyere.formats.held import INSTANT
from tuyere.formats.reader import Reader
from tuyere.formats.settings import FormatSettings
from tuyere.formats.topics import Topic
from tuyere.model import Input

REST = 20  # deliveries that skip the fast path after one of which it could read nothing
NO_TOPIC = Topic("")


class Decoder:
    """Never raises, whatever the bytes. Each message that gives nothing is counted in `context.drops`."""

    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        self.names = tuple(signal.name for signal in inputs)
        self._texts = [(j, signal.name) for j, signal in enumerate(inputs) if signal.text]
        self._devices, self._drops = context.devices, context.drops
        self._reader = Reader(settings, inputs, context)
        self._flat: FlatJson | None = None
        self._shapes: dict[Shape, FlatJson | None] = {}
        self._resting = 0
        self._arrival = 0.0
        self._start_rows()

    def decode(self, delivery: Delivery, now: float) -> Block:
        if delivery.restarted:
            self._reader.restart()
        block = self._reader.format.read_all(delivery, now)
        if block is not None:
            return self._dated(block, now)
        if (
            self._flat
            and not self._resting
            and delivery.payloads
            and not (delivery.retained or delivery.records)
        ):
            return self._decode_flat(self._flat, delivery, now)
        for position in range(len(delivery.payloads)):
            self._add_message(delivery, position, now)
        for record in delivery.records:
            try:
                self._add(self._reader.finish([record], NO_TOPIC, now), -1)
            except PayloadError as error:
                self._drops[error.reason] += 1
        self._resting = max(self._resting - 1, 0)
        if not self._resting:
            self._choose_shape(delivery)
        return self._dated(self._take_rows(), now)

    def tick(self, now: float) -> Block | None:
        """Call once a second while the source is up. Repeats the readings of senders of changes only."""
        for record in self._reader.tick(now):
            if record.device in self._devices.known:
                self._add_row(record)
        return self._take_rows() if self._device else None

    def _decode_flat(self, flat: FlatJson, delivery: Delivery, now: float) -> Block:
        device, time, values, odd, strangers = flat.read(delivery, now)
        if not odd:
            block = Block(self.names, device, time, values)
            return block if flat.shape.time else self._dated(block, now)
        for position in odd:
            added = self._add_message(delivery, position, now)
            if added and position in strangers and self._reader.takes_flat_json(delivery.topics[position]):
                flat.learn(strangers[position], self._device[-1])
        misfits = len(odd) - len(strangers)
        if 2 * misfits > len(device):
            self._choose_shape(delivery)
            self._resting = REST if self._flat is flat and misfits == len(device) > 1 else 0
        fast = np.delete(np.arange(len(device)), odd)
        order = np.argsort(np.concatenate([fast, self._position]), kind="stable")
        slow = self._take_rows()
        device, time, values = (
            np.concatenate([ours[fast], theirs])[order]
            for ours, theirs in ((device, slow.device), (time, slow.time), (values, slow.values))
        )
        return self._dated(Block(self.names, device, time, values), now)

    def _choose_shape(self, delivery: Delivery) -> None:
        """Set the fast path for messages like the last that gave a row."""
        position = self._position[-1] if self._position else -1
        if position < 0 or not delivery.payloads[position].startswith(b"{"):
            return
        format = self._reader.format
        if self._reader.takes_flat_json(delivery.topics[position]) and (
            shape := Shape.of(delivery.payloads[position], format)
        ):
            if shape not in self._shapes:
                try:
                    self._shapes[shape] = FlatJson(shape, format)
                except ValueError:  # a name that msgspec cannot match, such as one with a quote in it
                    self._shapes[shape] = None
            self._flat = self._shapes[shape]

    def _add_message(self, delivery: Delivery, position: int, now: float) -> bool:
        topic, payload = delivery.topics[position], delivery.payloads[position]
        try:
            self._add(self._reader.read(topic, payload, now, delivery.retained), position)
        except PayloadError as error:
            self._drops[error.reason] += 1
            return False
        return True

    def _add(self, records: list[Record], position: int) -> None:
        valid, problem = not records, None
        for record in records:
            try:
                valid |= self._add_row(record, position)
            except PayloadError as error:  # its device is refused; the others' readings still count
                problem = error
        if problem or not valid:
            raise problem or PayloadError("no-valid-reading")

    def _add_row(self, record: Record, position: int = -1) -> bool:
        """False if no reading is valid. Such a row ends the holds of a known device, but makes no new one."""
        device, time, fields = record
        cells: list[Any] = list(map(fields.get, self.names, repeat(ABSENT)))
        try:
            row = list(map(float, cells))
            plain = math.isfinite(sum(row))
        except (TypeError, ValueError, OverflowError):
            plain = False
        if not plain:
            row = [cell if cell is ABSENT else number_of(cell) for cell in cells]
        for column, name in self._texts:
            if name in fields:
                row[column] = code_of(fields[name])
        valid = plain or any(map(math.isfinite, row))
        if valid or device in self._devices.known:
            self._device.append(self._devices.index(device or ""))
            self._time.append(math.nan if time is None else time)
            self._position.append(position)
            self._values += row
        return valid

    def _start_rows(self) -> None:
        self._device: list[int] = []
        self._time: list[float] = []
        self._values: list[float] = []
        self._position: list[int] = []  # of each row's message in its delivery

    def _take_rows(self) -> Block:
        values = np.array(self._values, float).reshape(len(self._device), len(self.names))
        block = Block(self.names, np.array(self._device, np.int32), np.array(self._time, float), values)
        self._start_rows()
        return block

    def _dated(self, block: Block, now: float) -> Block:
        """Rows that arrive together get times a microsecond apart, so that none looks like a repeat."""
        undated = np.isnan(block.time)
        if count := int(np.count_nonzero(undated)):
            first = self._arrival + INSTANT if now <= self._arrival < now + 1 else now
            block.time[undated] = first + INSTANT * np.arange(count)
            self._arrival = first + INSTANT * (count - 1)
        return block
