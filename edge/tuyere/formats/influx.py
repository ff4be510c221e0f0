"""InfluxDB line protocol. The measurement and its tags name the device."""

import re
from typing import Any

from tuyere.delivery import Record
from tuyere.errors import PayloadError
from tuyere.formats.clock import read_time
from tuyere.formats.format import MAX_FIELDS
from tuyere.formats.text import NUMBER, Lines
from tuyere.formats.topics import Topic

KEY = r"(?:[^\\ ,=]++|\\.)++"
VALUE = rf'{NUMBER}[iu]?|"(?:[^"\\]++|\\.)*+"|(?i:true|false|t|f|nan)'
LINE = re.compile(rf"({KEY})((?:,{KEY}={KEY})*+) ((?:{KEY}=(?:{VALUE})(?:,|(?= )|$))++)(?: (-?\d++))?")
FIELD = re.compile(rf"({KEY})=({VALUE})")
TAG = re.compile(rf",{KEY}={KEY}")
ESCAPE = re.compile(r'\\([ ,="\\])')
NOT_A_FLOAT = re.compile(r",(?<=\D,)")
TRUTHS = {"t": True, "T": True, "f": False, "F": False}


class Influx(Lines):
    def read_line(self, topic: Topic, line: str, now: float) -> Record | None:
        if line.startswith("#"):
            return None
        if not (match := LINE.fullmatch(line)):
            raise PayloadError("malformed")
        return self.read_matched(match, now)

    def read_matched(self, match: re.Match[str], now: float) -> Record:
        measurement, tags, members, stamp = match.groups()
        if tags.count(",") > 1:  # their order carries no meaning
            tags = "".join(sorted(TAG.findall(tags)))
        escaped = "\\" in match.string
        fields: dict[str, Any]
        if escaped or '"' in members:
            fields = dict(FIELD.findall(members))
        else:
            parts = members.replace("=", ",").split(",")
            fields = dict(zip(parts[::2], parts[1::2], strict=False))
        if NOT_A_FLOAT.search(members + ","):
            fields = {
                name: text[1:-1] if text[0] == '"' else TRUTHS.get(text, text.rstrip("iu"))
                for name, text in fields.items()
            }
        if len(fields) > MAX_FIELDS:
            raise PayloadError("too-many-fields")
        device = measurement + tags
        if escaped:
            device = _unescape(device)
            fields = {_unescape(k): _unescape(v) if isinstance(v, str) else v for k, v in fields.items()}
        dated = stamp and self.settings.time_field != ""
        return Record(device, read_time(stamp, None, now) if dated else None, fields)


def _unescape(text: str) -> str:
    return ESCAPE.sub(r"\1", text)
