"""Memory and disk writes over a long run, and what happens at the limits."""

import math
import time
from pathlib import Path

import numpy as np

from benchmarks import fleet, live
from benchmarks.common import table
from support import wait_for
from support.agent import Agent
from support.broker import Mosquitto
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.settings.loader import check_settings
from tuyere.block import Block
from tuyere.engine.clocks import Clocks

TITLE = "Endurance and limits"

DEVICES, PART = 100, 100_000


class Stream:
    def __init__(self, agent: Agent, port: int) -> None:
        self.agent, self.publisher, self.readings = agent, live.Publisher(port), fleet.Stream(DEVICES)

    def send(self, others: list[live.Message], known: int = PART) -> None:
        """Other messages, then readings of the known devices, all of which must be scored."""
        self.publisher.send(others + self.readings.take(known))

        def newest() -> float:
            return sum(self.agent.api(f"device?name=d{DEVICES - 1}")[0]["readings"]["time"][-1:])

        last = self.readings.newest - 0.01
        wait_for(lambda: self.agent.api(f"device?name=d{DEVICES - 1}") and newest() > last, 300)

    def memory(self) -> int:
        return round(live.mebibytes_of(self.agent.process.pid, "VmRSS"))


def a_days_writes(folder: Path, model: Path) -> float:
    """MB, with the gateway's timers given a day's worth of ticks."""

    def written() -> int:
        return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0])

    tables = {
        "sources": {"unused": {"type": "serial", "port": "loop://"}},
        "models": {"m": {"file": str(model)}},
    }
    settings, tick = check_settings(tables, folder), 4
    values = np.array([[*row.values()][1:] for row in fleet.rows(DEVICES, 1000, seed=3)]).reshape(
        1000, DEVICES, -1
    )
    with Gateway(settings, plans_of(settings)) as gateway:
        (runner,) = gateway.runners.values()
        device = np.array([gateway.devices.index(f"d{n}") for n in range(DEVICES)], np.int32)
        before = written()
        for step in range(86_400 // tick):
            block = Block(
                runner.monitor.live_names, device, np.full(DEVICES, step * fleet.PERIOD), values[step % 1000]
            )
            runner.run(block, Clocks(time.time(), step * tick), 0)
            runner.tick(tick, time.time(), [], True)
            runner.save_due(tick, math.inf)
            gateway.database.commit()
        return (written() - before) / 1e6


def measure(folder: Path) -> str:
    model = fleet.trained(folder)
    with (
        Mosquitto(folder) as broker,
        live.connected_agent(folder, broker.url, "--model", model, "--topic", "plant/+") as agent,
    ):
        stream, rows = Stream(agent, broker.port), []
        for part in range(1, 101):
            stream.send([])
            if part in (10, 50, 100):
                rows.append([f"{part * PART:,} messages", stream.memory(), ""])
        assert agent.metric("rows_total") == 100 * PART
        reading = b'{"sig0":40,"sig1":45}'
        trials = {
            "a 10 MB payload": [[("plant/big", bytes(10**7))]],
            "JSON nested 100,000 deep": [[("plant/deep", b'{"sig0":' * 100_000 + b"1" + b"}" * 100_000)]],
            "a million distinct topics": (
                [(f"plant/x{p}-{n}", reading) for n in range(PART)] for p in range(10)
            ),
        }
        for name, parts in trials.items():
            before = agent.api("overview")["status"]["dropped"]
            for others in parts:
                stream.send(others, 1000)
            after = agent.api("overview")["status"]["dropped"].items()
            counted = [
                f"{count - before.get(why, 0):,} `{why}`" for why, count in after if count != before.get(why)
            ]
            rows.append([f"then {name}", stream.memory(), ", ".join(counted)])
    return f"""{table(["After", "Resident MiB", "Dropped"], rows)}

The {DEVICES} known devices were scored after each trial. The last one fills the table of devices, and memory
stops growing there. Such strays [give up their places](scale.md#limits) to new devices.
In a day, {DEVICES} devices with no alarm write {a_days_writes(folder, model):.0f} MB.

Method: one workstation agent with the default detector, flooded through Mosquitto. The day is simulated: the
agent's checkpoint timers get 86,400 seconds of ticks, and the bytes handed to the system are counted."""
