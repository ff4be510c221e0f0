"""The agent beside what a user would otherwise write, on the same stream in the same run."""

import json
import os
import shutil
import time
import tty
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np
import trustme
from skl2onnx import to_onnx
from sklearn.neighbors import KNeighborsRegressor

from benchmarks import fleet, live
from benchmarks.common import NoDataError, table
from support import HOST, free_port, wait_for
from support.agent import Agent
from support.broker import Client, Mosquitto

TITLE = "The agent beside its peers"

DEVICES, WARM, PACED, FLOOD, RATE, ROUNDS = 100, 3000, 10_000, 100_000, 2000, 3


def stream(rate: float | None) -> list[live.Message]:
    return fleet.messages(DEVICES, (WARM + (PACED if rate else FLOOD)) // DEVICES)


def agent(folder: Path, model: Path, rate: float | None, secure: bool = False) -> tuple[float, float]:
    port, files = free_port(), [f"{setting} {folder / 'server.pem'}" for setting in ("certfile", "keyfile")]
    with Mosquitto(folder, f"listener {port} {HOST}", *files) as broker:
        url, trust = (f"mqtts://{HOST}:{port}", ["--ca", folder / "ca.pem"]) if secure else (broker.url, [])
        with live.connected_agent(folder, url, "--model", model, "--topic", "plant/+", *trust) as running:
            speed = live.agent_rate(running, broker, stream(rate), WARM, rate)
            wait_for(lambda: running.metric("rows_total") == running.metric("messages_total"))
            return speed, live.mebibytes_of(running.process.pid)


def peer(folder: Path, rate: float | None, *words: object) -> tuple[float, float]:
    with Mosquitto(folder) as broker:
        return live.peer_rate("benchmarks.peers", broker, stream(rate), WARM, rate, *words)


def node_red(folder: Path, rate: float | None) -> tuple[float, float]:
    with Mosquitto(folder) as broker:
        return live.peer_rate("benchmarks.node_red", broker, stream(rate), WARM, rate, folder / "node-red")


def serial(folder: Path, model: Path, rate: float | None) -> tuple[float, float]:
    lines = [b'{"device":"%b",%b\n' % (topic[6:].encode(), body[1:]) for topic, body in stream(rate)]
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    own = folder / f"serial-{time.monotonic_ns()}"
    own.mkdir()
    flags = "--model", model, "--serial", os.ttyname(theirs), "--baud", 4_000_000
    with Agent(own, *flags) as running, os.fdopen(ours, "wb") as wire:

        def send() -> None:
            start = time.monotonic()
            for n, line in enumerate(lines[WARM:] if rate else [b"".join(lines[WARM:])]):
                time.sleep(max(0.0, start + n / (rate or 1) - time.monotonic()))
                wire.write(line)
                wire.flush()

        wire.write(b"".join(lines[:WARM]))
        wire.flush()
        running.wait_for_rows(WARM)
        pid = running.process.pid
        speed = live.rate_of(pid, len(lines) - WARM, send, lambda: running.metric("rows_total") >= len(lines))
        return speed, live.mebibytes_of(pid)


def delay_and_idling(folder: Path, model: Path) -> tuple[list[float], float]:
    """Milliseconds from reading to alarm for twenty faults, and the share of a core used with no input."""
    with Mosquitto(folder) as broker, Client(broker.port, "tuyere/gw/alarm/#") as client:
        delays: list[float] = []

        def hear(_client: object, _data: object, message: object) -> None:
            alarm = json.loads(message.payload)
            if alarm["name"] == "anomaly":
                delays.append(1000 * (time.time() - datetime.fromisoformat(alarm["time"]).timestamp()))

        client._client.on_message = hear
        with live.connected_agent(folder, broker.url, "--model", model, "--topic", "plant/+") as running:
            start, steps = time.time() + 1, 120
            rows = fleet.rows(DEVICES, steps, end=start + steps * fleet.PERIOD, seed=2)
            for n, row in enumerate(rows):
                row["sig0"] += 30 * (n % 5 == 0 and n // DEVICES > 10 + n % DEVICES)
            messages = [(f"plant/d{n % DEVICES}", json.dumps(row).encode()) for n, row in enumerate(rows)]
            live.Publisher(broker.port).send(messages, RATE, start)
            wait_for(lambda: len(delays) >= 20)
            time.sleep(2)
            before = live.cpu_seconds_of(running.process.pid)
            time.sleep(10)
            return delays, (live.cpu_seconds_of(running.process.pid) - before) / 10


def node_red_version() -> str:
    if not (command := shutil.which("node-red")):
        raise NoDataError("Node-RED on the PATH")
    return f"Node-RED {json.loads(Path(command).resolve().with_name('package.json').read_text())['version']}"


def measure(folder: Path) -> str:
    model, authority = fleet.trained(folder), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    points = np.array([[*row.values()][1:] for row in fleet.rows(1, 1000)], np.float32)
    graph = to_onnx(
        KNeighborsRegressor().fit(points, points[:, 0]),
        points[:1],
        target_opset=17,
        options={"optim": "cdist"},
    )
    (folder / "knn.onnx").write_bytes(graph.SerializeToString())
    contenders = {
        "paho script, running z-score": (ROUNDS, lambda rate: peer(folder, rate, "script")),
        "**tuyere**, default detector": (ROUNDS, lambda rate: agent(folder, model, rate)),
        "tuyere over TLS": (ROUNDS, lambda rate: agent(folder, model, rate, secure=True)),
        "tuyere from a serial port": (1, lambda rate: serial(folder, model, rate)),
        f"{node_red_version()}, the same z-score": (ROUNDS, lambda rate: node_red(folder, rate)),
        "paho, River HalfSpaceTrees": (1, lambda rate: peer(folder, rate, "river")),
        "paho, onnxruntime KNN": (1, lambda rate: peer(folder, rate, "onnxruntime", folder / "knn.onnx")),
    }
    found = {}
    for name, (rounds, run) in contenders.items():
        paced, flood = ([run(rate) for _ in range(rounds)] for rate in (RATE, None))
        found[name] = median(speed for speed, _ in paced), median(speed for speed, _ in flood), paced[0][1]
    script = next(iter(found.values()))
    rows = [
        [name, paced, f"{paced / script[0]:.1f}x", flood, f"{flood / script[1]:.1f}x", round(memory)]
        for name, (paced, flood, memory) in found.items()
    ]
    delays, idle = delay_and_idling(folder, model)
    columns = ["Messages per CPU-second", "At 2,000 a second", "Ratio", "In a flood", "Ratio", "MiB"]
    return f"""{table(columns, rows)}

From the reading that trips an alarm to its arrival at a subscriber, at 2,000 messages a second: median
{median(delays):.0f} ms, longest {max(delays):.0f} ms, over {len(delays)} faults. Idle, with {DEVICES} devices
known, the agent uses {100 * idle:.2f}% of a core.

Method: {DEVICES} devices send JSON with a time and eight numbers at QoS 1 through Mosquitto on loopback;
{PACED:,} messages are timed at the steady rate and {FLOOD:,} in the flood. CPU time is the whole process's.
The first three rows and Node-RED's are medians of {ROUNDS} runs, the others single runs. The peers keep
nothing on disk and raise no alarms. The serial port is a pseudo-terminal. Memory is a workstation's,
with LLVM loaded; a flashed gateway's is under [Flashing and pushing](#flashing-and-pushing)."""
