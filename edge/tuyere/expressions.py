"""Expressions like `outlet - inlet` and `speed > 100`. They are parsed into data, and never run as Python.

`parse` gives an expression's operations in postfix order, and `expression_spec` finds their columns.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuyere.block import SWITCH_WORDS, code_of
from tuyere.errors import TuyereError
from tuyere.model import StageSpec
from tuyere.registry import either
from tuyere.stages.signals import expressions as op
from tuyere.text import listed

MAX_LENGTH = 4000
MAX_NESTING = 40

TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.\\]))
      | (?P<word>[\w\\][\w.\\]*) | `(?P<name>(?:[^`]|``)+)` | (?P<text>"[^"]*"|'[^']*')
      | (?P<sign>[<>=!]=|\*\*|\S)""",
    re.VERBOSE,
)
OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, EXPONENT = range(1, 9)  # precedences
INFIX = {
    OR: {"or": op.OR},
    AND: {"and": op.AND},
    COMPARISON: {"<": op.LESS, "<=": op.AT_MOST, ">": op.MORE, ">=": op.AT_LEAST}
    | {"==": op.EQUAL, "=": op.EQUAL, "!=": op.UNEQUAL},
    SUM: {"+": op.ADD, "-": op.SUBTRACT},
    PRODUCT: {"*": op.MULTIPLY, "/": op.DIVIDE},
    EXPONENT: {"^": op.POWER, "**": op.POWER},
}
PRECEDENCE = {("sign", sign): precedence for precedence, signs in INFIX.items() for sign in signs}
UNARY = {"abs": op.ABS, "sqrt": op.SQRT, "ln": op.LN}
VARIADIC = {"min": op.MIN, "max": op.MAX}
RATES = {"rate": op.RATE, "slope": op.SLOPE}
QUOTING = "a name with spaces or signs goes in `backticks`"
TEXT_USE = f"quoted text can only be compared with a column, by == or !=; {QUOTING}"


class Operation(NamedTuple):
    code: int
    name: str = ""  # the column that it reads
    number: float = 0.0


@dataclass(frozen=True)
class Expression:
    text: str
    program: tuple[Operation, ...]
    states: tuple[tuple[str, str], ...]  # each column that is compared with quoted text, and that text

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.name for each in self.program if each.name))

    @property
    def text_names(self) -> tuple[str, ...]:
        """The columns that must be read as text."""
        return tuple(dict.fromkeys(name for name, _ in self.states))


class Token(NamedTuple):
    kind: str
    text: str


END = Token("end", "")


def parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise TuyereError(f"an expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    parser = Parser(text)
    parser.value(0, 0)
    if parser.tokens[-1] != END:
        raise parser.unexpected(parser.tokens[-1], "an operator")
    return Expression(parser.text, tuple(parser.program), tuple(parser.states))


def _token(match: re.Match[str]) -> Token:
    kind = match.lastgroup or ""
    text = match[kind]
    if kind == "word" and text.lower() in ("and", "or", "not"):
        return Token("sign", text.lower())
    return Token(kind, text[1:-1] if kind == "text" else text.replace("``", "`"))


class Parser:
    """Precedence climbing. Reading an operand gives its token if it is a lone column or text, else END."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.strip().splitlines())
        self.tokens = [END, *reversed([_token(match) for match in TOKEN.finditer(text)])]
        self.program: list[Operation] = []
        self.states: list[tuple[str, str]] = []

    def value(self, floor: int, depth: int) -> None:
        if self.climb(floor, depth).kind == "text":
            raise self.refusal(TEXT_USE)

    def climb(self, floor: int, depth: int) -> Token:
        """Takes operators for as long as they bind more tightly than `floor`."""
        if depth > MAX_NESTING:
            raise self.refusal(f"it is nested more than {MAX_NESTING} deep; split it up")
        left = self.operand(depth + 1)
        compared = False
        while PRECEDENCE.get(self.tokens[-1], 0) > floor:
            sign = self.tokens.pop()
            precedence = PRECEDENCE[sign]
            code = INFIX[precedence][sign.text]
            if compared and precedence == COMPARISON:
                raise self.refusal("join comparisons with `and`, as in 1 < x and x < 2")
            right = self.climb(SIGN if precedence == EXPONENT else precedence, depth + 1)
            sides = dict((left, right))
            if "text" in sides:
                if "name" not in sides or code not in (op.EQUAL, op.UNEQUAL):
                    raise self.refusal(TEXT_USE)
                self.states.append((sides["name"], sides["text"]))
            self.program.append(Operation(code))
            left = END
            compared = precedence == COMPARISON
        return left

    def operand(self, depth: int) -> Token:
        token = self.tokens.pop()
        kind, text = token
        if kind == "word" and self.accept("("):
            self.call(text.lower(), depth)
        elif kind == "word" and text.lower() in SWITCH_WORDS:
            self.program.append(Operation(op.NUMBER, number=code_of(text)))
        elif kind in ("word", "name"):
            self.program.append(Operation(op.COLUMN, text))
            return Token("name", text)
        elif kind in ("number", "text"):
            number = code_of(text) if kind == "text" else float(text)
            if not math.isfinite(number):
                raise self.refusal(f'"{text}" is not a value that a reading can have')
            self.program.append(Operation(op.NUMBER, number=number))
            return token
        elif text == "(":
            self.value(0, depth)
            self.expect(")")
        elif text == "not":
            self.value(NOT, depth)
            self.program.append(Operation(op.NOT))
        elif text in ("-", "+"):
            self.value(SIGN, depth)
            if text == "-":
                self.program.append(Operation(op.NEGATE))
        else:
            raise self.unexpected(token, "a number or a column")
        return END

    def call(self, function: str, depth: int) -> None:
        if function in RATES:
            if self.climb(0, depth).kind != "name":
                raise self.refusal(f"{function} takes one column, as in {function}(total)")
            self.program[-1] = self.program[-1]._replace(code=RATES[function])
        elif function in UNARY:
            self.value(0, depth)
            self.program.append(Operation(UNARY[function]))
        elif function in VARIADIC:
            self.value(0, depth)
            while self.accept(","):
                self.value(0, depth)
                self.program.append(Operation(VARIADIC[function]))
        else:
            known = either(UNARY | VARIADIC | RATES)
            raise self.refusal(f'there is no function "{function}"; choose {known} ({QUOTING})')
        self.expect(")")

    def accept(self, sign: str) -> bool:
        if self.tokens[-1] != ("sign", sign):
            return False
        self.tokens.pop()
        return True

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected(self.tokens[-1], f'"{sign}"')

    def unexpected(self, token: Token, wanted: str) -> TuyereError:
        if token == END:
            return self.refusal(f"it ends where {wanted} should follow")
        if token.text in ("'", '"', "`"):
            return self.refusal(f"a {token.text} is never closed")
        hint = "write and, or, not" if token.text in ("&", "|", "!") else QUOTING
        return self.refusal(f'"{token.text}" stands where {wanted} should; {hint}')

    def refusal(self, why: str) -> TuyereError:
        shown = self.text if len(self.text) < 100 else self.text[:100] + "..."
        return TuyereError(f"in '{shown}': {why}")


def require_columns(expression: Expression, columns: Sequence[str]) -> None:
    for name in expression.names:
        if name not in columns:
            folded = {column.lower(): column for column in columns}
            from difflib import get_close_matches  # late, since a gateway seldom needs it

            if near := get_close_matches(name.lower(), folded, 1):
                remedy = f"did you mean `{folded[near[0]]}`?"
            else:
                remedy = f"the columns are {listed(columns, most=20)} ({QUOTING})"
            raise TuyereError(f"in '{expression.text}': there is no column \"{name}\"; {remedy}")


def expression_spec(
    expressions: Sequence[Expression],
    columns: Sequence[str],
    writes: str = "",
    *,
    keep: int = 0,
    names: Sequence[str] = (),
) -> StageSpec:
    """A stage that copies the first `keep` of `columns`, and then writes a column for each expression.

    Later expressions may use earlier ones by their `names`. It reads the model's inputs, which `columns`
    names, and for a rate their ages too.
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
    return StageSpec(
        kind="expressions",
        reads=["inputs", "ages"] if any(code in RATES.values() for code, _ in program) else ["inputs"],
        writes=writes,
        settings={"keep": keep} | ({"wary": True} if any(code == op.RATE for code, _ in program) else {}),
        arrays={"program": np.array(program, np.int32).reshape(-1, 2), "numbers": np.array(numbers)},
    )
