"""JSON that lists readings one by one, each with its own name and time."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET, DecodeError, Struct, UnsetType, ValidationError, convert
from msgspec.json import Decoder

from tuyere.block import MAX_NAME_LENGTH
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_RECORDS

SENML_RELATIVE = 2**28  # a smaller time counts from now (RFC 8428, 4.5.3)
SENML_VALUES = frozenset(["v", "vb", "vs", "vd", "s"])
SENML_BASES = frozenset(["bver", "bn", "bt", "bu", "bv", "bs"])

TimeOf = Callable[[float], float | None]


class SenmlEntry(Struct, gc=False):
    bn: str | None = None
    bt: float | None = None
    bv: float | None = None
    bs: float | None = None
    bu: str | None = None
    n: str = ""
    u: str | None = None
    t: float = 0.0
    v: float | UnsetType | None = UNSET
    s: float | None = None
    vb: bool | None = None
    vs: str | None = None


class KepwareItem(Struct, gc=False):
    id: str
    v: float | int | bool | str | list[Any] | None = None
    q: bool = True
    t: float | None = None


class KepwareMessage(Struct, gc=False):
    values: list[KepwareItem]


DECODERS: dict[str, Decoder[Any]] = {"senml": Decoder(list[SenmlEntry]), "kepware": Decoder(KepwareMessage)}


def parse_as(name: str, payload: bytes) -> Any:
    """Straight to structs, which saves a third of the time. None unless it is plainly of that format."""
    try:
        parsed: Any = DECODERS[name].decode(payload)
    except (DecodeError, ValueError, RecursionError):
        return None
    items = parsed if name == "senml" else parsed.values
    if not 0 < len(items) <= MAX_RECORDS:
        return None
    first = items[0]
    plainly = first.v is not None if name == "kepware" else first.bn or (first.n and first.v is not UNSET)
    return parsed if plainly else None


def read(name: str, document: Any, now: float, time_of: TimeOf) -> list[DeviceRecord]:
    items = document.get("values") if type(document) is dict else document
    if type(items) is list and len(items) > MAX_RECORDS:
        raise PayloadError("too-many-records")
    try:
        parsed = convert(document, DECODERS[name].type)
    except (ValidationError, ValueError):
        raise PayloadError("malformed") from None
    return READERS[name](parsed, now, time_of)


def is_senml(document: list[Any]) -> bool:
    for entry in document:
        if type(entry) is not dict:
            break
        if "bn" in entry or "bver" in entry or ("n" in entry and not SENML_VALUES.isdisjoint(entry)):
            return True
        if not SENML_BASES.issuperset(entry):
            break
    return False


def is_kepware(document: dict[str, Any]) -> bool:
    items = document.get("values")
    return bool(type(items) is list and items and type(items[0]) is dict and {"id", "v"} <= items[0].keys())


def _read_senml(pack: list[SenmlEntry], now: float, time_of: TimeOf) -> list[DeviceRecord]:
    """The base name is the device. Readings that have no name of their own are told apart by unit."""
    groups: dict[tuple[str, float], dict[str, object]] = {}
    base = ""
    base_time = base_value = base_sum = 0.0
    base_unit = None
    for entry in pack:
        base = base if entry.bn is None else entry.bn
        base_time = base_time if entry.bt is None else entry.bt
        base_value = base_value if entry.bv is None else entry.bv
        base_sum = base_sum if entry.bs is None else entry.bs
        base_unit = entry.bu or base_unit
        value: object
        if entry.v is not UNSET:
            value = None if entry.v is None else base_value + entry.v
        elif entry.s is not None:
            value = base_sum + entry.s
        elif (value := entry.vs if entry.vb is None else entry.vb) is None:
            continue
        fields = groups.setdefault((base, base_time + entry.t), {})
        if not (name := entry.n):
            apart = entry.u != base_unit if base_unit else "value" in fields
            name = entry.u if apart and entry.u else "value"
        fields[name] = value
    records = []
    for (base, time), fields in groups.items():
        if len(base) > MAX_NAME_LENGTH:
            raise PayloadError("device-name-too-long")
        stamp = time + now if time < SENML_RELATIVE else time
        when = time_of(stamp) if time else None
        records.append(DeviceRecord(base.rstrip(":/") or None, when, fields))
    return _oldest_first(records, now)


def _read_kepware(message: KepwareMessage, now: float, time_of: TimeOf) -> list[DeviceRecord]:
    """Tags keep their whole names, as in a historian, and are the signals of one device."""
    groups: dict[float | None, dict[str, object]] = {}
    for item in message.values:
        groups.setdefault(item.t, {})[item.id] = item.v if item.q else None
    records = [
        DeviceRecord(None, time_of(stamp) if stamp else None, fields) for stamp, fields in groups.items()
    ]
    return _oldest_first(records, now)


def _oldest_first(records: list[DeviceRecord], now: float) -> list[DeviceRecord]:
    if len(records) > 1:
        records.sort(key=lambda it: now if it.time is None else it.time)
    return records


READERS: dict[str, Callable[..., list[DeviceRecord]]] = {"senml": _read_senml, "kepware": _read_kepware}
