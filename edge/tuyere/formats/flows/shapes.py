"""The flow features, and how each program's log maps to them."""

from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from tuyere.block import ABSENT, Floats, code_of
from tuyere.formats.flows.columns import Columns, numbers, reading, times

FEATURES = (
    "destination", "source_port", "destination_port", "protocol", "tcp_state", "duration",
    "packets_out", "bytes_out", "packets_back", "bytes_back",
)  # fmt: skip
TEXT = "destination", "protocol", "tcp_state"
PROTOCOLS = "tcp", "udp", "icmp", "other"
TCP_STATES = "not-tcp", "attempt", "open", "closed", "reset"
TCP, UDP, ICMP, OTHER = map(code_of, PROTOCOLS)
NOT_TCP, ATTEMPT, OPEN, CLOSED, RESET = map(code_of, TCP_STATES)
SPELLINGS = {code_of(word): word for word in PROTOCOLS + TCP_STATES}
ETHERNET_HEADER = 14  # bytes a packet that Suricata counts, and the others do not

PROTOCOL_NAMES = {"tcp": TCP, "6": TCP, "udp": UDP, "17": UDP} | dict.fromkeys(
    ["icmp", "1", "icmp6", "icmpv6", "ipv6-icmp", "58"], ICMP
)
ZEEK_STATES = {"S0": ATTEMPT, "S1": OPEN, "OTH": OPEN} | dict.fromkeys(
    ["SF", "S2", "S3", "SH", "SHR"], CLOSED
)


def _state_of_flags(flags: str) -> float:
    if "R" in flags:
        return RESET
    return CLOSED if "F" in flags else ATTEMPT if "S" in flags and "A" not in flags else OPEN


_protocols = reading(lambda name: PROTOCOL_NAMES.get(str(name).strip().lower(), OTHER)).over
_zeek_states = reading(lambda state: RESET if state.startswith("R") else ZEEK_STATES.get(state, ABSENT)).over
_suricata_states = reading(lambda state: {"new": ATTEMPT, "closed": CLOSED}.get(state, OPEN)).over
_nfdump_states = reading(_state_of_flags).over
codes = reading(code_of).over


class Flows(NamedTuple):
    sources: Sequence[Any]  # addresses; None where the log has none
    destinations: Sequence[Any]
    time: Floats  # when each ended, which is about when it was logged; NaN if unknown
    values: Floats  # a column for each of FEATURES


class Log:
    """The columns of some records. Of several names, the first that the log has is used."""

    def __init__(self, columns: Columns, rows: int, zone: tzinfo | None) -> None:
        self.columns, self._rows, self._zone = columns, rows, zone

    def text(self, *names: str) -> Sequence[Any]:
        return (
            next((self.columns[name] for name in names if name in self.columns), None) or [None] * self._rows
        )

    def numbers(self, *names: str) -> Floats:
        return numbers(self.text(*names))

    def times(self, *names: str) -> Floats:
        return times(self.text(*names), self._zone)


def _flows(sources: Sequence[Any], destinations: Sequence[Any], time: Floats, **features: Floats) -> Flows:
    """What only TCP or UDP has is set alike, since each program fills those fields in its own way."""
    protocol = features["protocol"]
    features["tcp_state"][(protocol != TCP) & ~np.isnan(protocol)] = NOT_TCP
    portless = (protocol == ICMP) | (protocol == OTHER)
    features["source_port"][portless] = features["destination_port"][portless] = 0
    features["destination"] = codes(destinations)
    return Flows(sources, destinations, time, np.column_stack([features[name] for name in FEATURES]))


def _end(start: Floats, duration: Floats) -> Floats:
    return start + np.where((duration > 0) & (duration < 1e8), duration, 0)


def _zeek(log: Log) -> Flows:
    duration = log.numbers("duration")
    duration[np.isnan(duration)] = 0  # Zeek sets it only if it is more
    return _flows(
        log.text("id.orig_h"),
        log.text("id.resp_h"),
        _end(log.times("ts"), duration),
        source_port=log.numbers("id.orig_p"),
        destination_port=log.numbers("id.resp_p"),
        protocol=_protocols(log.text("proto")),
        tcp_state=_zeek_states(log.text("conn_state")),
        duration=duration,
        packets_out=log.numbers("orig_pkts"),
        bytes_out=log.numbers("orig_ip_bytes"),
        packets_back=log.numbers("resp_pkts"),
        bytes_back=log.numbers("resp_ip_bytes"),
    )


def _suricata(log: Log) -> Flows:
    end, state = log.times("flow.end"), _suricata_states(log.text("flow.state"))
    duration = end - log.times("flow.start")
    if (undated := np.isnan(duration)).any():
        end[undated], duration[undated] = log.times("timestamp")[undated], log.numbers("flow.age")[undated]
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
        duration=duration.round(6),
        packets_out=out,
        bytes_out=log.numbers("flow.bytes_toserver") - ETHERNET_HEADER * out,
        packets_back=back,
        bytes_back=log.numbers("flow.bytes_toclient") - ETHERNET_HEADER * back,
    )


def _nfdump(log: Log) -> Flows:
    duration = log.numbers("td", "duration")
    return _flows(
        log.text("sa", "srcAddr"),
        log.text("da", "dstAddr"),
        log.times("te") if "te" in log.columns else _end(log.times("ts", "firstSeen"), duration),
        source_port=log.numbers("sp", "srcPort"),
        destination_port=log.numbers("dp", "dstPort"),
        protocol=_protocols(log.text("pr", "proto")),
        tcp_state=_nfdump_states(log.text("flg", "flags")),
        duration=duration,
        packets_out=log.numbers("ipkt", "pkt", "packets", "inPackets"),
        bytes_out=log.numbers("ibyt", "byt", "bytes", "inBytes"),
        packets_back=log.numbers("opkt", "outPackets"),
        bytes_back=log.numbers("obyt", "outBytes"),
    )


def _plain(log: Log) -> Flows:
    features = {name: codes(log.text(name)) if name in TEXT else log.numbers(name) for name in FEATURES[1:]}
    return _flows(log.text("device"), log.text("destination"), log.times("time"), **features)


class Shape(NamedTuple):
    name: str
    signature: frozenset[str]  # a log with all of these columns has this shape
    read: Callable[[Log], Flows]


ZEEK = Shape("Zeek", frozenset({"ts", "id.orig_h", "id.resp_h", "conn_state", "orig_ip_bytes"}), _zeek)
SURICATA = Shape("Suricata", frozenset({"src_ip", "flow.pkts_toserver", "flow.bytes_toserver"}), _suricata)
PLAIN = Shape("flow features", frozenset({"time", "device", *FEATURES}), _plain)
SHAPES = (
    ZEEK,
    SURICATA,
    Shape("nfdump", frozenset({"td", "sp", "dp", "pr", "flg"}), _nfdump),
    Shape("nfdump", frozenset({"firstSeen", "duration", "proto", "srcAddr", "dstPort"}), _nfdump),
    PLAIN,
)


def are_flow_features(names: Collection[str]) -> bool:
    return {"source_port", "destination_port", "packets_out", "bytes_out"}.issubset(names)


def shape_of(names: Collection[str]) -> Shape | None:
    return next((shape for shape in SHAPES if shape.signature.issubset(names)), None)
