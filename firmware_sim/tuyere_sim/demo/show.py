"""The order of the demo: motes first, so that the first alarm does not wait for the furnace's training."""

import logging
import time
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.plans import plans_of
from tuyere.agent.reading import check_settings
from tuyere.agent.services import start_services
from tuyere_sim.demo import HOST, SPEED, cast
from tuyere_sim.demo.broker import embedded_broker, free_port
from tuyere_sim.outlets import OutletOptions, open_outlet, play
from tuyere_sim.outlets.outlet import Outlet
from tuyere_sim.outlets.plc import PlcOutlet
from tuyere_sim.simulation import Simulated

log = logging.getLogger(__name__)

COUNTDOWN_EVERY = 4  # seconds


def run_demo(seconds: float) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="tuyere-demo-")))
        log.info("Training a detector on %d simulated motes. A first run also compiles.", cast.MOTES.motes)
        cast.train_motes(folder / "motes.tuyere")
        broker = stack.enter_context(embedded_broker())
        tables: dict[str, Any] = {
            "name": "demo",
            "broker": {"url": broker, "protocol": "3.1.1"},
            "http": {"listen": f"{HOST}:{free_port()}"},
            "sources": {"radio": {"type": "mqtt", "topic": OutletOptions.topic}},
            "models": {"motes": {"file": "motes.tuyere", "sources": ["radio"]}},
        }
        with _agent(tables, folder) as gateway:
            end = time.monotonic() + seconds
            log.info("\nOpen http://%s/ to watch. Ctrl-C ends the demo.", tables["http"]["listen"])
            log.info("Simulated time runs %.0f times faster than life.\n", SPEED)
            _run_until(gateway, lambda: not gateway.intake.problem("radio") or time.monotonic() > end)
            motes = cast.live_motes()
            outlet = stack.enter_context(open_outlet(motes, OutletOptions(broker=broker)))
            playing = stack.enter_context(_playing(motes, outlet, _fault_teller(motes)))

            def over() -> bool:
                return time.monotonic() > end or (playing.done() and not playing.result())

            _run_until(gateway, lambda: over() or bool(gateway.book.standing))
            log.info("Meanwhile, training an end-point model on %d furnace heats.", cast.FURNACE.heats)
            with cast.training_furnace(folder / "heats.tuyere") as trained:
                _run_until(gateway, lambda: over() or trained())
        if over():
            return

        log.info("Trained. The agent starts again, and now also polls the furnace's PLC.")
        furnace = cast.live_furnace()
        plc = stack.enter_context(PlcOutlet(furnace.recording, OutletOptions(modbus="0", speed=SPEED)))
        stack.enter_context(_playing(furnace, plc))
        tables["sources"] |= tomllib.loads(plc.source_settings())["sources"]
        tables["models"]["heats"] = {"file": "heats.tuyere", "sources": ["plc"]}
        with _agent(tables, folder) as gateway:
            gateway.services.append(Countdown(gateway))
            _run_until(gateway, over)


@contextmanager
def _agent(tables: dict[str, Any], folder: Path) -> Iterator[Gateway]:
    settings = check_settings(tables, folder)
    with Gateway(settings, plans_of(settings)) as gateway:
        start_services(gateway)
        yield gateway
        gateway.stop()
        gateway.run()  # its last turn: checkpoints and goodbyes


def _run_until(gateway: Gateway, done: Callable[[], bool]) -> None:
    while not done():
        gateway.turn()
        gateway.intake.wait(0.1)


@contextmanager
def _playing(
    simulated: Simulated, outlet: Outlet, after: Callable[[int], None] | None = None
) -> Iterator[Future[None]]:
    with ThreadPoolExecutor(1, "simulator") as thread:
        try:
            yield thread.submit(play, simulated, outlet, SPEED, after, progress=False)
        finally:
            outlet.stopping.set()


def _fault_teller(motes: Simulated) -> Callable[[int], None]:
    assert motes.truth is not None
    coming = motes.truth.reverse().rows(named=True)

    def tell(row: int) -> None:
        while coming and coming[-1]["start"].timestamp() <= motes.recording.time[row + 1 : row + 2].max(
            initial=0
        ):
            log.info("(The simulator gives %(device)s a fault: %(kind)s, in %(signal)s.)", coming.pop())

    return tell


class Countdown(Service):
    _ticks = 0

    def tick(self, elapsed: float) -> None:
        self._ticks += 1
        for latest in (
            self.gateway.runners["heats"].latest.values() if not self._ticks % COUNTDOWN_EVERY else ()
        ):
            if latest.value is None or latest.low is None or latest.high is None:
                print(f"{latest.device}: {latest.quality}", flush=True)
            else:
                left, low, high = (
                    f"{seconds / 60:.0f}" for seconds in (latest.value, latest.low, latest.high)
                )
                print(f"{latest.device}: this heat ends in {left} min ({low} to {high})", flush=True)
