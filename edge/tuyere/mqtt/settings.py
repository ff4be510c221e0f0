"""Where the broker is, and how to log in to it."""

import os
import ssl
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct
from paho.mqtt.client import Client

from tuyere.errors import TuyereError
from tuyere.secrets import Secret
from tuyere.tls import client_context

Version = Literal["auto", "3.1.1", "5"]

PORTS = {"mqtt": 1883, "mqtts": 8883}
PASSWORD_VARIABLE = "TUYERE_BROKER_PASSWORD"


class BrokerSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    url: str
    protocol: Version = "auto"
    username: str | None = None
    password: Secret | None = None
    ca: Path | None = None  # replaces the system's roots
    cert: Path | None = None
    key: Path | None = None
    client_id: str | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in PORTS and parts.hostname and parts.port != 0 and parts.path in ("", "/")
        except ValueError:
            usable = False
        if not usable:  # the URL is not repeated, since it may hold a password
            raise ValueError("write the broker's URL as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
        if (self.ca or self.cert or self.key) and not self.secure:
            raise ValueError("certificates are used only with TLS; begin the URL with mqtts://")
        if self.key and not self.cert:
            raise ValueError("a key needs its cert")
        if self.password and not (self.username or parts.username):
            raise ValueError("a password needs a username")

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or PORTS[parts.scheme]

    def __str__(self) -> str:
        return "{}:{}".format(*self.address)

    __repr__ = __str__


class Credentials:
    """Read once, so that a missing file is an error at the start."""

    def __init__(self, settings: BrokerSettings) -> None:
        parts = urlsplit(settings.url)
        self._username = settings.username or (parts.username and unquote(parts.username))
        self._password = settings.password.reveal() if settings.password else unquote(parts.password or "")
        self._tls = _tls_context(settings) if settings.secure else None

    def give_to(self, client: Client) -> None:
        if self._username:
            client.username_pw_set(self._username, self._password or None)
        if self._tls:
            client.tls_set_context(self._tls)


def _tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    reading = settings.ca
    try:
        context = client_context(settings.ca)
        if reading := settings.cert:
            context.load_cert_chain(reading, settings.key, password="")
    except OSError as error:
        raise TuyereError(f"cannot use the certificate {reading} or its key: {error.strerror}") from None
    return context


def add_broker_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    url = f"mqtt://[USER@]HOST[:PORT], or mqtts://; {PASSWORD_VARIABLE} has the password"
    add("--broker", metavar="URL", help=url)
    add("--protocol", choices=get_args(Version), help="the MQTT version (default: 5 if the broker has it)")
    add(
        "--ca", type=Path, metavar="FILE", help="the certificate authority to trust, in place of the system's"
    )
    add("--cert", type=Path, metavar="FILE", help="our certificate, if the broker asks for one")
    add("--key", type=Path, metavar="FILE", help="its key")


def broker_table(arguments: Namespace) -> dict[str, Any]:
    """What those flags say, as a `[broker]` table."""
    table: dict[str, Any] = {"url": arguments.broker, "protocol": arguments.protocol}
    for name in ("ca", "cert", "key"):
        if path := getattr(arguments, name):
            table[name] = str(path.absolute())
    if "@" in (arguments.broker or "") and os.environ.get(PASSWORD_VARIABLE):
        table["password"] = {"env": PASSWORD_VARIABLE}
    return {name: value for name, value in table.items() if value}


def broker_from_flags(arguments: Namespace) -> BrokerSettings | None:
    try:
        table = broker_table(arguments)
        return msgspec.convert(table, BrokerSettings, dec_hook=lambda _, path: Path(path)) if table else None
    except msgspec.ValidationError as error:
        raise TuyereError(f"--broker: {error}") from None
