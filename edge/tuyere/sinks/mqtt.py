"""Publishes the outbox to the gateway's broker."""

import logging
import math
import time
from collections import Counter, deque
from functools import partial
from typing import Any

import msgspec

from tuyere.alarms import Key
from tuyere.backoff import Backoff
from tuyere.mqtt import topics
from tuyere.mqtt.link import Link
from tuyere.mqtt.outbound import BARRED, BUSY, HUNG_UP, NEVER_TAKEN, UNANSWERED, Receipt
from tuyere.mqtt.proof import Proof
from tuyere.sinks.sink import Sink, SinkContext, alarm_message
from tuyere.store.outbox import Message

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
AFTER_HANG_UP = Backoff(first=5.0, longest=600.0)  # each try costs the connection, and so some readings
MOST_UNANSWERED = 4  # times in a row, before a message is itself taken for the cause
REMEMBERED_SECONDS = 60.0  # for which a prediction that was given up makes the sink unwell
BRIEF_TOPIC = "alarm/$brief"
BRIEF_FIELDS = ("id", "occurrence", "time", "device", "model", "name", "signal", "state", "priority")
BRIEF_LENGTH = 200  # characters of a field


class Flow:
    """One kind of message, which pauses when the broker refuses it."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.problem: str | None = None
        self.round = 0  # receipts of an earlier round are void: they followed a message that must go again
        self.refusals: Counter[str] = Counter()  # since a message was last taken
        self._paused_until = -math.inf

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def is_passing(self, refusal: str | None) -> bool:
        """Whether the same message may well be taken next time."""
        return refusal in BUSY and (refusal != UNANSWERED or self.refusals[UNANSWERED] < MOST_UNANSWERED)

    def refused(self, refusal: str) -> None:
        if refusal == HUNG_UP:
            pause = AFTER_HANG_UP.delay(self.refusals[HUNG_UP])
        else:
            pause = 0.0 if refusal == UNANSWERED else RETRY_SECONDS
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        self.problem = f"the broker refuses our {self.kind}: {refusal}"
        self.round += 1
        self.refusals[refusal] += 1

    def taken(self) -> None:
        self.problem = None
        self.refusals.clear()


class BrokerSink(Sink):
    """Its health is the link's, then that of its flows, then what proof there is of delivery."""

    on_broker = True

    def __init__(self, name: str, settings: Any, context: SinkContext, link: Link, *flows: Flow) -> None:
        super().__init__(name, settings, context)
        self._link = link
        self._flows = flows
        self._proof = Proof(link)
        self._unproven = False
        self._offline: str | None = None

    def start(self) -> None:
        self._link.watchers.append(self._link_changed)
        self._link_changed()

    def stop(self) -> None:
        self._proof.close()

    def renew(self) -> None:
        """Publish again all that the broker should retain, since it may have lost or discarded it."""

    def tick(self) -> None:
        self._proof.tick()
        if self._unproven and not self._proof.problem:
            self.renew()
        self._unproven = bool(self._proof.problem)
        self._review()

    def _link_changed(self) -> None:
        link = self._link
        self._offline = (
            None if link.online else f"no connection to the broker: {link.problem or 'connecting'}"
        )
        if link.online:
            self.renew()
        else:
            self._proof.disconnected()
        self._review()

    def _review(self) -> None:
        refusal = next((flow.problem for flow in self._flows if flow.problem), self._proof.problem)
        if refusal and not (self.problem or self._offline):
            log.warning("sink %s: %s", self.name, refusal)
        self.problem = self._offline or refusal


class MqttSink(BrokerSink):
    """An alarm that the broker will not take as it is goes in brief, so that it holds up no other."""

    def __init__(self, link: Link, context: SinkContext) -> None:
        self._alarm_flow = Flow("alarms")
        self._repeat_flow = Flow("standing alarms")
        self._value_flow = Flow("values")
        super().__init__("broker", None, context, link, self._alarm_flow, self._value_flow)
        self._root = topics.of_gateway(context.gateway) + "/"
        self._alarms = context.outbox.reader(self.name, "alarms")
        self._values = context.outbox.reader(self.name, "values")
        self._to_repeat: deque[Key] = deque()
        self._singly_until = 0  # up to this alarm, each waits for the one before it
        self._in_brief: tuple[int, str] = 0, ""  # the alarm that is to go so, and why
        self._value_lost_at = -math.inf

    def start(self) -> None:
        self._link.taps[self._root + "status"] = self._proof.expect
        super().start()

    def renew(self) -> None:
        for flow, reader in ((self._alarm_flow, self._alarms), (self._value_flow, self._values)):
            flow.round += 1
            del flow.refusals[UNANSWERED]  # the connection was to blame
            reader.rewind()
        self._in_brief = 0, ""
        waiting = {message.topic for message in self._alarms.waiting()}  # these will be told of anyway
        standing = self.context.book.standing
        self._to_repeat = deque(key for key in standing if topics.join("alarm", *key) not in waiting)

    def send(self) -> None:
        if self._alarms.pending and not self._alarm_flow.paused:
            self._send_alarms()
            self._link.write()  # before any slower sink has its turn
        if self._to_repeat and not self._alarms.pending and not self._repeat_flow.paused:
            self._send_repeats()
        if self._values.pending and not self._value_flow.paused:
            self._send_values()

    def tick(self) -> None:
        if not self._value_flow.refusals and time.monotonic() > self._value_lost_at + REMEMBERED_SECONDS:
            self._value_flow.problem = None
        super().tick()

    def _send_alarms(self) -> None:
        reader = self._alarms
        room = self._link.room
        if reader.delivered < self._singly_until:
            room = min(room, reader.taken == reader.delivered)
        while messages := reader.take(room):
            room -= len(messages)
            for number, message in messages:
                self._send_alarm(number, message)

    def _send_alarm(self, number: int, message: Message) -> None:
        def receipt(done: int) -> Receipt:
            return partial(self._alarm_receipted, self._alarm_flow.round, number, message, done)

        publish = self._link.publish
        topic = self._root + message.topic
        if number == self._in_brief[0]:
            publish(self._root + BRIEF_TOPIC, msgspec.json.encode(_brief(message)), False, receipt(number))
            if not message.retain:  # the fault may have been in the payload alone
                publish(topic, b"", True)
        elif message.retain:
            publish(topic, message.payload, True, receipt(number))
        else:  # back to normal: say so, then free the topic
            publish(topic, message.payload, False, receipt(number - 1))
            publish(topic, b"", True, receipt(number))

    def _alarm_receipted(
        self, sent_in: int, number: int, message: Message, done: int, refusal: str | None
    ) -> None:
        flow, reader = self._alarm_flow, self._alarms
        if sent_in != flow.round:
            return
        brief = number == self._in_brief[0]
        if not refusal or (brief and refusal in NEVER_TAKEN):
            if brief:
                self._report_loss(message, self._in_brief[1], given_up=bool(refusal))
            if done == number:
                flow.taken()
            reader.done(done)
        elif brief or flow.is_passing(refusal):
            self._in_brief = 0, ""
            flow.refused(refusal)
            reader.rewind()
        else:
            self._in_brief = number, refusal
            self._singly_until = max(self._singly_until, reader.taken)
            flow.round += 1
            reader.rewind()
        self._review()

    def _report_loss(self, message: Message, why: str, given_up: bool) -> None:
        self.context.drops["broker-refused"] += 1
        if not message.tells_of_loss:
            fate = "was given up" if given_up else f"went only in brief, to {self._root}{BRIEF_TOPIC}"
            self.losses.append(f"{message.change} {fate}; the broker refused it: {why}")

    def _send_repeats(self) -> None:
        while self._to_repeat and self._link.room > 0:
            if alarm := self.context.book.standing.get(self._to_repeat.popleft()):
                topic, payload, retain = alarm_message(alarm)
                self._link.publish(self._root + topic, payload, retain, partial(self._repeated, alarm.key))

    def _repeated(self, key: Key, refusal: str | None) -> None:
        """The alarm itself was delivered, or reported lost, so a repeat that cannot be is let go."""
        flow = self._repeat_flow
        if not refusal:
            flow.taken()
        elif flow.is_passing(refusal):
            self._to_repeat.append(key)
            flow.refused(refusal)
        elif refusal == HUNG_UP:
            flow.refused(refusal)

    def _send_values(self) -> None:
        publish = self._link.publish
        receipted = partial(self._value_receipted, self._value_flow.round)
        room = self._link.spare
        while messages := self._values.take(room):
            room -= len(messages)
            for number, (topic, payload, retain) in messages:
                publish(self._root + topic, payload, retain, partial(receipted, number))

    def _value_receipted(self, sent_in: int, number: int, refusal: str | None) -> None:
        flow = self._value_flow
        if sent_in != flow.round:
            return
        if not refusal:
            flow.refusals.clear()
            self._values.done(number)
        elif refusal in (*NEVER_TAKEN, HUNG_UP, BARRED, UNANSWERED) and not flow.is_passing(refusal):
            if refusal == HUNG_UP:
                flow.refused(refusal)
            self.context.drops["broker-refused"] += 1
            flow.problem = f"the broker refuses some of our values: {refusal}"
            self._value_lost_at = time.monotonic()
            self._values.done(number)  # it must not hold up the rest
        else:
            flow.refused(refusal)
            self._values.rewind()


def _brief(message: Message) -> dict[str, str | None]:
    alarm = msgspec.json.decode(message.payload)
    return {name: alarm[name] and alarm[name][:BRIEF_LENGTH] for name in BRIEF_FIELDS}
