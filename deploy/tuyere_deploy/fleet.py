"""The gateways on a broker, as their retained messages tell of them, and their reports in words."""

import logging
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from tuyere.agent.updates import orders
from tuyere.agent.updates.orders import ModelReport, Order, Refusal, UpdateReport
from tuyere.delivery import Delivery
from tuyere.errors import TuyereError
from tuyere.model.file import MAX_BYTES
from tuyere.mqtt import topics
from tuyere.mqtt.settings import broker_from_flags
from tuyere.sources.intake import Intake
from tuyere.times import format_duration

log = logging.getLogger(__name__)

QUIET = 0.5  # seconds without a retained message, after which we have them all
TIMEOUT = 30.0  # seconds without progress
WINDOW = 8  # messages not yet acknowledged
ROLL_CALL = 17.0  # seconds, within which each gateway that is online publishes its status
BY_NAME = 40  # subscriptions at a time; AWS IoT allows 50
PROBE = f"{topics.ROOT}/$probe/"
NO_WILDCARDS = (
    "This broker gave a wildcard no retained message, so only gateways that are online or named are seen"
)


class RunningModel(Struct):
    name: str
    task: str = ""
    method: str = ""
    fingerprint: str = ""
    devices: int = 0
    rows: int = 0


class Status(Struct):
    """What we use of a gateway's status."""

    state: str = "unknown"
    version: str | None = None
    release: str | None = None
    python: str | None = None
    machine: str | None = None
    time: str | None = None
    uptime: float | None = None
    rate: float | None = None
    accepts_pushes: bool | None = None
    alarms: dict[str, int] = {}
    models: list[RunningModel] = []
    notices: list[str] = []


@dataclass
class Member:
    name: str
    status: Status = field(default_factory=Status)
    report: UpdateReport | None = None
    orders: dict[str, Order] = field(default_factory=dict)  # by model; as the broker retains them
    messages: dict[str, str] = field(default_factory=dict)  # the digests of those orders
    alarms: dict[str, dict[str, Any]] = field(default_factory=dict)  # by topic
    topics: set[str] = field(default_factory=set)  # all that were heard

    @property
    def online(self) -> bool:
        return self.status.state == "online"

    @property
    def models(self) -> dict[str, ModelReport]:
        return self.report.models if self.report else {}

    @property
    def refusals(self) -> list[Refusal]:
        return self.report.refusals if self.report else []

    def pending(self, model: str) -> Order | None:
        """An order that it has neither begun nor turned away."""
        if any(refusal.message == self.messages.get(model) for refusal in self.refusals):
            return None
        order = self.orders.get(model)
        done = self.models.get(model)
        return order if order and (not done or done.sequence < order.sequence) else None


class Fleet(ExitStack):
    """Within `with`, `members` is kept up to date by `wait`."""

    def __init__(self, arguments: Namespace, alarms: bool = False, names: Iterable[str] = ()) -> None:
        """`names` are the gateways that are wanted, or patterns of them, if not all are."""
        super().__init__()
        broker = broker_from_flags(arguments)
        if not broker:
            raise TuyereError("give the gateways' broker, as in --broker mqtt://HOST")
        self.members: dict[str, Member] = {}
        self.complete = True  # whether the broker has told us of all that it retains
        self._names = list(names)
        self._intake = Intake({}, broker, Counter())
        assert self._intake.link
        self._link = self._intake.link
        self._link.quiet = True
        self._link.patience = 4 * TIMEOUT  # a part of a model takes long on a slow line
        self._heard_at = 0.0
        self._any_retained = False
        for levels in ("status", "updates", "update/+", *(["alarm/#"] if alarms else [])):
            self._link.subscribe(f"{topics.ROOT}/+/{levels}", self._hear)

    def __enter__(self) -> "Fleet":
        link = self._link
        self.enter_context(self._intake)
        self.wait(lambda: link.online or bool(link.problem), TIMEOUT)
        if not link.online or link.refused:
            why = f"it refuses us {min(link.refused)}" if link.refused else link.problem
            self.close()
            raise TuyereError(
                f"cannot use the broker at {link.settings}: {why or 'it does not answer'}; "
                "check its address, TLS and login"
            )
        self._await_retained()
        if not self._any_retained and not self._wildcards_bring_retained():
            self.complete = False
            self._call_the_roll()
        return self

    def _await_retained(self) -> None:
        self._heard_at = time.monotonic()
        self.wait(lambda: time.monotonic() > self._heard_at + QUIET, TIMEOUT)

    def _wildcards_bring_retained(self) -> bool:
        """AWS IoT's do not, so there an empty answer proves nothing."""
        link = self._link
        receipts: list[str | None] = []
        heard: list[Delivery] = []
        link.publish(PROBE + "fleet", b"probe", True, receipts.append)
        if not self.wait(lambda: receipts or not link.online, 4 * QUIET) or receipts != [None]:
            return False
        link.subscribe(PROBE + "+", heard.append)
        by_wildcard = self.wait(lambda: heard, 4 * QUIET)
        link.unsubscribe(PROBE + "+")
        link.publish(PROBE + "fleet", b"", True)
        self.wait(lambda: link.settled, 4 * QUIET)
        return by_wildcard

    def _call_the_roll(self) -> None:
        log.warning(NO_WILDCARDS)
        named = [name for name in self._names if not is_pattern(name)]
        if not named or named != self._names:
            log.info("Listening for %s", format_duration(ROLL_CALL))
            self.wait(lambda: False, ROLL_CALL)
        names = {*named, *self.members}
        self._fetch(topics.of_gateway(name, level) for name in names for level in ("status", "updates"))
        self._fetch(orders.order_topic(it.name, model) for it in self.members.values() for model in it.models)

    def _fetch(self, exact_topics: Iterable[str]) -> None:
        wanted = list(exact_topics)
        for start in range(0, len(wanted), BY_NAME):
            self.wait(lambda: self._link.online, TIMEOUT)
            for topic in wanted[start : start + BY_NAME]:
                self._link.subscribe(topic, self._hear)
            self.wait(lambda: not self._link.unanswered, TIMEOUT)
            self._await_retained()
            for topic in wanted[start : start + BY_NAME]:
                self._link.unsubscribe(topic)

    @property
    def why_empty(self) -> str:
        return "no gateway has been on this broker" if self.complete else "no gateway is online"

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            list(self._intake.take())
            self._intake.acknowledge()
            self._intake.tick()
            if condition() or time.monotonic() > deadline:
                return bool(condition())
            self._intake.wait(0.1)

    def retain(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Returns once the broker has them all."""
        receipts: list[str | None] = []
        sent = 0

        def catch_up(count: int) -> None:
            while len(receipts) < count:
                seen = len(receipts)
                self.wait(lambda: len(receipts) > seen or not self._link.online, 4 * TIMEOUT)  # noqa: B023
                if len(receipts) == seen or any(receipts):
                    why = next(filter(None, receipts), "the connection was lost")
                    raise TuyereError(
                        f"the broker did not take our message: {why}; running this again is safe"
                    )

        for sent, (topic, payload) in enumerate(messages, 1):
            self._link.publish(topic, payload, True, receipts.append)
            catch_up(sent - WINDOW + 1)
        catch_up(sent)

    def forget(self, name: str) -> None:
        if name not in self.members or self.members[name].online:
            raise TuyereError(f'there is no gateway "{name}" that is offline; `tuyere fleet` lists them')
        member = self.members.pop(name)
        self.retain((topic, b"") for topic in member.topics)
        self.release(member.orders.values())

    def release(self, ended: Iterable[Order]) -> None:
        """The broker keeps a model for as long as an order names it."""
        if not self.complete:  # a gateway that we cannot see may be waiting for it
            return
        standing = (order for member in self.members.values() for order in member.orders.values())
        wanted = {order.digest for order in standing if order.size}
        spent = {order.digest: order.size for order in ended if order.size and order.digest not in wanted}
        for digest, size in spent.items():
            parts = range(orders.count_parts(min(size, MAX_BYTES)))
            self.retain((orders.part_topic(digest, n), b"") for n in parts)

    def _hear(self, delivery: Delivery) -> None:
        if delivery.retained:
            self._any_retained = True
            self._heard_at = time.monotonic()
        for raw_topic, payload in zip(delivery.topics, delivery.payloads, strict=True):
            topic = raw_topic.decode(errors="replace")
            _, level, kind, *rest = topic.split("/", 3)
            name = topics.unescape(level)
            member = self.members.get(name) or Member(name)
            member.topics.add(topic)
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):  # anyone may publish here
                if kind == "status":
                    member.status = msgspec.json.decode(payload, type=Status)
                elif kind == "updates":
                    member.report = msgspec.json.decode(payload, type=UpdateReport)
                elif kind == "update" and (order := orders.peek_at_order(payload)):
                    model = topics.unescape(rest[0])
                    member.orders[model] = order
                    member.messages[model] = orders.digest_of(payload)
                elif kind == "alarm" and rest:
                    member.alarms.pop(rest[0], None)
                    member.alarms[rest[0]] = msgspec.json.decode(payload, type=dict[str, Any])
                else:
                    continue
                self.members[name] = member


def is_pattern(name: str) -> bool:
    return bool(set(name) & set("*?["))


def short(digest: str) -> str:
    return digest[:12]


def running(report: ModelReport | None) -> str:
    return f"{short(report.running)} {report.file}".strip() if report else ""


def describe(report: ModelReport) -> str:
    """What its state does not say."""
    parts = [report.reason, f"shadow {short(report.shadow)}" if report.shadow else ""]
    found = report.difference
    if found and found.rows:
        if report.probation:
            parts.append(f"{format_duration(max(0, report.probation - found.seconds))} left")
        parts.append(
            f"in {found.rows:,} rows over {format_duration(found.seconds)}, alarms from both: {found.both}, "
            f"only the old: {found.only_old}, only the new: {found.only_new}"
        )
    elif found and (report.probation or report.shadow):
        parts.append("it waits for the first reading")
    return "; ".join(filter(None, parts))
