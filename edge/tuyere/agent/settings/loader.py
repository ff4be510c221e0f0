"""Reads settings and checks them whole, before anything is opened."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from tuyere.agent.settings import RESERVED_MODELS, LimitSettings, ModelSettings, Settings, SuppressionSettings
from tuyere.engine.silence import STALE
from tuyere.errors import TuyereError
from tuyere.registry import either, look_up
from tuyere.secrets import Secret
from tuyere.sinks import SINKS
from tuyere.sources import SOURCES
from tuyere.text import did_you_mean
from tuyere.times import Duration, find_zone, parse_duration

Form = TypeVar("Form")

MAX_BYTES = 4 * 2**20
NAMED_TABLES = {"models": ModelSettings, "alarms": LimitSettings, "suppress": SuppressionSettings}


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TuyereError(f"{path} is over {MAX_BYTES >> 20} MiB, which is too large for settings")
    try:
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeError:
        remedy = "save it as UTF-8, or if it is a model use --model"
        raise TuyereError(f"{path} is not Unicode text; {remedy}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        escaped = re.search(r"\\|hex", str(error))
        hint = "; put a path or name with backslashes in 'single quotes'" if escaped else ""
        raise TuyereError(f"{path} is not valid TOML: {error}{hint}") from None


def read_settings(path: Path, overrides: Mapping[str, Any] = {}) -> Settings:
    tables = merged(read_toml(path), overrides)
    try:
        return check_settings(tables, path.parent)
    except TuyereError as error:
        raise TuyereError(f"{path}: {error}") from None


def merged(tables: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    def pick(old: Any, new: Any) -> Any:
        return merged(old, new) if isinstance(old, dict) and isinstance(new, dict) else new

    return {**tables, **{key: pick(tables.get(key), value) for key, value in overrides.items()}}


def check_settings(tables: Mapping[str, Any], folder: Path) -> Settings:
    """Paths are relative to `folder`."""
    settings = _convert({k: v for k, v in tables.items() if k not in NAMED_TABLES}, Settings, "", folder)
    for kind in (*NAMED_TABLES, "sources", "sinks"):
        named = tables.get(kind, {})
        if not isinstance(named, dict) or not all(isinstance(table, dict) for table in named.values()):
            raise TuyereError(f"{kind}: give each a name and a table of its own, as in [{kind}.NAME]")
        for name, table in named.items():
            form = NAMED_TABLES.get(kind) or _form_of(kind, name, table)
            getattr(settings, kind)[name] = _convert(table, form, f"{kind}.{name}", folder)
    settings.state = settings.state or folder / "tuyere-state" / re.sub(r"[^\w-]", "_", settings.name)
    if settings.zone:
        find_zone(settings.zone)
    _check_references(settings)
    return settings


def _form_of(kind: str, name: str, table: dict[str, Any]) -> type:
    parts = SOURCES if kind == "sources" else SINKS
    if "type" not in table:
        raise TuyereError(f"{kind}.{name}: it has no type; choose {either(parts)}")
    try:
        form: type = look_up(parts, str(table["type"])).Settings
    except TuyereError as error:
        raise TuyereError(f"{kind}.{name}.type: {error}") from None
    return form


def _check_references(settings: Settings) -> None:
    if not settings.models and not settings.alarms:
        raise TuyereError(
            "there is nothing to watch for; give --model, or a [models.NAME] or [alarms.NAME] table"
        )
    if taken := set(settings.models) & set(RESERVED_MODELS):
        raise TuyereError(f"models.{taken.pop()}: that name is the agent's own; choose another")
    if "broker" in settings.sinks or "broker" in settings.sources:
        raise TuyereError('the name "broker" is the agent\'s own; give that source or sink another')
    for kind in ("sources", "sinks"):
        for name, part in getattr(settings, kind).items():
            if part.type in ("mqtt", "home-assistant") and not settings.broker:
                raise TuyereError(f"{kind}.{name}: it needs a broker; give --broker, or a [broker] table")
    for kind in NAMED_TABLES:
        for name, table in getattr(settings, kind).items():
            for source in set(table.sources) - set(settings.sources):
                raise TuyereError(
                    f'{kind}.{name}.sources: unknown "{source}"; choose {either(settings.sources)}'
                )
    if STALE in settings.alarms:
        raise TuyereError(f"alarms.{STALE}: that name is the agent's own; choose another")
    for name, alarm in settings.alarms.items():
        if alarm.model is not None and alarm.model not in settings.models:
            raise TuyereError(f"alarms.{name}.model: there is no [models.{alarm.model}]")


def _convert(table: Any, form: type[Form], where: str, folder: Path) -> Form:
    def special(kind: type, value: Any) -> Any:
        if issubclass(kind, Path) and isinstance(value, str) and "\0" not in value:
            return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's fails on an unknown user
        if kind is Duration:
            try:
                return Duration(parse_duration(value))
            except TuyereError as error:
                raise ValueError(error) from None
        raise TypeError("write a path in quotes")

    try:
        return msgspec.convert(table, form, dec_hook=special)
    except msgspec.ValidationError as error:
        raise TuyereError(_explain(str(error), form, where)) from None


def _explain(message: str, form: Any, where: str) -> str:
    """msgspec's complaint in the terms of the file, with the choices that there are."""
    problem, _, path = message.partition(" - at `$")
    path = path.rstrip("`").replace("[...]", ".*")
    for step in re.findall(r"\.([^.\[]+)", path):
        struct = _struct_in(form)
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(struct)} if struct else {}
        form = form if step == "*" else fields.get(step)
    struct = _struct_in(form)
    unknown = re.search(r"unknown field `(.*)`", problem)
    missing = re.search(r"missing required field `(.*)`", problem)
    wrong = re.match("Invalid enum value (.*)", problem)
    if unknown and struct:
        problem = f'unknown setting "{unknown[1]}"; choose {either(struct.__struct_encode_fields__)}'
        problem += did_you_mean(unknown[1], struct.__struct_encode_fields__)
    elif missing:
        problem = f"it needs {missing[1]}"
    elif wrong and _choices_in(form):
        problem = f"unknown {wrong[1]}; choose {either(map(str, _choices_in(form)))}"
    elif "Expected `object" in problem and struct is Secret:
        problem = 'a secret is not written here; write { file = "PATH" } or { env = "NAME" }'
    elif re.match(r"Expected `(float|int)\b.*got `str`", problem):
        problem = "write a number, without quotes"
    place = (where + path).lstrip(".")
    if not place:
        return problem
    return f"{place}.{problem}" if re.match(r"[a-z_.]+: ", problem) else f"{place}: {problem}"


def _struct_in(form: Any) -> Any:
    if isinstance(form, type) and issubclass(form, msgspec.Struct):
        return form
    return next(filter(None, map(_struct_in, get_args(form))), None)


def _choices_in(form: Any) -> tuple[Any, ...]:
    if get_origin(form) is Literal:
        return get_args(form)
    return next(filter(None, map(_choices_in, get_args(form))), ())
