"""A stack machine for expressions, and the gate that keeps a model to a running state."""

import math

from tuyere.kernels import F64, I8, I32, inline, kernel
from tuyere.quality import MISSING, NOT_RUNNING

# An instruction is one of these codes and an index. The first five push a value...
NUMBER, COLUMN, EARLIER, RATE, SLOPE = range(5)
# ...these change the top one...
NEGATE, NOT, ABS, SQRT, LN = range(5, 10)
# ...these make one of the top two...
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX, AND, OR = range(10, 19)
LESS, AT_MOST, MORE, AT_LEAST, EQUAL, UNEQUAL = range(19, 25)
# ...and this takes the last one as the next output.
WRITE = 25

# What each rate or slope remembers.
READING, ELAPSED, RESULT = range(3)
FIELDS = 3


@inline
def pace(state: F64, at: int, counter: bool, value: float, age: float, gap: float) -> float:
    """Change a second between the last two readings, which stands while the reading is held."""
    state[at + ELAPSED] += gap
    if math.isnan(value):
        state[at + RESULT] = math.nan
    elif math.isnan(state[at + READING]) or (age == 0 and state[at + ELAPSED] > 0):
        change = value - state[at + READING]
        # Nothing says how far a counter got before it was reset or rolled over.
        state[at + RESULT] = math.nan if counter and change < 0 else change / state[at + ELAPSED]
        state[at + READING] = value
        state[at + ELAPSED] = 0.0
    return float(state[at + RESULT])


@inline
def of_one(code: int, a: float) -> float:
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
def of_two(code: int, a: float, b: float) -> float:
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


@kernel()
def calculate(
    length: int, program: I32, numbers: F64, stack: F64, keep: int, in_width: int, width: int, memory: int,
    state: F64, rows: int, slot: I32, gap: F64, values: F64, out: F64,
) -> None:  # fmt: skip
    """A program that takes rates finds its columns' ages in the second half of each row."""
    for row in range(rows):
        first, written, at, top = row * in_width, row * width + keep, slot[row] * memory, -1
        for j in range(keep):
            out[row * width + j] = values[first + j]
        for step in range(length):
            code, index = program[2 * step], program[2 * step + 1]
            top += 1 if code < NEGATE else 0 if code < ADD else -1
            if code == WRITE:
                out[written] = stack[0]
                written += 1
                continue
            if code == NUMBER:
                result = numbers[index]
            elif code == COLUMN:
                result = values[first + index]
            elif code == EARLIER:
                result = out[row * width + index]
            elif code < NEGATE:
                age = values[first + in_width // 2 + index]
                result = pace(state, at, code == RATE, values[first + index], age, gap[row])
                at += FIELDS
            elif code < ADD:
                result = of_one(code, stack[top])
            else:
                result = of_two(code, stack[top], stack[top + 1])
            stack[top] = result if math.isfinite(result) else math.nan


@kernel()
def gate(width: int, rows: int, values: F64, quality: I8, out: F64) -> None:
    """Each row of `values` ends with its condition."""
    for row in range(rows):
        condition = values[row * (width + 1) + width]
        running = abs(condition) > 0
        for j in range(width):
            out[row * width + j] = values[row * (width + 1) + j] if running else math.nan
        if not running:
            quality[row] = max(quality[row], NOT_RUNNING if condition == 0 else MISSING)
