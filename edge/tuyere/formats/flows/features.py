"""How each program's columns become the flow features, a whole column at a time."""

import math
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tuyere.block import ABSENT, BAD, Floats, code_of, number_of
from tuyere.formats.flows import FEATURES, TEXT
from tuyere.formats.timestamps import LATEST
from tuyere.times import EPOCH, unix_scale

Columns = Mapping[str, Sequence[Any]]
T = TypeVar("T")

GAPS: dict[Any, Any] = dict.fromkeys([None, "", "-", "(empty)"], ABSENT)
MAX_REMEMBERED = 8192
PROTOCOLS = "tcp", "udp", "icmp", "other"
TCP_STATES = "not-tcp", "attempt", "open", "closed", "reset"
TCP, UDP, ICMP, OTHER = map(code_of, PROTOCOLS)
NOT_TCP, ATTEMPT, OPEN, CLOSED, RESET = map(code_of, TCP_STATES)
SPELLINGS = {code_of(word): word for word in PROTOCOLS + TCP_STATES}
ETHERNET_HEADER = 14  # bytes a packet that Suricata counts, and the others do not

PROTOCOL_NUMBERS = {6.0: TCP, 17.0: UDP, 1.0: ICMP, 58.0: ICMP}
PROTOCOL_NAMES = {"tcp": TCP, "udp": UDP} | dict.fromkeys(["icmp", "icmp6", "icmpv6", "ipv6-icmp"], ICMP)
PROTOCOL_NAME = re.compile(r"[a-z0-9]++(?>[-_/. ][a-z0-9]++)*+\+*")  # such as GRE, AX.25 and TP++
ZEEK_STATES = {"S0": ATTEMPT, "S1": OPEN, "OTH": OPEN} | dict.fromkeys(
    ["SF", "S2", "S3", "SH", "SHR"], CLOSED
)

# The columns that each feature comes from, for the logs whose users choose them.
ZEEK_COLUMNS = {
    "destination": ("id.resp_h",),
    "source_port": ("id.orig_p",),
    "destination_port": ("id.resp_p",),
    "protocol": ("proto",),
    "tcp_state": ("conn_state",),
    "duration": ("duration",),
    "packets_out": ("orig_pkts",),
    "bytes_out": ("orig_ip_bytes",),
    "packets_back": ("resp_pkts",),
    "bytes_back": ("resp_ip_bytes",),
}
NFDUMP_COLUMNS = {
    "destination": ("da", "dstaddr"),
    "source_port": ("sp", "srcport"),
    "destination_port": ("dp", "dstport"),
    "protocol": ("pr", "proto"),
    "tcp_state": ("flg", "flags"),
    "duration": ("td", "duration"),
    "packets_out": ("ipkt", "pkt", "packets", "inpackets"),
    "bytes_out": ("ibyt", "byt", "bytes", "inbytes"),
    "packets_back": ("opkt", "outpackets"),
    "bytes_back": ("obyt", "outbytes"),
}
NUMBERS = "source_port", "destination_port", "packets_out", "bytes_out", "packets_back", "bytes_back"
NFDUMP_FORMAT = "csv:%ts,%td,%pr,%sa,%sp,%da,%dp,%flg,%ipkt,%ibyt,%opkt,%obyt"


class Memo(dict[Any, float]):
    """A function's answers. Logs repeat themselves, so it seldom runs."""

    def __init__(self, function: Callable[[Any], float]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> float:
        if len(self) >= MAX_REMEMBERED:
            self.clear()
        value = self[key] = self._function(key)
        return value

    def over(self, column: Sequence[Any]) -> Floats:
        return np.fromiter(map(self.__getitem__, column), float, len(column))


def _by_cell(convert: Callable[[Any], float]) -> Callable[[Sequence[Any]], Floats]:
    return Memo(lambda value: ABSENT if value in GAPS else convert(value)).over


def numbers(column: Sequence[Any]) -> Floats:
    """Ports, sizes and durations, none of which can be negative."""
    try:
        found = np.fromiter(map(float, column), float, len(column))
    except (TypeError, ValueError, OverflowError):
        try:
            filled: Iterator[Any] = map(GAPS.get, column, column)
            found = np.fromiter(map(float, filled), float, len(column))
        except (TypeError, ValueError, OverflowError):
            found = np.array([ABSENT if value in GAPS else number_of(value) for value in column])
    found[found < 0] = BAD
    return found


def times(column: Sequence[Any], zone: tzinfo | None) -> Floats:
    """Unix seconds, or NaN. Text without an offset is read in `zone`; None is the machine's own."""

    def seconds(text: Any) -> float:
        try:
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        except (TypeError, ValueError, OverflowError, OSError):
            return number_of(text)

    try:
        found = np.fromiter(map(float, column), float, len(column))
    except (TypeError, ValueError, OverflowError):
        try:  # with offsets, as Suricata writes them
            spans = map(sub, map(datetime.fromisoformat, column), repeat(EPOCH))
            found = np.fromiter(map(timedelta.total_seconds, spans), float, len(column))
        except (TypeError, ValueError):
            found = Memo(seconds).over(column)
    for row in np.flatnonzero(found >= LATEST):
        found[row] /= unix_scale(found[row])
    found[~((found >= 0) & (found < LATEST))] = math.nan
    return found


def _protocol_of(cell: object) -> float:
    name = str(cell).strip().lower()
    if (number := number_of(name)) != BAD:
        return PROTOCOL_NUMBERS.get(number, OTHER if number in range(256) else BAD)
    return PROTOCOL_NAMES.get(name, OTHER if PROTOCOL_NAME.fullmatch(name) and code_of(name) != BAD else BAD)


def _state_of_flags(flags: str) -> float:
    flags = flags.strip().upper()
    if re.fullmatch("0X[0-9A-F]+", flags):  # as nfdump 1.6 may write them when one is for congestion
        flags = "".join(letter for bit, letter in enumerate("FSRPA") if int(flags, 16) >> bit & 1)
    if not set(flags) <= set(".CEUAPRSF"):
        return BAD
    if "R" in flags:
        return RESET
    if "F" in flags:
        return CLOSED
    return ATTEMPT if "S" in flags and "A" not in flags else OPEN


_protocols = _by_cell(_protocol_of)
_zeek_states = _by_cell(lambda state: RESET if state.startswith("R") else ZEEK_STATES.get(state, ABSENT))
_suricata_states = _by_cell(lambda state: {"new": ATTEMPT, "closed": CLOSED}.get(state, OPEN))
_nfdump_states = _by_cell(_state_of_flags)
codes = _by_cell(code_of)


class Flows(NamedTuple):
    sources: Sequence[Any]  # addresses; None where the log has none
    destinations: Sequence[Any]
    time: Floats  # when each ended, which is about when it was logged; NaN if unknown
    values: Floats  # a column for each of FEATURES


class Log:
    """The columns of some records. Of several names, the first that the log has is used."""

    def __init__(self, columns: Columns, rows: int, zone: tzinfo | None) -> None:
        self.columns = columns
        self._rows = rows
        self._zone = zone

    def text(self, *names: str) -> Sequence[Any]:
        found = (self.columns[name] for name in names if name in self.columns)
        return next(found, None) or [None] * self._rows

    def numbers(self, *names: str) -> Floats:
        return numbers(self.text(*names))

    def times(self, *names: str) -> Floats:
        return times(self.text(*names), self._zone)


def _flows(sources: Sequence[Any], destinations: Sequence[Any], time: Floats, **features: Floats) -> Flows:
    """What a protocol lacks is set alike, since each program fills those fields in its own way."""
    protocol = features["protocol"]
    features["tcp_state"][(protocol != TCP) & np.isfinite(protocol)] = NOT_TCP
    for ports in features["source_port"], features["destination_port"]:
        ports[(protocol == ICMP) | ((protocol == OTHER) & np.isnan(ports))] = 0
    features["destination"] = codes(destinations)
    return Flows(sources, destinations, time, np.column_stack([features[name] for name in FEATURES]))


def _end(start: Floats, duration: Floats) -> Floats:
    return start + np.where((duration > 0) & (duration < 1e8), duration, 0)


def _zeek(log: Log) -> Flows:
    cells = log.text("duration")
    duration = numbers(cells)
    if "duration" in log.columns:  # Zeek leaves it unset where it is 0
        duration[np.fromiter(map(GAPS.__contains__, cells), bool, len(cells))] = 0
    return _flows(
        log.text("id.orig_h"),
        log.text("id.resp_h"),
        _end(log.times("ts"), duration),
        protocol=_protocols(log.text("proto")),
        tcp_state=_zeek_states(log.text("conn_state")),
        duration=duration,
        **{name: log.numbers(*ZEEK_COLUMNS[name]) for name in NUMBERS},
    )


def _suricata(log: Log) -> Flows:
    end = log.times("flow.end")
    state = _suricata_states(log.text("flow.state"))
    duration = end - log.times("flow.start")
    if (undated := np.isnan(duration)).any():
        end[undated] = log.times("timestamp")[undated]
        duration[undated] = log.numbers("flow.age")[undated]
    state[log.numbers("tcp.fin") == 1] = CLOSED
    state[log.numbers("tcp.rst") == 1] = RESET
    out, back = log.numbers("flow.pkts_toserver"), log.numbers("flow.pkts_toclient")
    return _flows(
        log.text("src_ip"),
        log.text("dest_ip"),
        end,
        source_port=log.numbers("src_port"),
        destination_port=log.numbers("dest_port"),
        protocol=_protocols(log.text("proto")),
        tcp_state=state,
        duration=np.where(duration < 0, BAD, duration.clip(0, 1e10).round(6)),
        packets_out=out,
        bytes_out=_without_ethernet(log.numbers("flow.bytes_toserver"), out),
        packets_back=back,
        bytes_back=_without_ethernet(log.numbers("flow.bytes_toclient"), back),
    )


def _without_ethernet(size: Floats, packets: Floats) -> Floats:
    with np.errstate(all="ignore"):
        rest = size - ETHERNET_HEADER * packets
    return np.where(rest < 0, BAD, rest)


def _nfdump(log: Log) -> Flows:
    duration = log.numbers(*NFDUMP_COLUMNS["duration"])
    return _flows(
        log.text("sa", "srcaddr"),
        log.text(*NFDUMP_COLUMNS["destination"]),
        log.times("te") if "te" in log.columns else _end(log.times("ts", "firstseen"), duration),
        protocol=_protocols(log.text(*NFDUMP_COLUMNS["protocol"])),
        tcp_state=_nfdump_states(log.text(*NFDUMP_COLUMNS["tcp_state"])),
        duration=duration,
        **{name: log.numbers(*NFDUMP_COLUMNS[name]) for name in NUMBERS},
    )


def _plain(log: Log) -> Flows:
    features = {name: codes(log.text(name)) if name in TEXT else log.numbers(name) for name in FEATURES[1:]}
    return _flows(log.text("device"), log.text("destination"), log.times("time"), **features)


class Dialect(NamedTuple):
    name: str
    signature: frozenset[str]  # a log with all of these columns has this dialect
    read: Callable[[Log], Flows]
    never_blank: tuple[str, ...] = ()  # a row that is blank in one of these is a summary, and no flow
    columns: Mapping[str, tuple[str, ...]] = {}  # by feature
    remedy: str = ""  # for a log that lacks some

    def shortfall(self, columns: Container[str], wanted: Collection[str] = FEATURES) -> str | None:
        """A sentence on the features that a log with these columns cannot give."""
        lacking = [
            feature
            for feature, names in self.columns.items()
            if feature in wanted and not any(name in columns for name in names)
        ]
        return (
            f"the {self.name} log has no column for {', '.join(lacking)}; {self.remedy}" if lacking else None
        )


ZEEK = Dialect(
    "Zeek",
    frozenset({"ts", "id.orig_h", "id.resp_h", "conn_state", "orig_ip_bytes"}),
    _zeek,
    columns=ZEEK_COLUMNS,
    remedy="give it all the fields of conn.log",
)
SURICATA = Dialect("Suricata", frozenset({"src_ip", "flow.pkts_toserver", "flow.bytes_toserver"}), _suricata)
PLAIN = Dialect("flow features", frozenset({"time", "device", *FEATURES}), _plain)
NFDUMP = Dialect(
    "nfdump",
    frozenset({"td", "sp", "dp", "pr", "flg"}),
    _nfdump,
    ("pr", "ibyt", "byt"),
    NFDUMP_COLUMNS,
    f"from 1.7.5 on, write it with nfdump -B -o '{NFDUMP_FORMAT}'",
)
LONG_NAMES = frozenset({"firstseen", "duration", "proto", "srcaddr", "dstport"})  # of nfdump's columns
DIALECTS = (
    ZEEK,
    SURICATA,
    NFDUMP,
    NFDUMP._replace(signature=LONG_NAMES, never_blank=("proto", "bytes", "inbytes")),
    PLAIN,
)


def any_case(columns: Mapping[str, T]) -> dict[str, T]:
    """Each column also by its name in lower case, which is how the dialects spell them."""
    return {name.lower(): column for name, column in columns.items()} | dict(columns)


def dialect_of(names: Collection[str]) -> Dialect | None:
    lower = set(map(str.lower, names))
    return next((dialect for dialect in DIALECTS if dialect.signature <= lower), None)
