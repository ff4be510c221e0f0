"""Signals worked out from others, by a stack machine that runs a program from `tuyere.expressions`."""

import math

import numpy as np
from msgspec import UNSET, UnsetType

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.stages import Stage, StageSettings, Step

# The codes of instructions. The first five push a value...
NUMBER, COLUMN, EARLIER, RATE, SLOPE = range(5)
# ...these change the top one...
NEGATE, NOT, ABS, SQRT, LN = range(5, 10)
# ...these make one of the top two...
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX, AND, OR = range(10, 19)
LESS, AT_MOST, MORE, AT_LEAST, EQUAL, UNEQUAL = range(19, 25)
# ...and this takes the last one as the next output.
WRITE = 25


class Instruction(Record):
    code: I32
    index: I32  # of the number, column or earlier output that it pushes


class Rate(Record):
    reading: float
    elapsed: float
    result: float


@inline
def rate_of_change(rate: Rate, counter: bool, wary: int, value: float, age: float, gap: float) -> float:
    """Change a second between the last two readings, which stands while the reading is held."""
    rate.elapsed += gap
    if math.isnan(value):
        rate.result = math.nan
    elif math.isnan(rate.reading) or (age == 0 and rate.elapsed > 0):
        change = value - rate.reading
        # Nothing says how far a counter got before it was reset or rolled over.
        rate.result = math.nan if counter and change < 0 else change / rate.elapsed
        # A wary rate skips the next change too, which after one wrong reading is the whole count.
        rate.reading = math.nan if counter and wary and change < 0 else value
        rate.elapsed = 0.0
    return rate.result


@inline
def unary(code: int, a: float) -> float:
    if code == NEGATE:
        return -a
    if code == ABS or math.isnan(a):
        return abs(a)
    if code == NOT:
        return 1.0 if a == 0 else 0.0
    if code == SQRT:
        return math.sqrt(a) if a >= 0 else math.nan
    return math.log(a) if a > 0 else math.nan


@inline
def binary(code: int, a: float, b: float) -> float:
    # One side can settle `and` or `or`, whatever the other would have been.
    if code == AND and (a == 0 or b == 0):
        return 0.0
    if code == OR and (abs(a) > 0 or abs(b) > 0):
        return 1.0
    if math.isnan(a) or math.isnan(b):
        return math.nan
    if code == ADD:
        return a + b
    if code == SUBTRACT:
        return a - b
    if code == MULTIPLY:
        return a * b
    if code == DIVIDE:
        return a / b
    if code == POWER:
        return float(a**b)
    if code == MIN:
        return min(a, b)
    if code == MAX:
        return max(a, b)
    if code <= OR:
        return 1.0 if code == AND else 0.0
    if code <= AT_MOST:
        return 1.0 if a < b or (a == b and code == AT_MOST) else 0.0
    if code <= AT_LEAST:
        return 1.0 if a > b or (a == b and code == AT_LEAST) else 0.0
    return 1.0 if (a == b) == (code == EQUAL) else 0.0


@kernel
def calculate(
    program: Array[Instruction, "length"],
    numbers: Array[F64, "constants"],
    keep: int,
    wary: int,
    stack: Array[F64, "depth"],
    state: Array[Rate, "slots rates"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows columns"],
    out: Array[F64, "rows width"],
) -> None:
    """A program that takes rates finds its columns' ages in the second half of each row."""
    for row, step in enumerate(steps):
        for j in range(keep):
            out[row, j] = values[row, j]
        written = keep
        rates = 0
        top = -1
        for instruction in program:
            code = instruction.code
            index = instruction.index
            if code < NEGATE:
                top += 1
            elif code >= ADD:
                top -= 1
            if code == WRITE:
                out[row, written] = stack[0]
                written += 1
                continue
            if code == NUMBER:
                result = numbers[index]
            elif code == COLUMN:
                result = values[row, index]
            elif code == EARLIER:
                result = out[row, index]
            elif code < NEGATE:
                age = values[row, len(values[row]) // 2 + index]
                rate = state[step.slot, rates]
                result = rate_of_change(rate, code == RATE, wary, values[row, index], age, step.gap)
                rates += 1
            elif code < ADD:
                result = unary(code, stack[top])
            else:
                result = binary(code, stack[top], stack[top + 1])
            stack[top] = result if math.isfinite(result) else math.nan


class ExpressionSettings(StageSettings):
    keep: int = 0  # columns that are copied before the results
    wary: bool | UnsetType = UNSET  # of counters that fall


class Expressions(Stage):
    settings: ExpressionSettings

    def load(self) -> None:
        keep = self.settings.keep
        self.require(0 <= keep <= self.in_width, "it keeps columns that it does not read")
        code, index = self.array("program", None, 2, dtype=np.int32).T
        depth = np.cumsum(np.select([code < NEGATE, code < ADD], [1, 0], -1))
        writes = code == WRITE
        rates = (code == RATE) | (code == SLOPE)
        reach = np.select(
            [code == NUMBER, code == COLUMN, code == EARLIER, rates],
            [len(self.array("numbers", None)), self.in_width, keep + np.cumsum(writes), self.in_width // 2],
            1,
        )
        sound = (code >= 0) & (code <= WRITE) & (index >= 0) & (index < reach)
        self.require((sound & np.where(writes, depth == 0, depth > 0)).all(), "its program is unsound")
        sizes = {"width": keep + int(writes.sum()), "rates": int(rates.sum())}
        self.bind(
            calculate, sizes, keep=keep, wary=self.settings.wary is True, stack=np.empty(depth.max(initial=1))
        )

    def initial_state(self, device: str | None) -> Floats:
        return np.full(self.state_width, np.nan)
