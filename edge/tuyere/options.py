"""Options are declared once, as dataclass fields, and serve both Python callers and the command line."""

import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any, TypeVar

from tuyere.errors import TuyereError
from tuyere.registry import either

Options = TypeVar("Options")


def option(help: str, default: Any = dataclasses.MISSING, **how: Any) -> Any:
    """A field that is also a flag; `how` goes to argparse. A default of `()` makes the flag repeatable."""
    return dataclasses.field(default=default, kw_only=True, metadata={"help": help, **how})


def add_options(parser: ArgumentParser, declared: type) -> None:
    for field in dataclasses.fields(declared):
        how = dict(field.metadata)
        if field.default is dataclasses.MISSING:
            how["required"] = True
        elif field.default is False:
            how["action"] = "store_true"
        elif field.default == ():
            how["action"] = "append"
        elif field.default is not None:
            how["help"] += f" (default: {field.default})"
        parser.add_argument("--" + field.name.replace("_", "-"), default=None, **how)


def given_options(arguments: Namespace, declared: type) -> dict[str, Any]:
    """Only the flags that the user wrote."""
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(declared)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None}


def read_options(arguments: Namespace, declared: type[Options]) -> Options:
    return declared(**given_options(arguments, declared))


def names_of(declared: type) -> set[str]:
    return {field.name for field in dataclasses.fields(declared)}


def keyword_options(keywords: Mapping[str, Any], declared: type) -> dict[str, Any]:
    """Those of a Python caller's keywords that are these options, taken as their flags would be."""
    chosen = {}
    for field in dataclasses.fields(declared):
        value, how = keywords.get(field.name), field.metadata
        if value is None:
            continue
        if field.default == ():
            value = (value,) if isinstance(value, str) else tuple(value)
        elif isinstance(value, str) and "type" in how:
            value = how["type"](value)
        if "choices" in how and value not in how["choices"]:
            raise TuyereError(f'unknown {field.name} "{value}"; choose {either(map(str, how["choices"]))}')
        chosen[field.name] = value
    return chosen
