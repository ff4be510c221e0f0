"""gateway.toml is checked whole, or refused in one line. Nothing is opened or connected to."""

import re
import tomllib
from pathlib import Path
from random import Random
from typing import Any

import tomli_w

from fuzz import contents
from fuzz.trees import leaves, put
from tuyere.agent.settings.loader import check_settings
from tuyere.errors import TuyereError

VALUES = [
    0, -1, 1, 65_536, 2**63, 0.5, float("nan"), float("inf"), True, "", " ", "\0", "a\nb", "~nobody/x", "#/+",
    "{device}", "9" * 400, "9" * 5000, "x://[", "mqtt://:x", "http://[::1", "[::1]:99999", "²",
    "\u0661", "a:b", "%s", "$", [], [""], [1], [[]], {}, {"": {}}, {"env": ""}, {"file": "\0"},
]  # fmt: skip


def seeds() -> list[bytes]:
    blocks = [
        it for page in contents("docs/*.md") for it in re.findall(rb"```toml\n(.*?)```", page, re.DOTALL)
    ]
    least = {"broker": {"url": "mqtt://localhost"}, "models": {"m": {"file": "m.tuyere"}}}
    return [tomli_w.dumps(least | tomllib.loads(block.decode())).encode() for block in blocks]


def _tables(data: bytes) -> dict[str, Any] | None:
    try:
        return tomllib.loads(data.decode())
    except ValueError:
        return None


def mutate(data: bytes, random: Random) -> bytes:
    """Bytes changed at random would try the TOML parser, which is not ours."""
    tables = _tables(data) or {"name": "a"}
    path, old = random.choice(leaves(tables))
    new = random.choice(VALUES)
    if isinstance(old, str) and isinstance(new, str) and random.random() < 0.6:
        at = random.randint(0, len(old))
        new = old[:at] + new[:400] + old[at + random.randint(0, 3) :]
    put(tables, path, None if random.random() < 0.1 and isinstance(path[-1], str) else new, remove=True)
    return tomli_w.dumps(tables).encode()


def check(data: bytes) -> None:
    if (tables := _tables(data)) is not None:
        try:
            check_settings(tables, Path("nowhere"))
        except TuyereError as error:
            assert str(error)
