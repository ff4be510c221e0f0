"""Keeps each device's latest steps in a ring."""

from tuyere.kernels import F32, F64, I8, I32, I64, kernel
from tuyere.quality import GOOD


@kernel()
def remember(
    depth: int, width: int, tally: I64, written: I64, last_quality: I8, times: F64, ring: F32,
    rows: int, verdicts: I8, steps: int, device: I32, time: F64, quality: I8, inputs: F64,
    outputs: F64, output_width: int, output_column: int,
) -> None:  # fmt: skip
    """A row of the ring is the inputs and one output. `tally` counts rows that made no step, by reason."""
    for row in range(rows):
        if verdicts[row] != GOOD:
            tally[verdicts[row]] += 1
    for step in range(steps):
        place = device[step] * depth + written[device[step]] % depth
        written[device[step]] += 1
        last_quality[device[step]] = quality[step]
        times[place] = time[step]
        for j in range(width):
            ring[place * (width + 1) + j] = inputs[step * width + j]
        ring[place * (width + 1) + width] = outputs[step * output_width + output_column]
