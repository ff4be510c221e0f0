"""One subscription, for as long as it can be trusted to report every change."""

import asyncio
import logging
import math
import time
from typing import Any

from asyncua import ua

from tuyere.delivery import Delivery
from tuyere.formats.format import Reading, changes
from tuyere.sources.opcua.nodes import Signal, find_signals
from tuyere.sources.opcua.settings import OpcUaSettings
from tuyere.sources.source import Inlet, SourceDownError

log = logging.getLogger(__name__)

KEEP_ALIVE = 2.0  # seconds after which a server with no changes says so
GRACE = 4.0  # seconds
AT_ONCE = 500  # items in a request; PLCs refuse large ones
QUEUE = 10  # changes of one variable between two publications
MAX_ELEMENTS = 256  # of an array


class Subscription:
    def __init__(self, client: Any, settings: OpcUaSettings, inlet: Inlet) -> None:
        self._client, self._settings, self._inlet = client, settings, inlet
        self._signals: list[Signal] = []
        self._names: dict[int, list[str]] = {}  # that each signal last gave: an array gives several
        self._heard = time.monotonic()
        self._sequence: int | None = None
        self._problem: str | None = None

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
        await self._monitor(made.SubscriptionId)
        self._inlet.up()
        self._heard = time.monotonic()
        patience = made.RevisedPublishingInterval / 1000 * (made.RevisedMaxKeepAliveCount + 2) + GRACE
        while not self._inlet.stopping.is_set():
            if time.monotonic() - self._heard > patience:
                self._problem = self._problem or "the server has stopped publishing"
            if self._problem:
                self._inlet.down(f"{self._settings.url}: {self._problem}")  # closing may take seconds
                raise SourceDownError(self._problem)
            await asyncio.sleep(0.2)

    async def _monitor(self, subscription: int) -> None:
        items = [
            ua.MonitoredItemCreateRequest(
                ItemToMonitor=ua.ReadValueId(NodeId=signal.node, AttributeId=ua.AttributeIds.Value),
                MonitoringMode=ua.MonitoringMode.Reporting,
                RequestedParameters=ua.MonitoringParameters(
                    ClientHandle=handle, SamplingInterval=1000 * self._settings.every, QueueSize=QUEUE,
                    DiscardOldest=True,
                ),
            )
            for handle, signal in enumerate(self._signals, 1)
        ]  # fmt: skip
        results = []
        for first in range(0, len(items), AT_ONCE):
            request = ua.CreateMonitoredItemsParameters(
                subscription, ua.TimestampsToReturn.Both, items[first : first + AT_ONCE]
            )
            results += await self._client.uaclient.create_monitored_items(request)
        refused = [
            f"{signal.name} ({signal.node.to_string()}): {result.StatusCode.name}"
            for signal, result in zip(self._signals, results, strict=True)
            if not result.StatusCode.is_good()
        ]
        listed = "; ".join(refused[:5]) + (f"; and {len(refused) - 5} more" if refused[5:] else "")
        if len(refused) == len(items):
            raise SourceDownError(f"no variable can be read: {listed or 'the folders hold none'}")
        if refused:
            log.warning("source %s cannot read %s", self._inlet.name, listed)

    async def _lost(self, _: Exception) -> None:
        self._problem = "the connection was lost"

    def _published(self, result: Any) -> None:
        self._heard, message = time.monotonic(), result.NotificationMessage
        readings: dict[str | None, list[Reading]] = {}
        for notification in message.NotificationData or ():
            if isinstance(notification, ua.StatusChangeNotification):
                self._problem = self._problem or f"the subscription ended with {notification.Status.name}"
                return
            for item in getattr(notification, "MonitoredItems", None) or ():
                if 0 < item.ClientHandle <= len(self._signals):
                    device = self._signals[item.ClientHandle - 1].device
                    readings.setdefault(device, []).extend(self._readings(item.ClientHandle, item.Value))
        if message.NotificationData:
            if self._sequence is not None and message.SequenceNumber > self._sequence + 1:
                self._problem = "a publication was lost"  # connecting again gives every value anew
            self._sequence = message.SequenceNumber
        if records := [it for device, found in readings.items() if found for it in changes(device, found)]:
            self._inlet.deliver(Delivery(records=records))

    def _readings(self, handle: int, data: Any) -> list[Reading]:
        name, before = self._signals[handle - 1].name, self._names.get(handle)
        # An uncertain value is no better than a bad one: most often it is the last that was good.
        good = data.Value is not None and (data.StatusCode is None or data.StatusCode.is_good())
        value = data.Value.Value if good else None
        if isinstance(value, list):
            fields = {f"{name}/{i}": _plain(element) for i, element in enumerate(value[:MAX_ELEMENTS])}
        else:
            fields = {} if value is None and before else {name: _plain(value)}
        self._names[handle] = list(fields) or before or []
        # The first value comes with the time of its last change, which may be long ago.
        stamp = (
            (data.SourceTimestamp or data.ServerTimestamp)
            if before and self._settings.time_field != ""
            else None
        )
        when = stamp.timestamp() if stamp and stamp.year >= 1970 else None
        return [(when, *reading) for reading in (dict.fromkeys(before or ()) | fields).items()]


def _plain(value: object) -> object:
    if isinstance(value, ua.LocalizedText):
        return value.Text
    return value if isinstance(value, float | int | str) else None
