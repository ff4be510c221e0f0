"""InfluxDB line protocol. The measurement and its tags name the device."""

import re

from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_FIELDS
from tuyere.formats.text import NUMBER, Lines
from tuyere.formats.topics import Topic

KEY = r"(?>[^\\ ,=]++|\\.)++"
VALUE = rf'{NUMBER}[iu]?|"(?>[^"\\]++|\\.)*+"|(?i:true|false|t|f|nan)'
MEASUREMENT = r"(?>[^\\ ,]++|\\.)++"
LINE = re.compile(
    rf"({MEASUREMENT})((?>,{KEY}={KEY})*+) ((?>{KEY}=(?:{VALUE})(?:,|(?= )|$))++)(?: (-?\d++))?"
)
# Only a Unix time at its end tells such a line from `a=x b=2`, and nothing from `a=1 b=2`.
LIKE_PAIRS = re.compile(rf"[^\\ ,=]*+=(?:{NUMBER} |(?!.* \d{{10,19}}$))")
WORD = r"[^\\ ,=]++"  # with no escapes, and only plain floats, a line is matched far sooner
PLAIN_LINE = re.compile(
    rf"({WORD})((?>,{WORD}={WORD})*+) ({WORD}=[-.0-9]++(?>,{WORD}=[-.0-9]++)*+)(?: ([0-9]++))?"
)
FIELD = re.compile(rf"({KEY})=({VALUE})")
TAG = re.compile(rf",{KEY}={KEY}")
ESCAPE = re.compile(r'\\([ ,="\\])')
TRUTHS = {"t": True, "T": True, "f": False, "F": False}


class Influx(Lines):
    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord | None:
        if line.startswith("#"):
            return None
        if not (record := self.read_if_influx(line)):
            raise PayloadError("malformed")
        return record

    def read_if_influx(self, line: str) -> DeviceRecord | None:
        fields: dict[str, object]
        if match := PLAIN_LINE.fullmatch(line):
            parts = iter(match[3].replace("=", ",").split(","))
            fields = dict(zip(parts, parts, strict=False))
        elif self.settings.format == "auto" and LIKE_PAIRS.match(line):
            return None
        elif match := LINE.fullmatch(line):
            fields = {_unescape(name): _value(text) for name, text in FIELD.findall(match[3])}
        else:
            return None
        if len(fields) > MAX_FIELDS:
            raise PayloadError("too-many-fields")
        measurement, tags, _, stamp = match.groups()
        if tags.count(",") > 1:  # their order carries no meaning
            tags = "".join(sorted(TAG.findall(tags)))
        dated = stamp and self.settings.time_field != ""
        return DeviceRecord(_unescape(measurement + tags), self.time_of(stamp) if dated else None, fields)


def _value(text: str) -> object:
    return _unescape(text[1:-1]) if text[0] == '"' else TRUTHS.get(text, text.rstrip("iu"))


def _unescape(text: str) -> str:
    return ESCAPE.sub(r"\1", text) if "\\" in text else text
