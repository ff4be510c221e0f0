"""Polls a line of units, such that trouble with a unit or an address costs only its own tags.

Neighbouring tags are grouped into one request. A group that is refused, or never answered, is halved until
the tags at fault stand alone. A unit that misses a reply is asked nothing more until it answers a roll call,
and those are made in the time that is left between polls.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count

from tuyere.backoff import Backoff
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.timestamps import read_time
from tuyere.modbus.client import BAD_REQUEST, Client, NoReplyError, ReadRequest, RefusedError
from tuyere.modbus.values import ADDRESSES, BIT_TABLES, MOST_BITS, MOST_REGISTERS
from tuyere.sources.modbus.settings import TIME, ModbusSettings, Tag
from tuyere.sources.source import Inlet, SourceDownError, ThreadedSource
from tuyere.text import listed
from tuyere.times import format_duration

log = logging.getLogger(__name__)

LONGEST_REST = 10.0  # seconds between calls to a silent unit
REST_TIMEOUTS = 50  # an address that is never answered gets one timeout in this many
SHORTEST_TIMEOUT = 0.05  # seconds for a silent unit, on a line that has no time to spare
PATIENT_TIMEOUTS = 10  # silent units take turns to get a whole timeout, one in this many
LATEST_REPLY = 60.0  # seconds
STOPPED = 5.0  # seconds for which a device's time stands, after which its readings are looked at anyway
MOST_OWED = 8  # requests that a stalled unit is taken to have queued

Fields = dict[str, float | str | None]


class Group:
    def __init__(self, tags: Sequence[Tag]) -> None:
        self.tags = tags
        first = tags[0]
        length = max(tag.end for tag in tags) - first.address
        self.request = ReadRequest(first.unit or 0, first.table, first.address, length)
        self.dates = any(tag.name == TIME for tag in tags)
        self.misses = 0  # times in a row that it got no reply
        self.rests_until = 0.0
        self.fault: str | None = None  # why it was last refused or unanswered
        self.bad: list[str] = []  # the tags that held no reading in its last reply

    def __str__(self) -> str:
        return f"{self.request} ({listed((tag.name for tag in self.tags), most=4)})"

    def halves(self) -> list["Group"]:
        middle = len(self.tags) // 2
        return [Group(self.tags[:middle]), Group(self.tags[middle:])]


def grouped(tags: Iterable[Tag], gap: int) -> list[Group]:
    """As few requests as the protocol allows, none of which parts a value's registers."""
    runs: list[list[Tag]] = []
    end = 0
    for tag in sorted(tags, key=lambda tag: (tag.unit, tag.table, tag.address)):
        first = runs[-1][0] if runs else None
        most = MOST_BITS if tag.table in BIT_TABLES else MOST_REGISTERS
        alike = first and (first.unit, first.table) == (tag.unit, tag.table)
        if first and alike and tag.address <= end + gap and tag.end - first.address <= most:
            runs[-1].append(tag)
            end = max(end, tag.end)
        else:
            runs.append([tag])
            end = tag.end
    return [Group(run) for run in runs]


def roll_call(like: ReadRequest, others: Iterable[ReadRequest]) -> ReadRequest:
    """A read from the same address whose reply has a size that no other reply has.

    RTU replies don't say which request they answer, but a unit answers in order. So once this one has been
    answered, no late reply is still to come.
    """
    taken = {other.reply_bytes for other in others if (other.unit, other.table) == (like.unit, like.table)}
    step = 8 if like.table in BIT_TABLES else 1
    calls = (like._replace(address=min(like.address, ADDRESSES - n), length=n) for n in count(1, step))
    return next(call for call in calls if call.reply_bytes not in taken)


@dataclass
class SilentUnit:
    """A unit that missed a reply. It is asked nothing more until it has answered a roll call."""

    missed: ReadRequest
    since: float
    calls: int = 0
    next_call: float = 0.0


class ModbusSource(ThreadedSource):
    Settings = ModbusSettings

    def __init__(self, settings: ModbusSettings, inlet: Inlet) -> None:
        super().__init__(settings, inlet)
        self._retry = Backoff(first=settings.every, longest=LONGEST_REST)
        tags = settings.placed_tags()
        self._units = {tag.unit for tag in tags}
        self._tags: dict[str | None, list[Tag]] = defaultdict(list)
        for tag in tags:
            self._tags[tag.device].append(tag)
        self._silent: dict[int, SilentUnit] = {}
        self._vain_calls: Counter[int] = Counter()
        self._dated: dict[str | None, tuple[DeviceRecord, float]] = {}  # its last, and when its time moved
        self._patient_at = 0.0
        self._no_reply = f"no reply within {format_duration(settings.timeout)}"
        self._regroup()

    def read(self) -> None:
        route = self.settings.route
        try:
            with closing(Client(route)) as client:
                self._keep_polling(client)
        except OSError as error:
            self._regroup()
            self.inlet.show_faults(())
            raise SourceDownError(f"{route.where}: {error.strerror or error}") from None

    def _keep_polling(self, client: Client) -> None:
        due = time.monotonic()
        up = False
        if self._all_silent:  # or the first poll would be lost, and the next may be long in coming
            self._call_silent_units(client, due)
        while not self.inlet.stopping.wait(due - time.monotonic()):
            records = self._poll(client)
            self.inlet.show_faults(self._faults())
            if records:
                self.inlet.deliver(Delivery(records=records))
            due = max(due + self.settings.every, time.monotonic())
            if not up and not self._all_silent:
                up = True
                self.inlet.up()
            self._call_silent_units(client, due)
            if self._all_silent:  # connect afresh, since a dead connection looks just like this
                raise SourceDownError(f"{self.settings.route.where}: no unit replies")

    def _regroup(self) -> None:
        """Forget which requests had to be split. A device's time is read before the rest of it."""
        self._split = self._healed = False
        self._groups = {
            device: sorted(grouped(tags, self.settings.gap), key=lambda group: not group.dates)
            for device, tags in self._tags.items()
        }

    @property
    def _all_silent(self) -> bool:
        return len(self._silent) == len(self._units)

    def _faults(self) -> Iterator[tuple[str, str]]:
        for device, groups in self._groups.items():
            name = self.settings.row_name(device, self.inlet.name)
            for group in groups:
                if group.fault or group.request.unit in self._silent:  # and so was not even asked
                    yield name, f"{group}: {group.fault or self._no_reply}"
                elif group.bad:
                    yield name, f"{group.request}: no valid reading in {listed(group.bad, most=4)}"

    def _poll(self, client: Client) -> list[DeviceRecord]:
        if self._split and self._healed and not self._silent:
            now = time.monotonic()
            groups = (group for own in self._groups.values() for group in own)
            if all(group.rests_until <= now and not group.fault for group in groups):
                self._regroup()  # a PLC that is starting may refuse every address for a while
        return [record for device in self._groups if (record := self._read_device(client, device))]

    def _read_device(self, client: Client, device: str | None) -> DeviceRecord | None:
        groups = self._groups[device]
        at = 0
        when = None
        last, moved_at = self._dated.get(device, (None, 0.0))
        fields: Fields = {}
        while at < len(groups):
            group = groups[at]
            found = self._read_group(client, group)
            if found is None:
                groups[at : at + 1] = group.halves()
                self._split = True
                continue
            at += 1
            fields |= found
            if group.dates:
                try:
                    when = read_time(fields.pop(TIME), None, 0)
                except PayloadError:
                    group.bad = [*dict.fromkeys([TIME, *group.bad])]
                    when = last.time if last else None  # going over to arrival would mix two clocks
                if not last or when != last.time:
                    moved_at = time.monotonic()
                elif time.monotonic() < moved_at + STOPPED:
                    return None
        record = DeviceRecord(device, when, fields)
        if when is not None:
            if record == last:
                return None
            self._dated[device] = record, moved_at
        return record

    def _read_group(self, client: Client, group: Group) -> Fields | None:
        """None if it should be read in smaller parts."""
        request = group.request
        divisible = len(group.tags) > 1
        if request.unit not in self._silent and time.monotonic() >= group.rests_until:
            if group.misses > 2 and divisible:  # though the unit answered its roll calls in between
                return None
            try:
                reply = client.read(request, self.settings.timeout)
            except RefusedError as error:
                if error.code in BAD_REQUEST and divisible:
                    return None
                self._report(group, str(error))
            except NoReplyError:
                self._report(group, self._no_reply)
                self._miss(request)
                group.misses += 1
                if group.misses > 2 and not divisible:
                    group.rests_until = time.monotonic() + REST_TIMEOUTS * self.settings.timeout
            except OSError:  # its reply may still come through a serial device server's next connection
                if self.settings.route.rtu:
                    self._miss(request)
                raise
            else:
                group.misses = 0
                if group.fault:
                    group.fault = None
                    log.info("source %s: %s is answered again", self.inlet.name, request)
                    self._healed = True
                fields = {tag.name: tag.value(reply, request.address) for tag in group.tags}
                group.bad = [name for name, value in fields.items() if value is None]
                return fields
        return dict.fromkeys(tag.name for tag in group.tags)

    def _miss(self, request: ReadRequest) -> None:
        now = time.monotonic()
        if not self._silent:
            self._patient_at = now + PATIENT_TIMEOUTS * self.settings.timeout
        self._silent[request.unit] = SilentUnit(request, now)

    def _report(self, group: Group, fault: str) -> None:
        if group.fault != fault:
            group.fault = fault
            log.warning("source %s: %s: %s", self.inlet.name, group, fault)

    def _call_silent_units(self, client: Client, next_poll: float) -> None:
        """In the time that is left before the next poll, so that the others keep their rate."""
        timeout = self.settings.timeout
        # Now and then one gets a whole timeout, or a slow one would never be heard again.
        if self._silent and time.monotonic() >= self._patient_at:
            unit = next(iter(self._silent))
            self._silent[unit] = self._silent.pop(unit)
            self._patient_at = time.monotonic() + PATIENT_TIMEOUTS * timeout
            self._call(client, unit, timeout)
            return
        for unit, silence in sorted(self._silent.items(), key=lambda item: item[1].next_call):
            now = time.monotonic()
            if self._all_silent:
                self._call(client, unit, timeout)
            elif now >= silence.next_call:
                self._call(client, unit, min(max(next_poll - now, SHORTEST_TIMEOUT), timeout))
            else:
                break
            if time.monotonic() >= next_poll:
                break

    def _call(self, client: Client, unit: int, timeout: float) -> None:
        silence = self._silent[unit]
        now = time.monotonic()
        try:
            with suppress(RefusedError):
                client.read(self._call_for(unit, silence), timeout)
        except NoReplyError:
            silence.next_call = now + self._retry.delay(silence.calls)
            silence.calls += 1
            self._vain_calls[unit] += 1
        else:
            self._welcome_back(unit)

    def _groups_of(self, unit: int) -> list[Group]:
        return [group for own in self._groups.values() for group in own if group.request.unit == unit]

    def _welcome_back(self, unit: int) -> None:
        """On RTU it may still owe replies to other roll calls, and a refusal would fit any request."""
        owed = min(self._silent.pop(unit).calls + 1, MOST_OWED)
        for group in self._groups_of(unit) if self.settings.route.rtu else ():
            group.rests_until = max(group.rests_until, time.monotonic() + owed * self.settings.timeout)

    def _call_for(self, unit: int, silence: SilentUnit) -> ReadRequest:
        """Each tag's address in turn, since some devices are silent about the addresses that they lack."""
        groups = self._groups_of(unit)
        tags = [tag for group in groups for tag in group.tags]
        plain = Group([tags[self._vain_calls[unit] // 2 % len(tags)]]).request
        # Such a device may ignore every roll call too; and by now, the reply that we missed will never come.
        long_past = silence.calls % 2 and time.monotonic() > silence.since + LATEST_REPLY
        if long_past or not self.settings.route.rtu:
            return plain
        return roll_call(plain, [silence.missed, *(group.request for group in groups)])
