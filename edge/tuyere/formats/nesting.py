"""The names of nested JSON's fields, on a gateway and in training alike.

A part that carries its own id is named by that and not by its place, which changes when another drops out.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from tuyere.block import MAX_NAME_LENGTH
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_FIELDS

MAX_DEPTH = 16  # what lies deeper is not read
NESTED = frozenset([dict, list])
ID_FIELDS = ("id", "Id", "ID", "serial", "address", "addr", "name")
# Tasmota numbers its 1-Wire probes as it finds them, and gives a lone one no number.
PROBE = re.compile(r"(DS18\w{2,3})([-_]\d{1,2})?")
ONE_OF_PROBES = re.compile(r"(?:^|/)DS18\w{2,3}[-_]\w+/")  # in a signal's name, by number or by id


def flatten(document: dict[str, Any]) -> dict[str, object]:
    """`{"a": {"b": [1]}}` becomes `{"a/b/0": 1}`, and `{"a": [{"id": 7, "b": 1}]}` has `a/id:7/b`."""
    fields = document
    if not NESTED.isdisjoint(map(type, document.values())):
        fields = {}
        _flatten_into(fields, "", document.items(), MAX_DEPTH)
    if len(fields) > MAX_FIELDS:
        raise PayloadError("too-many-fields")
    return fields


def lone_probes(document: dict[str, Any]) -> dict[str, Any]:
    """Under the names that they had while they were one of several."""
    return {
        f"{key}-{value['Id']}": value
        for key, value in document.items()
        if type(value) is dict and "Id" in value and (probe := PROBE.fullmatch(key)) and not probe[2]
    }


def dig(document: Any, path: str) -> Any:
    for key in path.split("/"):
        if type(document) is not dict:
            return None
        document = document.get(key)
    return document


def _flatten_into(
    fields: dict[str, object], prefix: str, members: Iterable[tuple[str, Any]], depth: int
) -> None:
    for key, value in members:
        if type(value) not in NESTED:
            fields[prefix + key] = value
        elif depth and len(fields) <= MAX_FIELDS:
            if type(value) is list:
                inner: Iterable[tuple[str, Any]] = zip(_item_names(value), value, strict=True)
            else:
                inner = value.items()
                if "Id" in value and (probe := PROBE.fullmatch(key)) and probe[2]:
                    key = f"{probe[1]}-{value['Id']}"
            if len(name := f"{prefix}{key}/") < MAX_NAME_LENGTH:
                _flatten_into(fields, name, inner, depth - 1)


def _item_names(items: list[Any]) -> Iterable[str]:
    """An id that comes twice tells nothing apart, so those items keep their places."""
    if dict not in map(type, items):
        return map(str, range(len(items)))
    ids = list(map(_id_of, items))
    counts = Counter(ids)
    return [name if name and counts[name] == 1 else str(place) for place, name in enumerate(ids)]


def _id_of(item: Any) -> str | None:
    for field in ID_FIELDS if type(item) is dict else ():
        if type(item.get(field)) in (str, int):
            return f"{field}:{item[field]}"
    return None
