"""Flow logs, on a gateway and in `listen`."""

from contextlib import suppress
from datetime import UTC

from fuzz import contents
from fuzz.decoding import NOW, decoder, sound
from tuyere.delivery import Delivery
from tuyere.errors import PayloadError
from tuyere.formats import Context, FormatSettings, MessageReader
from tuyere.formats.flows import FEATURES, TEXT


def seeds() -> list[bytes]:
    zeek = b'{"ts":1.7e9,"id.orig_h":"a","id.orig_p":"5","proto":"udp","conn_state":"S0","service":"dns"}'
    short = b"firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes\n"
    logs = contents("tests/flows/*.log", "tests/flows/*.jsonl", "tests/flows/*.csv")
    return [*logs, zeek, short + b'2026-03-10 09:15:00.250,9.1,6,"a",51,b,8,6,693']


def check(data: bytes) -> None:
    lines = data.split(b"\n")
    gateway = decoder([*FEATURES, "service", "ts"], [*TEXT, "service"], [], format="flows")
    block = gateway.decode(Delivery([b""] * len(lines), lines), NOW)
    sound(block)
    assert not (block.values[:, : len(FEATURES)] < 0).any(), "no port, size or duration is negative"
    with suppress(PayloadError):
        MessageReader(FormatSettings(format="flows"), [], Context("port", zone=UTC)).read(b"", data, NOW)
