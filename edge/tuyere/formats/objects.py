"""JSON: objects, flat or nested, and the lists of readings that SenML and Kepware send."""

import json
import re
from itertools import count
from typing import Any

import msgspec

from tuyere.block import BAD, MAX_NAME_LENGTH, number_of
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats import lists
from tuyere.formats.format import MAX_FIELDS, MAX_RECORDS, ChangeRecord, DevicePayloadError, Format
from tuyere.formats.presets import PRESETS, Preset
from tuyere.formats.timestamps import read_time
from tuyere.formats.topics import Topic

MAX_DEPTH = 16  # what lies deeper is not read
VENDOR_OF = {preset.mark: name for name, preset in PRESETS.items() if preset.mark}
MARKS = frozenset([*VENDOR_OF, "values"])
NESTED = frozenset([dict, list])
# Firmware prints a failed reading as C does. Strings are matched only to be passed over.
C_NUMBERS = re.compile(r'("(?:[^"\\]|\\.)*+"?)|-?\b(?:nan|inf|ovf)\b', re.DOTALL)
SPACE = re.compile(r"\s*")

decode = msgspec.json.Decoder().decode


class Notification(ChangeRecord):
    """Shelly reports its energy every minute, so five without a word mean that it has gone."""

    __slots__ = ()
    lasts = 300.0


class Objects(Format):
    def prepare(self) -> None:
        self._chosen = None if self.settings.format == "auto" else self.settings.format
        self._link = self.settings.link or any(name.startswith("link/") for name in self.wanted)
        self._dated = self.settings.time_field != ""
        self._last = b""

    def dialect_of(self, topic: Topic, document: dict[str, Any]) -> str | None:
        name = self._chosen or topic.preset or _recognise(document)
        if preset := PRESETS.get(name):
            return None if preset.changes or preset.repeats or (preset.link and self._link) else name
        return name if name == "json" else None

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        try:
            as_before = self.name in lists.READERS and not topic.preset
            if as_before and (parsed := lists.parse_as(self.name, payload)):
                records = lists.READERS[self.name](parsed, now, self._dated)
            else:
                records = self._read(topic, decode(payload), now)
        except RecursionError:
            raise PayloadError("too-deep") from None
        except (msgspec.DecodeError, ValueError):
            records = [record for it in _parse_loosely(payload) for record in self._read(topic, it, now)]
            if all(number_of(value) == BAD for record in records for value in record.fields.values()):
                raise PayloadError("malformed") from None
        if not records:
            raise PayloadError("empty")
        if self.name in PRESETS and PRESETS[self.name].repeats and records[0].time is not None:
            if payload == self._last:
                raise PayloadError("repeat")
            self._last = payload
        return records

    def _read(self, topic: Topic, document: Any, now: float) -> list[DeviceRecord]:
        self.name = name = self._chosen or topic.preset or _recognise(document)
        if name in lists.READERS:
            return lists.read(name, document, now, self._dated)
        if type(document) is dict:
            return [self._one(document, name, now)]
        if type(document) is not list or any(type(item) is not dict for item in document):
            raise PayloadError("not-an-object")
        if len(document) > MAX_RECORDS:
            raise PayloadError("too-many-records")
        return [self._one(item, name, now) for item in document]

    def _one(self, document: dict[str, Any], name: str, now: float) -> DeviceRecord:
        if name == "json":
            return self.record(flatten(document), now)
        preset = PRESETS[name]
        readings = dig(document, preset.readings) if preset.readings else document
        link = _link_health(document, preset) if self._link else {}
        parts = [str(part) for path in preset.device if (part := dig(document, path)) is not None]
        if type(readings) is not dict and not link:
            raise DevicePayloadError(preset.absent, "/".join(parts))
        time = None
        for path in preset.time if self.settings.time_field is None else self.time_fields:
            if (stamp := dig(document, path)) is not None:
                time = read_time(stamp, self.context.zone, now)
                break
        fields = flatten(readings) if type(readings) is dict else {}
        if preset.skip and not self.wanted:  # a model takes only its own inputs anyway
            fields = {key: value for key, value in fields.items() if not re.fullmatch(preset.skip, key)}
        fields.update(link)
        return (Notification if preset.changes else DeviceRecord)("/".join(parts) or None, time, fields)


def flatten(document: dict[str, Any]) -> dict[str, object]:
    """`{"a": {"b": [1]}}` becomes `{"a/b/0": 1}`."""
    fields = document
    if not NESTED.isdisjoint(map(type, document.values())):
        fields = {}
        _flatten_into(fields, "", document.items(), MAX_DEPTH)
    if len(fields) > MAX_FIELDS:
        raise PayloadError("too-many-fields")
    return fields


def _flatten_into(fields: dict[str, object], prefix: str, members: Any, depth: int) -> None:
    for key, value in members:
        if type(value) not in NESTED:
            fields[prefix + key] = value
        elif depth and len(fields) <= MAX_FIELDS and len(name := f"{prefix}{key}/") < MAX_NAME_LENGTH:
            inner = value.items() if type(value) is dict else zip(map(str, count()), value, strict=False)
            _flatten_into(fields, name, inner, depth - 1)


def dig(document: Any, path: str) -> Any:
    for key in path.split("/"):
        if type(document) is not dict:
            return None
        document = document.get(key)
    return document


def _recognise(document: Any) -> str:
    if type(document) is list:
        return "senml" if lists.is_senml(document) else "json"
    if type(document) is dict and not MARKS.isdisjoint(document):
        for mark, vendor in VENDOR_OF.items():
            if type(document.get(mark)) is dict:
                return vendor
        if lists.is_kepware(document):
            return "kepware"
    return "json"


def _link_health(document: dict[str, Any], preset: Preset) -> dict[str, object]:
    """As the gateway that heard it best."""
    receptions = dig(document, preset.link[0]) if preset.link else None
    if not preset.link or type(receptions) is not list:
        return {}
    heard = [it for it in receptions if type(dig(it, "rssi")) in (int, float)]
    if not heard:
        return {}
    best = max(heard, key=lambda reception: reception["rssi"])
    frame = dig(document, preset.link[1]) or 0  # these servers leave out what is zero
    return {"link/rssi": best["rssi"], "link/snr": best.get("snr", 0), "link/frame": frame}


def _parse_loosely(payload: bytes) -> list[Any]:
    """What senders take for JSON: with NaN in it, several documents in a row, or a C string's last NUL."""
    text = payload.decode("utf-8-sig", "replace").strip(" \t\r\n\0")
    text = C_NUMBERS.sub(lambda match: match[1] or "null", text)
    documents: list[Any] = []
    parser = json.JSONDecoder(strict=False)
    at = 0
    try:
        while at < len(text) and len(documents) <= MAX_RECORDS:
            document, at = parser.raw_decode(text, at)
            documents.append(document)
            at += len(SPACE.match(text, at)[0])  # type: ignore[index]
    except RecursionError:
        raise PayloadError("too-deep") from None
    except ValueError:
        raise PayloadError("malformed") from None
    if len(documents) > MAX_RECORDS:
        raise PayloadError("too-many-records")
    return documents
