"""A user's own ONNX model, run by onnxruntime."""

import os
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from tuyere import quality
from tuyere.block import Floats
from tuyere.errors import ModelError
from tuyere.kernels import Window
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Steps, stage_spec

TYPES: dict[str, Any] = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def open_session(graph: bytes) -> Any:
    """It starts no thread: an idle pool spins, and takes most of a core."""
    try:
        import onnxruntime
    except ImportError:
        raise ModelError("it needs onnxruntime; run `pip install onnxruntime`") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Or weights could come from the working directory, which no signature covers.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its errors have no other common base
        cause = " ".join(str(error).split())
        raise ModelError(f"onnxruntime {onnxruntime.__version__} cannot load the graph: {cause}") from None


class OnnxSettings(StageSettings):
    output: str
    column: Annotated[int, Meta(ge=0)] = 0
    batched: bool = False  # rows may go in together


class Onnx(Stage):
    """`graph` takes one tensor with all the features, or one for each. It never sees a row with a gap."""

    width = 1
    _starts = 0, 0
    settings: OnnxSettings

    def load(self) -> None:
        self._session = open_session(self.array("graph", None, dtype=np.uint8).tobytes())
        inputs = self._session.get_inputs()
        self.require(
            len(inputs) in (1, self.in_width), f"its {len(inputs)} inputs do not fit {self.in_width} features"
        )
        self.require(all(each.type in TYPES for each in inputs), "it takes something other than floats")
        width = self.in_width // len(inputs)
        self._feeds = []
        for j, each in enumerate(inputs):
            shape = (-1,) if len(each.shape) == 1 else (-1, *[1] * (len(each.shape) - 2), width)
            self._feeds.append((each.name, slice(j * width, (j + 1) * width), TYPES[each.type], shape))
        self._largest = min(float(np.finfo(TYPES[each.type]).max) for each in inputs)

    def infer(self, values: Floats) -> Floats:
        """Raises whatever the runtime does."""
        feeds = {name: values[:, own].astype(kind).reshape(shape) for name, own, kind, shape in self._feeds}
        (answer,) = self._session.run([self.settings.output], feeds)
        if isinstance(answer, list):  # a classifier's probabilities, as a dictionary for each row
            answer = [list(row.values()) for row in answer]
        return np.asarray(answer, float).reshape(len(values), -1)

    def use_windows(self, **windows: Window) -> None:
        self._starts = windows["values"].start, windows["out"].start

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        read, written = self._starts
        values = values[:, read : read + self.in_width]
        out = out[:, written : written + 1]
        usable = np.flatnonzero((np.abs(values) <= self._largest).all(axis=1))
        out.fill(np.nan)
        if not (self.settings.batched and len(usable) and self._fill(values, out, usable)):
            for row in usable[:, None]:
                self._fill(values, out, row)
        lacking = ~np.isfinite(out[:, 0])
        if lacking.any():
            out[lacking] = np.nan
            steps.quality[lacking] = quality.MISSING

    def _fill(self, values: Floats, out: Floats, rows: np.ndarray) -> bool:
        try:
            out[rows, 0] = self.infer(values[rows])[:, self.settings.column]
        except Exception:  # a reading that the graph cannot take must not stop the gateway
            return False
        return True


def onnx_spec(graph: bytes, output: str, column: int) -> StageSpec:
    return stage_spec("onnx", OnnxSettings(output, column), graph=np.frombuffer(graph, np.uint8))
