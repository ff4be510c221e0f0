"""Posts each change of an alarm to a URL, in order, until it is taken."""

import ssl
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec.json import decode

from tuyere import __version__
from tuyere.backoff import Backoff
from tuyere.errors import TuyereError
from tuyere.secrets import Secret
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings, take_up_to
from tuyere.store.outbox import Message

RETRY = Backoff(first=1.0, longest=60.0)
TIMEOUT = 10.0
NEVER_TAKEN = (400, 413, 422)  # the fault is in this one message, which must not hold up the rest
TRIES_OF_A_BAD_MESSAGE = 5
AT_ONCE = 200  # messages posted over one connection
LONGEST_ASKED_WAIT = 900  # seconds


class Failure(NamedTuple):
    problem: str
    status: int = 0
    wait: int = 0  # seconds that the server asks for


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
            tls = ssl.create_default_context(cafile=settings.ca) if parts.scheme == "https" else None
        except OSError as error:
            raise TuyereError(f"sinks.{name}.ca: {settings.ca}: {error.strerror}") from None
        connect = partial(HTTPSConnection, context=tls) if tls else HTTPConnection
        self._connect = partial(connect, parts.netloc, timeout=TIMEOUT)
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._reader = context.outbox.reader(name, "alarms")
        self._posting: Future[Failure | None] | None = None
        self._posted = 0  # the number of the last message taken, which the posting thread sets
        self._failures = self._refusals = 0
        self._next_try = 0.0

    def send(self) -> None:
        ended = self._posting if self._posting and self._posting.done() else None
        if self._posted > self._reader.delivered:
            self._reader.done(self._posted)
            self.problem = None
            self._failures = self._refusals = 0
        if ended:
            self._posting = None
            if failure := ended.result():
                self._settle(failure)
        due = not self._posting and self._reader.pending and time.monotonic() >= self._next_try
        if due and (messages := take_up_to(self._reader, 1 if self.problem else AT_ONCE)):
            self._posting = Future()
            Thread(target=self._post_all, args=(messages, self._posting), daemon=True).start()

    def _settle(self, failure: Failure) -> None:
        self.problem = failure.problem
        self._refusals += failure.status in NEVER_TAKEN
        if self._refusals >= TRIES_OF_A_BAD_MESSAGE:
            self.context.drops["webhook-refused"] += 1
            self._reader.done(self._reader.taken)  # after a failure, messages go one at a time
            self._failures = self._refusals = 0
        else:
            self._reader.rewind()
            self._next_try = time.monotonic() + max(RETRY.delay(self._failures), failure.wait)
            self._failures += 1

    def _post_all(self, messages: list[tuple[int, Message]], outcome: "Future[Failure | None]") -> None:
        connection = self._connect()
        try:
            failure = None
            for number, message in messages:
                if failure := self._post(connection, message.payload):
                    break
                self._posted = number
            outcome.set_result(failure)
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            connection.close()
            self.context.wake()

    def _post(self, connection: HTTPConnection, payload: bytes) -> Failure | None:
        headers = {**self._headers, "Idempotency-Key": decode(payload)["id"]}
        try:
            connection.request("POST", self._target, payload, headers)
            response = connection.getresponse()
        except (OSError, HTTPException, UnicodeError) as error:
            return Failure(f"cannot reach it: {getattr(error, 'strerror', None) or type(error).__name__}")
        with response:
            if not 200 <= response.status < 300:
                asked = response.getheader("Retry-After", "")[:9]
                wait = min(int(asked), LONGEST_ASKED_WAIT) if asked.isdecimal() else 0
                return Failure(f"it answers {response.status}", response.status, wait)
            with suppress(OSError, HTTPException):
                response.read(2**16)
            if not response.isclosed():  # what is left of it would be taken for the next answer
                connection.close()
        return None
