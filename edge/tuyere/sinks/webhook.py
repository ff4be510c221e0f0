"""Posts each change of an alarm to a URL, in order, until it is taken."""

import http.client
import ssl
import time
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from msgspec.json import decode

from tuyere import __version__
from tuyere.errors import TuyereError
from tuyere.secrets import Secret
from tuyere.sinks.sink import Sink, SinkSettings, Wiring

FIRST_RETRY, LAST_RETRY, TIMEOUT = 1.0, 60.0, 10.0
NEVER_TAKEN = (400, 413, 422)  # the fault is in this one letter, which must not hold up the rest
TRIES_OF_A_BAD_LETTER = 5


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

    def __init__(self, name: str, settings: Any, wiring: Wiring) -> None:
        super().__init__(name, settings, wiring)
        url = settings.url or settings.secret_url.reveal()
        try:
            self._url = parts = urlsplit(url)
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
            self._tls = ssl.create_default_context(cafile=settings.ca) if parts.scheme == "https" else None
        except OSError as error:
            raise TuyereError(f"sinks.{name}.ca: {settings.ca}: {error.strerror}") from None
        self._reader = wiring.outbox.reader(name, "alarms")
        self._posting: Future[int | str] | None = None
        self._failures, self._refusals, self._next_try = 0, 0, 0.0

    def send(self) -> None:
        if self._posting and self._posting.done():
            self._settle(self._posting.result())
        if not self._posting and self._reader.pending and time.monotonic() >= self._next_try:
            for _, letter in self._reader.take(1):
                self._posting = Future()
                Thread(target=self._post, args=(letter.payload, self._posting), daemon=True).start()

    def _settle(self, answer: int | str) -> None:
        self._posting = None
        taken = isinstance(answer, int) and 200 <= answer < 300
        self.problem = None if taken else f"it answers {answer}" if isinstance(answer, int) else answer
        self._refusals += answer in NEVER_TAKEN
        if taken or self._refusals >= TRIES_OF_A_BAD_LETTER:
            if not taken:
                self.wiring.drops["webhook-refused"] += 1
            self._reader.done(self._reader.taken)
            self._failures = self._refusals = 0
        else:
            self._reader.rewind()
            self._next_try = time.monotonic() + min(FIRST_RETRY * 2 ** min(self._failures, 10), LAST_RETRY)
            self._failures += 1

    def _post(self, payload: bytes, answer: "Future[int | str]") -> None:
        url = self._url
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(url.netloc, timeout=TIMEOUT)
        )
        try:
            headers = {**self._headers, "Idempotency-Key": decode(payload)["id"]}
            connection.request("POST", (url.path or "/") + (url.query and f"?{url.query}"), payload, headers)
            answer.set_result(connection.getresponse().status)
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            answer.set_result(f"cannot reach it: {getattr(error, 'strerror', None) or type(error).__name__}")
        except BaseException as error:
            answer.set_exception(error)
        finally:
            connection.close()
            self.wiring.wake()
