"""Public recordings through the real agent, beside what `tuyere replay` says of them."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import data, table
from support.broker import Mosquitto
from support.parity import Comparison
from tuyere.cli import main

TITLE = "Live results beside replay"


def trained(
    folder: Path, name: str, past: pl.DataFrame, live: pl.DataFrame, *words: str
) -> tuple[Path, Path]:
    training, model, playing = (folder / f"{name}{end}" for end in ("-past.csv", ".tuyere", "-live.csv"))
    past.write_csv(training)
    live.write_csv(playing)
    assert main(["train", *words, str(training), "-o", str(model)]) == 0
    return model, playing


def measure(folder: Path) -> str:
    pump = pl.read_csv(data("skab") / "valve1/0.csv", separator=";").drop("anomaly", "changepoint")
    radio = pl.read_csv(data("umich_rss") / "rss.csv")[44:]
    dryer = pl.read_csv(data("dryer") / "dryer.csv", infer_schema_length=None)
    half, batches = len(radio) // 2, dryer["batch_id"].unique(maintain_order=True).to_list()
    cut = int(0.7 * len(batches))
    detectors = {
        "SKAB `valve1/0.csv`": trained(folder, "pump", pump[:400], pump[400:], "anomaly"),
        "Michigan motes": trained(
            folder, "radio", radio[:half], radio[half:].drop("motion_code"),
            "anomaly", "--time", "t_s", "--label", "motion_code",
        ),
    }  # fmt: skip
    alarm_rows, value_rows = [], []
    with Mosquitto(folder) as broker:
        outlets = {"Mosquitto": ["--broker", broker.url]}
        outlets |= {f"Serial, {s}": ["--serial", "pty", "--lines", s] for s in ("json", "csv", "name:value")}
        for name, files in detectors.items():
            for way, outlet in outlets.items():
                found = Comparison(folder, *files, *outlet)
                replayed, live = ({str(change) for change in side} for side in found.alarms)
                alarm_rows.append([name, way, found.rows, *map(len, found.alarms), len(replayed ^ live)])

    past, later = (
        dryer.filter(pl.col("batch_id").is_in(part)) for part in (batches[:cut], batches[cut : cut + 3])
    )
    files = trained(folder, "dryer", past, later, "endpoint", "--batch", "batch_id", "--time", "ClockTime")
    for way, where in (("Modbus TCP", "0"), ("Modbus RTU", "pty")):
        found = Comparison(folder, *files, "--modbus", where)
        expected, given = found.values
        alike = expected.shape == given.shape and (np.isnan(expected) == np.isnan(given)).all()
        difference = float(np.nanmax(np.abs(expected - given))) if alike else "rows differ"
        value_rows.append(["Dryer, three batches", way, len(expected), len(given), difference])

    return f"""
`tuyere sim play --speed max` sends rows that the model has not seen into `tuyere run`, and what the agent
says is set beside `tuyere replay`. Serial lines go through a pseudo-terminal.

{table(["Recording", "Played over", "Rows", "Alarm changes in replay", "Live", "That differ"], alarm_rows)}

A change is a raising or clearing. Two agree when their time, name, signal and causes do. Alarms about
a lost source or a silent device are left out, since a replay has neither.

{table(["Recording", "Played over", "Predictions in replay", "Live", "Largest difference"], value_rows)}

The dryer's time is in a register, and starts from 0 with each batch. The difference is over the time left
and both ends of its interval, in samples.

Data: SKAB (Katser and Kozitsin), whose first 400 rows train; the University of Michigan's Mica2 signal
strengths (Patwari and Hero), whose first half trains; an industrial batch dryer (Garcia-Munoz), whose first
70% of batches train.
"""
