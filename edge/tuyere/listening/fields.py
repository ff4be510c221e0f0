"""What has been seen of one field, and whether it is a signal at all."""

import math
import re
from dataclasses import dataclass, field

from tuyere.block import BAD, number_of
from tuyere.formats.format import DEVICE_FIELDS, TIME_FIELDS
from tuyere.formats.numbers import WRITTEN, WrittenNumbers
from tuyere.formats.settings import is_name
from tuyere.formats.text import READING

LEFT_OUT = {
    "clock": "|".join(TIME_FIELDS) + r"|millis|micros|ms|up_?time\w*|date|epoch|\w+_(at|ts)|@timestamp",
    "counter": r"seq(uence)?_?(no|num\w*)?|f_?cnt|frame|counter|(msg|message|packet|boot)_?(id|no|count)",
    "identifier": "|".join(DEVICE_FIELDS) + r"|id|uu?id|serial|mac|ip|(dev_?)?eui|(fw_?)?version|firmware|fw",
}
KINDS = re.compile("(?:.*/)?(?:" + "|".join(f"(?P<{k}>{names})" for k, names in LEFT_OUT.items()) + ")", re.I)
EVIDENCE = 10  # rises without a fall, before we say that a field only rises


@dataclass(slots=True)
class FieldStats:
    name: str
    left_out: str | None = None  # what it is, if its name says that it is no signal
    count: int = 0
    bad: int = 0
    texts: int = 0
    low: float = math.inf
    high: float = -math.inf
    rises: int = 0
    falls: int = 0
    last: float | str = math.nan
    last_of: dict[str, float] = field(default_factory=dict)  # by device
    time_of: dict[str, float] = field(default_factory=dict)
    spanned: float = 0.0  # seconds from each device's first reading to its latest, together
    written: WrittenNumbers = field(default_factory=WrittenNumbers)
    with_comma: str = ""  # a value whose comma was, or may be, a decimal mark

    def __post_init__(self) -> None:
        self.left_out = match.lastgroup if (match := KINDS.fullmatch(self.name)) else None

    def add(self, device: str, time: float, value: object) -> float | str:
        """Gives the value as a recording holds it: a number, NaN for a bad reading, or text."""
        self.count += 1
        if time > (latest := self.time_of.setdefault(device, time)):
            self.spanned += time - latest
            self.time_of[device] = time
        number = number_of(value)
        text = value.strip() if isinstance(value, str) else ""
        if is_written := number == BAD and WRITTEN.fullmatch(text):
            number = self.written.read(device, self.name, text)
            self.with_comma = text if "," in text else self.with_comma
        if number != BAD:
            before = self.last_of.get(device, number)
            self.rises += number > before
            self.falls += number < before
            self.low, self.high = min(self.low, number), max(self.high, number)
            self.last = self.last_of[device] = number
            return str(value) if abs(number) >= 2**52 and isinstance(value, int | str) else number
        if is_name(text) and not (is_written or READING.fullmatch(text)):
            self.texts += 1
            self.last = text
        else:
            self.bad += 1
            self.last = math.nan
        return self.last

    @property
    def kind(self) -> str:
        if self.left_out:
            return f"{self.left_out}, left out"
        if 2 * self.texts > self.count - self.bad:
            return "text"
        return "only rises" if self.rises >= EVIDENCE and not self.falls else "number"
