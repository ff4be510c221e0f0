"""What the compiler and a caller agree on.

A kernel's machine code takes one pointer, to 64-bit words: one for each parameter, which is a number or an
address, and then one for each named size. An array of `rows` has a further size, its pitch, so that it can be
some of the columns of a wider table.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from tuyere.kernels.layout import Layout

Function = TypeVar("Function", bound=Callable[..., Any])
HELPERS: list[Callable[..., Any]] = []


def inline(function: Function) -> Function:
    """Declare a helper that kernels may call. It takes its types from its caller, not its annotations."""
    HELPERS.append(function)
    return function


class Signature:
    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        self.function = function
        self.reorder = reorder
        self.symbol = f"{function.__module__}.{function.__name__}".replace(".", "_")
        hints = inspect.get_annotations(function, eval_str=True)
        for name in *inspect.signature(function).parameters, "return":
            if name not in hints:
                raise TypeError(f'the kernel {function.__name__} lacks an annotation for "{name}"')
        self.returns = hints.pop("return")
        self.parameters = {name: Layout.of(hint) for name, hint in hints.items()}
        self.pitched = {
            name: replace(layout, pitch=f"{name} pitch") if layout.shape[:1] == ("rows",) else layout
            for name, layout in self.parameters.items()
        }
        names = dict.fromkeys(name for layout in self.pitched.values() for name in layout.size_names)
        self.size_words = {name: word for word, name in enumerate(names, len(self.parameters))}
