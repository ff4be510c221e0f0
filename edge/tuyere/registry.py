"""Dictionaries of parts, each imported only when it is asked for."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import Any

from tuyere.errors import TuyereError


def either(choices: Iterable[str]) -> str:
    *others, last = sorted(choices)
    return f"{', '.join(others)} or {last}" if others else last


def look_up(parts: Mapping[str, str], name: str) -> Any:
    """`parts` maps a name to `module:attribute`."""
    if name not in parts:
        raise TuyereError(f'unknown "{name}"; choose {either(parts)}')
    return resolve_name(parts[name])
