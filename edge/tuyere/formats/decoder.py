"""From a source's deliveries to blocks of the inputs that models want."""

import json
import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from tuyere.block import ABSENT, BAD, Block, code_of, number_of
from tuyere.delivery import Delivery
from tuyere.errors import PayloadError
from tuyere.formats.fast_path import FAILURES, FastPath, Shape
from tuyere.formats.format import Context, DevicePayloadError
from tuyere.formats.numbers import WrittenNumbers
from tuyere.formats.reader import OLDEST_RETAINED, MessageReader, Row
from tuyere.formats.sample import Sample
from tuyere.formats.settings import FormatSettings, is_name
from tuyere.formats.timestamps import INSTANT, LocalTime, arrival_after
from tuyere.formats.topics import NO_TOPIC
from tuyere.formats.unread import ADVICE, HARMLESS, SEARCHED, Stranger, Unread, UnreadLog, is_noise
from tuyere.model import Input

REST = 200  # messages for which the fast path is left alone, after it was found not to fit
# Drops that only a change of settings mends, and which the log therefore tells of once.
LOGGED = ("bad-time", "no-header", "no-payload-formatter", "not-in-layout", "too-many-devices")


class Decoder:
    """Never raises, whatever the bytes. Each message that gives nothing is counted in `context.drops`."""

    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        self._context = context
        self._devices = context.devices
        context.to_log = set(LOGGED)
        self._written = WrittenNumbers()
        self._retained: Block | None = None
        self._unread = UnreadLog()
        self._sample = Sample()
        self._reader = MessageReader(settings, inputs, context)
        self._arrival = 0.0
        self._start_rows()
        self.want(inputs)

    def want(self, inputs: Sequence[Input]) -> None:
        """Change the inputs. What has been learnt of the source is kept: headers, births and held values."""
        self._reader.want(inputs)
        self.names = tuple(signal.name for signal in inputs)
        self._unread.want(self.names)
        self._columns = {it.name: (j, code_of if it.text else number_of) for j, it in enumerate(inputs)}
        self._blank = array("d", [ABSENT]) * len(inputs)
        self._all_numeric = not any(signal.text for signal in inputs)
        self._pick = itemgetter(*self.names or [""])
        self._fast_path: FastPath | None = None
        self._shapes: dict[Shape, FastPath | None] = {}
        self._resting = 0

    def decode(self, delivery: Delivery, now: float) -> Block:
        self._sample.offer(delivery, now)
        if delivery.restarted:
            self._reader.restart()
        block = self._reader.format.read_all(delivery, now)
        if block is not None:
            return self._dated(block, now)
        if delivery.retained:
            return self._decode_retained(delivery, now)
        if self._fast_path and delivery.payloads and not delivery.records:
            return self._decode_fast(self._fast_path, delivery, now)
        self._add_messages(delivery, range(len(delivery.payloads)), now)
        self._resting -= len(delivery.payloads)
        if self._resting <= 0 and self._position:
            self._choose_shape(delivery, now)
        for record in delivery.records:
            try:
                self._add(self._reader.finish([record], NO_TOPIC, now))
            except PayloadError as error:
                self._context.count(error.reason)
                if error.reason not in HARMLESS:
                    self._note_unread(record.device or self._context.source, error.reason, record.fields)
        return self._dated(self._take_rows(), now)

    def tick(self, now: float) -> Block | None:
        """Call once a second while the source is up. Repeats the readings of senders of changes only."""
        self._add(self._reader.tick(now), message=False)
        return self._take_rows() if self._device else None

    def take_retained(self) -> Block | None:
        """Call after decoding a retained delivery, and use it first: the rows that are undated or old."""
        block = self._retained
        self._retained = None
        return block

    def take_unread(self) -> dict[str, Unread]:
        """What has given no row since the last call, by the name that its device would have had."""
        return self._unread.take()

    def names_seen(self) -> tuple[set[str], set[str]]:
        """The signals and the devices of recent messages, wanted or not. It takes some milliseconds."""
        signals, devices = self._reader.names_held()
        for device, _, fields in self._sample.read(self._reader.twin()):
            signals.update(fields)
            devices.add(device)
        return set(filter(is_name, signals)), set(filter(is_name, devices))

    def take_strangers(self, now: float) -> list[Stranger]:
        """From a sample of the messages that were dropped since the last call. It may take milliseconds."""
        strangers = []
        dropped = self._sample.take_dropped()
        twin = self._reader.twin() if dropped else self._reader
        for topic, payload, reason in dropped:
            if reason == "no-inputs":
                with suppress(PayloadError):
                    rows = twin.read(topic, payload, now)
                    strangers += [Stranger(device, tuple(filter(is_name, it))) for device, _, it in rows]
            elif is_noise(reason, payload) and (device := self._reader.device_of_topic(topic)):
                strangers.append(Stranger(device, (), ADVICE[reason]))
        return [stranger for stranger in strangers if is_name(stranger.device)]

    def _decode_retained(self, delivery: Delivery, now: float) -> Block:
        self._add_messages(delivery, range(len(delivery.payloads)), now)
        positions = np.array(self._position)
        block = self._take_rows()
        recent = block.time > now - OLDEST_RETAINED
        if not recent.all():
            self._context.drops["retained"] += len(set(positions[~recent].tolist()))
            states = Block(self.names, block.device[~recent], block.time[~recent], block.values[~recent])
            states.retained = True
            self._retained = self._dated(states, now)
        return Block(self.names, block.device[recent], block.time[recent], block.values[recent])

    def _decode_fast(self, fast: FastPath, delivery: Delivery, now: float) -> Block:
        device, time, values, slow, new_devices, local = fast.read(delivery)
        if not slow:
            for row, stamp in enumerate(local):
                if type(stamp) is LocalTime:
                    time[row] = self._reader.repeated_hour.place(self._devices.names[device[row]], stamp, now)
            block = Block(self.names, device, time, values)
            return block if fast.shape.time else self._dated(block, now)
        self._add_messages(delivery, slow, now)
        likeness = fast.shape.likeness()
        for position, index in zip(self._position, self._device, strict=True):
            topic = delivery.topics[position]
            if position in new_devices and self._reader.dialect_of(topic, likeness) == fast.shape.dialect:
                fast.learn(new_devices[position], index)
                new_devices[position] = None
        learnt = sum(key is None for key in new_devices.values())
        if self._position and 2 * (len(slow) - learnt) > len(device):
            self._choose_shape(delivery, now)
        kept = np.delete(np.arange(len(device)), slow)
        order = np.argsort(np.concatenate([kept, self._position]), kind="stable")
        general = self._take_rows()
        device = np.concatenate([device[kept], general.device])[order]
        time = np.concatenate([time[kept], general.time])[order]
        values = np.concatenate([values[kept], general.values])[order]
        return self._dated(Block(self.names, device, time, values), now)

    def _choose_shape(self, delivery: Delivery, now: float) -> None:
        """Set the fast path for messages like the last that gave a row."""
        topic, payload = delivery.topics[self._position[-1]], delivery.payloads[self._position[-1]]
        fast = None
        with suppress(PayloadError, *FAILURES):
            document = msgspec.json.decode(payload, type=dict)
            if dialect := self._reader.dialect_of(topic, document):
                shape = Shape.of(document, dialect, self._reader.format)
                if shape not in self._shapes:
                    self._shapes[shape] = None  # and stays so, if it cannot be made
                    self._shapes[shape] = FastPath(shape, self._reader.format, document)
                fast = self._shapes[shape]
        self._fast_path = fast if fast and fast.fits(payload) else None
        self._resting = REST

    def _add_messages(self, delivery: Delivery, positions: Iterable[int], now: float) -> None:
        read = self._reader.read
        topics, payloads = delivery.topics, delivery.payloads
        for position in positions:
            try:
                self._add(read(topics[position], payloads[position], now, delivery.retained), position)
            except PayloadError as error:
                self._drop_message(topics[position], payloads[position], error)

    def _drop_message(self, topic: bytes, payload: bytes, error: PayloadError) -> None:
        reason = error.reason
        self._context.count(reason)
        self._sample.keep(topic, payload, reason)
        # Fields behind a prefix, as in `DATA {"temp": 1}`, pass for the text of a bare value.
        hidden = reason == "no-inputs" and self._reader.format.name == "value" and b":" in payload
        if reason in HARMLESS and not hidden:
            return
        text = payload[:SEARCHED].decode(errors="replace").strip()
        named = error.device if isinstance(error, DevicePayloadError) else None
        device, named_by_topic = self._reader.sender_of(topic, text, named)
        signals = self._unread.signals_in(f"{named_by_topic} {text}")
        if reason == "not-in-layout":
            text = topic[:SEARCHED].decode(errors="replace")
        if signals or not (hidden or reason == "empty"):  # an empty one also deletes a retained message
            self._unread.add(device, "unreadable" if hidden else reason, signals, text)

    def _note_unread(self, device: str, reason: str, fields: Mapping[str, object]) -> None:
        signals = [name for name in fields if name in self._columns]
        example = "".join(
            f"{it}: {json.dumps(fields[it], ensure_ascii=False, default=str)}" for it in signals[:1]
        )
        self._unread.add(device, reason, frozenset(signals), example)

    def _add(self, rows: list[Row], position: int = -1, message: bool = True) -> None:
        """A row without a valid reading ends the holds of a known device, but makes no new one."""
        problem = None
        any_valid = not rows
        for device, time, fields in rows:
            values, valid = self._values_of(device, fields)
            any_valid |= valid
            if (index := self._devices.known.get(device)) is None:
                reason = "no-valid-reading"
                try:
                    index = self._devices.index(device) if valid else None
                except PayloadError as error:  # the readings of the message's other devices still count
                    problem = reason = error.reason
                if index is None:
                    if message:
                        self._note_unread(device, reason, fields)
                    continue
            self._device.append(index)
            self._time.append(math.nan if time is None else time)
            self._position.append(position)
            self._values += values
        if message and (problem or not any_valid):
            self._context.count(problem or "no-valid-reading")

    def _values_of(self, device: str, fields: Mapping[str, Any]) -> tuple["array[float]", bool]:
        """A value for each input, and whether any of them is valid."""
        if len(fields) >= len(self.names) > 1 and self._all_numeric:
            try:
                numbers = list(map(float, self._pick(fields)))
                if math.isfinite(sum(numbers)):
                    return array("d", numbers), True
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        values = self._blank[:]
        valid = False
        for name, value in fields.items():
            if found := self._columns.get(name):
                number = found[1](value)
                if number == BAD and type(value) is str and found[1] is number_of:
                    number = self._written.read(device, name, value)
                values[found[0]] = number
                valid = valid or number != BAD
        return values, valid

    def _start_rows(self) -> None:
        self._device: list[int] = []
        self._time: list[float] = []
        self._values = array("d")
        self._position: list[int] = []  # of each row's message in its delivery

    def _take_rows(self) -> Block:
        values = np.frombuffer(self._values).reshape(len(self._device), len(self.names))
        block = Block(self.names, np.array(self._device, np.int32), np.array(self._time, float), values)
        self._start_rows()
        return block

    def _dated(self, block: Block, now: float) -> Block:
        undated = np.isnan(block.time)
        if count := int(np.count_nonzero(undated)):
            first = arrival_after(self._arrival, now)
            block.time[undated] = first + INSTANT * np.arange(count)
            self._arrival = first + INSTANT * (count - 1)
            block.undated = count == len(block)
            block.undated_rows = None if block.undated else undated
        return block
