"""Posts each change of an alarm to a URL, in order, until it is taken.

A failure does not say whether the server or the message is at fault. To find out, another alarm is sent
ahead of one that keeps failing. That would break the order if an outage ended just then, so the server
must first take a repeat of the last message that it took, and then fail on the first one again.
"""

import logging
import random
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tuyere import __version__
from tuyere.backoff import Backoff
from tuyere.errors import TuyereError
from tuyere.secrets import Secret
from tuyere.sinks.job import Job
from tuyere.sinks.posting import Failure, Poster
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings, take_up_to
from tuyere.store.outbox import Message
from tuyere.tls import client_context

log = logging.getLogger(__name__)

RETRY = Backoff(first=1.0, longest=60.0)
NEVER_TAKEN = (400, 413, 422)  # the server says that the fault is in this one message
BUSY = (429, 503)  # it says that the fault is not
TRIES_OF_A_BAD_MESSAGE = 5
TRIES_BETWEEN_BLIND_PROBES = 10  # which come with no repeat, since some servers fail on every repeat
AT_ONCE = 200  # messages posted over one connection
PROBE_AMONG = 2000  # further messages
MAX_ABANDONED = 4  # threads

Numbered = tuple[int, Message]


@dataclass
class Trouble:
    """What is known of the first message in the queue."""

    number: int = 0
    failures: int = 0
    suspicions: int = 0  # failures that may have been its own fault
    refusals: int = 0  # and those that were
    blamed_for: Failure | None = None  # how it failed while the server took another


class Attempt:
    """Posts messages in order, up to a failure. With a `probe` there is only one."""

    def __init__(
        self,
        poster: Poster,
        messages: list[Numbered],
        probe: Numbered | None = None,
        repeat: Message | None = None,
    ) -> None:
        self.poster = poster
        self.messages = messages
        self.probe = probe
        self._repeat = repeat
        self.taken = 0  # the posting thread sets these two
        self.probe_taken = False

    def run(self) -> Failure | None:
        with closing(self.poster):
            for _, message in self.messages:
                if failure := self._post(message):
                    return failure
                self.taken += 1
        return None

    def _post(self, message: Message) -> Failure | None:
        post = self.poster.post
        failure = post(message.payload)
        if self._repeat and _is_suspect(failure):
            if post(self._repeat.payload):
                return failure  # an outage
            failure = post(message.payload)
        if self.probe and _is_suspect(failure) and not post(self.probe[1].payload):
            self.probe_taken = True
            failure = post(message.payload)
        return failure


def _is_suspect(failure: Failure | None) -> bool:
    return failure is not None and failure.sent and failure.status not in BUSY


class WebhookSettings(SinkSettings, kw_only=True):
    url: str | None = None
    secret_url: Secret | None = None  # for services whose URL is the password
    token: Secret | None = None
    ca: Path | None = None

    def __post_init__(self) -> None:
        if (self.url is None) == (self.secret_url is None):
            raise ValueError("give either url or secret_url")


class WebhookSink(Sink):
    """It follows no redirect and uses no proxy, so the token goes only where it was told to."""

    Settings = WebhookSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        url = settings.url or settings.secret_url.reveal()
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            usable = usable and not parts.username and url.isascii() and url.isprintable() and " " not in url
        except ValueError:
            usable = False
        if not usable:
            raise TuyereError(f"sinks.{name}: write its URL as https://HOST/PATH, with any login as `token`")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"tuyere/{__version__}"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.reveal_token()}"
        try:
            tls = client_context(settings.ca) if parts.scheme == "https" else None
        except OSError as error:
            raise TuyereError(f"sinks.{name}.ca: {settings.ca}: {error.strerror}") from None
        connect = partial(HTTPSConnection, context=tls) if tls else HTTPConnection
        self._connect = partial(connect, parts.netloc)
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._reader = context.outbox.reader(name, "alarms")
        self._posting: tuple[Attempt, Job[Failure | None]] | None = None
        self._abandoned: list[Job[Failure | None]] = []
        self._trouble = Trouble()
        self._last_taken: Message | None = None
        self._ahead: set[int] = set()  # the numbers of messages that were taken before their turn
        self._next_try = 0.0

    def send(self) -> None:
        if self._posting:
            self._follow(*self._posting)
        if not self._posting and self._reader.pending and time.monotonic() >= self._next_try:
            self._abandoned = [job for job in self._abandoned if not job.ended.is_set()]
            if len(self._abandoned) < MAX_ABANDONED:
                self._begin()

    def _begin(self) -> None:
        reader = self._reader
        self._ahead = {number for number in self._ahead if number > reader.delivered}
        messages = self._take(AT_ONCE)
        if not messages:
            reader.done(reader.taken)
            return
        trouble = self._trouble_with(messages[0][0])
        blind = (trouble.suspicions + 1) % TRIES_BETWEEN_BLIND_PROBES == 0
        repeat = None if blind else self._last_taken
        probe = None
        if trouble.suspicions + 1 >= TRIES_OF_A_BAD_MESSAGE and not trouble.refusals and (blind or repeat):
            probe = _choose_probe(messages + self._take(PROBE_AMONG))
        poster = Poster(self._connect(), self._target, self._headers)
        attempt = Attempt(poster, messages[:1], probe, repeat) if probe else Attempt(poster, messages)
        self._posting = attempt, Job(attempt.run, self.context.wake)

    def _take(self, most: int) -> list[Numbered]:
        return [each for each in take_up_to(self._reader, most) if each[0] not in self._ahead]

    def _trouble_with(self, number: int) -> Trouble:
        if self._trouble.number != number:
            self._trouble = Trouble(number)
        return self._trouble

    def _follow(self, attempt: Attempt, job: Job[Failure | None]) -> None:
        ended = job.ended.is_set()  # asked first, so that all it did is seen
        overdue = attempt.poster.overdue
        if taken := attempt.taken:
            number, self._last_taken = attempt.messages[taken - 1]
            self._reader.done(number)
            self.problem = None
        if ended:
            failure = job.outcome()
        elif overdue:
            attempt.poster.abandoned = True
            self._abandoned.append(job)
            failure = Failure("cannot reach it: it takes too long")
        else:
            return
        self._posting = None
        self._reader.rewind()
        if attempt.probe and attempt.probe_taken:
            self._ahead.add(attempt.probe[0])
            if not taken:
                self._last_taken = attempt.probe[1]
        if failure and taken < len(attempt.messages):
            self._settle(*attempt.messages[taken], failure, attempt.probe_taken)

    def _settle(self, number: int, message: Message, failure: Failure, other_taken: bool) -> None:
        self.problem = failure.problem
        trouble = self._trouble_with(number)
        if other_taken and _is_suspect(failure):
            trouble.blamed_for = failure
            trouble.failures = 0
        trouble.suspicions += _is_suspect(failure)
        trouble.refusals += failure.status in NEVER_TAKEN or failure == trouble.blamed_for
        if trouble.refusals < TRIES_OF_A_BAD_MESSAGE:
            self._next_try = time.monotonic() + max(RETRY.delay(trouble.failures), failure.wait)
            trouble.failures += 1
            return
        self._reader.done(number)
        self.context.drops["webhook-refused"] += 1
        if not message.tells_of_loss:
            self.losses.append(message.given_up(failure.problem))
            log.warning("sink %s: %s", self.name, self.losses[-1])


def _choose_probe(messages: list[Numbered]) -> Numbered | None:
    """The next change of another alarm than the first message's. By chance, since it too may be a bad one."""
    firsts: dict[str, Numbered] = {}
    for each in messages:
        firsts.setdefault(each[1].topic, each)
    _, *others = firsts.values()
    return random.choice(others) if others else None
