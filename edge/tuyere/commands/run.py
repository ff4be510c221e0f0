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

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that the agent never uses

from msgspec.structs import replace

from tuyere.agent.gateway import Gateway
from tuyere.agent.limits import signals_of
from tuyere.agent.plans import Plan, plans_of
from tuyere.agent.services.startup import start_services
from tuyere.agent.settings import Settings
from tuyere.agent.settings.flags import add_settings_flags, tables_from
from tuyere.agent.settings.loader import check_settings, read_settings
from tuyere.errors import TuyereError
from tuyere.text import listed

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("settings", nargs="?", type=Path, metavar="gateway.toml", help="flags add to it, or take its place")
    add_settings_flags(parser)
    add("--state", type=Path, metavar="DIR", help="where alarms are kept (default: tuyere-state/NAME)")
    add("--check", action="store_true", help="check the settings and models, open nothing, and stop")


def settings_from(arguments: Namespace) -> Settings:
    tables = tables_from(arguments)
    if arguments.state:
        tables["state"] = str(arguments.state.absolute())
    if not arguments.settings and not tables.keys() & {"models", "sources"}:
        raise TuyereError("give a settings file, or --model with --broker and --topic or with --serial")
    return read_settings(arguments.settings, tables) if arguments.settings else check_settings(tables, Path())


def _report_check(settings: Settings, plans: list[Plan]) -> None:
    readers = [
        (f"{plan.key} ({plan.model.task})", plan.sources, plan.live_names)
        for plan in plans
        if plan.key in settings.models and plan.sources
    ]
    readers += [
        (f"{name} (limit)", limit.sources or list(settings.sources), signals_of(limit))
        for name, limit in settings.alarms.items()
        if not limit.model
    ]
    for reader, sources, signals in readers:
        log.info("%s takes from %s: %s", reader, ", ".join(sources), ", ".join(signals))
    log.info("The settings and models are sound.")
    read = {source for _, sources, _ in readers for source in sources}
    if streams := [name for name, it in settings.sources.items() if name in read and it.signals is None]:
        log.info(
            "Whether %s will send those names is not checked; `tuyere listen` shows it.", listed(streams)
        )


def main(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    plans = plans_of(settings)
    settings.http.revealed_token()
    if arguments.check:
        with tempfile.TemporaryDirectory() as folder:  # making a gateway reads its secrets, and opens no port
            Gateway(replace(settings, state=Path(folder)), plans).close()
        _report_check(settings, plans)
        return
    with Gateway(settings, plans) as gateway:
        start_services(gateway)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: gateway.stop())
        gc.freeze()  # what is here now is here to stay, and need not be walked again
        gc.set_threshold(20_000)
        gateway.run()
