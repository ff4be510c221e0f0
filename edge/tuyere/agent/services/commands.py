"""What operators may ask of a running gateway, by the page, by `tuyere alarms` or over MQTT."""

import re
import time
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tuyere.agent.gateway import Gateway, Service, SomeRunner
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Event, Key, State
from tuyere.alarms.book import MAX_SHELVE
from tuyere.errors import PayloadError, TuyereError
from tuyere.formats.timestamps import read_time
from tuyere.mqtt import topics
from tuyere.text import counted, did_you_mean, listed
from tuyere.times import format_duration, parse_duration

MAX_BYTES = 16_384
OCCURRENCE_START = re.compile(r"([0-9a-f]{4,16})(-\d+)?")


class Command(Struct, tag_field="command", tag=str.lower, kw_only=True, forbid_unknown_fields=True):
    by: Annotated[str, Meta(max_length=64)] = ""

    def carry_out(self, gateway: Gateway, now: float) -> str:
        """Gives what was done, or raises TuyereError."""
        raise NotImplementedError


class OnAlarm(Command, kw_only=True):
    """An occurrence is named, so that a late command cannot touch a newer alarm that nobody has seen."""

    occurrence: str

    def act(self, gateway: Gateway, event: Event, now: float, seconds: float | None = None) -> str:
        wanted = self.occurrence.partition("-")[0]  # the id of any of its changes will do
        alarm = next((each for each in gateway.book.standing.values() if each.occurrence == wanted), None)
        if alarm is None:
            raise TuyereError(f"no alarm {wanted!r} stands; `tuyere alarms` lists those that do")
        already = event == Event.ACKNOWLEDGE and alarm.state == State.ACKNOWLEDGED
        if not already and not gateway.book.act(alarm.key, event, now, self.by, seconds):
            raise TuyereError(f"cannot {event} an alarm that is {alarm.state}")
        return f"{event}d {alarm.key.name} on {alarm.key.device}"


class Acknowledge(OnAlarm):
    def carry_out(self, gateway: Gateway, now: float) -> str:
        if self.occurrence != "all":
            return self.act(gateway, Event.ACKNOWLEDGE, now)
        book = gateway.book
        done = sum(book.act(key, Event.ACKNOWLEDGE, now, self.by) for key in list(book.standing))
        return f"acknowledged {counted(done, 'alarm')} of gateway {gateway.name}"


class Shelve(OnAlarm, kw_only=True):
    duration: float | str = "1h"

    def carry_out(self, gateway: Gateway, now: float) -> str:
        seconds = parse_duration(self.duration)
        if not 0 < seconds <= MAX_SHELVE:
            raise TuyereError(f"an alarm is shelved for at most {format_duration(MAX_SHELVE)}")
        return f"{self.act(gateway, Event.SHELVE, now, seconds)} for {format_duration(seconds)}"


class Unshelve(OnAlarm):
    def carry_out(self, gateway: Gateway, now: float) -> str:
        return self.act(gateway, Event.UNSHELVE, now)


class OnDevice(Command, kw_only=True):
    device: str

    def among(self, runners: Mapping[str, SomeRunner]) -> list[SomeRunner]:
        """Those that know the device."""
        return [runner for runner in runners.values() if self.device in runner.monitor.index]


class Rebaseline(OnDevice, kw_only=True):
    signals: tuple[str, ...] = ()  # none for the whole device

    def carry_out(self, gateway: Gateway, now: float) -> str:
        detectors = [runner for runner in self.among(gateway.models) if runner.has_baseline]
        if not detectors:
            raise TuyereError(f"no anomaly model knows a device {self.device!r}")
        known = list(dict.fromkeys(name for runner in detectors for name in runner.baseline_signals))
        for name in self.signals:
            if name not in known:
                choices = did_you_mean(name, known) or f"; it has {listed(known) or 'none'}"
                raise TuyereError(f"{self.device} has no baseline for a signal {listed([name])}{choices}")
        for runner in detectors:
            own = [name for name in self.signals if name in runner.baseline_signals]
            if own or not self.signals:
                runner.rebaseline(self.device, now, own)
        which = f" for {listed(self.signals)}" if self.signals else ""
        return f"{self.device} is learning a new baseline{which}"


class Forget(Command, kw_only=True):
    """A device, or all that an alarm misses. A `device` that nothing knows is tried as an alarm."""

    device: str = ""
    occurrence: str = ""  # or its first digits, or the name of one of the gateway's own alarms

    def carry_out(self, gateway: Gateway, now: float) -> str:
        if bool(self.device) == bool(self.occurrence):
            raise TuyereError("forget takes a device or an occurrence")
        if self.device and gateway.roll_call.excuse_device(self.device, now):
            return f"{self.device} is no longer expected"
        target = self.device or self.occurrence
        if (own := Key(gateway.name, GATEWAY, target, None)) in gateway.book.standing:
            return gateway.roll_call.excuse(own, now)
        digits = OCCURRENCE_START.fullmatch(target)
        alarms = gateway.book.standing.values()
        begun = [alarm for alarm in alarms if digits and alarm.occurrence.startswith(digits[1])]
        if len(begun) > 1:
            raise TuyereError(f"several alarms begin with {target!r}; give more of the occurrence")
        if not begun:
            near = did_you_mean(self.device, gateway.devices.known) if self.device else ""
            raise TuyereError(f"there is no {'device or ' if self.device else ''}alarm {target!r}{near}")
        return gateway.roll_call.excuse(begun[0].key, now)


class LabResult(OnDevice, tag="lab", kw_only=True, forbid_unknown_fields=False):
    time: float | str  # when the sample was taken
    value: float
    output: str | None = None  # needed only if the device has several soft sensors

    def carry_out(self, gateway: Gateway, now: float) -> str:
        sensors = [
            runner
            for runner in self.among(gateway.models)
            if runner.takes_lab_results and self.output in (None, runner.plan.model.target)
        ]
        if len({runner.plan.model.target for runner in sensors}) != 1:
            raise TuyereError(f"{self.device!r} has no such soft sensor, or has several; name its output")
        try:
            sampled = read_time(self.time, gateway.settings.tzinfo, now)
        except PayloadError:
            raise TuyereError("write the time sampled in Unix seconds or ISO 8601") from None
        used = [runner.take_lab_result(self.device, sampled, self.value) for runner in sensors]
        if not any(used):
            raise TuyereError("there is no prediction from the time of that sample, or it was given before")
        return f"took {self.value:g} for {self.device}"


COMMANDS = Acknowledge | Shelve | Unshelve | Rebaseline | Forget | LabResult


def read_command(payload: bytes, **given: Any) -> Command:
    try:
        if len(payload) > MAX_BYTES:
            raise TuyereError("the command is too long")
        fields = msgspec.json.decode(payload, type=dict[str, Any]) | given
        command: Command = msgspec.convert(fields, COMMANDS)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TuyereError(f"that is not a command: {error}") from None
    return command


class Remote(Service):
    """Takes lab results over MQTT, and operators' commands if the settings allow them."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._root = topics.of_gateway(gateway.name)
        filters = [f"{self._root}/command"] if gateway.settings.commands else []
        if any(runner.takes_lab_results for runner in gateway.models.values()):
            filters.append(f"{self._root}/lab/#")
        self.serve(self._carry_out, *filters)

    def _carry_out(self, topic: str, payload: bytes) -> None:
        kind, _, device = topic.removeprefix(f"{self._root}/").partition("/")
        given = {"command": "lab", "device": topics.unescape(device)} if kind == "lab" else {}
        try:
            command = read_command(payload, **given)
            reply = {"ok": True, "message": command.carry_out(self.gateway, time.time())}
        except TuyereError as error:
            self.gateway.drops[f"bad-{kind}"] += 1
            reply = {"ok": False, "message": str(error)}
        if self.gateway.link:
            self.gateway.link.publish(f"{self._root}/reply", msgspec.json.encode(reply))
