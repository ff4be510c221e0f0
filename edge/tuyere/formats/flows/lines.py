"""Cuts the lines of a flow log into columns, many lines at once."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress, groupby, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.json import Decoder

from tuyere.formats.flows.features import SURICATA, ZEEK, Columns, Dialect, any_case, dialect_of

Number = float | None
Text = str | None
ZEEK_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state "
    "local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes "
    "tunnel_parents"
)
NFDUMP_FIELDS = "ts te td sa da sp dp pr flg fwd stos ipkt ibyt opkt obyt"
# For lines that come without their header, as over MQTT: the usual one, by separator and number of fields.
USUAL_HEADERS = {
    ("\t", 21): ZEEK_FIELDS,
    ("\t", 22): ZEEK_FIELDS,
    (",", 48): NFDUMP_FIELDS,
    (",", 13): "te td sa da sp dp pr flg fwd stos pkt byt label",
    (",", 12): "firstSeen duration proto srcAddr srcPort dstAddr dstPort flags inPackets inBytes "
    "outPackets outBytes",
}
USUAL_RECORD = re.compile(
    r"[\d.]+\t\w+(\t[\da-f.:]+\t\d+){2}\t[a-z_]+\t|([\d: .-]{19,},){1,2}[\d. ]+(,\w*([.:]\w*){2,}){2},"
    r"|[\d: .-]{19,},[\d.]+,\d+(,\w*([.:]\w*){2,},[\d.]+){2},[.A-Z]{8},"
)
MATCHABLE = re.compile(r'[^"\\\x00-\x1f]+')  # the JSON keys that msgspec can look for
NFDUMP_REMARKS = ("Summary", "flows,bytes,", "No matching flows")
NFDUMP_TOTALS = 6  # numbers in the last line


class Counts(msgspec.Struct, gc=False, frozen=True):
    pkts_toserver: Number = None
    pkts_toclient: Number = None
    bytes_toserver: Number = None
    bytes_toclient: Number = None
    start: Text = None
    end: Text = None
    age: Number = None
    state: Text = None


class Flags(msgspec.Struct, gc=False, frozen=True):
    fin: bool = False
    rst: bool = False


class EveEvent(msgspec.Struct, gc=False, rename=lambda name: name.replace("id_", "id.")):
    """A line of Suricata's eve.json, which has an `event_type`, or of Zeek's conn.log."""

    proto: Text = None

    event_type: Text = None
    timestamp: float | Text = None
    src_ip: Text = None
    src_port: Number = None
    dest_ip: Text = None
    dest_port: Number = None
    flow: Counts = Counts()
    tcp: Flags = Flags()

    ts: float | Text = None
    id_orig_h: Text = None
    id_orig_p: Number = None
    id_resp_h: Text = None
    id_resp_p: Number = None
    duration: Number = None
    conn_state: Text = None
    orig_pkts: Number = None
    orig_ip_bytes: Number = None
    resp_pkts: Number = None
    resp_ip_bytes: Number = None


class Lazy(Mapping[str, Sequence[Any]]):
    """Most of a log's columns are never asked for."""

    def __init__(self, keys: Mapping[str, Any], column: Callable[[Any], Sequence[Any]]) -> None:
        self._keys = keys
        self._column = column

    def __getitem__(self, name: str) -> Sequence[Any]:
        return self._column(self._keys[name])

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class Run(NamedTuple):
    """Records of one dialect that follow each other."""

    dialect: Dialect
    columns: Columns
    rows: int

    def without_summary(self) -> "Run":
        """A spreadsheet pads nfdump's summary, or a row of totals, to the width of a record."""
        needed = [self.columns[name] for name in self.dialect.never_blank if name in self.columns]
        if all(map(all, needed)):
            return self
        keep = list(map(all, zip(*needed, strict=True)))
        columns = Lazy({name: name for name in self.columns}, lambda it: [*compress(self.columns[it], keep)])
        return Run(self.dialect, columns, sum(keep))


class FlowHeader(NamedTuple):
    dialect: Dialect
    separator: str
    width: int
    positions: dict[str, int]

    @classmethod
    def parse(cls, line: str) -> "FlowHeader | None":
        line = line.removeprefix("#fields\t")
        separator = "\t" if "\t" in line else ","
        names = [name.strip(' "') for name in line.split(separator)]
        dialect = dialect_of(names)
        return dialect and cls(
            dialect, separator, len(names), any_case({it: j for j, it in enumerate(names)})
        )

    @classmethod
    def usual(cls, line: str) -> "FlowHeader | None":
        for (separator, width), names in USUAL_HEADERS.items() if USUAL_RECORD.match(line) else ():
            if line.count(separator) == width - 1 and (found := cls.parse(separator.join(names.split()))):
                return found._replace(width=width)
        return None


@lru_cache(maxsize=16)
def _event_reader(extra: tuple[str, ...]) -> tuple[Decoder[Any], dict[str, Callable[[Any], Any]]]:
    """A decoder of events that also keeps these fields, and a getter for each field's name."""
    paths = {field.encode_name: field.name for field in msgspec.structs.fields(EveEvent)}
    extra = tuple([name for name in dict.fromkeys(extra) if name not in paths and MATCHABLE.fullmatch(name)])
    added = {f"extra{j}": name for j, name in enumerate(extra)}
    fields = [(name, str | int | float | bool | None, None) for name in added]
    decoder = Decoder(
        msgspec.defstruct("EveEvent", fields, bases=(EveEvent,), rename=added, gc=False), strict=False
    )
    paths |= {name: field for field, name in added.items()}
    for group, form in (("flow", Counts), ("tcp", Flags)):
        paths |= {f"{group}.{name}": f"{group}.{name}" for name in form.__struct_fields__}
    return decoder, {name: attrgetter(path) for name, path in paths.items()}


class FlowLines:
    """`extra` names further fields to keep from JSON, such as a label."""

    def __init__(self, drops: Counter[str], extra: Sequence[str] = ()) -> None:
        self.header: FlowHeader | None = None
        self.headed = False  # the header was read, not assumed
        self._drops = drops
        self._json, self._getters = _event_reader(tuple(extra))

    def cut(self, payloads: Sequence[bytes]) -> Iterator[Run]:
        """Each payload is one or more whole lines. Those that are no flow records are counted."""
        data = b"\n".join(payloads).strip()
        if data.startswith(b"{"):
            with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
                return self._of_events(self._json.decode_lines(data))
        return self._of_lines(data.decode(errors="replace").replace("\r", "").split("\n"))

    def recognises(self, payloads: Sequence[bytes]) -> bool:
        """Whether a flow record or a header has come."""
        return any(self.cut(payloads)) or self.header is not None

    def _of_events(self, events: list[Any]) -> Iterator[Run]:
        flows = [e for e in events if (e.src_ip if e.event_type == "flow" else e.id_orig_h and e.conn_state)]
        if len(flows) < len(events):  # Suricata's other events are expected
            strangers = (e for e in events if not (e.event_type or (e.id_orig_h and e.conn_state)))
            self._drops.update("not-a-flow" for _ in strangers)
        for event_type, group in groupby(flows, attrgetter("event_type")):
            yield self._event_run(SURICATA if event_type == "flow" else ZEEK, list(group))

    def _event_run(self, dialect: Dialect, events: list[Any]) -> Run:
        return Run(dialect, Lazy(self._getters, lambda get: list(map(get, events))), len(events))

    def _of_lines(self, lines: list[str]) -> Iterator[Run]:
        if min(lines) >= "0" and max(lines) < ":":  # a record of either text dialect begins with its time
            yield from self._of_records(lines)
            return
        for first, group in groupby(lines, lambda line: "0" if "0" <= line[:1] <= "9" else line[:1]):
            if first == "0":
                yield from self._of_records(list(group))
            elif first == "{":
                yield from self._of_events(list(filter(None, map(self._event, group))))
            elif first:
                yield from self._of_others(list(group))

    def _event(self, line: str) -> Any:
        try:
            return self._json.decode(line)
        except (msgspec.MsgspecError, RecursionError):
            self._drops["malformed"] += 1
            return None

    def _of_others(self, lines: list[str]) -> Iterator[Run]:
        """Headers, remarks, and records whose first field is not their time."""
        records: list[str] = []
        for line in lines:
            if (header := FlowHeader.parse(line)) or line.startswith("#fields"):
                yield from self._of_records(records)
                self.header = header
                self.headed = True
                records = []
            elif not line.startswith(("#", *NFDUMP_REMARKS)):
                records.append(line)
        yield from self._of_records(records)

    def _of_records(self, lines: list[str]) -> Iterator[Run]:
        if not self.header and not self.headed:
            self.header = next(filter(None, map(FlowHeader.usual, lines)), None)
        if not (header := self.header):
            self._drops.update("not-a-flow" for _ in lines)
            return
        separator, width = header.separator, header.width
        joined = separator.join(lines)
        plain = separator == "\t" or '"' not in joined
        if plain and set(map(str.count, lines, repeat(separator))) == {width - 1}:
            cells = joined.split(separator)
        else:
            rows = [line.split(separator) if plain else _unquoted(line) for line in lines]
            self._drops.update("malformed" for row in rows if len(row) not in (width, NFDUMP_TOTALS))
            cells = [cell for row in rows if len(row) == width for cell in row]
        count = len(cells) // width
        run = Run(header.dialect, Lazy(header.positions, lambda j: cells[j::width]), count).without_summary()
        self._drops.update(repeat("not-a-flow", count - run.rows))
        if run.rows:
            yield run


def _unquoted(line: str) -> list[str]:
    try:
        return next(csv.reader([line]))
    except csv.Error:
        return []
