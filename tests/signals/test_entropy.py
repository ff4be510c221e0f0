import numpy as np
import pytest
from scipy.stats import entropy

from tuyere import quality
from tuyere.engine import Pipeline
from tuyere.model import Input, Model, StageSpec, Timing


def run(values, device, length, step=1.0, block=4096):
    width = values.shape[1]
    arrays = {"origin": np.zeros(width), "step": np.full(width, step)}
    stage = StageSpec(
        kind="entropy", reads=["inputs"], writes="e", settings={"length": length}, arrays=arrays
    )
    inputs = [Input(name=str(j)) for j in range(width)]
    pipeline = Pipeline(Model(task="test", inputs=inputs, timing=Timing(events=True), stages=[stage]))
    for name in range(device.max() + 1):
        pipeline.admit(str(name))
    cuts = [slice(start, start + block) for start in range(0, len(values), block)]
    results = [pipeline.run(device[cut], np.zeros(len(device[cut])), values[cut]) for cut in cuts]
    return np.vstack([r.matrices["e"] for r in results]), np.hstack([r.steps.quality for r in results])


@pytest.mark.parametrize("kernels", ["", "python"])
@pytest.mark.parametrize(("length", "block"), [(2, 1), (7, 13), (50, 4096)])
def test_entropy_is_scipys_over_each_devices_last_valid_readings(length, block, kernels, monkeypatch):
    monkeypatch.setenv("TUYERE_KERNELS", kernels)
    random = np.random.default_rng(length)
    values, device = random.normal(size=(200, 2)), random.integers(0, 2, 200, np.int32)
    values[random.random(values.shape) < 0.1] = np.nan
    values[150, 0] = 1e300
    expected = np.full(values.shape, np.nan)
    for row, j in np.argwhere(np.isfinite(values)):
        own = values[: row + 1, j][device[: row + 1] == device[row]]
        if len(bins := np.round(own[np.isfinite(own)][-length:] / 0.5)) == length:
            expected[row, j] = entropy(np.unique(bins, return_counts=True)[1], base=2)
    np.testing.assert_allclose(run(values, device, length, 0.5, block)[0], expected, atol=1e-9)


def test_it_warms_up_and_never_drifts():
    values = np.random.default_rng(0).normal(0, 5, (100_000, 1))
    values[-50:] = 3
    found, marks = run(values, np.zeros(len(values), np.int32), 50)
    assert marks[:50].tolist() == [quality.WARMING_UP] * 49 + [quality.GOOD]
    assert found[-1, 0] == 0
