"""The demo's devices, and the models that watch them."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from tuyere.engine import save_model
from tuyere.errors import TuyereError
from tuyere_sim.furnace.simulation import FurnaceOptions, simulate_furnace
from tuyere_sim.motes import Event, MoteOptions, simulate_motes
from tuyere_sim.motes.faults import draw_events
from tuyere_sim.motes.sensors import DAY
from tuyere_sim.outlets.tables import recording_frame, write_csv
from tuyere_sim.simulation import Simulated, parse_start
from tuyere_trainer.recipes import recipe_for
from tuyere_trainer.tables import TableOptions
from tuyere_trainer.training import fit

MOTES = MoteOptions(motes=6, duration=4 * DAY, faults=0)
FURNACE = FurnaceOptions(heats=30, period=60)
LIVE_DAYS = 10  # two hours of demo
FIRST_FAULT = Event("spike", mote=2, signal="temperature", row=2, rows=12)
LATER_FAULTS = ("spike", "walker", "drift", "battery")
ROWS_FOR_A_FAULT = 60


def train_motes(model: Path) -> None:
    """On the days that lead up to now."""
    past = simulate_motes(replace(MOTES, start=parse_start("now") - MOTES.duration)).recording
    save_model(
        fit("anomaly", recording_frame(past), TableOptions(), recipe_for("anomaly").Options())[0], model
    )


def live_motes() -> Simulated:
    options = replace(MOTES, start=parse_start("now"), duration=LIVE_DAYS * DAY)
    events, chance = [FIRST_FAULT], np.random.default_rng(options.seed)
    for row in range(ROWS_FOR_A_FAULT, int(options.duration / options.period), ROWS_FOR_A_FAULT):
        events += draw_events(1, LATER_FAULTS, options.motes, range(row, row + ROWS_FOR_A_FAULT), chance)
    return simulate_motes(options, events)


@contextmanager
def training_furnace(model: Path) -> Iterator[Callable[[], bool]]:
    """In a process of its own, so that the agent need not wait. Gives a way to ask whether it is done."""
    table, talk = model.with_suffix(".csv"), model.with_suffix(".log")
    write_csv(recording_frame(simulate_furnace(FURNACE).recording), table)
    command = [sys.executable, "-m", "tuyere", "train", "endpoint", str(table), "-o", str(model)]
    command += ["--method", "grey-bp", "--batch", "heat", "--when", "running", "--warn", "10min"]
    one_core = dict.fromkeys(["LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with (
        talk.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **one_core}) as child,
    ):

        def done() -> bool:
            if child.poll():
                why = talk.read_text(errors="replace").strip().rpartition("\n")[2]
                raise TuyereError(f"the furnace's training failed: {why}")
            return child.returncode == 0

        try:
            yield done
        finally:
            child.kill()


def live_furnace() -> Simulated:
    """Heats that the model has not seen."""
    heats = 11 * LIVE_DAYS
    return simulate_furnace(replace(FURNACE, seed=FURNACE.seed + 1, start=parse_start("now"), heats=heats))
