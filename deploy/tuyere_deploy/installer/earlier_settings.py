"""A flash replaces a gateway's settings whole, so a flag that is left out must not undo an earlier one."""

import json
import tomllib
from collections.abc import Iterator
from typing import Any

from tuyere.errors import TuyereError

from .releases import ABOUT, SETTINGS, Archive, Folder, read_json

Tables = dict[str, Any]

RENAMEABLE = ("models", "sources")  # flags name these after a file, or by their kind


def compare(archive: Archive, folder: Folder) -> list[str]:
    """Gives the archive the gateway's name, if it has none. Refuses to drop by oversight; gives notes."""
    release = folder.releases / folder.pointer.name
    try:
        old = tomllib.loads((release / SETTINGS).read_text("utf-8"))
        # A release that does not say is taken to be from a file, so that an edited one is not refused.
        old_flags = read_json(release / ABOUT).get("by_flags", [])
    except (OSError, ValueError):  # it has none, or is damaged, which a flash mends
        return []
    new = tomllib.loads(archive.settings)
    notes = []
    if "name" in old and "name" not in new:
        archive.set_settings(f"name = {json.dumps(old['name'], ensure_ascii=False)}\n{archive.settings}")
        notes.append(f"It keeps its name, {old['name']}; --name gives it another")
    old.pop("name", None)
    dropped = list(_dropped(old, new))
    overlooked = [path for path in dropped if not _is_renamed(path, old, new)]
    if archive.about["has_config"]:  # what is taken out of a file is meant to go
        overlooked = [path for path in overlooked if path in old_flags]
    if overlooked and not archive.about["replace"]:
        raise TuyereError(
            f"this flash would drop the gateway's {', '.join(overlooked)}; give the flags or the --config "
            "that it was flashed with, or --replace to drop them"
        )
    if dropped:
        notes.append(f"It no longer has {', '.join(dropped)}")
    return notes


def _dropped(old: Tables, new: Tables, place: str = "") -> Iterator[str]:
    """The settings that are gone, and the lists of topics that are shorter."""
    for key, value in old.items():
        if key not in new:
            yield place + key
        elif isinstance(value, dict) and isinstance(new[key], dict):
            yield from _dropped(value, new[key], f"{place}{key}.")
        elif key == "topic" and isinstance(value, list):
            kept = new[key] if isinstance(new[key], list) else [new[key]]
            if len(kept) < len(value):
                yield place + key


def _is_renamed(path: str, old: Tables, new: Tables) -> bool:
    kind, _, name = path.partition(".")
    return kind in RENAMEABLE and name in old[kind] and len(new[kind]) >= len(old[kind])
