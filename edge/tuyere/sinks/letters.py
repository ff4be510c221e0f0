"""Alarms and predictions as the topics and JSON that every sink sends."""

from msgspec.json import encode

from tuyere.alarms import Alarm, State
from tuyere.mqtt import topics
from tuyere.sinks.sink import Value
from tuyere.store.outbox import Message
from tuyere.times import format_time


def alarm_letter(alarm: Alarm) -> Message:
    return Message(topics.join("alarm", *alarm.key), encode(alarm.public()), alarm.state != State.NORMAL)


def value_letter(value: Value) -> Message:
    body = {
        "time": format_time(value.time),
        "device": value.device,
        "model": value.model,
        "output": value.output,
        "value": value.value,
        "low": value.low,
        "high": value.high,
        "quality": value.quality,
    }
    return Message(topics.join("value", value.device, value.output), encode(body))
