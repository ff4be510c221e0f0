"""Any bytes give readings or a counted reason."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.decoding import NOW, SAMPLES, Decoding
from tuyere.block import BAD
from tuyere.delivery import Delivery
from tuyere.formats import FORMATS, topics

GOOD = '{"t": 1}'
NAMES = [
    "t",
    "temp",
    "temperature",
    "hum",
    "battery",
    "link/rssi",
    "switch:0/apower",
    "Melt.Furnace1.BathTemp",
]
TOPICS = [
    b"", b"a/b", b"\xff/\n", b"tele/a/SENSOR", b"zigbee2mqtt/a", b"a/events/rpc", b"rtl_433/a/events",
    b"a/sensor/temp/state", *[b"spBv1.0/g/N%s/n" % it for it in (b"BIRTH", b"DATA", b"DEATH")],
    *[b"spBv1.0/g/D%s/n/d" % it for it in (b"BIRTH", b"DATA", b"DEATH")],
]  # fmt: skip
SEEDS = [
    *(path.read_bytes() for path in sorted(SAMPLES.glob("*.json")) if path.stem != "sparkplug"),
    *(
        it
        for path in sorted(SAMPLES.glob("*_*.[tjb][xsi][ton]*"))
        for it in path.read_bytes().splitlines()[:4]
    ),
    *map(bytes.fromhex, json.loads((SAMPLES / "sparkplug.json").read_text()).values()),
]
PIECES = [
    b"null",
    b"[]",
    b"{}",
    b"1e999",
    b"9" * 400,
    b'"\\ud800"',
    b"true",
    b"\n",
    b'"',
    b",",
    b"\\",
    b"-1",
    b"",
]


@st.composite
def damaged(draw):
    seed = draw(st.sampled_from(SEEDS))
    start = draw(st.integers(0, len(seed)))
    piece = draw(st.sampled_from(PIECES) | st.binary(max_size=3))
    return seed[:start] + piece + seed[start + draw(st.integers(0, 8)) :]


@st.composite
def retyped(draw):
    """A vendor's message with one member of the wrong type."""
    document = inner = json.loads(draw(st.sampled_from(SEEDS[:6])))
    while True:
        key = draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
        if not (isinstance(inner[key], dict | list) and inner[key] and draw(st.booleans())):
            inner[key] = draw(st.sampled_from([None, [], {}, [1], "x", "\ud800", True, -1, 10**400, 1e308]))
            return json.dumps(document).encode()
        inner = inner[key]


payloads = st.sampled_from(SEEDS) | damaged() | retyped() | st.binary(max_size=30)


@pytest.mark.parametrize("format", FORMATS)
@given(messages=st.lists(st.tuples(st.sampled_from(TOPICS), payloads), min_size=4, max_size=12))
def test_no_bytes_raise_and_no_message_is_counted_twice(format, messages):
    decoding = Decoding(NAMES, "#", text=["battery"], format=format)
    for topic, payload in messages:
        decoding.drops.clear()
        block = decoding.decoder.decode(Delivery([topic], [payload]), NOW)
        assert np.isfinite(block.time).all()
        assert block.values.shape == (len(block), len(NAMES))
        if payload.lstrip().startswith(b"{") and b"\n" not in payload and format in ("auto", "json"):
            del decoding.drops["bad-time"]  # which loses no reading
            assert decoding.drops.total() == (not np.isfinite(block.values).any())
    decoding.tick(NOW + 5)
    unread = [name + it.advice for name, it in decoding.decoder.take_unread().items()]
    signals, devices = decoding.decoder.names_seen()
    assert "".join([*decoding.context.devices.names, *unread, *signals, *devices]).isprintable()


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ('{"t": 2', "malformed"), ("", "empty"), (b"\xff\xfe", "unreadable"), ("[]", "empty"),
        ('{"t": NaN}', "malformed"), ("x" * 2**21, "too-large"), ("[1, 2]", "not-an-object"),
        ('{"other": 1}', "no-inputs"), ("{}", "no-inputs"), ('{"t": 1, "a":' + "[" * 20_000, "too-deep"),
        (json.dumps({"t": 1, **dict.fromkeys(range(10_000), 0)}), "too-many-fields"),
        (json.dumps([{"t": 1}] * 10_001), "too-many-records"), ("t:1\n" * 10_005, "too-many-records"),
    ],
    ids=lambda it: str(it)[:16],
)  # fmt: skip
def test_a_bad_message_is_counted_and_the_next_is_read(payload, reason):
    decoding = Decoding(["t"], "plant/+/state")
    for times in (1, 2, 3):  # the last by the fast path
        assert decoding.values("plant/a/state", GOOD, payload, GOOD) == [{"t": 1}] * 2
        assert decoding.drops == {reason: times}


def test_a_message_without_a_valid_reading_ends_a_hold_but_makes_no_device():
    decoding = Decoding(["t"], "+")
    assert decoding.values("a", '{"t": null}', '{"other": 1}') == []
    assert decoding.context.devices.names == []
    assert decoding.values("a", GOOD, '{"t": null}') == [{"t": 1}, {"t": BAD}]
    assert decoding.drops == {"no-valid-reading": 2, "no-inputs": 1}


@pytest.mark.parametrize("payload", [GOOD, '{"other": 1}', "t,u", "t:1"])
@pytest.mark.parametrize("unchanged_for", [None, 60])
def test_endless_new_topics_neither_grow_memory_nor_push_out_a_device(payload, unchanged_for, monkeypatch):
    monkeypatch.setattr(topics, "MAX_TOPICS", 50)
    decoding = Decoding(["t"], "+", unchanged_for=unchanged_for)
    decoding.context.devices.limit = 50
    decoding.send("known", GOOD)

    def flood(numbers):
        decoding.decoder.decode(
            Delivery([b"%d" % n for n in numbers], [payload.encode()] * len(numbers)), NOW
        )

    flood(range(2000))
    tracemalloc.start()
    flood(range(2000, 3000))  # replaces the sample of recent messages
    before, _ = tracemalloc.get_traced_memory()
    flood(range(3000, 4500))
    after, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert after - before < 30_000
    assert decoding.send("known", GOOD)[0][0] == "known"


@pytest.mark.parametrize(
    "piece",
    ["a", "1", " ", "a ", "a:", "a:1 ", "a:b ", "a=1,", ",a=b", '"', "\\", '{"', "a,", "1,", "a:1;", "1 "],
)
def test_a_long_line_that_nearly_fits_is_refused_without_stalling(piece):
    """A pattern that backtracked would take hours here."""
    decoding = Decoding(["t"])
    for start in ("", "m", "t:", "m a=1,"):
        assert not np.isfinite(
            [it["t"] for it in decoding.values("", start + piece * 50_000 + "=\x01 =")]
        ).any()
    assert decoding.drops.total() == 4
