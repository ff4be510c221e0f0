"""JSON that lists readings one by one, each with its own name and time."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET, Struct, UnsetType, ValidationError, convert

from tuyere.block import MAX_NAME_LENGTH
from tuyere.delivery import Record
from tuyere.errors import PayloadError
from tuyere.formats.clock import read_time
from tuyere.formats.format import MAX_RECORDS

SENML_RELATIVE = 2**28  # a smaller time counts from now (RFC 8428, 4.5.3)
SENML_VALUES = frozenset(["v", "vb", "vs", "s"])


class SenmlEntry(Struct):
    bn: str | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    n: str = ""
    t: float = 0.0
    v: float | UnsetType | None = UNSET
    s: float | None = None
    vb: bool | None = None
    vs: str | None = None


class KepwareItem(Struct):
    id: str
    v: float | int | bool | str | list[Any] | None = None
    q: bool = True
    t: float | None = None


SENML_PACK, KEPWARE_ITEMS = list[SenmlEntry], list[KepwareItem]


def is_senml(document: list[Any]) -> bool:
    first = document[0] if document else None
    return type(first) is dict and ("bn" in first or ("n" in first and not SENML_VALUES.isdisjoint(first)))


def is_kepware(document: dict[str, Any]) -> bool:
    items = document.get("values")
    return bool(type(items) is list and items and type(items[0]) is dict and {"id", "v"} <= items[0].keys())


def read_senml(document: Any, now: float) -> list[Record]:
    """The base name is the device."""
    readings: list[tuple[str | None, float | None, str, object]] = []
    base, base_time, base_value, base_sum = "", 0.0, 0.0, 0.0
    for entry in _checked(document, SENML_PACK):
        base = base if entry.bn is None else entry.bn
        base_time = base_time if entry.bt is None else entry.bt
        base_value = base_value if entry.bv is None else entry.bv
        base_sum = base_sum if entry.bs is None else entry.bs
        if entry.v is not UNSET:
            value = None if entry.v is None else base_value + entry.v
        elif entry.s is not None:
            value = base_sum + entry.s
        elif (value := entry.vs if entry.vb is None else entry.vb) is None:
            continue
        if len(base) > MAX_NAME_LENGTH:
            raise PayloadError("device-name-too-long")
        time = base_time + entry.t
        when = read_time(time + now * (time < SENML_RELATIVE), None, now) if time else None
        readings.append((base.rstrip(":/") or None, when, entry.n or "value", value))
    return _grouped(readings, now)


def read_kepware(document: Any, now: float) -> list[Record]:
    """Tags keep their whole names, as in a historian, and are the signals of one device."""
    items = _checked(document.get("values") if type(document) is dict else None, KEPWARE_ITEMS)
    times = {stamp: read_time(stamp, None, now) for stamp in {item.t for item in items} if stamp is not None}
    return _grouped(((None, times.get(it.t), it.id, it.v if it.q else None) for it in items), now)


def _checked(items: Any, kind: Any) -> Any:
    if type(items) is list and len(items) > MAX_RECORDS:
        raise PayloadError("too-many-records")
    try:
        return convert(items, kind)
    except (ValidationError, ValueError):
        raise PayloadError("malformed") from None


def _grouped(readings: Iterable[tuple[str | None, float | None, str, object]], now: float) -> list[Record]:
    """One record for each device and time, oldest first."""
    groups: dict[tuple[str | None, float | None], dict[str, object]] = {}
    for device, time, name, value in readings:
        groups.setdefault((device, time), {})[name] = value
    records = [Record(device, time, fields) for (device, time), fields in groups.items()]
    return sorted(records, key=lambda it: now if it.time is None else it.time) if records[1:] else records
