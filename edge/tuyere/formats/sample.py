"""A few of a source's recent messages, which are read only when someone asks what names they carry."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from random import random

from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.reader import MessageReader, Row
from tuyere.formats.topics import NO_TOPIC

MAX_BYTES = 2**18
OVERHEAD = 512  # bytes that are counted for each message, beside its own
KINDS = 8  # of message that are kept for one topic, told apart by their length
FIELD_BYTES = 64


class Sample:
    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[int, bytes, bytes | DeviceRecord, str, int]] = OrderedDict()
        self._bytes = 0
        self._now = 0.0
        self._takes = 0  # calls of `take_dropped`
        self._stamp = 0  # of what is kept now: that count, or -1 if it is retained

    def offer(self, delivery: Delivery, now: float) -> None:
        """Keeps one message, chosen by chance, since senders often take turns in a fixed order."""
        self._now = now
        self._stamp = -1 if delivery.retained else self._takes
        if payloads := delivery.payloads:
            position = int(random() * len(payloads))
            self.keep(delivery.topics[position], payloads[position])
        if records := delivery.records:
            record = records[int(random() * len(records))]
            size = FIELD_BYTES * len(record.fields)
            self._keep((record.device, len(record.fields) % KINDS), min(size, MAX_BYTES // 2), b"", record)

    def keep(self, topic: bytes, payload: bytes, reason: str = "") -> None:
        size = len(topic) + len(payload)
        if size <= MAX_BYTES // 2:
            self._keep((topic, reason, size % KINDS), size, topic, payload, reason)

    def _keep(
        self, key: Hashable, size: int, topic: bytes, message: bytes | DeviceRecord, reason: str = ""
    ) -> None:
        if old := self._kept.pop(key, None):
            self._bytes -= old[0]
        self._kept[key] = size + OVERHEAD, topic, message, reason, self._stamp
        self._bytes += size + OVERHEAD
        while self._bytes > MAX_BYTES:
            self._bytes -= self._kept.popitem(last=False)[1][0]

    def take_dropped(self) -> list[tuple[bytes, bytes, str]]:
        """The topic, payload and reason of live messages that were dropped since the last call."""
        self._takes += 1
        return [
            (topic, message, reason)
            for _, topic, message, reason, stamp in self._kept.values()
            if reason and stamp == self._takes - 1 and isinstance(message, bytes)
        ]

    def read(self, reader: MessageReader) -> list[Row]:
        rows = []
        for _, topic, message, *_ in self._kept.values():
            with suppress(PayloadError):
                if isinstance(message, DeviceRecord):
                    rows += reader.finish([message], NO_TOPIC, self._now)
                else:
                    rows += reader.read(topic, message, self._now)
        return rows
