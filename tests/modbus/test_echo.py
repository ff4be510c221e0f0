"""Some RS-485 adapters hear what they send. A request has a sound CRC, so it can pass for its reply."""

import struct
import sys
from contextlib import closing

import pytest

from support.modbus import Bus, with_crc
from tuyere.modbus.client import Client, NoReplyError, ReadRequest, Route
from tuyere.modbus.values import FUNCTIONS

TRANSPORT = "rtu+tcp" if sys.platform == "win32" else "serial"


def sent(request):
    return with_crc(struct.pack(">BBHH", request.unit, FUNCTIONS[request.table], *request[2:]))


# A register whose request begins with a sound reply.
SHORT = next(
    request
    for request in (ReadRequest(unit, "holding", at, 1) for unit in range(1, 248) for at in range(512, 768))
    if with_crc(sent(request)[:5]) == sent(request)[:7]
)
CASES = pytest.mark.parametrize(
    "read",
    [ReadRequest(1, "coil", 800, 24), ReadRequest(1, "input", 1030, 2), SHORT],
    ids=["the whole echo", "with a glitch after it", "its beginning"],
)


def holding(read, reply):
    """Units whose reply to the read is this."""
    if read.table == "coil":
        cells = [int.from_bytes(reply, "little") >> at & 1 for at in range(read.length)]
    else:
        cells = struct.unpack(f">{read.length}H", reply)
    return {read.unit: dict(enumerate(cells, read.address))}


def ask(read, units, echo, timeout):
    with Bus(TRANSPORT, units) as bus, closing(Client(Route(*bus.route.values(), 115_200))) as client:
        bus.echo = echo
        return client.read(read, timeout)


@CASES
def test_the_reply_after_an_echo_is_the_reading(read):
    reply = bytes([7] * read.reply_bytes)
    assert ask(read, holding(read, reply), b"\0", 5) == reply


@CASES
def test_the_echo_of_a_request_to_a_dead_unit_is_no_reading(read):
    with pytest.raises(NoReplyError):
        ask(read, {}, b"\0", 0.1)


@CASES
@pytest.mark.parametrize("echo", [None, b""], ids=["plain", "echoing"])
def test_a_true_reply_that_looks_like_its_request_is_a_reading(read, echo):
    reply = sent(read)[3 : 3 + read.reply_bytes]
    assert ask(read, holding(read, reply), echo, 0.3) == reply


def test_the_echo_is_no_reading_though_the_unit_answers_other_requests():
    read = ReadRequest(1, "coil", 800, 24)
    with (
        Bus(TRANSPORT, holding(read, bytes(3))) as bus,
        closing(Client(Route(*bus.route.values()))) as client,
    ):
        bus.echo = b""
        bus.meddle = lambda request, reply: b"" if request[3] == read.length else reply
        with pytest.raises(NoReplyError):
            client.read(read, 0.1)
