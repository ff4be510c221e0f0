"""`tuyere demo`: a broker, motes, a furnace PLC, the trainer and the agent, together on loopback."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from amqtt.broker import Broker

from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.plans import model_plan, plans_of
from tuyere.agent.services.startup import start_services
from tuyere.agent.settings import ModelSettings, Settings
from tuyere.agent.settings.loader import check_settings
from tuyere.engine import load_model, save_model
from tuyere.errors import TuyereError
from tuyere_sim.furnace import DEVICE, FurnaceOptions, simulate_furnace
from tuyere_sim.motes import MoteOptions, simulate_motes
from tuyere_sim.motes.faults import Event, draw_events
from tuyere_sim.motes.sensors import DAY
from tuyere_sim.outlets import recording_frame, write_csv
from tuyere_sim.outlets.mqtt import MqttOutlet
from tuyere_sim.outlets.outlet import Cue, Outlet, OutletOptions
from tuyere_sim.outlets.plc import PlcOutlet
from tuyere_sim.simulation import Simulated, parse_start
from tuyere_trainer.recipes import recipe_for
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import fit

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
SPEED = 120.0  # so that a heat takes a minute
COUNTDOWN_EVERY = 4  # seconds
MOTES = MoteOptions(motes=6, duration=4 * DAY, faults=0)
FURNACE = FurnaceOptions(heats=30, period=60)
LIVE_DAYS = 10  # two hours of demo
FIRST_FAULT = Event("spike", mote=2, signal="temperature", row=2, rows=12)
LATER_FAULTS = ("spike", "walker", "drift", "battery")
ROWS_FOR_A_FAULT = 60
ANYONE = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}


def run_demo(seconds: float) -> None:
    """Motes come first, so that the first alarm does not wait for the furnace's training."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="tuyere-demo-")))
        log.info("Training a detector on %d simulated motes. A first run also compiles.", MOTES.motes)
        train_motes(folder / "motes.tuyere")
        broker = stack.enter_context(embedded_broker())
        heats = 11 * LIVE_DAYS  # which the model has not seen
        furnace = simulate_furnace(replace(FURNACE, seed=1, start=parse_start("now"), heats=heats))
        plc = stack.enter_context(PlcOutlet(furnace, OutletOptions(modbus="0", speed=SPEED)))
        settings = _settings(folder, broker, plc)
        gateway = stack.enter_context(Gateway(settings, plans_of(settings)))
        start_services(gateway)
        end = time.monotonic() + seconds
        _run_until(gateway, lambda: not gateway.intake.problem("radio") or time.monotonic() > end)

        motes = live_motes()
        radio = stack.enter_context(MqttOutlet(motes, OutletOptions(broker=broker, speed=SPEED)))
        log.info("\nOpen http://%s/ to watch. Ctrl-C ends the demo.", settings.http.listen)
        log.info("Simulated time runs %.0f times faster than life.\n", SPEED)
        playing = stack.enter_context(_playing(radio, _announcements(motes)))

        def over() -> bool:
            if playing.done():
                playing.result()  # raises whatever stopped it
            return playing.done() or time.monotonic() > end

        log.info("Meanwhile, training an end-point model on %d furnace heats.", FURNACE.heats)
        with training_furnace(folder / "heats.tuyere") as trained:
            _run_until(gateway, lambda: over() or trained())
        if over():
            return
        log.info("The furnace's model is ready, and a heat begins.")
        settings.models["heats"] = ModelSettings(file=folder / "heats.tuyere", sources=["plc"])
        gateway.install(model_plan(settings, "heats", load_model(folder / "heats.tuyere")))
        gateway.services.append(Countdown(gateway))
        stack.enter_context(_playing(plc))
        _run_until(gateway, over)


def _settings(folder: Path, broker: str, plc: PlcOutlet) -> Settings:
    radio = {"type": "mqtt", "topic": OutletOptions.topic}
    tables = {
        "name": "demo",
        "broker": {"url": broker, "protocol": "3.1.1"},
        "http": {"listen": f"{HOST}:{free_port()}"},
        "sources": {"radio": radio, **tomllib.loads(plc.source_settings)["sources"]},
        "models": {"motes": {"file": "motes.tuyere", "sources": ["radio"]}},
    }
    return check_settings(tables, folder)


def _run_until(gateway: Gateway, done: Callable[[], bool]) -> None:
    while not done():
        gateway.turn()
        gateway.intake.wait(0.1)


@contextmanager
def _playing(outlet: Outlet, cues: Iterable[Cue] = ()) -> Iterator[Future[None]]:
    with ThreadPoolExecutor(1, "simulator") as thread:
        try:
            yield thread.submit(outlet.play, cues, progress=False)
        finally:
            outlet.stopping.set()


def _announcements(motes: Simulated) -> Iterator[Cue]:
    assert motes.truth is not None
    for device, signal, kind, start, _ in motes.truth.rows():
        text = f"(The simulator gives {device} a fault: {kind}, in {signal}.)"
        yield start.timestamp(), partial(log.info, text)


class Countdown(Service):
    _ticks = 0

    def tick(self, elapsed: float) -> None:
        self._ticks += 1
        latest = self.gateway.runners["heats"].latest.get(DEVICE)
        if latest is None or self._ticks % COUNTDOWN_EVERY:
            return
        if latest.value is None or latest.low is None or latest.high is None:
            print(f"{DEVICE}: {latest.quality}", flush=True)
        else:
            left, low, high = (f"{seconds / 60:.0f}" for seconds in (latest.value, latest.low, latest.high))
            print(f"{DEVICE}: this heat ends in {left} min ({low} to {high})", flush=True)


def train_motes(model: Path) -> None:
    """On the days that lead up to now."""
    past = simulate_motes(replace(MOTES, start=parse_start("now") - MOTES.duration)).recording
    trained = fit("anomaly", recording_frame(past), TableOptions(), recipe_for("anomaly").Options())[0]
    save_model(trained, model)


def live_motes() -> Simulated:
    options = replace(MOTES, start=parse_start("now"), duration=LIVE_DAYS * DAY)
    events = [FIRST_FAULT]
    random = np.random.default_rng(options.seed)
    for row in range(ROWS_FOR_A_FAULT, int(options.duration / options.period), ROWS_FOR_A_FAULT):
        events += draw_events(1, LATER_FAULTS, options.motes, range(row, row + ROWS_FOR_A_FAULT), random)
    return simulate_motes(options, events)


@contextmanager
def training_furnace(model: Path) -> Iterator[Callable[[], bool]]:
    """In a process of its own, so that the agent need not wait. Gives a way to ask whether it is done."""
    table = model.with_suffix(".csv")
    log_file = model.with_suffix(".log")
    write_csv(recording_frame(simulate_furnace(FURNACE).recording), table)
    command = [sys.executable, "-m", "tuyere", "train", "endpoint", str(table), "-o", str(model)]
    command += ["--method", "grey-bp", "--batch", "heat", "--when", "running", "--warn", "10min"]
    one_core = dict.fromkeys(["LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with (
        log_file.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **one_core}) as child,
    ):

        def done() -> bool:
            if child.poll():
                why = log_file.read_text(errors="replace").strip().rpartition("\n")[2]
                raise TuyereError(f"the furnace's training failed: {why}")
            return child.returncode == 0

        try:
            yield done
        finally:
            child.kill()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker() -> Iterator[str]:
    """An MQTT broker in this process. Gives its URL."""
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    address = f"{HOST}:{free_port()}"
    started: Future[None] = Future()
    stopping: Future[None] = Future()

    async def serve() -> None:
        broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": ANYONE})
        await broker.start()
        started.set_result(None)
        await asyncio.wrap_future(stopping)
        await broker.shutdown()

    with ThreadPoolExecutor(1, "broker") as thread:
        try:
            serving = thread.submit(asyncio.run, serve())
            next(as_completed([started, serving])).result()
            yield f"mqtt://{address}"
        finally:
            stopping.set_result(None)
