"""The models in `tests/stored/0.2.0`, rows for each, and what version 0.2.0 said about those rows."""

import json
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tuyere.engine import Pipeline

FOLDER = Path(__file__).parents[1] / "stored/0.2.0"


class StoredRows(NamedTuple):
    """What `Pipeline.run` takes, once `devices` have been admitted in this order."""

    devices: list[str]
    device: np.ndarray
    time: np.ndarray
    values: np.ndarray


class Answers(NamedTuple):
    outputs: np.ndarray  # a column for each of the model's; NaN for a row that made no step
    quality: np.ndarray
    alarm: np.ndarray
    changes: list[dict]


class Restart(NamedTuple):
    row: int  # the first that the checkpoints have not seen
    checkpoints: np.ndarray  # one for each device
    changes: list[dict]  # from here on; a checkpoint holds no alarms, so those that stood come on anew


class Case(NamedTuple):
    name: str
    model: Path
    fingerprint: str
    rows: StoredRows
    facts: list[list]  # the row that it comes before, the device, "lab" or "rebaseline", and any numbers
    answers: Answers
    restarts: list[Restart]


def read_case(path):
    with np.load(path) as kept:
        about = json.loads(kept["about"].tobytes())
        answers = Answers(kept["outputs"], kept["quality"], kept["alarm"], about["changes"])
        restarts = [
            Restart(restart["row"], checkpoints, restart["changes"])
            for restart, checkpoints in zip(about["restarts"], kept["checkpoints"], strict=True)
        ]
    with np.load(FOLDER / about["rows"]) as kept:
        values = np.column_stack([kept[f"values {name}"] for name in about["inputs"]])
        rows = StoredRows(kept["devices"].tolist(), kept["device"], kept["time"], values)
    model = FOLDER / about["model"]
    return Case(path.stem, model, about["fingerprint"], rows, about["facts"], answers, restarts)


def stored_cases():
    return [read_case(path) for path in sorted(FOLDER.glob("answers/*.npz"))]


def stored_models():
    """Pairs of a model's path and `StoredRows` for it. Together the models have every kind of stage."""
    return [(case.model, case.rows) for case in stored_cases()]


def pipeline_for(model, rows):
    pipeline = Pipeline(model)
    for name in rows.devices:
        pipeline.admit(name)
    return pipeline


def answer(pipeline, rows, facts, start=0, stop=None):
    """Runs the rows from `start` to before `stop`, and passes on each fact that falls among them."""
    stop = len(rows.time) if stop is None else stop
    outputs = np.full((stop, len(pipeline.model.outputs)), np.nan)
    quality = np.zeros(stop, np.int8)
    alarm = np.zeros(stop, np.int8)
    changes = []
    edges = {start, stop} | {row for row, *_ in facts if start < row < stop}
    for first, end in pairwise(sorted(edges)):
        for row, *fact in facts:
            if row == first:
                _tell(pipeline, *fact)
        block = slice(first, end)
        result = pipeline.run(rows.device[block], rows.time[block], rows.values[block])
        stepped = first + result.steps.row
        for column, name in enumerate(pipeline.model.outputs):
            outputs[stepped, column] = pipeline.output(result, name)
        quality[block] = result.verdicts
        quality[stepped] = result.steps.quality
        alarm[stepped] = result.alarm
        changes += [_plain(change, int(stepped[change.step])) for change in result.changes]
    return Answers(outputs[start:], quality[start:], alarm[start:], changes)


def _tell(pipeline, device, fact, *numbers):
    if fact == "rebaseline":
        pipeline.rebaseline(device)
    else:
        assert pipeline.tell(device, fact, *numbers)


def _plain(change, row):
    return {
        "row": row,
        "alarm": [change.device, change.name, change.signal],
        "on": change.on,
        "score": change.score,
        "message": change.message,
        "causes": [[cause.signal, cause.value, cause.expected] for cause in change.causes],
    }
