"""How often healthy models get the alarm `unreliable`, and how soon wrong lab results raise it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import data, table
from benchmarks.topics import endpoint
from benchmarks.topics.softsensor import trained
from tuyere.agent.unreliable import UNRELIABLE, with_unreliable_alarm
from tuyere.engine import Pipeline
from tuyere_sim.furnace import SIGNALS, FurnaceOptions, campaign
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.training import fit, read_for

TITLE = "The alarm `unreliable`"
HOUR = 3600
SPOILT = 40  # results in a row
METHOD = f"""
The models are `auto`, trained as in the sections above, and started afresh on the later rows. The
debutanizer's and the turbine's rows are dated an hour apart. A result that is told is given as on
`lab/DEVICE`, at once. Doubt is the worst of the alarm's measures as a share of its limit, so the alarm
comes above 1.

The soft sensors' limits were set before any of these rows were run. End points first had the same limit,
three times the trained width, at which the ladle's end temperature and the nylon each had one alarm.

In the second table, {SPOILT} results in a row are spoilt, after 10 sound ones. Each cell counts the spoilt
results until the alarm came, and then the sound ones until it cleared for good. A dash means no alarm.
Sizes are in the model's held-back RMSE.
"""


def sensors() -> Iterator[tuple]:
    """Each with its later rows, and the results to tell at them."""
    heats = [campaign(FurnaceOptions(heats=heats, seed=seed)) for heats, seed in ((60, 0), (200, 1))]
    heats[1] = heats[1].with_columns(pl.col("time") + heats[0]["time"][-1] + 10)
    furnace = pl.concat(heats).select("time", *SIGNALS, "assay").drop("heat")
    column = pl.read_csv(data("debutanizer/debutanizer.csv"))
    turbine = pl.read_csv(data("gas_turbine/gas_turbine.csv")).drop("year")
    column, turbine = (it.with_columns(time=HOUR * pl.int_range(pl.len())) for it in (column, turbine))
    air = pl.read_csv(data("air_quality/air_quality.csv"), infer_schema_length=None)
    air = air.drop(name for name in air.columns if name.endswith("(GT)") and name != "NO2(GT)")
    for name, frame, first, every, options in [
        ("Simulated furnace, zinc, assays told", furnace, len(heats[0]), 1, {"when": "running"}),
        ("Debutanizer, every 8th told", column, 1676, 8, {"target": "y"}),
        ("Turbine CO, every 24th told", turbine.drop("NOX"), 22191, 24, {"target": "CO"}),
        ("Turbine NOx, every 24th told", turbine.drop("CO"), 22191, 24, {"target": "NOX"}),
        ("Air NO2, every 8th told", air, 6000, 8, {"target": "NO2(GT)"}),
        (
            "Turbine NOx, all 24 h late",
            turbine.drop("CO"),
            22191,
            0,
            {"target": "NOX", "lab_delay": 24 * HOUR},
        ),
        ("Air NO2, all 6 h late", air, 6000, 0, {"target": "NO2(GT)", "lab_delay": 6 * HOUR}),
    ]:
        model, recording = trained(frame, first, **{"target": "assay"} | options)
        later = recording.rows(recording.file_row >= first)
        truth = later.column(model.target)
        told = np.flatnonzero(np.isfinite(truth))[::every] if every else []
        yield name, model, later, {int(row): float(truth[row]) for row in told}


def run(model, recording, told):
    """The greatest doubt, the share of steps in alarm, and each change as (results so far, on)."""
    model = with_unreliable_alarm(model)
    pipeline = Pipeline(model)
    for name in recording.devices:
        pipeline.admit(name)
    values = recording.columns([signal.name for signal in model.inputs])
    level = pipeline.chain.place_of(model.alarms[-1].reads, 1).start
    cuts = sorted({row + 1 for row in told} | set(range(500, len(values), 500)))
    doubts, alarms, changes = [], [], []
    results = 0
    for rows in filter(len, np.split(np.arange(len(values)), cuts)):
        result = pipeline.run(recording.device[rows].astype(np.int32), recording.time[rows], values[rows])
        doubts += result.matrices.table[:, level].tolist()
        alarms += result.alarm.tolist()
        changes += [(results, change.on) for change in result.changes if change.name == UNRELIABLE]
        if rows[-1] in told:
            pipeline.tell(0, "lab", recording.time[rows[-1]], told[rows[-1]])
            results += 1
    return max(doubts), np.mean(alarms), changes


def healthy(name, model, recording, told):
    doubt, share, changes = run(model, recording, told)
    return [name, len(recording), len(told) or None, doubt, sum(on for _, on in changes), f"{share:.1%}"]


def spoilt(name, model, recording, told):
    rows = list(told)[10 : 10 + SPOILT]
    sound = np.array([told[row] for row in rows])
    error = model.summary["held_out"]["error"]
    random = np.random.default_rng(0)
    cells = [name]
    for wrong in (
        sound + 5 * error * random.normal(size=SPOILT),
        sound + 8 * error,
        random.permutation(sound),
        sound * 1000,
    ):
        changes = run(model, recording, told | dict(zip(rows, wrong, strict=True)))[2]
        if not changes:
            cells.append("-")
            continue
        cleared = "not cleared" if changes[-1][1] else changes[-1][0] - 10 - SPOILT
        cells.append(f"{changes[0][0] - 10}, {cleared}")
    return cells


def measure(folder: Path) -> str:
    cases = list(sensors())
    rows = [healthy(*case) for case in cases]
    for case in endpoint.cases():
        model, _ = fit("endpoint", case.train, case.reading, EndpointOptions(**case.options))
        if model.stages[-1].kind == "widening":
            rows.append(healthy(case.name, model, read_for(model, case.test), {}))
    faults = ["Set", "Noise of 5", "Offset of 8", "Samples mixed up", "Unit wrong by 1,000"]
    return "\n\n".join([
        table(["Set", "Rows", "Results told", "Greatest doubt", "Alarms", "Rows in alarm"], rows),
        table(faults, [spoilt(*case) for case in cases if case[3]]),
        METHOD.strip(),
    ])  # fmt: skip
