"""Small models for tests of everything but training."""

import numpy as np

from tuyere.cli import main
from tuyere.engine import save_model
from tuyere.model import Input, Model, Timing
from tuyere_trainer.tables import Recording
from tuyere_trainer.training import add_known_answers

START = 1_780_000_000


def recording(values, time=None, device=None, names="abcdefgh"):
    values = np.array(values, float)
    rows, width = values.shape
    device = np.zeros(rows, np.int32) if device is None else np.array(device, np.int32)
    time = np.arange(rows, dtype=float) if time is None else np.array(time, float)
    devices = [f"d{n}" for n in range(device.max() + 1)]
    return Recording(list(names[:width]), values, time, device, devices, np.arange(rows), "utc")


def echo_model(names="ab", alarms=(), hold=5.0, task="echo", **timing):
    """Its prediction is its first input."""
    inputs = [Input(name=name, hold=hold, low=0.0, high=10.0, change=0.1) for name in names]
    timing = Timing(**{"period": 1.0, **timing})
    model = Model(
        task=task, inputs=inputs, timing=timing, outputs={"value": "inputs[0]"}, alarms=list(alarms)
    )
    add_known_answers(model, recording(np.ones((3, len(names))), names=names))
    return model


def saved(model, path):
    save_model(model, path)
    return path


def normal_readings(rows, seed=0):
    """Three signals that share a load."""
    random = np.random.default_rng(seed)
    return (np.array([20, 50, 80]) + random.normal(size=(rows, 1)) + random.normal(size=(rows, 3))).round(3)


def messages(values, start=START):
    return [
        {"time": start + n, **dict(zip("abc", row, strict=True))} for n, row in enumerate(values.tolist())
    ]


def trained_detector(folder):
    """The default anomaly model, trained on `normal_readings` of devices d0 and d1."""
    rows = [
        {"device": f"d{n}", **row} for n in range(2) for row in messages(normal_readings(600, n), START - 600)
    ]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (folder / "normal.csv").write_text("\n".join(lines))
    assert not main(["train", "anomaly", str(folder / "normal.csv"), "-o", str(folder / "pump.tuyere")])
    return folder / "pump.tuyere"
