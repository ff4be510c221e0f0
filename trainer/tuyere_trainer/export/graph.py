"""Writes an ONNX graph as if its operators were functions."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tuyere import __version__

# Pinned, because the onnx package defaults to versions that released runtimes refuse.
IR_VERSION = 8
OPSETS = {"": 17, "ai.onnx.ml": 3}
INPUT = "features"


class Graph:
    """A tensor is its name. Any other operand becomes a constant; Python's floats are doubles."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        outputs = [f"{operator}{len(self._nodes)}.{j}" for j in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def model(self, width: int, outputs: dict[str, tuple[str, int]], notes: dict[str, str]) -> ModelProto:
        """`outputs` has each one's tensor and its number of columns."""

        def matrix(name: str, columns: int) -> Any:
            return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", columns])

        naming = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        results = [matrix(name, columns) for name, (_, columns) in outputs.items()]
        nodes = [*self._nodes, *naming]
        model = helper.make_model(
            helper.make_graph(nodes, "tuyere", [matrix(INPUT, width)], results, self._constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="tuyere",
            producer_version=__version__,
        )
        helper.set_model_props(model, notes)
        return model
