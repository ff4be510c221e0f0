"""The gateway's health: as a retained topic, and as Prometheus's metrics."""

import platform
import time
from collections import Counter
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from msgspec.json import encode

from tuyere import __version__, quality
from tuyere.agent.gateway import Gateway, Service
from tuyere.alarms import State
from tuyere.mqtt import topics
from tuyere.times import format_time

EVERY = 15.0  # seconds, unless something has changed
NO_READING = (quality.REPEAT, quality.LATE, quality.FUTURE, quality.NO_INPUT)
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def _dropped(gateway: Gateway) -> dict[str, int]:
    """By reason. A row that several models turned down counts once."""
    counts = gateway.drops.copy()
    tallies = [runner.monitor.history.tally for runner in list(gateway.runners.values())]
    for code in NO_READING:
        if count := max(int(tally[code]) for tally in tallies):
            counts[quality.NAMES[code]] += count
    return counts


def _alarms(gateway: Gateway) -> dict[str, int]:
    """Those that stand, by state."""
    states = Counter(map(attrgetter("state"), list(gateway.book.standing.values())))
    return {state.value: states[state] for state in State if state != State.NORMAL}


def _rows(gateway: Gateway) -> dict[str, int]:
    """For each model, the rows whose readings it took in."""
    return {
        key: runner.monitor.steps + int(runner.monitor.history.tally[quality.MERGED])
        for key, runner in gateway.alarm_runners.items()
    }


def metrics(gateway: Gateway) -> bytes:
    """It reads only counters, so that another thread can answer while the loop is busy."""
    feeds = gateway.feeds.feeds
    runners = dict(gateway.runners)
    messages = {name: feed.messages for name, feed in feeds.items()}
    devices = {key: len(runner.monitor.index) for key, runner in runners.items()}
    sources = {name: not gateway.intake.problem(name) for name in feeds}
    sinks = {sink.name: not sink.problem for sink in gateway.sinks}
    notices = {key: len(runner.notices.current) for key, runner in runners.items()}
    families: list[tuple[str, str, str, Mapping[str, float]]] = [
        ("info", "The agent's version.", "version", {__version__: 1}),
        ("messages_total", "Messages, lines and polls received.", "source", messages),
        ("rows_total", "Rows that went through a model, warm-up included.", "model", _rows(gateway)),
        ("dropped_total", "Messages in or out that were given up.", "reason", _dropped(gateway)),
        ("devices", "Devices that a model knows.", "model", devices),
        ("alarms", "Alarms that stand.", "state", _alarms(gateway)),
        ("source_up", "1 while it is connected.", "source", sources),
        ("sink_up", "1 while it gets through.", "sink", sinks),
        ("outbox", "Messages undelivered.", "kind", gateway.outbox.waiting),
        ("notices", "Ways in which live readings are unlike training.", "model", notices),
    ]
    lines = []
    for name, meaning, label, values in families:
        lines.append(f"# HELP tuyere_{name} {meaning}\n")
        lines.append(f"# TYPE tuyere_{name} {'counter' if name.endswith('_total') else 'gauge'}\n")
        for key, value in values.items():
            lines.append(f'tuyere_{name}{{{label}="{key.translate(ESCAPES)}"}} {int(value)}\n')
    return "".join(lines).encode()


class StatusService(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self.extras: dict[str, Any] = {}  # what other services have to say
        self._topic = topics.of_gateway(gateway.name, "status")
        self._started = time.monotonic()
        self._said_at = 0.0
        self._gist: object = None
        self._rate = 0.0
        self._counted = self._started, 0  # when, and how many messages
        if gateway.link:
            gateway.link.will = self._topic, self._offline()

    def _offline(self) -> bytes:
        return encode({"state": "offline", "name": self.gateway.name, "version": __version__})

    def snapshot(self) -> dict[str, Any]:
        gateway = self.gateway
        counts = _rows(gateway)
        notices = [line for runner in gateway.runners.values() for line in runner.notices.current]
        notices += gateway.outages.notices + gateway.roll_call.notices
        notices += gateway.link.notices if gateway.link else []
        return {
            "state": "online",
            "name": gateway.name,
            "version": __version__,
            "python": platform.python_version(),
            "machine": platform.machine(),
            "time": format_time(time.time()),
            "uptime": round(time.monotonic() - self._started),
            "rate": round(self._rate, 1),
            "devices": len(set().union(*(runner.monitor.index for runner in gateway.runners.values()))),
            "alarms": _alarms(gateway),
            "models": [
                {
                    "name": key,
                    "task": runner.plan.model.task,
                    "method": runner.plan.model.method,
                    "fingerprint": runner.plan.model.former_fingerprint or runner.plan.fingerprint,
                    "devices": len(runner.monitor.index),
                    "rows": counts[key],
                }
                for key, runner in gateway.alarm_runners.items()
            ],
            "sources": [
                {
                    "name": name,
                    "type": source.type,
                    "problem": gateway.intake.problem(name),
                    "faults": gateway.intake.inlets[name].faults[:20],
                    "messages": gateway.feeds.feeds[name].messages,
                }
                for name, source in gateway.settings.sources.items()
            ],
            "sinks": [{"name": sink.name, "problem": sink.problem} for sink in gateway.sinks],
            "outbox": gateway.outbox.waiting,
            "dropped": _dropped(gateway),
            "notices": [gateway.database.loss, *notices] if gateway.database.loss else notices,
            **self.extras,
        }

    def connected(self) -> None:
        self.publish()

    def tick(self, elapsed: float) -> None:
        gateway = self.gateway
        now = time.monotonic()
        since, counted = self._counted
        if now - since >= 3:
            total = sum(feed.messages for feed in gateway.feeds.feeds.values())
            self._rate = (total - counted) / (now - since)
            self._counted = now, total
        notices = sum(len(runner.notices.current) for runner in gateway.runners.values())
        early = gateway.outages.notices + gateway.roll_call.notices
        gist = gateway.outbox.alarms.last, notices, early, bool(self._rate)
        if now - self._said_at >= EVERY or gist != self._gist:
            self._gist = gist
            self.publish()

    def publish(self) -> None:
        self._said_at = time.monotonic()
        if self.gateway.link and self.gateway.link.online:
            self.gateway.link.publish(self._topic, encode(self.snapshot()), retain=True)

    def stop(self) -> None:
        if self.gateway.link:  # a clean goodbye sends no will
            self.gateway.link.publish(self._topic, self._offline(), retain=True)
