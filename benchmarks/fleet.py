"""The stream that the agent is timed on: devices with eight signals that share a load."""

import json
import time
from pathlib import Path

import numpy as np

from benchmarks.live import Message
from tuyere.cli import main

PERIOD = 0.05


def rows(devices: int, steps: int, signals: int = 8, end: float | None = None, seed: int = 0) -> list[dict]:
    random, count = np.random.default_rng(seed), devices * steps
    values = (
        40 + 5 * np.arange(signals) + random.normal(size=(count, 1)) + random.normal(size=(count, signals))
    )
    times = (end or time.time()) - PERIOD * (steps - np.arange(count) / devices)
    names = ["time", *(f"sig{n}" for n in range(signals))]
    return [dict(zip(names, row, strict=True)) for row in np.c_[times, values].round(3).tolist()]


def messages(
    devices: int, steps: int, signals: int = 8, end: float | None = None, seed: int = 1
) -> list[Message]:
    return [
        (f"plant/d{n % devices}", json.dumps(row, separators=(",", ":")).encode())
        for n, row in enumerate(rows(devices, steps, signals, end, seed))
    ]


def trained(folder: Path, devices: int = 100, signals: int = 8) -> Path:
    """The default detector."""
    table, model = folder / "fleet.csv", folder / f"fleet-{devices}x{signals}.tuyere"
    normal = rows(devices, max(400, 4 * signals), signals)
    lines = (f"d{n % devices}," + ",".join(map(str, row.values())) for n, row in enumerate(normal))
    table.write_text("\n".join([",".join(["device", *normal[0]]), *lines]))
    assert not main(["train", "anomaly", str(table), "-o", str(model)])
    return model
