"""The format that reads flow logs, and the device that each flow belongs to."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tuyere.block import Block, Devices, Indices
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.flows import FEATURES
from tuyere.formats.flows.features import GAPS, SPELLINGS, Flows, Log, codes
from tuyere.formats.flows.lines import FlowHeader, FlowLines, Run
from tuyere.formats.format import MAX_PAYLOAD, Format
from tuyere.formats.settings import is_name
from tuyere.formats.topics import Topic

log = logging.getLogger(__name__)

OTHER_HOSTS = "other-hosts"
FREE_HOSTS = 1000  # so many get a device at their first flow
FLOWS_TO_EARN = 5  # the rest at this one
MAX_CANDIDATES = 20_000


class Hosts:
    """A flow's device is its source host, unless sources are being made up.

    A flood from forged addresses neither uses up the devices nor raises an alarm for each address.
    Its flows count towards OTHER_HOSTS, and a real host that turns up meanwhile still gets its own name.
    """

    def __init__(self, devices: Devices, unnamed: str) -> None:
        self._devices = devices
        self._unnamed = unnamed
        self._candidates: Counter[str] = Counter()

    def indices(self, sources: Sequence[Any]) -> Indices:
        found: list[Any] = list(map(self._devices.known.get, sources))
        if None in found:
            found = [self._index(name) if at is None else at for name, at in zip(sources, found, strict=True)]
        return np.array(found, np.int32)

    def _index(self, source: Any) -> int:
        devices = self._devices
        name = self._unnamed if source in GAPS else str(source).strip()
        if name in devices.known:
            return devices.known[name]
        crowded = len(devices.known) >= devices.limit // 2  # room stays for sensors
        if crowded or (name != self._unnamed and not is_name(name)):
            return devices.index(OTHER_HOSTS)
        if len(devices.known) >= FREE_HOSTS:
            if len(self._candidates) >= MAX_CANDIDATES:
                self._candidates.clear()
            self._candidates[name] += 1
            if self._candidates[name] < FLOWS_TO_EARN:
                return devices.index(OTHER_HOSTS)
        return devices.index(name)


class FlowLog(Format):
    """Tells the programs apart by their fields. The device is a flow's source host, whatever the topic."""

    def prepare(self) -> None:
        self._names = tuple(signal.name for signal in self.inputs)
        # Inputs that are no features go by the log's own names.
        self._others = [signal for signal in self.inputs if signal.name not in FEATURES]
        others = [signal.name for signal in self._others]
        self._columns = [[*FEATURES, *others].index(name) for name in self._names]
        self._lines = FlowLines(self.context.drops, others)
        self._hosts = Hosts(self.context.devices, self.settings.device or self.context.source)
        self._sniffer: FlowLines | None = FlowLines(Counter())
        self._checked: FlowHeader | None = None

    def inherit(self, old: Self) -> None:
        self._lines.header = old._lines.header
        self._lines.headed = old._lines.headed
        self._hosts = old._hosts
        self._sniffer = old._sniffer

    def recognises(self, payloads: Sequence[bytes]) -> bool:
        """True from the first flow record or header on."""
        if self._sniffer and self._sniffer.recognises(payloads):
            self._sniffer = None
        return not self._sniffer

    def read_all(self, delivery: Delivery, now: float) -> Block:
        payloads = delivery.payloads
        drops = self.context.drops
        if delivery.retained:  # a flow is an event, and this one may have been counted already
            drops.update("retained" for _ in payloads)
            payloads = []
        if max(map(len, payloads), default=0) > MAX_PAYLOAD:
            drops.update("too-large" for payload in payloads if len(payload) > MAX_PAYLOAD)
            payloads = [payload for payload in payloads if len(payload) <= MAX_PAYLOAD]
        flows = self._flows(payloads)
        values = flows.values.take(self._columns, axis=1)
        try:
            return Block(self._names, self._hosts.indices(flows.sources), flows.time, values)
        except PayloadError as error:  # other sources have used up the devices
            drops[error.reason] += len(values)
            return Block(self._names, np.zeros(0, np.int32), flows.time[:0], values[:0])

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        records = []
        for source, destination, time, values in zip(*self._flows([payload]), strict=True):
            named = zip(FEATURES, values.tolist(), strict=False)
            fields = {name: SPELLINGS.get(value, value) for name, value in named if not math.isnan(value)}
            fields |= {"destination": destination} if destination else {}
            records.append(DeviceRecord(source, None if math.isnan(time) else float(time), fields))
        return records

    def _read_run(self, run: Run) -> Flows:
        records = Log(run.columns, run.rows, self.context.zone)
        flows = run.dialect.read(records)
        others = [
            codes(records.text(it.name)) if it.text else records.numbers(it.name) for it in self._others
        ]
        return flows._replace(values=np.column_stack([flows.values, *others])) if others else flows

    def _flows(self, payloads: Sequence[bytes]) -> Flows:
        parts = list(map(self._read_run, self._lines.cut(payloads)))
        if (header := self._lines.header) and header != self._checked:
            self._checked = header
            if shortfall := header.dialect.shortfall(header.positions, self._names):
                log.warning(
                    "source %s cannot give its models all they need: %s", self.context.source, shortfall
                )
        if len(parts) == 1:
            return parts[0]
        width = len(FEATURES) + len(self._others)
        return Flows(
            [source for part in parts for source in part.sources],
            [destination for part in parts for destination in part.destinations],
            np.concatenate([np.zeros(0), *(part.time for part in parts)]),
            np.concatenate([np.zeros((0, width)), *(part.values for part in parts)]),
        )
