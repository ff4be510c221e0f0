"""Expressions like `outlet - inlet` and `speed > 100`. They are parsed into data, and never run as Python."""

from tuyere.expressions.compiling import expression_stage, require_columns
from tuyere.expressions.parser import Expression, parse

__all__ = ["Expression", "expression_stage", "parse", "require_columns"]
