"""A flashed gateway's size, start and memory, and a push to many of them."""

import json
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import table
from benchmarks.live import Publisher, cpu_seconds_of, mebibytes_of
from support import COMMAND, process, wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto

TITLE = "Flashing and pushing"
DEVICES, SIGNALS, AGENTS, STARTS = 100, "abcdefgh", 50, 5
START = 1_780_000_000


def readings(first: int, steps: int) -> list[dict[str, object]]:
    values = np.random.default_rng(first).normal(50, 1, (steps, DEVICES, len(SIGNALS))).round(3).tolist()
    return [
        {"time": START + first + step, "device": f"d{device}", **dict(zip(SIGNALS, row, strict=True))}
        for step, rows in enumerate(values)
        for device, row in enumerate(rows)
    ]


def tuyere(*words: object) -> tuple[float, str]:
    began = time.monotonic()
    done = subprocess.run([*COMMAND, *map(str, words)], check=True, capture_output=True, text=True)
    return time.monotonic() - began, done.stdout


def trained(folder: Path, name: str, first: int) -> Path:
    rows = readings(first, 300)
    (folder / "normal.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)])
    )
    tuyere("train", "anomaly", folder / "normal.csv", "-o", folder / name)
    return folder / name


def send(broker: Mosquitto, first: int, steps: int) -> None:
    messages = [(f"plant/{row.pop('device')}", json.dumps(row).encode()) for row in readings(first, steps)]
    Publisher(broker.port).send(messages)


def first_score(agent: Agent, broker: Mosquitto) -> list[float]:
    """Seconds, CPU seconds, and MiB after a backlog. The broker holds a reading for each start."""
    agent.start().wait_for_sources().stop()
    starts = []
    for number in range(STARTS):
        send(broker, 1000 + number, 1)
        began = time.monotonic()
        agent.start().wait_for_rows(1)
        starts.append((time.monotonic() - began, cpu_seconds_of(agent.process.pid)))
        if number == STARTS - 1:
            send(broker, 2000, 300)
            agent.wait_for_rows(300 * DEVICES)
            memory = mebibytes_of(agent.process.pid)
        agent.stop()
    return [*map(median, zip(*starts, strict=True)), memory]


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure(folder: Path) -> str:
    old, new = trained(folder, "pump.tuyere", 0), trained(folder, "new.tuyere", 300)
    key, flashed = ("--signing-key", folder / "key.pem"), folder / "gateway/bin/tuyere"
    tuyere("flash", folder / "gateway", "--model", old, *key)
    flashing, _ = tuyere("flash", folder / "again", "--model", old, *key)
    tuyere("flash", folder / "least", "--model", old, "--no-push", "--serial", "/dev/ttyUSB0")
    with Mosquitto(folder) as broker, ExitStack() as running:
        flags, starts = ("--model", old, "--broker", broker.url), []
        for name, command in (("Flashed", [flashed]), ("On a workstation, kernels cached", COMMAND)):
            (folder / name).mkdir()
            agent = Agent(folder / name, *flags, "--topic", "plant/+", "--name", name, command=command)
            starts.append([name, *first_score(agent, broker)])
        client = running.enter_context(Client(broker.port, "tuyere/+/updates"))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
        agents = [
            running.enter_context(
                process(flashed, "run", *flags, "--topic", "x/+", "--name", f"g{n}", "--http", "off", **quiet)
            )
            for n in range(AGENTS)
        ]
        wait_for(
            lambda: len({topic for topic, _ in client.heard if topic.startswith("tuyere/g")}) == AGENTS, 600
        )
        before = mebibytes_of(agents[1].pid)
        pushing, said = tuyere("push", new, "--broker", broker.url, "--to", "g*", *key)
        assert said.count("probation") == AGENTS, said
        grown = mebibytes_of(agents[1].pid) - before
    others = [
        ["One release, with bytecode", f"{megabytes(folder / 'gateway'):.0f} MB"],
        ["The least: serial only, and `--no-push`", f"{megabytes(folder / 'least'):.0f} MB"],
        ["Of which the kernels", f"{next(folder.glob('least/releases/*/*.so')).stat().st_size / 1e3:.0f} kB"],
        ["Flashing a folder, kernels cached", f"{flashing:.1f} s"],
        [
            f"Pushing {new.stat().st_size / 1e3:.0f} kB to {AGENTS} agents, until the last has swapped",
            f"{pushing:.1f} s",
        ],
        ["Memory that a push adds to an agent", f"{grown:.0f} MiB"],
    ]
    return f"""\
The default detector, on {DEVICES} simulated devices with {len(SIGNALS)} signals. A start is timed from the
command to the first scored row, with a reading waiting at a Mosquitto on loopback; the median of {STARTS}.
Memory is the peak after a backlog of {300 * DEVICES:,} messages.

{table(["Agent", "Start to first score, s", "Of CPU, s", "Peak MiB"], starts)}

{table(["Measure", "Result"], others)}

The {AGENTS} agents, their broker and `tuyere push` share this one machine, and each agent tries the model in
a child process, so the push's time is mostly their waiting for the processor. That child's memory is not
counted.
"""
