"""Writes a first gateway.toml."""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tuyere.mqtt.settings import PASSWORD_VARIABLE


def as_toml(tables: Mapping[str, Any]) -> str:
    lines = ["# Written by `tuyere listen`."]
    lines += _members({name: value for name, value in tables.items() if not isinstance(value, dict)})
    if "broker" in tables:
        lines += ["", "[broker]", *_members(_without_password(tables["broker"]))]
    for kind in ("sources", "models"):
        for name, table in tables[kind].items():
            lines += ["", f"[{kind}.{name}]", *_members(table)]
    return "\n".join([*lines, ""])


def write_beside(path: Path, text: str) -> Path:
    """Under the name given or, if another file has it, the next free one."""
    for number in count(1):
        free = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
        try:
            with free.open("xb") as file:
                file.write(text.encode())
        except FileExistsError:
            if not free.is_file() or free.read_bytes() != text.encode():
                continue
        break
    return free


def _without_password(broker: Mapping[str, Any]) -> Mapping[str, Any]:
    parts = urlsplit(broker["url"])
    if not parts.password:
        return broker
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    login = {"username": unquote(parts.username or ""), "password": {"env": PASSWORD_VARIABLE}}
    return {**broker, "url": url, **login}


def _members(table: Mapping[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield f"{name} = {{ {', '.join(_members(value))} }}"
        else:  # TOML writes strings, numbers and lists as JSON does, but for one character
            yield f"{name} = " + json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
