"""Small models of the kinds of stage that the stored models of format 1 lack. A new kind is added here."""

import numpy as np

from tuyere.model import Input, KnownAnswers, Model, StageSpec, Timing
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.recipe import AnomalyRecipe
from tuyere_trainer.tables import Recording
from tuyere_trainer.training import add_known_answers


def other_stages() -> Model:
    builder = ModelBuilder(
        Model(task="anomaly", inputs=[Input(name="a"), Input(name="b")], timing=Timing(period=1))
    )

    def add(kind: str, reads: str, settings: dict[str, object], **arrays: np.ndarray) -> None:
        builder.add(StageSpec(kind=kind, reads=[reads], settings=settings, arrays=arrays))

    pair = np.array([0, 1], np.int32)
    ones = np.ones(2)
    windows = np.array([[1, 0, 1, 3], [0, 1, 0, 0]], np.int32)
    bounds = {"shortest": 1, "least": 0, "most": 9}
    add("equipped", "ages", {"devices": ["a"]}, has=np.ones((1, 2)))
    add("running-ages", "ages", {})
    add("states", "inputs", {}, numeric=pair[:1], codes=ones, source=pair)
    add("verdict", "states", {"usual": 0, "threshold": 1})
    add("lags", "inputs", {"period": 1, "hold": 5}, windows=windows)
    add("batch", "inputs", {}, usual=ones, low=-99 * ones, high=99 * ones)
    add("history", "batch", {"early": 2}, scales=np.arange(1.0, 4))
    add("earlier-batches", "batch[0:5]", bounds, paces=np.ones(3) / 2, initial=np.ones(3))
    add("host_limits", "inputs", {"hosts": ["a"], "margin": 2}, usual=np.ones((2, 2)), slack=ones)
    add("host_timers", "inputs", {"peers": 4}, known=ones, columns=pair)

    values = np.arange(6.0).reshape(3, 2)
    builder.set_outputs(score=builder.columns["verdict"]["score"])
    builder.model.known = KnownAnswers(device="a", time=np.arange(3.0), values=values, outputs=values)
    return builder.model


def adaptive_detector() -> tuple[Model, Recording]:
    """One with lags, bends, a schedule and a cycle; and later rows, with faults to name and to accept."""
    rows = np.arange(3000)
    chance = np.random.default_rng(0)
    working = (rows // 48 % 7 < 5) & (abs(rows % 48 - 26) < 10)
    load = 20 + 60 * working + chance.normal(size=len(rows))
    flow = np.convolve(chance.normal(size=len(rows)), np.ones(4), "same")
    heat = np.convolve(flow, 0.8 ** np.arange(20))[: len(rows)] + flow**2
    values = np.column_stack([load, flow, heat, rows // 5 % 2]) + 0.02 * chance.normal(size=(len(rows), 4))
    values[2100:, 2] += 30
    values[2200:2260, 0] -= 40
    values[2500:2540, 1] = np.nan
    names = ["load", "flow", "heat", "valve"]
    recording = Recording(names, values, 1800.0 * rows, np.zeros(len(rows), np.int32), [""], rows, "local")
    model = AnomalyRecipe().fit(recording.rows(slice(2016)), AnomalyOptions())
    model.timing.zone = "UTC"
    add_known_answers(model, recording)
    return model, recording.rows(slice(2016, None))
