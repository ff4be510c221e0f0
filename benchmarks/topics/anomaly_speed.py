"""What the default detector costs: for each row on a gateway, and to train."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import anomaly_cases as cases
from benchmarks.common import cpu_seconds, table
from tuyere.engine import Pipeline
from tuyere.engine.aligner import RECORDED, Aligner
from tuyere.engine.stages import build_stage
from tuyere_trainer.recipes.anomaly import RECIPE
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions

TITLE = "Cost of anomaly detection"
DEVICES, BLOCKS, CELLS = 100, (50, 2000), 400_000


def gateway(width):
    """Rows of many devices in turn, as a gateway meets them."""
    values, _ = cases.shared_load(np.random.default_rng(0), max(CELLS // width, 2000), width)
    model = RECIPE.fit(cases.recorded(values[:1000]), AnomalyOptions())
    rows = np.arange(len(values))
    device, time = (rows % DEVICES).astype(np.int32), (rows // DEVICES).astype(float)
    aligner, stage = Aligner(model, None), build_stage(model.stages[-1], width)
    aligner.state.rows = np.tile(aligner.initial_state(), (DEVICES, 1))
    steps, state = (
        aligner.run(device, time, values, RECORDED).steps,
        np.tile(stage.initial_state(""), (DEVICES, 1)),
    )
    out = np.empty((len(values), stage.width))
    costs = [cpu_seconds(lambda: stage.run(steps, values, state, out))]
    pipeline = Pipeline(model)
    for number in range(DEVICES):
        pipeline.admit(str(number))

    def run(size):
        time[:] += time[-1] - time[0] + 1
        for start in range(0, len(values), size):
            pipeline.run(*(each[start : start + size] for each in (device, time, values)))

    costs += [cpu_seconds(lambda size=size: run(size)) for size in BLOCKS]
    return [width, *(1e6 * cost / len(values) for cost in costs), pipeline.checkpoint(0).nbytes / 1000]


def training(folder, rows, width, devices):
    """The whole command, in a process of its own."""
    values, _ = cases.shared_load(np.random.default_rng(0), rows, width)
    row, file = np.arange(rows), folder / "table.csv"
    keys = {"time": cases.START + row // devices, "device": [f"d{each}" for each in row % devices]}
    pl.DataFrame(values).with_columns(pl.Series(name, each) for name, each in keys.items()).write_csv(
        file, float_precision=3
    )
    command = [
        sys.executable,
        "-m",
        "tuyere",
        "train",
        "anomaly",
        file,
        "--device",
        "device",
        "-o",
        folder / "m",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    size = (folder / "m").stat().st_size / 1000
    return [f"{rows:,}", width, devices, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, size]


def measure(folder: Path) -> str:
    columns = [
        "Signals",
        "Detectors alone",
        *(f"Whole model, blocks of {size:,}" for size in BLOCKS),
        "State, kB",
    ]
    live = table(columns, map(gateway, (2, 8, 50, 200)))
    sizes = (400, 8, 1), (40_000, 8, 100), (2000, 500, 1), (1_000_000, 20, 1)
    columns = ["Rows", "Signals", "Devices", "CPU seconds", "Peak MiB", "Model, kB"]
    return f"""
Microseconds of CPU for each row, with {DEVICES} devices whose signals all have relations. The whole model
also aligns the readings and runs every alarm rule. The state is that of one device.

{live}

`tuyere train anomaly` from CSV to model and report, with kernels already compiled, on Linux.

{table(columns, [training(folder, *size) for size in sizes])}
"""
