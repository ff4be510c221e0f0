"""A small model of the kinds of stage that the stored models of format 1 lack. A new kind is added here."""

import numpy as np

from tuyere.model import Input, KnownAnswers, Model, StageSpec, Timing
from tuyere_trainer.modelling.builder import ModelBuilder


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
