"""The flags of `run`, `flash` and `listen` that stand for settings, and the tables that they make."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tuyere.agent.settings import RESERVED_MODELS
from tuyere.mqtt.settings import add_broker_flags, broker_table
from tuyere.web.settings import DEFAULT, TOKEN_VARIABLE


def add_settings_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", default=[], type=Path, help="a model to run; may be repeated")
    add_broker_flags(parser)
    add("--topic", action="append", help="where readings are; what the wildcards match names the device")
    add("--serial", action="append", default=[], metavar="PORT", help="a serial port; may be repeated")
    add_source_flags(parser)
    add("--name", help="this gateway's name in topics (default: the host's)")
    add("--http", metavar="HOST:PORT", help=f"the status page and /metrics, or off (default: {DEFAULT})")


def add_source_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--baud", type=int, help="default: 115200")
    add("--parity", choices=("none", "even", "odd"))
    add("--format", help="of the payloads, if it is not recognised")
    add("--columns", type=_names, metavar="A,B", help="the names of CSV fields that come without a header")
    add("--zone", metavar="NAME", help="of times without an offset (default: this machine's)")


def _names(text: str) -> list[str] | None:
    return text.split(",") if text else None


def given(arguments: Namespace, *flags: str, **more: Any) -> dict[str, Any]:
    """A table of these flags and of `more`, without those that say nothing."""
    table = {flag: getattr(arguments, flag) for flag in flags} | more
    return {name: value for name, value in table.items() if value not in (None, {})}


def tables_from(arguments: Namespace) -> dict[str, Any]:
    """What the flags of `add_settings_flags` say, as the tables of a settings file."""
    payloads = given(arguments, "format", "columns")
    sources = {
        f"serial-{n}" if n > 1 else "serial": serial_table(arguments, port) | payloads
        for n, port in enumerate(arguments.serial, 1)
    }
    if arguments.topic:
        sources["mqtt"] = {"type": "mqtt", "topic": arguments.topic, **payloads}
    models: dict[str, Any] = {}
    for path in arguments.model:
        taken = path.stem in models or path.stem in RESERVED_MODELS
        models[f"{path.stem}-{len(models) + 1}" if taken else path.stem] = {"file": str(path.absolute())}
    token = {"env": TOKEN_VARIABLE} if os.getenv(TOKEN_VARIABLE) else None
    http = given(arguments, listen=arguments.http, token=token)
    broker = broker_table(arguments)
    return given(arguments, "name", "zone", broker=broker, http=http, sources=sources, models=models)


def serial_table(arguments: Namespace, port: str) -> dict[str, Any]:
    return {"type": "serial", "port": port} | given(arguments, "baud", "parity")
