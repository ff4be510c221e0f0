"""Where the status page listens."""

import ipaddress
from urllib.parse import urlsplit

from msgspec import Struct

from tuyere.errors import TuyereError
from tuyere.secrets import Secret

DEFAULT = "127.0.0.1:8080"
TOKEN_VARIABLE = "TUYERE_HTTP_TOKEN"
SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit("//" + (f"127.0.0.1:{address}" if address.isdigit() else address))
        if parts.port is not None and not parts.path:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise ValueError(f'listen: write HOST:PORT, like {DEFAULT}, or "off"')


class HttpSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    listen: str | None = None  # None is the default address, or any free port if that is taken
    token: Secret | None = None

    def __post_init__(self) -> None:
        if self.listen != "off" and not is_loopback(self.address[0]) and not self.token:
            raise ValueError(
                "token: anywhere but loopback the page needs one; "
                f'set {TOKEN_VARIABLE}, or write token = {{ file = "PATH" }}'
            )

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.listen or DEFAULT)

    def revealed_token(self) -> str | None:
        token = self.token.reveal_token() if self.token else None
        if token and len(token) < SHORTEST_TOKEN:
            raise TuyereError(
                f"the page's token is too short; use {SHORTEST_TOKEN} or more random characters"
            )
        return token
