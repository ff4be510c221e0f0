"""Our bulk framing, judged by stock paho reading the same bytes."""

import socket

import paho.mqtt.client as paho
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere.mqtt import topics
from tuyere.mqtt.framing import MAX_PACKET, Framer, ProtocolError

PINGRESP = b"\xd0\x00"


def sized(body):
    digits, rest = [], len(body)
    while rest >= 128:
        digits.append(128 | rest % 128)
        rest //= 128
    return bytes([*digits, rest]) + body


def publish(topic, payload, qos, retain, again, number, note, version_5):
    body = len(topic.encode()).to_bytes(2) + topic.encode() + (number.to_bytes(2) if qos else b"")
    if version_5:
        body += sized(b"\x26\x00\x01k" + note.to_bytes(2) + b"v" * note if note else b"")
    return bytes([0x30 | 8 * (again and qos) | 2 * qos | retain]) + sized(body + payload)


def as_paho_reads(stream, version_5):
    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5 if version_5 else paho.MQTTv311
    )
    heard = []
    client.on_message = lambda _, __, m: heard.append((m.topic.encode(), m.payload, m.retain))
    ours, client._sock = socket.socketpair()
    with ours:
        client._sock.setblocking(False)
        ours.sendall(stream)
        for _ in range(20):
            client.loop_read()
        client._sock_close()
        return heard, ours.recv(1000)


def as_we_read(pieces, version_5):
    framer = Framer(version_5)
    found = [framer.cut(piece) for piece in pieces]
    heard = [(f.topics[i], f.payloads[i], i in f.retained) for f in found for i in range(len(f.topics))]
    return heard, b"".join(b"\x40\x02" + number for f in found for number in f.packet_ids)


packets = st.tuples(
    st.text("a/é", min_size=1, max_size=9),
    st.binary(max_size=9) | st.sampled_from([b"x" * 130, b"y" * 16_400]),
    st.integers(0, 1),
    st.booleans(),
    st.booleans(),
    st.integers(1, 65_535),
    st.sampled_from([0, 3, 200]),
)


@given(packets=st.lists(packets | st.none(), max_size=6), version_5=st.booleans())
def test_a_stream_cut_anywhere_is_read_as_paho_reads_it(packets, version_5):
    stream = b"".join(publish(*each, version_5) if each else PINGRESP for each in packets)
    expected = as_paho_reads(stream, version_5)
    for at in range(len(stream) + 1) if len(stream) < 2000 else [*range(300), *range(300, len(stream), 997)]:
        assert as_we_read([stream[:at], stream[at:]], version_5) == expected
    if len(stream) < 2000:
        assert as_we_read([bytes([byte]) for byte in stream], version_5) == expected


@pytest.mark.parametrize("piece", [3, 65_536])
def test_an_oversized_message_is_acknowledged_and_skipped(piece):
    stream = b"".join(publish("t", body, 1, 0, 0, 7, 0, True) for body in (bytes(MAX_PACKET), b"next"))
    pieces = [stream[at : at + piece] for at in range(0, 30, piece)]
    pieces += [stream[at : at + 65_536] for at in range(len(b"".join(pieces)), len(stream), 65_536)]
    assert as_we_read(pieces, True) == ([(b"t", b"next", False)], b"\x40\x02\x00\x07" * 2)


@given(stream=st.binary(max_size=40), version_5=st.booleans())
def test_any_bytes_give_parts_of_themselves_or_a_protocol_error(stream, version_5):
    try:
        heard, _ = as_we_read([b"\x32" + stream], version_5)
    except ProtocolError:
        return
    assert all(topic in stream and payload in stream for topic, payload, _ in heard)


@given(name=st.text())
def test_any_name_is_one_plain_level_of_a_topic(name):
    level = topics.escape(name)
    assert level and not set(level) & set("/+#$\0")
    assert topics.unescape(level) == name
