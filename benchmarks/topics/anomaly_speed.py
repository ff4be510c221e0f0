"""What the detectors cost: for each row on a gateway, and to train, replay and evaluate."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import anomaly_cases as cases
from benchmarks.common import cpu_seconds, table
from tuyere.engine import Pipeline
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.recipe import AnomalyRecipe

TITLE = "Cost of anomaly detection"
DEVICES, BLOCKS, CELLS = 100, (1, 50, 2000), 200_000
# A child's peak memory starts from its parent's, so a small process stands between.
WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""
COMMAND_COLUMNS = "Train", "Replay", "Evaluate", "Peak MiB", "Model, kB"


def interleaved(rows, width, devices):
    """A row of each device in turn."""
    values, _ = cases.shared_load(np.random.default_rng(0), rows, width)
    return values.reshape(devices, -1, width).transpose(1, 0, 2).reshape(rows, width).copy()


def gateway(width):
    normal, _ = cases.shared_load(np.random.default_rng(1), 1000, width)
    model = AnomalyRecipe().fit(cases.recorded(normal), AnomalyOptions())
    values = interleaved(max(CELLS // width, 2000), width, DEVICES)
    rows, pipeline = np.arange(len(values)), Pipeline(model)
    device, time = (rows % DEVICES).astype(np.int32), (rows // DEVICES).astype(float)
    for _ in range(DEVICES):
        pipeline.admit("")

    def run(size, count):
        time[:] += time[-1] - time[0] + 1
        for start in range(0, count, size):
            pipeline.run(*(each[start : start + size] for each in (device, time, values)))

    costs = []
    for size in BLOCKS:
        count = min(len(rows), 500 * size)
        costs.append(cpu_seconds(lambda size=size, count=count: run(size, count), rounds=3) / count)
    return [width, *(1e6 * cost for cost in costs), pipeline.checkpoint(0).nbytes / 1000]


def commands(folder, task, file, *flags):
    """In the order of COMMAND_COLUMNS. Each runs in a process of its own."""
    model, usages = folder / "m", []
    for words in (
        ("train", task, file, "-o", model, *flags),
        ("replay", model, file),
        ("evaluate", model, file),
    ):
        command = [sys.executable, "-c", WATCH, sys.executable, "-m", "tuyere", *words]
        usages.append(map(float, subprocess.check_output(command).split()))
    seconds, peaks = zip(*usages, strict=True)
    return [*seconds, max(peaks), model.stat().st_size / 1000]


def timed(folder, flags, rows, width, devices):
    values, row, file = interleaved(rows, width, devices), np.arange(rows), folder / "table.csv"
    keys = {"time": cases.START + row // devices, "device": [f"d{each}" for each in row % devices]}
    if "--label" in flags:
        keys["fault"] = row % (rows // 8) > 0.9 * rows / 8
        values[:, 0] += keys["fault"] * np.random.default_rng(1).normal(2, 2, rows)
    frame = pl.DataFrame(values).with_columns(pl.Series(name, each) for name, each in keys.items())
    frame.write_csv(file, float_precision=3)
    found = commands(folder, "anomaly", file, "--device", "device", *flags.split())
    return [f"`{flags}`" if flags else "", f"{rows:,}", width, f"{devices:,}", *found]


def command_table(folder, jobs):
    return table(
        ["Flags", "Rows", "Signals", "Devices", *COMMAND_COLUMNS], [timed(folder, *job) for job in jobs]
    )


def measure(folder: Path) -> str:
    columns = ["Signals", *(f"Blocks of {size:,}" for size in BLOCKS)]
    live = table([*columns, "State, kB"], map(gateway, (1, 8, 50, 500)))
    jobs = [("", 400, 8, 1), ("", 20_000, 1, 1), ("", 40_000, 8, 100), ("", 2000, 500, 1)]
    jobs += [(flags, 20_000, 8, 1) for flags in ("", "--label fault", "--method entropy-knn")]
    return f"""
Microseconds of CPU for each row, with {DEVICES} devices whose signals share a load. That is the whole model,
which aligns the readings and runs every alarm rule. The rows span less than a day, so what the detector does
once a day to adapt is not in these figures. The state is that of one device.

{live}

CPU seconds of each whole command on a CSV file, with kernels already compiled, on Linux. Training includes
its report. [Larger jobs](#anomaly-detection-on-large-tables) follow.

{command_table(folder, jobs)}
"""
