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

import numpy as np

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.feeds import Feeds
from tuyere.agent.outages import Outages
from tuyere.agent.plans import Plan, RecommenderPlan, SettingsPlan, StatePlan
from tuyere.agent.running.models import ModelRunner, RecommenderRunner
from tuyere.agent.running.runners import AlarmRunner, Runner
from tuyere.agent.settings import GATEWAY, Settings
from tuyere.agent.unwatched.roll_call import RollCall
from tuyere.alarms import Event, Key
from tuyere.block import Devices
from tuyere.delivery import Delivery
from tuyere.engine.clocks import Clocks
from tuyere.engine.monitor import SCRATCH_CELLS, Monitor
from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.sources.intake import Intake
from tuyere.store.database import Database

Answer = TypeVar("Answer")
SomeRunner = TypeVar("SomeRunner", bound=Runner)

SLOW_TICKS = 5
BOOKMARK_TICKS = 60
HELD_UP = 1.5  # seconds between two ticks
LONGEST_TICK = 5.0  # seconds; if we were held up for longer, devices are not to blame for the silence
CHORES = 0.015  # seconds of each tick
FAREWELL = 2.0  # seconds given to messages still on their way when we stop


def _runner_type(plan: Plan) -> type[Runner]:
    if not isinstance(plan, SettingsPlan):
        return RecommenderRunner if isinstance(plan, RecommenderPlan) else ModelRunner
    from tuyere.agent.running.limits import LimitRunner, StateRunner  # late, to spare an agent without limits

    return StateRunner if isinstance(plan, StatePlan) else LimitRunner


class Service:
    """Something beside the main flow that runs on the loop, such as the status topic."""

    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway

    def turn(self) -> None:
        """Called every time that the loop wakes."""

    def connected(self) -> None:
        """Called each time that the broker has taken us in."""

    def tick(self, elapsed: float) -> None:
        """Called once a second."""

    def stop(self) -> None:
        pass

    def serve(self, answer: Callable[[str, bytes], None], *topic_filters: str) -> None:
        """Have `answer` called with the topic and payload of each request that comes over MQTT."""

        def hear(delivery: Delivery) -> None:
            if delivery.retained:  # whoever asked is long gone, and it would come again at every start
                self.gateway.drops["retained"] += len(delivery.payloads)
                return
            for topic, payload in zip(delivery.topics, delivery.payloads, strict=True):
                # Later in this turn: after the readings that came with it, before anything is acknowledged.
                self.gateway.ask(partial(answer, topic.decode(errors="replace"), payload))

        if self.gateway.link:
            for topic_filter in topic_filters:
                self.gateway.link.subscribe(topic_filter, hear)


class Gateway(ExitStack):
    """Within `with`, call `run`. Other threads may use only `ask`, `stop` and plain counters."""

    def __init__(self, settings: Settings, plans: list[Plan]) -> None:
        super().__init__()
        self.settings = settings
        self.name = settings.name
        self.drops: Counter[str] = Counter()
        broker = settings.broker
        client_id = (broker.client_id or f"tuyere-{topics.escape(self.name)}") if broker else None
        self.intake = Intake(settings.sources, broker, self.drops, client_id)
        self.link = self.intake.link
        self.database = Database(settings.state or Path())
        self.callback(self.database.close)
        if self.link:
            keep = partial(self.database.put, "session", "filters")
            self.link.recall(self.database.get("session", "filters"), keep)
        self._dispatch = Dispatch(settings, self.database, self.intake, self.drops)
        self.outbox = self._dispatch.outbox
        self.journal = self._dispatch.journal
        self.sinks = self._dispatch.sinks
        self.book = self._dispatch.book
        self.book.suppressor = self._suppressor
        self.devices = Devices(settings.max_devices)
        self.feeds = Feeds(settings, self.intake, self.database, self.devices, self.drops)
        self.outages = Outages(self.intake, self._dispatch, self.feeds)
        self.roll_call = RollCall(self._dispatch, self.feeds, self.intake, self.devices)
        self.floods = self._dispatch.floods
        self._dispatch.why_unread = self.feeds.why_unread
        self.services: list[Service] = []
        self.runners: dict[str, Runner] = {}
        self.ticks = 0
        self._held_up = False
        self.ticked_at = time.monotonic()
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._stopping = False
        self._connections = 0
        self._scratch = np.empty(SCRATCH_CELLS)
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
        starting = not self.runners
        resumed = set()
        for plan in plans:
            old = self.runners.get(plan.key)
            if old:
                old.save_all()
                self.database.commit()
            runner = _runner_type(plan)(plan, self.new_monitor(plan), self._dispatch)
            self.roll_call.enrol(runner)
            resumed |= runner.start(old)
            self.runners[plan.key] = runner
        self.alarm_runners = self.runners_of(AlarmRunner)  # of models and of limits
        self.models = self.runners_of(ModelRunner)
        self._states = [runner for runner in self.runners.values() if isinstance(runner.plan, StatePlan)]
        self._dispatch.monitors.update((key, runner.monitor) for key, runner in self.alarm_runners.items())
        self.feeds.connect(self.runners.values())

        parts = {self.name, "broker", *self.settings.sources, *(sink.name for sink in self.sinks)}
        replaced = {plan.name for plan in plans}
        for key, alarm in list(self.book.standing.items()):
            if key.model == GATEWAY:
                orphan = key.device not in parts
            else:
                orphan = key not in resumed and (starting or key.model in replaced)
            if alarm.on and orphan:  # nothing is left that could clear it
                self.book.act(key, Event.REMOVE, time.time(), "its rule is gone")
        for key in self.floods.folded():
            if key not in resumed and (starting or key.model in replaced):
                self.floods.unfold(key)

    def new_monitor(self, plan: Plan) -> Monitor:
        zone = self.settings.tzinfo
        aligner = _runner_type(plan).aligner
        return Monitor(plan.model, plan.live_names, self.devices, plan.devices, zone, self._scratch, aligner)

    def runners_of(self, kind: type[SomeRunner]) -> dict[str, SomeRunner]:
        return {key: runner for key, runner in self.runners.items() if isinstance(runner, kind)}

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
            self.feeds.take(source, delivery, Clocks(time.time(), time.monotonic()))
        answers = [self._answer(*self._requests.popleft()) for _ in range(len(self._requests))]
        if time.monotonic() >= self.ticked_at + 1:
            self.tick(Clocks(time.time(), time.monotonic()))
        if self.database.urgent:
            self._commit()
        for sink in self.sinks:
            sink.send()
        self.intake.acknowledge()
        if self.link and self.link.connections != self._connections:
            self._connections = self.link.connections
            for service in self.services:
                service.connected()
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

    def tick(self, clocks: Clocks) -> None:
        """All that time alone brings about. The loop calls it once a second."""
        now = clocks.wall
        passed = clocks.steady - self.ticked_at
        elapsed = min(passed, LONGEST_TICK)
        self.ticked_at = clocks.steady
        self.ticks += 1
        slow = self.ticks % SLOW_TICKS == 0
        self.intake.tick()
        if self.ticks % BOOKMARK_TICKS == 0:
            self.feeds.keep_bookmarks()
        if self.ticks % BOOKMARK_TICKS == 1:
            self._note_alive(now)
        self.feeds.tick(clocks)
        self.outages.tick(elapsed, now, self.runners.values())
        # After a hold-up of our own, the readings that end a delay may be waiting. But never twice in a row.
        self._held_up = passed > HELD_UP and not self._held_up
        deaf = list(range(len(self.intake.inlets))) if self._held_up else self.outages.deaf
        for runner in self.runners.values():
            runner.run_out(clocks, deaf)
            runner.tick(elapsed, now, self.outages.out, slow)
        self.roll_call.tick(elapsed, now, slow)
        self.floods.tick(elapsed, now)
        self._do_chores(elapsed)
        self.book.tick(passed, now)
        for sink in self.sinks:
            sink.tick()
        for service in self.services:
            service.tick(passed)
        self.outbox.tidy(spill=slow)
        self._commit()

    def _note_alive(self, now: float) -> None:
        """Only delays need it, and it costs a write."""
        if self.intake.on_broker and any(
            it.monitor.pipeline.conditions.timed for it in self.runners.values()
        ):
            self.outages.note_alive(now)

    def _do_chores(self, elapsed: float) -> None:
        """What can wait gets a share of each tick, so that readings and alarms need not."""
        deadline = time.monotonic() + CHORES
        for runner in self.runners.values():
            runner.save_due(elapsed, deadline)
        for runner in self.runners.values():
            runner.notices.tick(elapsed, deadline)

    def _commit(self) -> None:
        if self.database.urgent:
            self.feeds.keep_bookmarks()
        self.database.commit()

    def _finish(self) -> None:
        for service in self.services:
            service.stop()
        for runner in self.runners.values():
            runner.save_all()
        self.feeds.keep_bookmarks()
        self._note_alive(time.time())
        self.outbox.values.spill()
        self.database.commit()
        deadline = time.monotonic() + FAREWELL
        while self.link and not self.link.settled and time.monotonic() < deadline:
            time.sleep(0.005)
            self.link.read_receipts()
        self.outbox.tidy(spill=True)

    def _suppressor(self, key: Key) -> str | None:
        """The plant state that now covers an alarm."""
        return next(filter(None, (state.suppressor(key) for state in self._states)), None)
