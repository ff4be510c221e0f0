"""For how long a Shelly's silence means that nothing has changed."""

from collections.abc import Mapping
from typing import TypeVar

from tuyere.block import MAX_DEVICES, MAX_NAME_LENGTH
from tuyere.delivery import DeviceRecord
from tuyere.formats.format import ChangeRecord
from tuyere.formats.timestamps import OLDEST_DATE

AWAKE = 300.0  # seconds; one with a meter reports its energy every minute
CONNECTED = 1e12  # until its will comes; not infinite, which is for senders that end each reading themselves
LONGEST_SLEEP = 7 * 86_400

Value = TypeVar("Value")


class Notification(ChangeRecord):
    """Each has its own `lasts`. One without fields only changes that."""


class Shellies:
    """By topic prefix, which a device's will and its notifications share."""

    def __init__(self) -> None:
        self._device: dict[str, str] = {}
        self._online: dict[str, bool] = {}
        self._sleep: dict[str, float] = {}  # by device: seconds between a battery device's reports

    def notification(
        self, prefix: str | None, device: str | None, time: float | None, fields: Mapping[str, object]
    ) -> DeviceRecord:
        prefix = prefix or ""
        name = device or prefix
        period = fields.get("sys/wakeup_period")
        if isinstance(period, int | float) and 0 <= period <= LONGEST_SLEEP:
            _remember(self._sleep, name, period)
        if len(name) <= MAX_NAME_LENGTH:
            _remember(self._device, prefix, name)
        # Just after it wakes, its clock still counts from the start.
        record = Notification(device, time if time and time > OLDEST_DATE else None, fields)
        record.lasts = self._lasts(prefix, name)
        return record

    def will(self, prefix: str, payload: bytes) -> list[DeviceRecord]:
        """`PREFIX/online` is true while the device is connected. A sleeper's is false between its reports."""
        if payload not in (b"true", b"false"):
            return []
        online = payload == b"true"
        _remember(self._online, prefix, online)
        device = self._device.get(prefix)
        if device is None or self._sleep.get(device):
            return []
        record = Notification(device, None, {})
        record.lasts = CONNECTED if online else 0.0
        return [record]

    def _lasts(self, prefix: str, device: str) -> float:
        if period := self._sleep.get(device):
            return 2 * period + AWAKE  # it may miss one report
        return CONNECTED if self._online.get(prefix) else AWAKE


def _remember(known: dict[str, Value], name: str, value: Value) -> None:
    if name in known or (len(known) < MAX_DEVICES and len(name) <= MAX_NAME_LENGTH):
        known[name] = value
