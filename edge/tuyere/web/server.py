"""Serves the page, and keeps out whoever has no token and whatever other site the browser has open."""

import hmac
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from msgspec.json import encode

from tuyere.errors import TuyereError
from tuyere.web.settings import HttpSettings, is_loopback

log = logging.getLogger(__name__)

MAX_BODY = 16_384
MAX_CONNECTIONS = 32
JSON = "application/json"
STATIC = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/plot.js": ("plot.js", "text/javascript"),
    "/dom.js": ("dom.js", "text/javascript"),
}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    body: bytes


class Response(NamedTuple):
    body: bytes
    kind: str = JSON
    status: int = HTTPStatus.OK


def refusal(status: HTTPStatus, why: str) -> Response:
    return Response(encode({"message": why}), status=status)


class Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # on Windows it would share a busy port
    request_queue_size = 64

    def __init__(self, settings: HttpSettings, answer: Callable[[Request], Response]) -> None:
        self.answer = answer
        self.token = settings.revealed_token()
        self._connections = threading.BoundedSemaphore(MAX_CONNECTIONS)
        host, port = settings.address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), Handler)
        except OSError as error:
            if settings.listen:
                raise TuyereError(
                    f"cannot listen on {settings.listen}: {error.strerror}; give another --http"
                ) from None
            super().__init__((host, 0), Handler)
        in_url = f"[{host}]" if ":" in host else host
        self.url = f"http://{in_url}:{self.server_address[1]}/"
        threading.Thread(target=self._serve, name="http", daemon=True).start()

    def _serve(self) -> None:
        with suppress(ValueError, OSError):  # closed
            while True:
                self.handle_request()  # unlike `serve_forever`, it does not poll

    def server_close(self) -> None:
        with suppress(OSError):  # closing alone would leave the port bound while `_serve` waits on it
            self.socket.shutdown(socket.SHUT_RDWR)
        super().server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(timeout=5)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 5
    server_version = "tuyere"
    sys_version = ""

    def handle(self) -> None:
        with suppress(OSError):  # the browser went away
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        try:
            body, kind, status = self._respond()
        except ValueError:
            body, kind, status = refusal(HTTPStatus.BAD_REQUEST, "that request is malformed")
        self.send_response(status)
        headers = {**HEADERS, "Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        if status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def _respond(self) -> Response:
        url = urlsplit(self.path)
        headers = self.headers
        token = self.server.token
        size = int(headers.get("Content-Length", 0))
        if not 0 <= size <= MAX_BODY:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request holds at most {MAX_BODY} bytes")
        body = self.rfile.read(size)
        host = headers.get("Host", "localhost")
        # Another site's name may be made to resolve to loopback, and would then count as our own origin.
        if not token and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return refusal(HTTPStatus.FORBIDDEN, "without a token, the page answers only to localhost")
        if url.path in STATIC:
            name, kind = STATIC[url.path]
            return Response((files("tuyere.web") / "static" / name).read_bytes(), kind)
        origin = headers.get("Origin")
        foreign = origin is not None and urlsplit(origin).netloc != host
        if foreign or headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return refusal(HTTPStatus.FORBIDDEN, "other sites may not use this page")
        offered = headers.get("Authorization", "").encode()
        if token and url.path != "/healthz" and not hmac.compare_digest(offered, f"Bearer {token}".encode()):
            return refusal(HTTPStatus.UNAUTHORIZED, "this needs the gateway's token")
        if self.command == "POST" and headers.get_content_type() != JSON:  # which no form can send
            return refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"send {JSON}")
        return self.server.answer(Request(self.command, url.path, dict(parse_qsl(url.query, True)), body))
