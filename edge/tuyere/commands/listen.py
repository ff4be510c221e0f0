"""Watch a broker or a serial port, show what arrives, and write a gateway.toml that reads it.

examples:
  tuyere listen --broker mqtt://localhost
  tuyere listen --serial /dev/ttyUSB0 --baud 9600 --record normal.csv
  tuyere listen gateway.toml --record normal.csv --seconds 24h

Then `tuyere train anomaly normal.csv -o normal.tuyere` and `tuyere run gateway.toml`.
"""

import logging
import math
import os
import shlex
import signal
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tuyere.agent.settings import Settings
from tuyere.agent.settings.flags import add_source_flags, given, serial_table
from tuyere.agent.settings.loader import check_settings, read_settings
from tuyere.errors import TuyereError
from tuyere.formats import Context
from tuyere.listening.recorder import Recorder
from tuyere.listening.settings_file import as_toml, write_beside
from tuyere.listening.summary import summarise
from tuyere.listening.survey import EVERYTHING, Survey
from tuyere.mqtt.settings import add_broker_flags, broker_table
from tuyere.sources.intake import Intake
from tuyere.times import format_duration, parse_duration

log = logging.getLogger(__name__)

LOOK_SECONDS = 30.0
NO_MODEL_YET = {"models": {"listen": {"file": "none"}}}  # settings are refused without one
FIRST_REPORT, LAST_REPORT = 5.0, 600.0  # seconds between lines of progress


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("settings", nargs="?", type=Path, metavar="gateway.toml", help="listen to the sources in this file")
    add_broker_flags(parser)
    add("--topic", action="append", help="what the wildcards match names the device (default: every topic)")
    add("--serial", metavar="PORT", help="a serial port; without it or --broker, the broker on this machine")
    add_source_flags(parser)
    add("--layout", help="which levels of a topic name what, like 'plant/{device}/{signal}/value'")
    add("--gather", metavar="NAME", help="take every device's readings as the signals of this one")
    add("--rebirth", action="store_true", default=None, help="Sparkplug: ask nodes for births that we missed")
    add("--seconds", metavar="D", help="how long, like 90 or 24h (default: 30; with --record, until Ctrl-C)")
    add("--record", type=Path, metavar="FILE", help="add the readings to this CSV file, which `train` reads")
    add("-o", "--output", type=Path, metavar="FILE", help="the settings to write (default: gateway.toml)")


def main(arguments: Namespace) -> None:
    usual = math.inf if arguments.record else LOOK_SECONDS
    seconds = parse_duration(arguments.seconds) if arguments.seconds else usual
    tables = _tables(arguments)
    output = arguments.output or Path("gateway.toml")
    if arguments.settings and (tables or arguments.output):
        raise TuyereError(
            f"{arguments.settings} says how to listen; give only --record and --seconds with it"
        )
    if not output.parent.is_dir():
        raise TuyereError(f"there is no folder {output.parent} to write {output.name} in")
    if arguments.settings:
        settings = read_settings(arguments.settings, NO_MODEL_YET)
    else:
        settings = check_settings(tables | NO_MODEL_YET, Path())
    survey, spent = _listen(settings, seconds, arguments.record, settled=bool(arguments.settings))
    heard = {name: stream for name, stream in survey.streams.items() if stream.devices}
    model = arguments.record.with_suffix(".tuyere") if arguments.record else Path("model.tuyere")
    if heard and not arguments.settings:
        asked = tables["sources"]
        tables["sources"] = {
            name: (asked.get(name) or asked[EVERYTHING]) | it.learnt for name, it in heard.items()
        }
        tables["models"] = {"anomaly": {"file": _seen_from(output.parent, model)}}
        output = write_beside(output, as_toml(tables))
    for line in summarise(survey, spent):
        print(line)
    if not heard:
        advice = "check the baud rate and --format" if arguments.serial else "check --topic and --format"
        raise TuyereError(f"no readings came; {advice}, or listen for longer with --seconds")
    if survey.recorder:
        log.info("Recorded %s readings in %s.", f"{survey.recorder.readings:,}", arguments.record)
    if not arguments.settings:
        history = shlex.quote(str(arguments.record or "HISTORY.csv"))
        log.info("Wrote %s. Next:\n  tuyere train anomaly %s -o %s", output, history, shlex.quote(str(model)))
        log.info("  tuyere run %s", shlex.quote(str(output)))


def _tables(arguments: Namespace) -> dict[str, Any]:
    """What the flags say, as the tables of a settings file."""
    payloads = given(arguments, "format", "layout", "gather", "rebirth", "columns")
    broker = broker_table(arguments)
    sources = {}
    if arguments.serial:
        sources["serial"] = serial_table(arguments, arguments.serial) | payloads
    elif arguments.settings and not (
        broker or payloads or given(arguments, "topic", "zone", "baud", "parity")
    ):
        return {}
    if arguments.topic or not arguments.serial:  # beside a port, a broker alone is only where alarms will go
        topics = arguments.topic or ["#"]
        table = {"type": "mqtt", "topic": topics if topics[1:] else topics[0], **payloads}
        sources[EVERYTHING if topics == ["#"] else "mqtt"] = table
        broker = {"url": "mqtt://localhost", **broker}
    return given(arguments, "zone", broker=broker, sources=sources)


def _listen(settings: Settings, seconds: float, record: Path | None, settled: bool) -> tuple[Survey, float]:
    # A running agent must lose neither its session nor its share of a subscription to us.
    sources = {
        name: replace(it, topic=it.filters) if it.filters else it for name, it in settings.sources.items()
    }
    needed = any(source.filters for source in sources.values())
    broker = replace(settings.broker, client_id=None) if settings.broker and needed else None
    context = Context("", zone=settings.tzinfo)
    intake = Intake(sources, broker, context.drops)
    context.publish = intake.link.publish_once if intake.link else None
    survey = Survey(sources, context, settled)
    with ExitStack() as opened:
        if record:
            survey.recorder = Recorder(record)
            opened.callback(survey.recorder.close)
        return survey, _loop(intake, survey, seconds)


def _seen_from(folder: Path, path: Path) -> str:
    inside = path.absolute().is_relative_to(folder.absolute())
    return Path(os.path.relpath(path, folder) if inside else path.absolute()).as_posix()


def _loop(intake: Intake, survey: Survey, seconds: float) -> float:
    """Until the time is up, or Ctrl-C. Gives how long we listened."""
    with _interruptible(intake) as stopping, ExitStack() as opened:
        with _silenced("tuyere.sources.source"), _silenced("tuyere.mqtt.link"):  # they say "trying again"
            _wait_for_a_source(opened.enter_context(intake), survey, stopping)
        log.info("Listening. Press Ctrl-C to finish.")
        start = time.monotonic()
        ticked = 0.0
        report = FIRST_REPORT
        while (spent := time.monotonic() - start) < seconds and not stopping.is_set():
            intake.wait(min(ticked + 1, seconds) - spent)
            _take(intake, survey)
            if spent - ticked >= 1:
                ticked = spent
                intake.tick()
                for name in intake.inlets:
                    if not intake.problem(name):
                        survey.tick(name, time.time())
            if spent >= report:
                report += min(report, LAST_REPORT)
                log.info("%s: %s messages", format_duration(round(spent)), f"{survey.messages:,}")
        _take(intake, survey)
        return time.monotonic() - start


def _wait_for_a_source(intake: Intake, survey: Survey, stopping: threading.Event) -> None:
    """A source that fails later is waited for. One that has never worked is more likely a mistake."""
    while not stopping.is_set():
        _take(intake, survey)
        intake.tick()
        for name, inlet in intake.inlets.items():
            if (name in intake.on_broker or inlet.connections) and not intake.problem(name):
                return
        problems = [intake.problem(name) for name in intake.inlets]
        if all(problem not in (None, "connecting") for problem in problems):
            on_broker = next(iter(intake.inlets)) in intake.on_broker
            where = f" to {intake.link.settings}" if intake.link and on_broker else ""
            raise TuyereError(f"cannot listen{where}: {problems[0]}")
        intake.wait(0.2)


def _take(intake: Intake, survey: Survey) -> None:
    for name, delivery in intake.take():
        survey.take(name, delivery, time.time())
    if survey.recorder:
        survey.recorder.flush()
    intake.acknowledge()


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logging.getLogger(name).disabled = True
    try:
        yield
    finally:
        logging.getLogger(name).disabled = False


@contextmanager
def _interruptible(intake: Intake) -> Iterator[threading.Event]:
    """Ctrl-C ends the loop between two deliveries, and never in the middle of one."""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        stopping.set()
        intake.wake()

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, a hang-up is to be ignored.
    ours = [it for it in numbers if it.name != "SIGHUP" or signal.getsignal(it) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in ours}
    try:
        yield stopping
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
