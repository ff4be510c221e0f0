"""Compiled kernels check nothing. Here they run as Python, and even a negative index is an error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from tuyere.kernels import calling

unchecked_view = calling.view_of


class Checked:
    """Stands for one of NumPy's arrays or records."""

    def __init__(self, inner: Any) -> None:
        object.__setattr__(self, "_inner", inner)

    def __len__(self) -> int:
        return len(self._inner)

    def __iter__(self) -> Iterator[Any]:
        return map(_checked, self._inner)

    def __getitem__(self, index: Any) -> Any:
        return _checked(self._inner[_whole(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._inner[_whole(index)] = _plain(value)

    def __getattr__(self, field: str) -> Any:
        return _checked(self._inner[field])

    def __setattr__(self, field: str, value: Any) -> None:
        self._inner[field] = _plain(value)


def _checked(value: Any) -> Any:
    return Checked(value) if isinstance(value, np.ndarray | np.void) else value


def _plain(value: Any) -> Any:
    return value._inner if isinstance(value, Checked) else value


def _whole(index: Any) -> Any:
    if (min(index) if isinstance(index, tuple) else index) < 0:
        raise IndexError(index)
    return index


@contextmanager
def checked_kernels() -> Iterator[None]:
    with (
        patch.dict(os.environ, TUYERE_KERNELS="python"),
        patch.object(calling, "view_of", lambda *arguments: _checked(unchecked_view(*arguments))),
    ):
        yield
