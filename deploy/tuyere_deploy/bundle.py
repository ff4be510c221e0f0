"""What of the user's goes to a gateway: models, settings, and the files that those name."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path, PurePosixPath
from typing import Any

import tomli_w
from msgspec import Struct, structs

from tuyere.agent.plans import plans_of
from tuyere.agent.settings import Settings
from tuyere.agent.settings.loader import check_settings, merged, read_settings, read_toml
from tuyere.engine import load_model
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.mqtt.topics import without_share
from tuyere.secrets import Secret
from tuyere_deploy.installer.releases import SETTINGS

log = logging.getLogger(__name__)

STATE = "../../../state"  # from the settings, in releases/NAME/settings
MAX_FILE_BYTES = 2**24  # of a certificate or a secret
LIBRARY_OF_TYPE = {"modbus": "pymodbus", "opcua": "asyncua"}

KeyPath = tuple[str, ...]  # of a setting, from the top table down


@dataclass
class Bundle:
    files: dict[str, bytes] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)
    ports: list[str] = field(default_factory=list)  # serial ones
    reads: list[str] = field(default_factory=list)  # files that the gateway has
    writes: list[str] = field(default_factory=list)  # folders outside the state
    low_ports: bool = False  # it listens below 1024
    has_config: bool = False
    by_flags: list[str] = field(default_factory=list)  # the settings that flags gave, and their tables

    def add_model(self, name: str, path: Path, model: Model) -> str:
        if any(stage.kind == "onnx" for stage in model.stages):
            self.libraries.add("onnxruntime")
        return self.add("models", name, ".tuyere", path.read_bytes())

    def add(self, folder: str, name: str, ending: str, content: bytes) -> str:
        """Gives the file's place from the settings."""
        name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        while f"{folder}/{name}{ending}".lower() in map(str.lower, self.files):
            name += "_"
        self.files[f"{folder}/{name}{ending}"] = content
        return f"../{folder}/{name}{ending}"


def load_bundle(config: Path | None, flags: dict[str, Any]) -> Bundle:
    """`flags` are tables that add to the file's. With models alone, the gateway gets no settings."""
    bundle = Bundle()
    if not config and flags.keys() <= {"models"}:
        if not flags:
            raise TuyereError("give --model, or --config with the gateway's settings")
        for name, table in flags["models"].items():
            bundle.add_model(name, Path(table["file"]), load_model(table["file"]))
        bundle.libraries.add("protobuf")  # its topics are not known yet
        return bundle
    settings = read_settings(config, flags) if config else check_settings(flags, Path())
    tables = merged(read_toml(config), flags) if config else flags
    settings.state = Path(os.devnull)  # what was pushed to an agent on this machine has no part in this
    plans = {plan.key: plan for plan in plans_of(settings)}
    bundle.has_config = bool(config)
    bundle.by_flags = list(_paths(flags))
    if "state" in tables:
        log.warning("`state` is left out: a flashed gateway keeps its state in its own folder")
    for place, value in _files_named(settings):
        *path, last = place
        table = reduce(getitem, path, tables)
        if place[0] == "models":
            table[last] = bundle.add_model(place[1], value, plans[place[1]].model)
        elif place != ("state",):
            table[last] = _bundled(bundle, place, table[last], value)
    _note_needs(bundle, settings)
    bundle.files[SETTINGS] = tomli_w.dumps({**tables, "state": STATE}).encode()
    return bundle


def _paths(tables: dict[str, Any], place: str = "") -> Iterator[str]:
    for key, value in tables.items():
        yield place + key
        if isinstance(value, dict):
            yield from _paths(value, f"{place}{key}.")


def _files_named(value: Any, place: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, Path | Secret):
        yield place, value
    elif isinstance(value, Struct | dict):
        for key, member in (value if isinstance(value, dict) else structs.asdict(value)).items():
            yield from _files_named(member, (*place, key))


def _bundled(bundle: Bundle, place: KeyPath, written: Any, value: Path | Secret) -> Any:
    """What to write in the gateway's settings in place of `written`."""
    name = ".".join(place)
    if isinstance(value, Secret):
        if value.file:
            return {"file": _bundled(bundle, place, written["file"], value.file)}
        return {"file": bundle.add("settings", name, ".secret", value.reveal().encode())}
    on_gateway = PurePosixPath(written)
    if place[0] == "sinks" and place[-1] == "file":  # written there
        if not on_gateway.is_absolute():
            return f"{STATE}/{value.name}"
        bundle.writes.append(str(on_gateway.parent))
    elif place[0] == "sources" and place[-1] == "path":  # followed there
        if not on_gateway.is_absolute():
            raise TuyereError(f"{name}: write the whole path that the file has on the gateway, from /")
        bundle.reads.append(written)
    elif value.is_file() and value.stat().st_size <= MAX_FILE_BYTES:
        return bundle.add("settings", name, ".file", value.read_bytes())
    elif value.exists() or not on_gateway.is_absolute():
        raise TuyereError(
            f"{name}: {value} is not a file of at most {MAX_FILE_BYTES >> 20} MiB that we can carry"
        )
    else:
        log.warning("%s: %s is not on this machine, so the gateway must have it", name, written)
        bundle.reads.append(written)
    return written


def _note_needs(bundle: Bundle, settings: Settings) -> None:
    parts = [*settings.sources.values(), *settings.sinks.values()]
    bundle.libraries |= {LIBRARY_OF_TYPE[part.type] for part in parts if part.type in LIBRARY_OF_TYPE}
    if settings.updates.trusted_keys:
        bundle.libraries.add("cryptography")
    for source in settings.sources.values():
        first_levels = {without_share(topic).partition("/")[0] for topic in source.filters}
        if source.format == "sparkplug" or first_levels & {"spBv1.0", "+", "#"}:
            bundle.libraries.add("protobuf")
        port = getattr(source, "port", None)
        if port and port.startswith("/"):
            bundle.ports.append(port)
    listening = [sink.listen for sink in settings.sinks.values() if sink.type == "modbus"]
    numbers = [int(address.rpartition(":")[2]) for address in listening]
    if settings.http.listen != "off":
        numbers.append(settings.http.address[1])
    bundle.low_ports = any(0 < number < 1024 for number in numbers)
