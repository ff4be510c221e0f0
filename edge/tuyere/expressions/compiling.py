"""From expressions to the stage that works them out."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from tuyere.errors import TuyereError
from tuyere.expressions.parser import QUOTING, Expression
from tuyere.kernels import calculate as op
from tuyere.model import StageSpec
from tuyere.text import listed


def require_columns(expression: Expression, columns: Sequence[str]) -> None:
    for name in expression.names:
        if name not in columns:
            folded = {column.lower(): column for column in columns}
            if near := get_close_matches(name.lower(), folded, 1):
                remedy = f"did you mean `{folded[near[0]]}`?"
            else:
                remedy = f"the columns are {listed(columns, most=20)} ({QUOTING})"
            raise TuyereError(f"in '{expression.text}': there is no column \"{name}\"; {remedy}")


def expression_stage(
    expressions: Sequence[Expression],
    columns: Sequence[str],
    writes: str,
    reads: str = "inputs",
    ages: str = "ages",
    *,
    keep: int = 0,
    names: Sequence[str] = (),
) -> StageSpec:
    """A stage that copies the first `keep` of `columns`, and then writes a column for each expression.

    `columns` names those of `reads` and of `ages`. Later expressions may use earlier ones by their `names`.
    """
    position = {name: j for j, name in enumerate(columns)}
    program: list[tuple[int, int]] = []
    numbers: list[float] = []
    for done, expression in enumerate(expressions):
        require_columns(expression, [*columns, *names[:done]])
        for code, name, number in expression.program:
            if name in position:
                program.append((code, position[name]))
            elif code == op.COLUMN:
                program.append((op.EARLIER, keep + names.index(name)))
            elif name:
                raise TuyereError(f"in '{expression.text}': take rates of measured columns, not of {name}")
            elif code == op.NUMBER:
                program.append((code, len(numbers)))
                numbers.append(number)
            else:
                program.append((code, 0))
        program.append((op.WRITE, 0))
    timed = any(code in (op.RATE, op.SLOPE) for code, _ in program)
    return StageSpec(
        kind="expressions",
        reads=[reads, ages] if timed else [reads],
        writes=writes,
        settings={"keep": keep},
        arrays={"program": np.array(program, np.int32).reshape(-1, 2), "numbers": np.array(numbers)},
    )
