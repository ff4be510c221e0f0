"""An expression is refused, or becomes a stage that loads and runs within its arrays."""

import numpy as np

from fuzz.checked import checked_kernels
from tuyere.engine import Pipeline
from tuyere.errors import TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import Input, Model, Timing

COLUMNS = "a", "b", "c d"
ROWS = np.array([[1, 2, 3], [0, -1, 1e308], [np.inf, np.inf, np.inf], [2, 0.5, np.nan]])


def seeds() -> list[bytes]:
    return [
        b"a > 1 and not (b <= 2e-3 or `c d` != 'Run')",
        b"-min(a, b, .5) ** 2 ^ a / sqrt(abs(b)) * ln(a) + 3600 * rate(a) - slope(b) = on",
    ]


def check(data: bytes) -> None:
    try:
        expression = parse(data.decode(errors="surrogateescape"))
        stage = expression_spec([expression], COLUMNS, "out")
    except TuyereError as error:
        assert "\n" not in str(error), "a message is one line"
        return
    inputs = [Input(name=name) for name in COLUMNS]
    with checked_kernels():
        pipeline = Pipeline(Model(task="anomaly", inputs=inputs, timing=Timing(events=True), stages=[stage]))
        out = pipeline.run(np.full(4, pipeline.admit(""), np.int32), np.arange(4.0), ROWS).matrices["out"]
    assert not np.isinf(out).any()
    if expression.names and not any(word in expression.text.lower() for word in ("and", "or")):
        assert np.isnan(out[2:3]).all() or len(out) < 4, "a bad reading became a number"
