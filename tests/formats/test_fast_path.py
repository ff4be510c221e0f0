"""JSON is read in bulk. That must never show in the result."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from support.decoding import NOW, START, Decoding
from tuyere.block import BAD
from tuyere.delivery import Delivery

NAMES = ["a", "b", "state", "n/x"]
ODD_VALUES = [
    "null", "true", '"3"', '"on"', '"x"', '""', "NaN", "nan", "1e999", "-0", "[1]", '{"x": 2}', "9" * 30,
    "9007199254740993", "1e308", '"\\ud800"', '"a\nb"', "0", "-1", "1.5", f"{START}", f"{START}e3",
    '{"n/x": 6}', '{"deviceName": 5}', '{"x": null}', "{}", '"2026-03-10T08:15:00Z"',
    '[{"id": "a", "v": 7}]', '{"device_id": "z"}', '"2026-10-25T02:30:00"', '"2,5 V"',
    '{"applicationName": "q", "deviceName": "c"}', '{"applicationName": "p"}',
]  # fmt: skip
KEYS = [
    *NAMES, "n", "time", "Time", "ts", "last_seen", "device", "id", "other", "values", "end_device_ids",
    "deviceInfo", "object", "\\u0061",
]  # fmt: skip
BASES = [
    {}, {"time": START}, {"time": 1000 * START}, {"ts": "2026-03-10T09:15:00"}, {"device": "m"},
    {"id": 3, "ts": START}, {"n": {"x": 4}}, {"n/x": 4}, {"last_seen": 1000 * START},
    {"deviceInfo": {"deviceName": "c"}, "object": {"a": 8, "n": {"x": 9}}},
    {"deviceInfo": {"applicationName": "p", "deviceName": "c"}, "object": {"a": 8}},
    {"end_device_ids": {"device_id": "t"}, "uplink_message": {"decoded_payload": {"b": 8}}},
]  # fmt: skip


@st.composite
def deliveries(draw):
    base = draw(st.sampled_from(BASES))
    changes = st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from([*ODD_VALUES, None])), max_size=3)

    def message(changed, topic, frame):
        members = {key: json.dumps(it) for key, it in {**base, "a": 1.5, "b": 2, "state": "run"}.items()}
        text = ",".join(f'"{key}":{it}' for key, it in (members | dict(changed)).items() if it is not None)
        return topic, frame.replace("X", "{" + text + "}").encode()

    topics = st.sampled_from([b"p/1", b"p/2", b"zigbee2mqtt/z", b"tele/t/SENSOR"])
    frames = st.sampled_from(["X"] * 8 + ["X\nX", "XX", "[X]", " X\n", "X,", "", '{"a":', "1}"])
    usual = [message([], topic, "X") for topic in (b"p/1", draw(topics))]
    batches = st.lists(
        st.lists(st.builds(message, changes, topics, frames), max_size=8), min_size=1, max_size=3
    )
    return [usual, usual, *(usual + batch + usual for batch in draw(batches))]


@pytest.mark.parametrize("filters", [["#"], ["p/1", "p/2"], []])
@settings(max_examples=80)
@given(batches=deliveries())
def test_both_paths_give_the_same_blocks_and_counts(filters, batches):
    fast, slow = (Decoding(NAMES, *filters, text=["state"]) for _ in range(2))
    slow.decoder._choose_shape = lambda delivery, now: None
    for batch in batches:
        delivery = Delivery([topic * bool(filters) for topic, _ in batch], [payload for _, payload in batch])
        ours, theirs = fast.decoder.decode(delivery, NOW), slow.decoder.decode(delivery, NOW)
        for part in ("device", "time", "values"):
            assert_array_equal(getattr(ours, part), getattr(theirs, part), strict=True)
    assert fast.drops == slow.drops
    assert fast.context.devices.names == slow.context.devices.names


def python_calls(decoder, payloads):
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(1) if event == "call" else None)
    try:
        decoder.decode(Delivery([b"p/%d" % (i % 10) for i in range(len(payloads))], payloads), NOW)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "text",
    [
        '{"a":1,"b":2}',
        '{"time":1773130500,"a":1,"b":null}',
        '{"a":true,"c":"x"}',
        '{"n":{"x":1}}',
        '{"deviceInfo":{"deviceName":"d"},"object":{"a":1}}',
    ],
)
def test_no_python_runs_for_a_usual_message_even_beside_odd_ones(text):
    decoder, usual = Decoding(["a", "b", "n/x"], "p/+").decoder, [text.encode()] * 1000
    assert python_calls(decoder, usual) > 1000
    python_calls(decoder, usual)
    assert python_calls(decoder, usual) < 50
    assert python_calls(decoder, [b"{", *usual, b'{"a": "1"}']) < 200


def test_the_fast_path_returns_after_a_spell_of_other_messages():
    decoder, usual = Decoding(["a"], "p/+").decoder, [b'{"a":1}'] * 20
    for payloads in [usual] * 3 + [[b"a:1"] * 20] * 3 + [[b'{"time":1773130500,"a":1}'] * 20] * 25:
        calls = python_calls(decoder, payloads)
    assert calls < 20


def test_a_name_that_json_must_escape_is_still_read():
    decoding = Decoding(['2" pipe', "°C"], "+")
    for _ in range(3):
        assert decoding.values("a", json.dumps({'2" pipe': 1, "°C": 2})) == [{'2" pipe': 1, "°C": 2}]


@pytest.mark.parametrize("usual", ['{"a": 1, "n/x": 2}', '{"a": 1, "n": {"x": 2}}'])
def test_a_name_may_be_spelt_flat_or_nested(usual):
    decoding = Decoding(["a", "n/x"], "+")
    for _ in range(3):
        rows = decoding.values(
            "d", usual, '{"a": 1, "n/x": null}', '{"a": 1, "n": {"x": null}}', *[usual] * 3
        )
        assert [row["n/x"] for row in rows] == [2, BAD, BAD, 2, 2, 2]


def test_keys_in_another_order_than_the_inputs_reach_their_own_columns():
    decoding = Decoding(["a", "state", "n/x", "b"], text=["state"])
    for _ in range(3):
        rows = decoding.values("p", '{"b": 1, "n": {"x": null}, "state": 3, "a": 4}')
        assert rows == [{"b": 1, "n/x": BAD, "state": 3, "a": 4}]
    assert decoding.decoder._fast_path
