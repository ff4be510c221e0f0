"""Where alarms and predictions go: to the state, the journal, the outbox and the sinks."""

import time
from collections import Counter
from collections.abc import Callable

import msgspec

from tuyere.agent.settings import Settings
from tuyere.agent.unwatched.floods import Floods
from tuyere.alarms import Alarm, AlarmBook, State
from tuyere.engine.monitor import Monitor
from tuyere.mqtt import topics
from tuyere.registry import look_up
from tuyere.sinks import SINKS
from tuyere.sinks.mqtt import MqttSink
from tuyere.sinks.sink import Sink, SinkContext, Value, alarm_message, value_message
from tuyere.sinks.terminal import TerminalSink
from tuyere.sources.intake import Intake
from tuyere.store.database import Database
from tuyere.store.journal import Journal
from tuyere.store.outbox import Outbox


class Dispatch:
    def __init__(self, settings: Settings, database: Database, intake: Intake, drops: Counter[str]) -> None:
        self.database = database
        self.settings = settings
        self.outbox = Outbox(database, int(settings.outbox_mb * 1e6), drops)
        self.journal = Journal(database)
        self.book = AlarmBook(settings.name, self._keep_alarm, self._announce_alarm, self.journal)
        self.monitors: dict[str, Monitor] = {}  # for the sinks that show every device
        wiring = SinkContext(
            settings.name, self.outbox, intake.link, self.book, self.monitors, drops, intake.wake
        )
        self.sinks: list[Sink] = [TerminalSink(wiring)]
        if intake.link:
            self.sinks.append(MqttSink(intake.link, wiring))
        self.sinks += [look_up(SINKS, sink.type)(name, sink, wiring) for name, sink in settings.sinks.items()]
        kept = (msgspec.msgpack.decode(content, type=Alarm) for _, content in database.items("standing"))
        self.book.restore(kept, time.time())
        self.floods = Floods(settings.name, self.book, database)
        self.why_unread: Callable[[str, float], str | None] = lambda device, silent_for: None

    def _keep_alarm(self, alarm: Alarm) -> None:
        key = topics.join(*alarm.key)
        if alarm.state == State.NORMAL:
            self.database.delete("standing", key, urgent=True)
        else:
            self.database.put("standing", key, msgspec.msgpack.encode(alarm), urgent=True)

    def _announce_alarm(self, alarm: Alarm) -> None:
        self.journal.add(alarm)
        self.outbox.add("alarms", [alarm_message(alarm)])
        for sink in self.sinks:
            sink.hear_alarm(alarm)

    def publish(self, values: list[Value]) -> None:
        if self.outbox.values.readers:
            self.outbox.add("values", map(value_message, values))
        for sink in self.sinks:
            sink.hear_values(values)
