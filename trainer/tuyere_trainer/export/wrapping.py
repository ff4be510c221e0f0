"""Makes a model of a user's own ONNX file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from tuyere.block import MAX_NAME_LENGTH
from tuyere.engine.opening import answers
from tuyere.errors import ModelError, TuyereError
from tuyere.model import Input, KnownAnswers, Model, Timing
from tuyere.model.schema import MAX_INPUTS
from tuyere.registry import either
from tuyere.stages.predictors.onnx import TYPES, Onnx, onnx_spec, open_session
from tuyere_trainer.export.graph import IR_VERSION, OPSETS
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.inputs import HOLD_GAPS, SHORTEST_SILENCE

KNOWN_ROWS = 16


def wrap_onnx(
    graph: bytes,
    inputs: Sequence[str],
    *,
    target: str = "prediction",
    unit: str = "",
    output: str | None = None,
    column: int | None = None,
    period: float | None = None,
) -> Model:
    """`inputs` name the signals in the order in which the graph takes them."""
    if not 0 < len(inputs) <= MAX_INPUTS or not all(inputs) or len(set(inputs)) < len(inputs):
        raise TuyereError(f"--inputs needs from 1 to {MAX_INPUTS} different names, with commas between them")
    if not (target and target.isprintable() and len(target) <= MAX_NAME_LENGTH):
        raise TuyereError(f"--target must be a printable name of at most {MAX_NAME_LENGTH} characters")
    session = _open(graph)
    _check_inputs(session.get_inputs(), len(inputs))
    own = [each.name for each in session.get_inputs()]
    if sorted(own) == sorted(inputs):
        inputs = own  # it has an input for each signal, by the same names
    outputs = [each.name for each in session.get_outputs()]
    if output not in (None, *outputs):
        raise TuyereError(f'the graph has no output "{output}"; choose {either(outputs)}')
    spec = onnx_spec(graph, output or outputs[0], column or 0)
    values = np.random.default_rng(0).random((KNOWN_ROWS, len(inputs)))
    values *= np.geomspace(1, 1000, KNOWN_ROWS)[:, None]
    stage = Onnx(spec, len(inputs))
    _check_output(stage, values[:1], column, outputs)
    if not np.array_equal(stage.infer(values[:1]), stage.infer(values[:1]), equal_nan=True):
        raise TuyereError("it gives another answer each time; export it for inference, without dropout")
    spec.settings["batched"] = _rows_stand_alone(stage, values)
    signals = [Input(name=name, hold=HOLD_GAPS * period) if period else Input(name=name) for name in inputs]
    timing = Timing(period=period or None, silence=max(2 * signals[0].hold, SHORTEST_SILENCE))
    model = Model(task="onnx", inputs=signals, timing=timing, target=target, unit=unit)
    builder = ModelBuilder(model)
    builder.set_outputs(value=builder.add(spec, builder.inputs))
    time = np.arange(KNOWN_ROWS, dtype=float) * (period or 1.0)
    model.known = KnownAnswers(device="", time=time, values=values, outputs=answers(model, "", time, values))
    return model


def _open(graph: bytes) -> Any:
    try:
        parsed = onnx.load_model_from_string(graph)
    except DecodeError:
        parsed = onnx.ModelProto()
    if not parsed.HasField("graph"):
        raise TuyereError("it is damaged, or not an ONNX model; export it again")
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in _tensors(parsed)):
        raise TuyereError(
            "its weights are in other files; join them with onnx.save(onnx.load(FILE), NEW_FILE)"
        )
    try:
        return open_session(graph)
    except ModelError as error:
        if "opset" in str(error).lower() or "IR version" in str(error):
            versions = [each.version for each in parsed.opset_import if each.domain in ("", "ai.onnx")]
            opset = max(versions, default=0)
            raise TuyereError(
                f"the installed onnxruntime cannot run its opset {opset} and IR version {parsed.ir_version}; "
                f"export it again for opset {OPSETS['']} and IR version {IR_VERSION}"
            ) from None
        raise


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Wherever they lie: subgraphs, functions and attributes hold them too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)


def _check_inputs(taken: Sequence[Any], count: int) -> None:
    for each in taken:
        if each.type not in TYPES:
            raise TuyereError(f'its input "{each.name}" is {each.type}; export it to take float or double')
        if len(each.shape) > 2 and sum(size != 1 for size in each.shape[:-1]) > 1:
            raise TuyereError(
                f'its input "{each.name}" has the shape {each.shape}, as for a sequence of rows, and it '
                "would be given one row at a time; export it to take a single row"
            )
    shape = taken[0].shape if len(taken) == 1 else [len(taken)]
    if shape and isinstance(shape[-1], int) and shape[-1] != count:
        raise TuyereError(
            f"it takes {shape[-1]} numbers, and --inputs names {count}; name them all, in order"
        )


def _check_output(stage: Onnx, row: np.ndarray, column: int | None, outputs: Sequence[str]) -> None:
    name = stage.spec.settings["output"]
    try:
        width = stage.infer(row).shape[1]
    except Exception as error:  # the runtime's errors have no other common base
        cause = " ".join(str(error).split())
        raise TuyereError(
            f'it gives no number as "{name}" for one row of {row.shape[1]} ({cause}); it '
            f"must take such a row, and --take chooses among its outputs: {either(outputs)}"
        ) from None
    if (column is None and width > 1) or not 0 <= (column or 0) < width:
        raise TuyereError(f'its output "{name}" has {width} columns; choose one with --column, from 0')


def _rows_stand_alone(stage: Onnx, values: np.ndarray) -> bool:
    """Some graphs take only one row, and some mix the rows that they are given."""
    try:
        alone = np.vstack([stage.infer(row[None]) for row in values])
        together = stage.infer(values)
    except Exception:
        return False
    return together.shape == alone.shape and np.allclose(together, alone, rtol=1e-4, atol=0, equal_nan=True)
