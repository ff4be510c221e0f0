"""JSON: objects, flat or nested, and the lists of readings that SenML and Kepware send."""

import json
import re
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from tuyere.block import BAD, MAX_DEVICES, MAX_NAME_LENGTH, code_of
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats import lists
from tuyere.formats.format import MAX_RECORDS, DevicePayloadError, Format
from tuyere.formats.nesting import ID_FIELDS, ONE_OF_PROBES, dig, flatten, lone_probes
from tuyere.formats.presets import PRESETS, Preset
from tuyere.formats.shelly import Shellies
from tuyere.formats.topics import Topic

VENDOR_OF = {preset.mark: name for name, preset in PRESETS.items() if preset.mark}
MARKS = frozenset([*VENDOR_OF, "values"])
# How firmware departs from JSON. Strings are matched only to be passed over.
LOOSE = re.compile(
    r""""(?>[^"\\]|\\.)*+"?
    | (?P<failed> -?\b(?:nan|inf|ovf)\b )
    | :\s*+ (?P<comma> -?\d++,\d++ ) (?=\s*+[,}])
    | (?<![\w.+-]) (?P<sign> [-+]? ) (?=\.?\d) (?P<whole> \d*+ ) (?: \.(?P<fraction> \d*+ ) )?
    | (?P<last_comma> , ) (?=\s*+})""",
    re.DOTALL | re.VERBOSE,
)
SPACE = re.compile(r"\s*")

decode = msgspec.json.Decoder().decode


class Objects(Format):
    def prepare(self) -> None:
        self._chosen = None if self.settings.format == "auto" else self.settings.format
        self._link = self.settings.link or any(name.startswith("link/") for name in self.wanted)
        self._time_of = self.time_of if self.settings.time_field != "" else lambda stamp: None
        self._probes = any(map(ONE_OF_PROBES.search, self.wanted))
        self._last = b""
        self.shellies = Shellies()
        self.owners: dict[str, str] = {}  # of each LoRaWAN name: the first application that had it
        self.rosters: set[str] = set()  # the topics whose lists have an object for each device

    def inherit(self, old: Self) -> None:
        self.shellies = old.shellies
        self.owners = old.owners
        self.rosters = old.rosters

    def dialect_of(self, topic: Topic, document: dict[str, Any]) -> str | None:
        name = self._chosen or topic.preset or _recognise(document)
        if preset := PRESETS.get(name):
            return None if preset.changes or preset.repeats or (preset.link and self._link) else name
        return name if name == "json" else None

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        if topic.will_of and self._chosen:
            return self.shellies.will(topic.will_of, payload)
        try:
            as_before = self.name in lists.READERS and not topic.preset
            if as_before and (parsed := lists.parse_as(self.name, payload)):
                records = lists.READERS[self.name](parsed, now, self._time_of)
            else:
                records = self._read(topic, decode(payload), now)
        except RecursionError:
            raise PayloadError("too-deep") from None
        except (msgspec.DecodeError, ValueError):
            records = [record for it in _parse_loosely(payload) for record in self._read(topic, it, now)]
            if all(code_of(value) == BAD for record in records for value in record.fields.values()):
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
            return lists.read(name, document, now, self._time_of)
        if type(document) is dict:
            return [self._one(topic, document, name)]
        if type(document) is not list or any(type(item) is not dict for item in document):
            raise PayloadError("not-an-object")
        if len(document) > MAX_RECORDS:
            raise PayloadError("too-many-records")
        records = [self._one(topic, item, name) for item in document]
        return (
            self._named_by_id(topic, records)
            if name == "json" and self.settings.device_field is None
            else records
        )

    def _named_by_id(self, topic: Topic, records: list[DeviceRecord]) -> list[DeviceRecord]:
        """Objects of one moment with different ids are different devices. Otherwise they are rows."""
        ids = [next((it.fields[key] for key in ID_FIELDS if key in it.fields), None) for it in records]
        if None in ids or any(record.device for record in records):
            return records
        hub = topic.device or self.settings.device or topic.name or self.context.source
        names = [f"{hub}/{label}" for label in ids]
        together = len(set(ids)) > len({record.time for record in records})
        known = not self.context.devices.known.keys().isdisjoint(names)  # as from before a restart
        if (together or known) and len(self.rosters) < MAX_DEVICES:
            self.rosters.add(topic.name)
        if topic.name not in self.rosters:
            return records
        return [it._replace(device=name) for it, name in zip(records, names, strict=True)]

    def _lorawan_name(self, document: dict[str, Any], preset: Preset) -> str | None:
        """Its own, unless another application has a device of that name. One that is known stays as it is."""
        full = _name(document, preset.device)
        own = _name(document, preset.device[1:])
        if not (full and own) or full in self.context.devices.known or len(full) > MAX_NAME_LENGTH:
            return full or own
        if len(self.owners) < MAX_DEVICES:
            self.owners.setdefault(own, full)
        return own if self.owners.get(own, full) == full else full

    def _one(self, topic: Topic, document: dict[str, Any], name: str) -> DeviceRecord:
        if self._probes:
            document |= lone_probes(document)
        if name == "json":
            return self.record(flatten(document))
        preset = PRESETS[name]
        readings = dig(document, preset.readings) if preset.readings else document
        link = _link_health(document, preset) if self._link else {}
        device = None
        if preset.device:
            chosen = self.settings.device_field
            device = chosen and _name(document, [chosen])
            device = device or (
                self._lorawan_name(document, preset) if preset.link else _name(document, preset.device)
            )
        if type(readings) is not dict and not link:
            raise DevicePayloadError(preset.absent, device)
        time = None
        for path in preset.time if self.settings.time_field is None else self.time_fields:
            if (stamp := dig(document, path)) is not None:
                time = self.time_of(stamp)
                break
        fields = flatten(readings) if type(readings) is dict else {}
        fields.update(link)
        record = DeviceRecord(device, time, fields)
        if preset.changes:
            record = self.shellies.notification(topic.device, *record)
        if preset.skip and not self.wanted:  # a model takes only its own inputs anyway
            for key in [key for key in fields if re.fullmatch(preset.skip, key)]:
                del fields[key]
        return record


def _name(document: dict[str, Any], paths: Sequence[str]) -> str | None:
    return "/".join([str(part) for path in paths if (part := dig(document, path)) not in (None, "")]) or None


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


def _as_json(match: re.Match[str]) -> str:
    if match["failed"]:
        return "null"
    if match["comma"]:  # as text, it is a reading only if the comma cannot mark thousands
        return f':"{match["comma"]}"'
    if match["whole"] is not None:
        fraction = f".{match['fraction']}" if match["fraction"] else ""
        return match["sign"].lstrip("+") + (match["whole"].lstrip("0") or "0") + fraction
    return "" if match["last_comma"] else match[0]


def _parse_loosely(payload: bytes) -> list[Any]:
    """What senders take for JSON: with NaN or `70.`, several documents in a row, or a C string's NUL."""
    text = payload.decode("utf-8-sig", "replace").strip(" \t\r\n\0")
    text = LOOSE.sub(_as_json, text)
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
