"""What an end-point model costs to train, and to run."""

import time
from pathlib import Path

import numpy as np
from joblib import parallel_config

from benchmarks.common import cpu_seconds, table
from benchmarks.topics.endpoint import furnace
from tuyere.engine import Pipeline
from tuyere.model.file import encode
from tuyere_trainer.recipes.endpoint import EndpointOptions
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import fit

TITLE = "End points: speed"
BLOCKS = 1, 50, 1000
ROWS = 3000


def microseconds_a_row(model, recording, block):
    values, device = recording.columns([signal.name for signal in model.inputs]), np.zeros(block, np.int32)
    pipeline, starts = Pipeline(model), iter(range(0, len(recording), block))
    pipeline.admit("furnace")

    def work():
        rows = slice(start := next(starts), start + block)
        pipeline.run(device, recording.time[rows], values[rows])

    return 1e6 * cpu_seconds(work, ROWS // block) / block


def measure(folder: Path) -> str:
    heats, rows = furnace(60, 0), []
    for method in ("grey-bp", "auto"):
        options, start = EndpointOptions(method=method, batch="heat", when="running"), time.process_time()
        with parallel_config("sequential"):  # so that this process's clock sees all the work
            model, recording = fit("endpoint", heats, TableOptions(), options)
        spent, costs = time.process_time() - start, [microseconds_a_row(model, recording, b) for b in BLOCKS]
        rows.append([f"`{method}`", spent, len(encode(model)) / 1000, *costs])
    columns = ["Method", "Training, CPU s", "File, kB", *(f"µs a row, {block} at a time" for block in BLOCKS)]
    return f"""
{table(columns, rows)}

Trained on 60 simulated heats ({len(heats):,} rows of five signals). Running times are CPU time for the whole
engine, from aligning rows to the interval, in the quickest of five rounds.
"""
