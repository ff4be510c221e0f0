"""The loop. It alone touches the models, the alarms and the database.

Each turn takes what has arrived, commits what that caused, and only then acknowledges it and sends.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.feeds import Feeds
from tuyere.agent.outages import Outages, crowds
from tuyere.agent.plans import Plan
from tuyere.agent.running.notices import Notices
from tuyere.agent.running.runner import Runner, Surroundings
from tuyere.agent.settings import GATEWAY, Settings
from tuyere.alarms import Event, Key
from tuyere.block import Devices
from tuyere.engine.aligner import Clocks
from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.sources.intake import Intake
from tuyere.store.database import Database
from tuyere.times import find_zone

Answer = TypeVar("Answer")

SLOW_TICKS = 5
LONGEST_TICK = 5.0  # seconds; if we were held up for longer, devices are not to blame for the silence
CHORES = 0.015  # seconds of each tick
FAREWELL = 2.0  # seconds given to messages still on their way when we stop


class Service:
    """Something beside the main flow that runs on the loop, such as the status topic."""

    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway

    def turn(self) -> None:
        """Called every time that the loop wakes."""

    def tick(self, elapsed: float) -> None:
        """Called once a second."""

    def stop(self) -> None:
        pass


class Gateway(ExitStack):
    """Within `with`, call `run`. Other threads may use only `ask`, `stop` and plain counters."""

    def __init__(self, settings: Settings, plans: list[Plan]) -> None:
        super().__init__()
        self.settings, self.name = settings, settings.name
        self.zone = find_zone(settings.zone) if settings.zone else None
        self.drops: Counter[str] = Counter()
        broker = settings.broker
        client_id = broker and (broker.client_id or f"tuyere-{topics.escape(self.name)}")
        self.intake = Intake(settings.sources, broker, self.drops, client_id or None)
        self.link = self.intake.link
        self.database = Database(settings.state or Path())
        self.callback(self.database.close)
        if self.link:
            self.link.recall(
                self.database.get("session", "filters"), partial(self.database.put, "session", "filters")
            )
        self._dispatch = out = Dispatch(settings, self.database, self.intake, self.drops)
        self.outbox, self.journal, self.book, self.sinks = out.outbox, out.journal, out.book, out.sinks
        self.book.suppressor = self._suppressor
        self.services: list[Service] = []
        self.runners: dict[str, Runner] = {}
        self.notices: dict[str, Notices] = {}
        self.ticked_at = time.monotonic()
        self.surroundings = Surroundings(
            Devices(settings.max_devices), self.zone, list(settings.sources),
            self.database, self.journal, self.book, out.publish,
        )  # fmt: skip
        self.feeds = Feeds(settings, self.intake, self.surroundings, self.drops)
        self.outages = Outages(self.intake)
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._ticks, self._stopping = 0, False
        self.install(*plans)
        self.book.review_suppression(time.time())

    def __enter__(self) -> "Gateway":
        try:
            for sink in self.sinks:
                sink.start()
                self.callback(sink.stop)
            self.enter_context(self.intake)
        except BaseException:
            self.close()
            raise
        return self

    def install(self, *plans: Plan) -> None:
        """Start plans, each in place of any with its key. No reading is missed, and alarms go on standing."""
        on, resumed = [key for key, alarm in self.book.standing.items() if alarm.on], set()
        first = not self.runners
        for plan in plans:
            if old := self.runners.get(plan.key):
                old.captures.settle()
                old.checkpoints.keep_all()
                self.database.commit()
            runner = self.runners[plan.key] = Runner(plan, self.surroundings)
            if old:
                runner.monitor.steps = old.monitor.steps
                runner.monitor.history.tally[:] = old.monitor.history.tally
            resumed |= runner.resume(on)
            self.notices[plan.key] = Notices(runner)
            if not plan.suppression:
                self._dispatch.monitors[plan.key] = runner.monitor
        self.feeds.connect(self.runners.values())
        parts = {self.name, "broker", *self.settings.sources, *self.settings.sinks}
        for key in set(on) - resumed:  # nothing is left that could clear these
            if (
                key.device not in parts
                if key.model == GATEWAY
                else first or key.model in {p.name for p in plans}
            ):
                self.book.act(key, Event.REMOVE, time.time(), "its rule is gone")

    def run(self) -> None:
        self.ticked_at = time.monotonic()
        while not self._stopping:
            self.turn()
            self.intake.wait(self.ticked_at + 1 - time.monotonic())
        self._finish()

    def stop(self) -> None:
        self._stopping = True
        self.intake.wake()

    def ask(self, work: Callable[[], Answer]) -> "Future[Answer]":
        """Have the loop do something. The answer comes once what it did is committed."""
        answer: Future[Answer] = Future()
        self._requests.append((work, answer))
        self.intake.wake()
        return answer

    def turn(self) -> None:
        for source, delivery in self.intake.take():
            if self.feeds.take(source, delivery, Clocks(time.time(), time.monotonic())):
                self.outages.heard(source)
        answers = [self._answer(*self._requests.popleft()) for _ in range(len(self._requests))]
        if time.monotonic() >= self.ticked_at + 1:
            self._tick()
        if self.database.urgent:
            self._commit()
        for sink in self.sinks:
            sink.send()
        self.intake.acknowledge()
        for service in self.services:
            service.turn()
        for give in answers:
            give()

    def _answer(self, work: Callable[[], Any], answer: "Future[Any]") -> Callable[[], None]:
        try:
            result = work()
        except TuyereError as error:
            return partial(answer.set_exception, error)
        return partial(answer.set_result, result)

    def _tick(self) -> None:
        steady, now = time.monotonic(), time.time()
        passed, self.ticked_at = steady - self.ticked_at, steady
        elapsed = min(passed, LONGEST_TICK)
        self._ticks += 1
        slow = self._ticks % SLOW_TICKS == 0
        self.intake.tick()
        for source in self.feeds.tick(Clocks(now, steady), keep_places=self._ticks % 60 == 0):
            self.outages.heard(source)
        troubles = {(sink.name, "sink-down"): sink.problem for sink in self.sinks[1:]}
        problem = self.database.problem
        troubles[self.name, "storage"] = (
            problem and f"alarms go on, but would not survive a restart: {problem}"
        )
        for change in self.outages.tick(
            elapsed, now, crowds(self.runners.values(), self.surroundings.sources), troubles
        ):
            self.book.report(GATEWAY, change)
        for runner in self.runners.values():
            runner.tick(elapsed, now, self.outages.out, slow)
        self._do_chores(elapsed)
        self.book.tick(passed, now)
        for sink in self.sinks:
            sink.tick()
        for service in self.services:
            service.tick(passed)
        self.outbox.tidy(spill=slow)
        self._commit()

    def _do_chores(self, elapsed: float) -> None:
        """What can wait gets a share of each tick, so that readings and alarms need not."""
        deadline = time.monotonic() + CHORES
        for runner in self.runners.values():
            runner.captures.tick(deadline)
            runner.checkpoints.tick(elapsed, deadline)
        for notices in self.notices.values():
            notices.tick(elapsed, deadline)

    def _commit(self) -> None:
        if self.database.urgent:
            self.feeds.keep_places()
        self.database.commit()

    def _finish(self) -> None:
        for service in self.services:
            service.stop()
        for runner in self.runners.values():
            runner.captures.settle()
            runner.checkpoints.keep_all()
        self.feeds.keep_places()
        self.outbox.values.spill()
        self.database.commit()
        deadline = time.monotonic() + FAREWELL
        while self.link and not self.link.settled and time.monotonic() < deadline:
            time.sleep(0.005)
            self.link.read_receipts()
        self.outbox.tidy(spill=True)

    def _suppressor(self, key: Key) -> str | None:
        return next(filter(None, (runner.suppresses(key) for runner in self.runners.values())), None)
