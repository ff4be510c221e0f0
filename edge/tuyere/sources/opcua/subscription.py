"""One subscription, for as long as it can be trusted to report every change."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any
from uuid import UUID

from asyncua import ua

from tuyere.delivery import Delivery
from tuyere.formats.format import Reading, changes
from tuyere.sources.opcua.nodes import NodeSignal, find_signals, in_parts, unicode_of
from tuyere.sources.opcua.settings import OpcUaSettings
from tuyere.sources.source import Inlet, SourceDownError

log = logging.getLogger(__name__)

KEEP_ALIVE = 2.0  # seconds after which a server with no changes says so
GRACE = 4.0  # seconds
RETRY = 30.0  # seconds between tries at variables that were refused
QUEUE = 10  # changes of one variable between two publications
MAX_ELEMENTS = 256  # of an array
MAX_LOGGED = 20  # faults, on one connection


class Subscription:
    def __init__(self, client: Any, settings: OpcUaSettings, inlet: Inlet) -> None:
        self._client = client
        self._settings = settings
        self._inlet = inlet
        self._signals: list[NodeSignal] = []
        self._names: dict[int, list[str]] = {}  # that each signal last gave: an array gives several
        self._heard = time.monotonic()
        self._sequence: int | None = None
        self._problem: str | None = None
        self._refused: set[int] = set()  # handles
        self._faults: dict[int, str] = {}  # by handle: why a signal has no reading now
        self._faults_changed = False
        self._empty_folders: list[str] = []
        self._logged = set(inlet.faults)  # on the connection before this one
        self._log_room = MAX_LOGGED

    async def follow(self) -> None:
        """Until the source stops. Raises SourceDownError as soon as silence might hide a change."""
        self._client.connection_lost_callback = self._lost
        self._signals = await find_signals(self._client, self._settings)
        self._inlet.deliver(Delivery(restarted=True))
        every = self._settings.every
        keep_alive = math.ceil(KEEP_ALIVE / every)
        request = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * every,
            RequestedMaxKeepAliveCount=keep_alive,
            RequestedLifetimeCount=10 * keep_alive,
            PublishingEnabled=True,
        )
        made = await self._client.uaclient.create_subscription(request, self._published)
        found = {signal.device for signal in self._signals}
        self._empty_folders = [device for device in self._settings.folders if device not in found]
        await self._monitor(made.SubscriptionId, range(1, len(self._signals) + 1))
        self._inlet.up()
        self._heard = tried_at = time.monotonic()
        longest_silence = made.RevisedPublishingInterval / 1000 * (made.RevisedMaxKeepAliveCount + 2) + GRACE
        values_due = tried_at + longest_silence
        while not self._inlet.stopping.is_set():
            if time.monotonic() - self._heard > longest_silence:
                self._problem = self._problem or "the server has stopped publishing"
            if self._problem:
                self._inlet.down(f"{self._settings.url}: {self._problem}")  # closing may take seconds
                raise SourceDownError(self._problem)
            if self._refused and time.monotonic() > tried_at + RETRY:  # a PLC may still have been starting
                await self._monitor(made.SubscriptionId, sorted(self._refused))
                tried_at = time.monotonic()
                values_due = tried_at + longest_silence
            if time.monotonic() > values_due:
                values_due = math.inf
                for handle in set(range(1, len(self._signals) + 1)).difference(self._names, self._faults):
                    self._note(handle, "the server has sent no value")
            if self._faults_changed:
                self._show_faults()
            await asyncio.sleep(0.2)

    async def _monitor(self, subscription: int, handles: Sequence[int]) -> None:
        def create(part: list[Any]) -> Any:
            request = ua.CreateMonitoredItemsParameters(subscription, ua.TimestampsToReturn.Both, part)
            return self._client.uaclient.create_monitored_items(request)

        items = [
            ua.MonitoredItemCreateRequest(
                ItemToMonitor=ua.ReadValueId(self._signals[handle - 1].node, ua.AttributeIds.Value),
                MonitoringMode=ua.MonitoringMode.Reporting,
                RequestedParameters=ua.MonitoringParameters(
                    ClientHandle=handle, SamplingInterval=1000 * self._settings.every, QueueSize=QUEUE,
                    DiscardOldest=True,
                ),
            )
            for handle in handles
        ]  # fmt: skip
        self._refused = set()
        for handle, result in zip(handles, await in_parts(create, items), strict=True):
            if not result.StatusCode.is_good():
                self._refused.add(handle)
                self._note(handle, result.StatusCode.name)
            elif handle not in self._names:  # else its first value has overtaken this reply
                self._note(handle, None)
        self._show_faults()
        if len(self._refused) == len(self._signals):
            raise SourceDownError(f"no variable can be read: {'; '.join(self._inlet.faults[:5])}")

    def _note(self, handle: int, fault: str | None) -> None:
        self._faults_changed |= self._faults.pop(handle, None) != fault
        if fault:
            self._faults[handle] = fault

    def _show_faults(self) -> None:
        inlet = self._inlet
        self._faults_changed = False
        faults: list[tuple[str | None, str]] = [
            (device, f"the folder {self._settings.folders[device]} is missing, or holds no variables")
            for device in self._empty_folders
        ]
        for handle, fault in sorted(self._faults.items()):
            device, name, node = self._signals[handle - 1]
            faults.append((device, f"{name} ({node.to_string()}): {fault}"))
        inlet.show_faults((self._settings.row_name(device, inlet.name), fault) for device, fault in faults)
        for line in [line for line in inlet.faults if line not in self._logged][: self._log_room]:
            self._logged.add(line)
            self._log_room -= 1
            log.warning("source %s: %s", inlet.name, line)

    async def _lost(self, _: Exception) -> None:
        self._problem = "the connection was lost"

    def _published(self, result: Any) -> None:
        self._heard = time.monotonic()
        message = result.NotificationMessage
        readings: dict[str | None, list[Reading]] = {}
        for notification in message.NotificationData or ():
            if isinstance(notification, ua.StatusChangeNotification):
                self._problem = self._problem or f"the subscription ended with {notification.Status.name}"
                return
            for item in getattr(notification, "MonitoredItems", None) or ():
                if 0 < item.ClientHandle <= len(self._signals):
                    device = self._signals[item.ClientHandle - 1].device
                    readings.setdefault(device, []).extend(self._readings(item.ClientHandle, item.Value))
        # A keep-alive has the number that the next publication will have.
        if self._sequence is not None and message.SequenceNumber > self._sequence + 1:
            self._problem = "a publication was lost"  # connecting again gives every value anew
        if message.NotificationData:
            self._sequence = message.SequenceNumber
        if records := [it for device, found in readings.items() if found for it in changes(device, found)]:
            self._inlet.deliver(Delivery(records=records))

    def _readings(self, handle: int, data: Any) -> list[Reading]:
        name = self._signals[handle - 1].name
        before = self._names.get(handle)
        # An uncertain value is no better than a bad one: most often it is the last that was good.
        fault = None if data.StatusCode is None or data.StatusCode.is_good() else data.StatusCode.name
        value = None if fault or data.Value is None else data.Value.Value
        fields = {} if value is None and before else dict(islice(_parts(name, value), MAX_ELEMENTS))
        for part, reading in fields.items():
            if not isinstance(reading, float | int | str | None):
                fields[part] = None
                fault = "it is neither numbers nor text, and has no members that are"
        if all(reading is None or reading != reading for reading in fields.values()):
            fault = fault or "its value is empty, or not a number"
        self._note(handle, fault)
        self._names[handle] = list(fields) or before or []
        # The first value comes with the time of its last change, which may be long ago.
        stamp = data.SourceTimestamp or data.ServerTimestamp
        dated = before and stamp and stamp.year >= 1970 and self._settings.time_field != ""
        when = stamp.timestamp() if dated else None
        return [(when, *reading) for reading in (dict.fromkeys(before or ()) | fields).items()]


def _parts(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list):
        for i, element in enumerate(value):
            yield from _parts(f"{name}/{i}", element)
    elif isinstance(value, ua.Variant):
        yield from _parts(name, value.Value)
    elif isinstance(value, ua.LocalizedText):
        yield from _parts(name, value.Text)
    elif isinstance(value, str):
        yield name, unicode_of(value)
    elif isinstance(value, datetime):
        yield name, value.timestamp() if 1601 < value.year < 9999 else None  # the two ends mean no date
    else:
        yield name, str(value) if isinstance(value, UUID) else value
