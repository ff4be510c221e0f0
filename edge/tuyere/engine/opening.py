"""A model is used only after it has reproduced its known answers on this machine."""

from datetime import UTC
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.engine.pipeline import MAX_ROWS, Pipeline
from tuyere.errors import ModelError, TuyereError
from tuyere.files import write_atomic
from tuyere.model import KnownAnswers, Model, file
from tuyere.quality import UNRELIABLE

TOLERANCE = 1e-4  # of each output's size: processors differ in their last digits


def answers(model: Model, device: str, time: Floats, values: Floats) -> Floats:
    """The outputs of a fresh pipeline, with a row for each step."""
    # They prove arithmetic, so which rows make steps is left to their times alone.
    inputs = [replace(signal, change=None, text=False) for signal in model.inputs]
    pipeline = Pipeline(replace(model, inputs=inputs), UTC)
    result = pipeline.run(np.full(len(time), pipeline.admit(device), np.int32), time, values)
    return np.column_stack([result.steps.quality, *(pipeline.output(result, name) for name in model.outputs)])


def prove(model: Model) -> None:
    known = model.known
    if known is None or not _well_formed(known, len(model.inputs)):
        raise ModelError("it has no usable known answers; train it again")
    found = answers(model, known.device, known.time, known.values)
    if found.shape == known.outputs.shape:  # models of 0.2.0 hold the quality that this one replaces
        np.copyto(found[:, 0], known.outputs[:, 0], where=found[:, 0] == UNRELIABLE)
    size = np.max(np.abs(known.outputs), axis=0, where=np.isfinite(known.outputs), initial=1e-12)
    if (
        found.shape != known.outputs.shape
        or not np.isclose(found, known.outputs, rtol=0, atol=TOLERANCE * size, equal_nan=True).all()
    ):
        raise ModelError("it does not give its known answers here; copy or train it again")


def _well_formed(known: KnownAnswers, width: int) -> bool:
    return (
        all(array.dtype == np.float64 for array in (known.time, known.values, known.outputs))
        and known.time.ndim == 1
        and 0 < len(known.time) <= MAX_ROWS
        and bool(np.isfinite(known.time).all())
        and known.values.shape == (len(known.time), width)
        and known.outputs.ndim == 2
    )


def read_model(content: bytes) -> Model:
    """In today's format, but not yet proven."""
    model, format = file.decode(content)
    if format == 1:
        from tuyere.migration import from_format_1

        return from_format_1(model)
    return model


def open_model(content: bytes) -> Model:
    model = read_model(content)
    prove(model)
    return model


def load_model(path: Path | str) -> Model:
    try:
        with Path(path).open("rb") as stream:
            return open_model(stream.read(file.MAX_BYTES))
    except TuyereError as error:
        raise ModelError(f"{path}: {error}") from None
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}; give the file that `tuyere train` wrote") from None


def save_model(model: Model, path: Path | str) -> None:
    """Refuses a model that a gateway would refuse."""
    content = file.encode(model)
    open_model(content)
    write_atomic(Path(path), content)
