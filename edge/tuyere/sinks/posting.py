"""Posts alarms over one HTTP connection, each with a deadline, which http.client lacks."""

import io
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, NamedTuple

from msgspec.json import decode

DEADLINE = 30.0  # seconds for a post, from looking up the name to the end of the reply's headers
STEP = 10.0  # for a connection or a packet, so that a host's second address is still tried in time
BODY = 0.25  # for the rest of a reply, which is read only so that its connection can be used again
LONGEST_ASKED_WAIT = 900


class Failure(NamedTuple):
    problem: str
    sent: bool = False  # the server had the message, which may therefore be the cause
    status: int = 0
    wait: int = 0  # seconds that the server asks for


class TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, patience: Callable[[], float]) -> None:
        self._socket = sock
        self._file = sock.makefile("rb", buffering=0)  # keeps the socket open, as HTTPResponse expects
        self._patience = patience

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._socket.settimeout(self._patience())
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()

    def makefile(self, mode: str) -> io.BufferedReader:
        """All that HTTPResponse asks of a socket."""
        return io.BufferedReader(self)


class Poster:
    """One thread posts. Another may ask whether it is `overdue`, and set `abandoned`."""

    def __init__(self, connection: HTTPConnection, target: str, headers: dict[str, str]) -> None:
        self.abandoned = False
        self._connection = connection
        self._target = target
        self._headers = headers
        self._connecting = False
        self._deadline = 0.0
        connection.timeout = STEP
        connection.response_class = self._reply  # type: ignore[assignment]

    @property
    def overdue(self) -> bool:
        """Held up where the deadline does not reach: in looking up the name, connecting or starting TLS."""
        return self._connecting and time.monotonic() > self._deadline

    def post(self, payload: bytes) -> Failure | None:
        headers = {**self._headers, "Idempotency-Key": decode(payload)["id"]}
        connection = self._connection
        self._deadline = time.monotonic() + DEADLINE
        self._connecting = True
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(self._patience())
            self._connecting = False
            connection.request("POST", self._target, payload, headers)
            with connection.getresponse() as reply:
                self._skip_body(reply)
        except (OSError, HTTPException, UnicodeError) as error:
            self.close()
            sent = not self._connecting
            self._connecting = False
            return Failure(_explain(error, sent), sent)
        if 200 <= reply.status < 300:
            return None
        self.close()
        asked = reply.getheader("Retry-After", "")[:9]
        wait = min(int(asked), LONGEST_ASKED_WAIT) if asked.isdecimal() else 0
        return Failure(f"it answers {reply.status}", True, reply.status, wait)

    def close(self) -> None:
        self._connection.close()

    def _skip_body(self, reply: HTTPResponse) -> None:
        self._deadline = time.monotonic() + BODY
        with suppress(OSError, HTTPException, ValueError):
            reply.read(2**16)
            if reply.isclosed():
                return
        self.close()  # what is left of it would be taken for the next reply

    def _reply(self, sock: socket.socket, method: str) -> HTTPResponse:
        return HTTPResponse(TimedReader(sock, self._patience), method=method)  # type: ignore[arg-type]

    def _patience(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0 or self.abandoned:
            raise TimeoutError
        return min(left, STEP)


def _explain(error: Exception, sent: bool) -> str:
    if isinstance(error, TimeoutError):
        why = "it takes too long"
    elif isinstance(error, ssl.SSLCertVerificationError):
        why = f"its certificate is refused ({error.verify_message}); see `ca`"
    else:
        why = getattr(error, "strerror", None) or type(error).__name__
    return f"it gives no answer: {why}" if sent else f"cannot reach it: {why}"
