"""Plain text: bare values, `name:value` pairs and CSV."""

import csv
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from tuyere.block import BAD, FAULT_WORDS, number_of
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_FIELDS, MAX_RECORDS, Format
from tuyere.formats.numbers import HEXADECIMAL, WRITTEN
from tuyere.formats.settings import is_name
from tuyere.formats.topics import Topic

MAX_HEADERS = 2000  # topics whose header is remembered
MAX_HEADER_TEXT = 2**20  # and the length of those headers together
RELEARN = 1000  # lines unlike the one that was learnt
# A group that is repeated possessively is written `(?>...)++`: Python before 3.11.5 mismatches `(?:...)++`.
NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
NO_READING = r"-?(?i:nan|inf|ovf|none|null|unknown|unavailable)"
READING = re.compile(rf"{NUMBER}|{NO_READING}|(?i:on|off|true|false)")
NAME = r"[^\W\d][\w./()\[\]%°-]*+"
FAILED = FAULT_WORDS | {"", "err", "error", "fail", "failed", "bad", "invalid", "timeout", "na", "n/a", "-"}
# By whether semicolons cut the line. Only then is `1,200` sure to be no thousands.
DECIMAL_COMMA = {
    True: re.compile(r"^ *([-+]?\d++),(\d++) *$"),
    False: re.compile(r"^ *(?![-+]?[1-9]\d{0,2},\d{3} *$)([-+]?\d++),(\d++) *$"),
}
COLUMN_NAME = re.compile(r"(?:\d*+[^\W\d][^:=]*+)?")


class Lines(Format):
    """A format in which each line of a message stands alone."""

    @abstractmethod
    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord | None:
        """None for a header or a comment."""

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        text = payload.decode(errors="replace").strip(" \r\n\0\ufeff")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if "\n" not in text:
            record = self.read_line(topic, text, now)
            return [record] if record else []
        if text.count("\n") > MAX_RECORDS:
            raise PayloadError("too-many-records")
        records = []
        reason = None
        for line in text.split("\n"):
            try:
                if (line := line.strip(" ")) and (record := self.read_line(topic, line, now)):
                    records.append(record)
            except PayloadError as error:
                reason = reason or error.reason
        if reason and not records:
            raise PayloadError(reason)
        if reason:
            self.context.drops["some-lines-unread"] += 1
        return records


class BareValue(Lines):
    """The topic names the signal."""

    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord:
        if not (
            READING.fullmatch(line)
            or (topic.name and is_name(line) and "\ufffd" not in line)
            or WRITTEN.fullmatch(line)
        ):
            raise PayloadError("unreadable")
        if not topic.name and len(self.settings.columns) == 1:
            return DeviceRecord(None, None, {self.settings.columns[0]: line})
        device, signal = topic.value_of
        return DeviceRecord(device, None, {signal: line.strip('"')})


class Pairs(Lines):
    """`temp:22.8,hum:40` or `Temp = 22.8 C`. A line counts whole or not at all, so boot noise does not."""

    def prepare(self) -> None:
        unusual = sorted((name for name in self.wanted if not re.fullmatch(NAME, name)), reverse=True)
        name = "|".join([*map(re.escape, unusual), NAME])
        end = r"(?:[,;\s]++|$)"
        garbled = r"x[\da-fA-F]|[^\w\s]\d|_|\S\d*\.\d"  # the rest of a number, and so no unit
        unit = rf" ?(?!{garbled})" r"[^\s\d,;:=.+-][^\s,;:=]{0,7}+(?! *[:=])"
        # Only the value of a field that is known to be text may hold spaces.
        texts = [*self.time_fields, *self.device_fields, *(it.name for it in self.inputs if it.text)]
        known = "|".join(rf"(?<=\b{re.escape(text)}[:=])" for text in texts) or "(?!)"
        spaced = rf"(?:{known})(?>[^\s,;]++| (?!(?:{name}) *+[:=]))++"
        value = rf"(?>{spaced}| *+{NUMBER}(?=(?:{unit})?{end})| *+(?!0x)[^\s,;]*+)"
        self._matches = re.compile(rf">?(?>(?:{name}) *+[:=]{value}(?:(?<=[\d.]){unit})?{end})++").fullmatch
        self._pair = re.compile(rf"({name}) *+[:=]({value})")
        self._like_last = self._matches
        self._unlike = 0
        self._names: list[str] = []

    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord:
        if not (record := self.read_if_pairs(line)):
            raise PayloadError("unreadable")
        return record

    def read_if_pairs(self, line: str) -> DeviceRecord | None:
        if (names := self._names) and (like_last := self._like_last(line)):
            return self.record(dict(zip(names, like_last.groups(), strict=True)))
        if not self._matches(line):
            return None
        pairs = self._pair.findall(line)
        fields = dict(pairs)
        if " " in line:
            fields = {name: value.strip() for name, value in fields.items()}
        if len(fields) > MAX_FIELDS:
            raise PayloadError("too-many-fields")
        if self.wanted.isdisjoint(fields) and not any(map(READING.fullmatch, fields.values())):
            raise PayloadError("unreadable")
        self._learn(line, pairs)
        return self.record(fields)

    def _learn(self, line: str, pairs: list[tuple[str, str]]) -> None:
        """Firmware prints one line again and again, and a pattern for just that line is far quicker."""
        self._unlike += 1
        if self._unlike % RELEARN == 2 and len(line) < 16_384:
            pattern = ""
            at = 0
            for match in self._pair.finditer(line):
                start = match.end(2) - len(match[2].lstrip())
                pattern += re.escape(line[at:start]) + r"([-+.\d]++)"
                at = match.end(2)
            self._like_last = re.compile(pattern + re.escape(line[at:])).fullmatch
            self._names = [name for name, _ in pairs]


class Csv(Lines):
    """Columns are named by the last header on the topic, else by the settings, else `value1`, `value2`..."""

    def prepare(self) -> None:
        self._room = MAX_HEADER_TEXT
        self.headless: set[str] = set()  # topics whose columns have been numbered
        self._numbered = not self.wanted or "value1" in self.wanted
        self._worded = {*self.time_fields, *(signal.name for signal in self.inputs if signal.text)}

    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord | None:
        cells = split_cells(line)
        names = self.headers.get(topic.name, self.settings.columns)
        if len(cells) == len(names) and READING.fullmatch(cells[-1]):
            return self.record(dict(zip(names, cells, strict=True)))
        if len(names) == 1 and line != names[0] and WRITTEN.fullmatch(line):
            return self.record({names[0]: line})
        if not (any(map(READING.fullmatch, cells)) or self._has_units(cells, names)):
            if len(cells) == 1 and self.names_inputs(line):
                cells = line.split()
            if self._is_header(line, cells, names):
                self._keep_header(topic.name, cells)
                return None
            if not self._is_row(line, cells, names):
                raise PayloadError("unreadable")
        if not names:
            if not all(not cell or READING.fullmatch(cell) for cell in cells):
                raise PayloadError("unreadable" if number_of(cells[-1]) == BAD else "no-header")
            if not self._numbered:
                raise PayloadError("no-header")
            names = [f"value{i + 1}" for i in range(len(cells))]
            if len(self.headless) < MAX_HEADERS:
                self.headless.add(topic.name)
        if len(cells) != len(names):  # the last number of a short line may be cut
            if cells[-1] or len(cells) != len(names) + 1:
                raise PayloadError("wrong-column-count")
            cells.pop()
        return self.record(dict(zip(names, cells, strict=True)))

    def inherit(self, old: Self) -> None:
        super().inherit(old)
        self._room = old._room

    def names_inputs(self, line: str) -> bool:
        """Words between spaces are a header only if they are plainly no sentence."""
        return len(self.wanted) > 1 and self.wanted.issubset(line.split())

    def _has_units(self, cells: list[str], names: Sequence[str]) -> bool:
        """`12V` is a reading, unless the line names a column too."""
        if not names or not self.wanted.union(names).isdisjoint(cells):
            return False
        return any(WRITTEN.fullmatch(cell) or HEXADECIMAL.fullmatch(cell) for cell in cells)

    def _is_header(self, line: str, cells: list[str], names: Sequence[str]) -> bool:
        """Chatter such as `Low battery, sleeping` must not rename the columns."""
        named = all(cell in self.wanted or COLUMN_NAME.fullmatch(cell) for cell in cells)
        if not named or "\ufffd" in line or not any(cells):
            return False
        ours = not self.wanted.isdisjoint(cells) if self.wanted else len(cells) > 1
        if not names:
            return ours
        if 2 * len(set(names).intersection(cells)) > len(names):
            return True
        if len(cells) < 2 or " " in line or not all(cells):
            return False
        if not (self.wanted and ours) and (_failed(cells) or len(set(cells)) < len(cells)):
            return False
        has_states = self._worded.intersection(self.wanted, names)
        return ours or (len(cells) == len(names) and not has_states)

    def _is_row(self, line: str, cells: list[str], names: Sequence[str]) -> bool:
        """A line without a number is still a row if its readings have failed, or may all be text."""
        wordy = ", " not in line and not self._worded.isdisjoint(names)
        return len(cells) == len(names) and (wordy or _failed(cells))

    def _keep_header(self, topic: str, names: list[str]) -> None:
        if not names[-1]:
            names.pop()
        self._room += sum(map(len, self.headers.pop(topic, ())))
        if len(set(names)) < len(names):
            raise PayloadError("repeated-column")
        if len(self.headers) >= MAX_HEADERS or sum(map(len, names)) > self._room:
            raise PayloadError("too-many-headers")
        self._room -= sum(map(len, names))
        self.headers[topic] = names


def _failed(cells: list[str]) -> bool:
    return not FAILED.isdisjoint(map(str.lower, cells))


def split_cells(line: str) -> list[str]:
    for delimiter in "\t;, ":  # the first that it has; else the last
        if delimiter in line:
            break
    if len(line) > MAX_FIELDS and line.count(delimiter) > MAX_FIELDS:
        raise PayloadError("too-many-fields")
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            raise PayloadError("unreadable") from None
    elif delimiter == " ":
        cells = line.split()
        return cells if cells and all(map(READING.fullmatch, cells)) else [line]
    else:
        cells = line.split(delimiter)
    if delimiter != "," and "," in line:
        cells = [DECIMAL_COMMA[delimiter == ";"].sub(r"\1.\2", cell) for cell in cells]
    return list(map(str.strip, cells)) if " " in line else cells
