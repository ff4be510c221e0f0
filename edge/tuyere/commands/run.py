"""Score live streams and publish alarms, from a settings file or from flags.

examples:
  tuyere run --model pump.tuyere --broker mqtt://localhost --topic 'plant/+/state'
  tuyere run --model pump.tuyere --serial /dev/ttyUSB0 --baud 9600
  tuyere run gateway.toml

With flags, TUYERE_BROKER_PASSWORD gives the broker's password and TUYERE_HTTP_TOKEN the page's token.
"""

import gc
import logging
import os
import signal
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that the agent never uses

from msgspec.structs import replace

from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.services.startup import start_services
from tuyere.agent.settings import RESERVED_MODELS, Settings
from tuyere.agent.settings.loader import check_settings, read_settings
from tuyere.errors import TuyereError
from tuyere.mqtt.settings import add_broker_flags, broker_table
from tuyere.web.settings import DEFAULT, TOKEN_VARIABLE

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("settings", nargs="?", type=Path, metavar="gateway.toml", help="flags add to it, or take its place")
    add_settings_flags(parser)
    add("--state", type=Path, metavar="DIR", help="where alarms are kept (default: tuyere-state/NAME)")
    add("--check", action="store_true", help="check the settings and models, open nothing, and stop")


def add_settings_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", default=[], type=Path, help="a model to run; may be repeated")
    add_broker_flags(parser)
    add("--topic", action="append", help="where readings are; what the wildcards match names the device")
    add("--serial", action="append", default=[], metavar="PORT", help="a serial port; may be repeated")
    add("--baud", type=int, help="default: 115200")
    add("--parity", choices=("none", "even", "odd"))
    add("--format", help="of the payloads, if it is not recognised")
    add("--columns", metavar="A,B", help="the names of CSV fields that come without a header")
    add("--name", help="this gateway's name in topics (default: the host's)")
    add("--http", metavar="HOST:PORT", help=f"the status page and /metrics, or off (default: {DEFAULT})")
    add("--zone", metavar="NAME", help="of times without an offset (default: this machine's)")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value != {}}


def tables_from(arguments: Namespace) -> dict[str, Any]:
    """What those flags say, as the tables of a settings file."""
    payloads = _given(format=arguments.format, columns=arguments.columns and arguments.columns.split(","))
    line = _given(type="serial", baud=arguments.baud, parity=arguments.parity, **payloads)
    sources = {
        f"serial-{n}" if n > 1 else "serial": {**line, "port": port}
        for n, port in enumerate(arguments.serial, 1)
    }
    if arguments.topic:
        sources["mqtt"] = {"type": "mqtt", "topic": arguments.topic, **payloads}
    models: dict[str, Any] = {}
    for path in arguments.model:
        taken = path.stem in models or path.stem in RESERVED_MODELS
        models[f"{path.stem}-{len(models) + 1}" if taken else path.stem] = {"file": str(path.absolute())}
    token = {"env": TOKEN_VARIABLE} if os.getenv(TOKEN_VARIABLE) else None
    return _given(
        name=arguments.name,
        zone=arguments.zone,
        broker=broker_table(arguments),
        http=_given(listen=arguments.http, token=token),
        sources=sources,
        models=models,
    )


def settings_from(arguments: Namespace) -> Settings:
    tables = tables_from(arguments) | _given(state=arguments.state and str(arguments.state.absolute()))
    if not arguments.settings and not tables.keys() & {"models", "sources"}:
        raise TuyereError("give a settings file, or --model with --broker and --topic or with --serial")
    return read_settings(arguments.settings, tables) if arguments.settings else check_settings(tables, Path())


def main(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    plans = plans_of(settings)
    settings.http.revealed_token()
    if arguments.check:
        with tempfile.TemporaryDirectory() as folder:  # making a gateway reads its secrets, and opens no port
            Gateway(replace(settings, state=Path(folder)), plans).close()
        for plan in plans:
            if plan.key in settings.models and plan.sources:
                takes = f"{', '.join(plan.sources)}: {', '.join(plan.live_names)}"
                log.info("%s (%s) takes from %s", plan.key, plan.model.task, takes)
        log.info("The settings and models are sound.")
        return
    with Gateway(settings, plans) as gateway:
        start_services(gateway)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: gateway.stop())
        gc.freeze()  # what is here now is here to stay, and need not be walked again
        gc.set_threshold(20_000)
        gateway.run()
