"""One agent with few and many devices, signals and models; and what 100,000 devices would need."""

import math
import os
import time
from pathlib import Path
from typing import NamedTuple

import tomli_w
from joblib import parallel_config

from benchmarks import fleet, live
from benchmarks.common import table
from support import wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto
from tuyere.cli import main

TITLE = "Devices, signals and models"

SECONDS, WARM_ROWS, PART, WANTED = 6, 210, 100_000, 100_000


class Case(NamedTuple):
    devices: int
    signals: int
    rate: int
    models: int = 1
    kinds: int = 1  # of device; with several, each has a model and signals of its own

    @property
    def period(self) -> float:
        return self.devices / self.rate

    def stream(self) -> fleet.Stream:
        return fleet.Stream(self.devices, self.signals, self.period, self.kinds)


class Cost(NamedTuple):
    paced: float  # messages per CPU-second
    flood: float
    mebibytes: float
    restart: float  # CPU seconds


USUAL, CROWD = Case(100, 8, 2000), Case(10_000, 8, 2000)
CASES = (
    Case(1, 8, 10), Case(1, 8, 2000), USUAL, CROWD, Case(100, 1, 2000), Case(10, 500, 200),
    Case(100, 8, 2000, 20, 20), Case(100, 8, 2000, 20),
)  # fmt: skip


def settings(folder: Path, case: Case) -> Path:
    file = str(fleet.trained(folder, 2, case.signals, case.period))
    models: dict[str, dict] = {f"m{n}": {"file": file} for n in range(case.models)}
    for kind in range(case.kinds if case.kinds > 1 else 0):
        models[f"m{kind}"]["inputs"] = {f"sig{j}": f"kind{kind}_{j}" for j in range(case.signals)}
    (folder / "gateway.toml").write_text(tomli_w.dumps({"models": models}))
    return folder / "gateway.toml"


def cpu_seconds(agent: Agent, broker: Mosquitto, messages: list[live.Message], rate: float | None) -> float:
    return len(messages) / live.agent_rate(agent, broker, messages, 0, rate)


def storm(agent: Agent, broker: Mosquitto, stream: fleet.Stream, devices: int) -> tuple[int, float]:
    """Alarms heard, and seconds until the last, when a signal of every device jumps at once."""
    faulty = [(topic, body.replace(b'"sig0":', b'"sig0":1')) for topic, body in stream.take(3 * devices)]
    with Client(broker.port, "tuyere/gw/alarm/+/+/anomaly/#") as client:
        client.heard.clear()
        start = time.monotonic()
        live.Publisher(broker.port).send(faulty)
        wait_for(lambda: len(client.heard) >= devices, 300)
        return len({topic.split("/")[3] for topic, _ in client.heard}), time.monotonic() - start


def agent_cost(folder: Path, case: Case, kernels: Path, storms: list[tuple[int, float]]) -> Cost:
    stream, words = case.stream(), (settings(folder, case), "--topic", "plant/+")
    as_flashed = os.environ | {"TUYERE_KERNELS": str(kernels)}
    with (
        Mosquitto(folder) as broker,
        live.connected_agent(folder, broker.url, *words, env=as_flashed) as agent,
    ):
        while left := WARM_ROWS * case.devices - stream.sent:
            cpu_seconds(agent, broker, stream.take(min(left, PART)), None)
        count = SECONDS * case.rate
        paced = count / cpu_seconds(agent, broker, stream.take(count), case.rate)
        memory = live.mebibytes_of(agent.process.pid, "VmRSS")
        count = min(PART, 4_000_000 // (case.signals * case.models))
        flood = count / cpu_seconds(agent, broker, stream.take(count), None)
        wait_for(lambda: agent.metric("rows_total") == stream.sent * case.models // case.kinds)
        agent.stop()
        restart = live.cpu_seconds_of(agent.start().wait_for_sources().process.pid)
        if case == CROWD:
            storms.append(storm(agent, broker, stream, case.devices))
    return Cost(paced, flood, memory, restart)


def script_rate(folder: Path, case: Case) -> float:
    messages = case.stream().take(case.devices + SECONDS * case.rate)
    with Mosquitto(folder) as broker:
        return live.peer_rate("benchmarks.peers", broker, messages, case.devices, case.rate, "script")[0]


def worked_out(folder: Path, usual: Cost, crowd: Cost) -> str:
    start = time.process_time()
    with parallel_config("sequential"):  # so that this process's clock sees all the work
        model = fleet.trained(folder, 1000)
    seconds, size = time.process_time() - start, model.stat().st_size
    each = (crowd.mebibytes - usual.mebibytes) / (CROWD.devices - USUAL.devices)
    # CPU time is a fixed cost for waking, and a cost for each message that the flood shows.
    waking = CROWD.rate / crowd.paced - CROWD.rate / crowd.flood
    rows = []
    for every in (60, 10, 1):
        rate = WANTED / every
        agents = max(WANTED // CROWD.devices, math.ceil(rate / crowd.flood / (0.5 - waking)))
        memory = usual.mebibytes + each * WANTED / agents
        share = waking + rate / agents / crowd.flood
        rows.append(
            [
                f"{every} s",
                rate,
                agents,
                f"{share:.0%}",
                round(memory),
                round(agents * share, 1),
                round(agents * memory / 1024, 1),
            ]
        )
    columns = [
        "Each sends every",
        "Messages a second",
        "Agents",
        "Core, each",
        "MiB, each",
        "Cores in all",
        "GiB in all",
    ]
    return f"""### What {WANTED:,} devices need

This is worked out from the rows above, and has not been run. A device with eight signals takes
{1024 * each:.0f} KiB. An agent spends {waking:.1%} of a core on waking, and {1e6 / crowd.flood:.1f} µs
on each message. Each agent is given at most the {CROWD.devices:,} devices measured, and half a core.

{table(columns, rows)}

The broker's own load is not counted. Training on 400 rows from each of 1,000 devices took {seconds:.0f} CPU
seconds and gave a model of {size / 1e6:.1f} MB. In proportion, ten models of {CROWD.devices:,} devices take
{seconds * WANTED / 1000 / 60:.0f} CPU minutes, and {size * 10 / 1e6:.0f} MB each."""


def measure(folder: Path) -> str:
    assert not main(["export", str(fleet.trained(folder, 2)), "--native", str(folder / "native")])
    (kernels,), storms = (folder / "native").glob("*.so"), []
    costs = {case: agent_cost(folder, case, kernels, storms) for case in CASES}
    rows = []
    for case, cost in costs.items():
        script = script_rate(folder, case)
        models = (
            f"{case.models}, each for {'its own' if case.kinds > 1 else 'all'} devices"
            if case.models > 1
            else 1
        )
        shares = (f"{case.rate / rate:.2%}" for rate in (cost.paced, script))
        rows.append([
            f"{case.devices:,}", case.signals, models, f"{case.rate:,}", *shares,
            f"{cost.paced / script:.1f}x", cost.flood, round(cost.mebibytes), cost.restart,
        ])  # fmt: skip
    columns = [
        "Devices", "Signals", "Models", "Messages a second", "Share of a core", "The script's", "Ratio",
        "Flood, per CPU-second", "MiB", "Restart, CPU s",
    ]  # fmt: skip
    ((alarmed, seconds),) = storms
    return f"""{table(columns, rows)}

When a signal of all {CROWD.devices:,} devices jumps at once, a subscriber has the `anomaly` alarms of
{alarmed:,} after {seconds:.0f} s.

Method: as [above](#the-agent-beside-its-peers), with one run of {SECONDS} s for each row, after every device
has learnt its baseline. The script keeps one z-score however many models the agent runs. The agent has a
gateway's precompiled kernels, and its memory is what is resident at the steady rate. A restart includes
reading every device's checkpoint.

{worked_out(folder, costs[USUAL], costs[CROWD])}"""
