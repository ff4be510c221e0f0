"""The life of an alarm, after ISA-18.2. No I/O, threads or clock: time is an argument."""

from tuyere.alarms.alarm import Alarm, Key
from tuyere.alarms.book import AlarmBook
from tuyere.alarms.lifecycle import Event, State

__all__ = ["Alarm", "AlarmBook", "Event", "Key", "State"]
